"""regMVMT's linear system, over all tasks.

The coupling (γ/2) Σ_{t<s} ‖vₜ − vₛ‖² is (κ/2) Σₜ ‖vₜ − v̄‖² with κ = γT, so tasks meet only in the
mean v̄. A small task is eliminated exactly, which leaves k × k terms in v̄. Large ones are solved
together by conjugate gradients.
"""

from collections.abc import Sequence
from dataclasses import dataclass, field

import numpy as np
from scipy.sparse.linalg import LinearOperator, cg

from jointfit.solvers.factorisation.views import MatrixFree, TaskViews
from jointfit.solvers.matrices import n_stored
from jointfit.types import Floats

#: The order of system past which conjugate gradients are quicker than a Cholesky factor.
LARGEST_ELIMINATED = 700
#: Cells in all tasks' factors, past which only a factor near the size of its data is kept.
_MOST_CELLS = 1 << 25
_MAX_CG_STEPS = 2000


@dataclass
class ViewWeights:
    """For each task number, v and either u or the coefficients of an eliminated u; and v̄."""

    Y: Sequence[Floats]
    v_mean: Floats
    converged: bool = True
    own: dict[int, Floats] = field(default_factory=dict)
    v: dict[int, Floats] = field(default_factory=dict)


class Views:
    """The tasks for given Wₜ, Zₜ = XₜWₜ, λ (`ridge`) and μ (`agreement`), factorised for any κ.

    `many_targets` says that each system will be solved many times, which repays larger factors.
    """

    def __init__(
        self,
        tasks: Sequence[TaskViews],
        W: Sequence[Floats],
        Z: Sequence[Floats],
        ridge: float,
        agreement: float,
        many_targets: bool,
    ) -> None:
        self.tasks, self.W, self.Z, self.ridge, self.agreement = tasks, W, Z, ridge, agreement
        sides = np.array([task.side(agreement) for task in tasks])
        small = sides <= LARGEST_ELIMINATED * (2 if many_targets else 1)
        if (sides[small] ** 2).sum() > _MOST_CELLS:
            small &= sides**2 <= [4 * n_stored(task.X) for task in tasks]
        self.small = {
            t: task.eliminate(W[t], Z[t], ridge, agreement)
            for t, task in enumerate(tasks)
            if small[t]
        }

    def scores(self, solved: ViewWeights, t: int) -> Floats:
        """Task t's centred scores on its labelled rows."""
        if t in self.small:
            return self.small[t].scores(solved.own[t], solved.v[t], solved.Y[t])
        return self.tasks[t].scores(self.Z[t], solved.own[t], solved.v[t])

    def weights(self, solved: ViewWeights, t: int) -> Floats:
        """Task t's (u + Wv)/2, which scores a row by both views at once."""
        u = self.small[t].own_weights(solved.own[t]) if t in self.small else solved.own[t]
        return (u + self.W[t] @ solved.v[t]) / 2


class CoupledViews:
    """The system for one κ (`coupling`). With `held_mean`, tasks are drawn to that fixed v̄."""

    def __init__(
        self, views: Views, n_outputs: int, coupling: float, held_mean: Floats | None
    ) -> None:
        self.views, self.coupling, self.held_mean = views, coupling, held_mean
        self.outputs = [task.outputs for task in views.tasks]
        self.large = {
            t: MatrixFree(task, views.Z[t], views.ridge, views.agreement, coupling)
            for t, task in enumerate(views.tasks)
            if t not in views.small
        }
        self._latest: Floats | None = None
        k = views.W[0].shape[1]
        S = np.array([part.S for part in views.small.values()]).reshape(-1, k, k)
        S += views.ridge * np.eye(k)
        # A small task answers any v̄ with vₜ = Eₜ(gₜ + κv̄).
        E = np.linalg.inv(S + coupling * np.eye(k))
        self.E = dict(zip(views.small, E, strict=True))
        # For output c, v̄ = spread[c] @ (the small tasks' Eₜgₜ and the large tasks' vₜ, summed).
        self.spread = np.zeros((n_outputs, k, k))
        if held_mean is None:
            has = np.zeros((len(views.tasks), n_outputs))
            for t, outputs in enumerate(self.outputs):
                has[t, outputs] = 1
            # I − κE is written ES, which does not cancel when κ is large.
            system = np.tensordot(has[list(views.small)], E @ S, (0, 0))
            count = has[list(self.large)].sum(axis=0) + ~has.any(axis=0)
            self.spread = np.linalg.inv(system + count[:, None, None] * np.eye(k))

    def solve(self, Y: Sequence[Floats], tol: float) -> ViewWeights:
        """Fit centred targets. Conjugate gradients stop at the relative residual `tol`."""
        small = self.views.small
        at_zero = {t: part.at_zero(Y[t]) for t, part in small.items()}
        alone = {t: self.E[t] @ g for t, (g, _) in at_zero.items()}
        solved = ViewWeights(Y, self._mean(alone) if self.held_mean is None else self.held_mean)
        if self.large:
            self._solve_large(solved, tol)
        drawn = self.coupling * solved.v_mean
        for t, part in small.items():
            solved.v[t] = alone[t] + self.E[t] @ drawn[:, self.outputs[t]]
            solved.own[t] = at_zero[t][1] - part.slope @ solved.v[t]
        return solved

    def _mean(self, v: dict[int, Floats]) -> Floats:
        """What these tasks add to v̄."""
        total = np.zeros(self.spread.shape[:2])
        for t, own in v.items():
            total[self.outputs[t]] += own.T
        return (self.spread @ total[:, :, None])[:, :, 0].T

    def _solve_large(self, solved: ViewWeights, tol: float) -> None:
        """Fill in the large tasks, and add their share of v̄ to that of the small ones."""
        parts = self.large
        cuts = np.cumsum([part.size for part in parts.values()])

        def unpack(x: Floats) -> tuple[dict[int, Floats], dict[int, Floats]]:
            u, v = {}, {}
            for t, piece in zip(parts, np.split(x, cuts[:-1]), strict=True):
                u[t], v[t] = parts[t].unpack(piece)
            return u, v

        def multiply(x: Floats) -> Floats:
            u, v = unpack(x)
            mean = self._mean(v)
            return np.concatenate([part.multiply(u[t], v[t], mean) for t, part in parts.items()])

        def precondition(x: Floats) -> Floats:
            u, v = unpack(x)
            return np.concatenate([part.precondition(u[t], v[t]) for t, part in parts.items()])

        shape = (cuts[-1], cuts[-1])
        self._latest, unfinished = cg(
            LinearOperator(shape, multiply, dtype=np.float64),
            np.concatenate([p.right_side(solved.Y[t], solved.v_mean) for t, p in parts.items()]),
            self._latest,
            M=LinearOperator(shape, precondition, dtype=np.float64),
            rtol=tol,
            maxiter=_MAX_CG_STEPS,
        )
        solved.own, solved.v = unpack(self._latest)
        solved.v_mean = solved.v_mean + self._mean(solved.v)
        solved.converged = not unfinished
