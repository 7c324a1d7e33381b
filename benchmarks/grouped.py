"""Default jobs through HTTP on real grouped tables, beside LightGBM, CatBoost and GPBoost.

python -m benchmarks.grouped [--draws 3] [--first-seed 0] [--processes 2] [TABLE ...]
"""

import argparse
import time
from concurrent.futures import ProcessPoolExecutor
from functools import partial
from statistics import geometric_mean

import numpy as np
from threadpoolctl import threadpool_limits

from benchmarks.results import print_table, require
from benchmarks.table_peers import PEERS, loss_on, prepare
from benchmarks.tables import LABEL, TABLES, Table
from tests.support import workloads
from tests.support.deployment import cpu_seconds, standalone

_OURS = "jointfit"


def default_job(service, table: Table, train, test):
    """The test rows' outputs, and the service's CPU seconds from the upload to the report."""
    train.to_csv(path := service.folder / "train.csv", index=False)
    roles = {"categorical_columns": table.categories.split(), "problem": table.problem}
    roles |= {"time_column": table.time} if table.time else {}
    before = cpu_seconds(service.family())
    model = service.model_of(service.submit(service.upload_files(path, **roles)), wait=900)
    service.call("GET", f"/v1/models/{model}/report")
    seconds = cpu_seconds(service.family()) - before

    rows = {"files": ("test.csv", test.drop(columns=LABEL).to_csv(index=False))}
    reply = service.call("POST", f"/v1/models/{model}/predict", files=rows)
    if table.problem == "classification":
        require(reply["classes"] == np.unique(train[LABEL]).tolist(), "The classes differ.")
        return np.array(reply["probabilities"]), seconds
    output = np.array(reply["predictions"])
    require(output.min() >= 0 or train[LABEL].min() < 0, "A prediction is negative.")
    return output, seconds


def measure(name: str, seeds: range) -> dict[str, np.ndarray]:
    """For each learner, (draws, 2) its test loss and its CPU seconds on one thread."""
    table, found = TABLES[name], {learner: [] for learner in (_OURS, *PEERS)}
    with standalone("embedded", worker_concurrency=1, worker_threads=1) as service:
        # The peers' imports are not timed either.
        service.train(service.upload(workloads.tasks()), method="boost", params={"n_leaves": 2})
        for seed in seeds:
            train, test = table.split(seed)
            output, seconds = default_job(service, table, train, test)
            found[_OURS].append((loss_on(table, train, test, output), seconds))
            data = prepare(table, train, test, seed)
            for peer, fit in PEERS.items():
                with threadpool_limits(1):
                    started = time.process_time()
                    output, seconds = fit(data), time.process_time() - started
                found[peer].append((loss_on(table, train, test, output), seconds))
    return {learner: np.array(own) for learner, own in found.items()}


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("tables", nargs="*", metavar="TABLE", help=", ".join(TABLES))
    parser.add_argument("--draws", type=int, default=3)
    parser.add_argument("--first-seed", type=int, default=0)
    parser.add_argument("--processes", type=int, default=2)
    arguments = parser.parse_args()
    names = arguments.tables or list(TABLES)
    seeds = range(arguments.first_seed, arguments.first_seed + arguments.draws)
    with ProcessPoolExecutor(arguments.processes) as pool:
        results = list(pool.map(partial(measure, seeds=seeds), names))

    rows, ratios = [], []
    for name, found in zip(names, results, strict=True):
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
