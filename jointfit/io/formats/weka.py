"""Weka's ARFF, dense or sparse."""

import re
from datetime import datetime
from typing import Any

import arff
import numpy as np
from scipy import sparse

from jointfit.data.frame import name_key
from jointfit.errors import InputError
from jointfit.io.cells import lacks_number
from jointfit.io.column import Column
from jointfit.io.context import DEFAULT_LABELS, POSITIONS, Context, positions
from jointfit.io.options import Source
from jointfit.io.table import Table
from jointfit.wording import quoted

_QUOTED = "|".join(rf"{mark}(?:\\.|[^{mark}\\])*{mark}" for mark in "'\"")
_VALUE = re.compile(rf"{_QUOTED}|[^\s,]+")
#: The % that ends a value such as 7% starts no comment.
_UNCOMMENTED = re.compile(rf"(?:{_QUOTED}|(?<=\d)%(?=,|$)|[^%])*")
_ATTRIBUTE = re.compile(rf"@attribute\s+({_QUOTED}|[^\s{{]+)\s*(\w*)\s*(.*)", re.I)
_WEIGHT = re.compile(r"[,\s]\s*\{\s*([^\s{}]+)\s*\}$")
#: The letters of Java's date patterns, for `strptime`.
_DATE_FIELDS = {"yy": "%y", "y": "%Y", "MMMM": "%B", "MMM": "%b", "M": "%m", "d": "%d", "D": "%j"}
_DATE_FIELDS |= {"H": "%H", "h": "%I", "m": "%M", "s": "%S", "S": "%f", "a": "%p", "z": "%Z"}
_DATE_FIELDS |= {"Z": "%z", "X": "%z", "EEEE": "%A", "E": "%a", "k": "%H"}
#: Three parts or more, one of them a year of four digits.
_FULL_DATE = re.compile(r"(?=.*\b\d{4}\b)\w+\W+\w+\W+\w")
#: Weka puts a year of two digits at most 20 years ahead. A limit that moved would change a model.
_LATEST_SHORT_YEAR = 2046


def read_arff(source: Source, context: Context) -> list[Table]:
    lines = [line.strip() for line in source.path.read_text(encoding="utf-8").split("\n")]
    lines = [_UNCOMMENTED.findall(line)[0].strip() if "%" in line else line for line in lines]
    top = next((i for i, line in enumerate(lines) if line.lower().startswith("@data")), 0)
    patterns = _plain_header(lines, top)
    places = [i + 1 for i in range(top + 1, len(lines)) if lines[i]]
    weights = [_plain_row(lines, place - 1, len(patterns)) for place in places]
    is_sparse = all(lines[place - 1].startswith("{") for place in places)
    try:
        read = arff.load(lines, return_type=arff.LOD if is_sparse else arff.DENSE)
    except arff.ArffException as error:
        problem = re.sub(r"(?<!^)(?=[A-Z])", " ", type(error).__name__).lower()
        raise InputError(
            f"{source.name}, line {error.line} is not valid ARFF: {problem}."
        ) from None
    attributes, rows = read["attributes"], read["data"]
    if not rows:
        return []
    table = Table(file=source.name, n_rows=len(rows), locate=lambda row: f"line {places[row]}")
    if any(weights):
        table.roles["weight"] = Column("row weight", [weight or 1 for weight in weights])
    if is_sparse:
        _fill_sparse(table, attributes, rows, context)
    else:
        declared = zip(attributes, zip(*rows, strict=True), strict=True)
        table.columns = [_column(name, kind, list(cells)) for (name, kind), cells in declared]
    dated = {
        name: pattern for (name, _), pattern in zip(attributes, patterns, strict=True) if pattern
    }
    for column in table.columns:
        if column.name in dated and context.expected.reading.get("arff_patterns", True):
            column.cells = _dates(table, column, dated[column.name])
    keys = [column.key for column in table.columns]
    if (
        "class" in keys
        and not context.states("label_columns")
        and not set(keys) & set(DEFAULT_LABELS)
    ):
        table.labels = [table.columns.pop(keys.index("class"))]
    return [table]


