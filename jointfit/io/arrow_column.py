"""A column held by Arrow, which reads plain numbers without making Python values of them."""

from contextlib import suppress
from dataclasses import replace
from typing import Any, Self

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from jointfit.io.column import SAMPLE, Column
from jointfit.io.table import Table
from jointfit.types import Array, Bools, Floats

#: The commonest spellings of a missing number. Any other takes the slower way, to the same end.
QUICK_MISSING = ("", "NA", "N/A", "NULL", "null", "None", "?", "#N/A", "\\N")


def column_of(name: str, cells: Any) -> Column:
    """From a list, a NumPy vector or an Arrow array."""
    if isinstance(cells, np.ndarray):
        wide = {"f": np.float64, "i": np.int64, "u": np.uint64}.get(cells.dtype.kind)
        cells = pa.array(np.ascontiguousarray(cells, wide)) if wide else cells.tolist()
    return Column(name, cells) if isinstance(cells, list) else ArrowColumn(name, cells)


def typed_table(rows: Any, file: str) -> Table:
    """From an Arrow table: that of a Parquet file, or of a data frame."""
    columns = [typed_column(*named) for named in zip(rows.column_names, rows.columns, strict=True)]
    return Table(file=file, n_rows=len(rows), columns=columns, typed=True)


def typed_column(name: str, cells: Any) -> Column:
    """From a list, or from an Arrow array of any type."""
    if isinstance(cells, list):
        return Column(name.strip(), cells)
    coded, types = pa.types.is_dictionary(cells.type), pa.types
    if coded:
        cells = cells.cast(cells.type.value_type)
    if isinstance(cells.type, pa.BaseExtensionType):  # Such as JSON, which is stored as text.
        is_uuid = cells.type.extension_name == "arrow.uuid"
        plain = [cell and str(cell) for cell in cells.to_pylist()] if is_uuid else None
        cells = pa.array(plain, pa.string()) if is_uuid else cells.cast(cells.type.storage_type)
    if types.is_struct(cells.type) and {field.name for field in cells.type} == {"bytes", "path"}:
        # As the Hugging Face library `datasets` writes images.
        cells = pc.struct_field(cells, "bytes")
    dtype = cells.type
    if types.is_decimal(dtype):
        is_id = dtype.scale == 0 and dtype.precision < 19
        cells = cells.cast(pa.string()).cast(pa.int64() if is_id else pa.float64())
    elif types.is_floating(dtype):
        cells = cells.cast(pa.float64())
    elif types.is_duration(dtype):
        seconds = cells.cast(pa.duration("us"), safe=False).to_pylist()
        cells = [None if cell is None else cell.total_seconds() / 3600 for cell in seconds]
    elif types.is_timestamp(dtype):
        cells = cells.cast(pa.timestamp("us", dtype.tz), safe=False)
    elif dtype in (pa.large_string(), pa.string_view(), pa.null()):
        cells = cells.cast(pa.string())
    elif dtype in (pa.binary(), pa.large_binary()):
        # Impala and Hive do not mark their text as such.
        with suppress(pa.ArrowInvalid):
            cells = cells.cast(pa.string())
    return replace(column_of(name.strip(), cells), kind="category" if coded else None)


class ArrowColumn(Column):
    @property
    def is_text(self) -> bool:
        return self.cells.type == pa.string()

    @property
    def has_lists(self) -> bool:
        return pa.types.is_nested(self.cells.type) and hasattr(self.cells.type, "value_type")

    def head(self, count: int = SAMPLE, start: int = 0) -> list[Any]:
        return self.cells[start : start + count].to_pylist()

    def take(self, rows: Array) -> Self:
        return replace(self, cells=self.cells.take(rows))

    def floats(self, mark: str | None = None) -> Floats | None:
        cells = self.cells
        if pa.types.is_integer(cells.type) or pa.types.is_floating(cells.type):
            return cells.cast(pa.float64(), safe=False).to_numpy(zero_copy_only=False)
        if not self.is_text or mark == "both":
            return None
        # A cast that fails is slow, so a sample goes first.
        if len(cells) > 5 * SAMPLE and _parse(cells[:SAMPLE], mark) is None:
            return None
        return _parse(cells, mark)

    def _coded(self) -> tuple[Array, list[Any]]:
        if pa.types.is_nested(self.cells.type):
            raise TypeError(self.cells.type)
        cells = self.cells.cast(pa.large_string()) if self.is_text else self.cells
        cells = cells.combine_chunks() if isinstance(cells, pa.ChunkedArray) else cells
        coded = pc.dictionary_encode(cells, null_encoding="encode")
        return coded.indices.to_numpy(), coded.dictionary.to_pylist()

    def blank(self) -> Bools:
        found = pc.is_null(self.cells, nan_is_null=True)
        if self.is_text:
            found = pc.or_kleene(found, pc.equal(pc.utf8_trim_whitespace(self.cells), ""))
        return found.to_numpy(zero_copy_only=False)


def _parse(cells: Any, mark: str | None) -> Floats | None:
    if mark == ",":
        if pc.any(pc.match_substring(cells, ".")).as_py():
            return None
        cells = pc.replace_substring(cells, ",", ".")
    try:
        return cells.cast(pa.float64()).to_numpy(zero_copy_only=False)
    except pa.ArrowInvalid:
        cells = pc.utf8_trim_whitespace(cells)
    try:
        cells = pc.if_else(pc.is_in(cells, pa.array(QUICK_MISSING)), None, cells)
        return cells.cast(pa.float64()).to_numpy(zero_copy_only=False)
    except pa.ArrowInvalid:
        return None
