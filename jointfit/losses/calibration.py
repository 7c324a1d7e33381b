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
    def fit(cls, scores: Floats, y: Ints) -> Self:
        """Maximise the likelihood of held-out labels `y`, keeping the order of the scores."""
        if scores.shape[1] == 1:
            scale, bias = _fit_binary(scores[:, 0], y)
            return cls(scale, bias)
        known = np.isfinite(scores[np.arange(len(y)), y])
        exposed = np.isneginf(scores).any(axis=1).sum()
        unseen = float((~known).sum() / (exposed + 1))
        return cls(_fit_temperature(scores[known], y[known]), 0.0, unseen)


_SIGNS = np.array([1.0, -1.0])
#: The least scale, in units of the scores' spread. A negative one would turn the anticorrelation
#: that cross-validation gives a useless model into apparent skill.
_LEAST = 1e-3
_STEPS = 30


def _fit_binary(scores: Floats, y: Ints) -> tuple[float, float]:
    positives = int(y.sum())
    negatives = len(y) - positives
    # Platt's softened targets keep the scale finite when the held-out rows separate.
    targets = np.where(y == 1, (positives + 1) / (positives + 2), 1 / (negatives + 2))
    centre, spread = scores.mean(), scores.std()
    base = np.log((targets.sum()) / (1 - targets).sum())
    if spread < 1e-9:
        return _LEAST, float(base - _LEAST * centre)
    A = np.column_stack([(scores - centre) / spread, np.ones(len(y))])

    def loss(theta: Floats) -> float:
        z = A @ theta
        return float(np.logaddexp(0, z).sum() - targets @ z)

    theta = np.array([0.0, base])
    value = loss(theta)
    for _ in range(_STEPS):
        p = np.exp(-np.logaddexp(0, -(A @ theta)))
        step = np.linalg.solve((A.T * (p * (1 - p))) @ A + 1e-9 * np.eye(2), A.T @ (targets - p))
        while (new := loss(theta + step)) > value + 1e-9:
            step /= 2
        theta, done, value = theta + step, value - new < 1e-7 * value, new
        if done:
            break
    if theta[0] < _LEAST:
        theta = np.array([_LEAST, base])
    return float(theta[0] / spread), float(theta[1] - theta[0] * centre / spread)


def _fit_temperature(scores: Floats, y: Ints) -> float:
    present = np.isfinite(scores)
    gaps = np.where(present, scores - scores.max(axis=1, keepdims=True), 0)
    spread = float(np.sqrt((gaps**2).sum() / max(present.sum(), 1)))
    if spread < 1e-9:
        return 1.0
    gaps /= spread
    soft = 1 / (len(y) + 2)
    seen = ((1 - soft) * gaps[np.arange(len(y)), y] + soft * gaps.sum(1) / present.sum(1)).sum()
    # The expected gap rises with the scale: Newton's method, kept inside a bracket of the root.
    scale, low, high = 1.0, _LEAST, 1e4
    for _ in range(_STEPS):
        p = np.exp(scale * gaps) * present
        p /= p.sum(axis=1, keepdims=True)
        mean = (p * gaps).sum(axis=1)
        excess = mean.sum() - seen
        low, high = (low, scale) if excess > 0 else (scale, high)
        new = scale - excess / max((p * gaps**2).sum() - mean @ mean, 1e-12)
        if abs(new - scale) < 1e-4 * scale:
            break
        scale = new if low < new < high else np.sqrt(low * high)
    return float(scale / spread)
