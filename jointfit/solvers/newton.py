"""One damped Newton step on a loss of linear scores plus a quadratic prior."""

from collections.abc import Callable
from dataclasses import dataclass
from typing import Protocol, TypeAlias

import numpy as np

from jointfit.losses.base import Slope
from jointfit.losses.data_fit import DataFit
from jointfit.types import Floats

LinearMap: TypeAlias = Callable[[Floats], Floats]

_MOST_PRODUCTS = 50


class Scorer(Protocol):
    def forward(self, theta: Floats) -> Floats: ...
    def adjoint(self, residual: Floats) -> Floats: ...


@dataclass(frozen=True)
class Step:
    """The change in the parameters, where it leads, and the Hessian products that it took."""

    change: Floats
    scores: Floats
    slope: Slope
    products: int


def newton_step(
    loss: DataFit,
    scorer: Scorer,
    scores: Floats,
    slope: Slope,
    descent: Floats,
    prior: LinearMap,
    precondition: LinearMap,
    accuracy: float,
) -> Step:
    """Solve Newton's system by conjugate gradients, then shorten the step if it overshoots.

    `descent` is minus the whole objective's gradient, and `prior` multiplies by the prior's
    Hessian. The system's residual falls by the factor `accuracy`.
    """
    change, moved = np.zeros_like(descent), np.zeros_like(scores)
    left = descent.copy()
    direction = precondition(left)
    size = first = np.vdot(left, direction)
    products = 0
    while size > accuracy**2 * first and products < _MOST_PRODUCTS:
        image = scorer.forward(direction)
        product = scorer.adjoint(slope.hessian_times(image))
        product += prior(direction)
        curvature = np.vdot(direction, product)
        if not curvature > 0:
            break
        products += 1
        length = float(size / curvature)
        change += length * direction
        moved += length * image
        left -= length * product
        solved = precondition(left)
        size, previous = np.vdot(left, solved), size
        direction *= size / previous
        direction += solved

    reached = loss.slope(scores + moved)
    if loss.quadratic or not products:
        return Step(change, scores + moved, reached, products)
    # Derivatives along the step, unlike values, stay above rounding until the very end.
    fall, stiffness, length = np.vdot(descent, change), np.vdot(change, prior(change)), 1.0
    for _ in range(30):
        rise = np.vdot(slope.residual - reached.residual, moved) + length * stiffness
        if rise <= 1.2 * fall or not fall > 0:
            break
        length *= max(float(fall / rise), 0.2)
        reached = loss.slope(scores + length * moved)
    return Step(length * change, scores + length * moved, reached, products)
