"""Each task's level: smoothed over its own rows, and projected beyond them.

A projection is a weighted mean of the task's trailing means, from its last value to all its rows,
plus a part of its own and of all tasks' slopes. All tasks share the weights, one set for each
distance ahead. They are fitted to how such projections would have done from every earlier date, so
no single origin decides, and are pulled towards a cautious default.
"""

from dataclasses import dataclass
from typing import Self

import numpy as np

from jointfit.features.time.calendar import YEAR, Calendar
from jointfit.features.time.series import Series, Smoother, ratio
from jointfit.types import Floats, Ints

#: The trailing means' widths, and the slopes', in years or else in horizons.
_WIDTHS = (1 / 256, 1 / 52, 1 / 26, 1 / 13, 1 / 4, 1 / 2, 1, 2, 4)
_SLOPE_WIDTHS = (1.5, 6)
#: The default share of each of the four slopes, and the precision of the prior on all weights.
_SLOPE_SHARE, _PULL = 0.12, 8.0
_MOST_DISTANCES, _MOST_POINTS, _MOST_ROWS = 5, 32, 20_000
#: The curve goes on to these multiples of the longest distance that was fitted, and is then flat.
_BEYOND = (1.5, 2.5, 5.0)
#: A falling slope takes an amount no lower than this share of its recent mean.
_LEAST_SHARE = 0.4


@dataclass(frozen=True, eq=False)
class Rule:
    """How a level is projected. `weights` is (distances, means + slopes).

    Attributes:
        prior_weight, prior_mean: every mean also holds so much weight of that value.
        positive: the labels are amounts that cannot fall below zero.
        shared: whether the other tasks' slopes count.
    """

    step: float
    widths: Floats
    slope_widths: Floats
    distances: Floats
    weights: Floats
    prior_weight: float
    prior_mean: float
    positive: bool
    shared: bool

    @property
    def knots(self) -> Floats:
        """The distances ahead at which a curve has its points."""
        return np.append(self.distances, self.distances[-1] * np.array(_BEYOND))

    def damped(self, ahead: Floats) -> Floats:
        """Beyond the distances that were fitted, a slope dies away."""
        most = self.distances[-1]
        return np.minimum(ahead, most) - most * np.expm1(-np.maximum(ahead - most, 0) / most)


