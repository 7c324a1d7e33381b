"""What `independent` and `pooled` have in common: one ridge penalty, searched on a path."""

from collections.abc import Sequence

import numpy as np
from pydantic import Field

from jointfit.data.tasks import Tasks
from jointfit.errors import InputError
from jointfit.methods.base import FitContext, Method, NonlinearFeatures, Params, SelfTraining
from jointfit.solvers.ridge import Loss
from jointfit.types import Problem


class LossChoice(Params):
    loss: Loss | None = Field(
        None, description="By default `squared` for regression and `logistic` for classes."
    )

    def loss_for(self, problem: Problem) -> Loss:
        if problem == "classification":
            return self.loss or "logistic"
        if self.loss == "logistic":
            raise InputError("`loss: logistic` is for classification. Use `loss: squared`.")
        return "squared"


class RidgeParams(SelfTraining, NonlinearFeatures, LossChoice):
    ridge: float | None = Field(None, gt=0, description="The weight of ‖w‖² beside the loss.")


class RidgeMethod(Method[RidgeParams]):
    params = RidgeParams
    searched = ("ridge",)

    def check(
        self, params: RidgeParams, problem: Problem, names: Sequence[str], narrowest: int
    ) -> None:
        params.loss_for(problem)

    def candidates(self, tasks: Tasks, params: RidgeParams) -> list[RidgeParams]:
        loss = params.loss_for(tasks.problem)
        if params.ridge is not None:
            return [params.model_copy(update={"loss": loss})]
        # ‖x‖² ÷ ridge is the prior variance of a score, so this range suits any scale or width.
        curvature = 1.0 if loss == "squared" else 0.1
        # Self-training fits many times the rows, and smooths them so that the ridge matters less.
        powers = np.linspace(1.5, -2.5, 5) if params.self_training else np.linspace(2, -2.5, 10)
        grid = curvature * mean_square_norm(tasks) * 10**powers
        return [params.model_copy(update={"loss": loss, "ridge": float(f"{r:.3g}")}) for r in grid]


def mean_square_norm(tasks: Tasks) -> float:
    """The mean of ‖x‖² over the rows, or 1 if they are all zero."""
    return float(sum((X * X).sum() for X in tasks.blocks) / max(len(tasks.y), 1)) or 1.0


def tolerance(context: FitContext) -> float:
    return 1e-5 if context.screening else 1e-12


def intercept_penalty(loss: Loss) -> float:
    """Pulls a task's intercept towards that of all rows, just enough to keep it finite.

    Under the logistic loss a task that shows one class would otherwise be certain of it.
    """
    return 1e-8 if loss == "squared" else 0.1


def convergence_warnings(converged: bool) -> tuple[str, ...]:
    if converged:
        return ()
    return ("The solver stopped short of the optimum. Rescale the features or raise the penalty.",)
