"""regMVMT, the classifier on each task's two views: its own features X, and the shared Z = XW.

With scores fₜ = bₜ + (Xₜuₜ + Zₜvₜ)/2 and unlabelled rows Pₜ, it minimises

    Σₜ [ loss(fₜ) + (λ/2)(‖uₜ‖² + ‖vₜ‖²) + (μ/2)‖Pₜuₜ − PₜWₜvₜ‖² ] + (γ/2) Σ_{t<s} ‖vₜ − vₛ‖²

where each output couples the tasks that have it, and a row's weight multiplies its part of the loss
or of the agreement. With the loss ½‖y − f‖² and y = ±1 this is one linear system. The logistic loss
is bounded by a quadratic of fixed curvature (Böhning 1992), so it is the same system, factorised
once, for a sequence of targets.
"""

from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np

from jointfit.solvers.factorisation.coupled_views import CoupledViews, Views, ViewWeights
from jointfit.solvers.factorisation.views import TaskViews
from jointfit.solvers.matrices import scaled_rows
from jointfit.solvers.task_threads import one_blas_thread
from jointfit.targets.losses.base import ClassLoss, row_worth
from jointfit.types import Floats

_MAX_STEPS = 2000


@dataclass(frozen=True)
class Classifier:
    """Each task's weights (u + Wv)/2, (dₜ, its outputs), and intercepts; and v̄, (k, outputs).

    Attributes:
        scores: under the logistic loss, the labelled rows' scores, to start a similar problem.
    """

    weights: list[Floats]
    intercepts: list[Floats]
    v_mean: Floats
    converged: bool
    scores: Floats | None


class RegMVMT:
    """The problem for given Wₜ, λ (`ridge`) and μ (`agreement`), ready to be solved for any γT.

    `shares` are each task's labels, (labelled rows, its outputs), from 0 to 1.
    """

    def __init__(
        self,
        tasks: Sequence[TaskViews],
        shares: Sequence[Floats],
        W: Sequence[Floats],
        Z: Sequence[Floats],
        *,
        n_outputs: int,
        ridge: float,
        agreement: float,
        loss: ClassLoss,
    ) -> None:
        self.tasks, self.shares, self.n_outputs, self.loss = tasks, shares, n_outputs, loss
        #: One over the greatest curvature of the loss, which here is half the deviance.
        self.step = 2 * loss.per_deviance / loss.greatest_curvature
        Z = [scaled_rows(block, task.root) for block, task in zip(Z, tasks, strict=True)]
        with one_blas_thread():
            self.views = Views(
                tasks, W, Z, self.step * ridge, self.step * agreement, not loss.quadratic
            )

    def solve(
        self,
        coupling: float,
        tol: float,
        held_mean: Floats | None = None,
        start: Floats | None = None,
    ) -> Classifier:
        """Solve for γT = `coupling`, to a relative residual of `tol` where it takes iterations.

        With `held_mean`, the tasks are drawn to that fixed v̄ instead of to their own.
        """
        with one_blas_thread():
            system = CoupledViews(self.views, self.n_outputs, self.step * coupling, held_mean)
            if self.loss.quadratic:
                solved, means = _regress(system, [self.loss.coded(Y) for Y in self.shares], tol)
                scores = None
            else:
                solved, means, scores = self._iterate(system, tol, start)
            weights = [self.views.weights(solved, t) for t in range(len(self.tasks))]
            intercepts = [
                mean - task.mean_row @ w
                for task, mean, w in zip(self.tasks, means, weights, strict=True)
            ]
        return Classifier(weights, intercepts, solved.v_mean, solved.converged, scores)

    def _iterate(
        self, system: CoupledViews, tol: float, start: Floats | None
    ) -> tuple[ViewWeights, list[Floats], Floats]:
        """Restarted accelerated proximal gradient on the scores; the linear system is the prox."""
        ends = np.cumsum([len(Y) for Y in self.shares])
        cells = [
            (slice(end - len(Y), end), task.outputs)
            for end, Y, task in zip(ends, self.shares, self.tasks, strict=True)
        ]
        shares, lacking = np.zeros((2, ends[-1], self.n_outputs))
        lacking -= np.inf
        for task_cells, Y, task in zip(cells, self.shares, self.tasks, strict=True):
            shares[task_cells], lacking[task_cells] = (
                self.loss.coded(_never_certain(Y, task.weights)),
                0,
            )

        scores = ahead = np.zeros_like(shares) if start is None else start
        run = 0
        for _ in range(_MAX_STEPS):
            push = self.loss.slope(shares, ahead + lacking).residual / self.loss.greatest_curvature
            targets = ahead + push
            allowed = tol * float(np.linalg.norm(push)) + 1e-12
            inner = 0.1 * allowed / max(float(np.linalg.norm(targets)), 1.0)
            solved, means = _regress(system, [targets[places] for places in cells], inner)
            before, scores = scores, np.zeros_like(shares)
            for t, task_cells in enumerate(cells):
                scores[task_cells] = (
                    self.views.scores(solved, t) / self.tasks[t].labelled_root + means[t]
                )
            # What the penalty did not take back of the loss's push is the residual.
            residual, moved = scores - ahead, scores - before
            if np.linalg.norm(residual) <= allowed:
                break
            run = run + 1 if np.vdot(residual, moved) > 0 else 0
            ahead = scores + run / (run + 3) * moved
        else:
            solved.converged = False
        return solved, means, scores


def _regress(
    system: CoupledViews, targets: Sequence[Floats], tol: float
) -> tuple[ViewWeights, list[Floats]]:
    """The solution for the targets less each task's mean, and those means."""
    pairs = list(zip(system.views.tasks, targets, strict=True))
    means = [task.weights @ Y / (task.weights.sum() or 1) for task, Y in pairs]
    centred = [task.labelled_root * (Y - m) for (task, Y), m in zip(pairs, means, strict=True)]
    return system.solve(centred, tol), means


def _never_certain(shares: Floats, weights: Floats) -> Floats:
    """Labels of one class, softened by one row of doubt, or the intercept would have no end."""
    if (shares != shares[:1]).any():
        return shares
    rows = weights.sum() / row_worth(weights)
    return (rows * shares + 1 / max(shares.shape[1], 2)) / (rows + 1)
