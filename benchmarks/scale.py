"""What ten times the data costs through HTTP, a job over the memory limit, and School's job time.

python -m benchmarks.scale [--size 1.0] [--form embedded|deployed] [--part PART]
"""

import argparse
import time
from concurrent.futures import ThreadPoolExecutor, wait
from functools import partial
from statistics import median
from typing import NamedTuple

import numpy as np
import pyarrow as pa
import pyarrow.csv
from scipy import sparse
from sklearn.datasets import dump_svmlight_file

from benchmarks.data import DATA
from benchmarks.results import print_table, require
from tests.support import workloads
from tests.support.deployment import FORMS, resident_bytes, standalone


def dense_files(folder, n_tasks, n_rows, n_features=20):
    """One CSV file of tasks whose weights have rank 3, and a row to predict."""
    rng = np.random.default_rng(0)
    W = rng.normal(size=(n_tasks, 3)) @ rng.normal(size=(3, n_features))
    X = rng.normal(size=(n_tasks, n_rows, n_features)).round(3)
    y = np.einsum("tij,tj->ti", X, W) + rng.normal(size=(n_tasks, n_rows))
    columns = {f"x{j}": X[:, :, j].ravel() for j in range(n_features)}
    columns |= {"task": np.repeat(np.arange(n_tasks), n_rows), "y": y.ravel().round(3)}
    pyarrow.csv.write_csv(pa.table(columns), path := folder / "tasks.csv")
    return [path], X[0, :1].tolist()


def sparse_files(folder, n_rows, n_tasks=20, n_features=50_000, per_row=100):
    """One svmlight file of counts for each task, and a row to predict."""
    rng = np.random.default_rng(0)
    shared, band = rng.normal(size=(n_features, 3)), n_features // per_row
    paths = [folder / f"{t}.svm" for t in range(n_tasks)]
    for path in paths:
        columns = rng.integers(band, size=(n_rows, per_row)) + band * np.arange(per_row)
        columns[0, [0, -1]] = 0, n_features - 1  # So that every size has the same width.
        counts = rng.integers(1, 4, columns.size)
        X = sparse.csr_matrix(
            (counts, columns.ravel(), per_row * np.arange(n_rows + 1)), shape=(n_rows, n_features)
        )
        y = X @ (shared @ rng.normal(size=3)) / per_row**0.5 + rng.normal(size=n_rows)
        dump_svmlight_file(X, y, str(path))
    row = {"format": "coo", "shape": [1, n_features], "row": [0], "col": [7], "data": [1]}
    return paths, row


#: What grows, how much of it the larger case has, and the files for a given amount.
GROWTH = [
    ("rows", 1_000_000, lambda folder, n: dense_files(folder, 100, n // 100)),
    ("tasks", 100_000, lambda folder, n: dense_files(folder, n, 10)),
    ("nonzeros", 10_000_000, lambda folder, n: sparse_files(folder, n // 2000)),
]


class Cost(NamedTuple):
    upload: float
    job: float
    predict: float
    memory: int

    @property
    def seconds(self):
        return self.upload + self.job + self.predict


def upload_to_prediction(service, paths, row):
    """The seconds that the upload, the job and the first prediction take."""
    marks = [time.perf_counter()]
    dataset_id = service.upload_files(*paths, feature_space="shared")
    marks.append(time.perf_counter())
    model_id = service.model_of(service.submit(dataset_id, **workloads.PLAIN), wait=900)
    marks.append(time.perf_counter())
    service.call("POST", f"/v1/models/{model_id}/tasks/0/predict", json={"X": row})
    marks.append(time.perf_counter())
    assert service.call("GET", f"/v1/models/{model_id}")["fit"]["converged"]
    return np.diff(marks).tolist()


def cost(form, files, amount):
    """On a service of its own, warmed by a small case. Memory is the peak above idle."""
    with standalone(form, worker_concurrency=1, worker_threads=1) as service:
        upload_to_prediction(service, *files(service.folder, 10_000))
        work = files(service.folder, amount)
        family = service.family()
        idle = peak = resident_bytes(family)
        with ThreadPoolExecutor(1) as pool:
            run = pool.submit(upload_to_prediction, service, *work)
            while wait([run], 0.02).not_done:
                peak = max(peak, resident_bytes(family))
        return Cost(*run.result(), peak - idle)


def growth(forms, size):
    costs, ratios = [], []
    for form in forms:
        for what, most, files in GROWTH:
            amounts = round(size * most / 10), round(size * most)
            small, large = (cost(form, files, amount) for amount in amounts)
            for amount, found in zip(amounts, (small, large), strict=True):
                seconds = (f"{part:.2f} s" for part in found[:3])
                costs.append(
                    [f"{amount:,} {what}", form, *seconds, f"{found.memory / 1e6:,.0f} MB"]
                )
            times, memory = large.seconds / small.seconds, large.memory / small.memory
            ratios.append([what, form, f"{times:.1f}×", f"{memory:.1f}×"])
    print_table(["Size", "Form", "Upload", "Job", "First prediction", "Memory"], costs)
    print_table(["Ten times the", "Form", "Time", "Memory"], ratios)


def memory_limit(forms):
    rows = []
    for form in forms:
        with standalone(form, worker_concurrency=1, max_job_memory_bytes=400 * 2**20) as service:
            paths, _ = dense_files(service.folder, 100, 10_000)
            cases = {
                "weights too large": (service.upload(workloads.too_wide()), "none"),
                "rows too many": (service.upload_files(*paths), "auto"),
            }
            small = service.upload(workloads.tasks())
            for case, (dataset_id, preprocess) in cases.items():
                job = service.job(
                    service.submit(dataset_id, preprocess=preprocess, **workloads.PLAIN), 200
                )
                after = service.job(service.submit(small, **workloads.PLAIN), 200)["status"]
                rows.append([case, form, f"`{job['error_code']}`", after])
    print_table(["Over a limit of 400 MiB", "Form", "The job's error", "The next job"], rows)
    contained = all(row[2:] == ["`memory_limit`", "succeeded"] for row in rows)
    require(contained, "A job over the limit was not stopped, or the next one failed.")


def school(forms):
    rows = []
    for form in forms:
        with standalone(form) as service:
            dataset_id = service.upload_files(DATA / "school" / "school.csv")
            service.train(dataset_id, **workloads.PLAIN)
            for penalty in ("trace", "l21"):
                params = {"penalty": penalty, "gamma": 1.0, "fit_intercept": False}
                seconds = []
                for _ in range(5):
                    started = time.perf_counter()
                    service.train(dataset_id, method="mtfl", params=params, preprocess="none")
                    seconds.append(time.perf_counter() - started)
                found = f"{median(seconds):.2f} s", f"{max(seconds):.2f} s"
                rows.append([f"`{penalty}`", form, *found])
    print_table(["School, γ = 1", "Form", "Median", "Slowest"], rows)


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--size", type=float, default=1.0, help="a share of the full sizes")
    parser.add_argument("--form", choices=FORMS, action="append")
    parser.add_argument("--part", choices=["growth", "memory", "school"], action="append")
    arguments = parser.parse_args()
    parts = {
        "growth": partial(growth, size=arguments.size),
        "memory": memory_limit,
        "school": school,
    }
    for part in arguments.part or parts:
        parts[part](arguments.form or FORMS)


if __name__ == "__main__":
    main()
