"""Two data sets as one, as when a model is updated with new rows."""

from collections.abc import Sequence
from dataclasses import replace
from typing import Any

import numpy as np
from scipy import sparse

from jointfit.data.dataset import Dataset
from jointfit.data.findings import for_a_model
from jointfit.data.frame import Frame, Strings, name_key
from jointfit.errors import InputError
from jointfit.io.context import ROW_ROLES
from jointfit.schema.aligned import AlignedRows
from jointfit.schema.conform import on_model_periods
from jointfit.schema.feature_columns import FeatureColumns
from jointfit.schema.schema import Schema
from jointfit.schema.task_index import known_task
from jointfit.schema.zones import with_zones
from jointfit.types import Array, Ints


def join(first: Dataset, second: Dataset) -> Dataset:
    """All their rows, with the columns, roles and settings of `first`.

    Its tasks keep their numbers, and new ones follow. In each task its rows come first. The
    result's `order` is each row's place among the rows of `first` and then those of `second`, and
    its `warnings` are those of the join.
    """
    warnings = for_a_model(second.warnings)
    second = Schema.of(first).conform(second)
    first = _widened(first, second)
    schema, names, tasks, groups = matched_newer(
        Schema.of(first), first.task_names, second, warnings
    )
    row_task = np.concatenate([first.row_task, tasks[second.row_task]])
    order, n = np.argsort(row_task, kind="stable"), first.n_rows
    pieces: list[list[tuple[Frame, Array]]] = [[] for _ in schema.spaces]
    for space, frame, rows in zip(pieces, first.frames, first.frame_rows(), strict=False):
        space.append((frame, np.arange(*rows.indices(n))))
    places = np.arange(n, len(order))
    for group in groups:
        pieces[group.space].append((group.frame, places[group.places]))
    rank, frames = np.argsort(order), []
    for parts, inputs in zip(pieces, schema.spaces, strict=True):
        ranks = rank[np.concatenate([rows for _, rows in parts])]
        frames.append(_stacked([frame for frame, _ in parts], inputs).take(np.argsort(ranks)))
    roles, levels = _roles(first, second)
    schema = schema.having_read(second)
    by_row: dict[str, Any] = {role: values[order] for role, values in roles.items()}
    joined = replace(
        first,
        time_source=None,
        task_names=names,
        offsets=np.append(0, np.cumsum(np.bincount(row_task))),
        frames=tuple(frames),
        labels=first.labels.followed_by(second.labels).take(order),
        order=order,
        layouts=tuple(layout[layout >= 0] for layout in schema.layouts),
        task_layout=schema.task_layout,
        reading=schema.reading,
        column_formats=schema.column_formats,
        levels=levels,
        label_places={**second.label_places, **first.label_places},
        warnings=list(dict.fromkeys(warnings)),
        **by_row,
    )
    if any("zones" in written for written in first.column_formats.values()):
        joined = with_zones(joined)  # More dates may show that the clock has summer time.
    return on_model_periods(joined, joined.reading)


def matched_newer(
    schema: Schema, names: Sequence[str], newer: Dataset, warnings: list[str]
) -> tuple[Schema, tuple[str, ...], Ints, list[AlignedRows]]:
    """`schema` and its tasks' `names` with the new tasks, and `newer`'s tasks and rows in them.

    `newer` has the schema's roles.
    """
    for role, name in schema.carried_columns.items():
        if getattr(newer, role) is None:
            raise InputError(f"The new rows lack the {role}, {name or role!r}.", code="no_column")
    numbers, T = {name: t for t, name in enumerate(names)}, len(names)
    meant = [known_task(name, numbers) for name in newer.task_names]
    tasks = np.array([numbers.setdefault(name, len(numbers)) for name in meant])
    if len(numbers) > T:
        schema = schema.extended(newer.take(tasks[newer.row_task] >= T), T, warnings)
    return schema, tuple(numbers), tasks, schema.align(newer, tasks, warnings)


