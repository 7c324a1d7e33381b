"""Columns that are constant within every task, such as its region, as predictors of its effect.

Left to the trees they would go unused: a large task's own effect explains its rows just as well.
"""

from collections.abc import Collection
from dataclasses import dataclass
from typing import Self

import numpy as np

from jointfit.data.frame import dense_columns
from jointfit.data.tasks import Tasks
from jointfit.types import Floats, Ints, Matrix

_MOST_EXAMINED, _MOST_TRAITS = 200, 40


@dataclass(frozen=True, eq=False)
class TaskCovariates:
    """Trait j is column `columns[j]`, or whether that holds the code `levels[j]` if one is given.

    Attributes:
        centres: (traits,) the mean over the tasks, which also stands in for a missing number.
        weights: (traits, outputs).
    """

    columns: Ints
    levels: Floats
    centres: Floats
    weights: Floats

    @classmethod
    def find(cls, tasks: Tasks, columns: Ints, categorical: Collection[int]) -> tuple[Self, Floats]:
        """Those among `columns`, weighted to unit spread; and each task's (T, traits) values."""
        present = np.flatnonzero(np.diff(tasks.offsets))
        first, found = tasks.offsets[present], list[tuple[int, float]]()
        for j in columns[:_MOST_EXAMINED].tolist():
            x = dense_columns(tasks.X, [j])[:, 0]
            distinct = np.unique(x[first][~np.isnan(x[first])])
            repeated = np.repeat(x[first], np.diff(tasks.offsets)[present])
            if len(distinct) > 1 and np.array_equal(x, repeated, equal_nan=True):
                found += [(j, level) for level in (distinct if j in categorical else [np.nan])]
        chosen, levels = np.array(found[:_MOST_TRAITS]).reshape(-1, 2).T
        raw = cls(chosen.astype(np.int64), levels, np.zeros(len(levels)), np.empty(0))
        own = raw._values(tasks.X[first])
        centres = np.nanmean(own, axis=0)
        by_task = np.zeros((len(tasks), len(levels)))
        by_task[present] = np.nan_to_num(own - centres)
        scales = 1 / np.where(np.isnan(levels), np.abs(by_task[present]).mean(axis=0), 0.5)
        return cls(raw.columns, levels, centres, scales[:, None]), by_task * scales

    def centred(self, X: Matrix) -> Floats:
        """(n, traits), which `weights` multiply."""
        values = self._values(X) - self.centres
        return np.where(np.isnan(values), 0, values)

    def _values(self, X: Matrix) -> Floats:
        x = dense_columns(X, self.columns)
        return np.where(np.isnan(self.levels), x, x == self.levels)
