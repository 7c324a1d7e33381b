"""A time that is spread over several columns, such as `year` and `month`, or `Date` and `Hour`."""

from collections.abc import Mapping
from typing import Any

import numpy as np

from jointfit.io.cells import cell_name, cell_numeral, lacks_number
from jointfit.io.column import Column
from jointfit.io.dates import MONTHS_IN, month_numbers
from jointfit.io.table import Table
from jointfit.schema.periods import DAY, WEEK, month_of, month_start, week_start
from jointfit.types import Floats

#: The parts that may follow a column of years, and one of dates, from coarse to fine.
AFTER_YEARS = (
    *(("quarter",), ("month",), ("week",), ("month", "day")),
    *(("month", "day", "hour"), ("month", "day", "hour", "minute")),
)
AFTER_DATES = (("hour",), ("hour", "minute"))
#: Each part's least and greatest value.
_RANGES = {"quarter": (1, 4), "month": (1, 12), "week": (0, 53), "day": (1, 31)}
_RANGES |= {"hour": (0, 24), "minute": (0, 59)}


def with_parts(table: Table, seconds: Floats, parts: Mapping[str, Column]) -> Floats:
    """`seconds`, the start of each row's year or day, moved on by the `parts`, by their units."""
    gaps, seconds = np.isnan(seconds), np.nan_to_num(seconds)
    for unit, column in parts.items():
        codes, cells = table.distinct(column)
        counts = [np.nan if lacks_number(cell) else _count(cell, unit) for cell in cells]
        if None in counts:
            raise table.refusal(column, counts.index(None), f"is not a valid {unit}.")
        count, month = np.array(counts)[codes], month_of(seconds)
        gaps, count = gaps | np.isnan(count), np.nan_to_num(count, nan=1)
        if unit in MONTHS_IN:
            seconds = month_start(month - month % 12 + MONTHS_IN[unit] * (count - 1))
        elif unit == "week":  # By ISO 8601, the first is the one that holds 4 January.
            seconds = week_start(month_start(month - month % 12) + 3 * DAY) + WEEK * (count - 1)
        elif unit == "day":
            seconds = seconds + DAY * (count - 1)
            if (beyond := (month_of(seconds) > month) & ~gaps).any():
                raise table.refusal(column, codes[np.argmax(beyond)], "is not a day of its month.")
        else:
            seconds = seconds + np.round(count * (3600 if unit == "hour" else 60))
    return np.where(gaps, np.nan, seconds)


def _count(cell: Any, unit: str) -> float | None:
    """From such as 3, Mar, Q1, W09 or 13:30."""
    text = cell_name(cell).lower().rstrip(".")
    if unit == "month" and text in month_numbers():
        text = str(month_numbers()[text])
    if (numeral := cell_numeral(text.removeprefix(unit[0]))) is None:
        return None
    count, (least, most) = numeral.value(None), _RANGES[unit]
    return count if least <= count <= most and (unit == "hour" or count % 1 == 0) else None
