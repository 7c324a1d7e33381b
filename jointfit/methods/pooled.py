"""One ridge or logistic regression on all rows, whatever their task."""

from collections.abc import Iterator, Sequence

import numpy as np

from jointfit.data.tasks import Tasks
from jointfit.losses import loss_named
from jointfit.losses.data_fit import DataFit
from jointfit.methods.base import Fit, FitContext
from jointfit.methods.support.ridge import (
    RidgeMethod,
    RidgeParams,
    convergence_warnings,
    tolerance,
)
from jointfit.parts.linear import PooledHead
from jointfit.schemas import Diagnostics
from jointfit.solvers.linear.ridge import SideBySide, solve_ridge


class Pooled(RidgeMethod):
    name = "pooled"
    summary = "One ridge or logistic regression for all tasks: best when they do not differ."

    def path(
        self, tasks: Tasks, candidates: Sequence[RidgeParams], context: FitContext
    ) -> Iterator[Fit]:
        tasks = tasks.labelled()
        n, d = tasks.X.shape
        design, theta = SideBySide([tasks.X, np.ones((n, 1))]), None
        for params in candidates:
            loss = loss_named(params.loss, tasks.n_classes)
            data = DataFit.of(loss, tasks)
            centre = data.constant()
            free = loss.intercept_ridge(data.target[:, :1].sum(axis=0))
            penalty = np.append(np.full(d, params.ridge), free)
            theta, converged = solve_ridge(
                design, data.shifted(centre), penalty, theta, tolerance(context)
            )
            W, intercept = design.split(theta)
            yield Fit(
                PooledHead(W, intercept[0] + centre),
                diagnostics=Diagnostics(converged=converged),
                warnings=convergence_warnings(converged),
                loss=loss,
            )

    def extend(self, fit: Fit, params: RidgeParams, new: Tasks, context: FitContext) -> Fit:
        return fit

    def memory(self, tasks: Tasks, params: RidgeParams) -> int:
        return 8 * tasks.n_outputs * tasks.X.shape[1]
