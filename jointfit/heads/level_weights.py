"""What a task's levels, such as its store and its product, add to a linear model's weights."""

from typing import NamedTuple

import numpy as np
from scipy import sparse

from jointfit.features.columns import joined
from jointfit.types import Floats, Ints, Matrix


class LevelWeights(NamedTuple):
    """Methods take each row's `levels`, as (rows, groupings).

    Attributes:
        weights: (levels + 1, 1 + columns, outputs), with the intercept first. The last are zeros,
            for a level that is new.
        columns: the features that they multiply.
    """

    weights: Floats
    columns: Ints

    def scores(self, X: Matrix, levels: Ints) -> Floats:
        row, _, terms = self._terms(X, levels)
        return np.column_stack([np.bincount(row, output, len(levels)) for output in terms.T])

    def contributions(self, X: Matrix, levels: Ints, mix: Floats) -> tuple[Matrix, Floats]:
        """As `Head.contributions`."""
        row, column, terms = self._terms(X, levels)
        cells = (terms * mix[row]).sum(axis=1), (row, np.append(0, 1 + self.columns)[column])
        both = sparse.csr_array(cells, (len(levels), 1 + X.shape[1]))
        return both[:, 1:], both[:, :1].toarray()[:, 0]

    def _terms(self, X: Matrix, levels: Ints) -> tuple[Ints, Ints, Floats]:
        """For the intercept and each nonzero feature: its row, its column, and what it adds."""
        Z = sparse.coo_array(joined([np.ones((len(levels), 1)), X[:, self.columns]]))
        weights = self.weights[levels[Z.row], Z.col[:, None]].sum(axis=1)
        return Z.row, Z.col, Z.data[:, None] * weights
