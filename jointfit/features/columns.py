"""Ways to turn input columns into features. Each is fitted once, and stored with the model."""

import re
from abc import ABC, abstractmethod
from collections.abc import Sequence
from dataclasses import dataclass, replace
from functools import cached_property
from itertools import pairwise
from typing import Any, ClassVar, Self

import numpy as np
from numpy.lib.stride_tricks import sliding_window_view
from scipy import sparse

from jointfit.data.frame import (
    Frame,
    Strings,
    all_true,
    columns_where,
    dense_columns,
    name_key,
    stored_values,
)
from jointfit.data.outliers import column_limits, outside
from jointfit.io.cells import cell_numeral, lacks_number
from jointfit.schema.feature_columns import FeatureColumns, with_indices
from jointfit.stage import Stage
from jointfit.types import Array, Floats, Ints, Matrix
from jointfit.wording import Alert, listed, quoted

_DAY = 86_400.0
_PERIODS = {"season": 365.2425 * _DAY, "weekday": 7 * _DAY, "hour": _DAY}
#: A column with more values than this keeps only those that occur twice.
_MANY_LEVELS = 200
#: A column whose largest value is this many times its median is skewed.
_SKEWED = 5.0
#: So few indicators are quicker dense than sparse.
_FEW_CELLS = 2**15
#: Chinese and Japanese put no spaces between words, so each of their characters counts as one.
_WORD = re.compile(
    r"[\u3040-\u30ff\u4e00-\u9fff]|[^\W\u3040-\u30ff\u4e00-\u9fff]+(?:['’]\w+)?|[!?]"
)


class ColumnEncoder(Stage, ABC):
    #: Whether its columns are then centred and scaled.
    scaled: ClassVar[bool] = True

    @property
    def row_cells(self) -> int:
        """How many numbers it works on for a row, where that is far more than the row holds."""
        return 0

    @abstractmethod
    def names(self, inputs: FeatureColumns) -> list[str]: ...

    @abstractmethod
    def apply(self, frame: Frame, warnings: list[str]) -> Matrix:
        """(n, features) for a frame whose columns are the model's."""

    def sources(self, inputs: FeatureColumns) -> Ints:
        """(features,) the input column behind each: by default the `column` of strings."""
        return np.full(len(self.names(inputs)), inputs.n_numbers + vars(self)["column"])


@dataclass(frozen=True, eq=False)
class Numbers(ColumnEncoder):
    """The ascending `columns`, with `means` for missing values.

    Attributes:
        has_missing: those of them that also get a flag for a missing value.
        limits: (2, columns), if training had wild values. One outside them counts as missing, so
            that it has no pull on the column's scale or weight.
    """

    kind = "numbers"
    columns: Ints
    means: Floats
    has_missing: Ints
    limits: Floats | None = None

    @classmethod
    def fit(cls, X: Matrix, columns: Ints) -> Self:
        limits = column_limits(X := selected(X, columns))
        X = _within(X, limits)
        missing = np.isnan(stored_values(X))
        has_missing = columns_where(X, missing).astype(np.int64)
        known = np.full(len(columns), X.shape[0])
        if len(has_missing):
            X, flags = _filled(X, np.zeros(len(columns)))
            known -= flags.sum(axis=0).astype(np.int64)
        return cls(columns, X.sum(axis=0) / np.maximum(known, 1), has_missing, limits)

    def with_gaps(self) -> Self:
        """Leaves missing values in the `has_missing` columns, and wild ones as they are."""
        means = self.means.copy()
        means[self.has_missing] = np.nan
        return replace(self, means=means, has_missing=self.has_missing[:0], limits=None)

    def names(self, inputs: FeatureColumns) -> list[str]:
        names = [inputs.name(j) for j in self.columns.tolist()]
        return names + [f"{names[k]} is missing" for k in self.has_missing]

    def sources(self, inputs: FeatureColumns) -> Ints:
        return np.append(self.columns, self.columns[self.has_missing])

    def apply(self, frame: Frame, warnings: list[str]) -> Matrix:
        X = _within(selected(frame.numbers, self.columns), self.limits)
        if not len(self.has_missing) and all_true(np.isfinite(stored_values(X))):
            return X
        X, flags = _filled(X, self.means)
        return joined([X, flags[:, self.has_missing]])


