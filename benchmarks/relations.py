"""`graph`, `temporal` and `clustered` on tasks with a planted structure, and on Landmine.

python -m benchmarks.relations [--draws 5] [--only planted|landmine]
"""

import argparse
from collections import defaultdict
from collections.abc import Iterator
from typing import Any

import numpy as np
from sklearn.metrics import adjusted_rand_score

from benchmarks.data import Draw, landmine, table
from benchmarks.library import dataset_of, train
from benchmarks.results import print_table
from jointfit.model.model import Model
from jointfit.types import Floats

_SIDE, _FEATURES, _ROWS = 6, 12, 12
_NAMES = [str(t) for t in range(_SIDE**2)]
_OTHERS = ("independent", "pooled", "bayes")
#: Landmine's first fields are foliated, and the others bare earth or desert.
_FOLIATED = 15


def planted(rng: np.random.Generator) -> Iterator[tuple[str, str, dict[str, Any], Floats]]:
    """Each case's name, method, parameters and true (tasks, features) weights."""
    T = len(_NAMES)
    row, column = np.divmod(np.arange(T), _SIDE)
    apart = np.hypot(row[:, None] - row, column[:, None] - column)
    edges = [[_NAMES[s], _NAMES[t]] for s, t in np.argwhere(np.triu(apart == 1))]
    field = rng.multivariate_normal(np.zeros(T), np.exp(-((apart / 4) ** 2)), _FEATURES).T
    yield "Sites on a grid", "graph", {"edges": edges}, field
    start, steps = rng.normal(size=_FEATURES), rng.normal(size=(T, _FEATURES))
    yield "Drift", "temporal", {"order": _NAMES}, start + 0.2 * steps.cumsum(axis=0)
    jumps = start + (steps * (rng.random(steps.shape) < 0.05)).cumsum(axis=0)
    yield "Jumps", "temporal", {"order": _NAMES, "differences": "absolute"}, jumps
    yield (
        "Four clusters",
        "clustered",
        {},
        steps[np.arange(T) % 4] + 0.1 * rng.normal(size=steps.shape),
    )


def drawn(W: Floats, rng: np.random.Generator) -> Draw:
    fitted, held = {}, {}
    for name, w in zip(_NAMES, W, strict=True):
        X = rng.normal(size=(_ROWS + 100, _FEATURES))
        y = X @ w + rng.normal(size=len(X))
        fitted[name], held[name] = (X[:_ROWS], y[:_ROWS]), (X[_ROWS:], y[_ROWS:])
    return Draw(fitted, held, "regression")


def clusters_of(model: Model) -> np.ndarray:
    found = {name: c for c, own in enumerate(model.report.findings["clusters"]) for name in own}
    return np.array([found[name] for name in model.info.tasks])


def on_planted(draws: int) -> None:
    errors, recovered = defaultdict(list), []
    for seed in range(draws):
        rng = np.random.default_rng(seed)
        for case, method, params, W in planted(rng):
            draw = drawn(W, rng)
            models = [train(draw, method=method, params=params)]
            models += [train(draw, method=other, report=False) for other in _OTHERS]
            test = dataset_of(draw, draw.test)
            errors[case, f"`{method}`"].append([m.evaluate(test).overall["rmse"] for m in models])
            if method == "clustered":
                recovered.append(adjusted_rand_score(np.arange(len(W)) % 4, clusters_of(models[0])))
    print_table(
        ["Planted", "Method", "Its RMSE", *(f"`{other}`" for other in _OTHERS)],
        ([*case, *(f"{e:.2f}" for e in np.mean(own, axis=0))] for case, own in errors.items()),
    )
    exact = f"exactly in {recovered.count(1)} of {draws} draws"
    print(f"Clusters found {exact}; mean adjusted Rand index {np.mean(recovered):.2f}.\n")


def on_landmine(draws: int) -> None:
    whole = Draw(table("landmine"), {}, "classification")
    cases = [("all", whole), *((f"30%, draw {seed}", landmine(seed)) for seed in range(draws))]
    rows = []
    for name, draw in cases:
        for params in ({"n_clusters": 2}, {})[: 2 if draw is whole else 1]:
            cluster = clusters_of(train(draw, method="clustered", params=params))
            bare = np.arange(len(cluster)) >= _FOLIATED
            mostly_bare = np.array([bare[cluster == c].mean() > 0.5 for c in cluster])
            strays = ", ".join(map(str, 1 + np.flatnonzero(bare != mostly_bare))) or "none"
            count = f"{cluster.max() + 1}, {'given' if params else 'searched'}"
            rows.append([name, count, strays, f"{adjusted_rand_score(bare, cluster):.2f}"])
    print_table(
        ["Landmine's rows", "Clusters", "Fields among the other kind", "Adjusted Rand"], rows
    )


def main() -> None:
    parts = {"planted": on_planted, "landmine": on_landmine}
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--draws", type=int, default=5)
    parser.add_argument("--only", choices=parts)
    given = parser.parse_args()
    for name in [given.only] if given.only else parts:
        parts[name](given.draws)


if __name__ == "__main__":
    main()