def _widened(first: Dataset, second: Dataset) -> Dataset:
    """Where an absent column is zero, as a word's count is, `first` takes on the new ones."""
    ours, theirs = first.frames[0], second.frames[0]
    if first.feature_space != "shared" or not sparse.issparse(X := ours.numbers):
        return first
    names, width = ours.names, X.shape[1]
    if names is None and theirs.names is None and (first.index_base is not None or first.padded):
        width = max(width, theirs.numbers.shape[1] + Schema.of(first).shift(second))
    elif names is not None and first.sparse_records:
        roles = filter(None, map(first.role_column, ROW_ROLES))
        held = set(map(name_key, [*ours.columns(), *roles, *(c.name for c in first.other_columns)]))
        plain = (name for name, kind in theirs.columns().items() if kind == "number")
        names = [*names, *(name for name in plain if name_key(name) not in held)]
        width = len(names)
    X = sparse.csr_array((X.data, X.indices, X.indptr), (X.shape[0], width))
    return replace(first, frames=(replace(ours, numbers=X, names=names),))


def _stacked(frames: Sequence[Frame], inputs: FeatureColumns) -> Frame:
    """Frames in the columns of `inputs` as one, which is sparse if the first is."""
    blocks = [frame.numbers for frame in frames]
    if sparse.issparse(blocks[0]):
        X = sparse.vstack(list(map(sparse.csr_array, blocks)), format="csr")
    else:
        X = np.concatenate([X if isinstance(X, np.ndarray) else X.toarray() for X in blocks])
    strings = stacked_strings([frame.strings for frame in frames])
    zones = {
        j: np.concatenate([frame.utc_offsets.get(j, np.zeros(len(frame))) for frame in frames])
        for j in {j for frame in frames for j in frame.utc_offsets}
    }
    names = None if inputs.names is None else inputs.names[: inputs.n_numbers]
    kinds: Any = {name: kind for name, kind in inputs.kinds.items() if kind in ("boolean", "date")}
    return Frame(X, names, kinds, strings, zones)


def stacked_strings(parts: Sequence[Sequence[Strings]]) -> tuple[Strings, ...]:
    """The columns of strings of several frames, as those of one."""
    strings = []
    for columns in zip(*parts, strict=True):
        key = name_key if columns[0].kind == "category" else str
        codes, values = _recoded([(column.codes, column.values) for column in columns], key)
        strings.append(Strings(columns[0].name, columns[0].kind, codes, values))
    return tuple(strings)


def _recoded(parts: Sequence[tuple[Array, Sequence[str]]], key: Any) -> tuple[Array, list[str]]:
    """Codes into several lists of values, as codes into one. The code -1 stays."""
    found: dict[str, tuple[int, str]] = {}
    every = [value for _, values in parts for value in values]
    place = {v: found.setdefault(key(v), (len(found), v))[0] for v in dict.fromkeys(every)}
    starts = np.cumsum([0, *(len(values) for _, values in parts[:-1])])
    old = np.concatenate([codes for codes, _ in parts])
    old = np.where(old < 0, -1, old + np.repeat(starts, [len(codes) for codes, _ in parts]))
    codes = np.array([*map(place.get, every), -1], np.int32)[old]
    return codes, [value for _, value in found.values()]


def _roles(first: Dataset, second: Dataset) -> tuple[dict[str, Array], dict[str, list[str]]]:
    roles, levels = {}, {}
    for role in ("time", "exposure"):
        if getattr(first, role) is not None:
            roles[role] = np.append(getattr(first, role), getattr(second, role))
    for role, usual in (("weight", 1.0), ("time_offset", 0.0)):
        given = [getattr(data, role) for data in (first, second)]
        if any(values is not None for values in given):
            sizes = zip(given, (first.n_rows, second.n_rows), strict=True)
            roles[role] = np.concatenate([np.full(n, usual) if v is None else v for v, n in sizes])
    for role in ("group", "fold"):
        if (ours := getattr(first, role)) is None:
            continue
        theirs, count = getattr(second, role), int(ours.max()) + 1
        if theirs is not None and role in first.levels and role in second.levels:
            parts = [(ours, first.levels[role]), (theirs, second.levels[role])]
            codes, levels[role] = _recoded(parts, str)
            roles[role] = codes.astype(np.int64)
            continue
        # With no names to go by, new groups differ from the old, and new rows share out the folds.
        theirs = np.arange(second.n_rows) if theirs is None else theirs
        roles[role] = np.append(ours, theirs + count if role == "group" else theirs % count)
    return roles, levels
