"""Small generated data sets, and jobs to run on them."""

import numpy as np

#: One step, with nothing searched.
PLAIN = {"method": "mtfl", "params": {"gamma": 1.0}}
#: On `tasks(**SEARCHABLE)`, large enough to be spread over steps.
SEARCH = {"method": "mtfl"}
SEARCHABLE = {"n_tasks": 100, "n_rows": 40, "n_features": 20}


def tasks(seed=0, *, n_tasks=4, n_rows=20, n_features=5, prefix="t"):
    """Related regression tasks, as the `tasks` of an upload."""
    rng = np.random.default_rng(seed)
    W = rng.normal(size=(n_tasks, 2)) @ rng.normal(size=(2, n_features))
    X = rng.normal(size=(n_tasks, n_rows, n_features)).round(3)
    y = np.einsum("tij,tj->ti", X, W) + rng.normal(size=(n_tasks, n_rows))
    return [
        {"name": f"{prefix}{t}", "X": X[t].tolist(), "y": y[t].tolist()} for t in range(n_tasks)
    ]


def too_wide():
    """Tasks of a few kilobytes whose weights, under `preprocess: none`, would take 1.6 GB."""
    X = {"format": "coo", "shape": [4, 10**6], "row": [0, 1], "col": [0, 5], "data": [1, 2]}
    return [{"name": str(t), "X": X, "y": [0.5, 1.5, 2.25, 3.5]} for t in range(200)]


def same_arrays(first, second):
    """Whether two exports are equal, bit for bit."""
    return first.keys() == second.keys() and all(
        first[name].tobytes() == second[name].tobytes() for name in first
    )
