"""Tasks of about one size, padded to one shape so that a single call serves them all.

A batch multiplies parameters of shape (tasks, width, slots) into scores (tasks, height, slots).
With intercepts, the last of the `width` columns is one in every real row.
"""

from abc import ABC, abstractmethod
from functools import cached_property

import numpy as np
from scipy import sparse

from jointfit.types import Floats, Ints, Matrix


class DesignBatch(ABC):
    """`work` is about the nanoseconds of one product with a single slot."""

    n_tasks: int
    height: int
    width: int
    work: float

    @abstractmethod
    def forward(self, theta: Floats) -> Floats: ...

    @abstractmethod
    def adjoint(self, residual: Floats) -> Floats: ...

    @abstractmethod
    def gram(self, h: Floats) -> Floats:
        """(tasks, width, width) Xᵀ diag(h) X, for h of shape (tasks, height, 1)."""

    @abstractmethod
    def diagonal(self, h: Floats) -> Floats:
        """(tasks, width, slots) the diagonal of `gram` for each slot's h."""

    @property
    @abstractmethod
    def kernel(self) -> Floats:
        """(tasks, height, height) XXᵀ, without the column of ones."""


class DenseBatch(DesignBatch):
    def __init__(self, X: Floats, source: Ints, intercept: bool) -> None:
        """`source` is (tasks, height): the row of X in each place, or -1 for padding."""
        self.n_tasks, self.height = source.shape
        self._d = X.shape[1]
        self.width = self._d + intercept
        self.X = X.take(source, axis=0)
        if intercept:
            self.X = np.concatenate([self.X, np.ones((*source.shape, 1))], axis=2)
        self.X[source < 0] = 0
        self.work = 0.3 * self.X.size

    def forward(self, theta: Floats) -> Floats:
        return self.X @ theta

    def adjoint(self, residual: Floats) -> Floats:
        return self.X.mT @ residual

    def gram(self, h: Floats) -> Floats:
        scaled = self.X * np.sqrt(h)
        return scaled.mT @ scaled

    def diagonal(self, h: Floats) -> Floats:
        return np.square(self.X).mT @ h

    @cached_property
    def kernel(self) -> Floats:
        X = self.X[:, :, : self._d]
        return X @ X.mT


class SparseBatch(DesignBatch):
    """One block-diagonal matrix, in which each task has only the columns that its rows use."""

    def __init__(self, X: Matrix, source: Ints, intercept: bool) -> None:
        self.n_tasks, self.height = source.shape
        d, real = X.shape[1], source.ravel() >= 0
        rows = X[source.ravel()[real]]
        counts = np.zeros(source.size, dtype=np.int64)
        counts[real] = np.diff(rows.indptr)
        cell = np.repeat(np.arange(self.n_tasks) * d, counts.reshape(source.shape).sum(axis=1))
        cell += rows.indices
        used = np.zeros(self.n_tasks * d, dtype=bool)
        used[cell] = True
        self._cells = np.flatnonzero(used)
        self._task, self._feature = np.divmod(self._cells, d)
        widths = np.bincount(self._task, minlength=self.n_tasks)
        self.width = max(int(widths.max()), 1) + intercept
        shift = np.arange(self.n_tasks) * self.width - (np.cumsum(widths) - widths)
        self._places = np.arange(len(self._cells)) + shift[self._task]

        index = np.int32 if max(used.size, rows.nnz) + source.size < 2**30 else np.int64
        place = np.empty(used.size, dtype=index)
        place[self._cells] = self._places
        indptr = np.concatenate([[0], np.cumsum(counts)]).astype(index)
        shape = (source.size, self.n_tasks * self.width)
        self.X = sparse.csr_array((rows.data, place[cell], indptr), shape)
        self._transposed = self.X.T
        self._ones = real.reshape(*source.shape, 1).astype(np.float64) if intercept else None
        self._fairly_full = rows.nnz > 0.05 * source.size * self.width
        self.work = 1.0 * rows.nnz + shape[1]

    def forward(self, theta: Floats) -> Floats:
        slots = theta.shape[2]
        scores = (self.X @ theta.reshape(-1, slots)).reshape(self.n_tasks, -1, slots)
        return scores if self._ones is None else scores + self._ones * theta[:, -1:]

    def adjoint(self, residual: Floats) -> Floats:
        return self._sum_rows(self._transposed, residual)

    def diagonal(self, h: Floats) -> Floats:
        return self._sum_rows(self._transposed.power(2), h)

    def _sum_rows(self, transposed: Matrix, values: Floats) -> Floats:
        slots = values.shape[2]
        sums = (transposed @ values.reshape(-1, slots)).reshape(self.n_tasks, -1, slots)
        if self._ones is not None:
            sums[:, -1:] = self._ones.mT @ values
        return sums

    def gram(self, h: Floats) -> Floats:
        if self._fairly_full:
            scaled = self._blocks(self.X) * np.sqrt(h)
            gram = scaled.mT @ scaled
        else:
            gram = self._blocks(self._transposed @ (sparse.diags_array(h.ravel()) @ self.X))
        if self._ones is not None:
            gram[:, -1] = gram[:, :, -1] = self.adjoint(h)[:, :, 0]
        return gram

    @cached_property
    def kernel(self) -> Floats:
        if self._fairly_full:
            X = self._blocks(self.X)
            return X @ X.mT
        return self._blocks(self.X @ self._transposed)

    def _blocks(self, product: Matrix) -> Floats:
        """The diagonal blocks, stacked."""
        n, size = product.shape[0], product.shape[1] // self.n_tasks
        stacked = sparse.csr_array(
            (product.data, product.indices % size, product.indptr), (n, size)
        )
        return stacked.toarray().reshape(self.n_tasks, -1, size)

    def gather(self, W: Floats, theta: Floats) -> None:
        """Copy into `theta` the weights of W (tasks, slots, features) that the rows touch."""
        if W.shape[1] == 1:
            theta.reshape(-1)[self._places] = W.take(self._cells)
        else:
            theta.reshape(-1, W.shape[1])[self._places] = W[self._task, :, self._feature]

    def scatter(self, theta: Floats, W: Floats) -> None:
        """The reverse of `gather`; W's other weights stay."""
        if W.shape[1] == 1:
            W.reshape(-1)[self._cells] = theta.take(self._places)
        else:
            W[self._task, :, self._feature] = theta.reshape(-1, W.shape[1])[self._places]
