"""Parquet."""

from contextlib import suppress
from dataclasses import replace
from typing import Any

import pyarrow as pa
import pyarrow.parquet as pq

from jointfit.reading.options import Source
from jointfit.reading.tables import Column, Context, Table
from jointfit.reading.tables.arrow_column import column_of


def read_parquet(source: Source, context: Context) -> list[Table]:
    with pq.ParquetFile(source.path) as file:
        meta = file.metadata
        context.check("max_features", meta.num_columns, source.name)
        size = sum(meta.row_group(k).total_byte_size for k in range(meta.num_row_groups))
        context.check("max_file_bytes", size, source.name)
        context.unpack(max(size, meta.num_rows * meta.num_columns), source.name)
        read = file.read()
    columns = [_column(*own) for own in zip(read.column_names, read.columns, strict=True)]
    return [Table(file=source.name, n_rows=len(read), columns=columns, typed=True)]


def _column(name: str, cells: Any) -> Column:
    coded, types = pa.types.is_dictionary(cells.type), pa.types
    if coded:
        cells = cells.cast(cells.type.value_type)
    own = cells.type
    if types.is_decimal(own):
        cells = cells.cast(pa.string()).cast(pa.float64())
    elif types.is_floating(own):
        cells = cells.cast(pa.float64())
    elif types.is_duration(own):
        seconds = cells.cast(pa.duration("us"), safe=False).to_pylist()
        cells = [None if cell is None else cell.total_seconds() / 3600 for cell in seconds]
    elif types.is_timestamp(own):
        cells = cells.cast(pa.timestamp("us"), safe=False)
    elif own in (pa.large_string(), pa.string_view(), pa.null()):
        cells = cells.cast(pa.string())
    elif own in (pa.binary(), pa.large_binary()):
        # Impala and Hive do not mark their text as such.
        with suppress(pa.ArrowInvalid):
            cells = cells.cast(pa.string())
    return replace(column_of(name.strip(), cells), kind="category" if coded else None)
