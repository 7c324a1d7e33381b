"""What a time column's values can show: their spacing, and the cycles that they go round."""

from dataclasses import dataclass, replace
from typing import Literal, Self, TypeAlias

import numpy as np

from jointfit.types import Array, Floats, Ints

YEAR, WEEK = 365.2425, 7.0
MONTH = YEAR / 12
_SECONDS = 86_400.0
#: Days from 1970 beyond which a date is taken as that far, so that it has a month.
_FARTHEST = 3e6
#: For a spacing of so many days, how far ahead users ask: hours for a week, years for five.
_SPACINGS, _HORIZONS = (1 / 24, 1, WEEK, MONTH, YEAR / 4, YEAR), (7, 120, 240, 540, 730, 1826)
#: The same where the time is a plain number, in steps.
_STEPS_AHEAD = 18
#: So many weeks without a row at some time of the week show that there are none then.
_WEEKS_SHOWN = 3

#: How the column writes a time: as a date, as 2024.25, as 202404, as 20240401, or as any number.
Notation: TypeAlias = Literal["date", "years", "yyyymm", "yyyymmdd", "number"]


@dataclass(frozen=True, eq=False)
class Calendar:
    """No label is used. Lengths are in days, or for plain numbers in their own unit.

    Attributes:
        step: the usual distance from one of a task's times to its next.
        cycles: those of `year`, `week` and `day` that the times go round, and are dense enough for.
        is_series: tasks have about one row for each time.
        latest: the last time in training, which stands in for one that is missing.
        month_day: on which steps of whole months fall, from 0; 30 stands for the last.
        open_steps: where some steps of the week never have a row, as weekends may not: the others.
        utc_offset: of the latest time, in seconds, if times came with one.
        steps_ahead: the horizon, where it was given or the tasks are series.
    """

    notation: Notation
    step: float
    cycles: list[str]
    is_series: bool
    latest: float
    month_day: int = 0
    open_steps: list[int] | None = None
    utc_offset: float | None = None
    steps_ahead: int | None = None

    @classmethod
    def fit(cls, time: Floats, task: Ints, is_date: bool) -> Self:
        """`time` is by the local clock: seconds since 1970 if `is_date`, else numbers as given."""
        notation = "date" if is_date else _notation(np.unique(time))
        days = as_days(time, notation)
        order = np.lexsort((days, task))
        steps = np.diff(days[order])[np.diff(task[order]) == 0]
        apart = steps[steps > 0] if steps.any() else np.diff(np.unique(days))
        step = float(np.quantile(apart, 0.4, method="lower")) if len(apart) else 1.0
        # Times of orders also differ from row to row, but are neither even nor shared by tasks.
        even = np.isclose(apart, step, rtol=0.11).sum() >= 0.45 * len(apart)
        shared = len(days) >= max(0.6 * len(np.unique(task)), 2) * len(np.unique(days))
        is_series = len(steps) and (steps > 0).mean() >= 0.8 and (even or shared)
        if notation == "date":  # Rounding in one step of an hour would add up over many.
            step = max(round(step * _SECONDS, 3), 1e-3) / _SECONDS
        cycles = [] if notation == "number" else _cycles(np.unique(days))
        fitted = cls(notation, step, cycles, bool(is_series), float(days.max()))
        if fitted.months_a_step:
            at_ends = (day_of_month(days + 1) == 0).all()
            return replace(
                fitted, month_day=30 if at_ends else int(np.bincount(day_of_month(days)).argmax())
            )
        if fitted._steps_a_week and np.ptp(days) >= _WEEKS_SHOWN * WEEK:
            used = np.unique(fitted._whole_steps(days) % fitted._steps_a_week).tolist()
            return replace(fitted, open_steps=used if len(used) < fitted._steps_a_week else None)
        return fitted

    def days(self, time: Floats) -> Floats:
        """Days since 1970 for times as `fit` takes them."""
        if not (missing := np.isnan(time)).any():
            return as_days(time, self.notation)
        return np.where(missing, self.latest, as_days(np.nan_to_num(time), self.notation))

    @property
    def months_a_step(self) -> int:
        """For a step of whole calendar months, which differ in length; otherwise 0."""
        count = round(self.step / MONTH)
        is_whole = self.step > 4 * WEEK and abs(self.step - count * MONTH) < 2
        return count if is_whole and self.notation != "number" else 0

    @property
    def period(self) -> int:
        """The steps in a series' shortest cycle, if they are few and fill it; otherwise 1."""
        lengths = {"day": 1 / self.step, "week": WEEK / self.step}
        lengths["year"] = 12 / self.months_a_step if self.months_a_step else 0
        for cycle, length in lengths.items():
            fits = 1.5 < length < 100 and abs(length - round(length)) < 1e-3
            if fits and self.is_series and cycle in self.cycles:
                return round(length)
        return 1

    @property
    def mean_step(self) -> float:
        """From one step to the next, with the steps that never have a row shared out."""
        if self.open_steps:
            return WEEK / len(self.open_steps)
        return self.months_a_step * MONTH or self.step

    def step_numbers(self, days: Floats) -> Floats:
        """The times, counted so that consecutive steps are about 1 apart."""
        if self.open_steps:
            week, step = np.divmod(self._whole_steps(days), self._steps_a_week)
            return (
                week * len(self.open_steps) + np.searchsorted(self.open_steps, step, "right") - 1.0
            )
        return months(days) / self.months_a_step if self.months_a_step else days / self.step

    def after(self, days: Floats, count: Ints) -> Floats:
        """The times that lie `count` steps after `days`."""
        if self.months_a_step:
            month = (np.floor(months(days)) + count * self.months_a_step).astype("M8[M]")
            first, following = _first_days(month), _first_days(month + np.timedelta64(1, "M"))
            return np.minimum(first + self.month_day, following - 1) + days % 1
        if self.open_steps:
            number = self.step_numbers(days).astype(np.int64) + count
            week, step = np.divmod(number, len(self.open_steps))
            whole = week * self._steps_a_week + np.take(self.open_steps, step)
            count = whole - self._whole_steps(days)
        return days + count * self.step

    def times(self, days: Floats) -> Floats:
        """The inverse of `days`."""
        if self.notation in ("number", "date"):
            return days * _SECONDS if self.notation == "date" else days
        if self.notation == "years":
            return 1970 + months(days) / 12
        year, month = np.divmod(np.floor(months(days)), 12)
        yyyymm = 100 * (1970 + year) + month + 1
        return yyyymm if self.notation == "yyyymm" else 100 * yyyymm + day_of_month(days) + 1

    def horizon(self, span: float) -> float:
        """How far ahead a model of rows that cover `span` is judged."""
        if self.steps_ahead is not None:
            return self.steps_ahead * self.mean_step
        usual = _STEPS_AHEAD * self.step
        if self.notation != "number":
            usual = np.exp(np.interp(np.log(self.step), np.log(_SPACINGS), np.log(_HORIZONS)))
        return float(max(min(usual if self.is_series else np.inf, span / 8), self.step))

    def phase(self, cycle: str, days: Floats) -> Floats:
        """From 0 to 1: how far round the cycle. Weeks start on Monday."""
        if cycle == "year":
            return months(days) / 12 % 1
        return (np.floor(days) + 3) / WEEK % 1 if cycle == "week" else days % 1

    @property
    def _steps_a_week(self) -> int:
        """If they fill a week; otherwise 0."""
        count = round(WEEK / self.step)
        return count if self.notation != "number" and abs(WEEK / self.step - count) < 1e-3 else 0

    def _whole_steps(self, days: Floats) -> Ints:
        return np.floor(days * self._steps_a_week / WEEK + 1e-3).astype(np.int64)


