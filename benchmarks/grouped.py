"""Default jobs through HTTP on real grouped tables, beside LightGBM, CatBoost and GPBoost.

It prints their losses and times, how their intervals and sets did, and every warning they gave.

python -m benchmarks.grouped [--draws 3] [--first-seed 0] [--processes 2] [--effort high]
    [--peers FOLDER] [--others] [TABLE ...]
"""

import argparse
import json
import time
from concurrent.futures import ProcessPoolExecutor
from functools import partial
from pathlib import Path
from statistics import geometric_mean
from typing import Any, NamedTuple

import numpy as np
from threadpoolctl import threadpool_limits

from benchmarks.intervals import LEVEL, coverage_of, peer_intervals, print_coverage
from benchmarks.results import print_table, require
from benchmarks.table_peers import PEERS, loss_on, prepare
from benchmarks.tables import LABEL, OTHER_TABLES, TABLES, Table
from tests.support import workloads
from tests.support.deployment import cpu_seconds, standalone

_OURS = "jointfit"


class Outcome(NamedTuple):
    """Of one job. `seconds` are the service's CPU time from the upload to the report."""

    output: np.ndarray
    seconds: float
    reply: dict[str, Any]
    reported_coverage: float
    warnings: list[str]


class Measured(NamedTuple):
    """Of one table. `learners` has each one's (draws, 2) test loss and CPU seconds."""

    learners: dict[str, np.ndarray]
    coverage: list[dict[str, float]]
    warnings: list[str]


def default_job(service, table: Table, train, test, effort: str) -> Outcome:
    train.to_csv(path := service.folder / "train.csv", index=False)
    roles = {"categorical_columns": table.categories.split(), "problem": table.problem}
    roles |= {"time_column": table.time} if table.time else {}
    before = cpu_seconds(service.family())
    dataset = service.upload_files(path, **roles)
    model = f"/v1/models/{service.model_of(service.submit(dataset, effort=effort), wait=900)}"
    report = service.call("GET", f"{model}/report")
    seconds = cpu_seconds(service.family()) - before

    rows = {"files": ("test.csv", test.drop(columns=LABEL).to_csv(index=False))}
    reply = service.call("POST", f"{model}/predict?interval={LEVEL}", files=rows)
    if table.problem == "classification":
        require(reply["classes"] == np.unique(train[LABEL]).tolist(), "The classes differ.")
        output = np.array(reply["probabilities"])
    else:
        output = np.array(reply["predictions"])
        require(output.min() >= 0 or train[LABEL].min() < 0, "A prediction is negative.")
    (reported,) = (own["coverage"] for own in report["coverage"] if own["level"] == LEVEL)
    replies = service.call("GET", f"/v1/datasets/{dataset}"), service.call("GET", model), reply
    warnings = [text for own in replies for text in own["warnings"]]
    return Outcome(output, seconds, reply, reported, warnings)


def peer_results(table: Table, train, test, seed: int, kept: Path | None) -> dict[str, list[float]]:
    """Each peer's loss and CPU seconds, and the figures of the peer's intervals.

    They are computed only where the file `kept` does not hold them yet.
    """
    results = json.loads(kept.read_text()) if kept and kept.exists() else {}
    data = prepare(table, train, test, seed)
    with threadpool_limits(1):
        for peer in (peer for peer in PEERS if peer not in results):
            started = time.process_time()
            output, seconds = PEERS[peer](data), time.process_time() - started
            results[peer] = [loss_on(table, train, test, output), seconds]
        if table.problem == "regression" and "intervals" not in results:
            results["intervals"] = peer_intervals(table, train, test, seed)
    if kept:
        kept.parent.mkdir(parents=True, exist_ok=True)
        kept.write_text(json.dumps(results))
    return results


def measure(name: str, seeds: range, effort: str, folder: Path | None) -> Measured:
    table, found = (TABLES | OTHER_TABLES)[name], {learner: [] for learner in (_OURS, *PEERS)}
    coverage, warnings = [], []
    with standalone("embedded", worker_concurrency=1, worker_threads=1) as service:
        # The peers' imports are not timed either.
        service.train(service.upload(workloads.tasks()), method="boost", params={"n_leaves": 2})
        for seed in seeds:
            train, test = table.split(seed)
            job = default_job(service, table, train, test, effort)
            found[_OURS].append((loss_on(table, train, test, job.output), job.seconds))
            peers = peer_results(
                table, train, test, seed, folder and folder / f"{name}-{seed}.json"
            )
            figures = coverage_of(job.reply, table, train, test, peers.get("intervals"))
            coverage.append(figures | {"reported": job.reported_coverage})
            warnings += job.warnings
            for peer in PEERS:
                found[peer].append(peers[peer])
    return Measured({learner: np.array(own) for learner, own in found.items()}, coverage, warnings)


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("tables", nargs="*", metavar="TABLE", help=", ".join(TABLES))
    parser.add_argument("--draws", type=int, default=3)
    parser.add_argument("--first-seed", type=int, default=0)
    parser.add_argument("--processes", type=int, default=2)
    parser.add_argument("--effort", choices=["normal", "high"], default="normal")
    parser.add_argument("--peers", type=Path, help="a folder that keeps the peers' results")
    parser.add_argument("--others", action="store_true", help="twelve other tables instead")
    arguments = parser.parse_args()
    names = arguments.tables or list(OTHER_TABLES if arguments.others else TABLES)
    seeds = range(arguments.first_seed, arguments.first_seed + arguments.draws)
    measuring = partial(measure, seeds=seeds, effort=arguments.effort, folder=arguments.peers)
    with ProcessPoolExecutor(arguments.processes) as pool:
        results = dict(zip(names, pool.map(measuring, names), strict=True))
    print_losses({name: own.learners for name, own in results.items()})
    print_coverage({name: own.coverage for name, own in results.items()})
    for name, own in results.items():
        for text in dict.fromkeys(own.warnings):
            print(f"{name}: {text}")


def print_losses(results: dict[str, dict[str, np.ndarray]]) -> None:
    rows, ratios = [], []
    for name, found in results.items():
        loss, seconds = ({who: own[:, k] for who, own in found.items()} for k in (0, 1))
        # The best peer is picked in each draw, on the test rows.
        best = np.min([loss[peer] for peer in PEERS], axis=0)
        others = [*(loss[peer] for peer in PEERS), best]
        own = [geometric_mean(loss[_OURS] / other) for other in others]
        ratios.append([*own, seconds[_OURS].mean() / seconds["CatBoost"].mean()])
        times = f"{seconds[_OURS].mean():.1f}, {seconds['CatBoost'].mean():.1f}"
        rows.append([name, f"{loss[_OURS].mean():.5g}", *_cells(ratios[-1]), times])
    rows.append(["Geometric mean", "", *_cells([*map(geometric_mean, np.transpose(ratios))]), ""])
    against = [f"÷ {peer}" for peer in (*PEERS, "the best")]
    header = ["Table", "Loss", *against, "CPU ÷ CatBoost", "Seconds: jointfit, CatBoost"]
    print_table(header, rows)


def _cells(ratios: list[float]) -> list[str]:
    return [*(f"{ratio:.3f}" for ratio in ratios[:-1]), f"{ratios[-1]:.2f}"]


if __name__ == "__main__":
    main()
