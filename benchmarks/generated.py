"""Generated tasks, whose truth is known."""

import numpy as np
import pandas as pd
from scipy.special import expit

from benchmarks.data import Draw
from jointfit.types import Floats

_TEST_ROWS = 30


def linear_tasks(
    seed: int, related: float, *, problem: str = "regression", tasks: int = 20, rows: int = 30
) -> Draw:
    """Ten Gaussian features. `related` is the share of the weights' variance that is common."""
    rng = np.random.default_rng(seed)
    common, train, test = rng.normal(size=10), {}, {}
    for t in range(tasks):
        w = 0.6 * (np.sqrt(related) * common + np.sqrt(1 - related) * rng.normal(size=10))
        X = rng.normal(size=(rows + 5 * _TEST_ROWS, 10))
        y = _labels(X @ w, problem, rng)
        train[f"task {t}"], test[f"task {t}"] = (X[:rows], y[:rows]), (X[rows:], y[rows:])
    return Draw(train, test, problem)


def grouped_table(seed: int, problem: str = "regression") -> tuple[Draw, dict[str, Floats]]:
    """200 groups of about six rows, with numbers on many scales, categories and a boolean.

    Each group has its own intercept and two slopes of its own. For regression, also returns the
    test predictions of the hierarchical model that is told the true prior: the best possible.
    """
    rng = np.random.default_rng(seed)
    w, spread = 0.6 * rng.normal(size=6), np.array([1.0, 0.6, 0.4])
    effects = {"plan": 0.6 * rng.normal(size=4), "region": 0.4 * rng.normal(size=12)}
    train, test, oracle = {}, {}, {}
    for t in range(200):
        n, name = int(np.ceil(rng.lognormal(1.4, 0.8))), f"group {t}"
        Z = rng.normal(size=(n + _TEST_ROWS, 5))
        member = rng.random(len(Z)) < 0.3
        X = pd.DataFrame(Z * [1, 10, 0.01, 500, 3] + [0, 40, 0, 2000, 5], columns=list("abcde"))
        common = Z @ w[:5] + w[5] * member
        for column, effect in effects.items():
            level = rng.integers(len(effect), size=len(Z))
            X[column], common = [f"{column} {k}" for k in level], common + effect[level]
        X["member"] = member
        own = np.column_stack([np.ones(len(Z)), Z[:, :2]]) * spread
        y = _labels(common + own @ rng.normal(size=3), problem, rng)
        train[name], test[name] = (X[:n], y[:n]), (X[n:], y[n:])
        v = np.linalg.solve(own[:n].T @ own[:n] + np.eye(3), own[:n].T @ (y - common)[:n])
        oracle[name] = (common + own @ v)[n:]
    return Draw(train, test, problem), oracle if problem == "regression" else {}


def _labels(signal: Floats, problem: str, rng: np.random.Generator) -> Floats:
    if problem == "regression":
        return signal + rng.normal(size=len(signal))
    return (rng.random(len(signal)) < expit(1.5 * signal)).astype(float)
