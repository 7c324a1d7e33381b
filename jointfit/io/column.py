"""A column of cells as its file, records or data frame hold them, before it has a type."""

from collections.abc import Container
from dataclasses import dataclass, field, replace
from datetime import datetime
from functools import cached_property
from typing import Any, Self

import numpy as np

from jointfit.data.frame import Kind, name_key
from jointfit.io.cells import is_blank
from jointfit.types import Array, Bools, Floats

SAMPLE = 200
_ONE_ROW = np.zeros(1, dtype=np.int64)


@dataclass(eq=False)
class Column:
    """`cells` is a list of Python values. `ArrowColumn` holds those of large files.

    Attributes:
        kind: as the user or the format states it.
        absent: the rows of sparse records that lack this key.
        missing: further cells that `distinct` gives as None.
        utc_offsets: set once dates are read, if any has a zone: each row's seconds east of UTC,
            or NaN.
    """

    name: str
    cells: Any
    kind: Kind | None = None
    absent: Bools | None = None
    missing: Container[Any] | None = None
    utc_offsets: Floats | None = None
    _distinct: tuple[Array, list[Any]] | None = field(default=None, init=False)

    def __len__(self) -> int:
        return len(self.cells)

    @cached_property
    def key(self) -> str:
        return name_key(self.name)

    @property
    def is_text(self) -> bool:
        """Whether cells may be text."""
        return True

    @property
    def has_lists(self) -> bool:
        first = next((cell for cell in self.cells if not is_blank(cell)), None)
        return isinstance(first, list | tuple | np.ndarray)

    def cell(self, row: int) -> Any:
        return self.head(1, row)[0]

    def head(self, count: int = SAMPLE, start: int = 0) -> list[Any]:
        return self.cells[start : start + count]

    def take(self, rows: Array) -> Self:
        absent = None if self.absent is None else self.absent[rows]
        return replace(self, cells=[self.cells[i] for i in rows.tolist()], absent=absent)

    def floats(self, mark: str | None = None) -> Floats | None:
        """The quick way: the cells if all are plain numbers under this decimal mark."""
        try:
            plain = set(map(type, self.cells)) <= {int, float, type(None)}
            return np.array(self.cells, dtype=np.float64) if plain else None
        except OverflowError:
            return None

    @property
    def distinct(self) -> tuple[Array, list[Any]]:
        """Each row's code, and the values as they first appear. TypeError if some are nested."""
        if self._distinct is None:
            self._distinct = self._coded()
        if self.missing is None:
            return self._distinct
        codes, cells = self._distinct
        self._distinct = codes, [None if cell in self.missing else cell for cell in cells]
        self.missing = None
        return self._distinct

    def blank(self) -> Bools:
        return np.array([is_blank(cell) for cell in self.cells], dtype=bool)

    def _coded(self) -> tuple[Array, list[Any]]:
        if len(self.cells) == 1 and type(self.cells[0]) is str:
            return _ONE_ROW, self.cells
        places: dict[tuple[Any, Any], int] = {}
        # Python holds True equal to 1, and noon in Paris to 11:00 in London. As cells they differ.
        keys = (
            (c.utcoffset() if isinstance(c, datetime) else type(c) is bool, c) for c in self.cells
        )
        codes = [places.setdefault(key, len(places)) for key in keys]
        return np.array(codes, dtype=np.int64), [value for _, value in places]
