"""One ridge or logistic regression on all rows, whatever their task."""

from collections.abc import Iterator, Sequence
from dataclasses import replace

import numpy as np

from jointfit.data.tasks import Tasks
from jointfit.heads.linear import PooledHead
from jointfit.methods.base import Fit, FitContext
from jointfit.methods.support.ridge import RidgeMethod, RidgeParams, ridge_fits
from jointfit.types import Floats, Ints


class Pooled(RidgeMethod):
    name = "pooled"
    summary = "One ridge or logistic regression for all tasks: best when they do not differ."

    def path(
        self, tasks: Tasks, candidates: Sequence[RidgeParams], context: FitContext
    ) -> Iterator[Fit]:
        tasks = tasks.informative()
        one = replace(tasks, names=("",), offsets=tasks.offsets[[0, -1]])

        def head(position: Ints, weights: Floats, intercepts: Floats) -> PooledHead:
            W = np.zeros((tasks.X.shape[1], tasks.n_outputs))
            W[position] = weights
            return PooledHead(W, intercepts[0])

        return ridge_fits(one, candidates, context, head, every_class=True)

    def extend(self, fit: Fit, params: RidgeParams, new: Tasks, context: FitContext) -> Fit:
        return fit

    def memory(self, tasks: Tasks, params: RidgeParams) -> int:
        return 8 * tasks.n_outputs * tasks.X.shape[1]
