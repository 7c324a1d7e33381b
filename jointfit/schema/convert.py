"""The one parser of columns: cells as numbers, booleans, dates or strings.

What 1,234 or 01/02/2024 means is settled by the user's option, then the column's other cells, then
the file's other columns, then the same column elsewhere: in other files, or in training.
What a column proves is kept as its `ColumnFormat`.
"""

import math
from collections import Counter
from collections.abc import Callable, Mapping, Sequence
from typing import Any

import numpy as np

from jointfit.data.frame import name_key
from jointfit.data.reading import ColumnFormat
from jointfit.errors import InputError
from jointfit.io.cells import cell_name, cell_numeral, cell_text, lacks_number
from jointfit.io.column import Column
from jointfit.io.context import Context
from jointfit.io.date_numbers import as_date_cell
from jointfit.io.dates import parse_moments
from jointfit.io.numerals import Numeral
from jointfit.io.table import Table
from jointfit.types import Array, Floats

#: One column, in each of the tables that have it.
Pieces = Sequence[tuple[Table, Column]]

_ORDERS = {"dmy": "day", "mdy": "month"}


class _UnsettledError(InputError):
    """A cell with two readings, which another file may yet decide between."""


def convert(
    pieces: Pieces,
    kind: str,
    context: Context,
    advice: str = "",
) -> tuple[list[Floats], ColumnFormat]:
    """Each piece's values, and the column's format, starting from the one it had in training.

    The `kind` "time" is a date that may also be written as a number, such as 201904.
    """
    written = context.expected.format_of(pieces[0][1].name)
    if kind in ("date", "time") and len(pieces) > 1 and not context.expected.tasks:
        cells = {cell for table, column in pieces for cell in table.distinct(column)[1]}
        parse_moments(list(cells), pieces[0][1].name, written)
    done: list[Any] = []
    for piece in pieces:
        unit = written.get("unit")
        try:
            done.append(numbers(*piece, kind, context, written, advice))
        except _UnsettledError:
            done.append(None)
        if unit is None and written.get("unit") == "%":
            done[:-1] = [None] * (len(done) - 1)  # The earlier pieces had no % sign.
    for k in [k for k, values in enumerate(done) if values is None]:
        done[k] = numbers(*pieces[k], kind, context, written, advice)
    return done, written


def numbers(
    table: Table,
    column: Column,
    kind: str,
    context: Context,
    written: ColumnFormat,
    advice: str = "",
) -> Floats:
    """One piece's values. What its cells prove is added to `written`."""
    if kind in ("date", "time"):
        return _dates(table, column, context, written, kind == "time")
    values = _quantities(table, column, context, written, advice)
    if kind == "boolean" and (stray := (values != 0) & (np.abs(values - 1) > 0)).any():
        raise InputError(table.fault(column, stray, "is not true or false."))
    return values if column.absent is None else np.where(column.absent, 0, values)


def strings(
    pieces: Pieces, kind: str, read: Callable[[Any], str | None] = cell_text
) -> tuple[list[Array], list[str]]:
    """Each piece's codes, -1 where it has no value, and the values. Categories ignore case."""
    places: dict[str, int] = {}
    values: list[str] = []
    coded = []
    for table, column in pieces:
        codes, cells = table.distinct(column)
        by_cell = []
        for text in map(read, cells):
            key = name_key(text) if text and kind == "category" else text
            by_cell.append(places.setdefault(key, len(values)) if key else -1)
            if text and by_cell[-1] == len(values):
                values.append(text)
        coded.append(_by_row(by_cell, codes, np.int32))
    return coded, values


def cell_counts(pieces: Pieces) -> Counter[Any]:
    counts: Counter[Any] = Counter()
    for table, column in pieces:
        codes, cells = table.distinct(column)
        for cell, count in zip(cells, np.bincount(codes).tolist(), strict=True):
            counts[cell_name(cell) if isinstance(cell, bool) else cell] += count
    return counts


