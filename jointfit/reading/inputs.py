"""The columns that a model was trained on, and how new rows are matched to them."""

from collections.abc import Iterable, Mapping, Sequence
from dataclasses import dataclass
from datetime import UTC, datetime
from functools import cached_property
from typing import Any

import numpy as np
from scipy import sparse

from jointfit.data.frame import Frame, Kind, Strings, name_key
from jointfit.errors import InputError
from jointfit.reading.cells import cell_number, cell_text
from jointfit.types import Array, Floats, Ints, Matrix
from jointfit.wording import listed, quoted

_DENSE_RECORDS = 256
_WANTED = {"number": "a number", "boolean": "true or false", "date": "a date such as 2024-03-31"}


@dataclass(frozen=True, eq=False)
class Inputs:
    """Columns are numbered as in a `Frame`: `n_numbers` of numbers, then the strings.

    Attributes:
        names: of all columns, or None.
        kinds: of the columns that are not plain numbers.
    """

    n_numbers: int
    names: Sequence[str] | None
    kinds: Mapping[str, Kind]

    @classmethod
    def of(cls, frame: Frame) -> "Inputs":
        columns = frame.columns()
        kinds = {name: kind for name, kind in columns.items() if kind != "number"}
        return cls(frame.numbers.shape[1], None if frame.names is None else list(columns), kinds)

    @property
    def width(self) -> int:
        return self.n_numbers if self.names is None else len(self.names)

    def name(self, j: int) -> str:
        return str(j) if self.names is None else self.names[j]

    def kind(self, j: int) -> Kind:
        return self.kinds.get(self.name(j), "number")

    def place(self, name: str) -> int:
        """The column of this name, or -1."""
        j = self._places.get(name)
        return self._folded.get(name_key(name), -1) if j is None else j

    def places(self, names: Iterable[str]) -> Ints:
        """For each name its column, or -1. A column goes to its exact name before a like one."""
        names = list(names)
        exact = {self._places[name] for name in names if name in self._places}
        found = [self.place(name) for name in names]
        for k, j in enumerate(found):
            if j >= 0 and names[k] != self.name(j):
                found[k] = -1 if j in exact else j
                exact.add(j)
        return np.array(found, dtype=np.int64)

    def require(self, needed: Ints, given: Array, where: str) -> None:
        if len(absent := np.setdiff1d(needed[needed >= 0], given)):
            names = listed([self.name(j) for j in absent], "column")
            raise InputError(f"{where} lacks the {names}, which the model needs.", code="no_column")

    def from_numbers(self, X: Matrix, places: Ints | None = None) -> Frame:
        """Column k of X goes to the column `places[k]`, or nowhere if that is -1."""
        if places is not None:
            X = moved(X, places, self.n_numbers)
        return Frame(X, strings=self._strings({}, X.shape[0]))

    def from_frame(self, frame: Frame, places: Ints, spellings: Mapping[str, Any]) -> Frame:
        """A frame that was typed on its own, with its columns placed and typed as these are."""
        d, n = frame.numbers.shape[1], len(frame)
        numbers = np.where(places[:d] < self.n_numbers, places[:d], -1)
        for k in range(d) if frame.kinds or self.kinds else ():
            name = frame.names[k] if frame.names else ""
            if numbers[k] >= 0 and (frame.kinds.get(name) == "date") != (
                self.kind(numbers[k]) == "date"
            ):
                wanted = _WANTED[self.kind(numbers[k])]
                raise InputError(f"The model needs {wanted} in column {quoted(name)}.")
        X = moved(frame.numbers, numbers, self.n_numbers)
        strings: dict[int, tuple[Array, Sequence[Any]]] = {}
        for k in np.flatnonzero(places[:d] >= self.n_numbers).tolist():
            strings[places[k]] = _as_strings(frame, k)
        for column, j in zip(frame.strings, places[d:], strict=True):
            if j >= self.n_numbers:
                strings[j] = column.codes, column.values
            elif j >= 0:
                read = [self._number(value, j, spellings, "A row") for value in column.values]
                values = np.array([*read, np.nan])[column.codes, None]
                values = sparse.csr_array(values) if sparse.issparse(X) else values
                X = X + moved(values, np.array([j]), self.n_numbers)
        return Frame(X, strings=self._strings(strings, n))

    def from_records(
        self, records: Sequence[Mapping[str, Any]], needed: Ints, spellings: Mapping[str, Any]
    ) -> Frame:
        n, d = len(records), self.n_numbers
        rows, columns, values = list[int](), list[int](), list[float]()
        cells: dict[int, list[Any]] = {j: [None] * n for j in range(d, self.width)}
        keys, places = None, list[int]()
        for i, record in enumerate(records):
            if keys != (keys := list(record)):
                places = self.places(map(str, keys)).tolist()
                if len(needed) and not set(places).issuperset(needed.tolist()):
                    self.require(needed, np.array(places), f"Record {i}")
            for j, value in zip(places, record.values(), strict=True):
                if j >= d:
                    if isinstance(value, list | dict):
                        raise InputError(
                            f"Record {i} has a nested value in {quoted(self.name(j))}."
                        )
                    cells[j][i] = cell_text(value)
                elif j >= 0:
                    rows.append(i)
                    columns.append(j)
                    values.append(self._number(value, j, spellings, f"Record {i}"))
        if d > _DENSE_RECORDS:
            X = sparse.csr_array((values, (rows, columns)), shape=(n, d), dtype=np.float64)
        else:
            X = np.zeros((n, d))
            X[rows, columns] = values
        return Frame(X, strings=self._strings({j: _coded(own) for j, own in cells.items()}, n))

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

    def _number(self, value: Any, j: int, spellings: Mapping[str, Any], where: str) -> float:
        name, kind = self.name(j), self.kind(j)
        try:
            if isinstance(value, float) and not np.isfinite(value):
                raise ValueError(value)
            return cell_number(value, kind, spellings.get(name))
        except (ValueError, OverflowError) as error:
            raise InputError(
                f"{where} has {quoted(value)} in column {quoted(name)}, which takes "
                f"{_WANTED[kind]}, or null."
            ) from error

    def _strings(
        self, given: Mapping[int, tuple[Array, Sequence[str]]], n: int
    ) -> tuple[Strings, ...]:
        return tuple(
            Strings(
                self.name(j),
                "text" if self.kind(j) == "text" else "category",
                *given.get(j, (np.full(n, -1), ())),
            )
            for j in range(self.n_numbers, self.width)
        )


