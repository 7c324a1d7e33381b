"""Weka's ARFF, dense or sparse."""

import re
from typing import Any

import arff
import numpy as np
from scipy import sparse

from jointfit.data.frame import name_key
from jointfit.errors import InputError
from jointfit.reading.options import Source
from jointfit.reading.tables import Column, Table
from jointfit.reading.tables.context import DEFAULT_LABELS, POSITIONS, Context
from jointfit.reading.tables.roles import positions

_NAME = r"""^(\s*@attribute\s+(?:'[^'\n]*'|"[^"\n]*"|\S+)\s+)"""
_DATE_PATTERN = re.compile(_NAME + r"""date\s+["']?(?-i:([dM]))""", re.I)
#: The library has no dates, and cuts an integer's fraction off where Weka keeps it.
_RETYPED = {
    re.compile(_NAME + r"date\b.*$", re.I | re.M): r"\1string",
    re.compile(_NAME + r"integer\b.*$", re.I | re.M): r"\1numeric",
    re.compile(r"^\s*(@relation|@attribute)\s+", re.I | re.M): r"\1 ",
}


def read_arff(source: Source, context: Context) -> list[Table]:
    lines = source.path.read_text(encoding="utf-8").split("\n")
    top = next((i for i, line in enumerate(lines) if line.strip().lower().startswith("@data")), 0)
    patterns = (found[2] for line in lines[:top] if (found := _DATE_PATTERN.match(line)))
    orders = {"dmy" if first == "d" else "mdy" for first in patterns}
    for form, new in _RETYPED.items():
        lines[:top] = [form.sub(new, line) for line in lines[:top]]
    places = [i + 1 for i in range(top + 1, len(lines)) if lines[i].strip()[:1] not in ("", "%")]
    is_sparse = all(lines[place - 1].lstrip().startswith("{") for place in places)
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
    if len(orders) == 1:
        table.date_order = orders.pop()
    if is_sparse:
        _fill_sparse(table, attributes, rows, context)
    else:
        own = zip(attributes, zip(*rows, strict=True), strict=True)
        table.columns = [_column(name, kind, list(cells)) for (name, kind), cells in own]
    keys = [column.key for column in table.columns]
    if (
        "class" in keys
        and not context.options.label_columns
        and not set(keys) & set(DEFAULT_LABELS)
    ):
        table.labels = [table.columns.pop(keys.index("class"))]
    return [table]


def _column(name: str, kind: Any, cells: list[Any]) -> Column:
    return Column(name, cells, "category" if isinstance(kind, list) else None)


def _fill_sparse(table: Table, attributes: list[Any], rows: list[Any], context: Context) -> None:
    """An omitted value is zero, or a nominal attribute's first."""
    named = {*context.expected_keys - context.trained_kinds.keys(), "class"}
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