def plain_floats(
    table: Table, column: Column, context: Context, written: ColumnFormat | None = None
) -> Floats | None:
    """The column's numbers, if they can be had without looking at each cell."""
    if not column.is_text or isinstance(column.cells, list):
        return column.floats()
    mark = context.options.decimal or table.decimal
    if mark is None and written and written.get("decimal") == ",":
        return None
    values = column.floats(mark)
    if values is not None and mark == "," and written is not None:
        written.setdefault("decimal", ",")
    return values


def _quantities(
    table: Table, column: Column, context: Context, written: ColumnFormat, advice: str
) -> Floats:
    plain = None if written.get("unit") == "%" else plain_floats(table, column, context, written)
    if plain is not None and not np.isinf(plain).any():
        return plain
    codes, cells = table.distinct(column)
    numerals: dict[int, Numeral] = {}
    for code, cell in enumerate(cells):
        if not lacks_number(cell):
            if (numeral := cell_numeral(cell)) is None:
                raise table.refusal(column, code, f"is not a number.{advice}")
            numerals[code] = numeral
    mark = _decimal_mark(table, column, numerals, context, written)
    values = [numerals[k].value(mark) if k in numerals else np.nan for k in range(len(cells))]
    _check_unit(table, column, numerals, values, context, written)
    return _by_row(values, codes, np.float64)


def _check_unit(
    table: Table,
    column: Column,
    numerals: Mapping[int, Numeral],
    values: list[float],
    context: Context,
    written: ColumnFormat,
) -> None:
    """A column has one unit. Among percentages a bare 20 could be 20%, or 2,000%."""
    (codes, cells), known = column.distinct, "unit" in written
    with_unit = [code for code, numeral in numerals.items() if numeral.unit]
    for code in with_unit:
        if numerals[code].unit != written.setdefault("unit", numerals[code].unit):
            raise table.refusal(column, code, f"is not in {written['unit']}, the column's unit.")
    if written.get("unit") != "%":
        return
    if with_unit and context.expected.tasks and not known:
        problem = f"was read as {values[with_unit[0]]:g}, and the model's column had no % sign."
        context.warn(table.fault(column, codes == with_unit[0], problem))
    if any(abs(values[code]) > 1 for code in with_unit):
        written["range"] = "wide"
    if not (
        bare := [code for code, numeral in numerals.items() if not numeral.unit and values[code]]
    ):
        return
    if with_unit and (texts := [code for code in bare if isinstance(cells[code], str)]):
        raise table.refusal(column, texts[0], "has no % sign, and other cells have.")
    code = max(bare, key=lambda code: abs(values[code]))
    problem = f"has no % sign in a column of percentages, and so means {100 * values[code]:,.10g}%."
    if abs(values[code]) > 1 and "range" not in written:
        raise table.refusal(column, code, f"{problem} Add the sign, or write the fraction.")
    context.warn(table.fault(column, codes == code, problem))


