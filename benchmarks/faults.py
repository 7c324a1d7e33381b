"""Put jobs through injected faults, and check that each ends with exactly the right model.

python -m benchmarks.faults [--rounds 3] [--form embedded|deployed]
"""

import argparse
import itertools
import time
from collections import Counter
from contextlib import suppress
from dataclasses import dataclass, field

import httpx
import numpy as np

from benchmarks.results import print_table, require
from tests.support import faults, workloads
from tests.support.deployment import standalone
from tests.support.servers import PASSWORD, wait_until

KINDS = {"deployed": faults.DEPLOYED, "embedded": faults.EMBEDDED}
#: In three rounds of the faults.
JOBS = {"deployed": 200, "embedded": 60}
SETTINGS = {"lease_seconds": 2, "drain_seconds": 0, "worker_threads": 1}
SLOTS = 2


@dataclass
class Outcome:
    injected: Counter = field(default_factory=Counter)
    #: Faults injected while a step was running, and attempts that each kind cost.
    mid_step: Counter = field(default_factory=Counter)
    lost: Counter = field(default_factory=Counter)
    #: Submissions during a fault that got 503 or no answer, and were repeated.
    refused: Counter = field(default_factory=Counter)
    statuses: Counter = field(default_factory=Counter)
    models: int = 0
    equal: int = 0
    slowest_submission: float = 0.0
    secret_logged: bool = False


class Run:
    """Submits jobs as a careful client would: with a key, repeating until it is acknowledged."""

    def __init__(self, service, n_datasets):
        self.service, self.outcome = service, Outcome()
        datasets = [
            self.service.upload(workloads.tasks(seed, n_tasks=30, n_rows=30, n_features=10))
            for seed in range(n_datasets)
        ]
        self.requests = [
            {"dataset_id": dataset_id, **fields}
            for dataset_id in datasets
            for fields in (workloads.SEARCH, workloads.PLAIN)
        ]
        self.undisturbed = []
        for request in self.requests:
            model_id = self.service.train(**request)
            self.undisturbed.append(self.service.export(model_id))
            self.service.call("DELETE", f"/v1/models/{model_id}")

    def post(self, number, timeout=30):
        reply = self.service.http.post(
            "/v1/jobs",
            json=self.requests[number % len(self.requests)],
            headers={"Idempotency-Key": str(number)},
            timeout=timeout,
        )
        assert reply.status_code in (202, 503), reply.text
        return reply.json().get("id")

    def submit(self, number):
        return wait_until(lambda: self.post(number), "acceptance", errors=[httpx.TransportError])

    def suffer(self, fault, numbers):
        """Run these jobs, injecting the fault once they are under way and before the last."""
        outcome, name = self.outcome, fault.__name__
        for number in numbers[:-1]:
            self.submit(number)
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
            outcome.lost[name] += job["retries"]
            if job["model_id"]:
                expected = self.undisturbed[number % len(self.requests)]
                outcome.equal += workloads.same_arrays(
                    self.service.export(job["model_id"]), expected
                )

    def running(self):
        return len(faults.steps(self.service, status="running"))


def measure(form, n_jobs, n_faults, n_datasets=5):
    slots_each = SLOTS if form == "embedded" else 1
    with standalone(form, workers=SLOTS, worker_concurrency=slots_each, **SETTINGS) as service:
        run = Run(service, n_datasets)
        batches = np.array_split(np.arange(n_jobs), n_faults)
        for fault, numbers in zip(itertools.cycle(KINDS[form]), batches):
            run.suffer(fault, numbers.tolist())
        run.outcome.models = len(service.call("GET", "/v1/models?limit=1000")["items"])
        run.outcome.secret_logged = PASSWORD in service.logs()
        return run.outcome


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--rounds", type=int, default=3, help="how often each fault is injected")
    parser.add_argument("--form", choices=KINDS, action="append")
    arguments = parser.parse_args()
    for form in arguments.form or KINDS:
        jobs = round(JOBS[form] * arguments.rounds / 3)
        found = measure(form, jobs, arguments.rounds * len(KINDS[form]))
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
            "Models stored": found.models,
            "Models equal to an undisturbed fit, bit for bit": found.equal,
        }
        rows = [[what, f"{n} of {jobs}"] for what, n in counts.items()]
        if slowest := found.slowest_submission:
            rows.append(["Slowest submission during a fault of Redis", f"{slowest:.2f} s"])
        print_table([f"Result, {form}", "Measured"], rows)
        require(set(counts.values()) == {jobs}, "Not every job ended with exactly its model.")


if __name__ == "__main__":
    main()
