"""One-row predictions beside MLServer and MLflow, with an API key and metrics on.

python -m benchmarks.serving [--workers 1] [--seconds 4] [--rounds 5] [--earlier CHECKOUT]
                             [--linear] [--no-peers] [--variants unmonitored h11 zttp] [--tiny]
"""

import argparse
import math
import subprocess
import sys
import tempfile
from collections.abc import Iterator
from contextlib import ExitStack, contextmanager
from dataclasses import replace
from pathlib import Path
from statistics import median

import lightgbm
import numpy as np
import pandas as pd
import psutil

from benchmarks import serving_peers as peers
from benchmarks.environments import install
from benchmarks.load import Endpoint, Load, load, need_wrk
from benchmarks.results import print_table, require
from benchmarks.serving_peers import Linear, Server
from jointfit_app.settings import Settings
from tests.support import workloads
from tests.support.api import figures
from tests.support.deployment import Deployment, embedded
from tests.support.servers import wait_until

#: The size of the School data set.
SHAPE = {"n_tasks": 139, "n_rows": 110, "n_features": 27}
ROUTE = "/v1/models/{ref}/tasks/{task}/predict"
#: What each variant of jointfit runs before it starts. zttp has to be installed.
VARIANTS = {
    "unmonitored": "from jointfit_app.service import Monitor; Monitor.observe = lambda *_: None",
    "h11": "from jointfit_cli.hosting import _UVICORN; _UVICORN['http'] = 'h11'",
    "zttp": "from jointfit_cli.hosting import _UVICORN; _UVICORN['http'] = 'zttp'",
}
#: Each of our servers, and the peer whose rate it is divided by.
RATIOS = [
    ("jointfit", "MLServer"),
    ("jointfit", "MLflow"),
    ("jointfit, /v2", "MLServer"),
    ("jointfit, blend", "MLServer, LightGBM"),
    ("jointfit, blend", "MLServer, LightGBM, batching"),
    ("jointfit, blend, one connection", "MLServer, LightGBM, one connection"),
    *(("jointfit", f"jointfit, {name}") for name in ("earlier", *VARIANTS)),
]


def trained(service: Deployment) -> tuple[Server, Linear]:
    """Train a model and make keys. The peers get one task's weights."""
    tasks = workloads.tasks(**SHAPE)
    service.train(service.upload(tasks), **workloads.PLAIN, name="linear")
    service.call("PUT", "/v1/models/linear/aliases/production", json={"version": 1})
    (output,) = service.call("GET", "/v1/models/linear/tasks/t0/coefficients")["outputs"]
    model = Linear(list(output["weights"].values()), output["intercept"], tasks[0]["X"][0])
    service.http.headers.update(new_key(service))
    key = new_key(service, "--predict-only")
    url = service.url + ROUTE.format(ref="linear@production", task="t0")
    endpoint = Endpoint(url, {"X": [model.row]}, key)
    return Server("jointfit", service.apis[0], endpoint, lambda r: r["predictions"][0]), model


def new_key(service: Deployment, *flags: str) -> dict[str, str]:
    """By the server's own command, as another version has other tables."""
    command = service.apis[0].command
    program = command[: command.index("serve")]
    secret = subprocess.check_output([*program, "keys", "create", *flags], env=service.env)
    return {"Authorization": f"Bearer {secret.decode().strip()}"}


def over_v2(server: Server, model: Linear) -> Server:
    inputs = [
        {"name": "X", "shape": [1, len(model.row)], "datatype": "FP64", "data": model.row},
        {"name": "task", "shape": [1], "datatype": "BYTES", "data": ["t0"]},
    ]
    url = server.endpoint.url.partition("/v1/")[0] + "/v2/models/linear@production/infer"
    endpoint = replace(server.endpoint, url=url, body={"inputs": inputs})
    return Server("jointfit, /v2", server.process, endpoint, lambda r: r["outputs"][0]["data"][0])


@contextmanager
def variant(folder: Path, name: str, program: list[str]) -> Iterator[Server]:
    """The same model, trained and served by another version or set-up of jointfit."""
    with Deployment(folder / name) as service:
        service.add_api(program=program).wait()
        yield replace(trained(service)[0], name=f"jointfit, {name}")


