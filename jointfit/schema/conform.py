"""Reading a stored data set again as a model's own rows were read.

It may have been uploaded with other options, or none. Each step here leaves alone a data set that
has already been through it.
"""

from collections.abc import Container
from dataclasses import replace
from typing import Any

import numpy as np
from scipy import sparse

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
from jointfit.schema.role_columns import role_codes, role_numbers, without_gaps
from jointfit.schema.stack import row_tasks
from jointfit.schema.task_index import TaskIndex
from jointfit.types import Ints


def with_key_columns(dataset: Dataset, tasks: TaskIndex) -> Dataset:
    """Rows that were uploaded without naming the model's task columns, split into its tasks."""
    splittable = dataset.feature_space == "shared" and dataset.task_layout is None
    found = [dataset.column_places(name) or [] for name in tasks.key_columns]
    if _has_unnamed_tasks(dataset) and splittable and all(found):
        table, frame = _table_of(dataset), dataset.frames[0]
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
    kind = context.expected.reading.get("time_kind")
    dataset = _as_features(dataset, context.expected.kinds, context.options.time_column)
    for role in ROW_ROLES:
        name = getattr(context.options, f"{role}_column")
        if name and (role != "time" or kind):
            dataset = _as_role(dataset, role, name, context)
    if kind is None:
        return replace(dataset, time=None, time_offset=None)
    if dataset.time is not None and dataset.reading.get("time_kind") != kind:
        raise InputError(f"The model's time is a {kind}, and this data set's is not.")
    return dataset


def _has_unnamed_tasks(dataset: Dataset) -> bool:
    return dataset.reading.get("unnamed_tasks", False) and not dataset.reading.get("label_tasks")


def _table_of(dataset: Dataset) -> Table:
    """For messages about its cells."""
    return Table(file="The data set", n_rows=dataset.n_rows, locate=dataset.locate, typed=True)


def _as_features(dataset: Dataset, needed: Container[str], time_column: str | None) -> Dataset:
    """Put back the time, weight or exposure whose column the model has as a feature."""
    for role in ("time", "weight", "exposure"):
        name, values = dataset.role_column(role), getattr(dataset, role)
        if name is None or values is None or dataset.frames[0].names is None:
            continue
        detected = role == "time" and dataset.reading.get("time_detected") and not time_column
        if not (name_key(name) in needed or detected) or dataset.column_places(name):
            continue
        d, is_date = dataset.frames[0].numbers.shape[1], role == "time" and dataset.time_is_date
        offset, frames = dataset.time_offset if is_date else None, []
        for frame, rows in zip(dataset.frames, dataset.frame_rows(), strict=True):
            X, column = frame.numbers, values[rows, None]
            zones = {} if offset is None else {X.shape[1]: offset[rows]}
            X = sparse.hstack([X, column], "csr") if sparse.issparse(X) else np.hstack([X, column])
            kinds: Any = {**frame.kinds, name: "date"} if is_date else frame.kinds
            names = [*(frame.names or ()), name]
            frames.append(Frame(X, names, kinds, frame.strings, {**frame.utc_offsets, **zones}))
        layouts = tuple(np.append(js + (js >= d), d) for js in dataset.layouts)
        changes: Any = {role: None} | ({"time_offset": None} if role == "time" else {})
        dataset = replace(dataset, frames=tuple(frames), layouts=layouts, **changes)
    return dataset


def _as_role(dataset: Dataset, role: str, name: str, context: Context) -> Dataset:
    """Take the role from the feature of that name, if the data set has it."""
    if (places := dataset.column_places(name)) is None:
        return dataset
    cells = [c for frame, j in zip(dataset.frames, places, strict=True) for c in frame.cells(j)]
    column, changes = Column(name, cells), dict[str, Any]()
    table = _table_of(dataset)
    if role in ("group", "fold"):
        (values,), levels = role_codes([(table, column)])
        changes["levels"] = {**dataset.levels, role: levels}
    else:
        kind = context.expected.reading["time_kind"] if role == "time" else "number"
        (values,), _ = role_numbers(role, [(table, column)], kind, context)
        if role == "time":
            options = {**dataset.reading.get("options", {}), "time_column": name}
            reading: Reading = {
                **dataset.reading,
                "time_kind": context.expected.reading["time_kind"],
                "options": options,
            }
            changes = {"time_offset": column.utc_offsets, "reading": reading}
    if (gaps := np.isnan(values) & ~np.isnan(dataset.labels.y)).any():
        where = table.where(int(np.argmax(gaps)), column)
        raise InputError(f"{where}: a labelled row needs its {role}.")
    changes[role] = without_gaps(role, values)
    return replace(dataset.without_column(places), **changes)
