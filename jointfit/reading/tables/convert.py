"""A column's cells as numbers, booleans or dates.

What 1,234 or 01/02/2024 means is settled by the user's option, then the column's other cells, then
the file's other columns, then the same column elsewhere: in other files, or in training.
"""

from collections.abc import Mapping, Sequence

import numpy as np

from jointfit.errors import InputError
from jointfit.reading.cells import cell_numeral, lacks_number
from jointfit.reading.dates import parse_moment
from jointfit.reading.numerals import Numeral
from jointfit.reading.tables.column import Column
from jointfit.reading.tables.context import Context
from jointfit.reading.tables.table import Table
from jointfit.types import Floats
from jointfit.wording import quoted

#: One column, in each of the tables that have it.
Pieces = Sequence[tuple[Table, Column]]
Spelling = dict[str, str]

_ORDERS = {"dmy": "day", "mdy": "month"}


class _UnsettledError(InputError):
    """A cell with two readings, which another file may yet decide between."""


def convert(
    pieces: Pieces,
    kind: str,
    context: Context,
    known: Mapping[str, str] | None = None,
    advice: str = "",
) -> tuple[list[Floats], Spelling]:
    """Each piece's values, and the column's spelling. `known` is its spelling in training."""
    spelling: Spelling = dict(known or {})

    def read(table: Table, column: Column) -> Floats:
        if kind == "date":
            return _dates(table, column, context, spelling)
        values = _numbers(table, column, context, spelling, advice)
        if (
            kind == "boolean"
            and (stray := (values != 0) & (values != 1) & (values == values)).any()
        ):
            row = int(np.argmax(stray))
            shown = quoted(column.cell(row))
            raise InputError(f"{table.where(row, column)}: {shown} is not true or false.")
        return values if column.absent is None else np.where(column.absent, 0, values)

    done: list[Floats | None] = []
    for piece in pieces:
        try:
            done.append(read(*piece))
        except _UnsettledError:
            done.append(None)
    return [read(*p) if v is None else v for p, v in zip(pieces, done, strict=True)], spelling


def plain_floats(
    table: Table, column: Column, context: Context, spelling: Spelling | None = None
) -> Floats | None:
    """The column's numbers, if they can be had without looking at each cell."""
    if not column.is_text or not column.is_arrow:
        return column.floats()
    mark = context.options.decimal or table.decimal
    if mark == "both" or (mark is None and spelling and spelling.get("decimal") == ","):
        return None
    values = column.floats(decimal_comma=mark == ",")
    if values is not None and mark == "," and spelling is not None:
        spelling.setdefault("decimal", ",")
    return values


def _numbers(
    table: Table, column: Column, context: Context, spelling: Spelling, advice: str
) -> Floats:
    if (plain := plain_floats(table, column, context, spelling)) is not None:
        if (infinite := np.isinf(plain)).any():
            row = int(np.argmax(infinite))
            shown = quoted(column.cell(row))
            raise InputError(f"{table.where(row, column)}: {shown} is not a finite number.")
        return plain
    codes, cells = table.distinct(column)
    numerals: dict[int, Numeral] = {}
    for code, cell in enumerate(cells):
        if not lacks_number(cell):
            if (numeral := cell_numeral(cell)) is None:
                raise table.refusal(column, code, f"is not a number.{advice}")
            numerals[code] = numeral
    _check_unit(table, column, numerals, spelling)
    mark = _decimal_mark(table, column, numerals, context, spelling)
    values = np.full(len(cells), np.nan)
    values[list(numerals)] = [numeral.value(mark) for numeral in numerals.values()]
    return values[codes]


def _check_unit(
    table: Table, column: Column, numerals: Mapping[int, Numeral], spelling: Spelling
) -> None:
    for code, numeral in numerals.items():
        if numeral.unit and numeral.unit != spelling.setdefault("unit", numeral.unit):
            raise table.refusal(column, code, f"is not in {spelling['unit']}, the column's unit.")
    if any(numeral.unit == "%" for numeral in numerals.values()):
        cells = column.distinct[1]
        for code, numeral in numerals.items():
            if not numeral.unit and numeral.value(None) and isinstance(cells[code], str):
                raise table.refusal(column, code, "has no % sign, and other cells have.")


def _decimal_mark(
    table: Table,
    column: Column,
    numerals: Mapping[int, Numeral],
    context: Context,
    spelling: Spelling,
) -> str | None:
    cells = column.distinct[1]
    proofs = {n.mark: code for code, n in reversed(list(numerals.items())) if n.mark}
    open_ = next((code for code, n in numerals.items() if not n.mark and n.point != n.comma), None)
    proven = next(iter(proofs)) if len(proofs) == 1 else None
    mark: str | None
    if open_ is None:
        # Each cell speaks for itself, as when 1.5 and 2,5 were typed into one column.
        mark = next(iter(proofs), None)
    elif not (mark := context.options.decimal or proven):
        dotted = "," not in cells[open_]
        if not proofs and table.decimal != "both":
            plain = "." if dotted and table.separator == "," else None
            mark = table.decimal or plain or spelling.get("decimal")
        if mark is None and dotted and not proofs:
            return "."
        guessed = mark is None or (dotted and mark == ",")
        if mark is None and not proofs and table.decimal is None:
            # A spreadsheet separates by semicolons exactly where the comma is its decimal mark.
            mark = {",": ".", ";": ","}.get(table.separator or "")
        shown = f"{table.where(column.first_row(open_), column) if guessed else ''}: "
        shown += quoted(cells[open_])
        if mark is None:
            readings = f"{numerals[open_].point:g} or {numerals[open_].comma:g}"
            fix = (
                "Write it plainly." if context.trained else "Set `decimal` to . or , to say which."
            )
            raise _UnsettledError(f"{shown} could be {readings}. {fix}", code="ambiguous")
        if guessed:
            fix = "" if context.trained else " If that is wrong, set `decimal`."
            context.warn(f"{shown} was read as {numerals[open_].value(mark):g}.{fix}")
    if (mark and any("," in cell for cell in cells if isinstance(cell, str))) or mark == ",":
        spelling.setdefault("decimal", mark)
    return mark


def _dates(table: Table, column: Column, context: Context, spelling: Spelling) -> Floats:
    codes, cells = table.distinct(column)
    moments, order, open_ = {}, context.options.date_order, None
    for code, cell in enumerate(cells):
        if lacks_number(cell):
            continue
        if (moment := parse_moment(cell)) is None:
            raise table.refusal(column, code, "is not a date. Write it as 2024-12-31.")
        if moment.order and order and moment.order != order:
            problem = f"does not have the {_ORDERS[order]} first, as this column's dates do."
            raise table.refusal(column, code, problem)
        if open_ is None and not moment.order and moment.dmy != moment.mdy:
            open_ = code
        moments[code], order = moment, order or moment.order  # type: ignore[assignment]
    settled: str | None = order
    if open_ is not None and settled is None:
        settled = table.date_order if table.date_order in _ORDERS else spelling.get("date_order")
        if settled is None:
            fix = (
                "Write it as 2024-12-31." if context.trained else "Set `date_order` to dmy or mdy."
            )
            where = table.where(column.first_row(open_), column)
            raise _UnsettledError(
                f"{where}: {quoted(cells[open_])} could have the day or the month first. {fix}",
                code="ambiguous",
            )
    if settled:
        spelling.setdefault("date_order", settled)
    values = np.full(len(cells), np.nan)
    values[list(moments)] = [moment.value(settled) for moment in moments.values()]
    return values[codes]
