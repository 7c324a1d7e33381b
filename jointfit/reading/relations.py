"""Files that say how tasks relate: a list of edges, or the tasks in order."""

import tempfile
from collections.abc import Collection

from jointfit.data.frame import name_key
from jointfit.errors import InputError
from jointfit.reading.cells import cell_name, cell_numeral, cell_text, is_blank
from jointfit.reading.formats.file_set import read_upload
from jointfit.reading.options import Limits, ReadOptions, Source
from jointfit.reading.tables import Column, Context, Table
from jointfit.wording import quoted


def read_edges(
    source: Source, tasks: Collection[str], warnings: list[str]
) -> list[tuple[str, str, float]]:
    """A row for each edge: two of `tasks`, and a weight if there is a third column."""
    table, columns = _columns(source, tasks, warnings)
    if len(columns) not in (2, 3):
        raise InputError(
            f"{source.name} has {len(columns)} column(s). Give each edge a row: two tasks, and "
            "if you like a weight."
        )
    edges = []
    for row, (first, second) in _names(table, columns[:2], tasks, warnings):
        cell = 1.0 if len(columns) == 2 else columns[2].cell(row)
        edges.append((first, second, _weight(table, row, cell)))
    return edges


def read_order(source: Source, tasks: Collection[str], warnings: list[str]) -> list[str]:
    """One column, or one row, of `tasks`."""
    table, columns = _columns(source, tasks, warnings)
    if len(columns) > 1 and table.n_rows > 1:
        raise InputError(f"{source.name} has {len(columns)} columns. Put one task on each line.")
    return [name for _, names in _names(table, columns, tasks, warnings) for name in names]


def _columns(
    source: Source, tasks: Collection[str], warnings: list[str]
) -> tuple[Table, list[Column]]:
    with tempfile.TemporaryDirectory(prefix="jointfit-") as scratch:
        context = Context(ReadOptions(), Limits(), None, scratch, warnings=warnings, keep_header=True)
        # Knowing the names lets the reader find the separator, and keep "visit 1" in one piece.
        context.expected_keys = context.role_keys | set(map(name_key, tasks))
        tables = read_upload([source], context)
        if len(tables) != 1 or tables[0].matrix is not None or not tables[0].n_rows:
            raise InputError(f"{source.name} must hold one table of task names, such as a CSV file.")
        (table,) = tables
        places = [table.locate(row) for row in range(table.n_rows)]
    table.locate = places.__getitem__
    columns = [column for column in table.columns if not column.blank().all()]
    # pandas and R write row numbers first, under no name.
    indexed = len(columns) > 1 and table.n_rows > 1 and is_blank(columns[0].cell(0))
    return table, columns[indexed:]


def _names(
    table: Table, columns: list[Column], tasks: Collection[str], warnings: list[str]
) -> list[tuple[int, list[str]]]:
    """Each row's number and tasks. A first row that names none of `tasks` is the header."""
    known, rows = set(tasks), []
    for row, cells in enumerate(zip(*(c.head(table.n_rows) for c in columns), strict=True)):
        names = [cell_name(c) if cell_name(c) in known else cell_text(c) or "" for c in cells]
        if unknown := [name for name in names if name not in known]:
            if row == 0 and len(unknown) == len(names) and table.n_rows > 1:
                warnings.append(f"{table.where(0)} names no task, and was read as a header.")
                continue
            raise InputError(f"{table.where(row)}: the data set has no task {quoted(unknown[0])}.")
        rows.append((row, names))
    return rows


def _weight(table: Table, row: int, cell: object) -> float:
    numeral = cell_numeral(cell)
    if numeral is None:
        raise InputError(f"{table.where(row)}: the weight {quoted(cell)} is not a number.")
    return numeral.value(table.decimal)
