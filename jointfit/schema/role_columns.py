"""The columns that say something of a row, and are no feature: its time, weight and the like."""

from contextlib import suppress
from typing import Any

import numpy as np

from jointfit.errors import InputError
from jointfit.io.cells import cell_name, cell_numeral, cell_text
from jointfit.io.column import Column
from jointfit.io.context import Context
from jointfit.io.dates import parse_moment
from jointfit.io.table import Table
from jointfit.schema.convert import Pieces, Spelling, convert, strings
from jointfit.types import Floats
from jointfit.wording import quoted

_ADVICE = {"time": " A time is a number or a date."}


def role_numbers(
    role: str, pieces: Pieces, kind: str, context: Context, known: Spelling | None = None
) -> tuple[list[Floats], Spelling]:
    """Each piece's times, weights or exposures, with NaN where it has none."""
    for _, column in pieces:
        column.missing = context.missing
    read, spelling = convert(pieces, kind, context, known, _ADVICE.get(role, ""))
    if context.missing and kind != "date":
        read = list(map(context.missing.masked, read))
    for (table, column), values in zip(pieces, read, strict=True):
        if role == "weight" and (wrong := values < 0).any():
            raise InputError(table.fault(column, wrong, "is negative, which no weight may be."))
        if role == "exposure" and (wrong := values <= 0).any():
            raise InputError(table.fault(column, wrong, "is not positive, as an exposure must be."))
    return read, spelling


def role_codes(pieces: Pieces) -> tuple[list[Floats], list[str]]:
    """Each piece's groups or folds as numbers, with NaN where it has none, and their names."""
    coded, names = strings(pieces, "text", lambda cell: cell_text(cell) or cell_name(cell))
    return [np.where(codes < 0, np.nan, codes) for codes in coded], names


def carried(table: Table, context: Context) -> dict[str, Any]:
    """The `exposure`, `time`, `time_offset` and `weight` of rows to predict, if they are used."""
    trained, found = context.trained, dict[str, Any]()
    assert trained is not None
    for role, name in trained.carried_columns.items():
        column, known = table.roles.get(role), trained.column_formats.get(name)
        if role == "time":
            column = column or Column(name, [None] * table.n_rows)
            found["time"] = _times(table, column, trained.reading["time_kind"], context, known)
            found["time_offset"] = column.utc_offsets
        elif column is None:
            raise no_exposure(table.file or "`X`", name)
        else:
            (found[role],), _ = role_numbers(role, [(table, column)], "number", context, known)
            if (gaps := np.isnan(found[role])).any():
                where = table.where(int(np.argmax(gaps)), column)
                raise InputError(f"{where}: the model needs each row's exposure.")
    if (column := table.roles.get("weight")) is not None:
        with suppress(InputError):  # Without their weights, rows get the intervals of any row.
            known = trained.column_formats.get(column.name)
            (found["weight"],), _ = role_numbers(
                "weight", [(table, column)], "number", context, known
            )
    return found


def no_exposure(where: str, name: str) -> InputError:
    return InputError(
        f"{where} lacks the column {quoted(name or 'exposure')}, which the model needs as each "
        "row's exposure. Beside rows without column names, send it as `exposure`.",
        code="no_column",
    )


def _times(
    table: Table, column: Column, kind: str, context: Context, known: Spelling | None
) -> Floats:
    """A row can be predicted without its time, so one that cannot be read is only warned of."""
    try:
        return role_numbers("time", [(table, column)], kind, context, known)[0][0]
    except InputError as error:
        context.warn(f"{error} Such rows were predicted as if they had no time.")
    parse = parse_moment if kind == "date" else cell_numeral
    legible = Column(column.name, [c if parse(c) else None for c in column.head(table.n_rows)])
    with suppress(InputError):
        (times,), _ = role_numbers("time", [(table, legible)], kind, context, known)
        column.utc_offsets = legible.utc_offsets
        return times
    return np.full(table.n_rows, np.nan)
