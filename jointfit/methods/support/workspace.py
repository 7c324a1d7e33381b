"""Between a convex method and its solver: the tasks on the way in, the fit on the way out."""

from collections.abc import Sequence
from dataclasses import replace

import numpy as np

from jointfit.api_types import Diagnostics
from jointfit.data.tasks import Tasks
from jointfit.errors import InputError
from jointfit.heads.linear import LinearHead
from jointfit.methods.base import Fit
from jointfit.penalties.base import Penalty, SquaredNorm
from jointfit.penalties.outputs import Outputs
from jointfit.solvers.convex.admm import ADMM
from jointfit.solvers.convex.alternation import alternate
from jointfit.solvers.convex.compression import Compression, compress_rows
from jointfit.solvers.convex.labelled import Labelled
from jointfit.solvers.convex.problem import LinearProblem, Solution
from jointfit.solvers.convex.reduction import reduce_features
from jointfit.solvers.convex.stopping import Stopping
from jointfit.solvers.convex.working_set import WORTHWHILE, WorkingSet
from jointfit.types import Floats

#: Compressed rows are given up if their rounding takes more than this share of `tol`.
_ROUNDING_SHARE = 0.02
TOO_LARGE = "The numbers are too large to fit. Scale the features, labels and row weights."


def largest_first(sizes: Floats) -> list[int]:
    """The places of those that are not zero."""
    kept = np.flatnonzero(sizes)
    return kept[np.argsort(-sizes[kept], kind="stable")].tolist()


class Workspace:
    """Tasks made ready for the solver, which keeps its factors and its last solution."""

    def __init__(self, tasks: Tasks, data: Labelled, kappa: float | None, rotatable: bool) -> None:
        self._reduction = reduce_features(data.X, data.outputs.index.size, rotatable)
        self.tasks, self.data = tasks, replace(data, X=self._reduction.X)
        self._kappa = kappa
        self._use(compress_rows(self.data, kappa is not None, rotatable))

    def _use(self, compression: Compression | None) -> None:
        self._compression, self._solvers = compression, dict[type, ADMM | WorkingSet]()
        self.problem = LinearProblem(compression.data if compression else self.data, self._kappa)

    def expand(self, W: Floats) -> Floats:
        """(the solver's features, k) weights, on the tasks' features."""
        return self._reduction.expand(self._compression.expand(W) if self._compression else W)

    def solve(self, penalties: Sequence[Penalty], stopping: Stopping) -> Solution:
        """Its weights are on the solver's features, which a later call may change."""
        if self._compression is not None:
            spare = _ROUNDING_SHARE * stopping.tol
            found = self._solve(penalties, replace(stopping, tol=stopping.tol - spare))
            error = self._compression.error(found.W)
            if error < spare * found.objective:
                return replace(found, gap=found.gap + error / found.objective)
            self._use(None)
        return self._solve(penalties, stopping)

    def alternate(self, penalty: SquaredNorm, stopping: Stopping) -> Solution:
        """Solve by the slow algorithm that checks the fast one, and so on the rows as they are."""
        self._use(None)
        return alternate(self.problem, penalty, stopping)

    def _solve(self, penalties: Sequence[Penalty], stopping: Stopping) -> Solution:
        few = self.problem.shape[2] >= WORTHWHILE and all(each.selects for each in penalties)
        kind = WorkingSet if few else ADMM
        if kind not in self._solvers:
            self._solvers[kind] = kind(self.problem)
        return self._solvers[kind].solve(penalties, stopping)

    def features_by_size(self, sizes: Floats) -> list[int]:
        """The tasks' columns whose size, given for the solver's features, is not zero."""
        return largest_first(self.expand(sizes[:, None])[:, 0])

    def fit(self, solution: Solution, stopping: Stopping, common: Floats | None = None) -> Fit:
        """`common` is the block that the tasks share; by default the labelled ones' mean."""
        data, W = self.data, solution.W
        if not np.isfinite(solution.objective):
            raise InputError(TOO_LARGE)
        outputs, bare = data.outputs, data.sizes[:, None] == 0
        if common is not None:
            shared = outputs.mean(common)
        else:
            shared = Outputs(np.where(bare, -1, outputs.index), len(outputs.counts)).mean(W)
            if bare.any():  # At the optimum a task with no labels has no weights at all.
                W = np.where(bare[:, :, None], outputs.spread(shared), W)
        head = LinearHead(
            data.columns(solution.intercepts),
            *self.tasks.columns(),
            self.tasks.n_outputs,
            self.expand(data.columns(W).T),
            self.expand(shared.T),
            outputs.mean(solution.intercepts),
        )
        converged = solution.gap <= stopping.tol
        diagnostics = Diagnostics(
            objective=solution.objective,
            gap=solution.gap,
            converged=converged,
            iterations=solution.iterations,
        )
        remedy = "`max_iter` or `tol`" if solution.iterations >= stopping.max_iter else "`tol`"
        warning = (
            f"The fit stopped short after {solution.iterations} iterations, at a duality gap of "
            f"{solution.gap:.2g} where `tol` is {stopping.tol:g}. Raise {remedy}, or bring the "
            "features to one scale."
        )
        return Fit(
            head,
            diagnostics=diagnostics,
            warnings=() if converged else (warning,),
            loss=data.loss,
        )
