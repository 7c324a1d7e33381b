"""The hierarchical model's posterior when each label is a Gaussian observation of its score.

A task's deviation is written v = Bu with u ~ N(0, I), where u has an entry for each column of Z, or
in a short task for each row. Then w and every u are solved exactly, by eliminating the tasks. β is
left to conjugate gradients, and its uncertainty to a few random probes (Hutchinson 1989).

Parameters are (parameters, columns): w, then each task's u. Where each class has curvatures of
its own, the columns are grouped by class.
"""

from dataclasses import dataclass
from functools import cached_property

import numpy as np

from jointfit.solvers.hierarchical.effects import ArrangedRows, by_class
from jointfit.solvers.matrices import cholesky, lower_inverse
from jointfit.solvers.newton import newton_direction
from jointfit.solvers.task_batches import BlockDiagonal
from jointfit.targets.losses.base import Derivatives
from jointfit.types import Floats

#: A matrix's diagonal is raised by this share, which is a little more than rounding takes from it.
#: Where the data outweigh the prior by 10¹⁶, the prior alone would not keep it positive definite.
_ROUNDING = 1e-13


class TaskBases:
    """The map from w and u to scores, for S = LLᵀ. Without `common` there is no w.

    Attributes:
        Q: in each batch (tasks, r, q) orthonormal rows, with B = LQᵀ; `None` for the identity.
        own: the blocks Φ = ZB.
    """

    def __init__(self, rows: ArrangedRows, S: Floats, common: bool = True) -> None:
        L = cholesky(S)
        self.rows, self.L, self.p = rows, L, rows.U.shape[1] if common else 0
        self.U = rows.U[:, : self.p]
        self.Q: list[Floats | None] = []
        blocks = []
        for whitened in rows.batches.split(_times(rows.Z, L)):
            Phi, Q = whitened, None
            if rows.is_short(whitened):
                kernel = whitened @ whitened.mT
                diagonal = np.einsum("tii->ti", kernel)
                # Padding and repeated rows make the kernel singular.
                diagonal += 1e-11 * diagonal.max(axis=1, keepdims=True)
                Phi = cholesky(kernel)
                Q = lower_inverse(Phi) @ whitened
            blocks.append(Phi)
            self.Q.append(Q)
        self.own = BlockDiagonal(blocks)
        self.size = self.p + self.own.shape[1]

    def forward(self, theta: Floats) -> Floats:
        scores = self.own.forward(theta[self.p :])
        scores += self.U @ theta[: self.p]
        return scores

    def adjoint(self, residual: Floats) -> Floats:
        return np.vstack([self.U.T @ residual, self.own.adjoint(residual)])

    def whitened(self, theta: Floats) -> list[Floats]:
        """In each batch (tasks, q, columns): the deviations L⁻¹v."""
        pairs = zip(self.Q, self.own.split(theta[self.p :]), strict=True)
        return [u if Q is None else Q.mT @ u for Q, u in pairs]


