"""How large each task's labels are, and whether the tasks clearly differ in that."""

from dataclasses import dataclass, replace
from typing import NamedTuple, Self

import numpy as np

from jointfit.data.tasks import Tasks
from jointfit.types import Bools, Floats, Ints

#: Tasks differ in size if one's spread is clearly this many times the typical task's, or the
#: inverse of the second figure. A small task harms no other, so it may lie further out.
_DIFFERENT, _MUCH_SMALLER = 4.0, 10.0
#: They also differ if more than this share is unusual in size. Up to it, only those are rescaled.
_FEW_UNUSUAL = 0.2
#: The variance of a normal variable's absolute value, over the square of its mean.
_NORMAL_NOISE = np.pi / 2 - 1
#: The prior standard deviation of `SizeModel.slope`, whose prior mean is 1.
_SLOPE_DOUBT = 0.5


class TaskMoments(NamedTuple):
    """For each task: its number of labels, their mean, and two measures of their size.

    Attributes:
        levels: the mean absolute label. It is positive, and at least 1 for whole numbers.
        spreads: the mean absolute deviation from the mean, or 0 if the labels do not show one.
        level_noise, spread_noise: the variance of one label's part in a task's level or spread,
            relative to that level or spread, over all tasks.
    """

    counts: Ints
    means: Floats
    levels: Floats
    spreads: Floats
    level_noise: float
    spread_noise: float

    @classmethod
    def of(cls, tasks: Tasks) -> Self:
        """With an exposure, the labels are taken as rates."""
        known = tasks.is_informative
        y = tasks.y if tasks.base_score is None else tasks.y / np.exp(tasks.base_score)
        return cls.of_labels(y[known], tasks.row_task[known], len(tasks))

    @classmethod
    def of_labels(cls, y: Floats, task: Ints, n_tasks: int) -> Self:
        y, task = y[~np.isnan(y)], task[~np.isnan(y)]
        counts = np.bincount(task, minlength=n_tasks)

        def mean(values: Floats) -> Floats:
            return np.bincount(task, values, n_tasks) / np.maximum(counts, 1)

        def noise(parts: Floats, wholes: Floats, fewest: int) -> float:
            used = (counts >= fewest) & (wholes > 0)
            ratios = (parts / np.where(used, wholes, 1)[task])[used[task]]
            return float(((ratios - 1) ** 2).sum() / max(len(ratios) - used.sum(), 1))

        means, levels = mean(y), mean(np.abs(y))
        spreads = mean(deviations := np.abs(y - means[task]))
        spreads[spreads <= 1e-9 * levels] = 0
        noises = noise(np.abs(y), levels, 2), max(noise(deviations, spreads, 4), _NORMAL_NOISE)
        least = levels[levels > 0].min() if (y != np.rint(y)).any() else 1.0
        spreads *= np.sqrt(counts / np.maximum(counts - 1, 1))
        return cls(counts, means, np.maximum(levels, least), spreads, *noises)


