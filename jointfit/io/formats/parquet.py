"""Parquet."""

import base64
from typing import Any

import numpy as np
import pyarrow as pa
import pyarrow.parquet as pq

from jointfit.io.arrow_column import typed_table
from jointfit.io.context import Context
from jointfit.io.dataframes import column_cells
from jointfit.io.options import Source
from jointfit.io.table import Table


def read_parquet(source: Source, context: Context) -> list[Table]:
    with open_parquet(source) as file:
        check_size(meta := file.metadata, source.name, context)
        table = typed_table(as_in_pandas(file.read()), source.name)
    # Arrow reads categories back as such only if they are text. The writer's schema has them all.
    if written := (meta.metadata or {}).get(b"ARROW:schema"):
        schema = pa.ipc.read_schema(pa.py_buffer(base64.b64decode(written)))
        coded = {field.name.strip() for field in schema if pa.types.is_dictionary(field.type)}
        for column in table.columns:
            column.kind = "category" if column.name in coded else column.kind
    return [table]


def open_parquet(source: Source, **options: Any) -> Any:
    # Spark's INT96 times would wrap around beyond the year 2262 in nanoseconds.
    return pq.ParquetFile(source.path, coerce_int96_timestamp_unit="us", **options)


def check_size(meta: Any, file: str, context: Context) -> int:
    """Refuse a file whose metadata is past a limit. Return its size once uncompressed."""
    context.check("max_features", meta.num_columns, file)
    size = sum(meta.row_group(k).total_byte_size for k in range(meta.num_row_groups))
    context.check("max_file_bytes", size, file)
    context.unpack(max(size, meta.num_rows * meta.num_columns), file)
    return size


def as_in_pandas(rows: Any, first_row: int = 0) -> Any:
    """With what pandas keeps only in the metadata: periods, intervals and a named range index."""
    notes, rows = rows.schema.pandas_metadata or {}, rows.replace_schema_metadata()
    for column in notes.get("columns", ()):
        name, kind = column.get("field_name"), str(column.get("numpy_type"))
        if kind.startswith(("period[", "interval[")) and name in rows.column_names:
            import pandas as pd

            dtype: Any = pd.api.types.pandas_dtype(kind)
            cells = column_cells(pd.Series(dtype.__from_arrow__(rows[name])))
            rows = rows.set_column(rows.column_names.index(name), name, cells)
    for index in notes.get("index_columns", ()):
        if isinstance(index, dict) and index["name"] not in (None, *rows.column_names):
            cells = index["start"] + index["step"] * (first_row + np.arange(len(rows)))
            rows = rows.append_column(str(index["name"]), pa.array(cells))
    return rows
