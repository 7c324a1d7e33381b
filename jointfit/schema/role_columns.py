"""The columns that say something of a row, and are no feature: its time, weight and the like."""

from collections.abc import Mapping
from contextlib import suppress
from typing import Any

import numpy as np

from jointfit.data.frame import name_key
from jointfit.data.reading import ColumnFormat, Reading
from jointfit.errors import InputError
from jointfit.io.cells import cell_name, cell_numeral, cell_text, lacks_number
from jointfit.io.column import Column
from jointfit.io.context import ROW_ROLES, Context
from jointfit.io.dataframes import as_cells
from jointfit.io.dates import parse_moment
from jointfit.io.table import Table
from jointfit.schema.convert import Pieces, convert, strings
from jointfit.schema.time_parts import with_parts
from jointfit.types import Array, Floats
from jointfit.wording import listed, quoted

_ADVICE = {"time": " A time is a number or a date."}


def role_numbers(
    role: str, pieces: Pieces, kind: str, context: Context
) -> tuple[list[Floats], ColumnFormat]:
    """Each piece's times, weights or exposures, with NaN where it has none."""
    for _, column in pieces:
        column.missing = context.missing
    read, written = convert(
        pieces, "time" if kind == "date" else kind, context, _ADVICE.get(role, "")
    )
    if context.missing and kind != "date":
        read = list(map(context.missing.masked, read))
    for (table, column), values in zip(pieces, read, strict=True):
        if role == "weight" and (wrong := values < 0).any():
            raise InputError(table.fault(column, wrong, "is negative, which no weight may be."))
        if role == "exposure" and (wrong := values <= 0).any():
            raise InputError(table.fault(column, wrong, "is not positive, as an exposure must be."))
    return read, written


def role_codes(pieces: Pieces) -> tuple[list[Floats], list[str]]:
    """Each piece's groups or folds as numbers, with NaN where it has none, and their names."""
    coded, names = strings(pieces, "text", lambda cell: cell_text(cell) or cell_name(cell))
    return [np.where(codes < 0, np.nan, codes) for codes in coded], names


def without_gaps(role: str, values: Floats) -> Array:
    """An unlabelled row may lack a role's value, as it is never held out or scored."""
    gaps = np.isnan(values)
    usual = 1 if role in ("weight", "exposure") or gaps.all() else np.nanmin(values)
    return np.where(gaps, usual, values).astype(np.int64 if role in ("group", "fold") else float)


def predicting_roles(reading: Reading) -> dict[str, str]:
    """The roles that a model reads of a row to predict, each with its column's name or ""."""
    options = reading.get("options", {})
    used = {
        "time": "time_kind" in reading,
        "exposure": "exposure" in reading,
        "weight": "weight_column" in options,
    }
    return {role: options.get(f"{role}_column", "") for role in used if used[role]}


def find_columns(table: Table, names: Mapping[str, str]) -> dict[str, Column]:
    """For each role of these `names` its column, if the table has it."""
    by_key = {column.key: column for column in reversed(table.columns)} if names else {}
    return {role: by_key[name_key(n)] for role, n in names.items() if n and name_key(n) in by_key}


def role_table(rows: Any, n_rows: int, given: Mapping[str, Any], roles: Mapping[str, str]) -> Table:
    """The columns with these `roles`: those `given` beside a table or records, or else theirs."""
    table = Table(file="", n_rows=n_rows, locate=lambda row: f"Record {row}")
    for role, name in roles.items():
        key = name_key(name)
        if role not in ROW_ROLES and given.get("time") is not None:
            continue  # That is the whole time.
        if (cells := given.get(role)) is not None:
            cells = as_cells(cells) if np.ndim(np.array(cells, object)) else [cells] * n_rows
            if len(cells) != n_rows:
                raise InputError(
                    f"`X` has {n_rows:,} rows, and `{role}` has {len(cells):,} values."
                )
            table.roles[role] = Column(name or role, cells)
        elif isinstance(rows, Table):
            table.roles |= find_columns(rows, {role: name})
        elif isinstance(rows, list) and name:
            keys = [
                name if name in row else next((k for k in row if name_key(str(k)) == key), None)
                for row in rows
            ]
            if any(keys):
                table.roles[role] = Column(
                    name, [r.get(k) for r, k in zip(rows, keys, strict=True)]
                )
    return table


def role_values(table: Table, context: Context) -> dict[str, Any]:
    """The `exposure`, `time`, `time_offset` and `weight` of rows to predict, if they are used."""
    reading, found = context.expected.reading, dict[str, Any]()
    for role, name in predicting_roles(reading).items():
        column = table.roles.get(role)
        if role == "time":
            column = column or Column(name, [None] * table.n_rows)
            found["time"] = _times(table, column, context)
            found["time_offset"] = column.utc_offsets
        elif role == "exposure":
            if column is None:
                raise no_exposure(table.file or "`X`", name)
            (found[role],), _ = role_numbers(role, [(table, column)], "number", context)
            if (gaps := np.isnan(found[role])).any():
                where = table.where(int(np.argmax(gaps)), column)
                raise InputError(f"{where}: the model needs each row's exposure.")
        elif role == "weight" and column is not None:
            with suppress(InputError):  # Without their weights, rows get the intervals of any row.
                (found[role],), _ = role_numbers(role, [(table, column)], "number", context)
    return found


def no_exposure(where: str, name: str) -> InputError:
    return InputError(
        f"{where} lacks the column {quoted(name or 'exposure')}, which the model needs as each "
        "row's exposure. Beside rows without column names, send it as `exposure`.",
        code="no_column",
    )


def _times(table: Table, column: Column, context: Context) -> Floats:
    """NaN in a row that has none."""
    reading = context.expected.reading
    try:
        (times,), _ = role_numbers("time", [(table, column)], reading["time_kind"], context)
    except InputError as error:
        if not reading.get("skips_bad_times"):
            raise
        context.warn(f"{error} Such rows were predicted as if they had no time.")
        parse = parse_moment if reading["time_kind"] == "date" else cell_numeral
        legible = Column(column.name, [c if parse(c) else None for c in column.head(len(column))])
        with suppress(InputError):
            (times,), _ = role_numbers("time", [(table, legible)], reading["time_kind"], context)
            column.utc_offsets = legible.utc_offsets
            return times
        return np.full(table.n_rows, np.nan)
    parts = reading.get("time_parts", {})
    if parts and parts.keys() <= table.roles.keys():
        return with_parts(table, times, {unit: table.roles[unit] for unit in parts})
    for code, cell in enumerate(table.distinct(column)[1] if parts else ()):
        # Without its parts, a cell must be the whole time: no bare year, and no bare date.
        is_whole = not cell_numeral(cell) and ("hour" not in parts or ":" in str(cell))
        if not (is_whole or lacks_number(cell)):
            names = listed(list(parts.values()), "column")
            raise table.refusal(column, code, f"is only a part of the time. Add the {names}.")
    return times
