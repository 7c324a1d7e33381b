"""The trace ratio of multi-task discriminant analysis (Zhang and Yeung 2011).

It maximises Σₜ tr(PᵀWₜᵀSbₜWₜP) ÷ Σₜ tr(PᵀWₜᵀ(Stₜ + ρI)WₜP) over orthonormal Wₜ and P. Given the
ratio r so far, the best WₜP holds the leading eigenvectors of Sbₜ − r(Stₜ + ρI). Once every Wₜ has
those as its first columns, the paper's step for P selects them and changes nothing. So only the
products Aₜ = WₜP are kept, and the alternation is between them and r.
"""

from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np
from scipy import linalg, sparse
from scipy.sparse.linalg import aslinearoperator, svds

from jointfit.solvers.matrices import row_products
from jointfit.types import Floats, Matrix

#: Principal components kept of a task, and the order of Gram matrix past which Lanczos finds them.
_MOST_COMPONENTS, _LARGEST_GRAM = 400, 2000


class Scatter:
    """A task's scatter matrices, in the principal components of its labelled rows X.

    Outside their span no direction tells one row from another.

    Attributes:
        rows: (n, r) the centred rows, in which St is the diagonal `total`.
        between: (r, r) Sb.
    """

    def __init__(self, X: Matrix, shares: Floats) -> None:
        n = max(X.shape[0], 1)
        self.X, self.mean_row = X, X.sum(axis=0) / n
        self.rows = _principal_components(X, self.mean_row)
        self.total = (self.rows**2).sum(axis=0) / n
        means = self.rows.T @ shares / np.sqrt(n * np.maximum(shares.sum(axis=0), 1))
        self.between = means @ means.T

    def best(self, ratio: float, ridge: float, size: int) -> Floats:
        """(r, at most `size`) the leading eigenvectors of Sb − ratio·(St + ρI), best first."""
        r = len(self.total)
        if not r:
            return np.empty((0, 0))
        surplus = self.between - np.diag(ratio * (self.total + ridge))
        leading = max(r - size, 0), r - 1
        return linalg.eigh(surplus, subset_by_index=leading, check_finite=False)[1][:, ::-1]

    def traces(self, A: Floats, ridge: float) -> tuple[float, float]:
        """This task's terms of the numerator and the denominator."""
        between, total = self.between @ A, (self.total + ridge)[:, None] * A
        return float(np.vdot(A, between)), float(np.vdot(A, total))

    def on_features(self, A: Floats) -> Floats:
        """(d, ·) directions A, as weights on X's columns."""
        by_row = self.rows @ (A / (len(self.rows) * self.total[:, None]))
        return self.X.T @ by_row - np.outer(self.mean_row, by_row.sum(axis=0))


@dataclass(frozen=True)
class Discriminants:
    """Each task's directions, in its principal components, and the ratio that they reach."""

    directions: list[Floats]
    ratio: float
    iterations: int
    converged: bool


def maximise_ratio(
    tasks: Sequence[Scatter], ridge: float, size: int, *, tol: float, max_iter: int
) -> Discriminants:
    """Raise the ratio until a step adds under `tol` of it. It climbs to the global maximum."""
    ratio, iteration, converged = 0.0, 0, False
    while iteration < max_iter and not converged:
        iteration += 1
        directions = [task.best(ratio, ridge, size) for task in tasks]
        between, total = np.sum(
            [task.traces(A, ridge) for task, A in zip(tasks, directions, strict=True)], axis=0
        )
        before, ratio = ratio, float(between / total) if total else 0.0
        converged = ratio - before <= tol * ratio
    return Discriminants(directions, ratio, iteration, converged)


def _principal_components(X: Matrix, mean_row: Floats) -> Floats:
    """(n, r) the centred rows in their leading components. Sparse rows stay sparse meanwhile."""
    n, d = X.shape
    if n < 2:
        return np.empty((n, 0))
    if not sparse.issparse(X):
        X, mean_row = X - mean_row, np.zeros(d)
    if min(n, d) > _LARGEST_GRAM:
        mean = aslinearoperator(np.ones((n, 1))) @ aslinearoperator(mean_row[None])
        start = np.random.default_rng(0).normal(size=min(n, d))
        U, values, _ = svds(aslinearoperator(X) - mean, _MOST_COMPONENTS, v0=start)
        rows = U * values
    elif n <= d:
        gram = row_products(X)
        gram -= gram.mean(axis=0)
        values, U = np.linalg.eigh(gram - gram.mean(axis=1, keepdims=True))
        rows = (U * np.sqrt(np.maximum(values, 0)))[:, -_MOST_COMPONENTS:]
    else:
        _, V = np.linalg.eigh(row_products(X.T) - n * np.outer(mean_row, mean_row))
        rows = X @ V[:, -_MOST_COMPONENTS:] - mean_row @ V[:, -_MOST_COMPONENTS:]
    spread = (rows**2).sum(axis=0)
    return rows[:, spread > 1e-10 * (spread.sum() + n * mean_row @ mean_row)]
