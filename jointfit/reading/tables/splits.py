"""Time, group and fold columns, as numbers."""

import numpy as np

from jointfit.errors import InputError
from jointfit.reading.cells import cell_name, cell_text
from jointfit.reading.tables.context import SPLITS, Context
from jointfit.reading.tables.convert import Pieces, convert, strings
from jointfit.reading.tables.kinds import infer_kind
from jointfit.reading.tables.stack import Stack, tables_of
from jointfit.types import Array, Bools, Floats


def read_splits(stack: Stack, labelled: Bools, context: Context) -> dict[str, Array]:
    """Only a labelled row needs a value, as no other is ever held out."""
    tables, splits = tables_of(stack.blocks), {}
    for role in SPLITS:
        pieces = [(table, table.splits[role]) for table in tables if role in table.splits]
        if not pieces:
            continue
        if lacking := next((table for table in tables if role not in table.splits), None):
            raise InputError(f"{lacking.where(0)} has no {role}, and other rows have.")
        read = _times(pieces, context) if role == "time" else _codes(pieces)
        values = dict(zip(tables, read, strict=True))
        for block in stack.blocks:
            if (gaps := np.isnan(values[block.table]) & labelled[block.rows]).any():
                where = block.table.where(int(np.argmax(gaps)), block.table.splits[role])
                raise InputError(f"{where}: a labelled row needs a {role}.")
        stacked = stack.gather([values[block.table] for block in stack.blocks])
        stacked[np.isnan(stacked)] = 0 if np.isnan(stacked).all() else np.nanmin(stacked)
        splits[role] = stacked if role == "time" else stacked.astype(np.int64)
    return splits


def _times(pieces: Pieces, context: Context) -> list[Floats]:
    if infer_kind(pieces, context).kind == "date":
        return convert(pieces, "date", context)[0]
    return convert(pieces, "number", context, advice=" A time is a number or a date.")[0]


def _codes(pieces: Pieces) -> list[Floats]:
    coded = strings(pieces, "text", lambda cell: cell_text(cell) or cell_name(cell))[0]
    return [np.where(codes < 0, np.nan, codes) for codes in coded]
