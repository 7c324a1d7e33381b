"""Finding the table in a sheet or a CSV file: below its title, above its totals and notes."""

import re
from collections import Counter
from collections.abc import Sequence
from dataclasses import replace
from typing import Any

import numpy as np
import pyarrow.compute as pc

from jointfit.data.frame import name_key
from jointfit.io.arrow_column import column_of
from jointfit.io.cells import cell_name, cell_numeral, is_blank, lacks_number
from jointfit.io.column import Column
from jointfit.io.context import Context
from jointfit.io.dates import parse_moment
from jointfit.io.table import Table
from jointfit.types import Ints
from jointfit.wording import quoted

Row = Sequence[Any]

#: The rows in which the header is looked for.
HEAD = 100
#: Survey tools and data loggers write up to so many rows between the header and the data.
_MOST_DESCRIBING = 3
#: In a row of units, these stand for none.
_DASHES = ("-", "--", "–", "—", "[-]", "(-)")

_SUM = (
    r"((grand |sub-?)?totals?|sum|summe|gesamt\w*|insgesamt|totaal|totale|total général|合計|合计)"
)
_TOTAL = re.compile(rf"({_SUM}( .{{,30}})?|.{{,40}} total) ?:?", re.I)
_SUMMARY = re.compile(r"(average|avg|mean|median|all|overall|count|min|max|mittelwert) ?:?", re.I)
#: Of a column that sums up others.
SUMMARY_NAME = re.compile(f"{_TOTAL.pattern}|{_SUMMARY.pattern}", re.I)
_NOTE = re.compile(r"\S+\s+\S|[#*(©`]|.*:|-{3}|end$|eof$", re.I | re.S)


def find_header(rows: Sequence[Row], context: Context) -> tuple[int, list[str] | None]:
    """The first row below the header, and the header's names if there is one."""
    filled = [sum(not is_blank(cell) for cell in row) for row in rows]
    if not any(filled):
        return len(rows), None
    usual = Counter(count for count in filled if count > 1).most_common(1)
    width = usual[0][0] if usual else 1
    wide = [i for i, count in enumerate(filled) if count >= max(min(2, width), 0.6 * width)]
    if (above := wide[0] - 1) >= 0 and filled[above]:
        # A header may be narrow: one name beside an unnamed index, or above ragged rows.
        indexed = width == 2 and is_blank(rows[above][0])
        if indexed or (filled[above] > 1 and expected_names(rows[above], context)):
            wide.insert(0, above)
    if context.keep_header:
        return wide[0], None
    scores = [expected_names(rows[i], context) for i in wide]
    best = max(range(len(wide)), key=lambda k: (scores[k], filled[wide[k]] * (scores[k] > 0)))
    at = wide[best]
    first = next((i for i in wide if not cell_name(rows[i][0]).startswith("#")), wide[0])
    # A cell that says y is no header if rows of numbers come before it, or others below say y.
    if (
        not scores[best]
        or (at > first and _is_data(rows[at], rows[first:], context))
        or (width > 2 and 2 * _recurring(rows[at], rows[at:]) > filled[at])
    ):
        at, scores[best] = first, 0
    names = [cell_name(cell) for cell in rows[at]]
    names[0] = names[0].removeprefix("#").strip() or names[0]
    if scores[best] or not _is_headless(rows[at], [rows[i] for i in wide if i > at], context):
        below = " ".join(cell_name(cell) for row in rows[at + 1 : at + 2] for cell in row)
        ruled = width > 1 and "---" in below and not below.strip("-+:| ")
        return at + 1 + ruled, names
    # The first rows may have many gaps, and still be data.
    while at and len(rows[at - 1]) == len(rows[at]) and any(map(_is_number, rows[at - 1])):
        at -= 1
    return at, None


def expected_names(row: Row, context: Context) -> int:
    """How many names in the row are those of columns that are looked for."""
    keys = {name_key(cell_name(cell).removeprefix("#")) for cell in row} & context.expected_keys
    numbers = {key for key in keys if key.lstrip("-").isdecimal()}
    if not context.predicting and not context.expected.kinds:
        # A number in an option is a position, unless there are not that many columns.
        return len(keys) - sum(int(key[:9]) <= len(row) for key in numbers)
    named = "width" not in context.expected.reading and keys >= context.expected.kinds.keys()
    return len(keys - numbers) + named * len(numbers & context.expected.kinds.keys())


def is_note(row: Row) -> bool:
    cells = [cell for cell in row if not is_blank(cell)]
    return len(cells) == 1 and isinstance(cells[0], str) and bool(_NOTE.match(cells[0].strip()))


