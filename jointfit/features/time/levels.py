"""Each task's level: smoothed over its own rows, and forecast beyond them.

The labels, with their seasons taken out, are put on a grid of even steps for a `Forecaster`. What
it says of each task is kept as a curve, so that a prediction only has to look it up.
"""

from dataclasses import dataclass
from typing import Self

import numpy as np

from jointfit.features.time.calendar import Calendar, months
from jointfit.features.time.series import Series, Smoother
from jointfit.solvers.forecasting.grid import Forecaster, Grid, ratio
from jointfit.types import Bools, Floats, Ints

_MOST_PAST_POINTS = 32
#: Forecasts reach twice the horizon, and at least so many steps.
_LEAST_REACH = 6
#: The curve goes on to these multiples of that, with a slope that dies away, and is then flat.
_BEYOND = (1.5, 2.5, 5.0)
#: A grid has at most so many cells, and 8 more for each row. Past that its steps get longer.
_MOST_CELLS = 2_000_000
#: Where tasks are no even series, their times are sorted into at most so many steps.
_MOST_UNEVEN_STEPS = 120
#: About so many values are forecast at a time, which bounds the memory.
_BLOCK_VALUES = 100_000


@dataclass(frozen=True)
class GridLayout:
    """How labels are put on a grid.

    Attributes:
        by_months: times count calendar months, and not days.
        step: the width of a column, in that unit. `horizon` and `period` are numbers of steps.
        is_series: each task is scaled by its own labels. Otherwise all share one unit.
        positive: no label is negative, and so no forecast is.
        prior_mean, prior_weight: a task's level starts as if it had so much weight of that label.
    """

    by_months: bool
    step: float
    horizon: int
    period: int
    is_series: bool
    positive: bool
    prior_mean: float
    prior_weight: float

    @classmethod
    def of(cls, calendar: Calendar, series: Series, positive: bool, shared: bool) -> Self:
        most = _MOST_UNEVEN_STEPS
        if calendar.is_series:
            most = (_MOST_CELLS + 8 * len(series.y)) // series.n_tasks
        merged = max(np.ceil(series.age.max() / calendar.step / most), 1.0)
        prior = _prior(series) if shared and not calendar.is_series else (0.0, 0.0)
        return cls(
            calendar.months_a_step > 0,
            float(merged * (calendar.months_a_step or calendar.step)),
            max(round(calendar.horizon(series.span) / calendar.step / merged), 1),
            calendar.period if merged == 1 else 1,
            calendar.is_series,
            positive,
            *prior,
        )

    @property
    def reach(self) -> int:
        return max(2 * self.horizon, _LEAST_REACH)

    def times(self, days: Floats) -> Floats:
        return months(days) if self.by_months else days


