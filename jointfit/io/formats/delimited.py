"""CSV, TSV and their kin.

Arrow reads a large, regular file. Python's reader takes the rest, as it keeps count of lines and
can be strict about quotes.
"""

import csv
import re
from collections import Counter
from collections.abc import Iterator
from contextlib import suppress
from functools import cache, partial
from itertools import chain, islice
from typing import Any

import pyarrow as pa
import pyarrow.compute as pc
from pyarrow import csv as arrow_csv

from jointfit.data.frame import name_key
from jointfit.errors import InputError
from jointfit.io.arrow_column import QUICK_MISSING, ArrowColumn
from jointfit.io.context import Context
from jointfit.io.formats import grid
from jointfit.io.numerals import TWO_WAYS
from jointfit.io.options import Source
from jointfit.io.table import Table

Record = tuple[int, list[str]]
Dialect = dict[str, Any]

#: In order of preference: a file of decimal commas splits evenly at its commas too.
_SEPARATORS = "\t;|,"
#: As the standard has it; with \" as MySQL and Spark write it; with quotes inside plain text.
_QUOTING: tuple[Dialect, ...] = ({"strict": True}, {"strict": True, "escapechar": "\\"}, {})
_DECLARED = re.compile(r'"?sep=(.|\\t)"?[,;\t]*', re.IGNORECASE)
_PLAIN = re.compile(r"[-+]?(0|[1-9]\d*|\d*\.\d+)([eE][-+]?\d+)?")
_LARGE = 2**20
_BATCH_CELLS = 2**20

csv.field_size_limit(2**26)


def read_delimited(source: Source, context: Context) -> list[Table]:
    with source.path.open(encoding="utf-8") as file:
        lines, size = list[str](), 0
        while len(lines) < 10 * grid.HEAD and (size < _LARGE or len(lines) < 5):
            if not (line := file.readline(csv.field_size_limit())):
                break
            lines.append(line)
            size += len(line)
            context.check("max_features", line.count(",") + line.count("\t"), source.name)
    declared = _DECLARED.fullmatch(lines[0].rstrip("\n")) if lines else None
    separator = declared[1].replace("\\t", "\t") if declared else _separator(lines, context)
    errors, padding = [], _padding(lines, separator, context)
    quoting = (*_QUOTING[:1], {"quoting": csv.QUOTE_NONE}) if separator == "\t" else _QUOTING
    for quotes in quoting:
        dialect = {"delimiter": separator, "skipinitialspace": True, "padding": padding, **quotes}
        try:
            return [grid.trimmed(_read(source, dialect, declared is not None, context), context)]
        except _QuoteError as error:
            errors.append(error)
        except InputError:
            if not errors:
                raise
    raise errors[0]


class _QuoteError(InputError):
    """Another way of quoting may yet read the file."""


def _separator(lines: list[str], context: Context) -> str:
    scores: dict[str, tuple[int, float, int]] = {}
    for separator in _SEPARATORS + " ":
        rows: list[list[str]] = []
        with suppress(csv.Error):
            stripped = (line.strip() for line in lines) if separator == " " else lines
            reader = csv.reader(stripped, delimiter=separator, skipinitialspace=True)
            rows += islice(filter(None, reader), grid.HEAD)
        widths = Counter(len(row) for row in rows if len(row) > 1).most_common(1)
        if not widths:
            continue
        width = widths[0][0]
        even = [row for row in rows if len(row) > 1 and abs(len(row) - width) <= 1]
        named = max(grid.expected_names(row, context) for row in rows if len(row) > 1)
        if separator == " " and (scores or widths[0][1] < len(rows) - 2):
            break
        if named or 2 * len(even) > len(rows):
            scores[separator] = (named, len(even) / len(rows), width if named else 0)
    best = max(scores, key=lambda separator: scores[separator], default=None)
    single = any(grid.expected_names([line.strip('"\n')], context) for line in lines[:1])
    # A header of one name: the commas below it are decimal marks, or prose.
    return "\x1f" if best is None or (single and not scores[best][0]) else best


def _padding(lines: list[str], separator: str, context: Context) -> str:
    """A spreadsheet that expects another separator pads each line with it, the header too."""
    named = (line for line in lines if grid.expected_names(re.split("[,;\t|]", line), context))
    last = next(named, "").rstrip(" \n")[-1:]
    kept = any(name.endswith(last) for name in context.expected.kinds)
    return last if last in (",", ";") and last != separator and not kept else ""


