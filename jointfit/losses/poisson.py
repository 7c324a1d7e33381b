"""The Poisson loss, for counts."""

import numpy as np
from scipy.special import xlogy

from jointfit.losses.base import Loss, Slope, total_weight, weighted
from jointfit.types import Array, Bools, Floats


class Poisson(Loss):
    """Half the deviance of a label whose mean and variance are exp(score)."""

    name = "poisson"
    link = "log"
    needs = "labels that are not negative"

    def admits(self, y: Floats) -> Bools:
        return ~(np.isinf(y) | (y < 0))

    def constant(
        self, targets: Floats, weights: Floats | None = None, base_score: Floats | None = None
    ) -> Floats:
        exposure = np.ones_like(targets) if base_score is None else self.mean(base_score[:, None])
        seen = weighted(targets, weights).sum() or 1e-6 * total_weight(len(targets), weights)
        return np.log([seen / weighted(exposure, weights).sum() if seen else 1.0])

    def values(self, targets: Floats, scores: Floats) -> Floats:
        each = self.mean(scores) - targets - targets * scores + xlogy(targets, targets)
        return np.maximum(each[:, 0], 0)

    def slope(self, targets: Floats, scores: Floats, weights: Floats | None = None) -> Slope:
        mean = self.mean(scores)
        return Slope(weighted(targets - mean, weights), weighted(mean, weights))

    def intercept_ridge(self, totals: Array) -> Floats:
        return np.where(totals > 0, super().intercept_ridge(totals), 0.1)

    def mean(self, scores: Floats) -> Floats:
        return np.exp(np.minimum(scores, 300))