class Elimination:
    """The precision of w and u, factorised, where a row's is h ÷ noise and w's prior `variances`.

    Attributes:
        C: (classes, p, p) the covariance of w.
        V, J: in each batch (classes, tasks, r, r) the covariance of u given w, and
            (classes, tasks, r, p) how far u falls as w rises.
    """

    def __init__(self, bases: TaskBases, h: Floats, noise: float, variances: Floats) -> None:
        rows, p, L = bases.rows, bases.p, bases.L
        self.bases, self.h = bases, h / noise
        UU, moments = rows.moments(h)
        precision = UU[:, :p, :p] / noise + np.diag(1 / variances)
        np.einsum("kii->ki", precision)[...] *= 1 + _ROUNDING
        self.V: list[Floats] = []
        self.J: list[Floats] = []
        batches = bases.own.blocks, rows.U_blocks, rows.batches.split(self.h), moments
        for Phi, U, own, ZU in zip(*batches, strict=True):
            if ZU is None:
                V, J, taken = _by_rows(Phi, U[..., :p], by_class(own).copy())
            else:
                V, J, taken = _by_moments(ZU[..., : max(p, len(L))], L, noise)
            self.V.append(V)
            self.J.append(J[..., :p])
            precision -= taken[:, :p, :p]
        self.C = np.linalg.inv(precision)
        self._spread = self.h

    def solve(self, force: Floats) -> Floats:
        """The covariance of w and u, times `force`."""
        p, own, K = self.bases.p, self.bases.own, len(self.C)
        solved = np.empty_like(force)
        forces = [by_class(each, K) for each in own.split(force[p:])]
        pull = by_class(force[:p], K)
        for J, each in zip(self.J, forces, strict=True):
            pull = pull - _stacked(J).mT @ _stacked(each)
        w = by_class(solved[:p], K)[...] = self.C @ pull
        for V, J, each, u in zip(self.V, self.J, forces, own.split(solved[p:]), strict=True):
            by_class(u, K)[...] = V @ each - (_stacked(J) @ w).reshape(each.shape)
        return solved

    def precisions(self, n_columns: int) -> Floats:
        """The rows' precisions, to multiply so many columns."""
        # NumPy broadcasts slowly along a short last axis.
        if self._spread.shape[1] != n_columns:
            self._spread = np.repeat(self.h, n_columns // len(self.C), axis=1)
        return self._spread

    def explain(self, scores: Floats) -> Floats:
        """The w and u that best fit `scores`."""
        return self.solve(self.bases.adjoint(self.precisions(scores.shape[1]) * scores))


def _by_rows(Phi: Floats, U: Floats, h: Floats) -> tuple[Floats, Floats, Floats]:
    """A batch's V and J, and what its tasks take from w's precision."""
    weighted = (Phi * h).mT
    root = _inverse_root(weighted @ Phi)
    half = root @ (weighted @ U)
    return root.mT @ root, root.mT @ half, _stacked(half).mT @ _stacked(half)


def _by_moments(ZU: Floats, L: Floats, noise: float) -> tuple[Floats, Floats, Floats]:
    """The same from ZᵀHU. In the columns that U shares with Z, J is (I − V)L⁻¹."""
    q, inverse, scaled = len(L), lower_inverse(L), L.T / noise
    if _is_diagonal(L):
        root = _inverse_root(ZU[..., :q] * np.outer(np.diag(scaled), np.diag(L)))
    else:
        root = _inverse_root(scaled @ ZU[..., :q] @ L)
    V, J, N = root.mT @ root, np.empty(ZU.shape), scaled @ ZU[..., q:]
    np.subtract(inverse, _times(V, inverse), out=J[..., :q])
    np.matmul(V, N, out=J[..., q:])
    top = ZU.sum(axis=1) / noise - inverse.T @ J.sum(axis=1)
    return V, J, np.block([[top], [top[..., q:].mT, _stacked(N).mT @ _stacked(J)[..., q:]]])


def _inverse_root(M: Floats) -> Floats:
    """R with RᵀR = (M + I)⁻¹. It overwrites M."""
    diagonal = np.einsum("...ii->...i", M)
    diagonal += 1 + _ROUNDING * np.abs(diagonal).max(axis=-1, keepdims=True)
    return lower_inverse(cholesky(M))


def _times(A: Floats, L: Floats) -> Floats:
    return A * np.diag(L) if _is_diagonal(L) else A @ L


def _is_diagonal(factor: Floats) -> bool:
    return bool(np.count_nonzero(factor) == len(factor))


@dataclass(frozen=True, eq=False)
class _Unexplained:
    """The map from β to the part of Aβ that w and u do not take over."""

    elimination: Elimination

    def forward(self, beta: Floats) -> Floats:
        return self.split(beta)[1]

    def split(self, beta: Floats) -> tuple[Floats, Floats]:
        """What they take over, and the scores that are left."""
        bases = self.elimination.bases
        assert bases.rows.A is not None
        scores = bases.rows.A.forward(beta)
        theta = self.elimination.explain(scores)
        scores -= bases.forward(theta)
        return theta, scores

    def adjoint(self, residual: Floats) -> Floats:
        assert self.elimination.bases.rows.A is not None
        return self.elimination.bases.rows.A.adjoint(residual)


class Posterior:
    """The means and variances of all weights, for observations whose precision × value is `pull`.

    Args:
        variances: (β's,) the prior's.
        probes: (β's, classes, count) with independent entries of mean 0 and variance 1. Their
            estimates are exact if the columns are orthogonal and as many as β has entries.
        start: `solved` of a similar posterior.
        negligible: the gain in log-likelihood at which conjugate gradients stop.

    Attributes:
        theta, beta, scores: the means.
    """

    def __init__(
        self,
        elimination: Elimination,
        pull: Floats,
        variances: Floats,
        probes: Floats,
        start: Floats | None,
        negligible: float,
    ) -> None:
        self.elimination, bases, K = elimination, elimination.bases, len(elimination.C)
        self.theta = elimination.solve(bases.adjoint(pull))
        self.scores = bases.forward(self.theta)
        self.beta, self.solved = np.zeros((0, pull.shape[1])), start
        #: For β, θ and the scores, pairs of changes whose product is β's share of a covariance.
        self._pairs: list[tuple[Floats, Floats]] = []
        if bases.rows.A is None:
            return

        prior, unexplained = 1 / variances[:, None], _Unexplained(elimination)
        diagonal = bases.rows.A_diagonal(elimination.h, prior)[:, :, None]
        n, n_real = len(variances), pull.shape[1] // K
        real = unexplained.adjoint(pull - elimination.h * self.scores).reshape(n, K, n_real)
        force = np.concatenate([real, probes * np.sqrt(diagonal)], axis=2).reshape(n, -1)
        h = elimination.precisions(force.shape[1])
        diagonal_of = np.repeat(diagonal[:, :, 0], force.shape[1] // K, axis=1)
        prior = np.repeat(prior, force.shape[1], axis=1)
        self.solved = np.zeros_like(force) if start is None else start
        if start is not None:
            force -= unexplained.adjoint(h * unexplained.forward(start)) + prior * start
        slope = Derivatives(np.broadcast_to(0.0, (len(h), force.shape[1])), h)
        self.solved = (
            self.solved
            + newton_direction(
                unexplained,
                slope,
                force,
                lambda change: prior * change,
                lambda left: left / diagonal_of,
                accuracy=1e-6,
                most_products=100,
                negligible=negligible,
            )[0]
        )

        both = np.concatenate([self.solved.reshape(n, K, -1), probes / np.sqrt(diagonal)], axis=2)
        flat = both.reshape(n, -1)
        means, count = [], probes.shape[2]
        for each in (flat, *unexplained.split(flat)):
            grouped = each.reshape(len(each), K, both.shape[2])
            means.append(grouped[:, :, :n_real].reshape(len(each), -1))
            self._pairs.append((grouped[:, :, n_real:-count] / count, grouped[:, :, -count:]))
        self.beta, self.theta, self.scores = means[0], self.theta - means[1], self.scores + means[2]

    def _probed(self, which: int, stop: int | None = None) -> Floats | float:
        """(·, classes) β's share of the variances of β, θ or the scores."""
        if not self._pairs:
            return 0.0
        a, b = self._pairs[which]
        return np.maximum(np.einsum("ikc,ikc->ik", a[:stop], b[:stop]), 0)

    def beta_variances(self) -> Floats:
        return np.zeros((len(self.beta), len(self.elimination.C))) + self._probed(0)

    def w_variances(self) -> Floats:
        return np.einsum("kii->ik", self.elimination.C) + self._probed(1, self.elimination.bases.p)

    @cached_property
    def _JC(self) -> list[Floats]:
        return [(_stacked(J) @ self.elimination.C).reshape(J.shape) for J in self.elimination.J]

    def u_covariances(self) -> list[Floats]:
        """In each batch (classes, tasks, r, r)."""
        given, bases = self.elimination, self.elimination.bases
        found = [V + JC @ J.mT for V, J, JC in zip(given.V, given.J, self._JC, strict=True)]
        if self._pairs:
            K = len(given.C)
            a, b = (
                bases.own.split(x[bases.p :].reshape(bases.size - bases.p, -1))
                for x in self._pairs[1]
            )
            for covariance, left, right in zip(found, a, b, strict=True):
                product = by_class(left, K) @ by_class(right, K).mT
                covariance += (product + product.mT) / 2
        return found

    def score_variances(self) -> Floats:
        """(rows, classes)."""
        given, bases = self.elimination, self.elimination.bases
        found = np.empty_like(given.h)
        batches = bases.own.blocks, bases.rows.U_blocks, given.V, given.J
        for Phi, U, V, J, own in zip(*batches, bases.rows.batches.split(found), strict=True):
            free = U - Phi @ J
            spread = (_stacked(free) @ given.C).reshape(free.shape)
            own[...] = np.einsum("ktip,ktip->tik", free, spread)
            own += np.einsum("ktir,tir->tik", Phi @ V, Phi)
        return np.maximum(found, 0) + self._probed(2)


def _stacked(blocks: Floats) -> Floats:
    """(classes, tasks, r, c) as (classes, tasks × r, c)."""
    K, T, r, c = blocks.shape
    return blocks.reshape(K, T * r, c)
