"""Files that say how tasks relate: a list of edges, or the tasks in order."""

import tempfile
from collections.abc import Collection, Iterator
from contextlib import contextmanager
from dataclasses import replace

import numpy as np

from jointfit.data.frame import name_key
from jointfit.errors import InputError
from jointfit.io.cells import cell_name, cell_numeral, cell_text, is_blank
from jointfit.io.column import Column
from jointfit.io.context import Context
from jointfit.io.options import Limits, ReadOptions, Source
from jointfit.io.table import Table
from jointfit.io.upload import read_upload
from jointfit.schema.convert import numbers


def read_edges(
    source: Source, tasks: Collection[str], warnings: list[str]
) -> list[tuple[str, str, float]]:
    """A row for each edge: two of `tasks`, then perhaps a weight, which may also go by its name."""
    known = set(tasks)
    with _table(source, known, warnings) as (table, context):
        if table.positional and table.n_rows > 1:
            table = _below_header(table, known, context)
        columns = table.columns
        if named := [column for column in columns if column.key == "weight"]:
            columns = [*[column for column in columns if column not in named][:2], named[0]]
        if len(columns) - bool(named) not in (2, 3):
            raise InputError(
                f"{source.name} has {len(columns)} column(s). Give each edge a row: two tasks, "
                "and if you like a column named weight."
            )
        ends = [_names(table, column, known) for column in columns[:2]]
        weights = np.ones(table.n_rows)
        for column in columns[2:]:
            weights = numbers(table, column, "number", context, {})
            if not (weights >= 0).all():
                raise InputError(table.fault(column, ~(weights >= 0), "is no weight of 0 or more."))
        return list(zip(*ends, weights.tolist(), strict=True))


def read_order(source: Source, tasks: Collection[str], warnings: list[str]) -> list[str]:
    """One column, or one row, of `tasks`. What stands above the first is a title or a header."""
    known = set(tasks)
    with _table(source, known, warnings) as (table, _):
        if table.separator == " " and table.n_rows > 1:  # Every name has a space in it.
            lines = zip(*(column.head(table.n_rows) for column in table.columns), strict=True)
            table.columns = [Column("1", [" ".join(map(cell_name, line)) for line in lines])]
        if len(table.columns) > 1 and table.n_rows > 1:
            raise InputError(f"{source.name} has several columns. Put one task on each line.")
        for first in table.columns[:1]:
            rows = np.flatnonzero(~first.blank())
            start = next(
                (k for k, row in enumerate(rows.tolist()) if _task(first.cell(row), known)), 0
            )
            table = table.take(rows[start:])
        return [name for column in table.columns for name in _names(table, column, known)]


@contextmanager
def _table(source: Source, tasks: set[str], warnings: list[str]) -> Iterator[tuple[Table, Context]]:
    """The file's table, with any header as its first row: only the tasks' names can tell."""
    with tempfile.TemporaryDirectory(prefix="jointfit-") as scratch:
        context = Context(
            ReadOptions(), Limits(), scratch=scratch, keep_header=True, warnings=warnings
        )
        # They also help to find the separator, and to keep "visit 1" in one piece.
        context.expected_keys = context.role_keys | set(map(name_key, tasks))
        tables = read_upload([source], context)
        if len(tables) != 1 or tables[0].matrix is not None or not tables[0].n_rows:
            raise InputError(f"{source.name} must be one table of task names, such as a CSV file.")
        table = tables[0]
        columns = [column for column in table.columns if not column.blank().all()]
        if table.positional and table.n_rows > 1:
            # pandas and R write row numbers first, under no name.
            columns = columns[len(columns) > 1 and is_blank(columns[0].cell(0)) :]
        yield replace(table, columns=columns), context


def _below_header(table: Table, tasks: set[str], context: Context) -> Table:
    """The edges, with their columns named if the first row has no task and no number."""
    first = [column.cell(0) for column in table.columns]
    if any(_task(cell, tasks) or cell_numeral(cell) for cell in first):
        return table
    if len(first) == 2:  # It could also be an edge with two slips in it.
        context.warn(f"{table.where(0)} names no task, and was read as a header.")
    columns = [
        replace(c, name=cell_name(name)) for c, name in zip(table.columns, first, strict=True)
    ]
    return replace(table, columns=columns).take(np.arange(1, table.n_rows))


def _task(cell: object, tasks: set[str]) -> str | None:
    return next((name for name in (cell_name(cell), cell_text(cell)) if name in tasks), None)


def _names(table: Table, column: Column, tasks: set[str]) -> list[str]:
    codes, cells = table.distinct(column)
    names = []
    for code, cell in enumerate(cells):
        if (name := _task(cell, tasks)) is None:
            raise table.refusal(column, code, "is not a task of the data set.")
        names.append(name)
    return [names[code] for code in codes]
