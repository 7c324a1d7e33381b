"""Put jobs through injected faults, and check that each ends with exactly the right result.

python -m benchmarks.faults [--scale 1] [--form embedded|deployed]
"""

import argparse
import io
import itertools
import threading
import time
from collections import Counter
from contextlib import suppress
from dataclasses import dataclass, field

import httpx
import numpy as np
import pandas as pd

from benchmarks.results import print_table, require
from jointfit import Client
from tests.support import faults, workloads
from tests.support.deployment import standalone
from tests.support.servers import PASSWORD, wait_until

KINDS = {"deployed": faults.DEPLOYED, "embedded": faults.EMBEDDED}
#: The jobs and the faults of a whole run.
SIZES = {"deployed": (1000, 200), "embedded": (100, 20)}
SETTINGS = {
    "lease_seconds": 2,
    "drain_seconds": 0,
    "worker_threads": 1,
    "database_timeout_seconds": 2,
}
SHAPE = {"n_tasks": 30, "n_rows": 30, "n_features": 10}
SLOTS = 2
#: Enough for three steps.
BATCH_ROWS = 110_000
#: Its weights are left to a search.
BLEND = {
    "method": "blend",
    "params": {"members": [workloads.PLAIN, {"method": "boost", "params": {"n_trees": 20}}]},
}


@dataclass
class Outcome:
    injected: Counter = field(default_factory=Counter)
    #: Faults injected while a step was running, and attempts that each kind cost.
    mid_step: Counter = field(default_factory=Counter)
    lost: Counter = field(default_factory=Counter)
    #: Submissions during a fault that got 503 or no answer, and were repeated.
    refused: Counter = field(default_factory=Counter)
    statuses: Counter = field(default_factory=Counter)
    kinds: Counter = field(default_factory=Counter)
    #: The HTTP status of every reply, and what the Python client raised to its caller.
    replies: Counter = field(default_factory=Counter)
    client_errors: list = field(default_factory=list)
    #: For each job that did not succeed: the fault, its kind and its error.
    failures: list = field(default_factory=list)
    models: int = 0
    equal: int = 0
    slowest_submission: float = 0.0
    secret_logged: bool = False