@dataclass(frozen=True)
class SizeModel:
    """An empirical Bayes estimate of each task's log spread, from its own labels and its level.

    A task with few labels gets about the spread that its level suggests among the other tasks.

    Attributes:
        intercept, slope: of the log spread on the log level, between the levels `low` and `high`.
            Beyond those, a spread is taken to be in proportion to the level.
        between: the variance of the tasks' log spreads about that line.
        typical_spread, typical_mean: the median task's log spread, and its mean label.
        every_task: whether all tasks get a scale of their own, or only those of an unusual size.
    """

    intercept: float
    slope: float
    low: float
    high: float
    between: float
    level_noise: float
    spread_noise: float
    typical_spread: float = 0.0
    typical_mean: float = 0.0
    every_task: bool = False

    @classmethod
    def fit_scales(cls, moments: TaskMoments, every_task: bool = False) -> tuple[Self, Floats]:
        """The model, and `scales` for these tasks: all 1 unless they differ, or `every_task`."""
        model = cls._fit(moments)
        if not (every_task or model._tasks_differ(moments)):
            return model, np.ones(len(moments.counts))
        every_task = every_task or bool(model._is_unusual(moments).mean() > _FEW_UNUSUAL)
        model = replace(model, every_task=every_task)
        return model, model.scales(moments)

    def scales(self, moments: TaskMoments) -> Floats:
        """Each task's spread over the typical task's, or 1 if it is to be left as it is."""
        rescaled = self._is_unusual(moments) | self.every_task
        return np.where(rescaled, np.exp(self._log_relative_spreads(moments)), 1)

    @classmethod
    def _fit(cls, moments: TaskMoments) -> Self:
        shown, noises = moments.spreads > 0, (moments.level_noise, moments.spread_noise)
        x = np.log(moments.levels[shown if shown.any() else moments.counts > 0])
        # If no task shows a spread, single labels say little about sizes.
        model = cls(0.0, 1.0, float(x.min()), float(x.max()), 0.0, 1.0, 1.0)
        if shown.any():
            observed, variances = (values[shown] for values in _log_spreads(moments, noises[1]))
            between = 1.0
            for _ in range(3):
                weights = 1 / (variances + between)
                centred = x - np.average(x, weights=weights)
                precision = weights @ centred**2 + _SLOPE_DOUBT**-2
                slope = np.clip(
                    (weights @ (centred * observed) + _SLOPE_DOUBT**-2) / precision, 0, 1
                )
                intercept = np.average(observed - slope * x, weights=weights)
                excess = (observed - intercept - slope * x) ** 2 - variances
                between = max(np.average(excess, weights=weights**2), 0.0)
            line = float(intercept), float(slope), model.low, model.high, float(between)
            model = cls(*line, *noises)
        labelled = np.flatnonzero(moments.counts)
        spreads = model._log_relative_spreads(moments)[labelled]
        typical = float(np.sort(spreads)[(len(spreads) - 1) // 2])
        scaled_means = moments.means[labelled] / np.exp(spreads - typical)
        return replace(model, typical_spread=typical, typical_mean=float(np.median(scaled_means)))

    def _log_relative_spreads(self, moments: TaskMoments) -> Floats:
        """Each task's log spread less the typical one; 0 for a task without labels."""
        inside = np.clip(x := np.log(moments.levels), self.low, self.high)
        expected = self.intercept + self.slope * inside + (x - inside)
        observed, variances = _log_spreads(moments, self.spread_noise)
        surprise = np.where(moments.spreads > 0, observed - expected, 0)
        between = self.between + (_SLOPE_DOUBT * (x - inside)) ** 2
        # A task with a few labels that lie far off the line is believed.
        between += (moments.counts >= 5) * np.maximum(surprise**2 - 9 * (between + variances), 0)
        estimates = expected + surprise * between / (between + variances)
        return np.where(moments.counts > 0, estimates - self.typical_spread, 0)

    def _tasks_differ(self, moments: TaskMoments) -> bool:
        lower, upper = self._bounds(moments)
        if lower.max() > np.log(_DIFFERENT) or upper.min() < -np.log(_MUCH_SMALLER):
            return True
        is_common = self._is_unusual(moments).mean() > _FEW_UNUSUAL
        return bool(is_common and lower.max() - upper.min() > np.log(_DIFFERENT))

    def _is_unusual(self, moments: TaskMoments) -> Bools:
        """The tasks that are clearly much larger or smaller than the typical one."""
        lower, upper = self._bounds(moments)
        return np.maximum(lower, -upper) > np.log(_DIFFERENT) / 2

    def _bounds(self, moments: TaskMoments) -> tuple[Floats, Floats]:
        """Bounds on `_log_relative_spreads` that chance seldom breaks in any of the tasks."""
        n, estimates = np.maximum(moments.counts, 1), self._log_relative_spreads(moments)
        z = 1 + np.sqrt(2 * np.log(max(len(n), 2)))
        margin = z * np.sqrt(self.level_noise / n)
        # Where labels are often near zero, a few of them can be tiny in a task of any size.
        by_luck = min(self.level_noise / _NORMAL_NOISE, 1) ** 2 * z**2 / (2 * n)
        return estimates - margin, estimates + margin + by_luck


def differ_in_size(tasks: Tasks) -> bool:
    """Whether the labels are numbers that are clearly much larger in some tasks than in others."""
    if tasks.n_classes or len(tasks) < 2:
        return False
    return bool((SizeModel.fit_scales(TaskMoments.of(tasks))[1] != 1).any())


def _log_spreads(moments: TaskMoments, noise: float) -> tuple[Floats, Floats]:
    """Each task's observed log spread, corrected for its bias, and the variance of that."""
    variances = noise / np.maximum(moments.counts - 1.5, 0.5)
    return np.log(np.where(moments.spreads > 0, moments.spreads, 1)) + variances / 3, variances
