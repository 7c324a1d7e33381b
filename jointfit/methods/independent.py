"""One ridge or logistic regression a task. The tasks share only the choice of penalty."""

from collections.abc import Iterator, Sequence
from dataclasses import replace
from functools import partial
from typing import Any

import numpy as np
from scipy import sparse

from jointfit.data.tasks import Tasks
from jointfit.heads.linear import ColumnHead, LinearHead, TaskwiseHead, append_columns
from jointfit.heads.sparse_linear import SparseLinearHead, is_worth_sparse
from jointfit.methods.auto import DataTraits, Entry, Role
from jointfit.methods.base import Fit, FitContext
from jointfit.methods.support.ridge import RidgeMethod, RidgeParams, ridge_fits
from jointfit.solvers.matrices import n_stored
from jointfit.types import Floats, Ints


class Independent(RidgeMethod):
    name = "independent"
    summary = "One ridge or logistic regression a task, with nothing shared: the baseline to beat."
    per_task = True
    shares = False
    fits_unlabelled_tasks = False
    auto_text = ("words", "characters", "embeddings")

    def auto_entries(self, data: DataTraits) -> Iterator[Entry]:
        """Where the tasks share no features it is the main candidate, and is tried in more ways."""
        if data.is_bare_series:
            return
        for recency in [{}] if data.tasks.shared else [{}, data.recent]:
            yield Entry(5, recency)
            if data.can_self_train:
                yield Entry(4, recency | {"self_training": True})
            if data.log_labels:
                yield Entry(5, recency | data.log_labels)
            elif data.log_link and not data.tasks.shared:
                yield Entry(5, recency | data.log_link)

    def baselines(self, data: DataTraits) -> dict[Role, dict[str, Any]]:
        roles: dict[Role, dict[str, Any]] = {"independent": {}}
        if data.tasks.n_classes:
            # It tells what the unlabelled rows gave from what sharing gave.
            roles["self_trained"] = {"self_training": True}
        return roles if data.tasks.shared else roles | {"linear": {}}

    def path(
        self, tasks: Tasks, candidates: Sequence[RidgeParams], context: FitContext
    ) -> Iterator[Fit]:
        tasks = tasks.informative()
        head = _sparse_head if _is_sparse(tasks) else _head
        return ridge_fits(tasks, candidates, context, partial(head, tasks))

    def extend(self, fit: Fit, params: RidgeParams, new: Tasks, context: FitContext) -> Fit:
        new, head = (
            new.informative(),
            _sparse_head if isinstance(fit.head, SparseLinearHead) else _head,
        )
        added = next(ridge_fits(new, [params], context, partial(head, new)))
        assert isinstance(fit.head, ColumnHead)
        assert isinstance(added.head, ColumnHead)
        return replace(fit, head=append_columns(fit.head, added.head), warnings=added.warnings)

    def memory(self, tasks: Tasks, params: RidgeParams) -> int:
        if _is_sparse(tasks):
            return 16 * tasks.n_outputs * tasks.n_values
        return super().memory(tasks, params)


def _is_sparse(tasks: Tasks) -> bool:
    """Whether most tasks' rows can use only a few of the columns."""
    if not (tasks.shared and sparse.issparse(tasks.X)):
        return False
    K = tasks.n_outputs
    return is_worth_sparse(K * len(tasks) * tasks.X.shape[1], K * n_stored(tasks.X))


def _head(tasks: Tasks, position: Ints, used: Floats, intercepts: Floats) -> ColumnHead:
    widths = np.resize([X.shape[1] for X in tasks.blocks], len(tasks))
    weights = np.zeros((widths.sum(), tasks.n_outputs))
    weights[position] = used
    task, label = tasks.columns()
    output = label if tasks.n_outputs > 1 else np.zeros_like(label)
    if tasks.shared:
        W = weights.reshape(len(tasks), -1, tasks.n_outputs)[task, :, output].T
        return LinearHead.for_tasks(tasks, W, intercepts[task, output])
    blocks = np.split(weights, np.cumsum(widths)[:-1])
    outputs = np.split(output, np.searchsorted(task, np.arange(1, len(tasks))))
    own = [w[:, k] for w, k in zip(blocks, outputs, strict=True)]
    return TaskwiseHead.for_tasks(tasks, own, intercepts[task, output])


def _sparse_head(tasks: Tasks, position: Ints, used: Floats, intercepts: Floats) -> ColumnHead:
    d, K = tasks.X.shape[1], tasks.n_outputs
    task, label = tasks.columns()
    output = label if K > 1 else np.zeros_like(label)
    ends = np.searchsorted(position, d * np.arange(len(tasks) + 1))
    counts = np.diff(ends)[task]
    at = np.arange(counts.sum()) + np.repeat(ends[task] - np.cumsum(counts) + counts, counts)
    own = counts, position[at] % d, used[at, np.repeat(output, counts)]
    nothing = np.zeros((d, K)), np.zeros(K)
    return SparseLinearHead(intercepts[task, output], task, label, K, *nothing, *own)
