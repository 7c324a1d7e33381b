"""What `auto` tries, and which it prefers when held-out scores cannot tell them apart."""

from collections.abc import Iterator
from typing import Any, NamedTuple

from scipy import sparse

from jointfit.data.tasks import Tasks
from jointfit.solvers.hierarchical.posterior import MAX_FULL_FEATURES

_LANDMARKS = 256
#: Past these, a candidate that works through the tasks one by one would take minutes.
_MOST_TASKS = 500
_MOST_VALUES = 5_000_000
#: `mtfl` works on every weight of every task, unless the labels are few. Past both, its search
#: takes three times as long as all the others together.
_MOST_WEIGHTS, _FEW = 250_000, 2500
#: Nonlinear features take 2 kB a row.
_MOST_ROWS = 200_000


class Entry(NamedTuple):
    rank: int
    method: str
    params: dict[str, Any]


def entries(tasks: Tasks) -> Iterator[Entry]:
    """The lower the rank, the more is shared; added features must earn their place."""
    n_labelled = int(tasks.is_labelled.sum())
    # Guessed labels matter only where they would outnumber the real ones.
    semi_supervised = tasks.n_classes and len(tasks.y) - n_labelled >= n_labelled

    modest = len(tasks) <= _MOST_TASKS and tasks.n_values <= _MOST_VALUES
    semi_supervised = semi_supervised and len(tasks) <= 10 * _MOST_TASKS

    yield Entry(5, "independent", {})
    if semi_supervised:
        yield Entry(4, "independent", {"self_training": True})
    if not tasks.shared:
        if tasks.n_classes and len(tasks) > 1 and modest:
            yield Entry(5, "mtnmf", {})
        return

    narrow = tasks.X.shape[1] <= MAX_FULL_FEATURES
    yield Entry(2, "pooled", {})
    if len(tasks) > 1:
        yield Entry(2, "bayes", {"covariance": ["isotropic", "diagonal", "full"]})
        if len(tasks) * tasks.n_outputs * tasks.X.shape[1] <= _MOST_WEIGHTS or n_labelled <= _FEW:
            yield Entry(2, "mtfl", {"shared_mean": True})
    if semi_supervised:
        # Guessed labels help with words far more often than with a table's few columns.
        yield Entry(3 if narrow else 1, "bayes", {"self_training": True})
        yield Entry(3 if narrow else 1, "pooled", {"self_training": True})
    if narrow and not sparse.issparse(tasks.X) and 100 <= n_labelled <= len(tasks.y) <= _MOST_ROWS:
        yield Entry(6, "bayes", {"covariance": "diagonal", "nonlinear_features": _LANDMARKS})
