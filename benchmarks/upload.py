"""A large CSV beside pandas.read_csv, and bombs under a memory cap.

python -m benchmarks.upload [--megabytes 1000] [--postgres]
"""

import argparse
import subprocess
import sys
import tempfile
import threading
import time
from collections.abc import Iterator
from concurrent.futures import ThreadPoolExecutor
from contextlib import ExitStack, contextmanager
from dataclasses import dataclass, field
from pathlib import Path

import numpy as np
import psutil
import pyarrow as pa
from pyarrow import csv

from benchmarks import bombs
from benchmarks.results import print_table, require
from tests.support import workloads
from tests.support.deployment import Deployment, embedded
from tests.support.servers import Postgres

MB = 10**6
#: For the API and its parsing child together, while a bomb is refused.
BOMB_BYTES = 1000 * MB

_PANDAS = """
import sys, time, pandas
started = time.perf_counter()
pandas.read_csv(sys.argv[1])
print(time.perf_counter() - started)
"""


@dataclass
class Watch:
    """What happened to the service during a block: peaks of resident memory, and predictions."""

    seconds: float = 0.0
    api_bytes: int = 0
    child_bytes: int = 0
    waits: list[float] = field(default_factory=list)
    failures: int = 0


def write_table(path: Path, size: int) -> int:
    """Write 1,000 interleaved tasks with a category and 30 numbers. Returns the number of rows."""
    rng, batch, rows = np.random.default_rng(0), 20_000, 0
    tasks = np.array([f"site {number}" for number in range(1000)])
    with path.open("wb") as file:
        while file.tell() < size:
            numbers = rng.normal(size=(31, batch)).round(5)
            columns = {
                "task": rng.choice(tasks, batch),
                "plan": rng.choice(["free", "team", "pro"], batch),
                **{f"x{j}": column for j, column in enumerate(numbers[1:])},
                "y": numbers[0],
            }
            style = csv.WriteOptions(include_header=not rows, quoting_style="none")
            csv.write_csv(pa.table(columns), file, style)
            rows += batch
    return rows


@contextmanager
def watching(service: Deployment) -> Iterator[Watch]:
    watch, done, api = Watch(), threading.Event(), psutil.Process(service.apis[0].popen.pid)

    def sample() -> None:
        children = api.children()
        while not done.wait(0.01):
            watch.api_bytes = max(watch.api_bytes, api.memory_info().rss)
            try:
                watch.child_bytes = max(watch.child_bytes, *(c.memory_info().rss for c in children))
            except psutil.NoSuchProcess:
                children = api.children()

    def predict() -> None:
        while not done.wait(0.05):
            asked = time.perf_counter()
            reply = service.http.post("/v1/models/small/tasks/t0/predict", json={"X": [[0] * 5]})
            watch.waits.append(time.perf_counter() - asked)
            watch.failures += not reply.is_success

    with ThreadPoolExecutor() as pool:
        watchers, started = [pool.submit(sample), pool.submit(predict)], time.perf_counter()
        try:
            yield watch
            watch.seconds = time.perf_counter() - started
            time.sleep(0.02)  # However quick the block, memory is sampled once.
        finally:
            done.set()
    for watcher in watchers:
        watcher.result()


@contextmanager
def serving(folder: Path, **settings: object) -> Iterator[Deployment]:
    with embedded(folder, worker_concurrency=1, **settings) as service:
        service.train(service.upload(workloads.tasks()), **workloads.PLAIN, name="small")
        yield service


def large_file(folder: Path, size: int, **settings: object) -> None:
    path = folder / "large.csv"
    rows = write_table(path, size)
    pandas = float(subprocess.check_output([sys.executable, "-c", _PANDAS, path]))
    with serving(folder / "large", **settings) as service:
        with watching(service) as watch:
            dataset_id = service.upload_files(path)
        stored = service.call("GET", f"/v1/datasets/{dataset_id}")["n_rows"]
    ratio, slowest = watch.seconds / pandas, max(watch.waits)
    answered = f"{len(watch.waits) - watch.failures} of {len(watch.waits)}"
    measured = {
        "Rows stored": f"{stored:,}",
        "pandas.read_csv": f"{pandas:.1f} s",
        "Upload, from the first byte to the 201": f"{watch.seconds:.1f} s",
        "Upload ÷ pandas": f"{ratio:.2f}×",
        "API's peak": _mb(watch.api_bytes),
        "Parsing child's peak": _mb(watch.child_bytes),
        "Predictions answered meanwhile": answered,
        "The slowest": f"{slowest:.2f} s",
    }
    print_table([f"A CSV of {_mb(path.stat().st_size)}", "Measured"], measured.items())
    require(stored == rows and not watch.failures, "Rows were lost, or predictions failed.")


def refusals(folder: Path) -> None:
    rows = []
    # Every limit is its default but this one, which stops a reader that has already failed.
    with serving(folder / "bombs", parse_memory_bytes=BOMB_BYTES) as service:
        for what, path, request in bombs.requests():
            before = service.call("GET", "/v1/datasets")
            with watching(service) as watch:
                reply = service.http.post(path, **request)
            peak = watch.api_bytes + watch.child_bytes
            stored = service.call("GET", "/v1/datasets") != before
            refused = reply.is_client_error and not (stored or watch.failures)
            require(refused and peak < BOMB_BYTES, f"Not refused cleanly: {what}.")
            answer = f"{reply.status_code} {reply.json().get('code', '')}"
            rows.append([what, answer, f"{watch.seconds:.2f}", _mb(peak)])
    print_table(["Request", "Reply", "Seconds", "API and child, peak"], rows)


def _mb(size: int) -> str:
    return f"{size / MB:,.0f} MB"


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--megabytes", type=int, default=1000)
    parser.add_argument("--postgres", action="store_true", help="store the file in PostgreSQL")
    parser.add_argument("--tiny", action="store_true", help="one megabyte, and no bombs")
    options = parser.parse_args()
    with ExitStack() as stack:
        folder, settings = Path(stack.enter_context(tempfile.TemporaryDirectory())), {}
        if options.postgres:
            settings["database_url"] = stack.enter_context(Postgres()).create_database()
        large_file(folder, (1 if options.tiny else options.megabytes) * MB, **settings)
        if not options.tiny:
            refusals(folder)


if __name__ == "__main__":
    main()
