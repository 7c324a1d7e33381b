"""Frames from tables: the union of named columns, with sparse matrices staying sparse."""

from collections.abc import Callable, Mapping, Sequence
from dataclasses import replace
from typing import Any

import numpy as np
from scipy import sparse

from jointfit.data.findings import Finding
from jointfit.data.frame import Frame, Strings, name_key
from jointfit.errors import InputError
from jointfit.io.context import Context
from jointfit.io.table import Table
from jointfit.schema.missing_codes import masked
from jointfit.schema.stack import Block, Stack, tables_of
from jointfit.schema.typed_features import Feature
from jointfit.types import FeatureSpace, Floats, Ints, Matrix
from jointfit.wording import listed, quoted

#: Types the feature columns of some tasks' blocks.
Typer = Callable[[Ints, Sequence[Block]], Mapping[str, Feature]]

_BATCH_CELLS = 2**18
_SMALL_CELLS = 2**24


def build_frames(
    stack: Stack, space: FeatureSpace, typer: Typer, context: Context
) -> dict[str, Any]:
    """The `Dataset` fields that hold the features."""
    if space == "shared":
        tasks = np.arange(len(stack.names))
        features = typer(tasks, stack.blocks)
        frame, layouts = _frame(stack.blocks, [b.rows for b in stack.blocks], features, context)
        widths = {table.matrix.shape[1] for table in layouts if table.matrix is not None}
        padded = frame.names is None and len(widths) > 1
        return {"frames": (frame,), "padded": padded, **_layouts(stack, frame, layouts, context)}
    frames, sizes = {}, np.diff(stack.offsets)
    for tasks, blocks in stack.families():
        starts = np.cumsum(sizes[tasks]) - sizes[tasks]
        shift = stack.offsets[tasks] - starts
        rows = [block.rows - shift[np.searchsorted(tasks, block.tasks)] for block in blocks]
        frame, layouts = _frame(blocks, rows, typer(tasks, blocks), context)
        by_task = _task_layouts(stack, blocks, frame, layouts, context)
        for t, start in zip(tasks.tolist(), starts.tolist(), strict=True):
            part = frame if len(tasks) == 1 else frame.take(slice(start, start + sizes[t]))
            frames[t] = part if frame.names is None else _filled_columns(part, by_task[t], context)
    return {"frames": tuple(frames[t] for t in range(len(sizes)))}


def _frame(
    blocks: Sequence[Block], rows: Sequence[Ints], features: Mapping[str, Feature], context: Context
) -> tuple[Frame, dict[Table, Ints]]:
    """With each table's columns in the frame, in the table's own order."""
    tables, n = tables_of(blocks), sum(map(len, rows))
    texts = {key: feature for key, feature in features.items() if feature.values is not None}
    names, layouts = _union(tables, features, texts, context)
    d = max(map(len, layouts.values())) if names is None else len(names)
    context.check("max_features", d + len(texts), "The data")
    stored = sum(b.table.n_rows * len(layouts[b.table]) for b in blocks)
    if any(sparse.issparse(t.matrix) for t in tables) or n * d > _SMALL_CELLS + 4 * stored:
        parts = [_sparse_rows(b.table, features, layouts[b.table], d) for b in blocks]
        X = parts[0] if len(parts) == 1 else sparse.vstack(parts, format="csr")
        if (np.diff(order := np.concatenate(rows)) != 1).any():
            X = X[np.argsort(order)]
        X.sort_indices()
    else:
        X = np.zeros((n, d))
        for block, places in zip(blocks, rows, strict=True):
            _fill(X, places, block.table, features, layouts[block.table])
    strings = []
    for feature in texts.values():
        codes = np.full(n, -1, dtype=np.int32)
        for block, places in zip(blocks, rows, strict=True):
            codes[places] = feature.cells.get(block.table, -1)
        strings.append(Strings(feature.name, feature.kind, codes, feature.values))  # type: ignore[arg-type]
    kinds: Any = {f.name: f.kind for f in features.values() if f.kind in ("boolean", "date")}
    if d and not strings and not kinds and all(table.positional for table in tables):
        names = None
    zones = {}
    for feature in filter(lambda feature: feature.utc_offsets, features.values()):
        zones[(names or []).index(feature.name)] = offsets = np.zeros(n)
        for block, places in zip(blocks, rows, strict=True):
            offsets[places] = feature.utc_offsets.get(block.table, np.nan)
    frame = Frame(X, names, kinds, tuple(strings), zones)
    if missing := context.missing:
        frame = masked(frame, {}, missing.numbers, [(names or []).index(name) for name in kinds])
    return frame, layouts


def _union(
    tables: Sequence[Table],
    features: Mapping[str, Feature],
    texts: Mapping[str, Feature],
    context: Context,
) -> tuple[list[str] | None, dict[Table, Ints]]:
    named = [table for table in tables if table.has_names]
    if not named:
        widths = {table: table.matrix.shape[1] for table in tables}  # type: ignore[union-attr]
        whole = np.arange(max(widths.values()))
        return None, {table: whole[:width] for table, width in widths.items()}
    keys = {table: list(map(name_key, table.feature_names())) for table in named}
    names: dict[str, str] = {}
    for table in named:
        for key, name in zip(keys[table], table.feature_names(), strict=True):
            if key not in texts:
                names.setdefault(key, features[key].name if key in features else name)
            elif table.matrix_names and name in table.matrix_names:
                raise InputError(
                    f"Column {quoted(name)} is numbers in one task and text in another."
                )
    places = {key: j for j, key in enumerate([*names, *texts])}
    layouts = {table: np.array([places[k] for k in keys[table]], dtype=np.int64) for table in named}
    for table in tables:
        if not table.has_names:
            width = table.matrix.shape[1]  # type: ignore[union-attr]
            if texts or width > len(names) or (width < len(names) and not table.svmlight):
                raise InputError(
                    f"{table.where(0)}: these rows have no column names, and others have. Name "
                    "them all, or set `feature_space: per_task`.",
                    code="ambiguous",
                )
            context.warn(f"The unnamed columns of {table.file or 'a task'} were matched in order.")
            layouts[table] = np.arange(len(names))
    return list(names.values()), layouts