def with_change(statement: str) -> list[str]:
    """A `jointfit` command that runs `statement` first."""
    return [sys.executable, "-c", f"{statement}; from jointfit_cli.main import main; main()"]


def alone(server: Server) -> Server:
    """One request at a time, so that none is scored together with another."""
    return replace(server, name=f"{server.name}, one connection", connections=1)


def mixed_table(rows: int = 5000, tasks: int = 50) -> pd.DataFrame:
    """Eight numbers and three categories. Slopes differ by task; steps and curves are shared."""
    rng = np.random.default_rng(0)
    task, X = rng.integers(tasks, size=rows), rng.normal(size=(rows, 8)).round(3)
    table = pd.DataFrame(X, columns=list("abcdefgh")).assign(task=[f"t{t}" for t in task])
    slopes = 0.5 * (rng.normal(size=8) + rng.normal(size=(tasks, 8)) / 2)
    curve = 2 * np.sin(X[:, 4:].sum(axis=1) / 2)
    y = (X * slopes[task]).sum(axis=1) + curve + rng.normal(size=rows)
    for k, (name, levels) in enumerate({"plan": 4, "region": 12, "product": 30}.items()):
        level = rng.integers(levels, size=rows)
        table[name] = [f"{name} {n}" for n in level]
        y += 0.5 * rng.normal(size=levels)[level] * (X[:, k] > 0) + (X[:, k] * X[:, k + 3] > 0.3)
    return table.assign(y=y)


def blend(service: Deployment, server: Server, table: pd.DataFrame) -> Server:
    """What a default job makes of the table, asked with its first row as a record."""
    table.to_csv(path := service.folder / "table.csv", index=False)
    service.model_of(service.submit(service.upload_files(path), name="blend"), wait=900)
    service.call("PUT", "/v1/models/blend/aliases/production", json={"version": 1})
    members = service.call("GET", "/v1/models/blend")["params"].get("members", [])
    print("The blend:", ", ".join(f"{m['weight']:.2f} × {m['method']}" for m in members))
    methods = {member["method"] for member in members if member["weight"]}
    require({"boost", "gp"} <= methods, "The model is not a blend of trees and a process.")
    url = service.url + ROUTE.format(ref="blend@production", task=table["task"][0])
    body = {"X": table.drop(columns=["task", "y"])[:1].to_dict("records")}
    return replace(
        server, name="jointfit, blend", endpoint=replace(server.endpoint, url=url, body=body)
    )


def peer_trees(table: pd.DataFrame) -> tuple[str, list[float]]:
    """LightGBM's default model of the table, and the first row with its categories as codes."""
    X = table.drop(columns="y")
    categories = [name for name in X if X[name].dtype != float]
    X = X.assign(**{name: pd.factorize(X[name])[0] for name in categories}).astype(float)
    data = lightgbm.Dataset(X, table["y"], categorical_feature=categories)
    return lightgbm.train({"verbose": -1}, data).model_to_string(), X.iloc[0].tolist()


@contextmanager
def tree_servers(service: Deployment, ours: Server) -> Iterator[list[Server]]:
    """A default job's blend, and MLServer with LightGBM on the same table."""
    table = mixed_table()
    blended, trees = blend(service, ours, table), peer_trees(table)
    with (
        peers.mlserver_lightgbm(service.folder / "trees", *trees, batching=False) as plain,
        peers.mlserver_lightgbm(service.folder / "batching", *trees, batching=True) as batching,
    ):
        yield [blended, plain, batching, alone(blended), alone(plain)]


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
        load(server.endpoint, 2, server.connections)
    runs: dict[str, list[Load]] = {server.name: [] for server in servers}
    used = dict.fromkeys(runs, 0.0)
    for _ in range(rounds):
        for server in servers:
            before = cpu_seconds(server)
            runs[server.name].append(load(server.endpoint, seconds, server.connections))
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


def while_fitting(service: Deployment, server: Server, seconds: int, rounds: int) -> Load:
    with fitting(service, service.upload(workloads.tasks(**SHAPE | {"n_tasks": 1000}))):
        return typical([load(server.endpoint, seconds, server.connections) for _ in range(rounds)])


