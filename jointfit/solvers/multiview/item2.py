"""IteM² (He and Lawrence 2011): labels spread over each task's graph of rows and features.

With Sₜᵥ a task's rows in a view, scaled by the inverse roots of their row and column sums, it
minimises over row scores g and feature scores f

    Σₜ [ Σᵥ (‖gₜ‖² + ‖fₜᵥ‖² − 2gₜᵀSₜᵥfₜᵥ) + μ‖gₜ − yₜ‖² ] + c Σᵥ Σ_{t<s} ‖fₜᵥ − fₛᵥ‖²

The best g is (Σᵥ Sf + μy) ÷ (views + μ). That leaves one linear system in f, which conjugate
gradients solve in far fewer steps than alternating between the two would take.
"""

from dataclasses import dataclass

import numpy as np
from scipy.sparse.linalg import LinearOperator, cg

from jointfit.solvers.multiview.design import ViewDesign
from jointfit.types import Array, Floats

_MOST_STEPS = 2000


@dataclass(frozen=True)
class Propagation:
    """The solution.

    Attributes:
        weights: (tasks, features, outputs). An unlabelled row's g is these times its cells, once
            each view's cells are divided by the root of their sum.
        scores: (rows, outputs) that g for every row, as if none were labelled.
    """

    weights: Floats
    scores: Floats
    converged: bool


def inverse_root(sums: Array) -> Floats:
    """Zero for an empty row or column, which is then linked to nothing."""
    return np.divide(1, np.sqrt(np.maximum(sums, 0)), np.zeros(sums.shape), where=sums > 0)


def propagate(design: ViewDesign, Y: Floats, mu: float, c: float, tol: float) -> Propagation:
    """`Y` is (rows, outputs): ±1, or 0 in an unlabelled row. No cell of `design` is negative."""
    shape = design.n_tasks, design.n_features, Y.shape[1]
    of_row = inverse_root(design.matrix.sum(axis=1)).reshape(len(design.views), -1, 1)
    of_column = inverse_root(design.matrix.sum(axis=0)).reshape(*shape[:2], 1)
    divisor, blocks = (design.n_views + mu)[design.row_task, None], design.blocks()

    def to_rows(f: Floats) -> Floats:
        return (of_row * design.forward(of_column * f)).sum(axis=0) / divisor

    def to_features(g: Floats) -> Floats:
        return of_column * design.adjoint(of_row * g)

    def multiply(flat: Floats) -> Floats:
        f = flat.reshape(shape)
        product = f - to_features(to_rows(f))
        for block in blocks:
            shared = f[block]
            product[block] += c * len(shared) * (shared - shared.mean(axis=0))
        return product.ravel()

    pull = to_features(mu * Y / divisor).ravel()
    system = LinearOperator((len(pull), len(pull)), multiply, dtype=np.float64)
    flat, unfinished = cg(system, pull, rtol=tol, maxiter=_MOST_STEPS)
    f = flat.reshape(shape)
    weights = of_column * f / (design.n_views + mu)[:, None, None]
    return Propagation(weights, to_rows(f), not unfinished)
