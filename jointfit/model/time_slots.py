"""The weekdays and hours that a model's training rows fall on, and a warning for others."""

import calendar
from collections.abc import Iterator, Mapping, Sequence

import numpy as np

from jointfit.schema.aligned import AlignedRows
from jointfit.schema.periods import DAY, week_start
from jointfit.types import Floats
from jointfit.wording import Alert, quoted

Slots = Mapping[str, list[int]]


def usual_slots(groups: Sequence[AlignedRows], earlier: Slots | None = None) -> Slots:
    """The `weekday`s and `hour`s of these rows, added to those of `earlier` rows if given."""
    times = np.concatenate([[], *(rows.local_time for rows in groups if rows.time is not None)])
    found = _slots(times := np.unique(times[~np.isnan(times)]))
    if earlier is not None:
        return {unit: sorted({*seen, *found[unit]}) for unit, seen in earlier.items()}
    days = np.unique(times // DAY)
    is_dense = {
        "weekday": len(days) >= 8 and np.ptp(days) < 4 * len(days),
        "hour": len(days) >= 2 and len(found["hour"]) > 1 and len(times) >= 2 * len(days),
    }
    return {
        unit: found[unit]
        for unit, n in (("weekday", 7), ("hour", 24))
        if is_dense[unit] and len(found[unit]) < n
    }


def new_slots(rows: AlignedRows, usual: Slots, column: str) -> Iterator[Alert]:
    assert rows.local_time is not None
    found = _slots(rows.local_time[~np.isnan(rows.local_time)])
    for unit, seen in usual.items():
        if new := [slot for slot in found[unit] if slot not in seen]:
            shown = (
                f"on a {calendar.day_name[new[0]]}" if unit == "weekday" else f"at {new[0]:02}:00"
            )
            yield Alert(
                f"Column {quoted(column)} holds a time {shown}, and no training row did. The model "
                f"has learned nothing of that {unit}: do not trust such a row or its interval.",
                "new_category",
                column,
            )


def _slots(times: Floats) -> dict[str, list[int]]:
    slots = {"weekday": (times - week_start(times)) // DAY, "hour": times % DAY // 3600}
    return {unit: np.unique(values).astype(int).tolist() for unit, values in slots.items()}