def _numeric(table: Table, features: Mapping[str, Feature]) -> list[Floats]:
    held = (features[column.key] for column in table.columns)
    return [feature.cells[table] for feature in held if feature.values is None]


def _fill(
    X: Floats, rows: Ints, table: Table, features: Mapping[str, Feature], layout: Ints
) -> None:
    """A few rows at a time, which keeps the turn from columns to rows within the cache."""
    layout, columns = layout[layout < X.shape[1]], _numeric(table, features)
    whole = np.array_equal(layout, np.arange(X.shape[1]))
    step = max(256, _BATCH_CELLS // (len(layout) or 1))
    for start in range(0, table.n_rows if len(layout) else 0, step):
        batch = slice(start, start + step)
        parts = [] if table.matrix is None else [table.matrix[batch]]
        if columns:
            parts.append(np.array([column[batch] for column in columns]).T)
        values = parts[0] if len(parts) == 1 else np.hstack(parts)
        X[rows[batch] if whole else np.ix_(rows[batch], layout)] = values


def _sparse_rows(table: Table, features: Mapping[str, Feature], layout: Ints, d: int) -> Matrix:
    parts = [] if table.matrix is None else [sparse.csr_array(table.matrix)]
    if (columns := _numeric(table, features)) or not parts:
        parts.append(sparse.csr_array(np.array(columns).reshape(len(columns), table.n_rows).T))
    X = parts[0] if len(parts) == 1 else sparse.hstack(parts, format="csr")
    indices = (
        layout[layout < d].astype(X.indices.dtype)[X.indices] if table.has_names else X.indices
    )
    return sparse.csr_array((X.data, indices, X.indptr), (table.n_rows, d), copy=table.has_names)


def _task_layouts(
    stack: Stack,
    blocks: Sequence[Block],
    frame: Frame,
    layouts: Mapping[Table, Ints],
    context: Context,
) -> dict[int, Ints]:
    """Each task's columns, which must be the same in all its rows."""
    first: dict[int, Table] = {}
    for block in blocks:
        table = block.table
        for t in np.unique(block.tasks).tolist():
            other = first.setdefault(t, table)
            if other is table or frame.names is None or context.options.sparse_records:
                continue
            for lacking, having in ((table, other), (other, table)):
                if len(absent := np.setdiff1d(layouts[having], layouts[lacking])):
                    names = list(frame.columns())
                    culprit = next(b for b in blocks if b.table is lacking and t in b.tasks)
                    raise InputError(
                        f"{lacking.where(int(np.argmax(culprit.tasks == t)))} has no "
                        f"{listed([names[j] for j in absent], 'column')}, which other rows of task "
                        f"{quoted(stack.names[t])} have. Give a blank or null for a missing value, "
                        "or train with `sparse_records` if absent means zero."
                    )
    if context.options.sparse_records and len(blocks) > 1:
        return dict.fromkeys(first, np.arange(frame.width))
    return {t: layouts[table] for t, table in first.items()}


def _layouts(
    stack: Stack, frame: Frame, layouts: Mapping[Table, Ints], context: Context
) -> dict[str, Any]:
    distinct = {layout.tobytes(): layout for layout in layouts.values() if frame.names is not None}
    if len(distinct) < 2 or context.options.sparse_records:
        return {}
    by_task = _task_layouts(stack, stack.blocks, frame, layouts, context)
    numbers = {key: k for k, key in enumerate(distinct)}
    has_images = any(column.kind == "image" for column in frame.strings)
    unrelated = sum(map(len, distinct.values())) == frame.width and not has_images
    if unrelated and not context.expected.tasks:
        said = (
            "Some tasks have no column name in common, so they can share nothing in a `shared` "
            "space. If their columns are unrelated, set `feature_space: per_task`."
        )
        context.warn(Finding(said, "unrelated_tasks", "", "feature_space"))
    task_layout = np.array([numbers[by_task[t].tobytes()] for t in range(len(stack.names))])
    return {"layouts": tuple(distinct.values()), "task_layout": task_layout}


def _filled_columns(frame: Frame, layout: Ints, context: Context) -> Frame:
    """In one table of unrelated tasks, a task's columns are those that it fills."""
    if not context.predicting:
        X = frame.numbers
        filled = np.ones(X.shape[1], bool) if sparse.issparse(X) else ~np.isnan(X).all(axis=0)
        filled = np.append(filled, [(column.codes >= 0).any() for column in frame.strings])
        layout = layout[filled[layout] > 0]
    frame, strings = frame.select(layout), []
    for column in frame.strings:
        used, codes = np.unique(np.append(column.codes, -1), return_inverse=True)
        values = [column.values[code] for code in used[1:].tolist()]
        strings.append(replace(column, codes=codes[:-1] - 1, values=values))
    return replace(frame, strings=tuple(strings))