def _records(source: Source, dialect: Dialect, skip: int = 0) -> Iterator[Record]:
    """Each with the line that it starts on, after `skip` lines."""
    with source.path.open(encoding="utf-8") as file:
        # A lax reader closes a quote at the end of the file. With one more line, it shows.
        lines: Iterator[str] = chain(islice(file, skip, None), "\n")
        padding = (options := dict(dialect)).pop("padding")
        if dialect["delimiter"] == " ":
            lines = (f"{line.strip()}\n" for line in lines)
        elif padding:
            lines = (line.rstrip(f"{padding} \n") + "\n" for line in lines)
        reader = csv.reader(lines, **options)
        end = 0
        try:
            for row in reader:
                breaks = reader.line_num - end - 1
                if breaks and (not dialect.get("strict") or _swallows_rows(row, breaks, dialect)):
                    raise csv.Error
                if row:
                    yield skip + end + 1, row
                end = reader.line_num
        except csv.Error:
            raise _QuoteError(
                f"{source.name}, line {skip + end + 1}: a quoted value does not end properly. The "
                'file may be cut off. Write a quote inside a value as "".'
            ) from None


def _swallows_rows(row: list[str], breaks: int, dialect: Dialect) -> bool:
    """Whether two stray quotes in tab-separated text have made one row of several whole ones."""
    tabs = sum(cell.count("\t") for cell in row)
    return dialect["delimiter"] == "\t" and tabs == breaks * (len(row) - 1)


def _read(source: Source, dialect: Dialect, declared: bool, context: Context) -> Table:
    head, cells = [], 0
    for record in _records(source, dialect, int(declared)):
        head.append(record)
        if len(head) == grid.HEAD or ((cells := cells + len(record[1])) > 2**17 and len(head) > 4):
            break
    rows = [row for _, row in head]
    start, names = grid.find_header(rows, context)
    if start == len(rows):
        raise InputError(f"{source.name} has no rows of data.")
    grid.warn_of_title(rows[: start - 1] if names else [], source.name, context)
    above = [] if names or not context.predicting else head[:start]
    if gaps := [line for line, row in above if len(row) > 1 and not "".join(row).strip()]:
        grid.warn_of_empty_rows(f"{source.name}, line {gaps[0]}", len(gaps), context)
    body, skip = [row for row in rows[start:] if len(row) > 1] or rows[start:], head[start][0] - 1
    width = Counter(map(len, body)).most_common(1)[0][0]
    body, separator = [row for row in body if len(row) == width], dialect["delimiter"]
    if names is not None:
        with source.path.open("rb") as file:
            from_r = separator in " \t" and file.read(1) == b'"'
        names = _fitted(names, body, from_r)
    needed = max((j + 1 for j, name in enumerate(names or ()) if name), default=width)
    columns = None
    plain = dialect.get("strict") and "escapechar" not in dialect and separator != " "
    if plain and not dialect["padding"] and source.path.stat().st_size > _LARGE and width >= needed:
        columns = _by_arrow(source, separator, skip, names, body, context)
    lines: list[int] = []
    if columns is None:
        size = len(names) if names else width
        columns = _by_rows(source, _records(source, dialect, skip), needed, size, lines, context)

    n_rows = len(columns[0])

    @cache
    def has_a_row_a_line() -> bool:
        return _count_lines(source) == skip + n_rows

    def locate(row: int) -> str:
        if lines:
            return f"line {lines[row]}"
        if has_a_row_a_line():
            return f"line {skip + row + 1}"
        return f"line {next(islice(_records(source, dialect, skip), row, None))[0]}"

    if context.predicting and len(columns) == 1:
        # In a file of one column, an empty line may be a missing value.
        with source.path.open(encoding="utf-8") as text:
            empty = [i for i, line in enumerate(text, 1) if not line.strip() and i > skip]
        if empty and (last := int(locate(n_rows - 1).split()[1])) > empty[0]:
            places = [f"{source.name}, line {i}" for i in empty if i < last]
            grid.warn_of_empty_rows(places[0], len(places), context)
    return grid.table_of(names, columns, file=source.name, locate=locate, separator=separator)


def _count_lines(source: Source) -> int:
    count, text = 0, "\n"
    with source.path.open(encoding="utf-8") as file:
        for text in iter(partial(file.read, 2**20), ""):
            count += text.count("\n")
    return count + (not text.endswith("\n"))


def _fitted(names: list[str], rows: list[list[str]], from_r: bool) -> list[str]:
    """R's write.table gives its row names no place in the header."""
    firsts = [row[0] for row in rows]
    longer = len(rows[0]) == len(names) + 1 and any(row[-1].strip() for row in rows)
    counted = firsts[0] == "1" or not any(map(_PLAIN.fullmatch, firsts))
    distinct = len(set(firsts)) == len(firsts) and (counted or all(map(str.isdigit, firsts)))
    return ["", *names] if longer and distinct and (from_r or len(rows) > 2) else names


