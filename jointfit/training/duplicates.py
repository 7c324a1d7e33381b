"""Rows that were entered more than once, told apart from rows that agree by chance.

A model that has seen one copy predicts the next from memory, so held-out copies flatter it.
"""

from collections.abc import Iterator
from dataclasses import dataclass
from functools import cached_property
from itertools import islice
from typing import Self

import numpy as np

from jointfit.data import label_tasks
from jointfit.data.dataset import Dataset
from jointfit.data.frame import dense_columns
from jointfit.data.hashes import frame_hashes, hashed
from jointfit.types import Array, Ints

#: With fewer distinct rows, or a smaller share of copies, nothing can be told or nothing matters.
_FEWEST_DISTINCT, _LEAST_SHARE = 10, 0.01
#: Rows that agree in all other columns must agree in this one too, at so many times the odds of
#: chance. Across tasks they must nearly always, as related tasks often give a row the same label.
_ODDS, _ACROSS_TASKS = 8, 0.98
_COLUMNS_TRIED = 16


@dataclass(frozen=True)
class Duplicates:
    """The copies in `dataset`, each of whose rows was given at least `given` times."""

    dataset: Dataset
    given: int = 1

    @classmethod
    def of(cls, dataset: Dataset, drop_repeats: bool) -> Self:
        """With `drop_repeats`, a data set in which every row is repeated is taken once."""
        found = cls(dataset)
        if not drop_repeats or (fewest := int(found._counts.min())) == 1:
            return found
        if found.repeats == 1:
            # Rows that occur unequally often may be a table of few values, written out in full.
            if found.original is None:
                return found
            return cls(dataset.take(np.unique(found._in_task, return_index=True)[1]), fewest)
        order = np.argsort(found._in_task, kind="stable")
        ordered = found._in_task[order]
        start, end = (ordered.searchsorted(ordered, side) for side in ("left", "right"))
        first = (np.arange(len(order)) - start) * found.repeats < end - start
        return cls(dataset.take(order[first]), found.repeats)

    @cached_property
    def repeats(self) -> int:
        """The greatest number that divides how often each row occurs."""
        return int(np.gcd.reduce(self._counts)) if len(self._counts) >= _FEWEST_DISTINCT else 1

    @cached_property
    def original(self) -> Ints | None:
        """(n,) the first row that each labelled row is a copy of, or itself; None if none is."""
        data, rows = self.dataset, np.flatnonzero(~np.isnan(self.dataset.labels.y))
        tried = [(self._in_task, data.row_task, 0.0)]
        if data.feature_space == "shared" and len(data.task_names) > 1:
            tried.insert(0, (self._hashes, np.zeros(data.n_rows, np.int64), _ACROSS_TASKS))
        for hashes, task, least in tried:
            _, first, codes = np.unique(hashes[rows], return_index=True, return_inverse=True)
            enough = len(first) < (1 - _LEAST_SHARE) * len(rows)
            if not enough or len(np.unique(self._hashes[rows[first]])) < _FEWEST_DISTINCT:
                continue
            twins, distinct = np.bincount(codes)[codes] - 1, rows[first]
            if self.repeats > 1 or all(
                _beyond_chance(
                    twins,
                    (hashes - column)[rows],
                    _agreement(column[distinct], task[distinct]),
                    least,
                )
                for column in islice(self._columns(), _COLUMNS_TRIED)
            ):
                original = np.arange(data.n_rows)
                original[rows] = distinct[codes]
                return original
        return None

    def warnings(self, held_out: bool) -> Iterator[str]:
        if self.given > 1:
            yield (
                f"Every row occurs at least {self.given} times in the data set, and the "
                "duplicates were left out. Check how it was put together. To make rows count "
                "more, use `weight_column`."
            )
        if held_out and self.original is not None:
            copies = np.flatnonzero(self.original != np.arange(len(self.original)))
            places = map(self.dataset.locate, (int(copies[0]), int(self.original[copies[0]])))
            yield (
                f"{len(copies):,} of {len(self.original):,} rows are copies of other rows, in "
                f"every column and the label: {' repeats '.join(places)}. Copies were held out "
                "together, so that they do not flatter the scores. If they are duplicates by "
                "mistake, remove them and train again."
            )

    @cached_property
    def _hashes(self) -> Array:
        """Of all that a row holds but its task."""
        data = self.dataset
        total = np.concatenate([frame_hashes(frame) for frame in data.frames])
        roles = data.labels.y, data.time, data.group, data.fold, data.weight, data.exposure
        for k, values in enumerate(roles):
            total += hashed(values, -1 - k)
        return total

    @cached_property
    def _in_task(self) -> Array:
        return self._hashes + hashed(self.dataset.row_task, -9)

    @cached_property
    def _counts(self) -> Ints:
        """How often each distinct row occurs in its task."""
        return np.unique(self._in_task, return_counts=True)[1]

    def _columns(self) -> Iterator[Array]:
        """The terms of `_hashes`: the label's, and then those of the columns that tasks share."""
        yield hashed(self.dataset.labels.y, -1)
        if len(self.dataset.frames) == 1:
            (frame,) = self.dataset.frames
            d = frame.numbers.shape[1]
            yield from (hashed(column.codes, d + k) for k, column in enumerate(frame.strings))
            yield from (hashed(dense_columns(frame.numbers, [j])[:, 0], j) for j in range(d))


def source_rows(dataset: Dataset) -> Ints | None:
    """(n,) where each label column is a task, a code for the input's row that each came from."""
    if not dataset.reading.get("label_tasks"):
        return None
    return np.unique(label_tasks.source_rows(dataset), return_inverse=True)[1]


def _beyond_chance(twins: Ints, others: Array, chance: float, least: float) -> bool:
    """Whether rows that agree in the `others` columns agree in the last one all too often.

    `twins` counts the rows that equal each row. A column that hardly varies says nothing.
    """
    if chance > 0.75 and not least:
        return True
    codes = np.unique(others, return_inverse=True)[1]
    near = np.bincount(codes)[codes] - 1
    agreeing = float(np.mean(twins[near > 0] / near[near > 0]))
    return agreeing >= least and agreeing * (1 - chance) >= _ODDS * chance * (1 - agreeing)


def _agreement(values: Array, task: Ints) -> float:
    """The chance that two rows of a task have the same value."""
    same, sizes = np.unique(values + hashed(task, -9), return_counts=True)[1], np.bincount(task)
    return float(same @ (same - 1)) / max(float(sizes @ (sizes - 1)), 1)
