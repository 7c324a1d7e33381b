"""What the methods that minimise a loss plus penalties on W have in common."""

from collections.abc import Iterator, Sequence
from dataclasses import replace
from itertools import groupby
from typing import Any, TypeVar, cast

import numpy as np
from pydantic import Field
from scipy import sparse

from jointfit.data.tasks import Tasks
from jointfit.errors import InputError
from jointfit.heads.linear import LinearHead, append_columns
from jointfit.methods.base import Fit, FitContext, Method, Params
from jointfit.methods.support.grids import rounded
from jointfit.methods.support.workspace import TOO_LARGE, Workspace
from jointfit.solvers.convex.fixed_metric import Metric, fit_new_tasks
from jointfit.solvers.convex.labelled import Labelled
from jointfit.solvers.convex.stopping import Stopping
from jointfit.targets.losses import DualLossName, loss_name, loss_named
from jointfit.types import Floats, within

_SCREENING = Stopping(tol=1e-3, max_iter=60)
#: The solvers multiply squared features by squared labels, which must not overflow.
_LARGEST = 1e80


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


C = TypeVar("C", bound=ConvexParams)


class ConvexMethod(Method[C]):
    takes_weights = True

    def rotatable(self, params: C) -> bool:
        """Whether rotating the features leaves the penalty as it is."""
        return True

    def n_blocks(self, params: C) -> int:
        return 1

    def workspace(self, tasks: Tasks, params: C, rotatable: bool) -> Workspace:
        kappa = self.complete(tasks, params, [{}])[0].kappa
        return Workspace(tasks, labelled_rows(tasks, params), kappa, rotatable)

    def steps(
        self, tasks: Tasks, candidates: Sequence[C], context: FitContext
    ) -> Iterator[tuple[C, Workspace, Stopping]]:
        """Each candidate with its workspace, which is the last one's wherever that can serve."""
        done = 0
        for _, run in groupby(candidates, lambda c: (c.loss, c.kappa, self.rotatable(c))):
            work = None
            for params in run:
                work = work or self.workspace(tasks, params, self.rotatable(params))
                tol, max_iter = params.tol, params.max_iter
                if context.screening:
                    tol, max_iter = max(tol, _SCREENING.tol), min(max_iter, _SCREENING.max_iter)
                progress = within(context.progress, done, 1, len(candidates))
                yield params, work, Stopping(tol, max_iter, progress)
                done += 1

    def memory(self, tasks: Tasks, params: C) -> int:
        """The weights, a padded copy of the rows, and the solver's copies of the used weights."""
        X, columns = tasks.X, len(tasks.columns()[0])
        n, d = X.shape
        labelled = int(tasks.is_labelled.sum())
        cells = X.nnz if sparse.issparse(X) else n * d
        used = np.count_nonzero(np.bincount(X.indices)) if sparse.issparse(X) else d
        share = labelled / max(n, 1)
        solved = min(used, labelled if self.rotatable(params) else cells * share)
        return 8 * int(columns * (d + 12 * self.n_blocks(params) * solved) + cells * share)

    def gradient_at_zero(self, tasks: Tasks, params: C) -> Floats:
        """Minus the loss's gradient at W = 0, which says how large a norm's weight can be."""
        return self.workspace(tasks, params, rotatable=False).problem.gradient_at_zero()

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
        raise InputError(TOO_LARGE)
    return data


def require_at_most_tasks(parameter: str, count: int | None, names: Sequence[str]) -> None:
    if (count or 1) > len(names):
        raise InputError(
            f"`{parameter}` is {count}, but there are only {len(names)} task(s). "
            "Lower it, or leave it out to have it searched."
        )


def with_new_tasks(
    fit: Fit,
    params: ConvexParams,
    new: Tasks,
    metric: Metric,
    gamma: float,
    mean: Floats | None,
    unlabelled: tuple[Floats, Floats] | None = None,
) -> Fit:
    """`fit` and the tasks `new`, each shrunk towards `mean`, or else zero, by γ·wᵀD⁻¹w.

    A task with no labels gets the weights and intercepts `unlabelled`, or else the common ones.
    """
    head, data = cast(LinearHead, fit.head), labelled_rows(new, params)
    mean = np.zeros_like(head.W_common) if mean is None else mean
    W, intercepts = fit_new_tasks(data, metric, gamma, mean, head.intercepts_common, params.kappa)
    bare = data.restore_order(data.sizes == 0)[new.columns()[0]]
    output = data.columns(data.outputs.index)[bare]
    W[:, bare], intercepts[bare] = (
        each[..., output] for each in unlabelled or head.common_weights()
    )
    added = LinearHead(
        intercepts, *new.columns(), head.n_outputs, W, head.W_common, head.intercepts_common
    )
    return replace(fit, head=append_columns(head, added))
