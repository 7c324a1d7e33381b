"""The step that looks at the data: minimise loss(W, β) + κ Σ bₜ² + (ρ/2)‖W − A‖²."""

import numpy as np

from jointfit.solvers.convex.factors import Factors
from jointfit.solvers.convex.problem import LinearProblem
from jointfit.solvers.newton import LinearMap, newton_step
from jointfit.types import Floats

#: Factorise from the start when that costs at most this many products.
_CHEAP = 40
#: What conjugate gradients leave of a step's residual. The next step corrects it.
_ACCURACY = 0.3


class LossProx:
    """Follows the minimiser as A and ρ change.

    With the squared loss and factorised tasks a step is exact. Otherwise it is one Newton step,
    matrix-free until conjugate gradients have cost as much as a factorisation would, and
    factorised anew whenever they have again.
    """

    def __init__(
        self,
        problem: LinearProblem,
        offset: Floats | float = 0.0,
        start: tuple[Floats, Floats | float] | None = None,
    ) -> None:
        """`offset` is added to the scores, and `start` is the first weights and intercepts."""
        self._problem, self._design, self._loss = problem, problem.design, problem.loss
        slots = self._loss.target.shape[1]
        self._offset = offset
        self._theta = np.zeros((self._design.n_places, slots))
        if start is not None:
            self._theta = self._design.gather(start[0])
            self._theta[self._design.intercept_at] = start[1]
        self._reached = self._theta
        self._factors = Factors(self._design, problem.intercepts, slots, self._loss.quadratic)
        self._factorised = self._factors.cost <= _CHEAP
        self._patience = self._factors.cost
        self._wasted = self._steps = 0
        self._solve: LinearMap | None = None
        self._solved_for = self.rho = 1.0
        self.refresh()

    @property
    def intercepts(self) -> Floats:
        return self._reached[self._design.intercept_at]

    @property
    def exact(self) -> bool:
        return self._factorised and self._loss.quadratic

    @property
    def _unavoidable(self) -> int:
        """What a step would cost, in products, even with fresh factors.

        They leave out how the softmax couples classes, and using them costs a product itself.
        """
        coupled = self._slope.coupling is not None
        return (3 if coupled else 1) * (1 if self._factorised else 2)

    def refresh(self) -> None:
        """Start afresh from the last step's end, which drops the rounding errors so far."""
        self._theta = self._reached
        self._scores = self._design.forward(self._theta) + self._offset
        self._slope = self._loss.slope(self._scores)
        self._update_pull()

    def _update_pull(self) -> None:
        """Minus the gradient of everything but the term in A."""
        self._pull = self._design.adjoint(self._slope.residual)
        if self._design.intercept:
            offsets = self._problem.intercepts.offsets(self.intercepts)
            self._pull[self._design.intercept_at] -= self._problem.intercepts.precision * offsets

    def _prior(self, change: Floats) -> Floats:
        product, at = self.rho * change, self._design.intercept_at
        if self._design.intercept:
            product[at] = self._problem.intercepts.prior(change[at])
        return product

    def _solver(self) -> LinearMap:
        if self._wasted > self._patience:
            self._factorised, self._solve, self._wasted = True, None, 0
            self._patience *= 1.2
        drift = max(self.rho / self._solved_for, self._solved_for / self.rho)
        self._steps += 1
        # The rough solver costs little, and curvature changes most in the first steps.
        stale = not (self._factorised or self._loss.quadratic) and self._steps in (4, 10, 30)
        if self._solve is None or stale or drift > (1 if self.exact else 2):
            self._solve = None  # frees the old factors first
            h = self._slope.diagonal()
            if self._factorised:
                self._solve = self._factors.exact(h.mean(axis=1, keepdims=True), self.rho)
            else:
                self._solve = self._factors.rough(h, self.rho)
            if self._slope.coupling is not None:
                self._solve = self._shift_free(self._solve)
            self._solved_for = self.rho
        return self._solve

    def _shift_free(self, solve: LinearMap) -> LinearMap:
        """The softmax ignores what is added to all classes alike, so only the prior resists it."""
        variance = np.full((len(self._theta), 1), 1 / self.rho)
        variance[self._design.intercept_at] = 1 / self._problem.intercepts.precision
        mean = np.full((self._theta.shape[1], 1), 1 / self._theta.shape[1])

        def shift_free(force: Floats) -> Floats:
            shift = force @ mean
            solved = solve(force - shift)
            solved += variance * shift - solved @ mean
            return solved

        return shift_free

    def minimise(self, rho: float) -> Floats:
        """The weights that minimise for A = 0: ridge or logistic regression."""
        self.rho, W = rho, np.zeros(self._problem.shape)
        for _ in range(100):
            W, previous = self.step(np.zeros(W.shape), accuracy=1e-3), W
            if self.exact or np.linalg.norm(W - previous) <= 1e-6 * np.linalg.norm(W):
                break
        return W

    def step(self, A: Floats, accuracy: float = _ACCURACY) -> Floats:
        """Move towards the minimiser for A, and overwrite A with the weights reached."""
        solve, at = self._solver(), self._design.intercept_at
        descent = self._design.gather(A)
        descent -= self._theta
        descent *= self.rho
        descent[at] = 0
        descent += self._pull
        if self.exact:
            # Every step starts from the same θ, so its scores and its pull need no update.
            self._reached = solve(descent)
            self._reached += self._theta
        else:
            step = newton_step(
                self._loss,
                self._design,
                self._scores,
                self._slope,
                descent,
                self._prior,
                solve,
                accuracy,
            )
            self._theta += step.change
            self._scores, self._slope = step.scores, step.slope
            self._wasted += max(step.products - self._unavoidable, 0)
            self._update_pull()
        return self._design.scatter(self._reached, A)
