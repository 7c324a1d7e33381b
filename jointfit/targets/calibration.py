"""From scores to probabilities."""

from dataclasses import dataclass
from typing import Self

import numpy as np

from jointfit.stage import Stage
from jointfit.types import Floats, Ints


@dataclass(frozen=True)
class Calibration(Stage):
    """Platt's scaling for two classes, and a temperature for more.

    Attributes:
        scale, bias: the log-odds are scale · score + bias. With many classes the bias is 0.
        unseen: the probability that a row is of a class which its task's labels never showed.
    """

    kind = "platt"

    scale: float = 1.0
    bias: float = 0.0
    unseen: float = 0.0

    def probabilities(self, scores: Floats) -> Floats:
        """(n, classes) from a head's scores."""
        if scores.shape[1] == 1:
            return np.exp(-np.logaddexp(0, (self.scale * scores + self.bias) * _SIGNS))
        shares = np.exp(self.scale * (scores - scores.max(axis=1, keepdims=True)))
        shares /= shares.sum(axis=1, keepdims=True)
        if self.unseen:
            lacking = np.isneginf(scores)
            count = lacking.sum(axis=1, keepdims=True)
            mixed = (1 - self.unseen) * shares + self.unseen * lacking / np.maximum(count, 1)
            shares = np.where(count > 0, mixed, shares)
        return shares

    @classmethod
    def fit(cls, scores: Floats, y: Ints, weights: Floats | None = None) -> Self:
        """Maximise the likelihood of held-out labels `y`, keeping the order of the scores.

        Only the weights' proportions matter.
        """
        if weights is None or not weights.any():
            weights = np.ones(len(y))
        kept = weights > 0
        scores, y, weights = scores[kept], y[kept], weights[kept] / weights[kept].mean()
        if scores.shape[1] == 1:
            return cls(*_fit_binary(scores[:, 0], y, weights))
        known = np.isfinite(scores[np.arange(len(y)), y])
        exposed = weights @ np.isneginf(scores).any(axis=1)
        unseen = float(weights @ ~known / (exposed + 1))
        return cls(_fit_temperature(scores[known], y[known], weights[known]), 0.0, unseen)


_SIGNS = np.array([1.0, -1.0])
#: The least and the greatest scale, in units of the scores' spread. A negative one would turn the
#: anticorrelation that cross-validation gives a useless model into apparent skill.
_LEAST, _MOST = 1e-3, 1e4


def _fit_binary(scores: Floats, y: Ints, weights: Floats) -> tuple[float, float]:
    from scipy.optimize import minimize  # Slow to import, and predicting does not need it.

    positives, negatives = weights @ y, weights @ (1 - y)
    # Platt's softened targets keep the scale finite when the held-out rows separate.
    targets = np.where(y == 1, (positives + 1) / (positives + 2), 1 / (negatives + 2))
    weights = weights / len(y)
    centre, share = weights @ scores, weights @ targets
    spread, base = np.sqrt(weights @ (scores - centre) ** 2), np.log(share / (1 - share))
    if spread < 1e-9:
        return _LEAST, float(base - _LEAST * centre)
    A = np.stack([(scores - centre) / spread, np.ones(len(y))])
    seen = A @ (weights * targets)

    def log_loss(theta: Floats) -> tuple[float, Floats]:
        z = theta @ A
        total = np.maximum(z, 0) + np.log1p(np.exp(-np.abs(z)))
        return weights @ total - theta @ seen, A @ (weights * np.exp(z - total)) - seen

    start = max(seen[0] / (share * (1 - share)), _LEAST), base
    bounds = (_LEAST, _MOST), (None, None)
    scale, bias = minimize(log_loss, start, method="L-BFGS-B", jac=True, bounds=bounds).x
    return float(scale / spread), float(bias - scale * centre / spread)


def _fit_temperature(scores: Floats, y: Ints, weights: Floats) -> float:
    from scipy.optimize import minimize

    by_class = np.ascontiguousarray(scores.T)
    present = np.isfinite(by_class)
    gaps = np.where(present, by_class - by_class.max(axis=0), 0)
    spread = float(np.sqrt((gaps**2 @ weights).sum() / max((present @ weights).sum(), 1)))
    if spread < 1e-9:
        return 1.0
    gaps /= spread
    soft, weights = 1 / (len(y) + 2), weights / weights.sum()
    seen = weights @ ((1 - soft) * gaps[y, np.arange(len(y))] + soft * gaps.sum(0) / present.sum(0))

    def log_loss(log_scale: Floats) -> tuple[float, float]:
        scale = np.exp(log_scale[0])
        odds = np.exp(scale * gaps) * present
        total = odds.sum(axis=0)
        expected = weights @ (np.einsum("ki,ki->i", odds, gaps) / total)
        return weights @ np.log(total) - scale * seen, scale * (expected - seen)

    bounds = [np.log([_LEAST, _MOST])]
    best = minimize(log_loss, [0.5], method="L-BFGS-B", jac=True, bounds=bounds)
    return float(np.exp(best.x[0]) / spread)