def report(idle: dict[str, tuple[Load, float]], busy: Load | None, counted: float) -> None:
    rows = {name: (run, f"{1e6 * cpu:,.0f}") for name, (run, cpu) in idle.items()}
    if busy:
        rows["jointfit, while fits run"] = (busy, "")
    print_table(
        ["Server", "Requests a second", "p99, ms", "CPU a request, µs"],
        ([name, f"{r.per_second:,.0f}", f"{r.p99_ms:.1f}", cpu] for name, (r, cpu) in rows.items()),
    )
    ratios = []
    for ours, peer in (pair for pair in RATIOS if pair[1] in idle):
        (own, own_cpu), (other, other_cpu) = idle[ours], idle[peer]
        by = own.per_second / other.per_second, other_cpu / own_cpu
        ratios.append([f"{ours} ÷ {peer}", *(f"{ratio:.2f}×" for ratio in by)])
    print_table(["Ratio", "Requests a second", "Requests a CPU second"], ratios)
    on_route = ("jointfit", "jointfit, blend", "jointfit, while fits run")
    sent = sum(run.requests for name, (run, _) in rows.items() if name in on_route)
    require(not any(run.failures for run, _ in rows.values()), "Requests failed.")
    require(round(counted) >= sent, "The metrics lack some requests.")


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--workers", type=int, default=1, help="jointfit's API processes")
    parser.add_argument("--seconds", type=int, default=4, help="of one round")
    parser.add_argument("--rounds", type=int, default=5)
    parser.add_argument("--earlier", type=Path, help="a checkout of jointfit to measure too")
    parser.add_argument(
        "--linear", action="store_true", help="leave out the blend, and the run during fits"
    )
    parser.add_argument("--no-peers", action="store_true", help="as --linear, with jointfit alone")
    parser.add_argument(
        "--variants", nargs="+", default=[], choices=VARIANTS, help="to measure too"
    )
    parser.add_argument("--tiny", action="store_true", help="only see that it runs")
    options = parser.parse_args()
    if options.tiny:
        options.seconds, options.rounds, options.no_peers = 1, 1, True
    options.linear |= options.no_peers
    need_wrk()
    with ExitStack() as stack:
        folder = Path(stack.enter_context(tempfile.TemporaryDirectory()))
        niceness = Settings.model_fields["worker_niceness"].default
        flags = ("--workers", options.workers)
        service = stack.enter_context(embedded(folder, *flags, worker_niceness=niceness))
        ours, model = trained(service)
        servers = [ours, over_v2(ours, model)]
        if not options.no_peers:
            servers.append(stack.enter_context(peers.mlserver(folder / "mlserver", model)))
            servers.append(stack.enter_context(peers.mlflow(folder / "mlflow", model)))
        programs = {name: with_change(VARIANTS[name]) for name in options.variants}
        if checkout := options.earlier and options.earlier.resolve():
            installed = install(f"jointfit-{checkout.name}", [str(checkout)])
            programs["earlier"] = [str(installed / "jointfit")]
        servers += [stack.enter_context(variant(folder, *pair)) for pair in programs.items()]
        answers = {server.name: server.prediction(server.endpoint.ask()) for server in servers}
        if not math.isclose(min(answers.values()), max(answers.values()), rel_tol=1e-3):
            raise RuntimeError(f"The servers do not hold the same model: {answers}")
        if not options.linear:
            servers += stack.enter_context(tree_servers(service, ours))
        idle = measure(servers, options.seconds, options.rounds)
        busy = (
            None
            if options.linear
            else while_fitting(service, ours, options.seconds, options.rounds)
        )
        counted = figures(service.http)["jointfit_request_seconds_count", ROUTE]
        monitored = service.call("GET", "/v1/models/linear/monitor")["n_rows"]
    report(idle, busy, counted)
    if options.workers == 1:  # Other processes store their counts within seconds.
        sent = sum(idle[name][0].requests for name in ("jointfit", "jointfit, /v2"))
        require(monitored >= sent, "Monitoring lacks some rows.")


if __name__ == "__main__":
    main()
