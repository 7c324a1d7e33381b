"""Which column is which: tasks, labels, splits, features, and what is left out."""

import re

import numpy as np
from scipy import sparse

from jointfit.data.frame import name_key
from jointfit.errors import InputError
from jointfit.io.arrow_column import column_of
from jointfit.io.column import Column
from jointfit.io.context import (
    COLUMN_OPTIONS,
    DEFAULT_LABELS,
    KIND_OPTIONS,
    ROW_ROLES,
    Context,
    positions,
)
from jointfit.io.key_columns import joined_keys
from jointfit.io.options import MAX_KEY_COLUMNS
from jointfit.io.table import Table
from jointfit.schema.role_columns import find_columns
from jointfit.schema.vector_columns import spread_columns
from jointfit.types import Matrix
from jointfit.wording import listed, quoted

#: What pandas, R, Spark and spreadsheets call a column that had no name.
_UNNAMED = re.compile(r"|unnamed: ?\d+(\.\d+)?|\.\.\.\d+|__index_level_\d+__|_c0")


def assign_roles(table: Table, context: Context) -> set[tuple[str, str]]:
    """Move the table's columns to their roles. Returns each option and name that matched."""
    options = context.options
    _check_names(table)
    _split_matrix(table, context)
    columns, matched = table.columns, set()
    roles: dict[int, tuple[str, str]] = {}
    by_key: dict[str, list[int]] = {}
    for j, column in enumerate(columns):
        by_key.setdefault(column.key, []).append(j)
    labels: list[int] = []
    for option, role in COLUMN_OPTIONS.items():
        for name in context.named(option):
            found = by_key.get(name_key(name), [])
            by_position = not context.predicting or table.positional or role == "task"
            if not found and table.matrix is None and by_position:
                found = positions(name, len(columns))
                if option in context.inherited and not table.positional:
                    found = [j for j in found if columns[j].key not in context.expected.kinds]
            elif not found and table.numbered and table.matrix is not None:
                width = table.matrix.shape[1] + len(columns) + len(table.labels)
                meant = [table.numbered.get(j) for j in positions(name, width)]
                found = [columns.index(column) for column in meant if column and column in columns]
            taken = [table.task.key] if table.task else []
            if name_key(name) in {*map(name_key, table.variables), *taken}:
                matched.add((option, name))
            for j in found:
                matched.add((option, name))
                if option in KIND_OPTIONS:
                    columns[j].kind = role  # type: ignore[assignment]
                elif roles.setdefault(j, (role, option))[0] != role:
                    raise InputError(
                        f"Column {quoted(columns[j].name)} is named in both `{roles[j][1]}` and "
                        f"`{option}`."
                    )
                elif role == "label" and j not in labels:
                    labels.append(j)

    def free(key: str) -> list[int]:
        found = [j for j in by_key.get(key, ()) if j not in roles]
        return [] if key in context.expected.kinds else found

    has_task = table.task is not None or any(role == "task" for role, _ in roles.values())
    if not has_task and (options.task_column is None or "task_column" in context.inherited):
        roles |= dict.fromkeys(free("task"), ("task", ""))
    if not table.labels and not labels and not context.states("label_columns"):
        labels = [j for key in DEFAULT_LABELS for j in free(key)]
        if len(labels) > 1 and not context.predicting:
            raise InputError(
                f"{table.file} has {listed([columns[j].name for j in labels], 'column')}. Say "
                "which to predict in `label_columns`.",
                code="ambiguous",
            )
        roles |= dict.fromkeys(labels, ("label", ""))
    if labels:
        table.labels = _without_repeats(table, [columns[j] for j in labels])
    for role in ("task", *ROW_ROLES):
        holders = [columns[j] for j, (given, _) in roles.items() if given == role]
        if (holders := _without_repeats(table, holders)) and role == "task":
            table.task = _task_of(table, holders, context) if has_task else holders[0]
        elif len(holders) > 1:
            raise InputError(f"`{role}_column` must name one column.")
        elif holders:
            table.roles[role] = holders[0]
    for j, (role, _) in roles.items():
        if role == "ignored":
            table.left_out[columns[j].name] = "Named in `ignore_columns`."
    features = [(j, column) for j, column in enumerate(columns) if j not in roles]
    table.columns = [column for j, column in features if not _is_index(table, column, j, context)]
    table.columns, needed = spread_columns(table, context), context.expected.kinds
    if context.predicting:
        table.roles |= find_columns(table, context.expected.time_parts)
    if context.predicting and (needed or context.expected.named) and not table.positional:
        table.columns = [column for column in table.columns if column.key in needed]
    table.columns = _without_repeats(table, table.columns)
    return matched