def _decimal_mark(
    table: Table,
    column: Column,
    numerals: Mapping[int, Numeral],
    context: Context,
    written: ColumnFormat,
) -> str | None:
    codes, cells = column.distinct
    proofs = {n.mark: code for code, n in reversed(list(numerals.items())) if n.mark}
    unsettled = next(
        (code for code, n in numerals.items() if not n.mark and n.point != n.comma), None
    )
    proven = next(iter(proofs)) if len(proofs) == 1 else None
    mark: str | None
    if unsettled is None:
        # Each cell speaks for itself, as when 1.5 and 2,5 were typed into one column.
        mark = next(iter(proofs), None)
    elif not (mark := context.options.decimal or proven):
        dotted = "," not in cells[unsettled]
        if not proofs and table.decimal != "both":
            # Beside commas as separators a point is decimal, unless training had it otherwise.
            plain = "." if dotted and is_plain_csv(table.separator, context) else None
            mark = table.decimal or plain or written.get("decimal")
        if mark is None and dotted and not proofs:
            return "."
        guessed = mark is None or (dotted and mark == ",")
        if mark is None and not proofs and table.decimal is None:
            # A spreadsheet separates by semicolons exactly where the comma is its decimal mark.
            mark = {",": ".", ";": ","}.get(table.separator or "")
        if mark is None:
            fix = (
                "Write it plainly." if context.predicting else "Set `decimal` to . or , to choose."
            )
            problem = (
                f"could be {numerals[unsettled].point:g} or {numerals[unsettled].comma:g}. {fix}"
            )
            raise _UnsettledError(
                table.fault(column, codes == unsettled, problem), code="ambiguous"
            )
        if guessed:
            fix = "" if context.predicting else " If that is wrong, set `decimal`."
            problem = f"was read as {numerals[unsettled].value(mark):g}.{fix}"
            context.warn(table.fault(column, codes == unsettled, problem))
    if (mark and any("," in cell for cell in cells if isinstance(cell, str))) or mark == ",":
        written.setdefault("decimal", mark)
    return mark


def is_plain_csv(separator: str | None, context: Context) -> bool:
    """Whether a file is separated by commas, and is not written as a model's own were."""
    return separator == "," and context.expected.reading.get("separator") != ","


def _dates(
    table: Table, column: Column, context: Context, written: ColumnFormat, takes_numbers: bool
) -> Floats:
    codes, cells = table.distinct(column)
    if last_year := context.expected.reading.get("last_year"):
        written.setdefault("last_year", last_year)
    if "last_year" in written:  # A few later rows cannot show what 2024-03 counts.
        written.setdefault("period", "month")
    numerals = map(cell_numeral, cells) if takes_numbers else [None] * len(cells)
    dates = [
        as_date_cell(numeral.value(None), written.get("notation")) if numeral else cell
        for cell, numeral in zip(cells, numerals, strict=True)
    ]
    moments, order, unsettled = {}, context.options.date_order, None
    for code, moment in enumerate(parse_moments(dates, column.name, written)):
        if lacks_number(cells[code]):
            continue
        if moment is None:
            raise table.refusal(column, code, "is not a date. Write it as 2024-12-31.")
        if moment.order and order and moment.order != order:
            problem = f"does not have the {_ORDERS[order]} first, as this column's dates do."
            raise table.refusal(column, code, problem)
        if unsettled is None and not moment.order and moment.dmy != moment.mdy:
            unsettled = code
        moments[code], order = moment, order or moment.order  # type: ignore[assignment]
    settled: str | None = order
    if unsettled is not None and settled is None:
        settled = table.date_order if table.date_order in _ORDERS else written.get("date_order")
        if settled is None:
            fix = (
                "Write it as 2024-12-31" if context.predicting else "Set `date_order` to dmy or mdy"
            )
            problem = f"could have the day or the month first. {fix}."
            raise _UnsettledError(
                table.fault(column, codes == unsettled, problem), code="ambiguous"
            )
    if settled:
        written.setdefault("date_order", settled)
    if not all(math.isnan(moment.utc_offset) for moment in moments.values()):
        offsets = [moments[k].utc_offset if k in moments else np.nan for k in range(len(cells))]
        column.utc_offsets = _by_row(offsets, codes, np.float64)
        if zone := getattr(getattr(cells[min(moments)], "tzinfo", None), "key", None):
            written.setdefault("zones", {"": [zone]})
    values = [moments[k].value(settled) if k in moments else np.nan for k in range(len(cells))]
    return _by_row(values, codes, np.float64)


def _by_row(values: list[Any], codes: Array, dtype: type) -> Array:
    """From one value a distinct cell. Where every cell differs, they are already in row order."""
    distinct: Array = np.array(values, dtype)
    return distinct if len(values) == len(codes) else distinct[codes]
