"""Time a large batch on one Celery worker and on two, with the memory of every process.

python -m benchmarks.batch [--rows 5000000] [--repeats 3] [--format csv|parquet] [--tiny]
"""

import argparse
import re
import subprocess
import tempfile
import time
from contextlib import suppress
from functools import partial
from pathlib import Path
from statistics import median

import numpy as np
import pandas as pd
import psutil

from benchmarks.results import print_table, require
from jointfit import Client
from tests.support.deployment import JOINTFIT, cpu_seconds, standalone

#: The kind of model that the default job most often chooses for such a table.
BLEND = {"members": [{"method": "bayes"}, {"method": "boost"}]}
CHUNK = 250_000


def members(n_rows, seed):
    """Of 50 branches, with six numbers, two categories and a date."""
    rng = np.random.default_rng(seed)
    rows = pd.DataFrame(rng.normal(size=(n_rows, 6)).round(3)).add_prefix("x")
    days = pd.date_range("2020-01-01", periods=1500).strftime("%Y-%m-%d")
    return rows.assign(
        task=rng.choice([f"branch{k}" for k in range(50)], n_rows),
        plan=rng.choice(["basic", "plus", "pro"], n_rows),
        region=rng.choice(list("abcdefghijkl"), n_rows),
        joined=rng.choice(days, n_rows),
    )


def chunks(n_rows):
    for start in range(0, n_rows, CHUNK):
        rows = members(min(CHUNK, n_rows - start), seed=start + 1)
        yield rows.assign(id=start + rows.index)


def prepare(service, folder):
    """Train the model on a service whose workers are then started afresh."""
    rows = members(5000, seed=0)
    score = rows.x0 * rows.x1 + np.abs(rows.x2) + (rows.plan == "pro") + rows.x3
    noise = np.random.default_rng(0).logistic(size=len(rows))
    with Client(service.url) as client:
        dataset = client.upload(rows.assign(y=np.where(score + noise > 1, "yes", "no")))
        client.train(dataset, method="blend", params=BLEND, name="renews")
        service.restart()
        client.batch("renews", rows, folder / "warm.csv")


def peak_bytes(process):
    """The kernel's own record, so that no peak falls between two looks."""
    with suppress(OSError, TypeError):
        status = Path(f"/proc/{process.pid}/status").read_text()
        return 1024 * int(re.search(r"VmHWM:\s+(\d+)", status)[1])
    return 0


def run(service, path, out):
    """One `jointfit batch`: its seconds, the job's, and each side's peak memory and CPU seconds."""
    sides = {"API": service.apis, "Workers": service.workers}

    def family(side):
        parents = [psutil.Process(process.popen.pid) for process in sides[side]]
        return [*parents, *(child for parent in parents for child in parent.children(True))]

    before = {side: cpu_seconds(family(side)) for side in sides}
    peaks, started = dict.fromkeys(["Command", *sides], 0), time.perf_counter()
    words = "batch", "renews", path, "-o", out, "--keep-column", "id"
    env = service.env | {"JOINTFIT_URL": service.url}
    command = psutil.Popen([*JOINTFIT, *words], env=env, stderr=subprocess.PIPE)
    while command.returncode is None:
        for side in peaks:
            found = family(side) if side in sides else [command]
            peaks[side] = max(peaks[side], *map(peak_bytes, found))
        with suppress(subprocess.TimeoutExpired):
            _, said = command.communicate(timeout=0.5)
    seconds = time.perf_counter() - started
    require(command.returncode == 0, said.decode())
    job = service.call("GET", "/v1/jobs")["items"][0]
    working = (pd.Timestamp(job["ended_at"]) - pd.Timestamp(job["created_at"])).total_seconds()
    return seconds, working, peaks, {s: cpu_seconds(family(s)) - before[s] for s in sides}


def check(service, out, n_rows):
    """Every row against the synchronous route."""
    found = pd.read_csv(out) if out.suffix == ".csv" else pd.read_parquet(out)
    require(np.array_equal(found.id.astype(int), np.arange(n_rows)), "A row is lost or doubled.")
    with Client(service.url) as client:
        for rows in chunks(n_rows):
            expected, own = client.predict("renews", rows).to_frame(), found.iloc[rows.id]
            same = np.allclose(own.probability_yes, expected.probability_yes, rtol=1e-12, atol=0)
            require(same and list(own.prediction) == list(expected.prediction), "Answers differ.")


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--rows", type=int, default=5_000_000)
    parser.add_argument("--repeats", type=int, default=3)
    parser.add_argument("--format", choices=["csv", "parquet"], default="csv")
    parser.add_argument("--tiny", action="store_true", help="one run of a few rows")
    asked = parser.parse_args()
    n_rows, repeats = (2000, 1) if asked.tiny else (asked.rows, asked.repeats)
    start = partial(standalone, "deployed", worker_concurrency=1, worker_threads=1)
    with tempfile.TemporaryDirectory() as name, start() as one, start(workers=2) as two:
        path, out = (Path(name, f"{stem}.{asked.format}") for stem in ("rows", "answers"))
        if asked.format == "parquet":
            pd.concat(chunks(n_rows), ignore_index=True).to_parquet(path)
        else:
            for number, rows in enumerate(chunks(n_rows)):
                rows.to_csv(path, mode="a", header=not number, index=False)
        for service in one, two:
            prepare(service, Path(name))
        # In turns, so that a slow spell of the machine falls on both alike.
        rounds = [[run(service, path, out) for service in (one, two)] for _ in range(repeats)]
        check(two, out, n_rows)
        print(f"{n_rows:,} rows, {path.stat().st_size / 1e6:.0f} MB, answered as by `predict`.\n")
    table = []
    for k, what in enumerate(["The command, with upload and download", "The job"]):
        slow, fast = (median(each[k] for each in own) for own in zip(*rounds, strict=True))
        table.append([what, f"{slow:.1f} s", f"{fast:.1f} s", f"{slow / fast:.2f}×"])
    print_table(["Time of", "One worker", "Two workers", "Speed-up"], table)
    runs, table = [each for both in rounds for each in both], []
    for side in runs[0][2]:
        cpu = f"{median(each[3][side] for each in runs):.1f} s" if side in runs[0][3] else ""
        table.append([side, f"{max(each[2][side] for each in runs) / 1e6:.0f} MB", cpu])
    print_table(["Side", "Its largest process", "CPU"], table)


if __name__ == "__main__":
    main()