def _task_of(table: Table, keys: list[Column], context: Context) -> Column | None:
    """The key columns as one. Rows to predict may lack some, if they get their task otherwise."""
    names = context.named("task_column")
    if len(keys) > MAX_KEY_COLUMNS:
        raise InputError(f"`task_column` takes up to {MAX_KEY_COLUMNS} columns.")
    if len(keys) >= len(names):
        return joined_keys(table, keys)
    if context.predicting:
        return table.task
    lacking = [name for name in names if name_key(name) not in {key.key for key in keys}]
    raise InputError(
        f"{table.file or table.locate(0)} has no {listed(lacking, 'column')}, which `task_column` "
        "names."
    )


def split_columns(table: Table) -> None:
    """Turn a dense matrix without names into columns, which may then differ in kind."""
    if isinstance(X := table.matrix, np.ndarray):
        table.columns = [column_of(str(j + 1), X[:, j]) for j in range(X.shape[1])]
        table.matrix, table.width = None, X.shape[1]


def _check_names(table: Table) -> None:
    where = table.file or table.locate(0)
    if name := next((name for name in table.feature_names() if "\0" in name), None):
        raise InputError(f"{where}: the column name {quoted(name)} holds a NUL character.")
    seen: set[str] = set()
    for name in table.matrix_names or ():
        if (key := name_key(name)) in seen:
            raise InputError(f"{where} has two columns named {quoted(name)}, whatever their case.")
        seen.add(key)


def _split_matrix(table: Table, context: Context) -> None:
    """Take the columns that have a role, or a kind, out of the matrix."""
    X, names = table.matrix, table.matrix_names
    given = [name for option in COLUMN_OPTIONS for name in context.named(option)]
    if X is None or table.svmlight or (names is None and (table.columns or table.variables)):
        return
    if names is None:
        if sparse.issparse(X):
            _split_sparse(table, X, context)
        elif any(positions(name, X.shape[1]) for name in given):
            if context.predicting and X.shape[1] != context.expected.reading.get("width"):
                return
            split_columns(table)
        return
    keys = set(map(name_key, given))
    moved = np.array([name_key(name) in keys for name in names], dtype=bool)
    for j in np.flatnonzero(moved).tolist():
        cells = X[:, [j]].toarray().ravel() if sparse.issparse(X) else X[:, j]
        table.columns.append(column_of(names[j], cells))
    if moved.any():
        table.matrix = X[:, np.flatnonzero(~moved)]
        table.matrix_names = [name for name, gone in zip(names, moved, strict=True) if not gone]


def _split_sparse(table: Table, X: Matrix, context: Context) -> None:
    """For roles that are given by position. The features stay sparse, and without names."""
    options = COLUMN_OPTIONS.keys() - KIND_OPTIONS.keys()
    width = X.shape[1]
    moved = {j for option in options for n in context.named(option) for j in positions(n, width)}
    if not moved or (context.predicting and width - len(moved) != context.expected.n_features):
        return
    context.unpack(8 * table.n_rows * len(moved), table.file)
    table.numbered = {j: column_of(str(j + 1), X[:, [j]].toarray().ravel()) for j in sorted(moved)}
    table.columns = list(table.numbered.values())
    table.matrix = X[:, np.delete(np.arange(width), list(moved))]


def is_unnamed(column: Column) -> bool:
    return _UNNAMED.fullmatch(column.key) is not None


def _is_index(table: Table, column: Column, j: int, context: Context) -> bool:
    # R's read.csv calls the row numbers X.
    from_r = j == 0 and column.name == "X" and table.n_rows > 2 and column.kind is None
    if from_r and not context.expected.kinds and (numbers := column.floats()) is not None:
        from_r = len(table.columns) > 3 and np.array_equal(numbers, np.arange(table.n_rows) + 1)
    else:
        from_r = False
    if not from_r and not is_unnamed(column):
        return False
    if column.kind and not context.predicting:
        if not column.key:
            raise InputError(f"{table.file}: column {j + 1} needs a name to be a feature.")
        return False
    if column.key in context.expected.kinds:
        return False
    if not column.blank().all() and not context.predicting:
        what = "an unnamed index" if j == 0 or column.key else "without a name"
        table.left_out[column.name or f"(column {j + 1})"] = f"It is {what}."
        shown = quoted(column.name) if column.name else j + 1
        context.warn(f"Column {shown} is {what}, and was left out.")
    return True


def _without_repeats(table: Table, columns: list[Column]) -> list[Column]:
    """A join can write one column twice. Two different columns of one name are ambiguous."""
    if len({column.key for column in columns}) == len(columns):
        return columns
    kept: dict[str, Column] = {}
    for column in columns:
        first = kept.setdefault(column.key, column)
        if first is not column and first.head(table.n_rows) != column.head(table.n_rows):
            raise InputError(
                f"{table.file or table.locate(0)} has two different columns named "
                f"{quoted(column.name)}, whatever their letter case. Rename one.",
                code="ambiguous",
            )
    return list(kept.values())
