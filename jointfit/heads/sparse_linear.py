"""A linear head for tasks that differ in only a few of very many weights."""

from dataclasses import dataclass
from functools import cached_property
from typing import Self

import numpy as np
from scipy import sparse

from jointfit.data.tasks import UNSEEN
from jointfit.heads.linear import ColumnHead
from jointfit.types import Floats, Ints, Matrix

#: A head of no more weights than this is small enough as a dense matrix.
ALWAYS_DENSE = 1 << 18


def is_worth_sparse(n_weights: int, n_deviations: int) -> bool:
    """Whether a head of so many weights, of which so many are not common, should be sparse."""
    return n_weights > max(ALWAYS_DENSE, 4 * n_deviations)


@dataclass(frozen=True, eq=False)
class SparseLinearHead(ColumnHead):
    """A column's weights are the common ones for its class, plus its deviations.

    Attributes:
        W_common, intercepts_common: as in `LinearHead`. `intercepts` include the common ones.
        counts: (columns,) how many deviations each column has.
        features, deviations: the columns' features, rising, and their values, end to end.
    """

    kind = "sparse_linear"
    per_column = ("counts", "features", "deviations")

    W_common: Floats
    intercepts_common: Floats
    counts: Ints
    features: Ints
    deviations: Floats

    @cached_property
    def _by_column(self) -> Matrix:
        ends, shape = np.append(0, np.cumsum(self.counts)), (len(self.counts), len(self.W_common))
        return sparse.csr_array((self.deviations, self.features, ends), shape)

    @cached_property
    def _outputs(self) -> Ints:
        return self.column_class if self.n_outputs > 1 else np.zeros_like(self.column_class)

    def weights(self, task: int) -> Floats:
        columns, ends = self.columns(task), self._by_column.indptr
        W, own = (
            self.W_common[:, self._outputs[columns]],
            slice(*ends[[columns.start, columns.stop]]),
        )
        column = np.repeat(np.arange(W.shape[1]), self.counts[columns])
        W[self.features[own], column] += self.deviations[own]
        return W

    def common_weights(self) -> tuple[Floats, Floats]:
        return self.W_common, self.intercepts_common

    def take_tasks(self, order: Ints) -> Self:
        kept = self._by_column[self._columns_of(order)]
        counts, features = np.diff(kept.indptr).astype(np.int64), kept.indices.astype(np.int64)
        return self._take_columns(order, counts=counts, features=features, deviations=kept.data)

    @cached_property
    def _used(self) -> Ints:
        return np.flatnonzero(np.bincount(self.features))

    @cached_property
    def _column_of(self) -> Ints:
        """(tasks, outputs), with -1 for a class that the task lacks."""
        column = np.full((len(self.starts) - 1, self.n_outputs), -1)
        column[self.column_task, self._outputs] = np.arange(len(self.column_task))
        return column

    def score_rows(self, X: Matrix, task: int | Ints) -> Floats:
        if isinstance(task, int):
            return super().score_rows(X, task)
        scores, cells = X @ self.W_common, sparse.coo_array(X[:, self._used])
        for k, chosen in enumerate(self._column_of[task].T):
            own = self.intercepts[chosen]
            if cells.nnz:
                found = self._by_column[chosen[cells.row], self._used[cells.col]]
                own += np.bincount(cells.row, cells.data * found, len(task))
            own[chosen < 0] = -np.inf
            scores[:, k] += np.where(task == UNSEEN, self.intercepts_common[k], own)
        return scores
