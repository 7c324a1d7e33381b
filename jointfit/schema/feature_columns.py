"""The columns that a model was trained on, and how new rows are matched to them."""

from collections import defaultdict
from collections.abc import Callable, Container, Iterable, Mapping, Sequence
from dataclasses import dataclass, replace
from functools import cached_property
from typing import Any

import numpy as np
from scipy import sparse

from jointfit.data.frame import Frame, Kind, Strings, name_key
from jointfit.errors import InputError
from jointfit.io.cells import is_plain
from jointfit.io.column import Column
from jointfit.io.context import Context
from jointfit.io.table import Table
from jointfit.schema.kinds import KINDS
from jointfit.types import Array, Ints, Matrix
from jointfit.wording import listed

_DENSE_RECORDS = 256
_PLAIN: dict[str, Callable[[Any], bool]] = {
    "number": is_plain,
    "boolean": lambda cell: type(cell) is bool,
}


@dataclass(frozen=True, eq=False)
class FeatureColumns:
    """Columns are numbered as in a `Frame`: `n_numbers` of numbers, then the strings.

    Attributes:
        names: of all columns, or None.
        kinds: of the columns that are not plain numbers.
    """

    n_numbers: int
    names: Sequence[str] | None
    kinds: Mapping[str, Kind]

    @classmethod
    def of(cls, frame: Frame) -> "FeatureColumns":
        columns = frame.columns()
        kinds = {name: kind for name, kind in columns.items() if kind != "number"}
        return cls(frame.numbers.shape[1], None if frame.names is None else list(columns), kinds)

    @property
    def width(self) -> int:
        return self.n_numbers if self.names is None else len(self.names)

    @cached_property
    def dates(self) -> list[int]:
        return [self.place(name) for name, kind in self.kinds.items() if kind == "date"]

    @cached_property
    def media(self) -> list[int]:
        """The text and image columns."""
        return [self.place(name) for name, kind in self.kinds.items() if kind in ("text", "image")]

    def name(self, j: int) -> str:
        return str(j) if self.names is None else self.names[j]

    def kind(self, j: int) -> Kind:
        return self.kinds.get(self.name(j), "number")

    def place(self, name: str) -> int:
        """The column of this name, or -1."""
        j = self._places.get(name)
        return self._folded.get(name_key(name), -1) if j is None else j

    def places(self, names: Iterable[Any]) -> list[int]:
        """For each name its column, or -1. A column goes to its exact name before a like one."""
        names = list(names)
        found = [self._places.get(name, -1) for name in names]
        taken = set(found)
        for k, name in enumerate(names) if -1 in taken else ():
            if found[k] < 0 and (j := self.place(str(name))) not in taken:
                found[k] = j
                taken.add(j)
        return found

    def require(self, needed: Ints, given: Iterable[int], where: str) -> None:
        """Beside images, any one of the needed text and image columns will do for them all."""
        absent = set(needed.tolist()).difference(given)
        if absent and "image" in self.kinds.values() and {*self.media} & {*needed} - absent:
            absent -= {*self.media}
        if absent:
            names = listed([self.name(j) for j in sorted(absent)], "column")
            raise InputError(f"{where} lacks the {names}, which the model needs.", code="no_column")

    def from_numbers(self, X: Matrix, places: Ints | None = None) -> Frame:
        """Column k of X goes to the column `places[k]`, or nowhere if that is -1."""
        X = X if places is None else moved(X, places, self.n_numbers)
        return Frame(X, strings=self._strings({}, X.shape[0]) if self.kinds else ())

    def from_frame(
        self, frame: Frame, places: Ints, again: Container[int], context: Context
    ) -> Frame:
        """A frame that was typed on its own. Columns of another kind, or in `again`, are parsed."""
        d, kinds = frame.numbers.shape[1], list(frame.columns().values())
        kept, given, others = places[:d].copy(), {}, {}
        for k in np.flatnonzero(places >= 0).tolist():
            kind, j = kinds[k], int(places[k])
            alike = kind == self.kind(j) or {kind, self.kind(j)} == {"number", "boolean"}
            both_strings = k >= d and j >= self.n_numbers and not context.missing
            if both_strings and (alike or "image" not in (kind, self.kind(j))):
                given[j] = frame.strings[k - d].codes, frame.strings[k - d].values
            elif k >= d or not alike or j in again:
                others[j] = Column(self.name(j), frame.cells(k))
                kept[k : k + 1] = -1
        X = moved(frame.numbers, kept, self.n_numbers)
        read = self._read(X, Table(file="The data set", n_rows=len(frame)), others, given, context)
        zones = frame.moved_offsets(range(d), kept.tolist())
        return replace(read, utc_offsets={**read.utc_offsets, **zones})

    def from_table(self, table: Table, needed: Ints, context: Context) -> Frame:
        """The columns of a data frame, by name."""
        places, shape = self.places(table.feature_names()), (table.n_rows, self.n_numbers)
        self.require(needed, places, "The data frame")
        placed = zip(places, table.columns, strict=True)
        columns = {
            j: replace(column, name=self.name(j), kind=None) for j, column in placed if j >= 0
        }
        bloated = _is_bloated(shape[0] * shape[1], shape[0] * len(columns))
        X = sparse.csr_array(shape) if bloated else np.zeros(shape)
        return self._read(X, replace(table), columns, {}, context)

    def from_records(
        self,
        records: Mapping[int, Mapping[str, Any]],
        needed: Ints,
        percentages: Container[int],
        context: Context,
    ) -> Frame:
        """`records` are given by their numbers, for messages. `percentages` are columns."""
        n, d, ids = len(records), self.n_numbers, list(records)
        # The parser would leave plain numbers as they are, and most requests hold little else.
        is_ready = self._ready
        if percentages:
            is_ready = {j: test for j, test in is_ready.items() if j not in percentages}
        cells: defaultdict[int, dict[int, Any]] = defaultdict(dict)
        flat: list[int] = []
        values: list[float] = []
        keys = None
        for i, record in enumerate(records.values()):
            if keys != (keys := list(record)):
                places = self.places(keys)
                if len(places) < self.width or -1 in places:
                    self.require(needed, places, f"Record {ids[i]}")
            for j, cell in zip(places, record.values(), strict=True):
                if j in is_ready and is_ready[j](cell):
                    flat.append(i * d + j)
                    values.append(cell)
                elif j >= 0:
                    cells[j][i] = cell
        if cells and min(cells) < d:  # One cell for the parser takes its whole column there.
            flat, values = _handed_over(flat, values, d, cells)
        others = {}
        for j, by_row in cells.items():
            others[j] = Column(self._typed[j][0], list(map(by_row.get, range(n))))
            if len(by_row) < n:
                context.unpack(8 * (n - len(by_row)), "`X`")
                others[j].absent = np.isin(np.arange(n), list(by_row), invert=True)
        if d > _DENSE_RECORDS or _is_bloated(n * d, len(values) + n * len(others)):
            where = np.divmod(np.array(flat, dtype=np.int64), d)
            X = sparse.csr_array((values, where), shape=(n, d), dtype=np.float64)
        else:
            X = np.zeros((n, d))
            X.put(flat, values)
        table = Table(file="", n_rows=n, locate=lambda row: f"Record {ids[row]}")
        return self._read(X, table, others, {}, context)

    def _read(
        self,
        X: Matrix,
        table: Table,
        columns: Mapping[int, Column],
        given: dict[int, tuple[Array, Sequence[str]]],
        context: Context,
    ) -> Frame:
        """X and the `given` strings, with `columns` parsed as a file's are. X is zero in those."""
        table.columns, read = list(columns.values()), {}
        for j, column in columns.items():
            column.missing = context.missing
            (cells,), values, _ = KINDS[self._typed[j][1]].read([(table, column)], context)
            if values is None:
                read[j] = cells
            else:
                given[j] = cells, values
        if read and sparse.issparse(X):
            block = sparse.csr_array(np.column_stack(list(read.values())))
            X = X + moved(block, np.array(list(read)), self.n_numbers)
        else:
            for j, parsed in read.items():
                X[:, j] = parsed
        zones = {j: offsets for j in read if (offsets := columns[j].utc_offsets) is not None}
        return Frame(X, strings=self._strings(given, table.n_rows), utc_offsets=zones)

    @cached_property
    def _places(self) -> dict[str, int]:
        return {name: j for j, name in enumerate(self.names or ())}

    @cached_property
    def _folded(self) -> dict[str, int]:
        folded: dict[str, int] = {}
        for name, j in self._places.items():
            key = name_key(name)
            folded[key] = -1 if key in folded else j
        return folded

    @cached_property
    def _ready(self) -> dict[int, Callable[[Any], bool]]:
        """For each column of numbers or booleans, whether a cell needs no parsing."""
        return {j: _PLAIN[kind] for j, (_, kind) in enumerate(self._typed) if kind in _PLAIN}

    @cached_property
    def _typed(self) -> list[tuple[str, Any]]:
        return [(name, self.kinds.get(name, "number")) for name in self.names or ()]

    def _strings(self, given: Mapping[int, tuple[Array, Any]], n: int) -> tuple[Strings, ...]:
        columns = enumerate(self._typed[self.n_numbers :], self.n_numbers)
        return tuple(
            Strings(*typed, *(given.get(j) or (np.broadcast_to(-1, n), ()))) for j, typed in columns
        )