class Gridded:
    """The tasks of `series` that have rows, on a `grid`. Row i is in the cell `row[i], column[i]`.

    A series that stays above zero enters as its square root. Its forecasts then grow, and vary,
    with its level, but never run away as those of a logarithm can.
    """

    def __init__(self, layout: GridLayout, series: Series) -> None:
        self.layout, self.series = layout, series
        self.tasks, self.row = np.unique(series.task, return_inverse=True)
        self.first, self.last = series.offsets[self.tasks], series.offsets[self.tasks + 1] - 1
        self.times = layout.times(series.days)
        back = np.rint((self.times[self.last][self.row] - self.times) / layout.step).astype(int)
        self.column, shape = back.max() - back, (len(self.tasks), back.max() + 1)
        cell = np.ravel_multi_index((self.row, self.column), shape)
        sums, weights = (
            np.bincount(cell, values, shape[0] * shape[1]).reshape(shape)
            for values in (series.weights * series.y, series.weights)
        )
        values, known, axis = ratio(sums, weights), weights > 0, 1 if layout.is_series else None

        def mean(cells: Floats, shares: Floats) -> Floats:
            return np.average(cells, axis, shares, keepdims=True) * np.ones((shape[0], 1))

        self._centre = mean(values, weights) * (not layout.positive)
        self._unit = mean(np.abs(values - self._centre), weights)
        self._unit[self._unit <= 1e-12 * np.abs(self._centre)] = self._unit.mean() or 1
        above_zero = np.all((values > 0) | ~known, axis=1, keepdims=True)
        self._is_root = above_zero & layout.positive & layout.is_series
        values = known * (values - self._centre) / self._unit
        values = np.where(self._is_root, np.sqrt(np.abs(values)), values)
        usual = mean(weights, known.astype(float))
        prior = (layout.prior_mean - self._centre[0, 0]) / self._unit[0, 0]
        self.grid = Grid(
            values, weights / usual, layout.period, (prior, layout.prior_weight / usual[0, 0])
        )

    def forecast(self, forecaster: Forecaster, row: Ints, origin: Ints, ahead: Ints) -> Floats:
        """As `Forecaster.forecast`, in the labels' unit. `row` is ascending."""
        n_tasks, found = len(self.tasks), []
        size = max(n_tasks * _BLOCK_VALUES // max(len(row), self.grid.values.size), 1)
        for start in range(0, n_tasks, size):
            block = slice(*row.searchsorted([start, start + size]))
            grid = self.grid.take(slice(start, start + size))
            found.append(forecaster.forecast(grid, row[block] - start, origin[block], ahead[block]))
        values = np.concatenate(found)
        values = values.clip(0) if self.layout.positive else values
        values = np.where(self._is_root[row, 0], values**2, values)
        return self._centre[row, 0] + self._unit[row, 0] * values


@dataclass(frozen=True, eq=False)
class Levels:
    """A piecewise linear curve for each task, and a last one for a task that has no rows.

    Attributes:
        ends: (T + 1, 2) the times of each task's first and last row, as the layout counts them.
        past: (T + 1, points) the level at even steps between those.
        ahead: (T + 1, knots) the level so long after the last row as the `knots` say.
    """

    layout: GridLayout
    knots: Floats
    ends: Floats
    past: Floats
    ahead: Floats

    @classmethod
    def fit(
        cls, gridded: Gridded, forecaster: Forecaster, like: "Levels | None" = None
    ) -> tuple[Self, Floats]:
        """Also gives each row's level as forecast from earlier rows, as a new row's will be.

        With `like`, the curves have its points, and a task without rows gets its last curve.
        """
        layout, series, n_tasks = gridded.layout, gridded.series, len(gridded.tasks)
        steps, origin = np.arange(1, layout.reach + 1), gridded.grid.values.shape[1] - 1
        n_points = int(np.clip(len(series.y) // n_tasks, 2, _MOST_PAST_POINTS))
        knots = layout.step * np.append(steps, layout.reach * np.array(_BEYOND))
        if like is not None:
            n_points, knots = like.past.shape[1], like.knots

        # One call forecasts both each task's next steps, and its rows from the steps before them.
        first = gridded.column[gridded.first][gridded.row]
        distance = 1 + ((origin - gridded.column) * 0.6180339887 % 1 * layout.horizon).astype(int)
        before = np.maximum(gridded.column - distance, first)
        row = np.append(np.repeat(np.arange(n_tasks), len(steps)), gridded.row)
        origins = np.append(np.full(n_future := n_tasks * len(steps), origin), before)
        ahead = np.append(np.tile(steps, n_tasks), gridded.column - before)
        order, found = np.argsort(row, kind="stable"), np.empty(len(row))
        found[order] = gridded.forecast(forecaster, row[order], origins[order], ahead[order])
        projected, is_first = found[n_future:], gridded.column == first
        projected[is_first] = _from_next_rows(gridded, is_first)

        ends = gridded.times[np.column_stack([gridded.first, gridded.last])]
        future = _at_knots(layout, found[:n_future].reshape(n_tasks, -1), knots / layout.step)
        curves = []
        for name, table in {
            "ends": ends,
            "past": _past(gridded, n_points),
            "ahead": future,
        }.items():
            common = table.mean(axis=0) if like is None else getattr(like, name)[-1]
            curves.append(np.tile(common, (series.n_tasks + 1, 1)))
            curves[-1][gridded.tasks] = table
        return cls(layout, knots, *curves), projected

    def at(self, task: Ints, days: Floats) -> Floats:
        (first, last), times, n = self.ends[task].T, self.layout.times(days), self.past.shape[1]
        knot = np.interp(times - last, self.knots, np.arange(len(self.knots)))
        later = _between(self.ahead, task, knot)
        if (is_later := times > last).all():
            return later
        place = (n - 1) * np.clip(ratio(times - first, last - first), 0, 1)
        return np.where(is_later, later, _between(self.past, task, place))


def _between(table: Floats, row: Ints, place: Floats) -> Floats:
    before = np.minimum(place.astype(np.int64), table.shape[1] - 2)
    return table[row, before] + (place - before) * (table[row, before + 1] - table[row, before])


def _at_knots(layout: GridLayout, future: Floats, knots: Floats) -> Floats:
    """`future` has a column for each step. Past those, its last slope dies away."""
    reach, width = layout.reach, min(layout.period, layout.reach // 2)
    end, middle = (
        future[:, k - width : k].mean(axis=1, keepdims=True) for k in (reach, reach // 2)
    )
    beyond = end - 2 * (end - middle) * np.expm1(-np.maximum(knots / reach - 1, 0))
    within = _between(future, np.arange(len(future))[:, None], np.clip(knots - 1, 0, reach - 1))
    beyond = np.maximum(beyond, end / 2) if layout.positive else beyond
    return np.where(knots <= reach + 1e-6, within, beyond)


def _past(gridded: Gridded, n_points: int) -> Floats:
    """(tasks, points) the mean label about each of evenly spaced times."""
    series, layout = gridded.series, gridded.layout
    first, last = series.days[gridded.first], series.days[gridded.last]
    spacing = (last - first) / np.clip(gridded.last - gridded.first, 1, n_points)
    points, task = np.linspace(first, last, n_points, axis=1), gridded.tasks[:, None]
    start, end = (series.after(task, points + side * spacing[:, None]) for side in (-1.2, 1.2))
    start = np.where(first < last, np.minimum(start, end - 1).T, gridded.first).T
    smoother, windows = Smoother(series, series.y, series.weights), (start, end)
    means = smoother.means(windows)
    share = layout.prior_weight / (layout.prior_weight + smoother.weights(windows))
    means += share * (layout.prior_mean - means)
    return means.clip(0) if layout.positive else means


def _from_next_rows(gridded: Gridded, is_first: Bools) -> Floats:
    """For the rows of tasks' first steps, which have none before them: the next step's label."""
    series, row = gridded.series, gridded.row[is_first]
    following = (gridded.first + np.bincount(row))[row]
    overall = np.average(series.y, weights=series.weights)
    next_label = series.y[np.minimum(following, gridded.last[row])]
    return np.where(
        (following <= gridded.last[row]) & gridded.layout.is_series, next_label, overall
    )


def _prior(series: Series) -> tuple[float, float]:
    """The mean of all labels, and the weight at which a task's mean is half trusted, by moments."""
    y, weights = series.y, series.weights
    overall, means = np.average(y, weights=weights), series.task_means(y, weights)[series.task]
    n_tasks = int(np.count_nonzero(np.diff(series.offsets)))
    within = weights @ (y - means) ** 2 / max(len(y) - n_tasks, 1)
    between = (weights @ (means - overall) ** 2 - (n_tasks - 1) * within) / weights.sum()
    if n_tasks < 2 or not within:
        return 0.0, 0.0
    return float(overall), float(within / max(between, within / (20 * weights.mean())))