class Run:
    """Submits jobs as a careful client would: with a key, repeating until it is acknowledged."""

    def __init__(self, service, client, n_datasets):
        self.service, self.client, self.outcome = service, client, Outcome()
        for http in service.http, client._http._http:
            http.event_hooks["response"].append(
                lambda reply: self.outcome.replies.update([reply.status_code])
            )
        self.requests = [request for seed in range(n_datasets) for request in self.kinds(seed)]
        self.undisturbed = []
        for _, path, body in self.requests:
            job_id = service.call("POST", path, **body)["id"]
            service.model_of(job_id)
            self.undisturbed.append(self.result(service.job(job_id)))
        self.earlier_models = {model.id for model in client.models()}

    def kinds(self, seed):
        """Each kind of job on one data set: its name, its route and its body."""
        names = [f"x{k}" for k in range(SHAPE["n_features"])]

        def upload(tasks):
            return {
                "dataset_id": self.service.upload([t | {"feature_names": names} for t in tasks])
            }

        data = upload(workloads.tasks(seed, **SHAPE))
        new_tasks = upload(workloads.tasks(seed, **SHAPE, prefix="new"))
        new_rows = upload(workloads.tasks(seed + 100, **SHAPE))
        base = f"/v1/models/{self.service.train(**data, **workloads.PLAIN)}"
        X = np.random.default_rng(seed).integers(-9, 9, (BATCH_ROWS, SHAPE["n_features"]))
        rows = pd.DataFrame(X, columns=names).assign(task="t0", id=range(BATCH_ROWS))
        batch = {"files": {"files": ("a.parquet", rows.to_parquet())}}
        return [
            ("search", "/v1/jobs", {"json": data | workloads.SEARCH}),
            ("plain fit", "/v1/jobs", {"json": data | workloads.PLAIN}),
            ("batch", f"{base}/batches", batch | {"data": {"keep_columns": "id"}}),
            ("addition", f"{base}/tasks", {"json": new_tasks}),
            ("blend", "/v1/jobs", {"json": data | BLEND}),
            ("update", f"{base}/update", {"json": new_rows}),
        ]

    def result(self, job):
        """The arrays of the job's model, or the columns of a batch's answers."""
        if job["kind"] != "batch":
            return self.service.export(job["model_id"])
        reply = self.service.http.get(f"/v1/jobs/{job['id']}/result").raise_for_status()
        answers = pd.read_csv(io.BytesIO(reply.content), usecols=["id", "prediction"])
        require(list(answers.id) == list(range(BATCH_ROWS)), "A batch lost or doubled a row.")
        return {name: answers[name].to_numpy() for name in answers}

    def place(self, number):
        """Among the requests. It shifts after each six, so that a fault meets every kind."""
        return (number + number // 6) % len(self.requests)

    def post(self, number, timeout=30):
        _, path, body = self.requests[self.place(number)]
        key = {"Idempotency-Key": str(number)}
        reply = self.service.http.post(path, headers=key, timeout=timeout, **body)
        assert reply.status_code in (202, 503), reply.text
        return reply.json().get("id")

    def submit(self, number):
        return wait_until(lambda: self.post(number), "acceptance", errors=[httpx.TransportError])

    def suffer(self, fault, numbers):
        """Run these jobs, injecting the fault once they are under way and before the last."""
        outcome, name = self.outcome, fault.__name__
        jobs = [self.submit(number) for number in numbers[:-1]]
        user = threading.Thread(target=self.use, args=[jobs[-1]])
        user.start()
        wait_until(lambda: self.running() == SLOTS or not faults.steps(self.service), "busy slots")
        outcome.injected[name] += 1
        outcome.mid_step[name] += self.running() > 0
        with fault(self.service):
            if fault in faults.BROKER:
                started = time.monotonic()
                assert self.post(numbers[-1])
                took = time.monotonic() - started
                outcome.slowest_submission = max(outcome.slowest_submission, took)
            else:
                outcome.refused[name] += 1
                with suppress(httpx.TransportError):
                    outcome.refused[name] -= bool(self.post(numbers[-1], timeout=2))
        for number, job_id in [(number, self.submit(number)) for number in numbers]:
            job = self.service.job(job_id, wait=120)
            outcome.statuses[job["status"]] += 1
            outcome.kinds[self.requests[self.place(number)][0]] += 1
            outcome.lost[name] += job["retries"]
            if not job["model_id"]:
                outcome.failures.append((name, job["kind"], job["error"]))
            else:
                expected = self.undisturbed[self.place(number)]
                outcome.equal += workloads.same_arrays(self.result(job), expected)
        user.join()

    def use(self, job_id):
        """Wait and predict through the fault, as a program with the Python client would."""
        try:
            model = self.client.wait(job_id)
            self.client.predict(model, [[0.0] * SHAPE["n_features"]], "t0")
        except Exception as error:
            self.outcome.client_errors.append(repr(error))

    def running(self):
        return len(faults.steps(self.service, status="running"))


def measure(form, n_jobs, n_faults, n_datasets=5):
    slots_each = SLOTS if form == "embedded" else 1
    with (
        standalone(form, workers=SLOTS, worker_concurrency=slots_each, **SETTINGS) as service,
        Client(service.url) as client,
    ):
        run = Run(service, client, n_datasets)
        batches = np.array_split(np.arange(n_jobs), n_faults)
        for fault, numbers in zip(itertools.cycle(KINDS[form]), batches):
            run.suffer(fault, numbers.tolist())
        run.outcome.models = len({model.id for model in client.models()} - run.earlier_models)
        run.outcome.secret_logged = PASSWORD in service.logs()
        return run.outcome


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--scale", type=float, default=1, help="this share of the jobs and faults")
    parser.add_argument("--form", choices=KINDS, action="append")
    arguments = parser.parse_args()
    for form in arguments.form or KINDS:
        jobs, n_faults = (max(1, round(arguments.scale * size)) for size in SIZES[form])
        found = measure(form, jobs, n_faults, n_datasets=max(1, round(5 * arguments.scale)))
        tallies = found.mid_step, found.lost, found.refused
        print_table(
            [
                f"Fault, {form}",
                "Injected",
                "During a step",
                "Attempts lost",
                "Submissions repeated",
            ],
            [
                [name.replace("_", " "), count, *(tally[name] for tally in tallies)]
                for name, count in found.injected.items()
            ],
        )
        counts = {
            "Jobs that succeeded": found.statuses["succeeded"],
            "Models stored, and batches": found.models + found.kinds["batch"],
            "Results equal to an undisturbed job's, bit for bit": found.equal,
        }
        rows = [[what, f"{n:,} of {jobs:,}"] for what, n in counts.items()]
        rows += [
            ["Kinds of job", ", ".join(f"{n} × {kind}" for kind, n in found.kinds.items())],
            ["Replies with status 500", f"{found.replies[500]} of {found.replies.total():,}"],
            ["Errors that the Python client raised", len(found.client_errors)],
        ]
        if slowest := found.slowest_submission:
            rows.append(["Slowest submission during a fault of Redis", f"{slowest:.2f} s"])
        print_table([f"Result, {form}", "Measured"], rows)
        require(not found.failures, f"Jobs failed: {found.failures}")
        require(set(counts.values()) == {jobs}, "Not every job ended with exactly its result.")
        require(not found.replies[500], "A client was answered with 500.")
        require(not found.client_errors, f"The client raised: {found.client_errors}")


if __name__ == "__main__":
    main()
