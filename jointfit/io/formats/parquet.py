"""Parquet."""

import base64
from typing import Any

import pyarrow as pa
import pyarrow.parquet as pq

from jointfit.io.arrow_column import typed_table
from jointfit.io.context import Context
from jointfit.io.options import Source
from jointfit.io.table import Table


def check_size(meta: Any, file: str, context: Context) -> int:
    """Refuse a file whose metadata is past a limit. Return its size once uncompressed."""
    context.check("max_features", meta.num_columns, file)
    size = sum(meta.row_group(k).total_byte_size for k in range(meta.num_row_groups))
    context.check("max_file_bytes", size, file)
    context.unpack(max(size, meta.num_rows * meta.num_columns), file)
    return size


def read_parquet(source: Source, context: Context) -> list[Table]:
    with pq.ParquetFile(source.path) as file:
        check_size(meta := file.metadata, source.name, context)
        table = typed_table(file.read(), source.name)
    # Arrow reads categories back as such only if they are text. The writer's schema has them all.
    if written := (meta.metadata or {}).get(b"ARROW:schema"):
        schema = pa.ipc.read_schema(pa.py_buffer(base64.b64decode(written)))
        coded = {field.name.strip() for field in schema if pa.types.is_dictionary(field.type)}
        for column in table.columns:
            column.kind = "category" if column.name in coded else column.kind
    return [table]
