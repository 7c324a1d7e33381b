"""Reading a stored data set again as a model's own rows were read.

It may have been uploaded with other options, or none. Each step here leaves alone a data set that
has already been through it.
"""

from collections.abc import Mapping
from dataclasses import replace
from typing import Any

import numpy as np

from jointfit.data.dataset import Dataset
from jointfit.data.frame import Frame, name_key
from jointfit.data.keys import slashed_keys
from jointfit.data.reading import Reading
from jointfit.errors import InputError
from jointfit.io.column import Column
from jointfit.io.context import ROW_ROLES, Context
from jointfit.io.key_columns import joined_keys
from jointfit.io.table import Table
from jointfit.schema.decimal_guesses import with_known_decimals
from jointfit.schema.label_columns import relabelled
from jointfit.schema.periods import Periods
from jointfit.schema.role_columns import role_codes, role_numbers, without_gaps
from jointfit.schema.stack import row_tasks
from jointfit.schema.task_index import TaskIndex
from jointfit.schema.time_parts import with_parts
from jointfit.schema.zones import in_zones
from jointfit.types import Ints
from jointfit.wording import listed


def with_key_columns(dataset: Dataset, tasks: TaskIndex) -> Dataset:
    """Rows that were uploaded without naming the model's task columns, split into its tasks."""
    splittable = dataset.feature_space == "shared" and dataset.task_layout is None
    found = [dataset.column_places(name) or [] for name in tasks.key_columns]
    if _has_unnamed_tasks(dataset) and splittable and all(found):
        table, frame = table_of(dataset), dataset.frames[0]
        places = zip(tasks.key_columns, found, strict=True)
        table.task = joined_keys(table, [Column(name, frame.cells(j)) for name, (j,) in places])
        codes, names = row_tasks(table, "")
        for column in sorted(found, reverse=True):
            dataset = dataset.without_column(column)
        reading = dataset.reading | {"unnamed_tasks": False, "task_keys": slashed_keys(names, {})}
        dataset = _renamed(replace(dataset, reading=reading), names, codes)
    if tasks.keys is None:
        return dataset
    stated = dataset.reading.get("task_keys", {})
    names = [tasks.spelled(stated.get(name, name)) for name in dataset.task_names]
    slashed_keys(names, tasks.keys.slashed)
    if tuple(names) == dataset.task_names or len(set(names)) < len(names):
        return dataset
    return replace(dataset, task_names=tuple(names))


def _renamed(dataset: Dataset, names: list[str], codes: Ints) -> Dataset:
    """With each row in the task `names[code]`."""
    distinct = list(dict.fromkeys(names))
    numbers = TaskIndex(distinct).numbers
    return dataset.regrouped(distinct, np.array([numbers[name] for name in names])[codes])


def as_only_task(dataset: Dataset, tasks: TaskIndex) -> Dataset:
    """Rows that name no task, for a model that has just one, as that task's."""
    only, names = tasks.only, dataset.task_names
    joinable = len(dataset.frames) == 1 and dataset.task_layout is None
    if only is None or not _has_unnamed_tasks(dataset) or not joinable:
        return dataset
    # A file that is named after the task shows that the others' names are meant too.
    if any(name in tasks for name in names):
        return dataset
    return replace(dataset, task_names=(only,), offsets=dataset.offsets[[0, -1]])


def with_values(dataset: Dataset, context: Context) -> Dataset:
    """With the model's decimal marks, and with its options on labels applied."""
    dataset = with_known_decimals(dataset, context)
    if dataset.reading.get("final_labels"):
        return dataset
    stated, ours = dataset.reading.get("options", {}), context.options
    done = stated.get("label_map", {})
    tasks = TaskIndex(list(ours.label_map or ()))
    changes = {
        name: (ours.label_map or {})[tasks.spelled(name)]
        for name in dataset.task_names
        if name in tasks and name not in done
    }
    labels = relabelled(dataset, changes, context)
    options = stated | ({"label_map": done | changes} if changes else {})
    return replace(dataset, labels=labels, reading=dataset.reading | {"options": options})


def with_roles(dataset: Dataset, context: Context) -> Dataset:
    """With the time, weight and so on from the columns that gave the model its own."""
    known, name = context.expected, context.options.time_column
    kind, dataset = known.reading.get("time_kind"), _with_time_as_written(dataset, context)
    for role in ("time", "weight", "exposure"):
        unused = role == "time" and dataset.reading.get("time_detected") and not name
        if unused or name_key(dataset.role_column(role) or "") in known.kinds:
            dataset = as_feature(dataset, role)
    for role in ROW_ROLES:
        column = getattr(context.options, f"{role}_column")
        if column and (role != "time" or kind) and (places := dataset.column_places(column)):
            cells = _column(dataset, column)
            dataset = _with_role(dataset.without_column(places), role, cells, context)
    if kind is None or dataset.time is None:
        return replace(dataset, time=None, time_offset=None, time_source=None)
    if kind == "date" and not dataset.time_is_date:
        cells = Column(dataset.time_column or "time", dataset.time.tolist())
        dataset = _with_role(dataset, "time", cells, context)
    if dataset.reading.get("time_kind") != kind:
        raise InputError(f"The model's time is a {kind}, and this data set's is not.")
    if known.time_parts and _is_same_time(dataset, name) and "time_parts" not in dataset.reading:
        assert dataset.time is not None
        time = with_parts(table_of(dataset), dataset.time, part_columns(dataset, known.time_parts))
        if (gaps := np.isnan(time) & ~np.isnan(dataset.labels.y)).any():
            where = table_of(dataset).where(int(np.argmax(gaps)))
            raise InputError(f"{where}: a labelled row needs its time.")
        reading: Reading = {**dataset.reading, "time_parts": known.time_parts}
        dataset = replace(dataset, time=without_gaps("time", time), reading=reading)
        for part in known.time_parts.values():
            dataset = dataset.without_column(dataset.column_places(part) or [])
    formats = {dataset.time_column or "time": known.format_of(name or "time")}
    return on_model_periods(in_zones(dataset, formats), known.reading)


