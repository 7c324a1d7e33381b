"""Newton's method with conjugate gradients, for a loss of linear scores plus a quadratic prior.

Parameters are (parameters, outputs), and scores (rows, outputs).
"""

from collections.abc import Callable
from dataclasses import dataclass
from functools import partial
from typing import Any, Protocol, TypeAlias

import numpy as np

from jointfit.targets.losses.base import Derivatives
from jointfit.targets.losses.data_fit import DataFit
from jointfit.types import Floats, Ints

LinearMap: TypeAlias = Callable[[Floats], Floats]

_MOST_STEPS = 100


class LinearScores(Protocol):
    """A linear map from parameters to scores, and its transpose."""

    def forward(self, theta: Floats) -> Floats: ...
    def adjoint(self, residual: Floats) -> Floats: ...


@dataclass(frozen=True, eq=False)
class Problems:
    """Which of `count` independent problems each row and each parameter belongs to.

    They take their steps together, each with its own lengths, so there is no loop over them.
    """

    count: int
    of_row: Ints
    of_parameter: Ints

    def inner(self, a: Floats, b: Floats) -> Any:
        """⟨a, b⟩ over each problem's parameters."""
        if self.count == 1:
            return np.vdot(a, b)
        return np.bincount(self.of_parameter, np.einsum("jk,jk->j", a, b), self.count)

    def total(self, rows: Floats) -> Any:
        return rows.sum() if self.count == 1 else np.bincount(self.of_row, rows, self.count)

    def by_parameter(self, values: Any) -> Any:
        return values if self.count == 1 else values[self.of_parameter][:, None]

    def by_row(self, values: Any) -> Any:
        return values if self.count == 1 else values[self.of_row][:, None]


ONE_PROBLEM = Problems(1, np.zeros(0, np.int64), np.zeros(0, np.int64))


@dataclass(frozen=True)
class NewtonStep:
    """The change in the parameters, where it leads, and the Hessian products that it took."""

    change: Floats
    scores: Floats
    slope: Derivatives
    products: int


def newton_direction(
    scorer: LinearScores,
    slope: Derivatives,
    descent: Floats,
    prior: LinearMap,
    precondition: LinearMap,
    accuracy: float,
    most_products: int = 50,
    problems: Problems = ONE_PROBLEM,
    negligible: Any = 0.0,
) -> tuple[Floats, Floats, int]:
    """Solve Newton's system. Returns the changes in parameters and scores, and the products taken.

    `descent` is minus the whole objective's gradient, and `prior` multiplies by the prior's
    Hessian. It stops when the system's residual has fallen by the factor `accuracy`, or when a
    product lowers the objective by a `negligible` amount.
    """
    change, moved = np.zeros_like(descent), np.zeros_like(slope.residual)
    left = descent.copy()
    direction = precondition(left)
    size = problems.inner(left, direction)
    goal, products = accuracy**2 * size, 0
    active = size > goal
    while active.any() and products < most_products:
        image = scorer.forward(direction)
        product = scorer.adjoint(slope.hessian_times(image))
        product += prior(direction)
        curvature = problems.inner(direction, product)
        active &= curvature > 0
        products += 1
        # Adding `~active` spares a finished problem the division by zero.
        length = active * size / (curvature * active + ~active)
        along = problems.by_parameter(length)
        change += along * direction
        moved += problems.by_row(length) * image
        left -= along * product
        solved = precondition(left)
        size, previous = problems.inner(left, solved), size
        active &= (size > goal) & (length * previous > 2 * negligible)
        direction *= problems.by_parameter(active * size / (previous * active + ~active))
        direction += solved
    return change, moved, products


def newton_step(
    loss: DataFit,
    scorer: LinearScores,
    scores: Floats,
    slope: Derivatives,
    descent: Floats,
    prior: LinearMap,
    precondition: LinearMap,
    accuracy: float,
) -> NewtonStep:
    """One step along `newton_direction`, for a caller who is already near the minimum."""
    change, moved, products = newton_direction(
        scorer, slope, descent, prior, precondition, accuracy
    )
    reached = loss.slope(scores + moved)
    if loss.quadratic or not products:
        return NewtonStep(change, scores + moved, reached, products)
    # Derivatives along the step, unlike values, stay above rounding until the very end.
    fall, stiffness, length = np.vdot(descent, change), np.vdot(change, prior(change)), 1.0
    for _ in range(30):
        rise = np.vdot(slope.residual - reached.residual, moved) + length * stiffness
        if rise <= 1.2 * fall or not fall > 0:
            break
        length *= max(float(fall / rise), 0.2)
        reached = loss.slope(scores + length * moved)
    return NewtonStep(length * change, scores + length * moved, reached, products)


def minimise(
    loss: DataFit,
    scorer: LinearScores,
    penalty: Floats | float,
    preconditioner: Callable[[Derivatives], LinearMap],
    start: Floats,
    tol: float,
    problems: Problems = ONE_PROBLEM,
) -> tuple[Floats, bool]:
    """Minimise loss + Σ penalty·θ² from any start. Returns θ, and whether it converged.

    A problem is done once a step has lowered its objective by less than the share `tol`.
    `preconditioner` gives an approximate inverse of the Hessian at a slope.
    """

    def objective(theta: Floats, scores: Floats) -> Any:
        return problems.total(loss.values(scores)) + problems.inner(theta, penalty * theta)

    theta, scores, prior = start, scorer.forward(start), partial(np.multiply, 2 * penalty)
    value = objective(theta, scores)
    rounding = 1e-20 * value + problems.total(loss.rounding())
    accuracy = 0.01 if loss.quadratic else 0.1
    precondition, products = None, 0
    for _ in range(_MOST_STEPS):
        slope = loss.slope(scores)
        if precondition is None or (products > 4 and not loss.quadratic):
            precondition = preconditioner(slope)
        descent = scorer.adjoint(slope.residual) - prior(theta)
        negligible = 1e-3 * tol * value
        change, moved, products = newton_direction(
            scorer, slope, descent, prior, precondition, accuracy, 500, problems, negligible
        )
        fall, length = problems.inner(descent, change), np.ones_like(value)
        for _ in range(50):
            tried = (
                theta + problems.by_parameter(length) * change,
                scores + problems.by_row(length) * moved,
            )
            reached = objective(*tried)
            short_enough = reached <= value * (1 + 1e-12) + rounding - 0.1 * length * fall
            if short_enough.all():
                break
            length = np.where(short_enough, length, length / 3)
        (theta, scores), value = tried, reached
        if (fall / 2 <= tol * value + rounding).all():
            return theta, True
    return theta, False