@dataclass(frozen=True, eq=False)
class LogNumbers(ColumnEncoder):
    """log(x + shift) of `columns` that span orders of magnitude, such as populations.

    Each also has a flag for a missing value, which takes the mean logarithm.
    """

    kind = "log_numbers"
    columns: Ints
    shift: Floats
    means: Floats

    @classmethod
    def fit(cls, X: Matrix, candidates: Ints) -> Self:
        """Takes those of the `candidates` that are skewed and never negative."""
        columns, shifts, means = [], [], []
        for j, x in zip(candidates, dense_columns(X, candidates).T, strict=True):
            x = x[~np.isnan(x)]
            if len(positive := x[x > 0]) and x.min() >= 0:
                low, middle, high = np.quantile(positive, [0.01, 0.5, 1])
                if high > _SKEWED * middle:
                    columns.append(j)
                    shifts.append(low if len(positive) < len(x) else low / 100)
                    means.append(np.log(x + shifts[-1]).mean())
        return cls(np.array(columns, np.int64), np.array(shifts), np.array(means))

    def names(self, inputs: FeatureColumns) -> list[str]:
        names = [inputs.name(j) for j in self.columns.tolist()]
        return [f"log of {name}" for name in names] + [f"{name} is missing" for name in names]

    def sources(self, inputs: FeatureColumns) -> Ints:
        return np.tile(self.columns, 2)

    def apply(self, frame: Frame, warnings: list[str]) -> Matrix:
        logs = np.log(np.maximum(dense_columns(frame.numbers, self.columns), 0) + self.shift)
        return np.hstack(_filled(logs, self.means))


