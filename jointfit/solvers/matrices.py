"""Small operations that take a dense or a sparse matrix alike."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass
from functools import cached_property, partial, reduce
from itertools import accumulate, pairwise
from operator import iadd

import numpy as np
from scipy import linalg, sparse

from jointfit.types import Array, Floats, Ints, Matrix

#: From this order on, a call of LAPACK for each matrix is quicker than one of NumPy for each row.
_LAPACK_FROM = 20


def n_stored(X: Matrix) -> int:
    return int(X.nnz if sparse.issparse(X) else X.size)


def squared_norm(X: Matrix) -> float:
    values = X.data if sparse.issparse(X) else X
    return float(np.vdot(values, values))


def scaled_rows(X: Matrix, factors: Floats) -> Matrix:
    if (factors == 1).all():
        return X
    return sparse.diags_array(factors) @ X if sparse.issparse(X) else X * factors[:, None]


def row_products(X: Matrix) -> Floats:
    """XXᵀ, dense."""
    return as_dense(X @ X.T)


def cholesky(A: Floats) -> Floats:
    """The lower factor of a matrix, or of each in a stack."""
    return np.asarray(np.linalg.cholesky(A), np.float64)


def lower_inverse(L: Floats) -> Floats:
    """Of a stack of lower triangular matrices, which NumPy would invert one by one as full ones."""
    r = L.shape[-1]
    if r >= _LAPACK_FROM or L.size < 30 * r**2:
        inverse = L.copy()
        for matrix in inverse.reshape(-1, r, r):
            linalg.lapack.dtrtri(matrix.T, overwrite_c=True)
        return inverse
    inverse, reciprocal = np.zeros(L.shape), 1 / np.einsum("...ii->...i", L)
    scaled = L * -reciprocal[..., None]
    np.einsum("...ii->...i", inverse)[...] = reciprocal
    for i in range(1, r):
        np.matmul(scaled[..., i : i + 1, :i], inverse[..., :i, :i], out=inverse[..., i : i + 1, :i])
    return inverse


def shifted_inverse(gram: Floats, shift: Floats | float) -> Callable[[Floats], Floats]:
    """Applies (gram + diag(shift))⁻¹, for a positive semidefinite `gram` and a positive shift."""
    system = gram.copy()
    # A shift that rounding would swallow leaves a singular Gram matrix indefinite.
    system.flat[:: len(system) + 1] += np.maximum(shift, 1e-13 * np.trace(gram))
    factor = linalg.cho_factor(system.T, lower=True, overwrite_a=True, check_finite=False)
    return partial(linalg.cho_solve, factor, check_finite=False)


def as_dense(X: Matrix) -> Floats:
    return X.toarray() if sparse.issparse(X) else X


@dataclass(frozen=True, eq=False)
class SideBySide:
    """A matrix given as dense or sparse parts, side by side."""

    parts: Sequence[Matrix]

    @cached_property
    def _spans(self) -> list[slice]:
        ends = accumulate((part.shape[1] for part in self.parts), initial=0)
        return [slice(*span) for span in pairwise(ends)]

    @cached_property
    def _transposed(self) -> list[Matrix]:
        return [part.T for part in self.parts]

    @cached_property
    def _squared(self) -> list[Matrix]:
        return [(part * part).T for part in self.parts]

    def split(self, theta: Array) -> list[Array]:
        """The rows of `theta` that belong to each part."""
        return [theta[span] for span in self._spans]

    def forward(self, theta: Floats) -> Floats:
        return reduce(iadd, (A @ x for A, x in zip(self.parts, self.split(theta), strict=True)))

    def adjoint(self, residual: Floats) -> Floats:
        return np.vstack([At @ residual for At in self._transposed])

    def gram_diagonal(self, weights: Floats) -> Floats:
        return np.vstack([At @ weights for At in self._squared])


def own_columns(blocks: Sequence[Matrix], row_task: Ints, shared: bool) -> tuple[Matrix, Ints]:
    """Give every task its own copy of the columns that its rows use.

    Returns the sparse matrix and, for each of its columns, the position in all tasks' columns
    laid end to end.
    """
    if not shared:
        A = sparse.block_diag([sparse.csr_array(X) for X in blocks], format="csr")
        position = A.indices
    else:
        A = sparse.csr_array(blocks[0])
        position = A.indices + np.repeat(row_task * A.shape[1], np.diff(A.indptr))
    used, indices = np.unique(position, return_inverse=True)
    return sparse.csr_array((A.data, indices, A.indptr), shape=(A.shape[0], len(used))), used


def principal_axes(X: Floats) -> Floats:
    """(tasks, width, r) orthonormal columns that span each task's rows and decorrelate them.

    X is (tasks, rows, width), and r the lesser of those two. The leading axes come last.
    """
    if X.shape[1] >= X.shape[2]:
        return np.linalg.eigh(X.mT @ X)[1]
    values, vectors = np.linalg.eigh(X @ X.mT)
    real = values > 1e-14 * values[:, -1:]
    return X.mT @ (vectors * (real / np.sqrt(np.where(real, values, 1)))[:, None])
