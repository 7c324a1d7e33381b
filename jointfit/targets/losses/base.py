"""What every loss provides. A loss holds no rows.

Targets and scores are (rows, outputs), and row weights (rows,) or `None` for all ones. A score
of -inf marks a class that the row's task does not have, and takes no part in the row's loss.
"""

from abc import ABC, abstractmethod
from collections.abc import Mapping
from dataclasses import dataclass
from typing import Any, ClassVar, Literal, Self, TypeAlias

import numpy as np

from jointfit.api_types import Metric
from jointfit.data.tasks import Tasks
from jointfit.errors import InputError
from jointfit.targets.calibration import Calibration
from jointfit.types import Array, Bools, Floats, Problem

Link: TypeAlias = Literal["identity", "log", "logit"]


@dataclass(frozen=True)
class Derivatives:
    """A loss's derivatives at some scores.

    Attributes:
        residual: minus the gradient.
        curvature: the Hessian is diag(curvature), less each row's outer product of `coupling`.
            It has one column where all outputs have the same.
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
        if self.coupling is None:
            return self.curvature
        # Where a class is certain, rounding can take the difference below zero.
        return np.maximum(self.curvature - self.coupling**2, 0)


class Loss(ABC):
    """A loss on numeric labels. `ClassLoss` adapts it to classes."""

    #: One of each subclass that has a `name` in its own body.
    listed: ClassVar[list["Loss"]] = []

    name: ClassVar[str]
    link: ClassVar[Link]
    problem: ClassVar[Problem] = "regression"
    #: What a search optimises by default. A loss that names a new one gives its `errors`.
    metric: ClassVar[Metric] = "rmse"
    #: Whether one Newton step reaches the minimum.
    quadratic: ClassVar[bool] = False
    #: `values` as a multiple of the deviance: ½ for a negative log-likelihood.
    per_deviance: ClassVar[float] = 0.5
    #: Whether the labels' noise has a scale of its own, which their mean does not fix.
    dispersed: ClassVar[bool] = True
    #: The labels that `admits` accepts, to follow "The loss needs".
    needs: ClassVar[str] = "finite labels"

    #: The size of a large change in a score. Solvers bound their steps in multiples of it.
    unit: float = 1.0

    def __init_subclass__(cls) -> None:
        if "name" in vars(cls):
            Loss.listed.append(cls())

    def __eq__(self, other: object) -> bool:
        return type(self) is type(other)

    def __hash__(self) -> int:
        return hash(type(self))

    def suits(self, n_classes: int) -> bool:
        return not n_classes

    @property
    def params(self) -> dict[str, Any]:
        """The parameters that all candidates and baselines need if they are judged by this loss."""
        return {}

    def with_params(self, params: Mapping[str, Any]) -> Self:
        """With the settings that a method's parameters give it."""
        return self

    def scaled_to(self, errors: Floats) -> Self:
        """Ready to fit labels that are about this far from their predictions."""
        return self

    def for_tasks(self, tasks: Tasks) -> Self:
        """Ready to fit the labelled `tasks`."""
        return self

    def errors(self, y: Floats, predictions: Floats) -> Floats:
        """Each row's part in `metric`."""
        return (y - predictions) ** 2

    def admits(self, y: Floats) -> Bools:
        """Which of the labels it can fit. NaN, an unlabelled row, is always admitted."""
        return ~np.isinf(y)

    def targets(self, tasks: Tasks) -> Floats:
        """What the scores of labelled `tasks` are fitted to."""
        if not self.admits(tasks.y).all():
            raise InputError(f"The `{self.name}` loss needs {self.needs}.")
        return tasks.y[:, None]

    @abstractmethod
    def constant(
        self, targets: Floats, weights: Floats | None = None, base_score: Floats | None = None
    ) -> Floats:
        """(outputs,) the best scores to add to `base_score`, (rows,), in every row. Finite."""

    @abstractmethod
    def values(self, targets: Floats, scores: Floats) -> Floats:
        """(rows,) each row's loss, unweighted and never negative."""

    @abstractmethod
    def slope(self, targets: Floats, scores: Floats, weights: Floats | None = None) -> Derivatives:
        """The derivatives of the weighted sum of `values`."""

    def rounding(self, targets: Floats) -> Floats:
        """(rows,) a bound on the noise in `values` where the targets are fitted exactly."""
        return 1e-28 * np.einsum("ik,ik->i", targets, targets)

    def gradient_and_curvature(
        self, targets: Floats, scores: Floats, weights: Floats | None = None
    ) -> tuple[Floats, Floats]:
        """The gradient and the Hessian's diagonal, both shaped like `scores`."""
        slope = self.slope(targets, scores, weights)
        return -slope.residual, np.broadcast_to(slope.diagonal(), scores.shape)

    def information(self, scores: Floats, slope: Derivatives, weights: Floats | None) -> Floats:
        """The curvature to expect at `scores` before seeing the labels. `slope` is taken there."""
        return slope.diagonal()

    def typical_ridge(self, tasks: Tasks) -> float:
        """The weight of score² that is about as stiff as one row's loss."""
        targets = self.targets(tasks)
        scores = np.zeros_like(targets) + self.constant(targets, tasks.weights, tasks.base_score)
        if tasks.base_score is not None:
            scores += tasks.base_score[:, None]
        curvature = self.slope(targets, scores, tasks.weights).diagonal()
        return float(curvature.sum() / max(curvature.size, 1) / 2) or 1.0

    def intercept_ridge(self, totals: Array) -> Floats:
        """Just enough penalty to keep intercepts finite, given the sum of each one's targets."""
        return np.full(len(totals), 1e-8)

    def one_output(self) -> "Loss":
        """The loss of each output by itself: for a class, against all the rest."""
        return self

    def mean(self, scores: Floats) -> Floats:
        """The expected targets: the inverse of the link."""
        return scores

    def calibration(
        self, scores: Floats, y: Floats, weights: Floats | None = None
    ) -> Calibration | None:
        """What makes predictions that are judged by this loss fit held-out labels, if anything."""
        return None

    def default_calibration(self) -> Calibration | None:
        """The map from its scores to probabilities where no rows could be held out."""
        return None


