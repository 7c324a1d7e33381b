"""The rows of tasks' next steps, and how their times are written."""

from collections.abc import Iterator, Sequence
from datetime import timedelta, timezone

import numpy as np

from jointfit.api_types import Time
from jointfit.errors import InputError, LimitError
from jointfit.model.blend import Blend
from jointfit.schema.aligned import AlignedRows
from jointfit.schema.schema import Schema
from jointfit.transforms.time_features import TimeFeatures
from jointfit.types import Floats
from jointfit.wording import listed

_MOST_ROWS = 5_000_000
_YEAR_10000 = 253_402_300_800


def next_steps(
    schema: Schema, blend: Blend, tasks: Sequence[str], horizon: int | None
) -> tuple[list[str], list[Time]]:
    """The task and the time of each step after a task's own last label."""
    if "time" not in (carried := schema.carried_columns):
        raise InputError("The model has no `time_column`, so no next steps.", code="no_time")
    needed = [*schema.columns_of(tasks), *(carried[k] or k for k in carried if k != "time")]
    if (
        needed
        or (time := _time_features(blend)) is None
        or any(inputs.width for inputs in schema.spaces)
    ):
        raise InputError(
            f"The model needs the {listed(needed, 'column') if needed else 'features'} of each "
            "row that it forecasts. Send the rows to `predict`, with their times.",
            code="needs_columns",
        )
    if not tasks:
        raise InputError("`tasks` is empty. Leave it out to forecast every task.")
    if isinstance(horizon, bool) or not isinstance(horizon, int | np.integer) or horizon < 1:
        raise InputError(
            "Give `horizon` as a whole number of steps, from 1 up.",
            code="invalid_horizon",
        )
    if len(tasks) * horizon > _MOST_ROWS:
        raise LimitError(
            f"A forecast has at most {_MOST_ROWS:,} rows. Ask for fewer tasks or steps."
        )
    calendar, ends = time.calendar, time.ends[[schema.tasks.number(task) for task in tasks]]
    days = calendar.after(np.repeat(ends, horizon), np.tile(np.arange(1, horizon + 1), len(tasks)))
    times = calendar.times(days)
    if calendar.notation == "date" and times.max() >= _YEAR_10000:
        raise InputError(f"{horizon:,} steps go past the year 9999.", code="invalid_horizon")
    names = [task for task in tasks for _ in range(horizon)]
    return names, written(times, calendar.notation == "date", calendar.utc_offset)


def past_horizon(blend: Blend, groups: Sequence[AlignedRows]) -> Iterator[str]:
    """A warning, if some rows lie further after their task's last label than was tested."""
    if (time := _time_features(blend)) is None or not (horizon := time.calendar.steps_ahead):
        return
    calendar = time.calendar
    for rows in groups:
        assert rows.local_time is not None
        ends = calendar.step_numbers(np.atleast_1d(time.ends[rows.task]))
        if (calendar.step_numbers(calendar.days(rows.local_time)) - ends > horizon + 0.5).any():
            yield (
                f"Some rows lie past the model's `horizon` of {horizon:,}, counted in steps from "
                "their task's last label. It was not tested so far ahead, and its intervals only "
                "go on widening as they did. Train with a longer `horizon`, or update the model."
            )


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


def _time_features(blend: Blend) -> TimeFeatures | None:
    return next((part for part in blend.transforms if isinstance(part, TimeFeatures)), None)