def table_of(names: list[str] | None, cells: Sequence[Any], **fields: Any) -> Table:
    """From a header, if there is one, and each column's cells. `fields` are a `Table`'s."""
    padded = [*(names or ()), *[""] * len(cells)]
    columns = [column_of(name, values) for name, values in zip(padded, cells, strict=False)]
    if names is None:
        while columns and columns[-1].blank().all():
            columns.pop()
        columns = [replace(column, name=str(j + 1)) for j, column in enumerate(columns)]
    n_rows, width = len(columns[0]) if columns else 0, len(columns) * (names is None)
    return Table(n_rows=n_rows, columns=columns, width=width, **fields)


def trimmed(table: Table, context: Context) -> Table:
    """Without empty rows, a row of units, repeats of the header, totals and closing notes."""
    keep = np.ones(table.n_rows, dtype=bool)
    if not table.n_rows:
        return table
    # In a CSV file of one column, an empty line is no row and "" is a missing value.
    if len(table.columns) > 1 or table.separator is None:
        keep[blank := _blank_rows(table)] = False
        if len(blank) and context.predicting:
            warn_of_empty_rows(table.where(int(blank[0])), len(blank), context)
    for row in _describing_rows(table, int(np.argmax(keep)), context) if keep.sum() > 1 else ():
        keep[row] = False
        context.warn(f"{table.where(row)} describes the columns, and was left out.")
    texts = [column for column in table.columns[:4] if column.is_text]
    if texts and len(table.columns) > 1 and not table.positional:
        for i in _matching(texts[0], re.escape(texts[0].name)).tolist():
            named = zip(table.columns, _row(table, i), strict=True)
            keep[i] &= not all(cell_name(cell) == column.name for column, cell in named)
    for column in texts:
        for i in _matching(column, "(.* |sub-?)total").tolist()[:10_000]:
            word = cell_name(column.cell(i)).casefold()
            above = cell_name(column.cell(max(i - 1, 0))).casefold()
            if word.startswith(("subtotal", "sub-total")) or word == f"{above} total":
                keep[i] = False
                context.warn(f"{table.where(i)} is a subtotal, and was left out.")
    rows = np.flatnonzero(keep)
    while len(rows) > 2 and len(table.columns) > 1 and (what := _footer(table, rows, context)):
        context.warn(f"{table.where(int(rows[-1]))} is {what}, and was left out.")
        rows = rows[:-1]
    return table if len(rows) == table.n_rows else table.take(rows)


def warn_of_empty_rows(first: str, count: int, context: Context) -> None:
    more = f" So were {count - 1:,} more." if count > 1 else ""
    context.warn(f"{first} is empty, and was left out: it has no answer.{more}")


def warn_of_title(rows: Sequence[Row], file: str, context: Context) -> None:
    """A title is passed over in silence. Rows that could be data are not."""
    if above := [row for row in rows if sum(_is_number(cell) for cell in row) > 1]:
        context.warn(f"{file}: rows above the header, from {quoted(above[0][0])}, were left out.")


def _is_number(cell: Any) -> bool:
    return any(map(str.isdigit, cell_name(cell))) and cell_numeral(cell) is not None


def _is_data(row: Row, rows: Sequence[Row], context: Context) -> bool:
    hits = [j for j, c in enumerate(row) if name_key(cell_name(c)) in context.expected_keys]
    others = (other for other in rows if list(other) != list(row))
    repeated = any(all(other[j : j + 1] == row[j : j + 1] for j in hits) for other in others)
    return len(hits) < 2 and (repeated or any(map(_is_number, row)))


def _recurring(row: Row, rows: Sequence[Row]) -> int:
    """How many of the row's cells come again in their columns, other than in a repeat of it."""
    others = [other for other in rows if len(other) == len(row) and list(other) != list(row)]
    columns = zip(row, *others, strict=True)
    return sum(not is_blank(cell) and cell in rest for cell, *rest in columns)


def _is_numbering(row: Row, below: Sequence[Row]) -> bool:
    """pandas calls unnamed columns 0, 1 and so on. Just two could as well be data."""
    names = [name for cell in row if (name := cell_name(cell))]
    if names != [str(j) for j in range(len(names))]:
        return False
    if len(names) > 2 or (is_blank(row[0]) and len(row) == len(names) + 1):
        return True
    fractions = ("." in str(cell) for other in below for cell in other)
    return len(names) == 2 and bool(below) and all(fractions)


def _is_headless(row: Row, below: Sequence[Row], context: Context) -> bool:
    """A header has words where the rows below have numbers, and is not among their words."""
    if _is_numbering(row, below):
        return False
    numeric = [_is_number(cell) for cell in row]
    if len(row) == 1:
        return numeric[0]
    for j, cell in enumerate(row):
        column = [other[j] for other in below[:10] if j < len(other) and not is_blank(other[j])]
        if not numeric[j] and not lacks_number(cell) and any(map(_is_number, column)):
            return False
    if "width" in context.expected.reading:
        return True
    return any(numeric) or _recurring(row, below) > 0


