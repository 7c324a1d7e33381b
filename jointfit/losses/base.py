"""Losses on (rows, slots) scores, summed over rows. A row of weight zero is padding."""

from abc import ABC, abstractmethod
from dataclasses import dataclass
from typing import ClassVar

import numpy as np
from scipy.special import entr

from jointfit.types import Floats


@dataclass(frozen=True)
class Slope:
    """A loss's derivatives at some scores.

    Attributes:
        residual: minus the gradient.
        curvature: the Hessian is diag(curvature), less each row's outer product of `coupling`.
    """

    residual: Floats
    curvature: Floats
    coupling: Floats | None = None

    def hessian_times(self, change: Floats) -> Floats:
        product = self.curvature * change
        if self.coupling is not None:
            product -= self.coupling * np.einsum("ik,ik->i", self.coupling, change)[:, None]
        return product

    def diagonal(self) -> Floats:
        return self.curvature if self.coupling is None else self.curvature - self.coupling**2


@dataclass(frozen=True)
class Loss(ABC):
    """`target` is (rows, slots) and `weight` (rows, 1)."""

    quadratic: ClassVar[bool] = False

    target: Floats
    weight: Floats

    @abstractmethod
    def value(self, scores: Floats) -> float: ...

    @abstractmethod
    def slope(self, scores: Floats) -> Slope: ...

    @abstractmethod
    def bound(self, residual: Floats, price: float, limit: float) -> float:
        """The dual objective at s·residual: a lower bound on the optimum.

        There the penalties' conjugates add up to `price`·s², provided that s ≤ `limit`.
        """

    def _shares(self, residual: Floats, s: float) -> Floats:
        """The probabilities whose residual is s·residual."""
        shares = self.target - residual * (s / np.where(self.weight > 0, self.weight, 1))
        return np.clip(shares, 0, 1)


class Squared(Loss):
    """(y − score)², with no ½."""

    quadratic = True

    def value(self, scores: Floats) -> float:
        error = self.target - scores
        return float(np.vdot(error, self.weight * error))

    def slope(self, scores: Floats) -> Slope:
        curvature = 2 * self.weight
        return Slope(curvature * (self.target - scores), curvature)

    def bound(self, residual: Floats, price: float, limit: float) -> float:
        gain = float(np.vdot(residual, self.target))
        price += np.vdot(residual, residual / np.where(self.weight > 0, self.weight, 1)) / 4
        s = min(1, limit) if limit < np.inf or not price else gain / (2 * price)
        return float(s * gain - s * s * price)


class Logistic(Loss):
    """Cross-entropy between the target's share of class 1 and the sigmoid of the score."""

    def value(self, scores: Floats) -> float:
        each = np.log1p(np.exp(-np.abs(scores))) + scores * ((scores > 0) - self.target)
        return float((self.weight * each).sum())

    def slope(self, scores: Floats) -> Slope:
        p = 1 / (1 + np.exp(np.minimum(-scores, 700)))
        return Slope(self.weight * (self.target - p), self.weight * p * (1 - p))

    def bound(self, residual: Floats, price: float, limit: float) -> float:
        s = min(1, limit)
        p = self._shares(residual, s)
        return float((self.weight * (entr(p) + entr(1 - p))).sum() - s * s * price)


@dataclass(frozen=True)
class Softmax(Loss):
    """Cross-entropy over a task's classes. `barred` is -inf in a slot that holds no class."""

    barred: Floats

    def _shifted(self, scores: Floats) -> Floats:
        allowed = scores + self.barred
        return allowed - allowed.max(axis=1, keepdims=True)

    def value(self, scores: Floats) -> float:
        shifted = self._shifted(scores)
        own = np.einsum("ik,ik->i", self.target, np.where(self.target > 0, shifted, 0))
        return float(self.weight[:, 0] @ (np.log(np.exp(shifted).sum(axis=1)) - own))

    def slope(self, scores: Floats) -> Slope:
        p = np.exp(self._shifted(scores))
        p /= p.sum(axis=1, keepdims=True)
        return Slope(self.weight * (self.target - p), self.weight * p, np.sqrt(self.weight) * p)

    def bound(self, residual: Floats, price: float, limit: float) -> float:
        s = min(1, limit)
        return float((self.weight * entr(self._shares(residual, s))).sum() - s * s * price)
