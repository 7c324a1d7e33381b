"""What ten times the data costs a default job, and a million rows from upload to model.

python -m benchmarks.scale_auto [--part growth|million] [--tiny]
"""

import argparse
import time
from concurrent.futures import ThreadPoolExecutor, wait
from typing import NamedTuple

import numpy as np
import pyarrow as pa
import pyarrow.csv

from benchmarks.results import print_table
from tests.support.deployment import cpu_seconds, resident_bytes, standalone


class Shape(NamedTuple):
    """With no `classes`, the labels are numbers."""

    tasks: int = 50
    rows_a_task: int = 100
    columns: int = 10
    classes: int = 0


class Cost(NamedTuple):
    seconds: float
    cpu_seconds: float
    idle_bytes: int
    peak_bytes: int
    members: str


GROWTH = {
    "rows": (Shape(), Shape(rows_a_task=1000)),
    "tasks": (Shape(), Shape(tasks=500)),
    "columns": (Shape(), Shape(columns=100)),
    "classes": (Shape(rows_a_task=40, classes=3), Shape(rows_a_task=40, classes=30)),
}
MILLION = Shape(tasks=10_000, columns=30)


def table(shape: Shape) -> pa.Table:
    """Slopes, an interaction and a step for all tasks; an intercept and a slope for each."""
    rng, outputs = np.random.default_rng(0), max(shape.classes, 1)
    task = np.repeat(np.arange(shape.tasks), shape.rows_a_task)
    X = rng.normal(size=(len(task), shape.columns)).round(3)
    terms = np.column_stack([X[:, :8] / 2, X[:, 0] * X[:, 1], X[:, 2] > 0.5])
    intercept, slope = rng.normal(scale=0.7, size=(2, shape.tasks, outputs))[:, task]
    scores = terms @ rng.normal(size=(terms.shape[1], outputs)) + intercept + slope * X[:, [3]]
    if shape.classes:
        y = np.char.add("c", (scores + rng.gumbel(size=scores.shape)).argmax(axis=1).astype(str))
    else:
        y = (scores[:, 0] + rng.normal(size=len(task))).round(3)
    return pa.table({f"x{j}": x for j, x in enumerate(X.T)} | {"task": task, "y": y})


def cost(shape: Shape, **settings) -> Cost:
    """From the upload to the model, on a service of its own that a small job has warmed."""
    with standalone("embedded", **settings) as service:

        def job():
            return service.model_of(service.submit(service.upload_files(path)), wait=1800)

        pyarrow.csv.write_csv(table(Shape(10, 20)), path := service.folder / "table.csv")
        job()
        pyarrow.csv.write_csv(table(shape), path)
        idle = peak = resident_bytes(family := service.family())
        started, used = time.perf_counter(), cpu_seconds(family)
        with ThreadPoolExecutor(1) as pool:
            run = pool.submit(job)
            while wait([run], 0.1).not_done:
                peak = max(peak, resident_bytes(service.family()))
        seconds, used = time.perf_counter() - started, cpu_seconds(service.family()) - used
        info = service.call("GET", f"/v1/models/{run.result()}")
        members = info["params"].get("members", [info])
        return Cost(seconds, used, idle, peak, " + ".join(member["method"] for member in members))


def growth() -> None:
    shapes = dict.fromkeys(shape for pair in GROWTH.values() for shape in pair)
    costs = {shape: cost(shape, worker_concurrency=1, worker_threads=1) for shape in shapes}
    rows = []
    for what, pair in GROWTH.items():
        rows.append([what])
        for small, large in zip(*map(_seconds_and_megabytes, map(costs.get, pair)), strict=True):
            rows[-1] += [f"{small:.3g} → {large:.3g}", f"{large / small:.1f}×"]
    print_table(["Ten times the", "CPU seconds", "Ratio", "MB above idle", "Ratio"], rows)


def _seconds_and_megabytes(cost: Cost) -> tuple[float, float]:
    return cost.cpu_seconds, (cost.peak_bytes - cost.idle_bytes) / 1e6


def million(shape: Shape = MILLION) -> None:
    found = cost(shape)
    figures = [f"{found.seconds:.0f}", f"{found.cpu_seconds:.0f}", f"{found.peak_bytes / 1e9:.2f}"]
    print_table(["Seconds", "CPU seconds", "Peak GB", "Members"], [[*figures, found.members]])


def main() -> None:
    parts = {"growth": growth, "million": million}
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--part", choices=list(parts), action="append")
    parser.add_argument("--tiny", action="store_true", help="as `million`, on 100 rows")
    given = parser.parse_args()
    if given.tiny:
        million(Shape(5, 20))
        return
    for part in given.part or parts:
        parts[part]()


if __name__ == "__main__":
    main()
