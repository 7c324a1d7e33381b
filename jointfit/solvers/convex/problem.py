"""The data's side of a convex multi-task problem, and the certificate of a solution."""

from collections.abc import Sequence
from dataclasses import dataclass, replace

import numpy as np

from jointfit.penalties.base import Penalty
from jointfit.penalties.outputs import Outputs
from jointfit.solvers.convex.design import Design
from jointfit.solvers.convex.intercepts import Intercepts
from jointfit.solvers.convex.labelled import Labelled
from jointfit.targets.losses.base import Derivatives
from jointfit.targets.losses.data_fit import DataFit
from jointfit.types import Floats, Matrix

_EPS = float(np.finfo(np.float64).eps)


@dataclass(frozen=True)
class Solution:
    """Weights with their certificate. Tasks are in the order of `Labelled`.

    Attributes:
        blocks: one (tasks, slots, features) array a penalty; W is their sum.
        intercepts: (tasks, slots).
        G: minus the loss's gradient in W.
        penalty: the blocks' part of the objective, but for a `smooth` term.
        gap: (objective − a lower bound on the optimum) ÷ objective.
    """

    blocks: Sequence[Floats]
    intercepts: Floats
    G: Floats
    penalty: float
    objective: float
    gap: float
    iterations: int = 0

    @property
    def W(self) -> Floats:
        return total(self.blocks)


def total(blocks: Sequence[Floats]) -> Floats:
    return sum(blocks[1:], blocks[0])


class LinearProblem:
    """Σ loss(Xₜwₜ + βₜ) + κ Σ bₜ², to which a solver adds penalties on blocks that sum to W."""

    def __init__(self, data: Labelled, kappa: float | None, outputs: Outputs | None = None) -> None:
        """Without a `kappa` there are no intercepts."""
        self.data, self._kappa, intercept = data, kappa, kappa is not None
        self.outputs = outputs or data.outputs
        self.shape = (*data.outputs.index.shape, data.X.shape[1])
        starts, sizes = data.starts, data.sizes
        target, weight = data.target, data.weight
        if data.repeated:
            # One X for all: the tasks become slots of a single task, and share its factors.
            starts, sizes = np.zeros_like(starts[:1]), sizes[:1]
            target, weight = target.reshape(-1, sizes[0])[: len(data.sizes)].T, weight[: sizes[0]]
        self.design = Design(data.X, starts, sizes, intercept)
        self.intercepts = Intercepts(self.outputs, self.design.heights, kappa or 1.0)

        target, weight = self.design.pad(target), self.design.pad(weight)
        # Squared errors in a target far from zero would lose the digits that a gap needs.
        centre = intercept and data.loss.quadratic and outputs is None and self.shape[1] == 1
        self._level = data.mean_target() if centre else 0.0
        barred = None
        if not data.loss.quadratic and (data.outputs.index < 0).any():
            barred = self.intercepts.forward(np.where(data.outputs.index < 0, -np.inf, 0))
        self.loss = DataFit(data.loss, target - self._level, weight[:, 0], barred)
        self._noise = _EPS * self.loss.value(np.zeros_like(target)) + np.finfo(np.float64).tiny

    def on(self, X: Matrix) -> "LinearProblem":
        """The same problem on other features."""
        return LinearProblem(replace(self.data, X=X), self._kappa)

    def gradient_at_zero(self) -> Floats:
        """Minus the loss's gradient at W = 0, with the best intercepts."""
        beta = np.zeros((len(self.design.intercept_at), self.loss.target.shape[1]))
        return self._evaluate(np.zeros(self.shape), beta)[3]

    def _evaluate(self, W: Floats, beta: Floats) -> tuple[Floats, Floats, Derivatives, Floats]:
        """The best intercepts for W, and there the scores, the slope and minus the gradient."""
        design = self.design
        theta = design.gather(W)
        theta[design.intercept_at] = beta
        scores = design.forward(theta)
        if design.intercept:
            beta, scores, slope = self.intercepts.refit(self.loss, scores, beta)
        else:
            slope = self.loss.slope(scores)
        return (
            beta,
            scores,
            slope,
            design.scatter(design.adjoint(slope.residual), np.zeros(W.shape)),
        )

    def certify(
        self, penalties: Sequence[Penalty], blocks: Sequence[Floats], penalty: float, beta: Floats
    ) -> Solution:
        """Give `blocks`, whose penalties add up to `penalty`, their best intercepts and their gap.

        The bound comes from the blocks' own residuals, so anyone can check it from the model.
        `beta` is a guess at the intercepts.
        """
        loss, price, offsets = self.loss, 0.0, 0.0
        beta, scores, slope, G = self._evaluate(total(blocks), beta)
        if self._kappa is not None:
            offsets = self._kappa * float(np.square(self.intercepts.offsets(beta)).sum())
            price = float(np.square(self.intercepts.adjoint(slope.residual)).sum()) / (
                4 * self._kappa
            )
            beta = beta.reshape(self.shape[:2]) + self._level
        else:
            beta = np.zeros(self.shape[:2])
        left, smoothness = G, 0.0
        if (smooth := penalties[0].smooth) is not None:
            # It counts as further squared errors, with a gradient and a conjugate of their own.
            pull = smooth.gradient(blocks[0])
            left, smoothness = G - pull, float(np.vdot(blocks[0], pull)) / 2
        prices, limits = zip(*(each.conjugate(left) for each in penalties), strict=True)
        objective = loss.value(scores) + offsets + penalty + smoothness
        bound = max(loss.bound(slope.residual, price + smoothness + sum(prices), min(limits)), 0)
        gap = max((objective - bound) / max(objective, self._noise), _EPS)
        return Solution(blocks, beta, G, penalty, objective, gap)
