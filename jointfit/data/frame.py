"""Typed, unencoded feature columns."""

from collections.abc import Iterable, Mapping, Sequence
from dataclasses import dataclass, field, replace
from datetime import datetime, timedelta, timezone
from typing import Any, Literal, Self, TypeAlias

import numpy as np
from scipy import sparse

from jointfit.data.decimals import pack, unpack
from jointfit.data.images import StoredImage
from jointfit.types import Array, Matrix

Kind: TypeAlias = Literal["number", "boolean", "date", "category", "text", "image"]


@dataclass(frozen=True, eq=False)
class Strings:
    """Categories, texts or `ImageCell`s. Row i holds `values[codes[i]]`, or nothing for -1."""

    name: str
    kind: Literal["category", "text", "image"]
    codes: Array
    values: Sequence[str]


@dataclass(frozen=True, eq=False)
class Frame:
    """Rows of features. Columns are numbered through `numbers` and then through `strings`.

    Attributes:
        numbers: (n, d) float64, dense or CSR with sorted, distinct indices. NaN is a missing
            value. A boolean is 0 or 1, and a date is seconds since 1970 in UTC.
        names: of the d columns, in the file's order; None for a bare matrix, which has no strings.
        kinds: the names of the columns of `numbers` that are booleans or dates.
        utc_offsets: for each column of dates that has zones, by its number: how many seconds each
            row's clock, as it was written, is ahead of UTC.
    """

    numbers: Matrix
    names: Sequence[str] | None = None
    kinds: Mapping[str, Literal["boolean", "date"]] = field(default_factory=dict)
    strings: tuple[Strings, ...] = ()
    utc_offsets: Mapping[int, Array] = field(default_factory=dict)

    def __len__(self) -> int:
        return self.numbers.shape[0]

    @property
    def width(self) -> int:
        return self.numbers.shape[1] + len(self.strings)

    def columns(self) -> dict[str, Kind]:
        """Each named column's kind, in order."""
        kinds: dict[str, Kind] = {name: self.kinds.get(name, "number") for name in self.names or ()}
        return kinds | {column.name: column.kind for column in self.strings}

    def take(self, rows: slice | Array) -> Self:
        strings = tuple(replace(column, codes=column.codes[rows]) for column in self.strings)
        zones = {j: offsets[rows] for j, offsets in self.utc_offsets.items()}
        return replace(self, numbers=self.numbers[rows], strings=strings, utc_offsets=zones)

    def local_seconds(self, j: int) -> Array:
        """A column of dates by the clock as written, which gives the weekday, hour and season."""
        return dense_columns(self.numbers, [j])[:, 0] + self.utc_offsets.get(j, 0)

    def cells(self, j: int) -> list[Any]:
        """Named column j as Python values, with None for the missing."""
        assert self.names is not None
        if (k := j - len(self.names)) >= 0:
            return np.array([*self.strings[k].values, None], object)[self.strings[k].codes].tolist()
        numbers = dense_columns(self.numbers, [j])[:, 0].tolist()
        if (kind := self.kinds.get(self.names[j])) != "date":
            return [(bool(x) if kind else x) if x == x else None for x in numbers]
        offsets = self.utc_offsets.get(j, np.full(len(self), np.nan)).tolist()
        return [_datetime(x, s) if x == x else None for x, s in zip(numbers, offsets, strict=True)]

    def beside(self, other: "Frame") -> "Frame":
        """These named columns, and then the other's, which are dense."""
        X, d = self.numbers, self.numbers.shape[1]
        parts = [X, other.numbers]
        return Frame(
            sparse.hstack(parts, "csr") if sparse.issparse(X) else np.hstack(parts),
            [*(self.names or ()), *(other.names or ())],
            {**self.kinds, **other.kinds},
            self.strings + other.strings,
            {**self.utc_offsets, **{d + j: ahead for j, ahead in other.utc_offsets.items()}},
        )

    def select(self, columns: Array | None) -> "Frame":
        """These named columns, in this order. None, like a bare matrix, keeps them all."""
        if columns is None or self.names is None:
            return self
        X, d = self.numbers, self.numbers.shape[1]
        if not np.array_equal(numeric := columns[columns < d], np.arange(d)):
            X = X[:, numeric].sorted_indices() if sparse.issparse(X) else X.take(numeric, axis=1)
        names = [self.names[j] for j in numeric.tolist()]
        kinds = {name: self.kinds[name] for name in names if name in self.kinds}
        strings = tuple(self.strings[j - d] for j in columns[columns >= d])
        return Frame(
            X, names, kinds, strings, self.moved_offsets(numeric.tolist(), range(len(numeric)))
        )

    def moved_offsets(self, old: Iterable[int], new: Iterable[int]) -> dict[int, Array]:
        """`utc_offsets`, once the columns `old` have become the columns `new`."""
        pairs = zip(old, new, strict=True) if self.utc_offsets else ()
        return {k: self.utc_offsets[j] for j, k in pairs if j in self.utc_offsets and k >= 0}

    def dump(self) -> tuple[dict[str, Any], dict[str, Any]]:
        arrays: dict[str, Any]
        X = self.numbers
        if sparse.issparse(X):
            arrays = pack("data", X.data) | {"indices": X.indices, "indptr": X.indptr}
        else:
            arrays = pack("numbers", X)
        arrays |= {f"codes_{j}": column.codes for j, column in enumerate(self.strings)}
        arrays |= {f"zones_{j}": offsets for j, offsets in self.utc_offsets.items()}
        for column in (column for column in self.strings if column.kind == "image"):
            images: Sequence[Any] = column.values
            arrays |= {str(image): StoredImage(image) for image in images}
        settings = {
            "shape": [int(size) for size in X.shape],
            "names": None if self.names is None else list(self.names),
            "kinds": dict(self.kinds),
            "strings": [[c.name, c.kind, list(c.values)] for c in self.strings],
        }
        return settings, arrays

    @classmethod
    def restore(cls, settings: Mapping[str, Any], arrays: Mapping[str, Any]) -> Self:
        """Among the `arrays`, each image is an `ImageCell` under its own hash."""
        if "indptr" in arrays:
            parts = unpack("data", arrays), arrays["indices"], arrays["indptr"]
            X = sparse.csr_array(parts, shape=tuple(settings["shape"]))
        else:
            X = unpack("numbers", arrays)
        strings = tuple(
            Strings(
                name,
                kind,
                arrays[f"codes_{j}"],
                [arrays[key] for key in values] if kind == "image" else values,
            )
            for j, (name, kind, values) in enumerate(settings["strings"])
        )
        zones = {
            int(key[6:]): offsets for key, offsets in arrays.items() if key.startswith("zones_")
        }
        return cls(X, settings["names"], settings["kinds"], strings, zones)


def _datetime(seconds: float, offset: float) -> datetime:
    clock = datetime(1970, 1, 1) + timedelta(seconds=seconds + np.nan_to_num(offset))
    return clock if np.isnan(offset) else clock.replace(tzinfo=timezone(timedelta(seconds=offset)))


def name_key(name: str) -> str:
    """Column names, and categories, match whatever their letter case and spacing."""
    return " ".join(name.split()).casefold()


def stored_values(X: Matrix) -> Array:
    return X if isinstance(X, np.ndarray) else X.data


def all_true(flags: Array) -> bool:
    """`flags.all()`, at a tenth of its cost for one row. Each prediction makes several checks."""
    return 0 not in flags.tobytes("A")


def dense_columns(X: Matrix, columns: Sequence[int] | Array) -> Array:
    return X[:, columns].toarray() if sparse.issparse(X) else X[:, columns]


def columns_where(X: Matrix, found: Array) -> Array:
    """The columns, in order, that hold one of the `stored_values` marked in `found`."""
    return np.unique(X.indices[found]) if sparse.issparse(X) else np.flatnonzero(found.any(axis=0))
