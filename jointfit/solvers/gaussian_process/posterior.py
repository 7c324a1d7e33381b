"""The most probable scores under a kernel and any smooth loss, as a ridge regression on features.

The features F satisfy FFᵀ = K on the inducing rows, and so everywhere when all rows are inducing.
Beyond that this is the "subset of regressors" approximation (Rasmussen and Williams 2006, 8.3.1).
Some features are shared and some belong to one task, so the Hessian is an arrow: each task's block
is eliminated by itself, and the cost grows in proportion to the rows.
"""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import NamedTuple

import numpy as np
from scipy import linalg

from jointfit.data.tasks import groups_of
from jointfit.solvers.gaussian_process.kernel import matern
from jointfit.solvers.newton import LinearMap
from jointfit.targets.losses.base import Derivatives
from jointfit.types import Array, Floats, Ints

#: Inducing rows are drawn so many at a time.
_DRAW = 96
#: Added to the diagonal of a task's Matérn matrix, in which rows may repeat.
_JITTER = 1e-8


def inducing_features(
    U: Floats, smoothness: float, most: int, negligible: float, rng: np.random.Generator
) -> tuple[Ints, Array]:
    """Up to `most` inducing rows of U, and features whose rows there are a Cholesky factor.

    Rows are drawn in proportion to the variance that those before them leave unexplained (Chen,
    Epperly, Tropp and Webber's randomly pivoted Cholesky), until its mean is `negligible`.
    """
    if (n := len(U)) <= most:
        factor, order, rank, _ = linalg.lapack.dpstrf(matern(U, U, smoothness), 1e-10, lower=True)
        return order[:rank] - 1, np.tril(factor)[np.argsort(order), :rank]
    F = np.empty((most, n), np.float32)
    left, chosen = np.ones(n), np.empty(0, np.int64)
    while (m := len(chosen)) < most and left.mean() > negligible:
        drawn = np.unique(rng.choice(n, min(_DRAW, most - m), p=left / left.sum()))
        residual = matern(U[drawn], U, smoothness, np.float32)
        residual -= F[:m, drawn].T @ F[:m]
        # Single precision cannot tell a smaller variance than this from none.
        if residual[:, drawn].diagonal().max() <= (least := 1e-4):
            break
        factor, order, rank, _ = linalg.lapack.dpstrf(residual[:, drawn], tol=least, lower=True)
        kept, whiten = order[:rank] - 1, linalg.inv(np.tril(factor[:rank, :rank]))
        F[m : m + rank] = added = whiten.astype(np.float32) @ residual[kept]
        left = np.maximum(left - np.einsum("mn,mn->n", added, added), 0)
        chosen = np.append(chosen, drawn[kept])
    return chosen, F[: len(chosen)].T


class TaskBatch(NamedTuple):
    """g tasks that have n rows each, of which q are inducing.

    Attributes:
        rows, inducing: (g, n) and (g, q).
        features: (g, n, 1 + q) for the task's level, and then for its curve.
        to_weights: (g, q, q) turns the curve's parameters into weights on the inducing rows.
    """

    tasks: Ints
    rows: Ints
    inducing: Ints
    features: Floats
    to_weights: Floats


def task_batches(
    U: Floats,
    smoothness: float,
    variances: Floats,
    offsets: Ints,
    most: int,
    rng: np.random.Generator,
) -> list[TaskBatch]:
    """Each task's level and curve, of these `variances`, as features on `most` of its rows."""
    sizes, (level, deviation), batches = np.diff(offsets), np.sqrt(variances), []
    for tasks in groups_of(sizes):
        if n := int(sizes[tasks[0]]):
            rows = offsets[tasks, None] + np.arange(n)
            inducing = rows[:, rng.permutation(n)[:most]] if n > most else rows
            Z = U[inducing]
            factor = np.linalg.cholesky(matern(Z, Z, smoothness) + _JITTER * np.eye(Z.shape[1]))
            to_weights = deviation * _inverse_factors(factor).mT
            bent = matern(U[rows], Z, smoothness) @ to_weights if n > most else deviation * factor
            features = np.concatenate([np.full((*rows.shape, 1), level), bent], axis=2)
            batches.append(TaskBatch(tasks, rows, inducing, features, to_weights))
    return batches


@dataclass(frozen=True)
class Features:
    """A linear map from parameters to scores. Those of the (n, m) `shared` features come first."""

    shared: Array
    batches: Sequence[TaskBatch]

    @property
    def width(self) -> int:
        return self.shared.shape[1] + sum(b.features[:, 0].size for b in self.batches)

    def split(self, theta: Floats) -> tuple[Floats, list[Floats]]:
        """The (m, outputs) shared parameters, and each batch's (g, 1 + q, outputs)."""
        parts, end = [], self.shared.shape[1]
        for batch in self.batches:
            g, _, width = batch.features.shape
            parts.append(theta[end : (end := end + g * width)].reshape(g, width, -1))
        return theta[: self.shared.shape[1]], parts

    def forward(self, theta: Floats) -> Floats:
        shared, parts = self.split(theta)
        scores = (self.shared @ shared.astype(self.shared.dtype)).astype(np.float64)
        for batch, part in zip(self.batches, parts, strict=True):
            scores[batch.rows] += batch.features @ part
        return scores

    def adjoint(self, residual: Floats) -> Floats:
        shared = self.shared.T @ residual.astype(self.shared.dtype)
        return _stacked(shared, [b.features.mT @ residual[b.rows] for b in self.batches])

    def inverse_hessian(self, slope: Derivatives, precision: float) -> LinearMap:
        """Of the loss plus `precision`·‖θ‖²/2, with each row's curvature averaged over outputs."""
        root, kind = np.sqrt(slope.diagonal().mean(axis=1, keepdims=True)), self.shared.dtype
        shared = np.multiply(self.shared, root.astype(kind), order="C")
        whiteners, couplings = [], []
        for batch in self.batches:
            F = batch.features * root[batch.rows]
            hessians = F.mT @ F + precision * np.eye(F.shape[2])
            whiteners.append(_inverse_factors(np.linalg.cholesky(hessians)))
            couplings.append((whiteners[-1] @ F.mT).astype(kind) @ shared[batch.rows])
        coupling = np.vstack([C.reshape(len(C) * C.shape[1], -1) for C in couplings])
        gram = shared.T @ shared
        schur = (gram - coupling.T @ coupling).astype(np.float64)
        # Rounding must not leave it indefinite. Conjugate gradients make up for the addition.
        schur.flat[:: len(schur) + 1] += precision + 30 * np.finfo(kind).eps * gram.diagonal()
        factor = linalg.cho_factor(schur, check_finite=False)

        def solve(descent: Floats) -> Floats:
            first, parts = self.split(descent)
            rest = _stacked(first[:0], list(map(np.matmul, whiteners, parts)))
            first = linalg.cho_solve(factor, first - coupling.T @ rest.astype(kind), False, False)
            parts = self.split(np.vstack([first, rest - coupling @ first.astype(kind)]))[1]
            return _stacked(first, [W.mT @ part for W, part in zip(whiteners, parts, strict=True)])

        return solve


def _stacked(shared: Array, parts: Sequence[Floats]) -> Floats:
    return np.vstack([shared, *(part.reshape(-1, shared.shape[1]) for part in parts)], dtype=float)


def _inverse_factors(factors: Array) -> Array:
    """Of a stack of lower triangles. NumPy has no triangular inverse, which large ones repay."""
    if factors.shape[1] < 16:
        return np.linalg.inv(factors)
    return np.array([linalg.lapack.dtrtri(factor, lower=True)[0] for factor in factors])
