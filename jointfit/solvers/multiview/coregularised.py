"""Least squares on several views that must agree, which both regMVMT and CSL-MTMV are.

Row i has a score fᵢᵥ in each view that its task holds, and is predicted by their mean f̄ᵢ. This
minimises

    Σᵢ [ aᵢ‖yᵢ − f̄ᵢ‖² + bᵢ Σᵥ ‖fᵢᵥ − f̄ᵢ‖² ] + Σᵥ penalty(Uᵥ)

where Uᵥ are the weights in view v of the tasks that hold it. The methods differ in a, b and the
penalty.
"""

from collections.abc import Callable, Sequence
from dataclasses import dataclass
from functools import cached_property
from typing import TypeAlias

import numpy as np
from scipy import sparse

from jointfit.penalties.clustered import ClusterPenalty
from jointfit.solvers.multiview.design import ViewDesign
from jointfit.solvers.newton import LinearMap
from jointfit.types import Floats, Ints

#: For a view's weights U, (tasks, features, outputs): the map R such that ⟨V, R(V)⟩ is at least
#: the penalty of any V, and is the penalty at U.
Majoriser: TypeAlias = Callable[[Floats], LinearMap]


def mean_coupling(ridge: float, coupling: float) -> Majoriser:
    """ridge·Σₜ‖uₜ‖² + coupling·Σₜ‖uₜ − ū‖², which is its own majoriser."""
    return lambda _: lambda U: ridge * U + coupling * (U - U.mean(axis=0))


def shared_subspace(penalty: ClusterPenalty) -> Majoriser:
    """`penalty` on each output's weights, with M held at its best for the given weights."""

    def at(U: Floats) -> LinearMap:
        Q, values, _ = np.linalg.svd(U.transpose(2, 0, 1), full_matrices=False)
        m = np.array([penalty.eigenvalues(of_output) for of_output in values])
        relief = Q * (m / (penalty.eta + m))[:, None]

        def apply(V: Floats) -> Floats:
            V = V.transpose(2, 0, 1)
            return (penalty.ridge + penalty.weight) * (V - relief @ (Q.mT @ V)).transpose(1, 2, 0)

        return apply

    return at


@dataclass(frozen=True)
class ViewSolution:
    """`U` is (tasks, features, outputs); a task's scores are the mean over its views."""

    U: Floats
    objective: float
    iterations: int
    converged: bool


@dataclass(frozen=True, eq=False)
class Coregularised:
    """The problem above.

    Attributes:
        Y: (rows, outputs), with any finite value where `a` is zero.
        a, b: (rows,).
        averager: (tasks, rows). A task's mean by these weights is taken from each view's scores,
            which centres the rows without making them dense.
    """

    design: ViewDesign
    Y: Floats
    a: Floats
    b: Floats
    averager: sparse.csr_array
    majoriser: Majoriser

    def solve(self, tol: float, max_iter: int, start: Floats | None = None) -> ViewSolution:
        """Conjugate gradients (Polak–Ribière), each step the exact one for the majoriser.

        It stops once the gradient has fallen to `tol` of what it is at zero.
        """
        blocks = self.design.blocks()
        pull = self._adjoint(self._shares * self.a[:, None] * self.Y)
        U = np.zeros_like(pull) if start is None else start.copy()
        left, goal = pull - self._curvature(U), tol**2 * np.vdot(pull, pull)
        direction, previous, iteration = np.zeros_like(U), None, 0
        while True:
            maps = [self.majoriser(U[block]) for block in blocks]
            penalised = _blockwise(maps, blocks, U)
            descent = left - penalised
            converged = bool(np.vdot(descent, descent) <= goal)
            if converged or iteration == max_iter:
                break
            if previous is not None:
                change = float(np.vdot(descent, descent - previous))
                direction *= max(change, 0) / np.vdot(previous, previous)
            direction += descent
            curved = self._curvature(direction)
            stiffness = np.vdot(direction, curved + _blockwise(maps, blocks, direction))
            step = np.vdot(descent, direction) / stiffness
            U += step * direction
            left -= step * curved
            previous, iteration = descent, iteration + 1
        at_zero = self.a @ np.square(self.Y).sum(axis=1)
        objective = float(at_zero + np.vdot(U, penalised - pull - left))
        return ViewSolution(U, objective, iteration, converged)

    @cached_property
    def _held(self) -> Floats:
        """(views, rows, 1) one where the row's task holds the view."""
        return self.design.held[:, self.design.row_task, None].astype(np.float64)

    @cached_property
    def _shares(self) -> Floats:
        """(views, rows, 1) each view's part in the row's prediction."""
        return self._held / self.design.n_views[self.design.row_task, None]

    def _curvature(self, U: Floats) -> Floats:
        """Half the Hessian of the sum over rows, times U."""
        scores = self.design.forward(U)
        for view in scores:
            view -= (self.averager @ view)[self.design.row_task]
        mean = (self._shares * scores).sum(axis=0)
        disagreement = self._held * self.b[:, None] * (scores - mean)
        return self._adjoint(self._shares * (self.a[:, None] * mean) + disagreement)

    def _adjoint(self, residuals: Floats) -> Floats:
        """The transpose of the map from weights to centred scores. It overwrites `residuals`."""
        for view in residuals:
            view -= self.averager.T @ (self._membership @ view)
        return self.design.adjoint(residuals)

    @cached_property
    def _membership(self) -> sparse.csr_array:
        """(tasks, rows)."""
        return self.design.by_task(np.ones(self.design.n_rows))


def _blockwise(maps: Sequence[LinearMap], blocks: Sequence[tuple[Ints, ...]], U: Floats) -> Floats:
    mapped = np.zeros_like(U)
    for apply, block in zip(maps, blocks, strict=True):
        mapped[block] = apply(U[block])
    return mapped
