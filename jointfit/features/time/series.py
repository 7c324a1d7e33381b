"""Labelled rows in order of task and time, with means and slopes over any windows of them."""

from dataclasses import dataclass
from functools import cached_property
from typing import TypeAlias

import numpy as np

from jointfit.solvers.forecasting.grid import ratio
from jointfit.types import Floats, Ints

#: For each window, its first row and the row after its last.
Windows: TypeAlias = tuple[Ints, Ints]


@dataclass(frozen=True, eq=False)
class Series:
    """At least one row, each of positive weight. A task may have none."""

    n_tasks: int
    task: Ints
    days: Floats
    y: Floats
    weights: Floats

    @cached_property
    def offsets(self) -> Ints:
        return np.searchsorted(self.task, np.arange(self.n_tasks + 1))

    @cached_property
    def span(self) -> float:
        return float(np.ptp(self.days))

    @cached_property
    def age(self) -> Floats:
        """How long before its task's last row each row lies."""
        return self.days[self.offsets[self.task + 1] - 1] - self.days

    def task_means(self, values: Floats, weights: Floats) -> Floats:
        """(T,) with 0 for a task that has no rows."""
        totals = np.bincount(self.task, weights, self.n_tasks)
        return ratio(np.bincount(self.task, weights * values, self.n_tasks), totals)

    def after(self, task: Ints, days: Floats) -> Ints:
        """The task's first row after each of `days`, or else the row after its last."""
        return np.searchsorted(self._keys, self._key(task, days), "right")

    def around(self, width: float) -> Windows:
        """For each row, a window about it, moved inwards where its task's rows begin or end."""
        first = self.days[self.offsets[self.task]]
        end = np.minimum(np.maximum(self.days + width / 2, first + width), self.days + self.age)
        return self.after(self.task, end - width * (1 + 1e-9)), self.after(self.task, end)

    def _key(self, task: Ints, days: Floats) -> Floats:
        return np.clip((days - self._start) / (self.span or 1), -0.25, 1.25) + 2.0 * task

    @cached_property
    def _start(self) -> float:
        return float(self.days.min())

    @cached_property
    def _keys(self) -> Floats:
        return self._key(self.task, self.days)


class Smoother:
    """Weighted means and straight lines of `values` over windows, each in constant time.

    Running sums pass through all tasks, so each task's values enter in a unit of their own.
    """

    def __init__(self, series: Series, values: Floats, weights: Floats) -> None:
        task, self._series = series.task, series
        self._centre = series.task_means(values, weights)
        values = values - self._centre[task]
        self._unit = series.task_means(np.abs(values), weights)
        self._weight = series.task_means(weights, np.ones(len(task)))
        v, w = ratio(values, self._unit[task]), weights / self._weight[task]
        self._x = x = -series.age / (series.span or 1)
        terms = np.array([w, w * v, w * x, w * x * x, w * x * v])
        self._sums = np.pad(terms.cumsum(axis=1), ((0, 0), (1, 0)))

    def weights(self, windows: Windows) -> Floats:
        first, end = windows
        return (self._sums[0, end] - self._sums[0, first]) * self._weight[self._series.task[first]]

    def means(self, windows: Windows) -> Floats:
        first, end = windows
        task, (w, v) = (
            self._series.task[first],
            (running[end] - running[first] for running in self._sums[:2]),
        )
        return self._centre[task] + self._unit[task] * ratio(v, w)

    def lines(self, windows: Windows, width: float) -> tuple[Floats, Floats]:
        """Each row's window's slope a day, and how long after that window's middle the row lies.

        A window whose rows cover little of `width` has its slope shrunk towards none.
        """
        (first, end), span = windows, self._series.span or 1
        w, *sums = (running[end] - running[first] for running in self._sums)
        v, x, xx, xv = (ratio(total, w) for total in sums)
        spread = np.maximum(xx - x * x, max(min(width / span, 1) ** 2 / 24, 1e-9))
        return self._unit[self._series.task] * (xv - x * v) / spread / span, span * (self._x - x)
