"""Moving a data set's columns between its features and the roles of time, weight and so on."""

from collections.abc import Container
from dataclasses import replace
from typing import Any

import numpy as np
from scipy import sparse

from jointfit.data.dataset import Dataset
from jointfit.data.frame import Frame, dense_columns, name_key
from jointfit.data.summary import ColumnSummary
from jointfit.errors import InputError
from jointfit.io.column import Column
from jointfit.io.context import ROW_ROLES, Context
from jointfit.io.table import Table
from jointfit.schema.role_columns import role_codes, role_numbers
from jointfit.types import Floats, Ints
from jointfit.wording import quoted

_FEWEST_DATES = 5


def with_detected_time(dataset: Dataset) -> Dataset:
    """If tasks have about one row a date, that column becomes the time, with a warning."""
    best, score = None, 0.0
    for name in [name for name, kind in dataset.frames[0].kinds.items() if kind == "date"]:
        places = _places(dataset, name)
        own = list(zip(dataset.frames, places or (), strict=False))
        if own and all(list(frame.columns().values())[j] == "date" for frame, j in own):
            time = np.concatenate([dense_columns(frame.numbers, [j])[:, 0] for frame, j in own])
            if (regular := _regularity(dataset, time)) > score:
                local = np.concatenate([frame.local_seconds(j) for frame, j in own])
                best, score = (name, time, local - time, places), regular
    if best is None:
        return dataset
    name, time, offset, places = best
    reading = {**dataset.reading, "time_kind": "date", "time_detected": True}
    reading["options"] = {**reading["options"], "time_column": name}
    if "features" in reading:
        reading["features"] = [j for j in reading["features"] if str(j) != name]
    said = (
        f"Tasks have about one row a date, so {quoted(name)} is the time column, and later rows "
        "are held out. To read it as an ordinary feature, set `detect_time` to false."
    )
    return replace(
        _without(dataset, places or []),
        time=np.nan_to_num(time, nan=np.nanmin(time)),
        time_offset=np.nan_to_num(offset) if (np.abs(offset) > 0).any() else None,
        reading=reading,
        other_columns=[*dataset.other_columns, ColumnSummary(name=name, kind="time", note=said)],
        warnings=[*dataset.warnings, said],
    )


def _regularity(dataset: Dataset, time: Floats) -> float:
    """From 0 to 1, how well the dates make a series for each task; 0 unless they do.

    Dates of birth or of joining also differ from row to row. Unlike those, a series comes at even
    steps, or on the same dates in all tasks.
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
    return max(even * (even >= 0.45), shared * (shared >= 0.6))


def with_roles(dataset: Dataset, context: Context) -> Dataset:
    """The data set as if it had been read with the roles of the model, `context.trained`."""
    trained = context.trained
    assert trained is not None
    if dataset.reading is trained.reading:
        return dataset
    ours = trained.reading.get("options", {})
    dataset = _as_features(dataset, context.trained_kinds, ours.get("time_column"))
    for role in ROW_ROLES:
        name = ours.get(f"{role}_column")
        if name and (role != "time" or "time_kind" in trained.reading):
            dataset = _as_role(dataset, role, name, context)
    if context.missing and dataset.labels.values is None:
        y = np.where(np.isin(dataset.labels.y, context.missing.labels), np.nan, dataset.labels.y)
        dataset = replace(dataset, labels=replace(dataset.labels, y=y))
    if (kind := trained.reading.get("time_kind")) is None:
        return replace(dataset, time=None, time_offset=None)
    if dataset.time is not None and dataset.reading.get("time_kind") != kind:
        raise InputError(f"The model's time is a {kind}, and this data set's is not.")
    return dataset


def _as_features(dataset: Dataset, needed: Container[str], time_column: str | None) -> Dataset:
    """Put back the time, weight or exposure whose column the model has as a feature."""
    for role in ("time", "weight", "exposure"):
        name, values = dataset.role_column(role), getattr(dataset, role)
        if name is None or values is None or dataset.frames[0].names is None:
            continue
        detected = role == "time" and dataset.reading.get("time_detected") and not time_column
        if not (name_key(name) in needed or detected) or _places(dataset, name):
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
        layouts = tuple(np.append(own + (own >= d), d) for own in dataset.layouts)
        changes: Any = {role: None} | ({"time_offset": None} if role == "time" else {})
        dataset = replace(dataset, frames=tuple(frames), layouts=layouts, **changes)
    return dataset


def _as_role(dataset: Dataset, role: str, name: str, context: Context) -> Dataset:
    """Take the role from the feature of that name, if the data set has it."""
    assert context.trained is not None
    if (places := _places(dataset, name)) is None:
        return dataset
    cells = [c for frame, j in zip(dataset.frames, places, strict=True) for c in frame.cells(j)]
    column, changes = Column(name, cells), dict[str, Any]()
    table = Table(file="The data set", n_rows=len(cells), locate=dataset.locate)
    if role in ("group", "fold"):
        (values,), levels = role_codes([(table, column)])
        changes["levels"] = {**dataset.levels, role: levels}
    else:
        kind = context.trained.reading["time_kind"] if role == "time" else "number"
        known = context.trained.column_formats.get(name)
        (values,), _ = role_numbers(role, [(table, column)], kind, context, known)
        if role == "time":
            options = {**dataset.reading.get("options", {}), "time_column": name}
            reading = {**dataset.reading, "time_kind": kind, "options": options}
            changes = {"time_offset": column.utc_offsets, "reading": reading}
    if (gaps := np.isnan(values) & ~np.isnan(dataset.labels.y)).any():
        where = table.where(int(np.argmax(gaps)), column)
        raise InputError(f"{where}: a labelled row needs its {role}.")
    changes[role] = without_gaps(role, values)
    return replace(_without(dataset, places), **changes)


def without_gaps(role: str, values: Floats) -> Floats | Ints:
    """An unlabelled row may lack a role's value, as it is never held out or scored."""
    gaps = np.isnan(values)
    usual = 1 if role in ("weight", "exposure") or gaps.all() else np.nanmin(values)
    return np.where(gaps, usual, values).astype(np.int64 if role in ("group", "fold") else float)


def _places(dataset: Dataset, name: str) -> list[int] | None:
    """The column's place in each frame, if every task has it."""
    key, places = name_key(name), []
    for frame in dataset.frames:
        if key not in (keys := list(map(name_key, frame.columns()))):
            return None
        places.append(keys.index(key))
    return places if all(places[0] in layout for layout in dataset.layouts) else None


def _without(dataset: Dataset, places: list[int]) -> Dataset:
    own = zip(dataset.frames, places, strict=True)
    frames = tuple(frame.select(np.delete(np.arange(frame.width), j)) for frame, j in own)
    layouts = tuple((own - (own > places[0]))[own != places[0]] for own in dataset.layouts)
    return replace(dataset, frames=frames, layouts=layouts)
