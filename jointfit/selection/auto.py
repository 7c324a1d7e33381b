"""What `auto` tries, and which it prefers when held-out scores cannot tell them apart."""

from collections.abc import Iterator, Sequence
from typing import Any, NamedTuple

import numpy as np
from scipy import sparse

from jointfit.data.tasks import Tasks
from jointfit.solvers.hierarchical.effects import MAX_FULL_FEATURES

_LANDMARKS = 256
#: Past these, a candidate that works through the tasks one by one would take minutes.
_MOST_TASKS = 500
_MOST_VALUES = 5_000_000
#: `mtfl` works on every weight of every task, unless the labels are few. Past both, its search
#: takes three times as long as all the others together.
_MOST_WEIGHTS, _FEW = 250_000, 2500
#: In a table of so many labels, `mtfl` adds nothing to `bayes` and the trees.
_AMPLE = 1000
#: Nonlinear features take 2 kB a row.
_MOST_ROWS = 200_000
#: Trees need so many labels to find anything that a linear model does not.
_FEWEST_FOR_TREES = 60
#: Labels whose deviation is below this share of their mean look alike under a log link.
_LEAST_VARIATION = 0.25
#: Where recent rows weigh more, the weight halves over this share of the time that labels cover.
_HALF_LIFE = 0.15
#: With the time as their only column, more trees than these learn past dates by heart.
_FEW_TREES = [8, 20, 45, 100]

#: Boosted trees as users would otherwise fit them: the task is a category, and has no effect.
PLAIN_TREES = {"levels": "categories", "effects": False, "n_leaves": [4, 24]}
_TREES: list[dict[str, Any]] = [
    PLAIN_TREES,
    {"levels": "hidden", "n_leaves": 4},
    {"levels": "means", "effects": False, "n_leaves": 8},
]
#: One of these joins them. Under a log link a category can scale the label, not just shift it.
_LOG_TREES: dict[str, Any] = {"levels": "categories", "n_leaves": 8}
_LARGER_TREES: dict[str, Any] = {"levels": "hidden", "n_leaves": 16}


class Entry(NamedTuple):
    rank: int
    method: str
    params: dict[str, Any]


def log_loss_for(tasks: Tasks) -> str | None:
    """The loss with a log link that suits the labels, if one does."""
    y = tasks.y[tasks.is_labelled]
    if tasks.n_classes or y.min() < 0 or not y.any():
        return None
    if tasks.base_score is None and y.std() < _LEAST_VARIATION * y.mean():
        return None
    if y.min() > 0:
        return "gamma" if (y != np.rint(y)).any() or y.min() > 100 else "poisson"
    return "poisson" if (y == np.rint(y)).all() else "tweedie"


def entries(tasks: Tasks, is_table: bool) -> Iterator[Entry]:
    """The lower the rank, the more is shared; added features must earn their place.

    `is_table`: the tasks share columns that trees can split, and not just words or counts.
    """
    n_labelled = int(tasks.is_labelled.sum())
    modest = len(tasks) <= _MOST_TASKS and tasks.n_values <= _MOST_VALUES
    semi_supervised = tasks.n_classes and len(tasks) <= 10 * _MOST_TASKS
    semi_supervised = semi_supervised and n_labelled < len(tasks.y)
    log = {"loss": name} if (name := log_loss_for(tasks)) else None

    yield Entry(5, "independent", {})
    if semi_supervised:
        yield Entry(4, "independent", {"self_training": True})
    if not tasks.shared:
        if log:
            yield Entry(5, "independent", log)
        if tasks.n_classes and len(tasks) > 1 and modest:
            yield Entry(5, "mtnmf", {})
        return

    narrow = tasks.X.shape[1] <= MAX_FULL_FEATURES
    grows_trees = is_table and n_labelled >= _FEWEST_FOR_TREES
    yield Entry(2, "pooled", {})
    if len(tasks) > 1:
        yield Entry(2, "bayes", {"covariance": ["isotropic", "diagonal", "full"]})
        few_weights = len(tasks) * tasks.n_outputs * tasks.X.shape[1] <= _MOST_WEIGHTS
        if n_labelled < _AMPLE if grows_trees else few_weights or n_labelled <= _FEW:
            yield Entry(2, "mtfl", {"shared_mean": True})
    if log:
        yield Entry(3, "bayes", log | {"covariance": "diagonal"})
    if semi_supervised:
        # Guessed labels help with words far more often than with a table's few columns.
        yield Entry(3 if narrow else 1, "bayes", {"self_training": True})
        yield Entry(3 if narrow else 1, "pooled", {"self_training": True})
    if narrow and not sparse.issparse(tasks.X) and 100 <= n_labelled <= len(tasks.y) <= _MOST_ROWS:
        yield Entry(6, "bayes", {"covariance": "diagonal", "nonlinear_features": _LANDMARKS})
    if grows_trees:
        for params in (*_TREES, log | _LOG_TREES if log else _LARGER_TREES):
            yield Entry(4, "boost", params)


def dated_entries(usual: Sequence[Entry], tasks: Tasks) -> Iterator[Entry]:
    """With a time column: the `usual` entries, some again on recent rows, and the labels' past."""
    assert tasks.time is not None
    span = np.ptp(tasks.time[tasks.is_labelled])
    recent = {"half_life": float(f"{span * _HALF_LIFE:.2g}")} if span else {}
    is_bare = not tasks.n_values
    for rank, method, params in usual:
        # RBF features fall back to the mean beyond the training dates.
        if params.get("nonlinear_features") or (is_bare and method == "mtfl"):
            continue
        if method == "bayes" and isinstance(params.get("covariance"), list):
            params = params | {"covariance": "diagonal"} if is_bare else params
        if not is_bare or method != "boost":
            yield Entry(rank, method, params)
        if method == ("pooled" if tasks.shared else "independent") or (
            method == "boost" and params["levels"] == "hidden" and "loss" not in params
        ):
            trees = {"n_leaves": 8} | ({"n_trees": _FEW_TREES} if is_bare else {})
            yield Entry(rank, method, params | recent | (trees if method == "boost" else {}))
    if not tasks.n_classes:
        if tasks.shared and len(tasks) > 1 and not is_bare:
            # The others start from the recent level, which ages. This one follows the columns.
            timeless = {"covariance": "diagonal", "time_features": False}
            log = {"loss": name} if (name := log_loss_for(tasks)) else {}
            yield Entry(3, "bayes", log | timeless)
        yield Entry(1, "seasonal", {})
        yield Entry(3, "last_period", {})