def _row(table: Table, i: int) -> list[Any]:
    return [column.cell(i) for column in table.columns]


def _describing_rows(table: Table, first: int, context: Context) -> range:
    """The rows from `first` on that give the columns' titles, units or types, if any do."""
    for end in range(first + 1, first + 1 + _MOST_DESCRIBING):
        if all(_gives_units(table, i, end, context) for i in range(first, end)):
            return range(first, end)
    return range(0)


def _gives_units(table: Table, i: int, start: int, context: Context) -> bool:
    """Whether row i has words, such as `km` or `float`, above the numbers in rows from `start`."""
    if table.positional or len(table.columns) < 2 or table.n_rows <= start:
        return False
    units = names = dashes = blank_keys = 0
    for column in table.columns:
        if is_blank(cell := column.cell(i)) or cell in _DASHES:
            blank_keys += column.key in context.task_keys
            dashes += not is_blank(cell)
            continue
        if not isinstance(cell, str) or _is_number(cell) or parse_moment(cell):
            return False
        below = [value for value in column.head(20, start) if not lacks_number(value)]
        if below and all(_is_number(value) or parse_moment(value) for value in below):
            units += not lacks_number(cell)
        elif cell in below or cell in context.expected.tasks:
            return False
        else:
            names += not lacks_number(cell)
    # One word among numbers, in a row that is otherwise like the rest, is a mistyped cell.
    if units == 0:
        return bool(dashes and blank_keys and not names)
    return units > 1 or names <= blank_keys * (not context.predicting)


def _blank_rows(table: Table) -> Ints:
    rows = np.flatnonzero(table.columns[0].blank())
    for column in table.columns[1:]:
        if not len(rows):
            break
        rows = rows[column.take(rows).blank()]
    return rows


def _matching(column: Column, pattern: str) -> Ints:
    if not isinstance(column.cells, list) and pattern.isascii() and pattern.isprintable():
        found = pc.match_substring_regex(column.cells, f"^(?:{pattern})$", ignore_case=True)
        return np.flatnonzero(found.fill_null(False).to_numpy(zero_copy_only=False))
    codes, cells = column.distinct
    match = re.compile(pattern, re.I).fullmatch
    return np.flatnonzero(np.array([isinstance(c, str) and bool(match(c)) for c in cells])[codes])


def _footer(table: Table, rows: Ints, context: Context) -> str | None:
    """What the last of `rows` is, if it is not data."""
    row = _row(table, int(rows[-1]))
    first = next(j for j, cell in enumerate(row) if not is_blank(cell))
    column, word = table.columns[first], cell_name(row[first])
    total, summary = _TOTAL.fullmatch(word), _SUMMARY.fullmatch(word)
    note, gaps = first == 0 and len(row) > 2 and is_note(row), any(map(is_blank, row))
    if isinstance(row[first], str) and (total or summary or note):
        codes = column.distinct[0]
        known = word in context.expected.tasks
        if known or (codes[rows] == codes[rows[-1]]).sum() > 1:
            return None
        if note and not (context.predicting and column.key in context.expected.kinds):
            return "a note"
        sure = not context.predicting or column.key not in context.expected.kinds
        if (re.fullmatch(_SUM + " ?:?", word, re.I) and sure) or (gaps and first == 0 and sure):
            return "a totals row"
        return "a totals row" if _adds_up(table, rows, row, mean=True) else None
    words = [j for j, cell in enumerate(row) if cell_name(cell) and not _is_number(cell)]
    if is_blank(row[0]) and not words and _adds_up(table, rows, row, mean=False) > (len(rows) < 6):
        return "a totals row"
    return None


def _adds_up(table: Table, rows: Ints, row: Row, mean: bool) -> int:
    """In how many of its first numbers the row is the sum, or the mean, of the rows above."""
    count, numbers = 0, [c for c, v in zip(table.columns, row, strict=True) if _is_number(v)]
    for column in numbers[:5]:
        codes, cells = column.distinct
        numerals = [cell_numeral(value) for value in cells]
        values = np.array([n.value(table.decimal) if n else np.nan for n in numerals])[codes[rows]]
        above, last = values[:-1][~np.isnan(values[:-1])], values[-1]
        if len(np.unique(above)) > 1 and abs(last) > 0:
            summed = np.isclose(above.sum(), last, rtol=1e-3) and last not in above
            count += bool(summed or (mean and np.isclose(above.mean(), last, rtol=1e-3)))
    return count