def months(days: Floats) -> Floats:
    """Calendar months since 1970, with the part of the last that has passed."""
    month = np.floor(days).astype("M8[D]").astype("M8[M]")
    start, end = _first_days(month), _first_days(month + np.timedelta64(1, "M"))
    return (days - start) / (end - start) + month.astype(np.int64).astype(np.float64)


def day_of_month(days: Floats) -> Ints:
    """From 0."""
    return (days - _first_days(np.floor(days).astype("M8[D]").astype("M8[M]"))).astype(np.int64)


def _first_days(month: Array) -> Ints:
    return month.astype("M8[D]").astype(np.int64)


def _notation(times: Floats) -> Notation:
    whole = (times % 1 == 0).all()
    if times[0] >= 1800 and times[-1] < 2200 and len(times) <= 12.1 * np.ptp(times) + 2:
        return "years"
    for notation, unit in (("yyyymm", 1), ("yyyymmdd", 100)):
        year, month = np.divmod(times // unit, 100)
        is_day = unit == 1 or ((times % 100 >= 1) & (times % 100 <= 31)).all()
        if (
            whole
            and is_day
            and ((year >= 1800) & (year < 2200) & (month >= 1) & (month < 13)).all()
        ):
            return "yyyymm" if notation == "yyyymm" else "yyyymmdd"
    return "number"


def as_days(time: Floats, notation: Notation) -> Floats:
    """Days since 1970, or the numbers as they are if they are no dates."""
    if notation == "number":
        return time
    if notation == "date":
        return np.clip(time / _SECONDS, -_FARTHEST, _FARTHEST)
    day = time % 100 - 1 if notation == "yyyymmdd" else 0.0
    if notation == "years":
        month = 12 * (time - 1970)
        # 2024.083 is February, and not the end of January.
        month = np.where(np.abs(month - np.rint(month)) < 0.07, np.rint(month), month)
        day = month % 1 * MONTH
    else:
        year, month = np.divmod(time // 100 if notation == "yyyymmdd" else time, 100)
        month = month + 12 * (year - 1970) - 1
    month = np.floor(np.clip(month, -_FARTHEST / MONTH, _FARTHEST / MONTH))
    return _first_days(month.astype("M8[M]")) + day * np.ones(len(time))


def _cycles(times: Floats) -> list[str]:
    """A cycle that the times have not been round would only mimic the trend."""
    span, dates = np.ptp(times), np.unique(np.floor(times))
    apart = np.median(np.diff(dates)) if len(dates) > 1 else np.inf
    shown = {
        "year": span + apart >= 0.97 * YEAR and apart < 0.7 * YEAR,
        "week": span >= 13 and apart < 5,
        # Daily times that summer time moves by an hour show no cycle of the day.
        "day": span >= 1.9 and len(times) >= 1.5 * len(dates),
    }
    return [cycle for cycle, is_shown in shown.items() if is_shown]
