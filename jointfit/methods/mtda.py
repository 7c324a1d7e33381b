"""Multi-task discriminant analysis (Zhang and Yeung 2011), then the nearest neighbour."""

from collections.abc import Iterator, Sequence
from dataclasses import replace
from typing import cast

import numpy as np
from pydantic import Field

from jointfit.api_types import Diagnostics
from jointfit.data.tasks import Tasks
from jointfit.heads.neighbours import NeighbourHead, Neighbours
from jointfit.methods.base import Fit, FitContext, Params
from jointfit.methods.support.grids import (
    check_components,
    filled_in,
    multiples,
    narrowest_width,
    row_spread,
    sizes_between,
)
from jointfit.methods.support.taskwise import OwnTask, TaskwiseMethod, own_tasks
from jointfit.solvers.linear.trace_ratio import Scatter, maximise_ratio
from jointfit.solvers.task_threads import one_blas_thread
from jointfit.targets.losses.squared import SquaredOnClasses
from jointfit.types import Floats

_SCREENING_TOL = 1e-3


class MTDAParams(Params):
    n_components: int | None = Field(
        None, ge=1, description="The projection's size: at most the narrowest task's width."
    )
    ridge: float | None = Field(None, gt=0, description="Added to the total scatter's diagonal.")
    tol: float = Field(1e-9, gt=0, description="Stop when a step raises the ratio by this share.")
    max_iter: int = Field(100, ge=1, description="The most steps.")


class MTDA(TaskwiseMethod[MTDAParams]):
    name = "mtda"
    summary = "Projects each task so that its classes part, and takes the nearest labelled row."
    params = MTDAParams
    searched = ("n_components", "ridge")
    fits_unlabelled_tasks = False
    linear = False

    def candidates(self, tasks: Tasks, params: MTDAParams) -> list[MTDAParams]:
        # The class means span this many directions; the neighbours may find use for a few more.
        spanned = max(tasks.n_classes - 1, 1)
        most = min(2 * spanned + 2, narrowest_width(tasks))
        per_row = row_spread(tasks) * len(tasks) / max(int(tasks.is_labelled.sum()), 1)
        grid: dict[str, Sequence[float]] = {
            "n_components": sizes_between(spanned, most),
            "ridge": multiples(per_row, (0.02, 0.15, 1, 8, 60)),
        }
        return filled_in(params, grid)

    def path(
        self, tasks: Tasks, candidates: Sequence[MTDAParams], context: FitContext
    ) -> Iterator[Fit]:
        by_task, scatters = _scatters(tasks)
        for i, params in enumerate(candidates):
            size = cast(int, params.n_components)
            check_components(size, narrowest_width(tasks))
            tol = max(params.tol, _SCREENING_TOL) if context.screening else params.tol
            with one_blas_thread():
                found = maximise_ratio(
                    scatters, cast(float, params.ridge), size, tol=tol, max_iter=params.max_iter
                )
                parts = zip(by_task, scatters, found.directions, strict=True)
                head = NeighbourHead.of(
                    [_neighbours(*part, size) for part in parts], tasks.n_classes
                )
            context.progress((i + 1) / len(candidates))
            diagnostics = Diagnostics(
                objective=found.ratio, converged=found.converged, iterations=found.iterations
            )
            state = {"ratio": np.array([found.ratio])}
            yield Fit(head, diagnostics=diagnostics, state=state, loss=SquaredOnClasses())

    def extend(self, fit: Fit, params: MTDAParams, new: Tasks, context: FitContext) -> Fit:
        """The ratio is all that tasks share, so it is what a new task holds fixed."""
        size, ridge = cast(int, params.n_components), cast(float, params.ridge)
        added = [
            _neighbours(task, scatter, scatter.best(fit.state["ratio"][0], ridge, size), size)
            for task, scatter in zip(*_scatters(new), strict=True)
        ]
        return replace(fit, head=cast(NeighbourHead, fit.head).followed_by(added))


def _scatters(tasks: Tasks) -> tuple[list[OwnTask], list[Scatter]]:
    by_task = own_tasks(tasks.labelled())
    with one_blas_thread():
        return by_task, [Scatter(task.X, task.shares) for task in by_task]


def _neighbours(task: OwnTask, scatter: Scatter, directions: Floats, size: int) -> Neighbours:
    """The task's projection, scaled to unit variance so that scores compare across tasks."""
    projection = np.zeros((len(task.columns), size))
    if directions.size:
        variance = scatter.traces(directions, ridge=0)[1]
        projection[:, : directions.shape[1]] = scatter.on_features(directions) / np.sqrt(variance)
    return task.widened(projection), task.X @ projection, task.shares.argmax(axis=1)
