"""One ridge or logistic regression on all rows, whatever their task."""

from collections.abc import Iterator, Sequence
from dataclasses import replace
from typing import Any

import numpy as np

from jointfit.data.tasks import Tasks
from jointfit.heads.linear import PooledHead
from jointfit.methods.auto import DataTraits, Entry, Role
from jointfit.methods.base import Fit, FitContext
from jointfit.methods.support.one_view import ViewParams, single_views
from jointfit.methods.support.ridge import RidgeMethod, RidgeParams, ridge_fits
from jointfit.types import Floats, Ints


class PooledParams(RidgeParams, ViewParams):
    pass


class Pooled(RidgeMethod):
    name = "pooled"
    summary = "One ridge or logistic regression for all tasks: best when they do not differ."
    params = PooledParams
    cost = 0.5
    auto_text = ("words", "characters", "embeddings")

    def auto_entries(self, data: DataTraits) -> Iterator[Entry]:
        if not data.tasks.shared or data.is_bare_series:
            return
        for recency in ({}, data.recent):
            yield Entry(2, recency)
            if data.can_self_train:
                # Guessed labels help with words far more often than with a table's few columns.
                yield Entry(1 if data.is_wide else 3, recency | {"self_training": True})
        yield from (Entry(2, view) for view in single_views(data))

    def baselines(self, data: DataTraits) -> dict[Role, dict[str, Any]]:
        return {"pooled": {}} if data.tasks.shared else {}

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
