"""A data set's time: finding its columns, and reading numbers such as 201904 as dates."""

import re
from collections.abc import Callable, Iterator
from contextlib import suppress
from dataclasses import dataclass, field, replace

import numpy as np
from scipy import sparse

from jointfit.data.dataset import Dataset
from jointfit.data.findings import Finding
from jointfit.data.frame import Frame, dense_columns
from jointfit.data.reading import ColumnFormat, Reading
from jointfit.data.summary import ColumnSummary
from jointfit.errors import InputError
from jointfit.io.context import Context
from jointfit.io.date_numbers import as_date_cell, could_be_date, find_notation
from jointfit.io.dates import parse_moments, units_named
from jointfit.schema.conform import as_feature, on_model_periods, part_columns, table_of
from jointfit.schema.ids import is_named_as_id, is_named_as_time
from jointfit.schema.periods import DAY, Periods
from jointfit.schema.time_parts import AFTER_DATES, AFTER_YEARS, with_parts
from jointfit.types import Bools, Floats
from jointfit.wording import listed, quoted

#: From a mask of the data set's rows to the place of the first in the input.
Where = Callable[[Bools], str]

_FEWEST_DATES = 5
_WIDEST = 1000
_YEAR = 365.25 * DAY
_CODE_NAME = re.compile(r"sku|item|product|article|code|zip|plz|account", re.I)


@dataclass(frozen=True)
class _Time:
    """A time that the rows may have.

    Attributes:
        column, values: the column that it starts from, and what that holds.
        seconds, offsets: as a data set's `time` and `time_offset`.
        parts: the further columns that it takes, by their units.
    """

    column: str
    values: Floats
    seconds: Floats
    offsets: Floats | None
    written: ColumnFormat
    is_numbers: bool = False
    parts: dict[str, str] = field(default_factory=dict)

    @property
    def local(self) -> Floats:
        return self.seconds if self.offsets is None else self.seconds + np.nan_to_num(self.offsets)


def with_named_time(dataset: Dataset, context: Context, where: Where) -> Dataset:
    """Its numbers become dates if they are such, and it takes the columns that complete it."""
    assert dataset.time is not None
    name, known = dataset.time_column or "time", context.expected.reading
    if known.get("time_kind") == "number":
        return dataset
    written = dataset.column_formats.get(name, {}).copy()
    time: _Time | None = _Time(name, dataset.time, dataset.time, dataset.time_offset, written)
    if not dataset.time_is_date:
        time = _from_numbers(name, dataset.time, written, is_date="time_kind" in known)
    if time is None:  # It may be the month or the week beside a column of years.
        if units_named(name) and not context.expected.tasks:
            others = as_feature(dataset, "time")
            for time in _candidates(others, numbers=True):
                if name in time.parts.values() and _regularity(others, time.local):
                    return _with_time(others, time, where, context)
        return dataset
    if (parts := known.get("time_parts")) and dataset.time_column:
        seconds = with_parts(table_of(dataset), time.seconds, part_columns(dataset, parts))
        time = replace(time, seconds=seconds, parts=parts)
    elif not context.expected.tasks:
        times = (time, *_completed(dataset, time))
        time = next((t for t in times if _regularity(dataset, t.local)), time)
    return _with_time(dataset, time, where, context)


def with_detected_time(dataset: Dataset, context: Context, where: Where, numbers: bool) -> Dataset:
    """If tasks have about one row a date, that is the time. With `numbers`, those may be dates."""
    has_gaps = context.options.absent_rows is not None
    times = [
        (not (time.is_numbers or time.parts), score, time)
        for time in _candidates(dataset, numbers)
        if (score := _regularity(dataset, np.where(_is_unread(time), 0, time.local), has_gaps))
    ]
    if not times:
        return dataset
    time = max(times, key=lambda entry: entry[:2])[2]
    names = [time.column, *time.parts.values()]
    what = f"the {listed(names, 'column')} together are the time"
    said = (
        "Tasks have about one row a date, so "
        f"{what if time.parts else f'{quoted(time.column)} is the time column'}, and later rows "
        "are held out. To read it as an ordinary feature, set `detect_time` to false."
    )
    context.warn(Finding(said, "detected_time", time.column, "detect_time"))
    dataset = replace(dataset, reading=dataset.reading | {"time_detected": True})
    return _with_time(dataset, time, where, context, said)


