"""The squared loss, on numeric labels and on classes."""

import numpy as np

from jointfit.targets.losses.base import (
    ClassLoss,
    Derivatives,
    DualLoss,
    total_weight,
    unweighted,
    weighted,
)
from jointfit.types import Floats


class Squared(DualLoss):
    """(y − score)², with no ½."""

    name = "squared"
    link = "identity"
    quadratic = True
    per_deviance = 1.0

    def constant(
        self, targets: Floats, weights: Floats | None = None, base_score: Floats | None = None
    ) -> Floats:
        left = targets if base_score is None else targets - base_score[:, None]
        return weighted(left, weights).sum(axis=0) / (total_weight(len(left), weights) or 1)

    def values(self, targets: Floats, scores: Floats) -> Floats:
        error = targets - scores
        return np.einsum("ik,ik->i", error, error)

    def slope(self, targets: Floats, scores: Floats, weights: Floats | None = None) -> Derivatives:
        curvature = np.full((len(scores), 1), 2.0) if weights is None else 2 * weights[:, None]
        return Derivatives(curvature * (targets - scores), curvature)

    def bound(
        self, targets: Floats, weights: Floats | None, residual: Floats, price: float, limit: float
    ) -> float:
        gain = float(np.vdot(residual, targets))
        price += np.vdot(residual, unweighted(residual, weights)) / 4
        s = min(1, limit) if limit < np.inf or not price else gain / (2 * price)
        return float(s * gain - s * s * price)


class SquaredOnClasses(ClassLoss, Squared):
    """Each class against the rest, as +1 against −1."""

    name = "squared"
    log_odds = 2.0
    greatest_curvature = 2.0

    def coded(self, shares: Floats) -> Floats:
        return 2 * shares - 1

    def values(self, targets: Floats, scores: Floats) -> Floats:
        return super().values(targets, np.where(scores == -np.inf, targets, scores))

    def slope(self, targets: Floats, scores: Floats, weights: Floats | None = None) -> Derivatives:
        if scores.shape[1] == 1 or scores.min(initial=0) > -np.inf:
            return super().slope(targets, scores, weights)
        has = scores > -np.inf
        slope = super().slope(targets, np.where(has, scores, targets), weights)
        return Derivatives(slope.residual, slope.curvature * has)
