"""Named arrays, as MATLAB and NumPy files hold them: which are features, labels and tasks."""

import re
from collections.abc import Mapping
from dataclasses import replace
from typing import Any

import numpy as np
from scipy import sparse

from jointfit.errors import InputError
from jointfit.io.arrow_column import column_of
from jointfit.io.cells import cell_name
from jointfit.io.column import Column
from jointfit.io.context import ROW_ROLES, Context
from jointfit.io.matrices import checked_sparse
from jointfit.io.table import Table
from jointfit.types import Array, Matrix
from jointfit.wording import listed, quoted

#: An array, or a list of one for each task.
Variables = Mapping[str, Any]

_FEATURES = "features|feature|fea|fts|inputs|data|x"
_LABELS = "labels|label|targets|target|outputs|gnd|y"
_TASKS = ("task", "tasks", "task_id", "task_ids", "qid")
_STARTS = ("task_indexes", "task_indices", "task_index", "task_starts")


def variable_tables(variables: Variables, file: str, context: Context) -> list[Table]:
    left = dict(variables)
    keys = {name.casefold(): name for name in variables}

    def take(*names: str | None) -> tuple[str, Any]:
        found = next(
            (keys[n.casefold()] for n in names if n and keys.get(n.casefold()) in left), ""
        )
        return found, left.pop(found, None)

    options = context.options
    keyed = context.named("task_column")
    task = take(*keyed, *_TASKS) if len(keyed) < 2 else ("", None)
    starts = take(*_STARTS)[1]
    columns, task_names = _texts(take("feature_names")[1]), _texts(take("task_names")[1])
    extra = [task, *(take(getattr(options, f"{role}_column")) for role in ROW_ROLES)]
    extra += map(take, keyed)
    labels = [pair for name in context.named("label_columns") if (pair := take(name))[0]]
    pairs = _pairs(left, bool(labels), file)
    tables = []
    for suffix, (x, y) in pairs.items():
        X, its_labels = left.pop(x), labels or ([take(y)] if y else [])
        if isinstance(X, list):
            cells = _from_cells(x, X, its_labels, file, context)
            for t, table in enumerate(cells):
                given = task_names is not None and len(task_names) == len(cells)
                table.name = task_names[t] if task_names and given else str(t + 1)
            tables += cells
        else:
            beside = [(name, value) for name, value in extra if name]
            table = _table(
                X, its_labels, beside, f"{file}, {x}" if len(pairs) > 1 else file, context
            )
            table.name = suffix if len(pairs) > 1 else None
            if task[0]:
                table.task = table.columns.pop(0)
            elif starts is not None:
                table.task = _from_starts(starts, task_names, table)
            elif task_names and len(task_names) == len(table.labels) > 1:
                named = zip(task_names, table.labels, strict=True)
                table.labels = [replace(column, name=name) for name, column in named]
            tables.append(table)
    for table in tables:
        if table.matrix is None:
            continue
        if columns is not None and len(columns) == table.matrix.shape[1]:
            table.matrix_names = columns
        elif columns is not None:
            context.warn(
                f"{table.file} has {table.matrix.shape[1]:,} columns and {len(columns):,} "
                "`feature_names`, which were left out."
            )
    if left:
        context.warn(f"{file}: {listed(list(left), 'variable')} had no use, and was left out.")
    return tables


def names_features(name: str) -> bool:
    return re.fullmatch(_FEATURES, name, re.IGNORECASE) is not None


def checked_matrix(X: Any, where: str, context: Context) -> Matrix:
    """Float64, in which NaN is a missing value."""
    if isinstance(X, list) or X.ndim != 2 or X.dtype.kind not in "fiub" or 0 in X.shape:
        raise InputError(f"{where} is not a matrix of real numbers, rows × features.")
    context.check("max_features", X.shape[1], where)
    if sparse.issparse(X):
        context.unpack(8 * X.shape[0], where)
        try:
            return checked_sparse(X)
        except InputError as error:
            raise InputError(f"{where}: {error}") from None
    X = X.astype(np.float64, copy=False)
    if np.isinf(X).any():
        i, j = np.argwhere(np.isinf(X))[0] + 1
        raise InputError(f"{where}, row {i}, column {j} is not a finite number.")
    return X


