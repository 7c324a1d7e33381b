"""The logistic loss: cross-entropy on the sigmoid for two classes, and on the softmax for more."""

import numpy as np
from scipy.special import entr

from jointfit.data.tasks import Tasks
from jointfit.targets.losses.base import (
    ClassLoss,
    Derivatives,
    DualLoss,
    row_worth,
    total_weight,
    unweighted,
    weighted,
)
from jointfit.types import Array, Floats


class Logistic(ClassLoss, DualLoss):
    """The target is the share of class 1, and the score its log-odds."""

    name = "logistic"
    link = "logit"
    dispersed = False
    greatest_curvature = 0.25

    def suits(self, n_classes: int) -> bool:
        return 0 < n_classes <= 2

    def constant(
        self, targets: Floats, weights: Floats | None = None, base_score: Floats | None = None
    ) -> Floats:
        # Half a row of each class keeps it finite.
        half, total = row_worth(weights) / 2, total_weight(len(targets), weights)
        count = weighted(targets, weights).sum(axis=0) + half
        best = np.log(count / (total + 2 * half - count))
        if base_score is None or not total:
            return best
        # Iterative scaling: shift the log-odds until the expected count is the one seen.
        score = best - np.average(base_score, weights=weights)
        for _ in range(100):
            share = np.average(self.mean(base_score[:, None] + score), 0, weights)
            change = best - np.log(share / (1 - share))
            score = score + change
            if np.abs(change).max() < 1e-10:
                break
        return score

    def values(self, targets: Floats, scores: Floats) -> Floats:
        each = np.log1p(np.exp(-np.abs(scores))) + scores * ((scores > 0) - targets)
        return np.einsum("ik->i", each)

    def slope(self, targets: Floats, scores: Floats, weights: Floats | None = None) -> Derivatives:
        p = self.mean(scores)
        return Derivatives(weighted(targets - p, weights), weighted(p * (1 - p), weights))

    def typical_ridge(self, tasks: Tasks) -> float:
        return 0.1 * (1.0 if tasks.weights is None else float(tasks.weights.mean()))

    def intercept_ridge(self, totals: Array) -> Floats:
        # A task whose classes can be separated would otherwise be certain of them.
        return np.full(len(totals), 0.1)

    def mean(self, scores: Floats) -> Floats:
        return 1 / (1 + np.exp(np.minimum(-scores, 700)))

    def bound(
        self, targets: Floats, weights: Floats | None, residual: Floats, price: float, limit: float
    ) -> float:
        s = min(1, limit)
        shares = np.clip(targets - s * unweighted(residual, weights), 0, 1)
        return float(weighted(self._entropy(shares), weights).sum() - s * s * price)

    def _entropy(self, shares: Floats) -> Floats:
        return entr(shares) + entr(1 - shares)


class Softmax(Logistic):
    """The targets are the shares of all classes."""

    name = "logistic"
    greatest_curvature = 0.5

    def suits(self, n_classes: int) -> bool:
        return n_classes > 2

    def one_output(self) -> Logistic:
        return Logistic()

    def constant(
        self, targets: Floats, weights: Floats | None = None, base_score: Floats | None = None
    ) -> Floats:
        logs = np.log(weighted(targets, weights).sum(axis=0) + row_worth(weights) / 2)
        return logs - logs.mean()

    def values(self, targets: Floats, scores: Floats) -> Floats:
        shifted = scores - scores.max(axis=1, keepdims=True)
        own = np.einsum("ik,ik->i", targets, np.where(targets > 0, shifted, 0))
        return np.log(np.einsum("ik->i", np.exp(shifted))) - own

    def slope(self, targets: Floats, scores: Floats, weights: Floats | None = None) -> Derivatives:
        p = self.mean(scores)
        roots = None if weights is None else np.sqrt(weights)
        return Derivatives(weighted(targets - p, weights), weighted(p, weights), weighted(p, roots))

    def mean(self, scores: Floats) -> Floats:
        p = np.exp(scores - scores.max(axis=1, keepdims=True))
        p /= np.einsum("ik->i", p)[:, None]
        return p

    def _entropy(self, shares: Floats) -> Floats:
        return entr(shares)
