"""A column of equally long lists of numbers, such as embeddings, as `name[0]`, `name[1]`, …"""

from collections.abc import Mapping
from typing import Any

import numpy as np

from jointfit.data.frame import name_key
from jointfit.errors import InputError
from jointfit.io.column import Column
from jointfit.io.context import Context
from jointfit.io.table import Table
from jointfit.wording import quoted

_WRONG_LENGTH = "{}: the list has {} numbers, and this column's lists have {}."


def spread_columns(table: Table, context: Context) -> list[Column]:
    """The table's columns, with each one of vectors replaced by its entries."""
    return [entry for column in table.columns for entry in _entries(table, column, context)]


def spread_record(record: Mapping[str, Any], row: int, widths: Mapping[str, int]) -> dict[str, Any]:
    """`widths` are those of a model's columns of vectors."""
    spread = dict(record)
    for name, cell in record.items():
        if width := widths.get(name_key(str(name))):
            entries = [None] * width if cell is None else np.ravel(np.array(cell, object)).tolist()
            if len(entries) != width:
                where = f"Record {row}, column {quoted(name)}"
                raise InputError(_WRONG_LENGTH.format(where, len(entries), width))
            spread |= {f"{name}[{k}]": entry for k, entry in enumerate(entries)}
    return spread


def _entries(table: Table, column: Column, context: Context) -> list[Column]:
    width = context.expected.vector_widths.get(column.key)
    if not width and (context.predicting or not column.has_lists):
        return [column]
    # Imported late, as a model that answers records does not need Arrow.
    import pyarrow as pa
    import pyarrow.compute as pc

    from jointfit.io.arrow_column import column_of

    try:
        cells = pa.array(column.cells, from_pandas=True) if type(column) is Column else column.cells
        lists = cells.cast(pa.large_list(pa.float64())) if cells.null_count < len(cells) else None
    except (pa.ArrowException, OverflowError):
        return [column]  # Whoever reads its cells refuses it, by its line.
    lists = pa.nulls(len(cells), pa.large_list(pa.float64())) if lists is None else lists
    lengths = pc.list_value_length(lists).fill_null(0).to_numpy()
    width = width or int(lengths[np.argmax(lengths > 0)])
    for row in np.flatnonzero((lengths > 0) & (lengths != width))[:1].tolist():
        raise InputError(_WRONG_LENGTH.format(table.where(row, column), lengths[row], width))
    context.check("max_features", width, table.file or "The data")
    if context.packed:
        context.unpack(8 * width * int((lengths == 0).sum()), table.file)
    X = np.full((table.n_rows, width), np.nan)
    X[lengths > 0] = pc.list_flatten(lists).to_numpy(zero_copy_only=False).reshape(-1, width or 1)
    entries = [column_of(f"{column.name}[{k}]", X[:, k]) for k in range(width)]
    for entry in entries:
        entry.kind = "number"
    return entries
