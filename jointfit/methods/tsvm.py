"""The transductive SVM (Joachims 1999): each task alone, with its unlabelled rows."""

from collections.abc import Iterator, Sequence
from dataclasses import replace
from typing import TypeVar, cast

import numpy as np
from pydantic import Field

from jointfit.api_types import Diagnostics
from jointfit.data.tasks import Tasks
from jointfit.heads.linear import ColumnHead, append_columns
from jointfit.methods.base import Fit, FitContext, Params
from jointfit.methods.support.grids import filled_in, multiples, row_spread
from jointfit.methods.support.taskwise import OwnTask, TaskwiseMethod, linear_head, own_tasks
from jointfit.solvers.linear.svm import SVM, Separator
from jointfit.solvers.task_threads import one_blas_thread
from jointfit.targets.losses.squared import SquaredOnClasses

#: The most rounds of swaps at one weight, when screening and when not.
_SCREENING_ROUNDS, _ROUNDS = 2, 100


class TSVMParams(Params):
    C: float | None = Field(None, gt=0, description="The weight of a labelled row's loss.")
    unlabelled_weight: float = Field(
        1.0, ge=0, description="An unlabelled row's final weight, as a share of `C`."
    )


P = TypeVar("P", bound=TSVMParams)


class Transductive(TaskwiseMethod[P]):
    """A transductive SVM for each task and class, one against the rest."""

    shares = False
    fits_unlabelled_tasks = False

    def extend(self, fit: Fit, params: P, new: Tasks, context: FitContext) -> Fit:
        head, added = cast(ColumnHead, fit.head), self.fit(new, params, context).head
        return replace(fit, head=append_columns(head, cast(ColumnHead, added)))


class TSVM(Transductive[TSVMParams]):
    name = "tsvm"
    summary = "A linear SVM for each task alone, which also labels that task's unlabelled rows."
    params = TSVMParams
    searched = ("C",)

    def candidates(self, tasks: Tasks, params: TSVMParams) -> list[TSVMParams]:
        return filled_in(params, {"C": multiples(1 / row_spread(tasks), (0.03, 0.2, 1, 5, 30))})

    def path(
        self, tasks: Tasks, candidates: Sequence[TSVMParams], context: FitContext
    ) -> Iterator[Fit]:
        own, by_task = own_tasks(tasks), []
        for t, task in enumerate(own):
            svm = SVM(task.X)
            by_task.append([separate(svm, task, params, context) for params in candidates])
            context.progress((t + 1) / len(own))
        for fits in zip(*by_task, strict=True):
            yield linear_fit(tasks, own, fits)


def separate(svm: SVM, task: OwnTask, params: TSVMParams, context: FitContext) -> list[Separator]:
    """One separator for each of the task's outputs."""
    labels = np.zeros((len(task.outputs), len(task.shares)))
    labels[:, task.labelled] = task.signs.T
    rounds = _SCREENING_ROUNDS if context.screening else _ROUNDS
    with one_blas_thread():
        return [
            svm.transduce(y, cast(float, params.C), params.unlabelled_weight, rounds)
            for y in labels
        ]


def linear_fit(
    tasks: Tasks, by_task: Sequence[OwnTask], fits: Sequence[Sequence[Separator]]
) -> Fit:
    """The fit made of each task's separators, whose weights are on its used columns."""
    weights = [np.column_stack([fit.w for fit in task]) for task in fits]
    intercepts = [np.array([fit.b for fit in task]) for task in fits]
    diagnostics = Diagnostics(
        objective=sum(fit.objective for task in fits for fit in task),
        converged=all(fit.converged for task in fits for fit in task),
    )
    head = linear_head(tasks, by_task, weights, intercepts)
    return Fit(head, diagnostics=diagnostics, loss=SquaredOnClasses())
