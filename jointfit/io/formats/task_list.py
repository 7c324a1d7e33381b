"""The API's own form: a list of tasks, each with its name, `X` and `y`.

Tasks that are laid out alike become one table, so that the work does not grow with their number.
"""

from collections.abc import Mapping
from dataclasses import dataclass
from itertools import chain
from typing import Any

import numpy as np
import pyarrow as pa
from scipy import sparse

from jointfit.errors import InputError
from jointfit.io.arrow_column import ArrowColumn
from jointfit.io.column import Column
from jointfit.io.context import ROW_ROLES, Context
from jointfit.io.formats.records import record_tables
from jointfit.io.matrices import parse_matrix
from jointfit.io.table import Table, checked_task_name
from jointfit.types import Ints
from jointfit.wording import listed, quoted

_FIELDS = frozenset({"name", "X", "y", "feature_names", *ROW_ROLES})


@dataclass
class _Task:
    name: str
    X: Any
    n_rows: int
    start: int
    columns: dict[str, list[Any]]


def task_tables(tasks: Any, file: str, context: Context) -> list[Table]:
    if not isinstance(tasks, list | tuple) or not tasks:
        raise InputError("`tasks` must be a list of at least one task.")
    context.check("max_tasks", len(tasks), "The data")
    groups: dict[tuple[Any, ...], list[_Task]] = {}
    seen, start = set(), 0
    for t, fields in enumerate(tasks):
        if not isinstance(fields, Mapping) or not isinstance(name := fields.get("name"), str):
            raise InputError(f"tasks[{t}] must be an object with a `name` that is text.")
        if name in seen and not context.predicting:
            raise InputError(f"Two tasks are named {quoted(name)}.")
        seen.add(checked_task_name(name, f"tasks[{t}]"))
        try:
            task, layout = _task(fields, start, context)
        except InputError as error:
            where = f"{file}, task" if file else "Task"
            raise type(error)(f"{where} {quoted(name)}: {error}", code=error.code) from None
        apart = isinstance(task.X, list) and context.options.feature_space == "per_task"
        groups.setdefault((layout, tuple(task.columns), t * apart), []).append(task)
        start += task.n_rows
    return [
        table for key, alike in groups.items() for table in _tables(alike, key[0], file, context)
    ]


def _task(fields: Mapping[str, Any], start: int, context: Context) -> tuple[_Task, Any]:
    if unknown := fields.keys() - _FIELDS:
        raise InputError(f"A task has no {listed(sorted(unknown), 'field')}.")
    for key in ("X",) if context.predicting else ("X", "y"):
        if fields.get(key) is None:
            raise InputError(f"`{key}` is required.")
    X, names, layout = parse_matrix(fields["X"]), fields.get("feature_names"), None
    if not (n := len(X) if isinstance(X, list) else X.shape[0]):
        raise InputError("`X` has no rows.")
    if not isinstance(X, list):
        context.check("max_features", X.shape[1], "`X`")
        layout = sparse.issparse(X), X.shape[1], _feature_names(names, X.shape[1])
    elif names is not None:
        raise InputError("Records name their own columns, so leave out `feature_names`.")
    columns = {}
    for key in ("y", *ROW_ROLES):
        if (cells := fields.get(key)) is not None:
            cells = cells.tolist() if hasattr(cells, "tolist") else cells
            if not isinstance(cells, list | tuple):
                raise InputError(f"`{key}` must be a list, with a value for each row.")
            if len(cells) != n:
                raise InputError(f"`X` has {n:,} rows, and `{key}` has {len(cells):,} values.")
            columns[key] = list(cells)
    return _Task(fields["name"], X, n, start, columns), layout


def _feature_names(names: Any, width: int) -> tuple[str, ...] | None:
    if names is None:
        return None
    names = names.tolist() if hasattr(names, "tolist") else names
    if not isinstance(names, list | tuple) or set(map(type, names)) - {str}:
        raise InputError("`feature_names` must be a list of text.")
    if len(names) != width:
        raise InputError(f"`X` has {width:,} columns, and `feature_names` has {len(names):,}.")
    return tuple(names)


def _tables(tasks: list[_Task], layout: Any, file: str, context: Context) -> list[Table]:
    sizes = [task.n_rows for task in tasks]
    owner: Ints = np.repeat(np.arange(len(tasks)), sizes)
    within = np.arange(len(owner)) - (np.cumsum(sizes) - sizes)[owner]

    def locate(row: int) -> str:
        return f"{'task' if file else 'Task'} {quoted(tasks[owner[row]].name)}, row {within[row]}"

    if layout is None:
        records = list(chain.from_iterable(task.X for task in tasks))
        tables = record_tables(records, file, locate, context, len(tasks))
    else:
        Xs = [task.X for task in tasks]
        X = Xs[0] if len(Xs) == 1 else sparse.vstack(Xs, "csr") if layout[0] else np.concatenate(Xs)
        table = Table(file=file, n_rows=len(owner), matrix=X, locate=locate, typed=True)
        table.matrix_names, table.positions = layout[2], np.arange(len(owner))
        tables = [table]
    names, starts = pa.array([task.name for task in tasks]), np.array([t.start for t in tasks])
    given = [
        Column(key, list(chain.from_iterable(task.columns[key] for task in tasks)))
        for key in tasks[0].columns
    ]
    for table in tables:
        rows = table.positions
        assert rows is not None
        beside = {
            column.name: column if len(tables) == 1 else column.take(rows) for column in given
        }
        table.task = ArrowColumn("name", names.take(owner[rows]), "text")
        table.labels = [beside.pop("y")] if "y" in beside else []
        table.roles, table.positions = beside, starts[owner[rows]] + within[rows]
    return tables
