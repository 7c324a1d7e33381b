"""Excel and OpenDocument workbooks."""

import re
import zipfile
from datetime import timedelta
from functools import reduce
from typing import Any

from python_calamine import CalamineSheet, CalamineWorkbook, SheetTypeEnum, SheetVisibleEnum

from jointfit.data.frame import name_key
from jointfit.errors import InputError
from jointfit.io.cells import is_blank
from jointfit.io.context import Context
from jointfit.io.formats import grid
from jointfit.io.options import Source
from jointfit.io.table import Table
from jointfit.wording import listed, quoted

_FILLED_CELL = re.compile(rb'<(?:\w+:)?c [^<>]*?\br="([A-Z]{1,3})(\d{1,9})"[^<>]*(?<!/)>')
#: A formula's cell, its other attributes, and its stored result if it has one.
_FORMULA = re.compile(
    rb'<c r="(\w+)"([^<>]*)><f\b[^<>]*(?:/>|>[^<]*</f>)(?:<v>([^<]*)</v>|<v ?/>)?</c>'
)


def read_workbook(source: Source, context: Context) -> list[Table]:
    uncomputed = _scan(source, context)
    with source.path.open("rb") as file:
        book = CalamineWorkbook.from_filelike(file)
    sheets = [sheet for sheet in book.sheets_metadata if sheet.typ == SheetTypeEnum.WorkSheet]
    names = [sheet.name for sheet in sheets if sheet.visible == SheetVisibleEnum.Visible]
    if chosen := context.options.sheets:
        known = {name_key(sheet.name): sheet.name for sheet in sheets}
        if absent := [name for name in chosen if name_key(name) not in known]:
            raise InputError(
                f"`sheets` names {listed(absent, 'sheet')}, and {source.name} has "
                f"{listed(list(known.values()), 'sheet')}."
            )
        names = list(dict.fromkeys(known[name_key(name)] for name in chosen))
    for k, sheet in enumerate(sheets, 1):
        if sheet.name in names and (cell := uncomputed.get(f"xl/worksheets/sheet{k}.xml")):
            raise InputError(
                f"{source.name}, sheet {quoted(sheet.name)}, cell {cell} has a formula whose "
                "result was never computed. Open the file in a spreadsheet program, and save it."
            )
    read = {name: _table(book.get_sheet_by_name(name), source, context) for name in names}
    tables = {name: table for name, table in read.items() if table.n_rows}
    tasks = set(map(name_key, context.expected.tasks))
    for name, table in tables.items():
        if len(tables) > 1 or name_key(name) in tasks:
            table.name, table.optional = name, not chosen
    return list(tables.values())


def _scan(source: Source, context: Context) -> dict[str, str]:
    """Check the sheets' sizes, and find in each one's file the first formula without a result.

    A sheet is read as one rectangle, so a single far cell can call for any memory.
    """
    uncomputed: dict[str, str] = {}
    if not zipfile.is_zipfile(source.path):
        return uncomputed
    with zipfile.ZipFile(source.path) as archive:
        files = archive.namelist()
        stale = "xl/workbook.xml" in files and b'fullCalcOnLoad="1"' in archive.read(
            "xl/workbook.xml"
        )
        for name in filter(re.compile(r"xl/worksheets/.*\.xml").fullmatch, files):
            width = height = 0
            results: dict[bytes, bytes] = {}
            with archive.open(name) as sheet:
                while chunk := sheet.read(2**24):
                    if cells := _FILLED_CELL.findall(chunk):
                        letters = max({column for column, _ in cells}, key=lambda c: (len(c), c))
                        width = max(width, reduce(lambda n, c: 26 * n + c - 64, letters, 0))
                        height = max(height, int(cells[-1][1]))
                    for cell, attributes, result in _FORMULA.findall(chunk):
                        results.setdefault(result or b"text" * (b'"str"' in attributes), cell)
            context.unpack(8 * width * height, source.name)
            # openpyxl stores no result. XlsxWriter stores 0, and asks for all to be computed.
            if cell := results.get(b"") or (stale and len(results) == 1 and results.get(b"0")):
                uncomputed[name] = cell.decode()
    return uncomputed


def _table(sheet: CalamineSheet, source: Source, context: Context) -> Table:
    file, (top, left) = f"{source.name}, sheet {quoted(sheet.name)}", sheet.start or (0, 0)
    rows: list[list[Any]] = sheet.to_python()
    # A cell that is merged downwards, such as a task's name, stands for each of its rows.
    for (first, j), (last, end) in sheet.merged_cell_ranges or ():
        if j == end and 0 <= first - top < len(rows) and 0 <= j - left < len(rows[0]):
            for row in rows[first - top + 1 : last - top + 1]:
                row[j - left] = rows[first - top][j - left]
    start, names = grid.find_header(rows[: grid.HEAD], context)
    grid.warn_of_title(rows[: start - 1] if names else [], file, context)
    cells = [list(map(_plain, column)) for column in zip(*rows[start:], strict=True)]
    while cells and not (names and names[0]) and all(map(is_blank, cells[0])):
        cells, names = cells[1:], names and names[1:]
    table = grid.table_of(names, cells, file=file, locate=lambda i: f"row {top + start + i + 1}")
    return grid.trimmed(table, context)


def _plain(cell: Any) -> Any:
    if isinstance(cell, timedelta):
        return cell.total_seconds() / 3600
    return None if cell == "" else cell