@dataclass(frozen=True, eq=False)
class Levels:
    """A piecewise linear curve for each task, and a last one for a task that has no rows.

    Attributes:
        ends: (T + 1, 2) the times of each task's first and last row.
        past: (T + 1, points) the level at even steps between those.
        ahead: (T + 1, knots) the level at the rule's `knots` after the last.
    """

    rule: Rule
    ends: Floats
    past: Floats
    ahead: Floats

    @classmethod
    def fit(
        cls, calendar: Calendar, series: Series, positive: bool, shared: bool
    ) -> tuple[Self, Floats]:
        """`series` has no seasons. Also gives each row's level as projected from earlier rows."""
        rule = _blank_rule(calendar, series, positive, shared)
        origins = _Origins(rule, series)
        rule.weights[:] = [origins.best_weights(distance) for distance in rule.distances]
        n_points = np.clip(len(series.y) // series.n_tasks, 2, _MOST_POINTS)
        return cls(rule, *origins.curves(n_points)), origins.projected()

    def for_new(self, series: Series) -> tuple["Levels", Floats]:
        """As `fit`, for other tasks by the same rule."""
        origins = _Origins(self.rule, series)
        curves = origins.curves(self.past.shape[1])
        bare = np.append(np.diff(series.offsets) == 0, True)
        for own, ours in zip(curves, (self.ends, self.past, self.ahead), strict=True):
            own[bare] = ours[-1]
        return Levels(self.rule, *curves), origins.projected()

    def at(self, task: Ints, days: Floats) -> Floats:
        (first, last), knots, n = self.ends[task].T, self.rule.knots, self.past.shape[1]
        later = _between(self.ahead, task, np.interp(days - last, knots, np.arange(len(knots))))
        if (is_later := days > last).all():
            return later
        place = (n - 1) * np.clip(ratio(days - first, last - first), 0, 1)
        return np.where(is_later, later, _between(self.past, task, place))


def _between(table: Floats, row: Ints, place: Floats) -> Floats:
    before = np.minimum(place.astype(np.int64), table.shape[1] - 2)
    return table[row, before] + (place - before) * (table[row, before + 1] - table[row, before])


def _blank_rule(calendar: Calendar, series: Series, positive: bool, shared: bool) -> Rule:
    step, horizon = calendar.step, calendar.horizon(series.span)
    unit = YEAR if "year" in calendar.cycles else max(horizon, 4 * step)
    inner = [w - step / 2 for w in unit * np.array(_WIDTHS) if 1.5 * step < w < series.span]
    widths = np.array([step / 2, *inner, np.inf])
    farthest = max(min(2 * horizon, series.span / 3), step)
    count = min(int(np.log2(farthest / step) + 1.1), _MOST_DISTANCES)
    distances = np.geomspace(max(step, farthest / 100), farthest, count)
    weights = np.zeros((count, len(widths) + 2 * len(_SLOPE_WIDTHS)))
    prior = _prior(series) if shared and not (calendar.is_series and positive) else (0.0, 0.0)
    slope_widths = unit * np.array(_SLOPE_WIDTHS)
    return Rule(step, widths, slope_widths, distances, weights, *prior, positive, shared)


def _prior(series: Series) -> tuple[float, float]:
    """The weight at which a task's mean is half trusted, by moments, and the mean of all."""
    y, weights = series.y, series.weights
    overall, means = np.average(y, weights=weights), series.task_means(y, weights)[series.task]
    n_tasks = int(np.count_nonzero(np.diff(series.offsets)))
    within = weights @ (y - means) ** 2 / max(len(y) - n_tasks, 1)
    between = (weights @ (means - overall) ** 2 - (n_tasks - 1) * within) / weights.sum()
    if n_tasks < 2 or not within:
        return 0.0, 0.0
    return float(within / max(between, within / (20 * weights.mean()))), float(overall)


class _Origins:
    """What was known of its task at the time of each row: trailing `means` and `slopes`."""

    def __init__(self, rule: Rule, series: Series) -> None:
        self._rule, self._series = rule, series
        self._smoother = smoother = Smoother(series, series.y, series.weights)
        self.means = np.column_stack([self._mean(series.trailing(w)) for w in rule.widths])
        centre = series.task_means(series.y, series.weights)[series.task]
        spread = series.task_means(np.abs(series.y - centre), series.weights)[series.task]
        self._size = centre if rule.positive else np.maximum(spread, spread.mean() / 2)
        slopes = []
        for width in rule.slope_widths:
            windows = series.trailing(width)
            own = smoother.lines(windows, width)[0]
            slopes += [own, self._common(own, smoother.means(windows)) if rule.shared else own]
        self.slopes = np.column_stack(slopes)

    def _mean(self, windows: tuple[Ints, Ints]) -> Floats:
        means, rule = self._smoother.means(windows), self._rule
        if not rule.prior_weight:
            return means
        share = rule.prior_weight / (rule.prior_weight + self._smoother.weights(windows))
        return means + share * (rule.prior_mean - means)

    def _common(self, slopes: Floats, means: Floats) -> Floats:
        """The mean slope of all tasks at about that time; for amounts, relative to their level."""
        series = self._series
        moment = np.rint(series.age / max(self._rule.step, series.span / 400)).astype(np.int64)
        if not self._rule.positive:
            return (np.bincount(moment, slopes) / np.maximum(np.bincount(moment), 1))[moment]
        share = ratio(np.ones(len(means)), np.sqrt(np.maximum(self._size, 0)))
        growth = ratio(np.bincount(moment, share * slopes), np.bincount(moment, share * means))
        return growth[moment] * means

    def _terms(self, origin: Ints, ahead: Floats) -> Floats:
        """A mean lags behind its last row, so a slope has further to go than `ahead`."""
        reach = self._rule.damped(ahead) + self._rule.slope_widths[0] / 8
        return np.hstack([self.means[origin], self.slopes[origin] * reach[:, None]])

    def _projection(self, origin: Ints, ahead: Floats, weights: Floats) -> Floats:
        terms, J = self._terms(origin, ahead) * weights, self.means.shape[1]
        level, total = terms[:, :J].sum(axis=1), terms.sum(axis=1)
        return np.maximum(total, _LEAST_SHARE * level.clip(0)) if self._rule.positive else total

    def _before(self, rows: Ints, distance: float | Floats) -> Ints:
        """Each row's task's last row at least `distance` before it. It may have none."""
        series = self._series
        return (
            series.after(series.task[rows], series.days[rows] - distance + self._rule.step / 2) - 1
        )

    def best_weights(self, distance: float) -> Floats:
        """Least squares, with the means' weights summing to one and the slopes' to at most one."""
        from scipy.optimize import nnls  # Slow to import, and predicting does not need it.

        series, (J, S) = self._series, (self.means.shape[1], self.slopes.shape[1])
        # The further ahead, the longer a mean is worth.
        usual = np.minimum(self._rule.widths, series.span + distance) / (distance / 2)
        usual = np.minimum(usual, 1 / usual) ** 0.7
        usual = np.append(usual / usual.sum(), np.full(S, _SLOPE_SHARE))
        rows = np.arange(len(series.y))
        rows = rows[(rows * 0.6180339887) % 1 < _MOST_ROWS / len(rows)]
        origin = self._before(rows, distance)
        known = origin >= series.offsets[series.task[rows]]
        rows, origin = rows[known], origin[known]
        A = self._terms(origin, series.days[rows] - series.days[origin])
        errors = series.y[rows] - A @ usual
        A[:, :J] -= A[:, :J].mean(axis=1, keepdims=True)
        size = ratio(self._size[rows], self._size.mean())
        weights = ratio(series.weights[rows], size**1.5)
        weights *= 0.5 ** (series.age[rows] / max(series.span / 3, self._rule.step))
        if not (error := weights @ errors**2):
            return usual
        # Errors that overlap in time, or fall on one date, are far from independent.
        n_tasks = len(np.unique(series.task[rows]))
        count = min((np.ptp(series.days[rows]) / distance + 1) * np.sqrt(n_tasks), len(rows))
        G, g = (A.T * weights) @ A / error, (weights * errors) @ A / error
        unexplained = max(1 - float(g @ np.linalg.solve(G + 1e-6 * np.eye(J + S), g)), 1e-4)
        H = count / unexplained * G + _PULL * np.eye(J + S)
        R = np.linalg.cholesky(H).T
        target = R @ usual + np.linalg.solve(R.T, count / unexplained * g)
        # The last variable takes up what the slopes leave of one.
        sums = 1e3 * np.abs(R).max() * np.repeat(np.eye(2), [J, S + 1], axis=1)
        system = np.vstack([np.pad(R, ((0, 0), (0, 1))), sums])
        found = nnls(system, np.append(target, sums.max(axis=1)), maxiter=1000)[0][:-1]
        found[:J] /= found[:J].sum()
        return found

    def projected(self) -> Floats:
        """Each row's level from rows before it, at distances that vary as they will in use.

        A task's first rows have none before them, and take the level of its next.
        """
        series, rule = self._series, self._rule
        moment = np.rint(series.age / rule.step)
        distance = np.maximum(rule.step, (moment * 0.6180339887) % 1 * rule.distances[-1] * 0.6)
        start = series.offsets[series.task]
        second = series.after(series.task, series.days[start])
        origin = np.maximum(self._before(np.arange(len(start)), distance), second - 1)
        ahead = series.days - series.days[origin]
        knot = np.minimum(np.searchsorted(rule.distances, ahead / 1.5), len(rule.distances) - 1)
        levels = self._projection(origin, ahead, rule.weights[knot])
        first = np.flatnonzero(ahead <= 0)
        end = series.offsets[series.task[first] + 1]
        has_next, following = second[first] < end, second[first]
        levels[first] = np.average(series.y, weights=series.weights)
        first, following = first[has_next], following[has_next]
        end = series.after(series.task[first], series.days[following] + 2.5 * rule.step)
        levels[first] = self._mean((following, end))
        return levels

    def curves(self, n_points: int) -> tuple[Floats, Floats, Floats]:
        """`ends`, `past` and `ahead`, as in `Levels`."""
        series, rule = self._series, self._rule
        tasks = np.flatnonzero(np.diff(series.offsets))
        last = series.offsets[tasks + 1] - 1
        ends = np.column_stack([series.days[series.offsets[tasks]], series.days[last]])
        weights = rule.weights[np.minimum(np.arange(len(rule.knots)), len(rule.weights) - 1)]
        ahead = np.column_stack(
            [
                self._projection(last, np.full(len(last), distance), own)
                for distance, own in zip(rule.knots, weights, strict=True)
            ]
        )
        widths = np.minimum(rule.widths, series.span + rule.step)
        usual = float(np.exp(np.log(widths) @ rule.weights[0, : len(widths)]))
        reach = np.maximum(np.diff(ends) / n_points, max(usual, 1.2 * rule.step))
        points, task = (
            np.linspace(ends[:, 0], ends[:, 1], n_points, axis=1),
            np.repeat(tasks, n_points),
        )
        first, end = (series.after(task, (points + side * reach).ravel()) for side in (-1, 1))
        past = self._mean((np.minimum(first, end - 1), end)).reshape(points.shape)
        filled = []
        for own in (ends, past.clip(0) if rule.positive else past, ahead):
            filled.append(np.tile(own.mean(axis=0), (series.n_tasks + 1, 1)))
            filled[-1][tasks] = own
        return filled[0], filled[1], filled[2]
