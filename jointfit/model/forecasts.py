"""The rows of tasks' next steps, and the totals of rows by key column and time."""

from collections.abc import Sequence
from datetime import timedelta, timezone
from typing import NamedTuple, TypeAlias

import numpy as np

from jointfit.errors import InputError, LimitError
from jointfit.model.blend import Blend
from jointfit.schema.schema import Schema
from jointfit.transforms.time_features import TimeFeatures
from jointfit.types import Floats
from jointfit.wording import listed

#: An ISO date, with the time of day if there is one, or a number as the time column writes it.
Time: TypeAlias = str | int | float
MOST_ROWS = 5_000_000
_YEAR_10000 = 253_402_300_800


class NextSteps(NamedTuple):
    """One entry a task and step."""

    tasks: list[str]
    times: list[Time]


def next_steps(schema: Schema, blend: Blend, tasks: Sequence[str], horizon: int) -> NextSteps:
    """The times after each task's own last label. `tasks` are names that the model has."""
    if "time" not in (carried := schema.carried_columns):
        raise InputError("The model has no `time_column`, so no next steps.", code="no_time")
    needed = [*schema.columns_of(tasks), *(carried[k] or k for k in carried if k != "time")]
    time = next((t for t in blend.transforms if isinstance(t, TimeFeatures)), None)
    if needed or time is None or any(inputs.width for inputs in schema.spaces):
        raise InputError(
            f"The model needs the {listed(needed, 'column') if needed else 'features'} of each "
            "row that it forecasts. Send the rows to `predict`, with their times.",
            code="needs_columns",
        )
    if isinstance(horizon, bool) or not isinstance(horizon, int | np.integer) or horizon < 1:
        raise InputError(
            f"`horizon` is {horizon!r}, and must be a whole number of steps from 1 up.",
            code="invalid_horizon",
        )
    if len(tasks) * horizon > MOST_ROWS:
        raise LimitError(
            f"A forecast has at most {MOST_ROWS:,} rows. Ask for fewer tasks or steps."
        )
    calendar, ends = time.calendar, time.ends[[schema.tasks.number(task) for task in tasks]]
    days = calendar.after(np.repeat(ends, horizon), np.tile(np.arange(1, horizon + 1), len(tasks)))
    times = calendar.times(days)
    if calendar.notation == "date" and times.max() >= _YEAR_10000:
        raise InputError(f"{horizon:,} steps go past the year 9999.", code="invalid_horizon")
    names = [task for task in tasks for _ in range(horizon)]
    return NextSteps(names, written(times, calendar.notation == "date", calendar.utc_offset))


def written(times: Floats, is_date: bool, utc_offset: float | None = None) -> list[Time]:
    """`times` are numbers, or seconds since 1970 on a clock that is `utc_offset` ahead."""
    distinct, places = np.unique(times.round(3 if is_date else 9), return_inverse=True)
    if is_date:
        zone = str(timezone(timedelta(seconds=utc_offset)))[3:] if utc_offset else ""
        unit = "ms" if (distinct % 1).any() else "s" if zone or (distinct % 86_400).any() else "D"
        moments = np.rint(1000 * distinct).astype("M8[ms]").astype(f"M8[{unit}]")
        values = [f"{moment}{zone}" for moment in moments]
    else:
        values = (distinct if (distinct % 1).any() else distinct.astype(np.int64)).tolist()
    return [values[place] for place in places]
