"""How the columns of one feature space become the numbers that a method fits."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, replace
from functools import cached_property
from itertools import pairwise
from typing import Any, Self

import numpy as np
from scipy import sparse

from jointfit.archive import grouped, prefixed
from jointfit.data.frame import Frame, all_true, columns_where, stored_values
from jointfit.errors import InputError
from jointfit.features import scaling
from jointfit.features.alignment import (
    ViewMap,
    credited_to_sources,
    fit_view_maps,
    with_missing_views,
)
from jointfit.features.columns import (
    Category,
    Codes,
    ColumnEncoder,
    Counts,
    Date,
    LogNumbers,
    Numbers,
    joined,
    summed_by,
)
from jointfit.features.text import Embedding, columns_of
from jointfit.schema.feature_columns import FeatureColumns
from jointfit.stage import Stage
from jointfit.types import Array, Floats, Ints, Matrix
from jointfit.wording import listed

_FEWEST_COUNTS = 50
#: A narrower table with a column whose mean is past this holds amounts, such as ages or prices.
_LARGEST_MEAN_COUNT = 15


@dataclass(frozen=True, eq=False)
class FeatureSet:
    """With no `parts`, the numbers as given. Otherwise the scaled parts, then the others.

    Attributes:
        shift, scale: the scaled parts' features are (x − shift) × scale.
        dense: whether those make a dense table.
        text_weight: multiplies the other parts' features, which are text, images or counts.
        maps: they predict the features of a view that a row lacks.
    """

    parts: tuple[ColumnEncoder, ...] = ()
    shift: Floats | None = None
    scale: Floats | None = None
    dense: bool = False
    text_weight: float = 1.0
    maps: tuple[ViewMap, ...] = ()

    @classmethod
    def fit(
        cls,
        frame: Frame,
        inputs: FeatureColumns,
        texts: Sequence[ColumnEncoder],
        *,
        nonnegative: bool,
        unit_rows: bool,
        logarithms: bool,
        views: Sequence[Ints] = (),
    ) -> Self:
        """With `unit_rows`, a table's rows get mean length 1, like rows of words.

        `texts` are the parts that stand for the text and image columns.
        """
        parts = [*_parts(frame, inputs, Category, logarithms, views), *texts]
        blocks = [part.apply(frame, []) for part in parts if part.scaled]
        table = joined(blocks) if blocks else np.empty((len(frame), 0))
        dense = scaling.is_dense(table)
        shift, scale = scaling.fit_scaling(table, dense, nonnegative)
        if unit_rows:
            values = stored_values(scaling.apply_scaling(table, shift, scale, dense)).ravel()
            scale /= np.sqrt(values @ values / max(len(frame), 1)) or 1.0
        features = cls(tuple(parts), shift, scale, dense)
        if not len(shift) and not features.names(inputs):
            raise InputError("There is nothing to learn from: every feature is empty or zero.")
        return features

    @classmethod
    def fit_raw(cls, frame: Frame, inputs: FeatureColumns, texts: Sequence[ColumnEncoder]) -> Self:
        """Only tiny numbers are scaled. A gap stays one, in the columns that have gaps here."""
        parts = [
            p.with_gaps() if isinstance(p, Numbers) else p for p in _parts(frame, inputs, Codes)
        ]
        width = sum(len(part.names(inputs)) for part in parts if part.scaled)
        dense = width <= scaling.NARROW or scaling.is_dense(frame.numbers)
        scale = np.ones(width)
        if scaling.has_tiny(frame.numbers):
            scale = scaling.tiny_scales(joined([p.apply(frame, []) for p in parts if p.scaled]))
        return cls((*parts, *texts), np.zeros(width), scale, dense)

    def aligned(
        self, frame: Frame, inputs: FeatureColumns, views: Sequence[Ints], nonnegative: bool
    ) -> Self:
        """With maps between the `views`. Columns that share an embedding are one view."""
        views = list(views)
        for part in self.embeddings:
            columns = inputs.n_numbers + np.array(part.columns)
            views = [np.union1d(v, columns) if columns[0] in v else v for v in views]
        X, floor = self.apply(frame, inputs, []), 0.0 if nonnegative else None
        return replace(self, maps=(*fit_view_maps(X, frame, self.sources(inputs), views, floor),))

    def is_table(self, X: Matrix) -> bool:
        """Whether trees suit the encoded rows X: they are not words, counts, or very wide."""
        if self.shift is None:
            return X.shape[1] <= scaling.NARROW or (
                X.shape[1] < scaling.WIDE and scaling.is_dense(X)
            )
        numbers = sum(len(part.columns) for part in self.parts if isinstance(part, Numbers))
        return all(part.scaled for part in self.parts) and numbers < scaling.WIDE

    def names(self, inputs: FeatureColumns) -> list[str]:
        if not self.parts:
            return [inputs.name(j) for j in range(inputs.width)]
        return [name for part in self.parts for name in part.names(inputs)]

    def sources(self, inputs: FeatureColumns) -> Ints:
        """(features,) the input column that each comes from."""
        if not self.parts:
            return np.arange(inputs.width)
        return np.concatenate([part.sources(inputs) for part in self.parts])

    def by_column(self, terms: Matrix, frame: Frame, inputs: FeatureColumns) -> Matrix:
        """Sparse (n, inputs): the rows' (n, features) `terms`, summed by the column behind them."""
        total = summed_by(terms, self.sources(inputs), inputs.width)
        for part in (part for part in self.embeddings if len(part.columns) > 1):
            columns = inputs.n_numbers + np.array(part.columns)
            moved = total[:, columns[:1]].toarray() * (part.shares(frame) - (columns == columns[0]))
            total = total + summed_by(moved, columns, inputs.width)
        return credited_to_sources(total, frame, self.maps)

    def imputes(self, inputs: FeatureColumns) -> bool:
        """Whether a column that a task lacks counts as missing there, rather than as zero."""
        table = bool(self.parts) and isinstance(self.parts[0], Numbers)
        return table and (self.dense or inputs.n_numbers <= scaling.NARROW)

    def levels(self, inputs: FeatureColumns, most: int) -> dict[str, list[str]]:
        """The commonest values of each category column."""
        return {
            inputs.name(inputs.n_numbers + part.column): list(filter(None, part.levels[:most]))
            for part in self.parts
            if isinstance(part, Category)
        }

    def categorical(self, inputs: FeatureColumns) -> tuple[slice, ...]:
        """The features that each category column becomes."""
        ends = np.cumsum([0, *(len(part.names(inputs)) for part in self.parts if part.scaled)])
        spans = zip(self.parts, pairwise(ends.tolist()), strict=False)
        return tuple(slice(*span) for part, span in spans if isinstance(part, Category))

    @property
    def dense_width(self) -> int:
        """How many features a row holds whether they are zero or not."""
        if self.shift is None:
            return 1
        table = len(self.shift) if self.dense else 1 + int(np.count_nonzero(self.shift))
        predicted = sum(len(m.source) + len(m.target) for m in self.maps)
        return table + predicted + sum(part.row_cells for part in self.parts)

    @property
    def embeddings(self) -> list[Embedding]:
        """They follow the counts, and come before any words."""
        return [part for part in self.parts if isinstance(part, Embedding)]

    @property
    def embedded_span(self) -> tuple[int, int]:
        """Where the embeddings start and stop among the features."""
        assert self.shift is not None
        start = len(self.shift) + sum(len(p.idf) for p in self.parts if isinstance(p, Counts))
        return start, start + sum(len(part.shift) for part in self.embeddings)

    def apply(self, frame: Frame, inputs: FeatureColumns, warnings: list[str]) -> Matrix:
        if self.shift is None or self.scale is None:
            values = stored_values(X := frame.numbers)
            if not all_true(np.isfinite(values)) and (missing := np.isnan(values)).any():
                names = listed([inputs.name(j) for j in columns_where(X, missing)], "column")
                raise InputError(f"With `preprocess: none` no value may be missing, as in {names}.")
            return X
        table, texts = [], []
        for part in self.parts:
            X = part.apply(frame, warnings)
            if part.scaled:
                table.append(X)
            else:
                texts.append(X if self.text_weight == 1 else self.text_weight * X)
        if table:
            table = [scaling.apply_scaling(joined(table), *self._scaling)]
        X = joined(table + texts) if texts else table[0]
        return with_missing_views(X, frame, self.maps) if self.maps else X

    @cached_property
    def _scaling(self) -> tuple[Floats, Floats, bool]:
        """A dense table's are shaped as a row, which spares one row the cost of broadcasting."""
        shift, scale = self.shift, self.scale
        assert shift is not None
        assert scale is not None
        return (shift[None], scale[None], True) if self.dense else (shift, scale, False)

    def origin(self, width: int) -> Floats | None:
        """The `width` features of a row that is zero before scaling."""
        if self.shift is None or self.scale is None:
            return None
        return np.pad(-self.shift * self.scale, (0, width - len(self.shift)))

    def to_user_units(self, W: Floats, intercepts: Floats) -> tuple[Floats, Floats]:
        """Weights on the features as they are before scaling."""
        if self.shift is None or self.scale is None:
            return W, intercepts
        W = W.copy()
        W[: len(self.scale)] *= self.scale[:, None]
        W[len(self.scale) :] *= self.text_weight
        return W, intercepts - self.shift @ W[: len(self.shift)]

    @property
    def units(self) -> str:
        """In words, what the weights of `to_user_units` multiply."""
        units = "Each weight multiplies its column's value."
        if any(isinstance(part, Category) for part in self.parts):
            units += " A weight named `column=value` counts where the column has that value."
        if self.embeddings:
            units += " An embedding is centred, and scaled to a mean squared length of 1."
        if not all(part.scaled or isinstance(part, Embedding) for part in self.parts):
            units += " A word's or a count's value is its tf-idf, in a row of unit length."
        if self.maps:
            units += " A view that a row lacks is first predicted from its other views."
        return units

    def dump(self) -> tuple[dict[str, Any], dict[str, Array]]:
        parts, arrays = [], dict[str, Array]()
        for k, part in enumerate((*self.parts, *self.maps)):
            settings, part_arrays = part.dump()
            parts.append({"kind": part.kind, "settings": settings})
            arrays |= prefixed(str(k), part_arrays)
        if self.shift is not None and self.scale is not None:
            arrays |= {"shift": self.shift, "scale": self.scale}
        return {"parts": parts, "dense": self.dense, "text_weight": self.text_weight}, arrays

    @classmethod
    def restore(cls, settings: Mapping[str, Any], arrays: Mapping[str, Array]) -> Self:
        groups = grouped(arrays)
        parts: tuple[Any, ...] = tuple(
            Stage.named(part["kind"]).restore(part["settings"], groups[str(k)])
            for k, part in enumerate(settings["parts"])
        )
        shift, scale = arrays.get("shift"), arrays.get("scale")
        maps = tuple(part for part in parts if isinstance(part, ViewMap))
        parts = parts[: len(parts) - len(maps)]
        return cls(parts, shift, scale, settings["dense"], settings["text_weight"], maps)


