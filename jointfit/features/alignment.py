"""Aligning views: rows that hold two teach a ridge regression from each to the other.

A row that lacks a view then gets that view's features predicted from those that it holds. So
all rows lie in one space, and labels given in either view teach both. No label is used.
"""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from itertools import permutations

import numpy as np
from scipy import sparse

from jointfit.data.frame import Frame, dense_columns
from jointfit.data.tasks import Tasks
from jointfit.features.scaling import NARROW
from jointfit.stage import Stage
from jointfit.types import Array, Bools, Floats, Ints, Matrix

#: With fewer rows that hold both views a regression learns nothing, and more add little.
_FEWEST_PAIRS, _MOST_PAIRS = 10, 2000
#: Only a view's commonest features take part, as predicted ones are dense.
_MOST_FEATURES, _MOST_PREDICTED_CELLS = 1024, 2**24
#: The ridges to choose from by leave-one-out error, as multiples of a row's mean squared length.
_RIDGES = np.logspace(-3, 2, 8)
_TARGETS_TO_CHOOSE_BY, _LEAST_EXPLAINED = 128, 0.002


@dataclass(frozen=True, eq=False)
class ViewMap(Stage):
    """Predicts the features `target` from the features `source`, as at least `floor`.

    Attributes:
        source_columns, target_columns: the input columns of the two views.
        explained: the share of the target's variance that it explains, leaving each row out.
        n_pairs: how many training rows hold both views.
    """

    kind = "view_map"
    source_columns: Ints
    target_columns: Ints
    source: Ints
    target: Ints
    W: Array
    intercepts: Floats
    floor: float | None
    explained: float
    n_pairs: int


def fit_view_maps(
    X: Matrix, frame: Frame, sources: Ints, views: Sequence[Ints], floor: float | None
) -> Iterator[ViewMap]:
    """A map each way between any two views that enough rows hold, if it beats a constant.

    `sources` is the input column behind each feature of X.
    """
    # Imported late: a server that only predicts never pays for scikit-learn.
    from sklearn.linear_model import Ridge, RidgeCV

    for pair in permutations(views, 2):
        has_source, has_target = (holds_view(frame, view) for view in pair)
        if len(rows := np.flatnonzero(has_source & has_target)) < _FEWEST_PAIRS:
            continue
        both = X[rows[:: -(-len(rows) // _MOST_PAIRS)]]
        source, target = (_commonest(both, np.isin(sources, view)) for view in pair)
        if sparse.issparse(X):
            target = target[: _MOST_PREDICTED_CELLS // max(int((~has_target).sum()), 1)]
        A, B = dense_columns(both, source), dense_columns(both, target)
        if not (A.var(axis=0).any() and B.var(axis=0).any()):
            continue
        # Some of the targets are enough to choose the ridge by.
        some = B[:, :: -(-len(target) // _TARGETS_TO_CHOOSE_BY)]
        chosen = RidgeCV(_RIDGES * A.var(axis=0).sum()).fit(A, some)
        of_constant = some.var(axis=0).mean() / (1 - 1 / len(B)) ** 2 or np.nan
        if (explained := 1 + float(chosen.best_score_ / of_constant)) > _LEAST_EXPLAINED:
            ridge = Ridge(chosen.alpha_).fit(A, B)
            W = ridge.coef_.reshape(len(target), -1).T.astype(np.float32)
            intercepts = np.atleast_1d(ridge.intercept_)
            yield ViewMap(*pair, source, target, W, intercepts, floor, explained, len(rows))


def with_missing_views(X: Matrix, frame: Frame, maps: Sequence[ViewMap]) -> Matrix:
    """X, with features predicted for the views that its rows lack."""
    filled = X
    for fitted, rows, shares in _uses(frame, maps):
        given = X[rows]
        predicted = dense_columns(given, fitted.source) @ fitted.W + fitted.intercepts
        change = predicted.clip(fitted.floor) - dense_columns(given, fitted.target)
        filled = _added(filled, rows, fitted.target, shares[:, None] * change)
    return filled


def credited_to_sources(terms: Matrix, frame: Frame, maps: Sequence[ViewMap]) -> Matrix:
    """(rows, input columns) `terms`, with those of a predicted view spread over its sources."""
    moved = terms
    for fitted, rows, shares in _uses(frame, maps):
        taken = shares[:, None] * dense_columns(terms[rows], fitted.target_columns)
        held = np.column_stack([holds_view(frame, j)[rows] for j in fitted.source_columns[:, None]])
        given = held * (taken.sum(axis=1) / held.sum(axis=1))[:, None]
        moved = _added(moved, rows, fitted.target_columns, -taken)
        moved = _added(moved, rows, fitted.source_columns, given)
    return moved


def holds_view(frame: Frame, columns: Ints) -> Bools:
    """(rows,) whether any of these input columns has a value. Many zeros alone are none."""
    d, held = frame.numbers.shape[1], np.zeros(len(frame), bool)
    if len(numbers := columns[columns < d]):
        X = frame.numbers[:, numbers]
        gaps = (X != X).sum(axis=1)
        held = gaps < ((X != 0).sum(axis=1) if len(numbers) > NARROW else len(numbers))
    for j in columns[columns >= d]:
        held |= frame.strings[j - d].codes >= 0
    return held


def lie_apart(tasks: Tasks) -> bool:
    """Whether some tasks have no feature in common, so that only their labels connect them."""
    if not tasks.shared or len(tasks.views) < 2:
        return not tasks.shared
    filled = [(tasks.X[:, view] != 0).sum(axis=1) for view in tasks.views.values()]
    held = np.unique([np.bincount(tasks.row_task, rows) > 0 for rows in filled], axis=1)
    return not (held.T @ held).all()


def _uses(frame: Frame, maps: Sequence[ViewMap]) -> Iterator[tuple[ViewMap, Ints, Floats]]:
    """Each map, the rows that need it, and its share in them, by how much it explains."""
    for first in {fitted.target_columns[0] for fitted in maps}:
        onto = [fitted for fitted in maps if fitted.target_columns[0] == first]
        lacking = ~holds_view(frame, onto[0].target_columns)
        shares = [m.explained * (lacking & holds_view(frame, m.source_columns)) for m in onto]
        for fitted, share in zip(onto, shares, strict=True):
            if len(rows := np.flatnonzero(share)):
                yield fitted, rows, share[rows] / np.sum(shares, axis=0)[rows]


def _commonest(X: Matrix, among: Bools) -> Ints:
    counts = (X != 0).sum(axis=0) * among
    order = np.argsort(-counts, kind="stable")[:_MOST_FEATURES]
    return order[counts[order] > 0]


def _added(X: Matrix, rows: Ints, columns: Ints, block: Floats) -> Matrix:
    if sparse.issparse(X):
        i, j = np.nonzero(block)
        return X + sparse.csr_array((block[i, j], (rows[i], columns[j])), X.shape)
    X = X.copy()
    X[np.ix_(rows, columns)] += block
    return X
