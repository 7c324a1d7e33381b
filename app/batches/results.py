"""A batch's answers as Arrow tables: stored as a Parquet file a part, and sent as one file."""

import base64
import csv
import io
from collections.abc import Iterable, Iterator, Mapping, Sequence
from typing import IO, Any

import orjson
import pyarrow as pa
import pyarrow.compute as pc
import pyarrow.csv as arrow_csv
import pyarrow.parquet as pq

from jointfit_app.models.rendering import as_text

#: The column that says why a row was skipped.
ERROR = "error"


def table_of(columns: Mapping[str, Any]) -> Any:
    """From columns of numbers or Python values. A column of mixed types becomes text."""
    arrays = {}
    for name, cells in columns.items():
        try:
            arrays[name] = pa.array(cells)
        except (pa.ArrowException, OverflowError):
            arrays[name] = pa.array([None if cell is None else _text(cell) for cell in cells])
    return pa.table(arrays)


def stacked(tables: Sequence[Any]) -> Any:
    """The rows of all the tables, in the columns of any."""
    schema = common_schema(table.schema for table in tables)
    return pa.concat_tables([_in_schema(table, schema) for table in tables])


def common_schema(schemas: Iterable[Any]) -> Any:
    """Parts differ where tasks have their own columns, or where all of a part's rows were bad."""
    fields: dict[str, Any] = {}
    # The columns come in the order of a part that has answers.
    for schema in sorted(schemas, key=lambda schema: "prediction" not in schema.names):
        for field in schema:
            try:
                both = [pa.schema([fields.get(field.name, field)]), pa.schema([field])]
                fields[field.name] = pa.unify_schemas(both, promote_options="permissive").field(0)
            except pa.ArrowException:
                fields[field.name] = field.with_type(pa.string())
    return pa.schema(fields.values())


def described(table: Any) -> dict[str, Any]:
    """What the row of a part's answers says of them."""
    errors = table[ERROR] if ERROR in table.column_names else None
    return {
        "arrow_schema": base64.b64encode(table.schema.serialize()).decode(),
        "n_rows": len(table),
        "n_skipped": 0 if errors is None else len(table) - errors.null_count,
    }


def read_schema(text: str) -> Any:
    return pa.ipc.read_schema(pa.py_buffer(base64.b64decode(text)))


def save(table: Any, file: IO[bytes]) -> None:
    pq.write_table(table, file, use_dictionary=["task"], write_statistics=False)


def as_parquet(parts: Iterable[IO[bytes]], schema: Any) -> Iterator[bytes]:
    """One Parquet file, with a row group for each part."""
    sink = _Sink()
    with pq.ParquetWriter(sink, schema) as writer:
        for part in parts:
            writer.write_table(_load(part, schema))
            yield sink.drain()
    yield sink.drain()


def as_csv(parts: Iterable[IO[bytes]], schema: Any) -> Iterator[bytes]:
    """Arrow writes it, which unlike Python's writer lets the API's other requests run meanwhile."""
    csv.writer(header := io.StringIO(), lineterminator="\n").writerow(map(as_text, schema.names))
    yield header.getvalue().encode()
    for part in parts:
        table = pa.table(list(map(_for_csv, _load(part, schema).columns)), schema.names)
        try:
            yield _csv_rows(table, "none")
        except pa.ArrowInvalid:  # Some text holds a comma, a quote or a line break.
            yield _csv_rows(table, "needed")


def _load(part: IO[bytes], schema: Any) -> Any:
    return _in_schema(pq.ParquetFile(pa.BufferReader(part.read())).read(use_threads=False), schema)


def _in_schema(table: Any, schema: Any) -> Any:
    """A column that the rows' tasks do not have contributes nothing to their predictions."""
    columns, names = [], set(table.column_names)
    for field in schema:
        if field.name in names:
            columns.append(table[field.name].cast(field.type, safe=False))
        elif field.name.startswith("contribution_") and "base" in names:
            columns.append(pc.if_else(pc.is_valid(table["base"]), 0.0, None))
        else:
            columns.append(pa.nulls(len(table), field.type))
    return pa.table(columns, schema=schema)


def _csv_rows(table: Any, quoting: str) -> bytes:
    options = arrow_csv.WriteOptions(include_header=False, quoting_style=quoting)
    arrow_csv.write_csv(table, text := io.BytesIO(), options)
    return text.getvalue()


def _for_csv(column: Any) -> Any:
    """Written as a prediction's own CSV has it, with no cell that a spreadsheet would run."""
    if pa.types.is_boolean(column.type):
        return pc.if_else(column, "True", "False")
    if pa.types.is_nested(column.type):
        return pa.array([None if cell is None else _text(cell) for cell in column.to_pylist()])
    if column.type == pa.string() and pc.any(pc.match_substring_regex(column, r"^\W")).as_py():
        return pa.array(list(map(as_text, column.to_pylist())), pa.string())
    return column


def _text(cell: Any) -> str:
    return orjson.dumps(cell).decode() if isinstance(cell, list | dict) else str(cell)


class _Sink(io.RawIOBase):
    """A file that hands on what has been written to it."""

    def __init__(self) -> None:
        self._written: list[bytes] = []

    def writable(self) -> bool:
        return True

    def write(self, data: Any) -> int:
        self._written.append(bytes(data))
        return len(data)

    def drain(self) -> bytes:
        written, self._written = b"".join(self._written), []
        return written
