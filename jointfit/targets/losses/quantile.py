"""The pinball loss, whose best prediction is a quantile of the label."""

from collections.abc import Mapping
from dataclasses import dataclass, replace
from typing import Any, Self

import numpy as np
from scipy.special import expit

from jointfit.data.tasks import Tasks
from jointfit.targets.calibration import Calibration
from jointfit.targets.losses.base import Derivatives, Loss, total_weight, weighted
from jointfit.types import Array, Floats


@dataclass(frozen=True)
class Quantile(Loss):
    """τ·e for an error e = y − score above zero, and (τ − 1)·e below, where τ is `level`.

    Solvers need a curvature, so they get it with its corner rounded over `bandwidth`, by a logistic
    kernel (Fasiolo et al. 2021). That moves the optimum a little, which the calibration undoes.
    """

    name = "quantile"
    link = "identity"
    metric = "pinball"

    level: float = 0.5
    unit: float = 1.0
    bandwidth: float = 0.1

    @property
    def params(self) -> dict[str, Any]:
        return {"loss": self.name, "quantile": self.level}

    def with_params(self, params: Mapping[str, Any]) -> Self:
        return replace(self, level=params.get("quantile") or self.level)

    def scaled_to(self, errors: Floats) -> Self:
        sizes = np.abs(errors[errors != 0])
        unit = 1.5 * float(np.median(sizes)) if len(sizes) else 1.0
        return replace(self, unit=unit, bandwidth=0.3 * unit * max(len(errors), 1) ** -0.2)

    def for_tasks(self, tasks: Tasks) -> Self:
        counts = np.bincount(tasks.row_task)
        means = np.bincount(tasks.row_task, tasks.y) / np.maximum(counts, 1)
        errors = tasks.y - means[tasks.row_task]
        return self.scaled_to(errors if errors.any() else tasks.y)

    def errors(self, y: Floats, predictions: Floats) -> Floats:
        return (y - predictions) * (self.level - (y < predictions))

    def constant(
        self, targets: Floats, weights: Floats | None = None, base_score: Floats | None = None
    ) -> Floats:
        from scipy.optimize import brentq  # Slow to import, and predicting does not need it.

        if not total_weight(len(targets), weights):
            return np.zeros(1)
        left, reach = targets - (0 if base_score is None else base_score[:, None]), 50 * self.unit

        def pull(score: float) -> float:
            return float(self.slope(left, np.full_like(left, score), weights).residual.sum())

        return np.array([brentq(pull, left.min() - reach, left.max() + reach, xtol=1e-15 * reach)])

    def values(self, targets: Floats, scores: Floats) -> Floats:
        rounding = self.bandwidth * np.log1p(np.exp(-np.abs(targets - scores) / self.bandwidth))
        return (self.errors(targets, scores) + rounding)[:, 0]

    def slope(self, targets: Floats, scores: Floats, weights: Floats | None = None) -> Derivatives:
        below = expit((scores - targets) / self.bandwidth)
        curvature = below * (1 - below) / self.bandwidth
        return Derivatives(weighted(self.level - below, weights), weighted(curvature, weights))

    def information(self, scores: Floats, slope: Derivatives, weights: Floats | None) -> Floats:
        """The labels' density at the quantile, taken to be the same in all rows."""
        density = slope.curvature.sum() / (total_weight(len(scores), weights) or 1)
        return weighted(np.full_like(scores, max(density, 0.01 / self.unit)), weights)

    def gradient_and_curvature(
        self, targets: Floats, scores: Floats, weights: Floats | None = None
    ) -> tuple[Floats, Floats]:
        slope = self.slope(targets, scores, weights)
        return -slope.residual, self.information(scores, slope, weights)

    def intercept_ridge(self, totals: Array) -> Floats:
        return super().intercept_ridge(totals) / self.unit

    def calibration(self, scores: Floats, y: Floats, weights: Floats | None = None) -> Calibration:
        """The shift that leaves the share `level` of the held-out labels below the predictions."""
        shift = np.quantile(y - scores[:, 0], self.level, weights=weights, method="inverted_cdf")
        return Calibration(bias=float(shift))
