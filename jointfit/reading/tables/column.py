"""A column of cells as its file holds them, before it has a type."""

from dataclasses import dataclass, replace
from functools import cached_property
from typing import Any, Self

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from jointfit.data.frame import Kind, name_key
from jointfit.types import Array, Bools, Floats

#: The commonest spellings of a missing number. Any other takes the slower way, to the same end.
QUICK_MISSING = ("", "NA", "N/A", "NULL", "null", "None", "?", "#N/A", "\\N")
_SAMPLE = 200


class NestedCellError(Exception):
    """A list or an object where one value belongs."""

    def __init__(self, row: int) -> None:
        self.row = row


@dataclass(eq=False)
class Column:
    """
    Attributes:
        cells: an Arrow array, a NumPy array of numbers, or a list of Python values.
        kind: as the user or the format states it.
        absent: the rows of sparse records that lack this key.
    """

    name: str
    cells: Any
    kind: Kind | None = None
    absent: Bools | None = None

    def __len__(self) -> int:
        return len(self.cells)

    @cached_property
    def key(self) -> str:
        return name_key(self.name)

    @property
    def is_arrow(self) -> bool:
        return not isinstance(self.cells, list | np.ndarray)

    @property
    def is_text(self) -> bool:
        """Whether cells may be text."""
        return self.cells.type == pa.string() if self.is_arrow else isinstance(self.cells, list)

    def cell(self, row: int) -> Any:
        return self.head(1, row)[0]

    def head(self, count: int = _SAMPLE, start: int = 0) -> list[Any]:
        cells = self.cells[start : start + count]
        if isinstance(cells, list):
            return cells
        return cells.to_pylist() if self.is_arrow else cells.tolist()

    def take(self, rows: Array) -> Self:
        if isinstance(self.cells, list):
            cells = [self.cells[i] for i in rows.tolist()]
        else:
            cells = self.cells.take(rows)
        return replace(self, cells=cells, absent=None if self.absent is None else self.absent[rows])

    def floats(self, decimal_comma: bool = False) -> Floats | None:
        """The quick way: the cells if all are plain numbers, with NaN for the missing."""
        cells = self.cells
        if isinstance(cells, np.ndarray):
            return None if cells.dtype == bool else cells.astype(np.float64, copy=False)
        if isinstance(cells, list):
            try:
                plain = set(map(type, cells)) <= {int, float, type(None)}
                return np.array(cells, dtype=np.float64) if plain else None
            except OverflowError:
                return None
        if self.is_text:
            # A cast that fails is slow, so a sample goes first.
            if len(cells) > 5 * _SAMPLE and _parse(cells[:_SAMPLE], decimal_comma) is None:
                return None
            cells = _parse(cells, decimal_comma)
        elif pa.types.is_integer(cells.type) or pa.types.is_floating(cells.type):
            cells = cells.cast(pa.float64(), safe=False)
        else:
            return None
        return None if cells is None else cells.to_numpy(zero_copy_only=False)

    @cached_property
    def distinct(self) -> tuple[Array, list[Any]]:
        """Each row's code, and the values in the order that they first appear."""
        if isinstance(self.cells, list):
            return _distinct(self.cells)
        cells = self.cells if self.is_arrow else pa.array(self.cells)
        if pa.types.is_nested(cells.type):
            raise NestedCellError(0)
        if self.is_text:
            cells = cells.cast(pa.large_string())
        if isinstance(cells, pa.ChunkedArray):
            cells = cells.combine_chunks()
        coded = pc.dictionary_encode(cells, null_encoding="encode")
        return coded.indices.to_numpy(), coded.dictionary.to_pylist()

    def first_row(self, code: int) -> int:
        return int(np.argmax(self.distinct[0] == code))

    def blank(self) -> Bools:
        cells = self.cells
        if isinstance(cells, np.ndarray):
            return cells != cells
        if isinstance(cells, list):
            return np.array([is_blank(cell) for cell in cells], dtype=bool)
        found = pc.is_null(cells, nan_is_null=True)
        if self.is_text:
            found = pc.or_kleene(found, pc.equal(pc.utf8_trim_whitespace(cells), ""))
        return found.to_numpy(zero_copy_only=False)


def is_blank(cell: Any) -> bool:
    if isinstance(cell, str):
        return not cell.strip()
    return cell is None or (isinstance(cell, float) and cell != cell)


def _parse(cells: Any, decimal_comma: bool) -> Any:
    if decimal_comma:
        if pc.any(pc.match_substring(cells, ".")).as_py():
            return None
        cells = pc.replace_substring(cells, ",", ".")
    try:
        return cells.cast(pa.float64())
    except pa.ArrowInvalid:
        cells = pc.utf8_trim_whitespace(cells)
    try:
        missing = pc.is_in(cells, pa.array(QUICK_MISSING))
        return pc.if_else(missing, None, cells).cast(pa.float64())
    except pa.ArrowInvalid:
        return None


def _distinct(cells: list[Any]) -> tuple[Array, list[Any]]:
    places: dict[tuple[bool, Any], int] = {}
    codes = []
    try:
        for cell in cells:
            # Python holds True equal to 1; as cells they differ.
            codes.append(places.setdefault((cell is True or cell is False, cell), len(places)))
    except TypeError:
        raise NestedCellError(len(codes)) from None
    return np.array(codes, dtype=np.int64), [value for _, value in places]
