"""Mix uploads, jobs and predictions for ten minutes, and watch for errors and growing memory.

    python -m benchmarks.soak [--seconds 600] [--form embedded|deployed]

Both forms run side by side, each under a steady load of its own.
"""

import argparse
import itertools
import random
import time
from collections import Counter
from concurrent.futures import ThreadPoolExecutor
from statistics import median

import pandas as pd

from benchmarks.results import print_table, require
from tests.support import workloads
from tests.support.deployment import FORMS, resident_bytes, standalone

#: Seconds from one upload and its job to the next, and between predictions.
JOB_PERIOD, PREDICT_PERIOD = 3.0, 0.05
#: Each job's fields, and whether its labels are classes.
JOBS = [
    (workloads.PLAIN, False),
    (workloads.SEARCH, False),
    ({"method": "mtnmf", "params": {"n_components": 3}}, True),
    ({"method": "bayes"}, True),
    ({"method": "auto"}, False),
]


class Load:
    """Never deletes most of what it makes, so that the cache and the tables fill as in real use."""

    def __init__(self, service):
        self.service, self.random = service, random.Random(0)
        self.statuses, self.jobs, self.memory = Counter(), Counter(), []
        self.models = []
        service.http.event_hooks["response"].append(self._count)

    def _count(self, reply):
        self.statuses[reply.status_code] += 1

    def train(self, number):
        service, (fields, classify) = self.service, JOBS[number % len(JOBS)]
        tasks = workloads.tasks(number, n_tasks=12, n_rows=30, n_features=8)
        for task in tasks if classify else []:
            task["X"] = [[abs(x) for x in row] for row in task["X"]]
            task["y"] = ["yes" if row[0] > row[1] else "no" for row in task["X"]]
        if number % 2:
            dataset_id = service.upload(tasks)
        else:
            frames = (
                pd.DataFrame(t["X"]).add_prefix("x").assign(y=t["y"], task=t["name"]) for t in tasks
            )
            pd.concat(frames).to_csv(path := service.folder / "upload.csv", index=False)
            dataset_id = service.upload_files(path)
        if number % 7 == 0:
            service.http.post(f"/v1/jobs/{service.submit(dataset_id, **fields)}/cancel")
        job = service.job(service.submit(dataset_id, name="soak", **fields), wait=120)
        self.jobs[job["status"]] += 1
        if model_id := job["model_id"]:
            body = {"dataset_id": dataset_id}
            service.call("POST", f"/v1/models/{model_id}/evaluate", json=body)
            self.models.append((model_id, tasks[0]["X"]))
        if number % 3 == 0:
            service.call("DELETE", f"/v1/datasets/{dataset_id}")

    def predict(self, number):
        if self.models:
            model_id, X = self.random.choice(self.models)
            # One request in twenty is a batch, and one has a row of the wrong width.
            rows = {0: X * 20, 1: [X[0][1:]]}.get(number % 20, X[:1])
            self.service.http.post(f"/v1/models/{model_id}/tasks/t0/predict", json={"X": rows})

    def observe(self, number):
        self.memory.append(resident_bytes(self.service.family()))
        if number % 5 == 0:
            for path in ("/metrics", "/health/ready", "/v1/jobs", "/v1/models"):
                self.service.http.get(path)

    def memory_before(self, share):
        """The median over the twentieth of the run that ends at this share of it."""
        end = round(share * len(self.memory))
        return median(self.memory[end - max(1, len(self.memory) // 20) : end])


def repeat(action, period, seconds):
    started = time.monotonic()
    for number in itertools.count():
        if time.monotonic() - started >= seconds:
            return
        action(number)
        time.sleep(max(0, started + (number + 1) * period - time.monotonic()))


def soak(form, seconds):
    with standalone(form, worker_concurrency=2) as service, ThreadPoolExecutor(3) as pool:
        load = Load(service)
        parts = {load.train: JOB_PERIOD, load.predict: PREDICT_PERIOD, load.observe: 1.0}
        for part in [pool.submit(repeat, *part, seconds) for part in parts.items()]:
            part.result()
        return load


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--seconds", type=float, default=600)
    parser.add_argument("--form", choices=FORMS, action="append")
    arguments = parser.parse_args()
    forms, rows, faults = arguments.form or FORMS, [], 0
    with ThreadPoolExecutor() as pool:
        loads = list(pool.map(lambda form: soak(form, arguments.seconds), forms))
    for form, load in zip(forms, loads, strict=True):
        errors = sum(count for status, count in load.statuses.items() if status >= 500)
        failed = load.jobs.total() - load.jobs["succeeded"]
        early, late = load.memory_before(0.2), load.memory_before(1)
        growth = late / early - 1
        counts = [f"{load.statuses.total():,}", errors, load.jobs.total(), failed]
        memory = [f"{early / 1e6:.0f} MB", f"{late / 1e6:.0f} MB", f"{growth:+.1%}"]
        faults += errors + failed
        rows.append([form, *counts, *memory])
    minutes = (f"Minute {share * arguments.seconds / 60:.2g}" for share in (0.2, 1))
    print_table(["Form", "Requests", "5xx", "Jobs", "Failed", *minutes, "Growth"], rows)
    require(not faults, "Requests or jobs failed.")


if __name__ == "__main__":
    main()
