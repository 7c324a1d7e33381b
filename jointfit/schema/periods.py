"""The periods that a time column counts in: months, weeks, days, hours or plain steps."""

from typing import NamedTuple

import numpy as np

from jointfit.io.dates import MONTHS_IN
from jointfit.types import Array, Floats

DAY = 86_400
WEEK = 7 * DAY
#: 1970 began on a Thursday, and weeks begin on Monday.
_MONDAY = -3 * DAY


class Periods(NamedTuple):
    """Times are seconds since 1970 by the local clock, or plain numbers.

    Attributes:
        length: of a period, in that unit or, if `in_months`, in calendar months.
        example: one of the times. All others stand at the same place within their periods.
    """

    length: float
    in_months: bool
    example: float

    @classmethod
    def of(cls, times: Floats, is_date: bool) -> "Periods | None":
        """The longest that holds each of the times apart, if they are whole numbers."""
        times = np.unique(times[~np.isnan(times)])
        if len(times) < 3 or (times % 1).any() or np.abs(times).max() > 2**52:
            return None
        step = float(np.gcd.reduce(np.diff(times).astype(np.int64)))
        if is_date and step % WEEK and not step % DAY:
            months = month_of(times)
            day, n_months = (times - month_start(months)) // DAY, len(np.unique(months))
            # A month may be written as its first day in one row, and as its last in another.
            at_ends = (day == 0) | (month_of(times + DAY) > months)
            if n_months > 2 and (at_ends.all() or (n_months == len(times) and np.ptp(day) < 6)):
                length = np.gcd.reduce(np.append(np.diff(months), 12))
                return cls(int(length), True, float(times[np.argmax(day)]))
        return cls(step, False, float(times[0]))

    @property
    def name(self) -> str | None:
        """Such as "month", for dates that count whole days, weeks or months."""
        if self.in_months:
            return next((name for name, k in MONTHS_IN.items() if k == self.length), None)
        return {DAY: "day", WEEK: "week"}.get(int(self.length))

    def number(self, times: Floats) -> Floats:
        """Consecutive periods have consecutive numbers."""
        return (month_of(times) if self.in_months else times - _MONDAY) // self.length

    def time(self, numbers: Floats) -> Floats:
        """The time of each numbered period, as the column writes it."""
        example = np.array([self.example])
        steps = (numbers - self.number(example)) * self.length
        if not self.in_months:
            return example + steps
        months, within = month_of(example) + steps, example - month_start(month_of(example))
        return np.minimum(
            month_start(months) + within, month_start(months + 1) - DAY + within % DAY
        )

    def aligned(self, times: Floats) -> Floats:
        """Each date as the column writes its period, so that 2024-01 and 2024-01-31 are one."""
        if self.name is None:
            return times
        return np.where(np.isnan(times), np.nan, self.time(self.number(np.nan_to_num(times))))


def month_of(seconds: Floats) -> Array:
    """Calendar months since 1970."""
    return (seconds // DAY).astype("M8[D]").astype("M8[M]").astype(np.int64)


def month_start(months: Array) -> Floats:
    return months.astype("M8[M]").astype("M8[s]").astype(np.float64)


def week_start(seconds: Floats) -> Floats:
    return seconds - (seconds - _MONDAY) % WEEK
