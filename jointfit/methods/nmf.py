"""The MTNMF paper's NMF baseline: its equation 3 for each task alone, then a transductive SVM."""

from collections.abc import Iterator, Sequence
from dataclasses import replace
from itertools import groupby
from typing import cast

from pydantic import Field

from jointfit.data.tasks import Tasks
from jointfit.methods.base import Fit, FitContext
from jointfit.methods.support.grids import (
    check_components,
    filled_in,
    multiples,
    narrowest_width,
    row_spread,
    sizes_between,
)
from jointfit.methods.support.taskwise import OwnTask, check_nonnegative, own_tasks
from jointfit.methods.tsvm import Transductive, TSVMParams, linear_fit, separate
from jointfit.solvers.factorisation.nmf import SCREENING_STEPS, Factorisation, TaskRows, factorise
from jointfit.solvers.linear.svm import SVM


class NMFParams(TSVMParams):
    n_components: int | None = Field(
        None, ge=1, description="Components a task: at most the narrowest task's width."
    )
    tol: float = Field(
        5e-3, gt=0, description="Stop when a step changes W by no more than this share."
    )
    max_iter: int = Field(500, ge=1, description="The most steps of a task's factorisation.")


class NMF(Transductive[NMFParams]):
    name = "nmf"
    summary = "Factorises each task alone, without its labels, then fits `tsvm` on the components."
    params = NMFParams
    searched = ("n_components", "C")
    nonnegative = True

    def candidates(self, tasks: Tasks, params: NMFParams) -> list[NMFParams]:
        grid: dict[str, Sequence[float]] = {
            "n_components": sizes_between(8, min(32, narrowest_width(tasks))),
            "C": multiples(1 / row_spread(tasks), (0.3, 3, 30)),
        }
        return filled_in(params, grid)

    def path(
        self, tasks: Tasks, candidates: Sequence[NMFParams], context: FitContext
    ) -> Iterator[Fit]:
        by_task = own_tasks(tasks)
        check_nonnegative(tasks, by_task)
        runs = [
            list(run)
            for _, run in groupby(candidates, lambda p: (p.n_components, p.tol, p.max_iter))
        ]
        for i, run in enumerate(runs):
            check_components(run[0].n_components, narrowest_width(tasks))
            factors = []
            for t, task in enumerate(by_task):
                factors.append(_factorise(task, run[0], context))
                context.progress((i + (t + 1) / len(by_task)) / len(runs))
            for params in run:
                yield _classify(tasks, by_task, factors, params, context)


def _factorise(task: OwnTask, params: NMFParams, context: FitContext) -> Factorisation:
    most = min(params.max_iter, SCREENING_STEPS) if context.screening else params.max_iter
    rows, k = TaskRows(task.X, task.shares[:, :0]), cast(int, params.n_components)
    return factorise([rows], k, tol=params.tol, max_iter=most, seed=context.seed)


def _classify(
    tasks: Tasks,
    by_task: Sequence[OwnTask],
    factors: Sequence[Factorisation],
    params: NMFParams,
    context: FitContext,
) -> Fit:
    """The SVMs on XW, with W folded into their weights."""
    fits = [
        [replace(fit, w=f.W[0] @ fit.w) for fit in separate(SVM(f.Z[0]), task, params, context)]
        for task, f in zip(by_task, factors, strict=True)
    ]
    fit = linear_fit(tasks, by_task, fits)
    ended = {
        "converged": fit.diagnostics.converged and all(f.converged for f in factors),
        "iterations": max(f.iterations for f in factors),
        "orthogonality": max(f.orthogonality for f in factors),
    }
    return replace(fit, diagnostics=fit.diagnostics.model_copy(update=ended))
