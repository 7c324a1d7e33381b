"""A loss together with the labels that it is taken on: the data's part of an objective."""

from dataclasses import dataclass, replace
from typing import Self

import numpy as np

from jointfit.data.tasks import Tasks
from jointfit.targets.losses.base import Derivatives, DualLoss, Loss
from jointfit.types import Floats


@dataclass(frozen=True, eq=False)
class DataFit:
    """Σᵢ weightsᵢ · loss(targetᵢ, baseᵢ + scoresᵢ). A row of weight zero may be padding.

    Attributes:
        target: (rows, outputs).
        weights: (rows,).
        base: broadcasts to (rows, outputs); -inf takes a class out of a row's loss.
    """

    loss: Loss
    target: Floats
    weights: Floats | None = None
    base: Floats | None = None

    @classmethod
    def of(cls, loss: Loss, tasks: Tasks) -> Self:
        """On `tasks`, which are all labelled."""
        base = None if tasks.base_score is None else tasks.base_score[:, None]
        return cls(loss.for_tasks(tasks), loss.targets(tasks), tasks.weights, base)

    def constant(self) -> Floats:
        """(outputs,) the best scores that ignore the features, for a `base` of one column."""
        base = None if self.base is None else self.base[:, 0]
        return self.loss.constant(self.target, self.weights, base)

    def shifted(self, scores: Floats) -> Self:
        """The same, with `scores` added to `base`."""
        return replace(self, base=self.whole(scores) + np.zeros((len(self.target), 1)))

    @property
    def quadratic(self) -> bool:
        return self.loss.quadratic

    def values(self, scores: Floats) -> Floats:
        """(rows,) each row's weighted loss."""
        values = self.loss.values(self.target, self.whole(scores))
        return values if self.weights is None else self.weights * values

    def value(self, scores: Floats) -> float:
        return float(self.values(scores).sum())

    def rounding(self) -> Floats:
        """(rows,) a bound on the noise in `values` where the labels are fitted exactly."""
        noise = self.loss.rounding(self.target)
        return noise if self.weights is None else self.weights * noise

    def slope(self, scores: Floats) -> Derivatives:
        return self.loss.slope(self.target, self.whole(scores), self.weights)

    def bound(self, residual: Floats, price: float, limit: float) -> float:
        """`DualLoss.bound`, for a `base` that only takes classes out."""
        assert isinstance(self.loss, DualLoss)
        return self.loss.bound(self.target, self.weights, residual, price, limit)

    def whole(self, scores: Floats) -> Floats:
        """`scores` with `base` added."""
        return scores if self.base is None else scores + self.base