@dataclass(frozen=True, eq=False)
class Date(ColumnEncoder):
    """Days since 1970, and a sine and cosine for each of `periods` (names in `_PERIODS`).

    With `local`, the cycles follow the clock as it was written, and not UTC.
    """

    kind = "date"
    column: int
    mean: float
    periods: list[str]
    local: bool = False

    @classmethod
    def fit(cls, frame: Frame, column: int) -> Self:
        seconds = frame.local_seconds(column)
        seconds = seconds[~np.isnan(seconds)]
        if not len(seconds):
            return cls(column, 0.0, [])
        days = seconds // _DAY
        # A cycle that the data has not been round once would only mimic the trend.
        varies = {
            "season": np.ptp(days) >= 330,
            "weekday": np.ptp(days) >= 7 and np.ptp(days % 7) > 0,
            "hour": np.ptp(seconds % _DAY) > 0,
        }
        mean = float(np.nanmean(dense_columns(frame.numbers, [column])))
        return cls(column, mean, [name for name in _PERIODS if varies[name]], local=True)

    def names(self, inputs: FeatureColumns) -> list[str]:
        parts = ["days since 1970"]
        parts += [f"{period}, {wave}" for period in self.periods for wave in ("sine", "cosine")]
        parts += ["weekend"] * ("weekday" in self.periods)
        return [f"{inputs.name(self.column)} ({part})" for part in parts]

    def sources(self, inputs: FeatureColumns) -> Ints:
        return np.full(len(self.names(inputs)), self.column)

    def apply(self, frame: Frame, warnings: list[str]) -> Matrix:
        seconds = dense_columns(frame.numbers, [self.column])[:, 0]
        parts: list[Array] = [np.where(np.isnan(seconds), self.mean, seconds) / _DAY]
        if self.local and frame.utc_offsets:
            seconds = frame.local_seconds(self.column)
        for period in self.periods:
            angle = 2 * np.pi * seconds / _PERIODS[period]
            parts += [np.sin(angle), np.cos(angle)]
        if "weekday" in self.periods:
            # 1 January 1970 was a Thursday.
            parts.append((seconds // _DAY + 3) % 7 >= 5)
        return np.nan_to_num(np.column_stack(parts))


@dataclass(frozen=True, eq=False)
class Category(ColumnEncoder):
    """An indicator for each of `levels`, commonest first; None is a missing value."""

    kind = "category"
    column: int
    levels: list[str | None]

    @classmethod
    def fit(cls, strings: Strings, column: int) -> Self:
        counts = np.bincount(strings.codes + 1, minlength=len(strings.values) + 1).tolist()
        totals, spelt = dict[str | None, int](), dict[str | None, str | None]()
        found = zip(counts, [None, *strings.values], strict=True)
        for count, value in sorted(found, key=lambda pair: (-pair[0], pair[1] or "")):
            key = None if value is None else name_key(value)
            totals[key] = totals.get(key, 0) + count
            spelt.setdefault(key, value)
        least = 2 if len(totals) > _MANY_LEVELS else 1
        keys = sorted(totals, key=lambda key: (-totals[key], key or ""))
        return cls(column, [spelt[key] for key in keys if totals[key] >= least])

    def names(self, inputs: FeatureColumns) -> list[str]:
        name = inputs.name(inputs.n_numbers + self.column)
        return [f"{name} is missing" if v is None else f"{name}={v}" for v in self.levels]

    def apply(self, frame: Frame, warnings: list[str]) -> Matrix:
        level, n = self._level(frame, warnings), len(frame)
        if len(self.levels) <= 16 or n == 1 or n * len(self.levels) <= _FEW_CELLS:
            return self._features[level]
        rows = np.flatnonzero(level >= 0)
        return sparse.csr_array((np.ones(len(rows)), (rows, level[rows])), (n, len(self.levels)))

    def _level(self, frame: Frame, warnings: list[str]) -> Ints:
        """Each row's place in `levels`, or -1."""
        strings = frame.strings[self.column]
        codes, values = strings.codes, strings.values
        if len(values) > len(codes):  # A block of rows holds few of a large column's values.
            used, codes = np.unique(codes, return_inverse=True)
            codes, values = codes - (used[:1] < 0), [values[k] for k in used if k >= 0]
        places = list(map(self._place, values))
        level = np.array([*places, self._places.get(None, -1)]).take(codes)
        if -1 in places and len(unseen := np.unique(codes[(level < 0) & (codes >= 0)])):
            named = listed([values[k] for k in unseen], "value")
            message = f"The model learned nothing about the {named} of {quoted(strings.name)}."
            warnings.append(Alert(message, "new_category", strings.name))
        return level

    def _place(self, value: str) -> int:
        place = self._places.get(name_key(value))
        return self._by_meaning.get(_meaning(value), -1) if place is None else place

    @cached_property
    def _features(self) -> Floats:
        """Each level's row of indicators, and then zeros. The rows are views of one vector."""
        width = len(self.levels)
        return sliding_window_view(np.eye(1, 2 * width, width)[0], width)[::-1]

    @cached_property
    def _places(self) -> dict[str | None, int]:
        return {None if v is None else name_key(v): k for k, v in enumerate(self.levels)}

    @cached_property
    def _by_meaning(self) -> dict[float | None, int]:
        """A spreadsheet or JSON may turn `007` into 7, or `yes` into true."""
        places: dict[float | None, int] = {}
        for k, level in enumerate(self.levels):
            if level is not None and (number := _meaning(level)) is not None:
                places[number] = -1 if number in places else k
        return places


@dataclass(frozen=True, eq=False)
class Codes(Category):
    """One column of each row's place in `levels`, and NaN for a value that is not among them."""

    kind = "category_codes"

    def names(self, inputs: FeatureColumns) -> list[str]:
        return [inputs.name(inputs.n_numbers + self.column)]

    def apply(self, frame: Frame, warnings: list[str]) -> Matrix:
        return self._features.take(self._level(frame, warnings), 0)

    @cached_property
    def _features(self) -> Floats:
        return np.append(np.arange(len(self.levels)), np.nan)[:, None]


@dataclass(frozen=True, eq=False)
class Counts(ColumnEncoder):
    """log(1 + count) × idf of the ascending `columns`, in rows of unit length."""

    kind = "counts"
    scaled = False
    columns: Ints
    idf: Floats

    @classmethod
    def fit(cls, X: Matrix) -> Self:
        X = sparse.csr_array(X)
        columns, rows = np.unique(X.indices[X.data > 0], return_counts=True)
        return cls(columns.astype(np.int64), _idf(rows, X.shape[0]))

    def among(self, columns: Ints) -> Self:
        """For one view, whose counts then have unit length by themselves."""
        kept = np.isin(self.columns, columns)
        return replace(self, columns=self.columns[kept], idf=self.idf[kept])

    def names(self, inputs: FeatureColumns) -> list[str]:
        return [inputs.name(j) for j in self.columns.tolist()]

    def sources(self, inputs: FeatureColumns) -> Ints:
        return self.columns

    def apply(self, frame: Frame, warnings: list[str]) -> Matrix:
        return _weighted(selected(sparse.csr_array(frame.numbers), self.columns), self.idf)


@dataclass(frozen=True, eq=False)
class Text(ColumnEncoder):
    """Words and pairs of words, weighted as `Counts` are."""

    kind = "text"
    scaled = False
    #: A term is kept if so many texts have it, and it is among so many commonest.
    fewest_texts: ClassVar[int] = 2
    most_terms: ClassVar[int] = 2**18
    column: int
    terms: list[str]
    idf: Floats

    @staticmethod
    def terms_of(text: str) -> list[str]:
        words = _WORD.findall(text.casefold().replace("’", "'"))
        return words + [f"{first} {second}" for first, second in pairwise(words)]

    @classmethod
    def fit(cls, strings: Strings, column: int) -> Self:
        texts = [strings.values[k] for k in np.unique(strings.codes[strings.codes >= 0])]
        if not any(map(cls.terms_of, texts)):
            return cls(column, [], np.empty(0))
        vectoriser = _vectoriser(analyzer=cls.terms_of, binary=True)
        rows = np.asarray(vectoriser.fit_transform(texts).sum(axis=0))[0]
        kept = np.flatnonzero(rows >= min(cls.fewest_texts, rows.max()))
        kept = np.sort(kept[np.argsort(-rows[kept], kind="stable")[: cls.most_terms]])
        terms = vectoriser.get_feature_names_out()[kept].tolist()
        return cls(column, terms, _idf(rows[kept], len(texts)))

    def names(self, inputs: FeatureColumns) -> list[str]:
        name = inputs.name(inputs.n_numbers + self.column)
        return [f"{name}: {term}" for term in self.terms]

    def apply(self, frame: Frame, warnings: list[str]) -> Matrix:
        if not self.terms:
            return np.empty((len(frame), 0))
        strings = frame.strings[self.column]
        used, codes = np.unique(strings.codes, return_inverse=True)
        counts = self._counter.transform([strings.values[k] if k >= 0 else "" for k in used])
        sizes, first = np.diff(counts.indptr), int(len(used) and used[0] < 0)
        if not sizes[first:].all():
            example = quoted(strings.values[used[first + sizes[first:].argmin()]])
            message = (
                f"Column {quoted(strings.name)} has text with no known word, such as {example}. "
                "Its words play no part in the prediction: train on texts like it."
            )
            warnings.append(Alert(message, "no_known_word", strings.name))
        return _weighted(sparse.csr_array(counts), self.idf)[codes]

    def sources(self, inputs: FeatureColumns) -> Ints:
        return np.full(len(self.terms), inputs.n_numbers + self.column)

    @cached_property
    def _counter(self) -> Any:
        return _vectoriser(analyzer=self.terms_of, vocabulary=self.terms).fit([])


def selected(X: Matrix, columns: Ints) -> Matrix:
    """X's ascending `columns`, at a cost that does not grow with a sparse X's width."""
    if len(columns) == X.shape[1]:
        return X
    if isinstance(X, np.ndarray):
        return X.take(columns, 1)
    if not len(columns):
        return X[:, columns]
    places = np.minimum(np.searchsorted(columns, X.indices), len(columns) - 1)
    return with_indices(X, np.where(columns[places] == X.indices, places, -1), len(columns))


def joined(blocks: Sequence[Matrix]) -> Matrix:
    if len(blocks) == 1:
        return blocks[0]
    for block in blocks:
        if not isinstance(block, np.ndarray):
            return sparse.hstack([sparse.csr_array(X) for X in blocks], format="csr")
    return np.concatenate(blocks, 1)


def summed_by(X: Matrix, places: Ints, width: int) -> Matrix:
    """Sparse, with X's column k added to the column `places[k]`; -1 drops it."""
    cells = sparse.coo_array(X)
    kept = (column := places[cells.col]) >= 0
    entries = cells.data[kept], (cells.row[kept], column[kept])
    return sparse.csr_array(entries, (X.shape[0], width))


def _within(X: Matrix, limits: Floats | None) -> Matrix:
    """X with its values outside the (2, columns) `limits` missing."""
    if limits is None:
        return X
    X = X.toarray() if sparse.issparse(X) else X
    return np.where(outside(X, limits), np.nan, X)


def _filled(X: Matrix, means: Floats) -> tuple[Matrix, Matrix]:
    """X with `means` for its missing values, and 1 where those were."""
    missing = np.isnan(stored_values(X))
    if not sparse.issparse(X):
        return np.where(missing, means, X), missing.astype(np.float64)
    filled, flags = X.copy(), X.copy()
    filled.data[missing] = means[X.indices[missing]]
    flags.data = missing.astype(np.float64)
    flags.eliminate_zeros()
    return filled, flags


def _meaning(value: str) -> float | None:
    if lacks_number(value):
        return np.nan
    numeral = cell_numeral(value)
    return None if numeral is None else numeral.value(None)


def _vectoriser(**options: Any) -> Any:
    # Imported late: a server whose models have no text never pays for scikit-learn.
    from sklearn.feature_extraction.text import CountVectorizer

    return CountVectorizer(dtype=np.float64, **options)


def _idf(rows_with_term: Ints, n: int) -> Floats:
    return np.log((1 + n) / (1 + rows_with_term)) + 1


def _weighted(X: Matrix, idf: Floats) -> Matrix:
    # fmax also counts a missing value as none.
    data = np.log1p(np.fmax(X.data, 0)) * idf[X.indices]
    row = np.repeat(np.arange(X.shape[0]), np.diff(X.indptr))
    length = np.sqrt(np.bincount(row, data**2, minlength=X.shape[0]))
    data /= np.where(length > 0, length, 1)[row]
    return sparse.csr_array((data, X.indices, X.indptr), shape=X.shape)