def _with_time(
    dataset: Dataset, time: _Time, where: Where, context: Context, note: str = ""
) -> Dataset:
    """The data set with this time, and without its columns among the features."""
    _check_dates(dataset, time, where, context)
    names, source = [time.column, *time.parts.values()], None
    if time.is_numbers or time.parts:
        source = Frame(
            time.values[:, None], names[:1], {} if time.is_numbers else {names[0]: "date"}
        )
        for name in names[1:]:
            source = source.beside(dataset.frames[0].select(np.array(dataset.column_places(name))))
    reading: Reading = {**dataset.reading, "time_kind": "date"}
    features = [name for name in names if dataset.column_places(name)]
    for name in features if dataset.time is None or time.parts else ():
        dataset = dataset.without_column(dataset.column_places(name) or [])
        reading["options"] = {**reading["options"], "time_column": time.column}
        column = ColumnSummary(name=name, kind="time", note=note)
        others = [other for other in dataset.other_columns if other.name != name]
        dataset = replace(dataset, other_columns=[*others, column])
    if "features" in reading:
        reading["features"] = [j for j in reading["features"] if str(j) not in names]
    if time.parts:
        reading["time_parts"] = time.parts
    return replace(
        dataset,
        time=np.nan_to_num(time.seconds, nan=np.nanmin(time.seconds)),
        time_offset=time.offsets,
        time_source=source,
        reading=reading,
        column_formats={**dataset.column_formats, time.column: time.written},
    )


def with_periods(dataset: Dataset, context: Context) -> Dataset:
    """A series remembers the periods that it counts in, and writes each in one way."""
    if (times := dataset.local_time) is None or not dataset.time_is_date:
        return dataset
    if context.expected.tasks:
        return on_model_periods(dataset, context.expected.reading)
    periods = Periods.of(times[~np.isnan(dataset.labels.y)], True)
    if periods is None or periods.name is None:
        return dataset
    if not _regularity(dataset, periods.aligned(times), context.options.absent_rows is not None):
        return dataset
    name, formats = dataset.time_column or "time", dict(dataset.column_formats)
    if periods.name in ("week", "quarter", "half"):  # Later rows may write 2024-03 for one.
        formats[name] = {"period": periods.name} | formats.get(name, {})
    reading: Reading = {**dataset.reading, "periods": list(periods)}
    return on_model_periods(replace(dataset, reading=reading, column_formats=formats), reading)


