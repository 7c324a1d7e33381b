"""Time zones: which clock a column of dates keeps, and putting later rows on that clock.

Weekdays, hours and seasons follow the local clock. An offset such as -05:00 does not name a zone,
so a column remembers each zone that fits its dates: a name, or a fixed number of seconds.
"""

from collections.abc import Mapping, Sequence
from dataclasses import replace
from datetime import timedelta, timezone, tzinfo
from functools import cache, lru_cache
from itertools import pairwise
from typing import Any
from zoneinfo import ZoneInfo

import numpy as np

from jointfit.data.dataset import Dataset
from jointfit.data.frame import Frame, dense_columns
from jointfit.data.reading import ColumnFormat, Zones
from jointfit.io.dates import EPOCH
from jointfit.types import Floats, Ints

#: One for each offset and rule of summer time that is in wide use.
_WITH_SUMMER_TIME = (
    *("Europe/London", "Europe/Berlin", "Europe/Helsinki", "Asia/Jerusalem", "Africa/Cairo"),
    *("America/St_Johns", "America/Halifax", "America/New_York", "America/Chicago"),
    *("America/Denver", "America/Los_Angeles", "America/Anchorage", "America/Santiago"),
    *("Australia/Adelaide", "Australia/Sydney", "Pacific/Auckland"),
)
#: From 0002 to 9998, so that any offset may be added.
_SECONDS = -6.21e10, 2.533e11


def with_zones(dataset: Dataset) -> Dataset:
    """With the zones of each column of dates in its format, and dates without one put in them."""
    formats, names = dict(dataset.column_formats), dataset.task_names
    columns: list[tuple[str, Any, Any, Ints]]
    columns = [(dataset.time_column or "time", dataset.time, dataset.time_offset, dataset.offsets)]
    if dataset.feature_space == "shared":
        frame = dataset.frames[0]
        for j, offsets in frame.utc_offsets.items():
            seconds: Any = dense_columns(frame.numbers, [j])[:, 0]
            columns.append(((frame.names or ())[j], seconds, offsets, dataset.offsets))
    for name, seconds, offsets, ends in columns:
        if seconds is None or offsets is None:
            continue
        written = formats[name] = formats.get(name, {}).copy()
        known = written.get("zones", {}).get("", ())
        if zones := _fitting(seconds, offsets, known):
            written["zones"] = {"": zones}
        else:
            tasks = (_fitting(seconds[a:b], offsets[a:b], ()) for a, b in pairwise(ends))
            written["zones"] = {task: z for task, z in zip(names, tasks, strict=True) if z}
    return in_zones(replace(dataset, column_formats=formats), formats)


def in_zones(dataset: Dataset, formats: Mapping[str, ColumnFormat]) -> Dataset:
    """The data set on the clocks that `formats` give."""
    names, task = dataset.task_names, dataset.row_task
    frames = tuple(
        frame_in_zones(frame, frame.names or (), formats, names, task[rows])
        for frame, rows in zip(dataset.frames, dataset.frame_rows(), strict=True)
    )
    if dataset.time is None:
        return replace(dataset, frames=frames)
    zones = formats.get(dataset.time_column or "time", {}).get("zones", {})
    seconds, offsets = on_clock(dataset.time, dataset.time_offset, zones, names, task)
    return replace(dataset, frames=frames, time=seconds, time_offset=offsets)


def frame_in_zones(
    frame: Frame,
    columns: Sequence[str],
    formats: Mapping[str, ColumnFormat],
    names: Sequence[str],
    task: int | Ints,
) -> Frame:
    """The frame, whose `columns` have these names, with its dates on the clocks in `formats`."""
    moved = {}
    for j, offsets in frame.utc_offsets.items():
        given, zones = dense_columns(frame.numbers, [j])[:, 0], formats.get(columns[j], {})
        seconds, ahead = on_clock(given, offsets, zones.get("zones", {}), names, task)
        assert ahead is not None
        moved[j] = np.nan_to_num(seconds + ahead - given)
    return replace(frame, utc_offsets=moved) if moved else frame


def on_clock(
    seconds: Floats, offsets: Floats | None, zones: Zones, names: Sequence[str], task: int | Ints
) -> tuple[Floats, Floats | None]:
    """The rows' instants and UTC offsets in their tasks' zones. `task` indexes `names`.

    A time without a zone is taken to be on that clock already. A task without one stays as written.
    """
    if not zones:
        return seconds, None if offsets is None else np.nan_to_num(offsets)
    seconds = seconds.copy()
    offsets = np.full(len(seconds), np.nan) if offsets is None else offsets.copy()
    tasks, common = np.broadcast_to(task, len(seconds)), zones.get("")
    settled = offsets == common[0] if common and not isinstance(common[0], str) else False
    for i in np.flatnonzero(~(np.isnan(seconds) | settled)).tolist():
        own = common or (0 <= tasks[i] < len(names) and zones.get(names[tasks[i]]))
        if own and np.isnan(offsets[i]):
            offsets[i] = _offset(own[0], seconds[i], is_local=True)
            seconds[i] -= offsets[i]
        elif own and not any(_offset(zone, seconds[i]) == offsets[i] for zone in own):
            offsets[i] = _offset(own[0], seconds[i])
    return seconds, np.nan_to_num(offsets)


def _fitting(seconds: Floats, offsets: Floats, known: Sequence[str | float]) -> list[str | float]:
    """The zones, among the `known` ones if any fits, that have these offsets at these instants."""
    zoned = np.unique((seconds + 1j * offsets)[~np.isnan(seconds + offsets)])
    if not len(zoned):
        return list(known)
    pairs = [(z.real, z.imag) for z in zoned[:: len(zoned) // 5000 + 1].tolist()]
    for zones in (known, (pairs[0][1], *_WITH_SUMMER_TIME)):
        if found := [z for z in zones if all(_offset(z, at) == ahead for at, ahead in pairs)]:
            return found
    return []


@lru_cache(2**16)
def _offset(zone: str | float, seconds: float, is_local: bool = False) -> float:
    """How far the zone is ahead of UTC at this instant, or when its clock shows this time."""
    clock = EPOCH + timedelta(seconds=min(max(seconds, _SECONDS[0]), _SECONDS[1]))
    moment = clock.replace(tzinfo=(tz := _zone(zone)))
    return ((moment if is_local else tz.fromutc(moment)).utcoffset() or timedelta()).total_seconds()


@cache
def _zone(zone: str | float) -> tzinfo:
    return ZoneInfo(zone) if isinstance(zone, str) else timezone(timedelta(seconds=zone))
