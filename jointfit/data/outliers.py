"""Finds wild values: the few that a wide gap sets apart from all the others, as typing errors are.

A heavy tail has large gaps by nature, so a gap counts only if it is far wider than the tail below
it leads one to expect. Under a Pareto tail that happens by chance about once in 3,000 columns.
"""

from collections.abc import Iterator
from itertools import islice

import numpy as np
from numpy.lib.stride_tricks import sliding_window_view
from scipy import sparse

from jointfit.data.dataset import Dataset
from jointfit.types import Bools, Floats, Ints, Matrix

#: So many of the next largest values show how heavy the tail is (Hill's estimator).
_TAIL = 10
#: A gap must be this many times the tail's usual one, in logarithms.
_SURPRISE = 8.0
#: One wild value lies at least this many times as far out as the next. Several must lie further,
#: as they are more likely to be real.
_LEAST_RATIO = 6.0
_MOST_WILD, _MOST_COLUMNS, _MOST_FRAMES, _MOST_CELLS = 50, 200, 50, 1 << 21
#: A warning names so many wild values.
MOST_NAMED = 5


def wild_labels(y: Floats, row_task: Ints) -> Bools:
    """The numeric labels that are wild for their own task, whatever the sizes of the others."""
    wild, rows = np.zeros(len(y), bool), np.flatnonzero(~np.isnan(y))
    y, task = y[rows], row_task[rows]
    if len(y) <= _TAIL + 1:
        return wild
    level = _lower_medians(np.where(y == 0, np.nan, np.abs(y)), task)
    # Of two middle labels, the centre is the one nearer to zero.
    low, high = _lower_medians(y, task), -_lower_medians(-y, task)
    distances = np.abs(y - np.where(np.abs(low) <= np.abs(high), low, high))
    if not (moved := distances > 0).any():
        return wild
    usual_share = np.median(distances[moved] / level[moved])
    distances[moved] /= np.maximum(usual_share * level, _lower_medians(distances, task))[moved]
    wild[rows] = distances > _fence(distances)
    return wild


def column_limits(X: Matrix) -> Floats | None:
    """(2, columns) the bounds outside which a table's values are wild; None if no value is."""
    if len(X := _table(X)) <= _TAIL + 1 or not X.shape[1]:
        return None
    sample = np.sort(X[:: 1 + len(X) // 10_000], axis=0)
    centre = sample[(~np.isnan(sample)).sum(axis=0) // 2, np.arange(X.shape[1])]
    fences = np.array([_fence(np.abs(x - c)) for x, c in zip(X.T, centre, strict=True)])
    if np.isinf(fences).all():
        return None
    return np.nan_to_num(centre) + np.array([-fences, fences])


def wild_cells(dataset: Dataset) -> Iterator[tuple[str, Ints, Floats]]:
    """For the first few columns that have wild values: its name, their rows, and the values."""
    for frame, rows in islice(zip(dataset.frames, dataset.frame_rows(), strict=True), _MOST_FRAMES):
        if (limits := column_limits(X := _table(frame.numbers))) is not None:
            wild = outside(X, limits)
            for j in np.flatnonzero(wild.any(axis=0))[:MOST_NAMED]:
                name = frame.names[j] if frame.names else str(j)
                yield name, rows.start + np.flatnonzero(wild[:, j]), X[wild[:, j], j]


def place_key(value: float, column: str = "") -> str:
    """That of a label, or of a value in a feature column, in `Dataset.label_places`."""
    return f"{column}={float(value)!r}"


def outside(X: Floats, limits: Floats) -> Bools:
    return (limits[0] > X) | (limits[1] < X)


def _table(X: Matrix) -> Floats:
    """Wide matrices, such as of words or pixels, are not searched, nor are large sparse ones."""
    if X.shape[1] > _MOST_COLUMNS or X.shape[0] * X.shape[1] > max(4 * X.size, _MOST_CELLS):
        return np.empty((0, 0))
    return X.toarray() if sparse.issparse(X) else X


def _fence(distances: Floats) -> float:
    """The middle of the gap among these distances from a centre, or inf if there is none."""
    most = min(max(len(distances) // 50, 3), _MOST_WILD, len(distances) - _TAIL - 1)
    largest = -np.sort(np.partition(-np.nan_to_num(distances), most + _TAIL)[: most + _TAIL + 1])
    if largest[0] < _LEAST_RATIO * largest[most]:
        return np.inf
    with np.errstate(all="ignore"):
        logs = np.log(largest)
        above, below = logs[:most], logs[1 : most + 1]
        tails = sliding_window_view(logs[1:-1], _TAIL).mean(axis=1) - logs[_TAIL + 1 :]
        least = np.log(_LEAST_RATIO * np.arange(1, most + 1) ** 1.5)
        is_gap = above - below > np.maximum(least, _SURPRISE * tails)
        return float(np.exp(np.where(is_gap, (above + below) / 2, np.inf).min()))


def _lower_medians(values: Floats, task: Ints) -> Floats:
    """For each row, the lower median of its task's values, of which NaN does not count."""
    sizes, counts = np.bincount(task), np.bincount(task, ~np.isnan(values)).astype(np.int64)
    middle = np.cumsum(sizes) - sizes + np.maximum(counts - 1, 0) // 2
    # Two plain sorts, by value and then by task and rank, are several times as quick as `lexsort`.
    order, n = np.argsort(values), len(values)
    ranks = np.sort(task[order].astype(np.int64) * n + np.arange(n)) % n
    return values[order[ranks[middle]]][task]
