"""A table with a column for each period, as one with a row for each."""

import numpy as np

from jointfit.errors import InputError
from jointfit.io.cells import cell_numeral, is_blank
from jointfit.io.column import Column
from jointfit.io.context import Context
from jointfit.io.date_numbers import as_date_cell, find_notation
from jointfit.io.dates import parse_moments
from jointfit.io.formats.grid import SUMMARY_NAME
from jointfit.io.table import Table
from jointfit.wording import quoted


def as_long(table: Table, context: Context) -> Table:
    """The table as it is, unless its labels can only be the columns that are named by dates.

    Those then make the label `y`, and their names the column `time`.
    """
    if table.matrix is not None or table.positional or "time" in table.roles:
        return table
    if table.labels and (table.columns or len(table.labels) < 2):
        return table
    dated = _named_by_dates(table.labels or table.columns)
    if len(dated) < max(len(table.labels), 1 if context.expected.tasks else 2):
        return table
    table.columns, table.labels = [c for c in table.columns if c not in dated], []
    for column in [column for column in table.columns if SUMMARY_NAME.fullmatch(column.name)]:
        context.warn(f"Column {quoted(column.name)} sums up the periods, and was left out.")
        table.columns.remove(column)
    if table.task is None and table.n_rows > 1:
        if not table.columns or len(table.distinct(table.columns[0])[1]) < table.n_rows:
            raise InputError(
                f"{table.file} has a column for each period, so each row is a task. Name the "
                "columns that tell the rows apart in `task_column`.",
                code="ambiguous",
            )
        table.task = table.columns.pop(0)
        context.options = context.options.model_copy(update={"task_column": table.task.name})
    rows = zip(*(column.head(table.n_rows) for column in dated), strict=True)
    cells = [cell for row in rows for cell in row]
    # A blank is a period without a row, as before a product's launch.
    filled = np.flatnonzero([not is_blank(cell) for cell in cells])
    source, period = np.divmod(filled, len(dated))
    long = table.take(source)
    long.labels = [Column("y", cells).take(filled)]
    long.roles["time"] = Column("time", [dated[k].name for k in period.tolist()])
    long.locate = lambda row: f"{table.locate(source[row])}, under {dated[period[row]].name}"
    return long


def _named_by_dates(columns: list[Column]) -> list[Column]:
    numerals = [cell_numeral(column.name) for column in columns]
    notation = find_notation([numeral.value(None) for numeral in numerals if numeral], "")
    names = [
        as_date_cell(numeral.value(None), notation) if numeral and notation else column.name
        for column, numeral in zip(columns, numerals, strict=True)
    ]
    return [c for c, moment in zip(columns, parse_moments(names, "", {}), strict=True) if moment]
