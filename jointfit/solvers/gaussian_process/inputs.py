"""From encoded rows, with their units, gaps and category codes, to what the kernel compares."""

from dataclasses import dataclass
from functools import cached_property
from typing import NamedTuple, Self

import numpy as np
from scipy import sparse

from jointfit.data.frame import dense_columns
from jointfit.data.tasks import Tasks
from jointfit.types import Floats, Ints, Matrix

#: A category with more levels than this gets an effect for each, and no place in the distance.
_FEW_LEVELS = 12
#: The most numeric columns that the kernel takes.
MOST_COLUMNS = 400
#: In place of a level: the coordinate is the column's number, or says whether that is missing.
_NUMBER, _MISSING = -2, -1
#: Numbers count as at most so many spreads from their centre, which keeps all sums finite.
_FURTHEST = 1e100


class Points(NamedTuple):
    """Rows as the kernel takes them.

    Attributes:
        compressed: (n, p) the coordinates, with their tails drawn in, for the Matérn kernel.
        plain: (n, p) the same with their tails, for the linear kernel.
        levels: (n, factors) each row's level, numbered through all factors; -1 for an unknown one.
    """

    compressed: Floats
    plain: Floats
    levels: Ints

    def take(self, rows: Ints) -> "Points":
        return Points(self.compressed[rows], self.plain[rows], self.levels[rows])


@dataclass(frozen=True, eq=False)
class KernelInputs:
    """Coordinate j is the encoded column `columns[j]`, less `centres[j]`, over `spreads[j]`.

    Attributes:
        levels: (p,) the category code that a coordinate indicates, or `_NUMBER` or `_MISSING`.
        factor_columns, factor_sizes: the categories of many levels, and how many have an effect.
    """

    columns: Ints
    levels: Ints
    centres: Floats
    spreads: Floats
    factor_columns: Ints
    factor_sizes: Ints

    @classmethod
    def fit(cls, tasks: Tasks, labels: Floats, most_levels: int) -> Self:
        """Up to `most_levels` in all get effects. `labels` only choose among too many columns."""
        categories = [span.start for span in tasks.categorical]
        numbers = _most_related(
            tasks.X, np.setdiff1d(np.arange(tasks.X.shape[1]), categories), labels
        )
        found, factors = list[tuple[int, int, float, float]](), dict[int, int]()
        for j in sorted([*numbers.tolist(), *categories]):
            x = dense_columns(tasks.X, [j])[:, 0]
            distinct = np.unique(known := x[~np.isnan(x)])
            if j not in categories:
                if len(distinct) > 1:
                    found.append((j, _NUMBER, *_centre_and_spread(known)))
                if 0 < len(known) < len(x):
                    found.append((j, _MISSING, 1 - len(known) / len(x), 1.0))
            elif len(distinct) > _FEW_LEVELS:
                factors[j] = int(distinct[-1]) + 1
            elif len(distinct) > 1:
                indicated = distinct[:1] if len(distinct) == 2 else distinct
                found += [(j, int(level), float(np.mean(x == level)), 1.0) for level in indicated]
        columns, levels, centres, spreads = np.array(found).reshape(-1, 4).T
        # Codes number the levels from the commonest, so the rarest are those left without effects.
        sizes = np.array([*factors.values()], np.int64)
        sizes = np.minimum(sizes, fair_share(sizes, most_levels))
        coordinates = columns.astype(np.int64), levels.astype(np.int64), centres, spreads
        return cls(*coordinates, np.array([*factors], np.int64), sizes)

    def points(self, X: Matrix) -> Points:
        x = dense_columns(X, self.columns)
        if len(indicators := self._indicators):
            x[:, indicators] = np.fmax(x[:, indicators], -1) == self.levels[indicators]
        if len(flags := self._flags):
            x[:, flags] = np.isnan(x[:, flags])
        x = np.minimum(np.maximum((x - self.centres) / self.spreads, -_FURTHEST), _FURTHEST)
        x[np.isnan(x)] = 0
        levels = np.empty((len(x), 0), np.int64)
        if len(sizes := self.factor_sizes):
            codes = dense_columns(X, self.factor_columns)
            levels = np.where(codes < sizes, codes + sizes.cumsum() - sizes, -1).astype(np.int64)
        return Points(np.arcsinh(x), x, levels)

    @cached_property
    def _indicators(self) -> Ints:
        return np.flatnonzero(self.levels >= 0)

    @cached_property
    def _flags(self) -> Ints:
        return np.flatnonzero(self.levels == _MISSING)


def fair_share(sizes: Ints, budget: int) -> int:
    """The largest cap on each of `sizes` that keeps their sum within `budget`."""
    ascending = np.sort(sizes)
    left = budget - (ascending.cumsum() - ascending)
    return int((left // np.arange(len(sizes), 0, -1)).max(initial=0))


def _centre_and_spread(x: Floats) -> tuple[float, float]:
    """The median, and a deviation that a few wild values do not change."""
    low, centre, high = np.quantile(x, [0.16, 0.5, 0.84])
    away = np.abs(x - centre)
    return float(centre), float((high - low) / 2 or np.median(away[away > 0]))


def _most_related(X: Matrix, columns: Ints, labels: Floats) -> Ints:
    """Up to `MOST_COLUMNS` of `columns`: those most correlated with the centred `labels`."""
    if len(columns) <= MOST_COLUMNS:
        return columns
    X = sparse.csr_array(X, copy=True)
    X.data = np.nan_to_num(X.data)
    squares = (X * X).sum(axis=0) - X.sum(axis=0) ** 2 / X.shape[0]
    explained = ((X.T @ labels) ** 2).sum(axis=1) / np.where(squares > 0, squares, np.inf)
    return columns[np.argsort(-explained[columns], kind="stable")[:MOST_COLUMNS]]