def on_model_periods(dataset: Dataset, reading: Reading) -> Dataset:
    """With each date as a model writes its period, unless a task has several dates in one."""
    if "periods" not in reading or (local := dataset.local_time) is None or dataset.time is None:
        return dataset
    aligned, new = Periods(*reading["periods"]).aligned(local), dataset.reading.copy()
    new["periods"] = reading["periods"]
    if (aligned != local).any():
        before, after = (len(np.unique(t + 1j * dataset.row_task)) for t in (local, aligned))
        if after < before:
            del new["periods"]
            aligned = local
    return replace(dataset, time=dataset.time + (aligned - local), reading=new)


def part_columns(dataset: Dataset, parts: Mapping[str, str]) -> dict[str, Column]:
    """The features that hold these parts of the time, by their units."""
    if absent := [name for name in parts.values() if not dataset.column_places(name)]:
        lacking = listed(absent, "column")
        raise InputError(f"The rows lack the {lacking}, a part of the time.", code="no_column")
    return {unit: _column(dataset, name) for unit, name in parts.items()}


def _has_unnamed_tasks(dataset: Dataset) -> bool:
    return dataset.reading.get("unnamed_tasks", False) and not dataset.reading.get("label_tasks")


def table_of(dataset: Dataset) -> Table:
    """For messages about its cells."""
    return Table(file="The data set", n_rows=dataset.n_rows, locate=dataset.locate, typed=True)


def as_feature(dataset: Dataset, role: str) -> Dataset:
    """Put the time, weight or exposure back among the features, if its column has a name."""
    name, values = dataset.role_column(role), getattr(dataset, role)
    if not name or values is None or dataset.frames[0].names is None or dataset.column_places(name):
        return dataset
    column, changes = Frame(values[:, None], [name]), dict[str, Any]({role: None})
    if role == "time" and dataset.time_is_date:
        zones = {} if dataset.time_offset is None else {0: dataset.time_offset}
        column, changes["time_offset"] = (
            replace(column, kinds={name: "date"}, utc_offsets=zones),
            None,
        )
    return replace(dataset.with_columns(column), **changes)


def _is_same_time(dataset: Dataset, name: str | None) -> bool:
    return name_key(dataset.time_column or "") == name_key(name or "")


def _with_time_as_written(dataset: Dataset, context: Context) -> Dataset:
    """Undo the making of dates from numbers or parts, where a model reads those in its own way."""
    source, known = dataset.time_source, context.expected
    if source is None or (
        known.reading.get("time_kind") == "date"
        and not _is_same_time(dataset, context.options.time_column)
        and not known.kinds.keys() & map(name_key, source.columns())
    ):
        return dataset
    reading, is_date = (
        dataset.reading.copy(),
        source.kinds.get(next(iter(source.columns()))) == "date",
    )
    reading["time_kind"] = "date" if is_date else "number"
    reading.pop("periods", None)
    if reading.pop("time_parts", None):
        dataset = dataset.with_columns(source.select(np.arange(1, source.width)))
    time, offset = (
        without_gaps("time", source.numbers[:, 0]),
        dataset.time_offset if is_date else None,
    )
    return replace(dataset, time=time, time_offset=offset, time_source=None, reading=reading)


def _column(dataset: Dataset, name: str) -> Column:
    places = zip(dataset.frames, dataset.column_places(name) or (), strict=True)
    return Column(name, [cell for frame, j in places for cell in frame.cells(j)])


def _with_role(dataset: Dataset, role: str, column: Column, context: Context) -> Dataset:
    table, changes = table_of(dataset), dict[str, Any]()
    if role in ("group", "fold"):
        (values,), levels = role_codes([(table, column)])
        changes["levels"] = {**dataset.levels, role: levels}
    else:
        kind = context.expected.reading["time_kind"] if role == "time" else "number"
        (values,), _ = role_numbers(role, [(table, column)], kind, context)
        if role == "time":
            options = {**dataset.reading.get("options", {}), "time_column": column.name}
            reading: Reading = {
                **dataset.reading,
                "time_kind": context.expected.reading["time_kind"],
                "options": options,
            }
            reading.pop("time_parts", None)
            changes = {"time_offset": column.utc_offsets, "time_source": None, "reading": reading}
    if (gaps := np.isnan(values) & ~np.isnan(dataset.labels.y)).any():
        where = table.where(int(np.argmax(gaps)), column)
        raise InputError(f"{where}: a labelled row needs its {role}.")
    changes[role] = without_gaps(role, values)
    return replace(dataset, **changes)
