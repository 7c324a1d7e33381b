"""What `independent` and `pooled` have in common: one ridge penalty, searched on a path."""

from collections.abc import Sequence

import numpy as np
from pydantic import Field

from jointfit.data.tasks import Tasks
from jointfit.losses import LossName, loss_name, loss_named
from jointfit.methods.base import FitContext, Method, NonlinearFeatures, SelfTraining
from jointfit.types import Problem


class RidgeParams(SelfTraining, NonlinearFeatures):
    loss: LossName | None = Field(
        None, description="By default `squared` for regression and `logistic` for classes."
    )
    ridge: float | None = Field(None, gt=0, description="The weight of ‖w‖² beside the loss.")


class RidgeMethod(Method[RidgeParams]):
    params = RidgeParams
    searched = ("ridge",)

    def check(
        self, params: RidgeParams, problem: Problem, names: Sequence[str], narrowest: int
    ) -> None:
        loss_name(params.loss, problem)

    def candidates(self, tasks: Tasks, params: RidgeParams) -> list[RidgeParams]:
        loss = loss_named(params.loss, tasks.n_classes)
        if params.ridge is not None:
            return [params.model_copy(update={"loss": loss.name})]
        # ‖x‖² ÷ ridge is the prior variance of a score, so this range suits any scale or width.
        curvature = loss.typical_ridge(tasks.labelled())
        # Self-training fits many times the rows, and smooths them so that the ridge matters less.
        powers = np.linspace(1.5, -2.5, 5) if params.self_training else np.linspace(2, -2.5, 10)
        grid = curvature * mean_square_norm(tasks) * 10**powers
        updates = ({"loss": loss.name, "ridge": float(f"{r:.3g}")} for r in grid)
        return [params.model_copy(update=update) for update in updates]


def mean_square_norm(tasks: Tasks) -> float:
    """The mean of ‖x‖² over the rows, or 1 if they are all zero."""
    return float(sum((X * X).sum() for X in tasks.blocks) / max(len(tasks.y), 1)) or 1.0


def tolerance(context: FitContext) -> float:
    return 1e-4 if context.screening else 1e-12


def convergence_warnings(converged: bool) -> tuple[str, ...]:
    if converged:
        return ()
    return ("The solver stopped short of the optimum. Rescale the features or raise the penalty.",)
