"""Seasonal profiles that tasks share, and each task's shrunk departure from them.

Each profile is fitted in turn to what a moving line and the other profiles leave of the labels. How
far it is shrunk is chosen by leaving out one turn of its cycle at a time, in all tasks at once: an
event that hit every task on one date is then not mistaken for a season. A task's departure is
shrunk as its own turns and those of the other tasks suggest, and it may do without the shared one.
"""

from collections.abc import Iterator, Mapping
from dataclasses import dataclass, replace
from typing import NamedTuple, Self

import numpy as np

from jointfit.features.time.calendar import MONTH, WEEK, YEAR, Calendar, day_of_month, months
from jointfit.features.time.series import Series, Smoother
from jointfit.solvers.forecasting.grid import learned_prior, posterior, ratio
from jointfit.types import Floats, Ints

#: The weights of a prior of no effect to try, relative to that of one turn's rows in a slot.
_PRIORS = (0.01, 0.1, 0.3, 1.0, 3.0, 10.0, 30.0, np.inf)
_PASSES = 3
#: Turns are left out only if at least this share of them have another in the same slot.
_LEAST_REPEATS = 0.3
#: The log-odds that a task has the shared profile, where it would do as well without.
_FOR_SHARING = 1.5
#: A season never scales a level to less than this.
_LEAST_FACTOR = 0.01
#: Where the time is a plain number, it may count quarters, days, months, hours or weeks.
_PERIODS = (4, 7, 12, 24, 52)


class SeasonalProfile(NamedTuple):
    """One way to sort times into slots.

    Attributes:
        window: the moving line spans so many days, and so takes out all that is slower.
        half_life: of a row's weight.
        by_task: whether tasks may depart from the common profile.
        smooth: a time between two slots' middles takes from both.
    """

    name: str
    n_slots: int
    window: float
    half_life: float
    by_task: bool = True
    smooth: bool = False


def profiles(calendar: Calendar) -> Iterator[SeasonalProfile]:
    cycles, step = calendar.cycles, calendar.step
    if calendar.notation == "number" and calendar.is_series:
        yield from (SeasonalProfile("steps", n, n * step, 5 * n * step) for n in _PERIODS)
    if "day" in cycles:
        n_slots = int(np.clip(round(1 / step), 24, 96)) if calendar.is_series else 24
        yield SeasonalProfile("hour", n_slots, 1, 60)
    if "week" in cycles:
        yield SeasonalProfile("weekday", 7, WEEK, YEAR)
    if "day" in cycles and "week" in cycles:
        yield SeasonalProfile("hour of weekend", 3 * 24, 1, 120)
    if "year" in cycles:
        is_fine = step < MONTH / 1.5 or "week" in cycles
        yield SeasonalProfile("month", 12, YEAR, 5 * YEAR, smooth=is_fine)
        if is_fine:
            yield SeasonalProfile("week of year", 52, YEAR / 4, 5 * YEAR)
    if "year" in cycles and "week" in cycles:
        # Holidays fall on a date, or on such as the last Monday in May.
        yield SeasonalProfile("day of year", 12 * 31, 3 * WEEK, 10 * YEAR, by_task=False)
        yield SeasonalProfile("weekday of month", 12 * 35, 3 * WEEK, 10 * YEAR, by_task=False)


