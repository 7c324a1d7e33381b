"""Smaller sets of features on which a problem has exactly the same optimum."""

from collections.abc import Callable
from dataclasses import dataclass

import numpy as np
from scipy import linalg, sparse

from jointfit.types import Bools, Floats, Ints, Matrix

#: Sparse rows fuller than this multiply faster as dense ones, in little more memory.
_DENSE_FROM = 0.2
_MOST_SPAN_ROWS = 2000


@dataclass(frozen=True)
class Reduction:
    """X on fewer features. `expand` maps (those features, k) weights to the original features."""

    X: Matrix
    expand: Callable[[Floats], Floats]


def reduce_features(X: Matrix, n_columns: int, rotatable: bool) -> Reduction:
    """Drop unused features. If the penalty is `rotatable`, also keep to the span of the rows."""
    n, d = X.shape
    if not n:
        return Reduction(np.zeros((1, 1)), lambda W: np.zeros((d, W.shape[1])))
    if not sparse.issparse(X):
        if rotatable and 2 * n < d and n <= 30 * n_columns:
            Q, R = linalg.qr(X.T, mode="economic", check_finite=False)
            return Reduction(np.ascontiguousarray(R.T), lambda W: Q @ W)
        return Reduction(X, lambda W: W)

    uses = np.bincount(X.indices, minlength=d)
    used = np.flatnonzero(uses) if X.nnz else np.zeros(1, dtype=np.int64)
    inner = Reduction(_renumbered(X, used), lambda W: W)
    if rotatable and n < len(used):
        span_work, sparse_work = n * (n + 20 * n_columns), 3 * X.nnz + 20 * n_columns * len(used)
        if n <= _MOST_SPAN_ROWS and span_work < sparse_work and _evenly_scaled(X):
            inner = _row_span(inner.X)
        else:
            inner = _merge_private(inner.X, uses[used] == 1)
    reduced = inner.X
    if sparse.issparse(reduced) and reduced.nnz > _DENSE_FROM * n * reduced.shape[1]:
        reduced = reduced.toarray()

    def expand(W: Floats) -> Floats:
        if len(used) == d:
            return inner.expand(W)
        full = np.zeros((d, W.shape[1]))
        full[used] = inner.expand(W)
        return full

    return Reduction(reduced, expand)


def _renumbered(X: Matrix, used: Ints) -> Matrix:
    if len(used) == X.shape[1]:
        return X
    number = np.empty(X.shape[1], dtype=X.indices.dtype)
    number[used] = np.arange(len(used))
    return sparse.csr_array((X.data, number[X.indices], X.indptr), (X.shape[0], len(used)))


def _evenly_scaled(X: Matrix) -> bool:
    """Whether XXᵀ keeps enough digits of the small entries."""
    sizes = np.abs(X.data)
    return bool(0 < sizes.max() < 1e3 * np.median(sizes))


def _row_span(X: Matrix) -> Reduction:
    """Coordinates in an orthonormal basis of the rows, by pivoted Cholesky of XXᵀ."""
    factor, pivots, rank, _ = linalg.lapack.dpstrf((X @ X.T).toarray(), lower=True)
    L = np.tril(factor[:, :rank])
    basis = X[pivots[:rank] - 1].T

    def expand(W: Floats) -> Floats:
        return basis @ linalg.solve_triangular(L[:rank], W, trans="T", lower=True)

    return Reduction(L[np.argsort(pivots)], expand)


def _merge_private(X: Matrix, private: Bools) -> Reduction:
    """Replace the features that only one row uses, most of a vocabulary, by one for that row."""
    n, d = X.shape
    entries = np.flatnonzero(private[X.indices])
    if len(entries) < 2 * n:
        return Reduction(X, lambda W: W)
    row = np.repeat(np.arange(n), np.diff(X.indptr))[entries]
    lengths = np.sqrt(np.bincount(row, X.data[entries] ** 2, minlength=n))
    kept = d - len(entries)
    merged, share = np.cumsum(~private) - 1, np.ones(d)
    merged[X.indices[entries]] = kept + row
    share[X.indices[entries]] = X.data[entries] / np.where(lengths > 0, lengths, 1)[row]
    basis = sparse.csr_array((share, merged, np.arange(d + 1)), (d, kept + n))
    return Reduction(X @ basis, lambda W: basis @ W)