def _parts(
    frame: Frame,
    inputs: FeatureColumns,
    category: type[Category],
    logarithms: bool = False,
    views: Sequence[Ints] = (),
) -> list[ColumnEncoder]:
    """For all columns but text and images. The scaled ones come first."""
    X = frame.numbers
    parts: list[ColumnEncoder] = [Date.fit(frame, j) for j in inputs.dates]
    if holds_counts(frame, inputs):
        counts = Counts.fit(X)
        parts += [counts.among(view) for view in views if view[0] < X.shape[1]] or [counts]
    else:
        used = np.arange(X.shape[1])
        if not scaling.is_dense(X):
            used = columns_where(X, stored_values(X) != 0).astype(np.int64)
        used = np.setdiff1d(used, inputs.dates).astype(np.int64)
        if logarithms and scaling.is_dense(X) and len((skewed := LogNumbers.fit(X, used)).columns):
            parts.append(skewed)
            used = np.setdiff1d(used, skewed.columns)
        parts.insert(0, Numbers.fit(X, used))
    parts += [category.fit(frame.strings[k], k) for k in columns_of("category", frame)]
    parts.sort(key=lambda part: not part.scaled)
    return parts


def holds_counts(frame: Frame, inputs: FeatureColumns) -> bool:
    """Whether the numbers are a bag of words or the like: many, whole, small and mostly zero."""
    X = frame.numbers
    n, d = X.shape
    if d < _FEWEST_COUNTS or "date" in inputs.kinds.values():
        return False
    if not 0 < scaling.count_nonzero(X) <= 0.6 * n * d:
        return False
    values = X.data if sparse.issparse(X) else X[X != 0]
    if not ((values >= 0) & (values == np.rint(values))).all():
        return False
    return d >= scaling.WIDE or (values.max() > 1 and X.mean(axis=0).max() <= _LARGEST_MEAN_COUNT)