def _candidates(dataset: Dataset, numbers: bool) -> Iterator[_Time]:
    """Each feature of dates, alone and with the columns that could complete it."""
    first = dataset.frames[0]
    names = [name for name, kind in first.kinds.items() if kind == "date"]
    if numbers and first.names and not sparse.issparse(first.numbers):
        middle = np.sort(first.numbers[:: len(first) // 20 + 1, :_WIDEST], axis=0)
        pairs = zip(first.names, middle[(len(middle) - 1) // 2].tolist(), strict=False)
        names += [name for name, value in pairs if name not in first.kinds and could_be_date(value)]
    for name in names:
        held = list(zip(dataset.frames, dataset.column_places(name) or (), strict=False))
        if len({list(frame.columns().values())[j] for frame, j in held}) != 1:
            continue
        values = np.concatenate([dense_columns(frame.numbers, [j])[:, 0] for frame, j in held])
        written = dataset.column_formats.get(name, {}).copy()
        if name in first.kinds:
            zones = [frame.utc_offsets.get(j, np.full(len(frame), np.nan)) for frame, j in held]
            offsets = None if np.isnan(joined := np.concatenate(zones)).all() else joined
            time = _Time(name, values, values, offsets, written)
            yield from (time, *_completed(dataset, time))
        elif _may_hold_dates(dataset, name, values) and (
            found := _from_numbers(name, values, written)
        ):
            periods = Periods.of(found.seconds, True)
            usual = periods and (periods.name or (periods.length < DAY and not periods.length % 60))
            # A bare year is more often a feature, such as the year of building.
            yield from [found] if usual and (values % 1 > 0).any() | (values > 2200).any() else []
            yield from _completed(dataset, found)


def _may_hold_dates(dataset: Dataset, name: str, numbers: Floats) -> bool:
    """Ids and codes also count up from numbers such as 43466."""
    if is_named_as_id(name) or _CODE_NAME.search(name):
        return False
    shared = len(numbers) >= 1.5 * len(np.unique(numbers))
    return shared or len(dataset.task_names) == 1 or is_named_as_time(name)


def _from_numbers(
    name: str, values: Floats, written: ColumnFormat, is_date: bool = False
) -> _Time | None:
    """None unless the numbers are dates, or `is_date` says that they must be."""
    distinct, codes = np.unique(values, return_inverse=True)
    notation = written.get("notation")
    if not is_date:
        if not (notation := find_notation(distinct[~np.isnan(distinct)].tolist(), name)):
            return None
        written["notation"] = notation
    moments = parse_moments([as_date_cell(n, notation) for n in distinct.tolist()], name, written)
    read = np.array([(m.value(None), m.utc_offset) if m else (np.nan, np.nan) for m in moments])
    offsets = None if np.isnan(read[:, 1]).all() else read[codes, 1]
    return _Time(name, values, read[codes, 0], offsets, written, is_numbers=True)


def _completed(dataset: Dataset, time: _Time) -> Iterator[_Time]:
    """A year with the month or week beside it, or a date with the hour, as names show them."""
    is_year = time.written.get("notation") == "years" and not (time.values % 1 > 0).any()
    if len(dataset.frames) > 1 or not (is_year or not (time.local % DAY > 0).any()):
        return
    names: dict[str, str] = {}
    for name in list(dataset.frames[0].columns())[:_WIDEST]:
        if (named := units_named(name)) and name != time.column:
            names.setdefault(named[0], name)
    for units in AFTER_YEARS if is_year else AFTER_DATES:
        if names.keys() >= set(units):
            parts = {unit: names[unit] for unit in units}
            with suppress(InputError):
                seconds = with_parts(table_of(dataset), time.seconds, part_columns(dataset, parts))
                yield replace(time, seconds=seconds, parts=parts)


def _is_unread(time: _Time) -> Bools:
    """The numbers that do not fit their column's notation."""
    return np.isnan(time.seconds) & ~np.isnan(time.values) & (not time.parts)


def _check_dates(dataset: Dataset, time: _Time, where: Where, context: Context) -> None:
    """A single wrong date would stretch the trend, and leave nothing to hold out."""
    labelled, column = ~np.isnan(dataset.labels.y), f"column {quoted(time.column)}"
    if (unread := np.isnan(time.seconds) & labelled).any():
        problem = "is not a whole time" if time.parts else "is not a date"
        value = f"{time.values[unread][0]:.15g}" if time.is_numbers else "it"
        raise InputError(f"{where(unread)}, {column}: {value} {problem}. Write it as 2024-12-31.")
    if len(dates := np.unique(time.seconds[labelled])) < _FEWEST_DATES:
        return
    ends = min(2 + len(dates) // 100, (len(dates) - 3) // 2)
    low, high = dates[ends], dates[-ends - 1]
    apart = np.where(labelled, np.fmax(low - time.seconds, time.seconds - high), 0)
    if (stray := apart > max(3 * (high - low), 2 * _YEAR)).any():
        shown = np.array([time.local[stray][0], low, high]).astype("M8[s]").astype("M8[D]")
        said = (
            f"{where(stray)}, {column}: {shown[0]} is far from the other dates, which lie around "
            f"{shown[1]} to {shown[2]}. Correct the date, or delete the row."
        )
        if apart.max() > 100 * _YEAR or _regularity(dataset, time.local):
            raise InputError(said)
        context.warn(said)


def _regularity(dataset: Dataset, time: Floats, has_gaps: bool = False) -> float:
    """From 0 to 1, how well the dates make a series for each task; 0 unless they do.

    Dates of birth or of joining also differ from row to row. Unlike those, a series comes at even
    steps, or on the same dates in all tasks, or never twice on a date although chance would.
    """
    known = ~np.isnan(dataset.labels.y)
    task, time, y = dataset.row_task[known], time[known], dataset.labels.y[known]
    if np.isnan(time).any() or (n_dates := len(np.unique(time))) < _FEWEST_DATES:
        return 0.0
    order = np.lexsort((y, time, task))
    same_task, steps = np.diff(task[order]) == 0, np.diff(time[order])
    # A row that is repeated whole is not a second row for its date.
    crowded = (same_task & (steps == 0) & (np.diff(y[order]) != 0)).sum()
    steps, n_tasks = steps[same_task & (steps > 0)], (~same_task).sum() + 1
    if len(steps) < 2 * n_tasks or crowded > 0.1 * (len(steps) + n_tasks):
        return 0.0
    # Months differ by a tenth. A series with many gaps still has its step as the shorter half.
    even = np.isclose(steps, np.quantile(steps, 0.3, method="lower"), rtol=0.11).mean()
    shared = (len(steps) + n_tasks) / (n_tasks * n_dates) if n_tasks > 2 else 0
    # By chance, rows would share a date about half as often as they are on neighbouring ones.
    neighbours = np.isclose(steps, steps.min(), rtol=0.11).sum()
    sparse_series = not crowded and (has_gaps or (neighbours >= 12 and steps.min() >= 3600))
    return max(even * (even >= 0.45), shared * (shared >= 0.6), 0.1 * sparse_series)
