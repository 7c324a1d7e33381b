"""Tasks added to a trained model over HTTP, each beside a scikit-learn model of its own.

python -m benchmarks.new_tasks [--tiny]
"""

import argparse
from dataclasses import replace

import numpy as np

from benchmarks.data import CASES, Collection, Draw, school
from benchmarks.peers import peer_scores, score
from benchmarks.results import print_table
from benchmarks.service import embedded_client, predictions, upload
from jointfit.client import Client

#: Tasks are left out in this many groups, so that every task is added once.
_GROUPS = 3


def added(client: Client, full: Draw, few: Draw, method: str, measure: str) -> float:
    """The score on `few`'s test rows, when its tasks join a model of `full`'s other tasks."""
    outputs = {}
    for group in range(_GROUPS):
        names = list(full.train)[group::_GROUPS]
        others = {name: rows for name, rows in full.train.items() if name not in names}
        model = client.train(upload(client, full, others), method=method, problem=full.problem)
        model = client.add_tasks(model, upload(client, few, _only(few.train, names)))
        outputs |= predictions(client, model, replace(few, test=_only(few.test, names)), False)
    return score(measure, few.test, outputs)


def _only(tasks: Collection, names: list[str]) -> Collection:
    return {name: tasks[name] for name in names}


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--tiny", action="store_true", help="nine schools")
    tiny = parser.parse_args().tiny
    pupils, rng = school(0), np.random.default_rng(0)
    if tiny:
        names = list(pupils.train)[:9]
        pupils = replace(pupils, train=_only(pupils.train, names), test=_only(pupils.test, names))
    rows = {name: rng.permutation(len(y))[:10] for name, (_, y) in pupils.train.items()}
    ten = {name: (X[rows[name]], y[rows[name]]) for name, (X, y) in pupils.train.items()}
    inboxes = CASES["Spam, private"]
    cases = [
        ("School, 10 rows", pupils, replace(pupils, train=ten), "RMSE", ("auto", "mtfl")),
        (
            "Spam, private, 20 labels",
            inboxes(0),
            inboxes(0, labelled=20),
            "accuracy, %",
            ("mtnmf",),
        ),
    ]
    table = []
    with embedded_client() as client:
        for name, full, few, measure, methods in cases[:1] if tiny else cases:
            alone = peer_scores(few, measure)["separate"]
            for method in methods[-1:] if tiny else methods:
                ours = added(client, full, few, method, measure)
                table.append([f"{name} ({measure})", f"`{method}`", f"{ours:.2f}", f"{alone:.2f}"])
    print_table(["New tasks", "Added to a model of", "Added", "Trained alone"], table)


if __name__ == "__main__":
    main()
