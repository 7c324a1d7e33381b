"""What `independent` and `pooled` have in common: one ridge penalty, searched on a path."""

from collections.abc import Callable, Iterator, Sequence
from itertools import groupby

import numpy as np
from pydantic import Field

from jointfit.api_types import Diagnostics
from jointfit.data.tasks import Tasks
from jointfit.heads.base import Head
from jointfit.methods.base import (
    Fit,
    FitContext,
    Method,
    NonlinearFeatures,
    QuantileParams,
    SelfTraining,
)
from jointfit.methods.support.grids import rounded
from jointfit.solvers.linear.ridge import RidgePath
from jointfit.solvers.matrices import squared_norm
from jointfit.targets.losses import LossName, loss_named
from jointfit.targets.losses.base import row_worth
from jointfit.targets.losses.data_fit import DataFit
from jointfit.types import Floats, Ints


class RidgeParams(SelfTraining, NonlinearFeatures, QuantileParams):
    loss: LossName | None = Field(
        None, description="By default `squared` for regression and `logistic` for classes."
    )
    ridge: float | None = Field(None, gt=0, description="The weight of ‖w‖² beside the loss.")


class RidgeMethod(Method[RidgeParams]):
    params = RidgeParams
    searched = ("ridge",)
    takes_weights = True
    suits_repeated_rows = True

    def candidates(self, tasks: Tasks, params: RidgeParams) -> list[RidgeParams]:
        loss = loss_named(params.loss, tasks.n_classes, dict(params))
        if params.ridge is not None:
            return [params.model_copy(update={"loss": loss.name})]
        # ‖x‖² ÷ ridge is the prior variance of a score, so this range suits any scale or width.
        curvature = loss.for_tasks(known := tasks.informative()).typical_ridge(known)
        # Self-training fits many times the rows, and smooths them so that the ridge matters less.
        powers = np.linspace(1.5, -2.5, 5) if params.self_training else np.linspace(2, -2.5, 10)
        grid = curvature * mean_square_norm(tasks) * 10**powers
        updates = ({"loss": loss.name, "ridge": rounded(r)} for r in grid)
        return [params.model_copy(update=update) for update in updates]


def ridge_fits(
    tasks: Tasks,
    candidates: Sequence[RidgeParams],
    context: FitContext,
    head: Callable[[Ints, Floats, Floats], Head],
    every_class: bool = False,
) -> Iterator[Fit]:
    """Fit each task alone. `head` takes the weights' positions, the weights and the intercepts."""
    path = RidgePath.of(tasks.blocks, tasks.offsets, tasks.weights)
    lacking = np.zeros((len(tasks.y), 1))
    if tasks.n_outputs > 1 and not every_class:
        lacking = np.where(tasks.task_classes(), 0, -np.inf)[tasks.row_task]
    for name, alike in groupby(candidates, lambda params: params.loss):
        loss = loss_named(name, tasks.n_classes, dict(candidates[0]))
        data = DataFit.of(loss, tasks)
        # Intercepts are drawn, very weakly, to the constant that suits all the rows.
        centre, totals = data.constant(), np.bincount(tasks.row_task, data.target[:, 0], len(tasks))
        pull = row_worth(tasks.weights) * data.loss.intercept_ridge(totals)
        data = path.arrange(data.shifted(centre + lacking))
        for params in alike:
            assert params.ridge is not None
            W, intercepts, converged = path.solve(data, params.ridge, pull, tolerance(context))
            yield Fit(
                head(path.position, W, intercepts + centre),
                diagnostics=Diagnostics(converged=converged),
                warnings=convergence_warnings(converged),
                loss=loss,
            )


def mean_square_norm(tasks: Tasks) -> float:
    """The mean of ‖x‖² over the rows that have some weight, or 1 if they are all zero."""
    tasks = tasks.weighed()
    return sum(map(squared_norm, tasks.blocks)) / max(len(tasks.y), 1) or 1.0


def tolerance(context: FitContext) -> float:
    return 1e-3 if context.screening else 1e-12


def convergence_warnings(converged: bool) -> tuple[str, ...]:
    if converged:
        return ()
    return ("The solver stopped short of the optimum. Rescale the features or raise the penalty.",)
