"""One ridge or logistic regression on all rows, whatever their task."""

from collections.abc import Iterator, Sequence

import numpy as np

from jointfit.data.tasks import Tasks
from jointfit.losses import loss_named
from jointfit.methods.base import Fit, FitContext
from jointfit.methods.baseline import (
    RidgeMethod,
    RidgeParams,
    convergence_warnings,
    intercept_penalty,
    tolerance,
)
from jointfit.parts.linear import PooledHead
from jointfit.schemas import Diagnostics
from jointfit.solvers.ridge import Design, constant_scores, solve_ridge, targets_for
from jointfit.types import Floats


class Pooled(RidgeMethod):
    name = "pooled"
    summary = "One ridge or logistic regression for all tasks: best when they do not differ."

    def path(
        self, tasks: Tasks, candidates: Sequence[RidgeParams], context: FitContext
    ) -> Iterator[Fit]:
        tasks = tasks.labelled()
        n, d = tasks.X.shape
        design = Design.single([tasks.X, np.ones((n, 1))])
        starts: dict[str, Floats] = {}
        for params in candidates:
            loss = params.loss_for(tasks.problem)
            targets = targets_for(tasks, loss)
            centre = constant_scores(targets, loss)
            penalty = np.append(np.full(d, params.ridge), intercept_penalty(loss))
            starts[loss], converged = solve_ridge(
                design, targets, loss, penalty, centre, starts.get(loss), tolerance(context)
            )
            W, intercept = design.split(starts[loss])
            yield Fit(
                PooledHead(W, intercept[0] + centre),
                diagnostics=Diagnostics(converged=converged),
                warnings=convergence_warnings(converged),
                loss=loss_named(loss, tasks.n_classes),
            )

    def extend(self, fit: Fit, params: RidgeParams, new: Tasks, context: FitContext) -> Fit:
        return fit

    def memory(self, tasks: Tasks, params: RidgeParams) -> int:
        return 8 * tasks.n_outputs * tasks.X.shape[1]