def _handed_over(
    flat: list[int], values: list[float], d: int, cells: Mapping[int, dict[int, Any]]
) -> tuple[list[int], list[float]]:
    """Move the values of the columns that are in `cells` to it, and return the others."""
    kept = list[int](), list[float]()
    for place, value in zip(flat, values, strict=True):
        if (j := place % d) in cells:
            cells[j][place // d] = value
        else:
            kept[0].append(place)
            kept[1].append(value)
    return kept


def _is_bloated(dense: int, given: int) -> bool:
    """Whether a dense matrix of so many cells is out of proportion to the cells given."""
    return dense > 2**22 + 8 * given


def moved(X: Matrix, places: Ints, width: int) -> Matrix:
    """X with its column k at `places[k]` (-1 drops it) among `width` columns; the rest are zero."""
    if X.shape[1] == width and np.array_equal(places, np.arange(width)):
        return X
    wide = width > 4 * X.shape[1] + _DENSE_RECORDS
    if sparse.issparse(X) or wide or _is_bloated(X.shape[0] * width, X.size):
        X = sparse.csr_array(X)
        return with_indices(X, places[X.indices], width)
    out = np.zeros((X.shape[0], width))
    out[:, places[places >= 0]] = X[:, places >= 0]
    return out


def with_indices(X: Matrix, indices: Array, width: int) -> Matrix:
    """CSR X with new column numbers for its stored values. Those out of range are dropped."""
    kept = (indices >= 0) & (indices < width)
    indptr = np.concatenate([[0], np.cumsum(kept)])[X.indptr]
    index = np.int32 if max(width, len(kept)) < 2**31 else np.int64
    parts = X.data[kept], indices[kept].astype(index), indptr.astype(index)
    out = sparse.csr_array(parts, shape=(X.shape[0], width))
    out.sort_indices()
    return out
