"""Norms of a weight array of shape (tasks, slots, features).

The papers' W is this array's transpose, with a column for each task and slot. Each norm is the
ℓ₁ norm of some magnitudes, such as singular values, and its prox shrinks them by one threshold.
"""

from abc import ABC, abstractmethod
from collections.abc import Callable
from typing import ClassVar, TypeAlias

import numpy as np
from scipy.linalg import lapack

from jointfit.types import Floats

#: Picks the threshold, given the magnitudes.
Threshold: TypeAlias = Callable[[Floats], float]


class Norm(ABC):
    #: Whether rotating the features leaves the norm as it is.
    rotatable: ClassVar[bool] = False
    #: Whether it is a sum over the features, and so leaves some of them out.
    selects: ClassVar[bool] = False

    @abstractmethod
    def magnitudes(self, W: Floats) -> Floats:
        """What the norm adds up."""

    @abstractmethod
    def prox(self, W: Floats, threshold: Threshold) -> tuple[Floats, float]:
        """W shrunk by the threshold, and the norm of the result."""

    def value(self, W: Floats) -> float:
        return float(self.magnitudes(W).sum())

    def dual(self, G: Floats) -> float:
        return float(self.duals(G).max())

    def duals(self, G: Floats) -> Floats:
        """What the dual norm is the largest of: for a norm that `selects`, a value a feature."""
        return self.magnitudes(G)


class TraceNorm(Norm):
    """The sum of the singular values."""

    rotatable = True

    def magnitudes(self, W: Floats) -> Floats:
        A = _wide(W)
        # The roots of the eigenvalues would turn rounding of 1e-16 into 1e-8.
        return _lengths(np.linalg.eigh(A @ A.T)[1].T @ A)

    def dual(self, G: Floats) -> float:
        A = _wide(G)
        return float(np.sqrt(np.linalg.eigvalsh(A @ A.T)[-1]))

    def prox(self, W: Floats, threshold: Threshold) -> tuple[Floats, float]:
        values, U = spectrum(W)
        cut = threshold(values)
        if max(cut, values[0]) < 1e-4 * values[-1]:  # too small to be seen through their squares
            U, values, _ = np.linalg.svd(np.transpose(np.linalg.qr(_wide(W).T, mode="r")))
            U, values = U[:, ::-1], values[::-1]
            cut = threshold(values)
        first = values.searchsorted(cut, "right")
        values = values[first:]
        left = values - cut
        return rescaled(W, U[:, first:], left / values), float(left.sum())


class GroupNorm(Norm):
    """The sum of the 2-norms of groups of weights."""

    def prox(self, W: Floats, threshold: Threshold) -> tuple[Floats, float]:
        lengths = self.magnitudes(W)
        left = np.maximum(lengths - threshold(lengths), 0)
        return W * (left / np.where(left > 0, lengths, 1)), float(left.sum())


class FeatureNorm(GroupNorm):
    """ℓ₂,₁: a group is a feature's weights in all tasks, a row of the papers' W."""

    selects = True

    def magnitudes(self, W: Floats) -> Floats:
        return _lengths(W.reshape(-1, W.shape[-1]).T)


class TaskNorm(GroupNorm):
    """A group is all of a task's weights: with one slot, a column of the papers' W."""

    rotatable = True

    def magnitudes(self, W: Floats) -> Floats:
        return _lengths(W.reshape(len(W), -1))[:, None, None]


class EntryNorm(GroupNorm):
    """ℓ₁: every weight is its own group."""

    selects = True

    def duals(self, G: Floats) -> Floats:
        return np.abs(G).max(axis=(0, 1))

    def magnitudes(self, W: Floats) -> Floats:
        return np.abs(W)


class FeatureMaxNorm(Norm):
    """ℓ₁,∞: the sum over features of the largest magnitude in any task."""

    selects = True

    def magnitudes(self, W: Floats) -> Floats:
        return np.abs(W).max(axis=(0, 1))

    def duals(self, G: Floats) -> Floats:
        return np.abs(G).sum(axis=(0, 1))

    def prox(self, W: Floats, threshold: Threshold) -> tuple[Floats, float]:
        # Each feature is clipped at the level that takes `cut` off its ℓ₁ norm.
        sizes = np.abs(W).reshape(-1, W.shape[-1])
        cut = threshold(sizes)
        kept = sizes.sum(axis=0) > cut
        sums = np.cumsum(np.sort(sizes.T[kept], axis=1)[:, ::-1], axis=1)
        level = np.zeros(len(kept))
        level[kept] = ((sums - cut) / np.arange(1, len(sizes) + 1)).max(axis=1)
        return np.clip(W, -level, level), float(level.sum())


def principal_directions(W: Floats) -> tuple[Floats, Floats]:
    """W's nonzero singular values, largest first, and their (features, rank) vectors."""
    flat = W.reshape(-1, W.shape[-1])
    A = _wide(W)
    U = np.linalg.eigh(A @ A.T)[1]
    projected = U.T @ A
    values = _lengths(projected)
    order = np.argsort(-values)[: np.count_nonzero(values > 1e-7 * values.max())]
    if len(flat) > flat.shape[1]:
        return values[order], U[:, order]
    return values[order], (projected[order] / values[order, None]).T


def rescaled(W: Floats, U: Floats, factors: Floats) -> Floats:
    """W with the singular values of the vectors U, on its shorter side, times `factors`.

    Those of all other vectors become zero.
    """
    flat, scaled, few = W.reshape(-1, W.shape[-1]), U * factors, 2 * len(factors) < len(U)
    if len(flat) <= flat.shape[1]:
        product = scaled @ (U.T @ flat) if few else (scaled @ U.T) @ flat
    else:
        product = (flat @ U) @ scaled.T if few else flat @ (U @ scaled.T)
    return product.reshape(W.shape)


def spectrum(W: Floats) -> tuple[Floats, Floats]:
    """W's singular values, smallest first, and their vectors on its shorter side.

    The values come from their squares, and so are good to 10⁻⁸ of the largest.
    """
    A = _wide(W)
    gram, failed = A @ A.T, True
    if len(gram) <= 32:  # The QL algorithm, called directly, is then a third faster.
        squares, U, failed = lapack.dsyev(gram)
    if failed:
        squares, U = np.linalg.eigh(gram)
    return np.sqrt(np.maximum(squares, 0)), U


def _wide(W: Floats) -> Floats:
    """W as a matrix with its shorter side first."""
    flat = W.reshape(-1, W.shape[-1])
    return flat if len(flat) <= flat.shape[1] else flat.T


def _lengths(A: Floats) -> Floats:
    return np.sqrt(np.einsum("ij,ij->i", A, A))