def _position(profile: SeasonalProfile, days: Floats, step: float) -> Floats:
    """Slots since 1970: its remainder by `n_slots` is the slot, and its quotient the turn."""
    name, date = profile.name, np.floor(days)
    if name == "steps":
        return np.rint(days / step)
    if name == "hour":
        return days * profile.n_slots + 1e-3
    if name == "weekday":
        return date + 3
    if name == "hour of weekend":
        week, weekday = np.divmod(date + 3, 7)
        return 72 * week + 24 * np.maximum(weekday - 4, 0) + np.minimum(24 * (days % 1) + 1e-3, 23)
    month = months(days)
    if name == "day of year":
        return 31 * np.floor(month) + day_of_month(days)
    if name == "weekday of month":
        return 35 * np.floor(month) + 7 * (day_of_month(days) // 7) + date % 7
    return month * (profile.n_slots / 12) + 1e-9


@dataclass(frozen=True, eq=False)
class Seasons:
    """`tables[k]` is the k-th of the calendar's `profiles`, if it has any effect.

    A table is (T + 1, slots), with the common profile last, or (1, slots) for that alone.

    Attributes:
        multiplies: the effects are shares of the level, so that large and small tasks have one
            shape. Otherwise they are added to it.
        priors: for each table, the weight of the prior on a task's departure, or 0 if it has none.
    """

    calendar: Calendar
    multiplies: bool
    tables: Mapping[int, Floats]
    priors: Mapping[int, float]

    @classmethod
    def fit(cls, calendar: Calendar, series: Series, multiplies: bool, shared: bool) -> Self:
        """Unless `shared`, there is no common profile."""
        return cls(calendar, multiplies, {}, {})._fitted(series, shared, hold=False)

    def for_new(self, series: Series) -> Self:
        """The seasons of other tasks, which depart from these common profiles."""
        common = {k: table[-1:] for k, table in self.tables.items()}
        return replace(self, tables=common)._fitted(series, shared=True, hold=True)

    def effects(self, task: Ints, days: Floats) -> Floats:
        """(n,) factors of the level, or amounts to add to it."""
        known = list(profiles(self.calendar))
        each = [
            _looked_up(known[k], table, task, _position(known[k], days, self.calendar.step))
            for k, table in self.tables.items()
        ]
        return self._combined(each, len(days))

    def removed(self, series: Series, effects: Floats) -> Series:
        """The labels without these effects, with their weights in a mean."""
        if self.multiplies:
            return replace(series, y=series.y / effects, weights=series.weights * effects)
        return replace(series, y=series.y - effects)

    def _combined(self, each: list[Floats], n: int) -> Floats:
        if not self.multiplies:
            return np.sum([np.zeros(n), *each], axis=0)
        return np.maximum(np.maximum(1 + np.array([np.zeros(n), *each]), 0).prod(0), _LEAST_FACTOR)

    def _fitted(self, series: Series, shared: bool, hold: bool) -> Self:
        """With `hold`, the common profiles and the priors stay as they are."""
        step, n = self.calendar.step, len(series.y)
        layouts = {
            k: _Layout(profile, series, step)
            for k, profile in enumerate(profiles(self.calendar))
            if (k in self.tables if hold else shared or profile.by_task)
            and (hold or profile.name != "steps" or series.span >= 2 * profile.window)
        }
        tables, priors = dict(self.tables), dict(self.priors)
        effects = {k: layouts[k].effects(table) for k, table in tables.items()}
        for done in range(_PASSES):
            for k, layout in layouts.items():
                others = self._combined([effect for j, effect in effects.items() if j != k], n)
                left, weights = self._left(series, layout, effects, others, sloped=done > 0)
                weights = weights * layout.recency
                common = self.tables[k][-1] if hold else np.zeros(layout.profile.n_slots)
                if shared and not hold:
                    common = layout.common.shrunk(left, weights, layout.unconfirmed)[0]
                table = common[None]
                if priors.get(k) if hold else layout.by_task and (series.n_tasks > 1 or not shared):
                    assert layout.by_task is not None
                    if hold:
                        left = left - layout.effects(table)
                        departures = layout.by_task.shrunk(left, weights, np.inf, priors[k])[0]
                        of_tasks = common + departures.reshape(series.n_tasks, -1)
                    else:
                        shared_effects = layout.effects(table)
                        of_tasks, priors[k] = layout.by_task.profiles(
                            left, weights, common, shared_effects
                        )
                    if priors[k]:
                        table = np.vstack([of_tasks, common])
                tables[k], effects[k] = table, layout.effects(table)
        kept = {k: table for k, table in tables.items() if hold or table.any()}
        return replace(self, tables=kept, priors={k: priors.get(k, 0.0) for k in kept})

    def _left(
        self,
        series: Series,
        layout: "_Layout",
        effects: Mapping[int, Floats],
        others: Floats,
        sloped: bool,
    ) -> tuple[Floats, Floats]:
        """What the moving line and the `others` leave of each label, and its weight."""
        whole = self._combined(list(effects.values()), len(others))
        adjusted = self.removed(series, whole)
        smoother = Smoother(series, adjusted.y, adjusted.weights)
        level = mean = smoother.means(layout.windows)
        # Until a season has been taken out, part of it would pass for a slope.
        if sloped:
            level = mean + np.multiply(*smoother.lines(layout.windows, layout.width))
        if not self.multiplies:
            return series.y - others - level, series.weights
        level = np.maximum(np.clip(level, mean / 2, 2 * mean), 0)
        # A large task's shares are less noisy, but it must not speak for all.
        size = np.sqrt(level / (level.mean() or 1))
        return ratio(series.y, level * others) - 1, series.weights * others * size


class _Cells:
    """Rows grouped by their slot, and within it by the turn of the cycle."""

    def __init__(self, slot: Ints, turn: Ints, n_slots: int) -> None:
        turn = np.unique(turn, return_inverse=True)[1]
        n_turns, self._n_slots = int(turn.max()) + 1, n_slots
        cells, self._cell = np.unique(slot * n_turns + turn, return_inverse=True)
        self._slot = cells // n_turns
        self._repeats = np.bincount(self._slot)[self._slot] > 1

    def shrunk(
        self, values: Floats, weights: Floats, usual: float, prior: float | None = None
    ) -> tuple[Floats, float]:
        """Each slot's shrunk mean, and the prior's weight: `usual` where few slots recur."""
        sums, totals = np.bincount(self._cell, weights * values), np.bincount(self._cell, weights)
        by_slot = [np.bincount(self._slot, values, self._n_slots) for values in (sums, totals)]
        unit = totals @ totals / totals.sum() if totals.any() else 1.0
        if prior is None and self._repeats.mean() < _LEAST_REPEATS:
            prior = usual
        if prior is None:
            rest, weight = by_slot[0][self._slot] - sums, by_slot[1][self._slot] - totals
            guesses = (rest / (np.abs(weight) + unit * each) for each in _PRIORS)
            prior = _PRIORS[int(np.argmin([(totals * g - 2 * sums) @ g for g in guesses]))]
        return by_slot[0] / (by_slot[1] + unit * prior), prior

    def profiles(
        self, values: Floats, weights: Floats, common: Floats, common_effects: Floats
    ) -> tuple[Floats, float]:
        """Where the slots are those of T tasks: their (T, slots) profiles, and a usual prior.

        Each prior is tried about the `common` profile and about none, and a task takes the mean by
        their posterior. The usual prior is 0 if no task has a profile of its own.
        """
        shape = (self._n_slots // len(common), len(common))
        task, totals = self._slot // shape[1], np.bincount(self._cell, weights)
        by_task = np.bincount(task, totals, shape[0])
        unit = ratio(np.bincount(task, totals**2, shape[0]), by_task) + 1e-300
        slot_totals = np.bincount(self._slot, totals, self._n_slots)
        others = np.abs(slot_totals[self._slot] - totals)
        tables, losses = [], []
        for share in (1, 0):
            sums = np.bincount(self._cell, weights * (values - share * common_effects))
            slot_sums, means = np.bincount(self._slot, sums, self._n_slots), ratio(sums, totals)
            for prior in _PRIORS:
                guesses = (slot_sums[self._slot] - sums) / (others + unit[task] * prior)
                losses.append(np.bincount(task, totals * (means - guesses) ** 2, shape[0]))
                total = slot_totals.reshape(shape) + unit[:, None] * prior
                tables.append(share * common + slot_sums.reshape(shape) / total)
        if self._repeats.mean() < _LEAST_REPEATS:
            return tables[len(_PRIORS) - 1], 0.0
        # A task that has not been round the cycle shows nothing of its own seasons.
        has_turns = np.bincount(task, self._repeats, shape[0]) > 0
        evidence = -1.0 * has_turns * by_task / unit * np.log(np.array(losses) + 1e-300) / 2
        evidence[: len(_PRIORS)] += _FOR_SHARING
        belief = posterior(evidence, learned_prior(evidence))
        usual = _PRIORS[int(belief.sum(axis=1).reshape(2, -1).sum(axis=0)[:-1].argmax())]
        mixed = np.einsum("kt,kts->ts", belief, tables)
        return np.where(has_turns[:, None], mixed, common), usual


class _Layout:
    """All about a profile's fit that the labels do not change."""

    def __init__(self, profile: SeasonalProfile, series: Series, step: float) -> None:
        self.profile, self._task = profile, series.task
        self._position = _position(profile, series.days, step)
        turn, slot = np.divmod(np.floor(self._position).astype(np.int64), profile.n_slots)
        self.common, self.by_task = _Cells(slot, turn, profile.n_slots), None
        n_cells = series.n_tasks * profile.n_slots
        if profile.by_task and n_cells <= 4 * len(slot) + 10_000:
            self.by_task = _Cells(series.task * profile.n_slots + slot, turn, n_cells)
        # Half a step short of the cycle, a window holds each of its slots once.
        self.width = max(profile.window, 4 * step) - step / 2
        self.windows = series.around(self.width)
        self.recency = 0.5 ** np.minimum(series.age / max(profile.half_life, 50 * step), 30)
        if profile.half_life >= 5 * YEAR or profile.name == "steps":
            self.recency = 0.5 ** np.minimum(series.age / profile.half_life, 30)
        #: The prior for a cycle seen only once: the months of one year are some guide to the next.
        self.unconfirmed = 0.5 if profile.name == "month" else np.inf

    def effects(self, table: Floats) -> Floats:
        return _looked_up(self.profile, table, self._task, self._position)


def _looked_up(profile: SeasonalProfile, table: Floats, task: Ints, position: Floats) -> Floats:
    row, n = task if len(table) > 1 else 0, profile.n_slots
    if not profile.smooth:
        return table[row, (position % n).astype(np.int64) % n]
    slot, part = np.divmod((position - 0.5) % n, 1)
    before = slot.astype(np.int64) % n
    return (1 - part) * table[row, before] + part * table[row, (before + 1) % n]
