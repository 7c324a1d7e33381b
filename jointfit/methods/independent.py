"""One ridge or logistic regression a task. The tasks share only the choice of penalty."""

from collections.abc import Iterator, Sequence
from dataclasses import replace

import numpy as np
from scipy import sparse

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
from jointfit.parts.linear import ColumnHead, LinearHead, TaskwiseHead, append_columns
from jointfit.schemas import Diagnostics
from jointfit.solvers.linear.ridge import SideBySide, block_diagonal, solve_ridge
from jointfit.solvers.newton import Problems
from jointfit.types import Floats, Ints


class Independent(RidgeMethod):
    name = "independent"
    summary = "One ridge or logistic regression a task, with nothing shared: the baseline to beat."
    per_task = True
    shares = False
    fits_unlabelled_tasks = False

    def path(
        self, tasks: Tasks, candidates: Sequence[RidgeParams], context: FitContext
    ) -> Iterator[Fit]:
        tasks = tasks.labelled()
        n, T = len(tasks.y), len(tasks)
        widths = np.resize([X.shape[1] for X in tasks.blocks], T)
        ends = np.cumsum(widths)
        A, position = block_diagonal(tasks.blocks, tasks.row_task, tasks.shared)
        ones = sparse.csr_array((np.ones(n), tasks.row_task, np.arange(n + 1)), shape=(n, T))
        column_task = np.append(np.searchsorted(ends, position, side="right"), np.arange(T))
        design, problems = SideBySide([A, ones]), Problems(T, tasks.row_task, column_task)
        lacking = np.zeros((n, 1))
        if tasks.n_outputs > 1:
            lacking = np.where(tasks.task_classes(), 0, -np.inf)[tasks.row_task]

        theta = None
        for params in candidates:
            loss = loss_named(params.loss, tasks.n_classes)
            data = DataFit.of(loss, tasks)
            centre = data.constant()
            free = loss.intercept_ridge(np.bincount(tasks.row_task, data.target[:, 0], T))
            penalty = np.append(np.full(A.shape[1], params.ridge), free)
            theta, converged = solve_ridge(
                design, data.shifted(centre + lacking), penalty, theta, tolerance(context), problems
            )
            used, intercepts = design.split(theta)
            weights = np.zeros((ends[-1], tasks.n_outputs))
            weights[position] = used
            yield Fit(
                _head(tasks, weights, widths, intercepts + centre),
                diagnostics=Diagnostics(converged=converged),
                warnings=convergence_warnings(converged),
                loss=loss,
            )

    def extend(self, fit: Fit, params: RidgeParams, new: Tasks, context: FitContext) -> Fit:
        added = self.fit(new, params, context)
        assert isinstance(fit.head, ColumnHead)
        assert isinstance(added.head, ColumnHead)
        return replace(fit, head=append_columns(fit.head, added.head), warnings=added.warnings)


def _head(tasks: Tasks, weights: Floats, widths: Ints, intercepts: Floats) -> ColumnHead:
    """From all tasks' (width, outputs) weights end to end, and (T, outputs) intercepts."""
    task, label = tasks.columns()
    output = label if tasks.n_outputs > 1 else np.zeros_like(label)
    if tasks.shared:
        W = weights.reshape(len(tasks), -1, tasks.n_outputs)[task, :, output].T
        return LinearHead.for_tasks(tasks, W, intercepts[task, output])
    blocks = np.split(weights, np.cumsum(widths)[:-1])
    outputs = np.split(output, np.searchsorted(task, np.arange(1, len(tasks))))
    own = [w[:, k] for w, k in zip(blocks, outputs, strict=True)]
    return TaskwiseHead.for_tasks(tasks, own, intercepts[task, output])