def moved(X: Matrix, places: Ints, width: int) -> Matrix:
    """X with its column k at `places[k]` (-1 drops it) among `width` columns; the rest are zero."""
    if X.shape[1] == width and np.array_equal(places, np.arange(width)):
        return X
    if sparse.issparse(X) or width > 4 * X.shape[1] + _DENSE_RECORDS:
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


def dense_columns(X: Matrix, columns: Sequence[int] | Ints) -> Floats:
    return X[:, columns].toarray() if sparse.issparse(X) else X[:, columns]


def _coded(cells: Sequence[str | None]) -> tuple[Array, list[str]]:
    places: dict[str, int] = {}
    codes = [-1 if cell is None else places.setdefault(cell, len(places)) for cell in cells]
    return np.array(codes, dtype=np.int64), list(places)


def _as_strings(frame: Frame, k: int) -> tuple[Array, list[str]]:
    """A column that looked like numbers, booleans or dates here, and was words in training."""
    distinct, codes = np.unique(dense_columns(frame.numbers, [k])[:, 0], return_inverse=True)
    kind = frame.kinds.get(frame.names[k]) if frame.names else None
    known = distinct[~np.isnan(distinct)].tolist()
    if kind == "boolean":
        texts = ["true" if number else "false" for number in known]
    elif kind == "date":
        texts = [datetime.fromtimestamp(number, UTC).date().isoformat() for number in known]
    else:
        texts = [cell_text(number) or "" for number in known]
    return np.where(codes < len(known), codes, -1), texts
