"""Losses for labels whose mean is exp(score), and whose variance grows as a power of the mean.

Each is half its family's deviance.
"""

from typing import ClassVar

import numpy as np
from scipy.special import xlogy

from jointfit.targets.losses.base import Derivatives, Loss, total_weight, weighted
from jointfit.types import Array, Bools, Floats

#: Scores count as at most this far from zero, so that even a mean's square is finite.
_FURTHEST = 300.0


class LogLinkLoss(Loss):
    link = "log"
    needs = "labels that are not negative"
    power: ClassVar[float]

    def admits(self, y: Floats) -> Bools:
        return ~(np.isinf(y) | (y < 0))

    def constant(
        self, targets: Floats, weights: Floats | None = None, base_score: Floats | None = None
    ) -> Floats:
        if not total_weight(len(targets), weights):
            return np.zeros(1)
        base = np.zeros_like(targets) if base_score is None else base_score[:, None]
        seen, expected = (weighted(term, weights).sum() for term in self._terms(targets, base))
        return np.log([seen / expected or 1e-9])

    def slope(self, targets: Floats, scores: Floats, weights: Floats | None = None) -> Derivatives:
        seen, expected = self._terms(targets, scores)
        curvature = (self.power - 1) * seen + (2 - self.power) * expected
        return Derivatives(weighted(seen - expected, weights), weighted(curvature, weights))

    def rounding(self, targets: Floats) -> Floats:
        return 1e-14 * targets[:, 0] ** (2 - self.power)

    def information(self, scores: Floats, slope: Derivatives, weights: Floats | None) -> Floats:
        return weighted(np.exp((2 - self.power) * _bounded(scores)), weights)

    def intercept_ridge(self, totals: Array) -> Floats:
        return np.where(totals > 0, super().intercept_ridge(totals), 0.1)

    def mean(self, scores: Floats) -> Floats:
        return np.exp(_bounded(scores))

    def _terms(self, targets: Floats, scores: Floats) -> tuple[Floats, Floats]:
        """The label and the mean, each times mean ÷ variance."""
        scores = _bounded(scores)
        factor = np.exp((1 - self.power) * scores)
        return targets * factor, np.exp(scores) * factor


class Poisson(LogLinkLoss):
    """For counts."""

    name = "poisson"
    power = 1.0

    def values(self, targets: Floats, scores: Floats) -> Floats:
        mean = self.mean(scores)
        return np.maximum(mean - targets + xlogy(targets, targets / mean), 0)[:, 0]


class Tweedie(LogLinkLoss):
    """For totals that are often zero, such as a year's claims."""

    name = "tweedie"
    power = 1.5

    def values(self, targets: Floats, scores: Floats) -> Floats:
        root = np.sqrt(self.mean(scores))
        return (2 * (np.sqrt(targets) - root) ** 2 / root)[:, 0]


class Gamma(LogLinkLoss):
    """For positive labels whose errors are in proportion to them, such as prices."""

    name = "gamma"
    power = 2.0
    needs = "labels above zero"

    def admits(self, y: Floats) -> Bools:
        return super().admits(y) & (y != 0)

    def values(self, targets: Floats, scores: Floats) -> Floats:
        ratio = targets / self.mean(scores)
        # A row of padding has the label zero.
        return np.maximum(ratio - 1 - np.log(np.maximum(ratio, 1e-300)), 0)[:, 0]


def _bounded(scores: Floats) -> Floats:
    return np.clip(scores, -_FURTHEST, _FURTHEST)