def _by_rows(
    source: Source,
    records: Iterator[Record],
    needed: int,
    width: int,
    lines: list[int],
    context: Context,
) -> list[Any]:
    batches, rows, notes = [], list[list[str]](), list[Record]()

    def problem(row: list[str]) -> str:
        hint = "The file may be cut off" if len(row) < needed else "Quote values with a separator"
        return f"has {len(row)} values, and the table has {needed} columns. {hint}."

    def ragged(line: int, row: list[str]) -> InputError:
        return InputError(f"{source.name}, line {line} {problem(row)}")

    def flush() -> None:
        batches.append([pa.array(cells, pa.string()) for cells in zip(*rows, strict=True)])
        rows.clear()

    for line, row in records:
        if len(row) != width:
            if not "".join(row).strip() and len(row) > 1:
                row = [""] * width
            elif not "".join(row).strip() or (len(row) < needed and row[0].startswith("#")):
                continue
            lone = len(row) < needed and (len(row) == 1 or ":" in row[0])
            if lone and context.ragged_lines is None and (notes or grid.is_note(row[:1])):
                notes.append((line, row))
                continue
            if len(row) < needed or "".join(row[width:]).strip():
                if context.ragged_lines is None:
                    raise ragged(line, row)
                context.ragged_lines.setdefault(source.name, {})[line] = f"The row {problem(row)}"
            row = row[:width] + [""] * (width - len(row))
        if notes and "".join(row).strip():
            raise ragged(*notes[0])
        rows.append(row)
        lines.append(line)
        if len(rows) * width > _BATCH_CELLS:
            flush()
    if not lines:
        raise ragged(*notes[0]) if notes else InputError(f"{source.name} has no rows of data.")
    if rows:
        flush()
    if notes:
        context.warn(f"{source.name}, line {notes[0][0]} is a note, and was left out.")
    return [pa.chunked_array(chunks) for chunks in zip(*batches, strict=True)]


def _by_arrow(
    source: Source,
    separator: str,
    skip: int,
    names: list[str] | None,
    sample: list[list[str]],
    context: Context,
) -> list[Any] | None:
    """None unless the file is regular. Columns that start as plain numbers are never text."""
    width = len(sample[0])
    keys = [name_key(name) for name in [*(names or ()), *[""] * width][:width]]
    spared = context.role_keys | {
        k for k, kind in context.expected.kinds.items() if kind != "number"
    }
    # Cells stay text unless they show that the decimal mark is a point.
    cells = [cell for row in sample for cell in row]
    dotted = [cell for cell in cells if "." in cell and _PLAIN.fullmatch(cell)]
    commas = context.options.decimal == "," or any("," in cell for cell in cells)
    commas |= bool(dotted) and all(map(TWO_WAYS.fullmatch, dotted))
    numeric = [
        not commas
        and key not in spared
        and str(j + 1) not in spared
        and all(row[j] in QUICK_MISSING or _PLAIN.fullmatch(row[j]) for row in sample)
        and any(row[j] not in QUICK_MISSING for row in sample)
        for j, key in enumerate(keys)
    ]
    gaps = [*QUICK_MISSING, *map(str, context.options.missing_values or ())]
    for typed in dict.fromkeys([tuple(numeric), (False,) * width]):
        types = {
            str(j): pa.float64() if is_number else pa.string() for j, is_number in enumerate(typed)
        }
        try:
            table = arrow_csv.read_csv(
                pa.OSFile(str(source.path)),
                arrow_csv.ReadOptions(
                    column_names=list(types), skip_rows=skip, block_size=max(2**20, 2**11 * width)
                ),
                arrow_csv.ParseOptions(delimiter=separator),
                arrow_csv.ConvertOptions(column_types=types, null_values=gaps),
            )
        except pa.ArrowInvalid as error:
            if "conversion error" in str(error):
                continue
            return None
        texts = (
            column for column, is_number in zip(table.columns, typed, strict=True) if not is_number
        )
        odd = any(_misquoted(chunk) for column in texts for chunk in column.chunks)
        beyond = table.columns[len(names) :] if names else ()
        odd = odd or not all(ArrowColumn("", cells).blank().all() for cells in beyond)
        return None if odd else table.columns
    return None


def _misquoted(cells: Any) -> bool:
    """Whether Arrow's lax quoting may have joined lines, or kept a quote that follows spaces."""
    joined = cells.buffers()[2].to_pybytes()
    if b"\n" in joined or b"\r" in joined:
        return True
    return b' "' in joined and bool(pc.any(pc.match_substring_regex(cells, '^ +"')).as_py())