def _pairs(variables: Variables, labelled: bool, file: str) -> dict[str, tuple[str, str | None]]:
    """The names of features and labels, by what else is in the name: X_a with y_a, under "a"."""

    def by_rest(words: str) -> dict[str, str]:
        form = re.compile(rf"(?:{words})_?(.*)|(.*?)_?(?:{words})", re.IGNORECASE)
        found = ((form.fullmatch(name), name) for name in variables)
        return {match[1] or match[2] or "": name for match, name in found if match}

    xs, ys = by_rest(_FEATURES), by_rest(_LABELS)
    if pairs := {rest: (xs[rest], ys[rest]) for rest in xs if ys.get(rest, xs[rest]) != xs[rest]}:
        return dict(pairs)
    wide = [
        n for n, v in variables.items() if isinstance(v, list) or (v.ndim == 2 and min(v.shape) > 1)
    ]
    x = xs.get("") or next(
        (next(iter(names)) for names in (wide, variables) if len(names) == 1), None
    )
    if x is None:
        held = listed(list(variables), "variable") if variables else "no matrix"
        raise InputError(
            f"{file} has {held}. Name the features X and the labels Y.", code="ambiguous"
        )
    others = [name for name in variables if name != x]
    sole = others[0] if len(others) == 1 and np.size(variables[others[0]]) > 1 else None
    return {"": (x, None if labelled else ys.get("", sole))}


def _from_cells(
    name: str, Xs: list[Any], labels: list[tuple[str, Any]], file: str, context: Context
) -> list[Table]:
    context.check("max_tasks", len(Xs), file)
    for label, ys in labels:
        if not isinstance(ys, list) or len(ys) != len(Xs):
            raise InputError(f"{file}: {name} has {len(Xs)} cells, and {label} does not.")
    shapes = [np.shape(X) for X in Xs]
    counts = [max(np.shape(y), default=0) for y in labels[0][1]] if labels else []
    # A square cell is turned only if the others show that rows are features.
    turned = any(s[:1] != (n,) and s[1:] == (n,) for s, n in zip(shapes, counts, strict=False))
    return [
        _table(
            X.T if turned and shapes[t] == (counts[t],) * 2 else X,
            [(label, ys[t]) for label, ys in labels],
            [],
            f"{file}, {name}{{{t + 1}}}",
            context,
        )
        for t, X in enumerate(Xs)
    ]


def _table(
    X: Any,
    labels: list[tuple[str, Any]],
    beside: list[tuple[str, Any]],
    file: str,
    context: Context,
) -> Table:
    given = [(name, _dense(value, file, context)) for name, value in (*labels, *beside)]
    if not isinstance(X, list) and X.ndim == 1:
        if X.dtype.kind not in "fiub" and not given:
            return Table(file=file, n_rows=len(X), columns=[Column("1", X.tolist())], width=1)
        X = X[:, None]
    if len(np.shape(X)) == 2 and not isinstance(X, list):
        if given:
            shape = given[0][1].shape
            counts = shape if min(shape) > 1 else (max(shape),)
            X = X.T if X.shape[0] not in counts and X.shape[1] in counts else X
        elif context.predicting and context.expected.shared:
            widths = context.expected.n_features, context.expected.reading.get("width")
            X = X.T if X.shape[1] not in widths and X.shape[0] in widths else X
    X = checked_matrix(X, file, context)
    table = Table(file=file, n_rows=X.shape[0], matrix=X, typed=True)
    for k, (name, value) in enumerate(given):
        value = value if len(value) == table.n_rows else value.T
        if len(value) != table.n_rows:
            raise InputError(
                f"{file} has {table.n_rows:,} rows, and {quoted(name)} has {max(value.shape):,}."
            )
        for j, cells in enumerate(value.T):
            column = column_of(name if value.shape[1] == 1 else f"{name}{j + 1}", cells)
            (table.labels if k < len(labels) else table.columns).append(column)
        if k < len(labels):
            table.variables.add(name)
    return table


def _dense(value: Any, file: str, context: Context) -> Array:
    if isinstance(value, list):
        cells = [np.ravel(cell).tolist()[0] if np.size(cell) == 1 else None for cell in value]
        value = np.array(cells, object)
    if sparse.issparse(value):
        context.unpack(8 * value.shape[0] * value.shape[1], file)
        value = value.toarray()
    if value.dtype.kind == "S":
        value = np.char.decode(value)
    if value.ndim > 2 or not value.size:
        raise InputError(f"{file}: labels and tasks must be vectors, with a value for each row.")
    return value.reshape(-1, 1) if value.ndim < 2 else value


def _texts(value: Any) -> list[str] | None:
    if value is None:
        return None
    cells = [np.ravel(cell)[:1] for cell in (value if isinstance(value, list) else np.ravel(value))]
    return [cell_name(cell.item()) if len(cell) else "" for cell in cells]


def _from_starts(starts: Any, names: list[str] | None, table: Table) -> Column:
    starts = np.ravel(starts).astype(np.int64)
    starts = starts - (starts[:1] == 1).sum()
    sizes = np.diff(starts[starts != table.n_rows], append=table.n_rows)
    if starts[:1].tolist() != [0] or (sizes <= 0).any():
        raise InputError(f"{table.file}: `task_indexes` must give each task's first row, in order.")
    tasks = names if names and len(names) == len(sizes) else np.arange(len(sizes)) + 1
    return Column("task", np.repeat(tasks, sizes).tolist())
