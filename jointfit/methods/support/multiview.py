"""What `regmvmt` and `csl_mtmv` have in common: both fit views that are made to agree."""

from abc import abstractmethod
from collections.abc import Callable, Iterator, Sequence
from dataclasses import replace
from typing import TypeVar

import numpy as np
from pydantic import Field

from jointfit.api_types import Diagnostics
from jointfit.data.tasks import Tasks
from jointfit.heads.linear import LinearHead
from jointfit.methods.base import Fit, FitContext, Method, Params
from jointfit.methods.support.grids import affordable, filled_in, multiples
from jointfit.solvers.multiview.coregularised import Coregularised, Majoriser
from jointfit.solvers.multiview.design import ViewDesign
from jointfit.targets.losses import loss_named
from jointfit.types import Floats

#: Where a fit that only ranks candidates stops.
_SCREENING_TOL, _SCREENING_STEPS = 3e-3, 60
#: What a candidate then costs, where a ridge regression costs 1.
_EFFORT = 8


class AgreementParams(Params):
    ridge: float | None = Field(None, gt=0, description="The weight of the squared weights.")
    view_agreement: float | None = Field(
        None, ge=0, description="How closely a task's views must agree on its unlabelled rows."
    )
    fit_intercept: bool = Field(
        True, description="First centre each task's rows and labels on their labelled means."
    )
    tol: float = Field(1e-6, gt=0, description="Stop when the gradient has fallen to this share.")
    max_iter: int = Field(2000, ge=1, description="Stop after this many iterations.")


A = TypeVar("A", bound=AgreementParams)


class AgreeingViews(Method[A]):
    """Least squares, with classes as ±1. A row's score is the mean of its views' scores."""

    takes_weights = True
    cost = 3.0

    @abstractmethod
    def row_terms(self, params: A, tasks: Tasks, design: ViewDesign) -> tuple[Floats, Floats]:
        """The a and b of `Coregularised`, for rows of weight 1."""

    @abstractmethod
    def majoriser(self, params: A) -> Majoriser:
        """The penalty on each view's weights."""

    def on_grid(
        self,
        tasks: Tasks,
        params: A,
        spread: float,
        grid: Callable[[float], dict[str, list[float]]],
    ) -> list[A]:
        """The candidates: ridges that suit `spread`, each with the `grid` for that ridge.

        On many values, the grid's first parameters are not searched.
        """
        ridges = [params.ridge] if params.ridge else multiples(spread, (3, 0.3, 0.03))
        found: list[A] = []
        for ridge in ridges:
            searched = grid(ridge) | ({} if has_agreement(tasks) else {"view_agreement": [0.0]})
            thinned = affordable(searched, list(searched), tasks, _EFFORT * len(ridges))
            found += filled_in(params, {"ridge": [ridge], **thinned})
        return found

    def path(self, tasks: Tasks, candidates: Sequence[A], context: FitContext) -> Iterator[Fit]:
        tasks = tasks.weighed()
        design, targets = view_design(tasks), coded_labels(tasks)
        weights, U = row_weights(tasks), None
        for k, params in enumerate(candidates):
            counted = weights * tasks.is_labelled * params.fit_intercept
            totals = np.bincount(tasks.row_task, counted, len(tasks))[tasks.row_task]
            averager = design.by_task(counted / np.where(totals > 0, totals, 1))
            a, b = self.row_terms(params, tasks, design)
            centred = targets - (averager @ targets)[tasks.row_task]
            problem = Coregularised(
                design, centred, weights * a, weights * b, averager, self.majoriser(params)
            )
            if context.screening:
                solution = problem.solve(_SCREENING_TOL, min(params.max_iter, _SCREENING_STEPS), U)
            else:
                solution = problem.solve(params.tol, params.max_iter)
            U = solution.U
            context.progress((k + 1) / len(candidates))
            yield Fit(
                _head(tasks, design, U, targets, counted),
                diagnostics=Diagnostics(
                    objective=solution.objective,
                    converged=solution.converged,
                    iterations=solution.iterations,
                ),
                warnings=() if solution.converged else (STOPPED_SHORT,),
                loss=loss_named("squared", tasks.n_classes),
            )

    def memory(self, tasks: Tasks, params: A) -> int:
        """The solver holds some ten arrays of the weights' size, and a sparse copy of the rows."""
        return 10 * super().memory(tasks, params) + 12 * tasks.n_values


STOPPED_SHORT = "The fit stopped short of its optimum. Stronger penalties ease it."


def view_design(tasks: Tasks) -> ViewDesign:
    return ViewDesign(tasks.X, tasks.row_task, len(tasks), tasks.view_columns())


def row_weights(tasks: Tasks) -> Floats:
    return np.ones(len(tasks.y)) if tasks.weights is None else tasks.weights


def coded_labels(tasks: Tasks) -> Floats:
    """(rows, outputs) numbers as they are, classes as ±1, and zeros in an unlabelled row."""
    if not tasks.n_classes:
        return np.nan_to_num(tasks.y)[:, None]
    return (2 * tasks.class_shares()[:, -tasks.n_outputs :] - 1) * tasks.is_labelled[:, None]


def has_agreement(tasks: Tasks) -> bool:
    """Whether there are views to agree, and rows for them to agree on."""
    return len(tasks.view_columns()) > 1 and not tasks.is_labelled.all()


def _head(tasks: Tasks, design: ViewDesign, U: Floats, Y: Floats, counted: Floats) -> LinearHead:
    """A task with no labels takes, in each of its views, the labelled tasks' mean weights.

    `counted` is each row's weight in the intercepts.
    """
    labelled, held = tasks.label_counts() > 0, np.zeros(U.shape[:2], bool)
    for block in design.blocks():
        held[block] = True
    teachers = held & labelled[:, None]
    mean = np.einsum("td,tdk->dk", teachers / np.maximum(teachers.sum(axis=0), 1), U)
    W = np.where(labelled[:, None, None], U, held[..., None] * mean) / design.n_views[:, None, None]
    common = mean / design.n_views.mean()

    overall = counted / (counted.sum() or 1)
    intercepts = overall @ Y - (overall @ tasks.X) @ W
    by_task, totals = design.by_task(counted), np.bincount(tasks.row_task, counted, len(tasks))
    residuals = by_task @ (Y - design.forward(W).sum(axis=0))
    np.divide(residuals, totals[:, None], intercepts, where=totals[:, None] > 0)
    head = LinearHead.of_every_output(W, intercepts, common, overall @ (Y - tasks.X @ common))
    return head if tasks.n_classes else replace(head, column_class=np.full(len(tasks), -1))
