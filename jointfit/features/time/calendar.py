"""What a time column's values can show: their spacing, and the cycles that they go round."""

from dataclasses import dataclass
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
    """

    notation: Notation
    step: float
    cycles: list[str]
    is_series: bool
    latest: float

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
        cycles = [] if notation == "number" else _cycles(np.unique(days))
        return cls(notation, step, cycles, bool(is_series), float(days.max()))

    def days(self, time: Floats) -> Floats:
        """Days since 1970 for times as `fit` takes them."""
        if not (missing := np.isnan(time)).any():
            return as_days(time, self.notation)
        return np.where(missing, self.latest, as_days(np.nan_to_num(time), self.notation))

    def horizon(self, span: float) -> float:
        """How far ahead a model of rows that cover `span` is judged."""
        usual = _STEPS_AHEAD * self.step
        if self.notation != "number":
            usual = np.exp(np.interp(np.log(self.step), np.log(_SPACINGS), np.log(_HORIZONS)))
        return float(max(min(usual if self.is_series else np.inf, span / 8), self.step))

    def phase(self, cycle: str, days: Floats) -> Floats:
        """From 0 to 1: how far round the cycle. Weeks start on Monday."""
        if cycle == "year":
            return months(days) / 12 % 1
        return (np.floor(days) + 3) / WEEK % 1 if cycle == "week" else days % 1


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
