"""One-row predictions beside MLServer and MLflow, with an API key and metrics on.

python -m benchmarks.serving [--workers 1] [--seconds 5] [--rounds 5]
"""

import argparse
import math
import tempfile
from collections.abc import Iterator
from contextlib import ExitStack, contextmanager
from dataclasses import replace
from pathlib import Path
from statistics import median

import psutil

from benchmarks import serving_peers as peers
from benchmarks.load import Endpoint, Load, load, need_wrk
from benchmarks.results import print_table, require
from benchmarks.serving_peers import Linear, Server
from jointfit_app.settings import Settings
from tests.support import workloads
from tests.support.api import figures, make_key, until_noticed
from tests.support.deployment import Deployment, embedded
from tests.support.servers import wait_until

CONNECTIONS = 16
#: The size of the School data set.
SHAPE = {"n_tasks": 139, "n_rows": 110, "n_features": 27}
ROUTE = "/v1/models/{ref}/tasks/{task}/predict"


def trained(service: Deployment) -> tuple[Server, Linear]:
    """Train a model and make keys. The peers get one task's weights."""
    tasks = workloads.tasks(**SHAPE)
    service.train(service.upload(tasks), **workloads.PLAIN, name="linear")
    service.call("PUT", "/v1/models/linear/aliases/production", json={"version": 1})
    (output,) = service.call("GET", "/v1/models/linear/tasks/t0/coefficients")["outputs"]
    model = Linear(list(output["weights"].values()), output["intercept"], tasks[0]["X"][0])
    service.http.headers.update(make_key(service.db))
    key = make_key(service.db, predict_only=True)
    until_noticed()
    url = service.url + ROUTE.format(ref="linear@production", task="t0")
    endpoint = Endpoint(url, {"X": [model.row]}, key)
    return Server("jointfit", service.apis[0], endpoint, lambda r: r["predictions"][0]), model


def over_v2(server: Server, model: Linear) -> Server:
    inputs = [
        {"name": "X", "shape": [1, len(model.row)], "datatype": "FP64", "data": model.row},
        {"name": "task", "shape": [1], "datatype": "BYTES", "data": ["t0"]},
    ]
    url = server.endpoint.url.partition("/v1/")[0] + "/v2/models/linear@production/infer"
    endpoint = replace(server.endpoint, url=url, body={"inputs": inputs})
    return Server("jointfit, /v2", server.process, endpoint, lambda r: r["outputs"][0]["data"][0])


@contextmanager
def fitting(service: Deployment, dataset_id: str) -> Iterator[None]:
    """Keep the embedded worker searching until the block ends."""
    jobs = [service.submit(dataset_id, seed=seed) for seed in range(20)]
    wait_until(lambda: service.job(jobs[0])["status"] != "queued", "a fit to start")
    yield
    statuses = [service.job(job_id)["status"] for job_id in jobs]
    if "running" not in statuses or "failed" in statuses:
        raise RuntimeError(f"The fits did not last for the whole measurement: {statuses}")
    for job_id in reversed(jobs):
        service.http.post(f"/v1/jobs/{job_id}/cancel")


def cpu_seconds(server: Server) -> float:
    family = [psutil.Process(server.process.popen.pid), *server.process.children()]
    return sum(sum(process.cpu_times()[:2]) for process in family)


def measure(servers: list[Server], seconds: int, rounds: int) -> dict[str, tuple[Load, float]]:
    """Each server's load and CPU seconds a request. They take turns, so drift falls on all."""
    for server in servers:
        load(server.endpoint, 2, CONNECTIONS)
    runs: dict[str, list[Load]] = {server.name: [] for server in servers}
    used = dict.fromkeys(runs, 0.0)
    for _ in range(rounds):
        for server in servers:
            before = cpu_seconds(server)
            runs[server.name].append(load(server.endpoint, seconds, CONNECTIONS))
            used[server.name] += cpu_seconds(server) - before
    totals = {name: typical(loads) for name, loads in runs.items()}
    return {name: (total, used[name] / total.requests) for name, total in totals.items()}


def typical(loads: list[Load]) -> Load:
    return Load(
        sum(run.requests for run in loads),
        median(run.per_second for run in loads),
        median(run.p99_ms for run in loads),
        sum(run.failures for run in loads),
    )


def report(idle: dict[str, tuple[Load, float]], busy: Load, counted: float) -> None:
    ours = idle["jointfit"][0]
    rows = {name: (run, f"{1e6 * cpu:,.0f}") for name, (run, cpu) in idle.items()}
    rows["jointfit, while fits run"] = (busy, "")
    print_table(
        ["Server", "Requests a second", "p99, ms", "CPU a request, µs"],
        ([name, f"{r.per_second:,.0f}", f"{r.p99_ms:.1f}", cpu] for name, (r, cpu) in rows.items()),
    )
    for peer in ("MLServer", "MLflow"):
        print(f"jointfit ÷ {peer}: {ours.per_second / idle[peer][0].per_second:.1f}×")
    require(not any(run.failures for run, _ in rows.values()), "Requests failed.")
    require(round(counted) >= ours.requests + busy.requests, "The metrics lack some requests.")


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--workers", type=int, default=1, help="jointfit's API processes")
    parser.add_argument("--seconds", type=int, default=4, help="of one round")
    parser.add_argument("--rounds", type=int, default=5)
    options = parser.parse_args()
    need_wrk()
    with ExitStack() as stack:
        folder = Path(stack.enter_context(tempfile.TemporaryDirectory()))
        niceness = Settings.model_fields["worker_niceness"].default
        flags = ("--workers", options.workers)
        service = stack.enter_context(embedded(folder, *flags, worker_niceness=niceness))
        ours, model = trained(service)
        servers = [
            ours,
            over_v2(ours, model),
            stack.enter_context(peers.mlserver(folder / "mlserver", model)),
            stack.enter_context(peers.mlflow(folder / "mlflow", model)),
        ]
        answers = {server.name: server.prediction(server.endpoint.ask()) for server in servers}
        if not math.isclose(min(answers.values()), max(answers.values())):
            raise RuntimeError(f"The servers do not hold the same model: {answers}")
        idle = measure(servers, options.seconds, options.rounds)
        with fitting(service, service.upload(workloads.tasks(**SHAPE | {"n_tasks": 1000}))):
            busy = [
                load(ours.endpoint, options.seconds, CONNECTIONS) for _ in range(options.rounds)
            ]
        counted = figures(service.http)["jointfit_request_seconds_count", ROUTE]
    report(idle, typical(busy), counted)


if __name__ == "__main__":
    main()