def _plain_header(lines: list[str], top: int) -> list[str]:
    """Rewrite the header as liac-arff takes it. Returns each attribute's date pattern, or "".

    The library has no dates, and cuts an integer's fraction off where Weka keeps it.
    """
    patterns = []
    for i, line in enumerate(lines[:top]):
        if line.lower().startswith("@relation"):
            lines[i] = "@relation data"
        elif found := _ATTRIBUTE.fullmatch(line):
            name, kind, rest = found[1], found[2].lower(), found[3]
            patterns.append(_strptime_format(rest) if kind == "date" else "")
            if not kind and "," not in rest:
                rest = "{" + ",".join(_VALUE.findall(rest.strip("{}"))) + "}"
            kind = {"date": "string", "integer": "numeric"}.get(kind, kind)
            lines[i] = f"@attribute {name} {kind or rest}"
    return patterns


def _plain_row(lines: list[str], i: int, width: int) -> str | None:
    """Rewrite a row with commas between its values, and return the weight that follows them."""
    line = lines[i]
    if weight := _WEIGHT.search(line) if line.endswith("}") else None:
        line = line[: weight.start()].rstrip(", \t")
    if line.startswith("{"):
        line = line.replace("\t", " ")
    elif (" " in line or "\t" in line) and len(values := _VALUE.findall(line)) == width:
        line = ",".join(values)
    lines[i] = line
    return weight[1] if weight else None


def _strptime_format(pattern: str) -> str:
    def field(found: re.Match[str]) -> str:
        return found[1] or _DATE_FIELDS.get(found[0]) or _DATE_FIELDS.get(found[2], found[0])

    if pattern[:1] in ("'", '"'):
        pattern = pattern[1:-1].replace("\\'", "'")
    return re.sub(r"'([^']+)'|([A-Za-z])\2*", field, pattern)


def _dates(table: Table, column: Column, form: str) -> list[Any]:
    """A full date that does not follow the pattern is left for the usual rules."""
    cells = list(column.cells)
    for row, cell in enumerate(cells):
        try:
            moment = datetime.strptime(cell or "", form)
        except (ValueError, re.error):
            if lacks_number(cell) or _FULL_DATE.match(cell):
                continue
            problem = "could not be read by its date pattern. Write it as 2024-12-31."
            raise InputError(f"{table.where(row, column)}: {quoted(cell)} {problem}") from None
        early = "%y" in form and moment.year > _LATEST_SHORT_YEAR
        cells[row] = moment.replace(year=moment.year - 100 * early)
    return cells


def _column(name: str, kind: Any, cells: list[Any]) -> Column:
    return Column(name, cells, "category" if isinstance(kind, list) else None)


def _fill_sparse(table: Table, attributes: list[Any], rows: list[Any], context: Context) -> None:
    """An omitted value is zero, or a nominal attribute's first."""
    named = {*context.expected_keys - context.expected.kinds.keys(), "class"}
    numbered = {
        j for key in named if POSITIONS.fullmatch(key) for j in positions(key, len(attributes))
    }
    places: dict[int, int] = {}
    for j, (name, kind) in enumerate(attributes):
        plain = kind in ("NUMERIC", "REAL", ["0", "1"])
        if plain and name_key(name) not in named and j not in numbered:
            places[j] = len(places)
        else:
            context.unpack(len(rows), table.file)
            zero = kind[0] if isinstance(kind, list) else None if kind == "STRING" else 0.0
            table.columns.append(_column(name, kind, [row.get(j, zero) for row in rows]))
            table.numbered[j] = table.columns[-1]
    cells = [
        (i, places[j], np.nan if value is None else float(value))
        for i, row in enumerate(rows)
        for j, value in row.items()
        if j in places
    ]
    i, j_, values = np.array(cells).reshape(-1, 3).T
    if np.isinf(values).any():
        raise InputError(
            f"{table.where(int(i[np.argmax(np.isinf(values))]))}: a value is infinite."
        )
    where = i.astype(np.int64), j_.astype(np.int64)
    table.matrix = sparse.csr_array((values, where), (len(rows), len(places)))
    table.matrix_names = [attributes[j][0] for j in places]