class ClassLoss(Loss):
    """A loss on classes, with one output for two of them and otherwise one a class."""

    problem = "classification"
    metric = "log_loss"
    #: About how many log-odds a unit of score is worth.
    log_odds: ClassVar[float] = 1.0
    #: A bound on the Hessian of a row's loss.
    greatest_curvature: ClassVar[float]

    def suits(self, n_classes: int) -> bool:
        return n_classes > 0

    def targets(self, tasks: Tasks) -> Floats:
        return self.coded(tasks.class_shares()[:, -tasks.n_outputs :])

    def coded(self, shares: Floats) -> Floats:
        """The targets for rows that have these shares in each output's class."""
        return shares

    def default_calibration(self) -> Calibration:
        return Calibration(self.log_odds)


class DualLoss(Loss):
    """A loss whose conjugate is known, so that a solver can certify its distance from optimal."""

    @abstractmethod
    def bound(
        self, targets: Floats, weights: Floats | None, residual: Floats, price: float, limit: float
    ) -> float:
        """The dual objective at s·residual: a lower bound on the optimum.

        There the penalties' conjugates add up to `price`·s², provided that s ≤ `limit`.
        """


def weighted(values: Floats, weights: Floats | None) -> Floats:
    """Each row of `values` times its weight."""
    return values if weights is None else values * weights[:, None]


def unweighted(values: Floats, weights: Floats | None) -> Floats:
    """Undoes `weighted`, but for rows of weight zero."""
    return values if weights is None else values / np.where(weights > 0, weights, 1)[:, None]


def total_weight(n_rows: int, weights: Floats | None) -> float:
    return float(n_rows if weights is None else weights.sum())


def row_worth(weights: Floats | None) -> float:
    """What one imagined row weighs in a prior: 1, unless the real rows weigh less.

    So whole weights act as repeated rows, and tiny weights are not drowned by the prior.
    """
    if weights is None or not weights.any():
        return 1.0
    return min(float(weights.sum() / np.count_nonzero(weights)), 1.0)
