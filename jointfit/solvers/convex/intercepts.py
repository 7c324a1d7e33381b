"""Intercepts: one free value an output, and an offset bₜ from it that costs κbₜ² in each task.

The free value is always the mean of the tasks' intercepts β, so only β is kept.
"""

import numpy as np

from jointfit.penalties.outputs import Outputs
from jointfit.solvers.newton import LinearMap, newton_step
from jointfit.targets.losses.base import Derivatives, total_weight
from jointfit.targets.losses.data_fit import DataFit
from jointfit.types import Floats, Ints

# A class that is never seen has no best intercept. This keeps Newton's system regular there.
_TIE = 1 - 1e-11


class Intercepts:
    """Maps β of shape (tasks, slots) to scores, for tasks of `heights` rows.

    Attributes:
        precision: the second derivative of κbₜ², where κ is the `ridge`.
    """

    def __init__(self, outputs: Outputs, heights: Ints, ridge: float) -> None:
        self.precision = 2 * ridge
        self._outputs = outputs
        self._heights = heights
        self._starts = np.cumsum(heights) - heights

    def forward(self, theta: Floats) -> Floats:
        return np.repeat(theta, self._heights, axis=0)

    def adjoint(self, residual: Floats) -> Floats:
        return np.add.reduceat(residual, self._starts, axis=0)

    def offsets(self, beta: Floats, tie: float = 1.0) -> Floats:
        return beta - tie * self._outputs.spread(self._outputs.mean(beta)).reshape(beta.shape)

    def prior(self, change: Floats) -> Floats:
        """The Hessian of κ Σ bₜ², times a change in β."""
        return self.precision * self.offsets(change, _TIE)

    def tie(self, response: Floats) -> LinearMap:
        """Woodbury's correction for solves that shrink β towards zero and not towards its mean.

        `response` is such a solve's β for a unit force on each intercept. The result maps any
        such solve's β to the further force that the mean exerts.
        """
        outputs = self._outputs
        slack = np.maximum(outputs.counts, 1) / (self.precision * _TIE) - outputs.sum(response)
        return lambda beta: outputs.spread(outputs.sum(beta) / slack).reshape(beta.shape)

    def refit(
        self, loss: DataFit, scores: Floats, beta: Floats
    ) -> tuple[Floats, Floats, Derivatives]:
        """The best β for the weights behind `scores`, with the scores and slope that it gives.

        Each output's residuals then sum to zero, which a dual bound needs.
        """
        slope, settled = loss.slope(scores), 1e-11 * total_weight(len(scores), loss.weights)
        for _ in range(60):
            descent = self.adjoint(slope.residual) - self.precision * self.offsets(beta)
            if not loss.quadratic and np.abs(descent).sum() <= settled:
                break
            response = np.broadcast_to(
                1 / (self.adjoint(slope.diagonal()) + self.precision), beta.shape
            )
            solve = self._solver(response)
            if loss.quadratic:
                change = solve(descent)
                scores = scores + self.forward(change)
                return beta + change, scores, loss.slope(scores)
            step = newton_step(loss, self, scores, slope, descent, self.prior, solve, 1e-3)
            beta, scores, slope = beta + step.change, step.scores, step.slope
        return beta, scores, slope

    def _solver(self, response: Floats) -> LinearMap:
        tie = self.tie(response)
        return lambda force: response * (force + tie(response * force))
