"""Columns that give the label away, and so make the held-out scores too good to be true."""

from collections.abc import Iterator

import numpy as np

from jointfit.data.dataset import Dataset
from jointfit.data.frame import Frame, dense_columns
from jointfit.types import Array, Floats, Ints
from jointfit.wording import listed

_MOST_FRAMES, _WIDEST, _ROWS, _FIRST_ROWS = 50, 2000, 4000, 200
#: The squared rank correlation with an amount from which a column is taken for a copy of it.
_CORRELATED = 0.998
#: The same, where no two rows are in opposite order: one of the two is the other, rounded.
_ROUNDED, _FEWEST_STEPS = 0.95, 5
#: Neighbours in a column that gives classes away differ in class so much less often than chance.
_IMPURE = 0.02
_FEWEST = 7


def leak_warnings(dataset: Dataset, y: Floats, n_classes: int) -> Iterator[str]:
    """`y` holds the labels as they are, or as class numbers."""
    rng, names = np.random.default_rng(0), list[str]()
    row_task, parts = dataset.row_task, zip(dataset.frames, dataset.frame_rows(), strict=True)
    for frame, span in list(parts)[:_MOST_FRAMES]:
        rows = rng.permutation(np.flatnonzero(~np.isnan(y[span])))[:_ROWS]
        names += _leaking(frame.take(rows), y[span][rows], row_task[span][rows], n_classes)
    if names := list(dict.fromkeys(names)):
        yield (
            f"The label can be read off {listed(names, 'column')} almost exactly, so the scores "
            "may be too good to be true. If such a column is a copy of the label, or is known "
            "only afterwards, name it in `ignore_columns` and train again."
        )


def _leaking(frame: Frame, y: Floats, task: Ints, n_classes: int) -> Iterator[str]:
    """The rows are in random order, so the first few can clear most columns at once."""
    if len(y) < _FEWEST:
        return
    d = frame.numbers.shape[1] if frame.numbers.shape[1] <= _WIDEST else 0
    first, labels = dense_columns(frame.numbers[:_FIRST_ROWS], np.arange(d)), y[:_FIRST_ROWS]
    if not n_classes:  # So that labels rise among rows of one value.
        first, labels = first[np.argsort(labels)], np.sort(labels)
    ordered, values = labels[np.argsort(first, axis=0, kind="stable")], np.sort(first, axis=0)
    ordered[np.isnan(values)] = np.nan
    steps = np.diff(ordered, axis=0)
    if n_classes:
        suspect = (np.abs(steps) > 0).sum(axis=0) <= n_classes + 0.2 * np.count_nonzero(
            np.diff(labels)
        )
    else:
        n_values = 1 + (np.diff(values, axis=0) > 0).sum(axis=0)
        suspect = np.nansum(np.abs(steps), axis=0) <= 4 * np.ptp(labels)
        suspect &= n_values >= min(_FEWEST_STEPS, len(np.unique(labels)))
    for j in np.flatnonzero(suspect).tolist():
        x = dense_columns(frame.numbers, [j])[:, 0]
        if (known := ~np.isnan(x)).mean() >= 0.5:
            rows = x[known], y[known], task[known]
            if _separates(*rows, frame.width, ordered=True) if n_classes else _correlates(*rows):
                yield str(j) if frame.names is None else frame.names[j]
    for column in frame.strings if n_classes else ():
        if _separates(column.codes, y, task, frame.width, ordered=False):
            yield column.name


def _correlates(x: Floats, y: Floats, task: Ints) -> bool:
    """By rank, so in any unit; and within tasks too, or any measure of their size would do."""
    if len(y) - np.unique(y, return_counts=True)[1].max() < _FEWEST:
        return False
    ranks = [np.sort(v).searchsorted(v) + np.sort(v).searchsorted(v, "right") for v in (x, y)]
    in_step = any((np.diff(y[np.lexsort((y, sign * x))]) >= 0).all() for sign in (1, -1))
    least = _ROUNDED if in_step and len(y) >= 4 * _FEWEST else _CORRELATED
    for group in np.zeros_like(task), task:
        sizes = np.maximum(np.bincount(group), 1)
        a, b = (rank - (np.bincount(group, rank) / sizes)[group] for rank in ranks)
        if b.any() and (a @ b) ** 2 <= least * (a @ a) * (b @ b):
            return False
    return True


def _separates(x: Array, y: Floats, task: Ints, n_columns: int, ordered: bool) -> bool:
    """Whether rows that are neighbours in x have one class, and rows of one task do not."""
    order, by_task = np.argsort(x, kind="stable"), np.argsort(task, kind="stable")
    paired = np.ones(len(y) - 1, bool) if ordered else np.diff(x[order]) == 0
    borders = len(np.unique(y)) - 1 if ordered else 0
    changes = np.count_nonzero(np.diff(y[order])[paired]) - borders
    in_task = np.diff(task[by_task]) == 0
    chance = np.count_nonzero(np.diff(y[by_task])[in_task]) * paired.mean()
    # Among many columns of few rows, one would separate the classes by luck.
    enough = paired.mean() >= 0.5 and chance >= 4 + np.log2(n_columns)
    return bool(enough and changes <= _IMPURE * chance)
