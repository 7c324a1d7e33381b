"""What the methods that minimise a loss plus penalties on W have in common."""

from collections.abc import Sequence
from dataclasses import replace
from functools import cached_property
from typing import Any, TypeVar

import numpy as np
from pydantic import Field
from scipy import sparse

from jointfit.data.tasks import Tasks
from jointfit.errors import InputError
from jointfit.losses import DualLossName, loss_name, loss_named
from jointfit.methods.base import Fit, FitContext, Method, Params
from jointfit.parts.linear import LinearHead
from jointfit.penalties.base import Penalty
from jointfit.penalties.outputs import Outputs
from jointfit.schemas import Diagnostics
from jointfit.solvers.convex.admm import ADMM
from jointfit.solvers.convex.labelled import Labelled
from jointfit.solvers.convex.problem import LinearProblem, Solution
from jointfit.solvers.convex.reduction import reduce_features
from jointfit.solvers.convex.stopping import Stopping
from jointfit.solvers.convex.working_set import WORTHWHILE, WorkingSet
from jointfit.types import Floats, Problem

_SCREENING = Stopping(tol=1e-3, max_iter=60)
#: The solvers multiply squared features by squared labels, which must not overflow.
_LARGEST = 1e80
_TOO_LARGE = "The numbers are too large to fit. Scale the features, labels and row weights."


class ConvexParams(Params):
    loss: DualLossName | None = Field(
        None,
        description="By default `squared` for regression and `logistic` for classification, "
        "which with more than two classes is the softmax.",
    )
    fit_intercept: bool = Field(
        True, description="Fit a free common intercept, and shrink each task's towards it."
    )
    intercept_ridge: float | None = Field(
        None,
        ge=1e-9,
        description="What the square of a task's offset from the common intercept costs. By "
        "default 1, or the mean row weight where other parameters are searched.",
    )
    tol: float = Field(1e-6, gt=0, description="Stop at this relative duality gap.")
    max_iter: int = Field(10_000, ge=1, description="Stop after this many iterations.")

    @property
    def kappa(self) -> float | None:
        """The ridge on the intercepts' offsets, or None without intercepts."""
        return (self.intercept_ridge or 1.0) if self.fit_intercept else None

    def stopping(self, context: FitContext, done: int, of: int) -> Stopping:
        """For the fit that follows `done` others on a path of `of`."""
        tol, max_iter = self.tol, self.max_iter
        if context.screening:
            tol, max_iter = max(tol, _SCREENING.tol), min(max_iter, _SCREENING.max_iter)
        return Stopping(tol, max_iter, lambda share: context.progress((done + share) / of))


C = TypeVar("C", bound=ConvexParams)


class ConvexMethod(Method[C]):
    takes_weights = True

    def check(self, params: C, problem: Problem, names: Sequence[str], narrowest: int) -> None:
        loss_name(params.loss, problem)

    def memory(self, tasks: Tasks, params: C) -> int:
        return self._memory(tasks, blocks=1, rotatable=True)

    def _memory(self, tasks: Tasks, blocks: int, rotatable: bool) -> int:
        """The weights, a padded copy of the rows, and the solver's copies of the used weights."""
        X, columns = tasks.X, len(tasks.columns()[0])
        n, d = X.shape
        labelled = int(tasks.is_labelled.sum())
        cells = X.nnz if sparse.issparse(X) else n * d
        used = np.count_nonzero(np.bincount(X.indices)) if sparse.issparse(X) else d
        share = labelled / max(n, 1)
        solved = min(used, labelled if rotatable else cells * share)
        return 8 * int(columns * (d + 12 * blocks * solved) + cells * share)

    def gradient_at_zero(self, tasks: Tasks, params: C) -> Floats:
        """Minus the loss's gradient at W = 0, which says how large a norm's weight can be."""
        work = Workspace(tasks, self.complete(tasks, params, [{}])[0], rotatable=False)
        return work.problem.gradient_at_zero()

    def complete(self, tasks: Tasks, params: C, grid: Sequence[dict[str, Any]]) -> list[C]:
        """`params` with its absent values taken from each point of `grid`, without repeats."""
        fixed: dict[str, Any] = {"loss": loss_name(params.loss, tasks.problem)}
        if tasks.weights is not None and params.intercept_ridge is None and self.absent(params):
            fixed["intercept_ridge"] = max(rounded(labelled_rows(tasks, params).mean_weight), 1e-9)
        absent = ({k: v for k, v in point.items() if getattr(params, k) is None} for point in grid)
        return list(dict.fromkeys(params.model_copy(update=point | fixed) for point in absent))


def labelled_rows(tasks: Tasks, params: ConvexParams) -> Labelled:
    data = Labelled.of(tasks, loss_named(params.loss, tasks.n_classes))
    if not max(data.row_energy, np.abs(data.target).max(initial=0)) < _LARGEST:
        raise InputError(_TOO_LARGE)
    return data


def rounded(value: float) -> float:
    """To three digits, as a grid's values are shown and submitted again."""
    return float(f"{value:.3g}")


class Workspace:
    """Tasks made ready for the solver, which keeps its factors and its last solution."""

    def __init__(self, tasks: Tasks, params: ConvexParams, rotatable: bool) -> None:
        data = labelled_rows(tasks, params)
        reduction = reduce_features(data.X, data.outputs.index.size, rotatable)
        self.tasks = tasks
        self.expand = reduction.expand
        self.data = replace(data, X=reduction.X)
        self.problem = LinearProblem(self.data, params.kappa)
        self._key = (data.loss, params.kappa, rotatable)

    @cached_property
    def _admm(self) -> ADMM:
        return ADMM(self.problem)

    @cached_property
    def _working_set(self) -> WorkingSet:
        return WorkingSet(self.problem)

    def solve(self, penalties: Sequence[Penalty], stopping: Stopping) -> Solution:
        few = self.problem.shape[2] >= WORTHWHILE and all(each.selects for each in penalties)
        return (self._working_set if few else self._admm).solve(penalties, stopping)

    @classmethod
    def reusing(
        cls, last: "Workspace | None", tasks: Tasks, params: ConvexParams, rotatable: bool
    ) -> "Workspace":
        key = (loss_named(params.loss, tasks.n_classes), params.kappa, rotatable)
        return last if last and last._key == key else cls(tasks, params, rotatable)

    def fit(self, solution: Solution, stopping: Stopping, common: Floats | None = None) -> Fit:
        """`common` is the block that the tasks share; by default the labelled ones' mean."""
        data, W = self.data, solution.W
        if not np.isfinite(solution.objective):
            raise InputError(_TOO_LARGE)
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
