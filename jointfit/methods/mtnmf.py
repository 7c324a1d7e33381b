"""MTNMF (Jin et al. 2015): a joint nonnegative factorisation, then regMVMT on both views."""

from collections.abc import Iterator, Sequence
from dataclasses import replace
from itertools import groupby
from typing import cast

import numpy as np
from pydantic import Field, PositiveFloat

from jointfit.api_types import Diagnostics
from jointfit.data.tasks import Tasks
from jointfit.features.alignment import lie_apart
from jointfit.heads.linear import ColumnHead, append_columns
from jointfit.heads.semantic_space import SemanticSpace
from jointfit.methods.auto import DataTraits, Entry
from jointfit.methods.base import Fit, FitContext, SelfTraining
from jointfit.methods.support.grids import (
    affordable,
    check_components,
    filled_in,
    multiples,
    narrowest_width,
    rounded,
    row_spread,
    sizes_between,
)
from jointfit.methods.support.task_names import require_known
from jointfit.methods.support.taskwise import (
    OwnTask,
    TaskwiseMethod,
    borrowing,
    check_nonnegative,
    linear_head,
    own_tasks,
)
from jointfit.solvers.factorisation.nmf import SCREENING_STEPS, Factorisation, TaskRows, factorise
from jointfit.solvers.factorisation.regmvmt import Classifier, RegMVMT
from jointfit.solvers.factorisation.views import TaskViews
from jointfit.targets.losses import ClassLossName, loss_named
from jointfit.targets.losses.base import ClassLoss
from jointfit.types import Floats, Problem, Progress
from jointfit.wording import listed

#: The largest k that is searched by default.
_MOST_COMPONENTS = 100
#: The ridges to try, as multiples of a row's spread, by whether the loss is quadratic.
_RIDGES = {True: (0.005, 0.07, 1), False: (0.002, 0.015, 0.1)}
#: Likewise the relative residual at which the classifier stops, when screening and when not.
_RESIDUALS = {True: (1e-3, 1e-8), False: (5e-2, 1e-4)}
#: Cells in all the Wₜ together, past which the rows of unused features are not stored.
_MOST_CELLS = 1 << 23


class MTNMFParams(SelfTraining):
    n_components: int | None = Field(
        None, ge=1, description="k, the shared space's size: at most the narrowest task's width."
    )
    ridge: float | None = Field(None, gt=0, description="λ, the penalty on both views' weights.")
    view_agreement: float | None = Field(
        None, ge=0, description="μ, how closely the two views must agree on unlabelled rows."
    )
    task_coupling: float | None = Field(
        None, ge=0, description="γT, how closely tasks must agree on the shared view's weights."
    )
    loss: ClassLossName | None = Field(
        None, description="The classifier's: by default `squared` for two classes, else `logistic`."
    )
    alpha: PositiveFloat | dict[str, PositiveFloat] = Field(
        1.0,
        description="The weight of rebuilding a task's rows against matching its classes: one "
        "number, or numbers by task name, with 1 for a task left out.",
    )
    tol: float = Field(
        0.02,
        gt=0,
        description="Stop when a step changes no factor by more than this share. A smaller one "
        "makes each basis more nearly orthogonal, and with few labels predicts a little worse.",
    )
    max_iter: int = Field(500, ge=1, description="The most steps of the factorisation.")

    def loss_for(self, tasks: Tasks) -> ClassLoss:
        # One class against the rest by least squares is about a point behind a softmax.
        name = self.loss or ("squared" if tasks.n_outputs == 1 else "logistic")
        return cast(ClassLoss, loss_named(name, tasks.n_classes))


class MTNMF(TaskwiseMethod[MTNMFParams]):
    name = "mtnmf"
    summary = "Learns one nonnegative space for tasks whose features differ, through their classes."
    params = MTNMFParams
    searched = ("n_components", "ridge", "view_agreement", "task_coupling")
    nonnegative = True
    has_space = True
    takes_weights = True
    cost = 3
    auto_text = ("words", "embeddings")

    def auto_entries(self, data: DataTraits) -> Iterator[Entry]:
        """It works through the tasks one by one, which on more data would take minutes."""
        tasks = data.tasks
        is_modest = len(tasks) <= 500 and tasks.n_values <= 5_000_000
        if tasks.n_classes and len(tasks) > 1 and is_modest and lie_apart(tasks):
            yield Entry(5, {})

    def check(
        self, params: MTNMFParams, problem: Problem, names: Sequence[str], narrowest: int
    ) -> None:
        super().check(params, problem, names, narrowest)
        require_known("alpha", params.alpha if isinstance(params.alpha, dict) else (), names)

    def candidates(self, tasks: Tasks, params: MTNMFParams) -> list[MTNMFParams]:
        tasks = tasks.weighed()
        spread = row_spread(tasks)
        unlabelled, labelled = np.bincount(tasks.is_labelled, tasks.weights, 2)
        # Agreement is a sum over the unlabelled rows, weighed against one over the labelled.
        balance = labelled / unlabelled if unlabelled and not params.self_training else 0
        loss = params.loss_for(tasks)
        ridges = [params.ridge] if params.ridge else multiples(spread, _RIDGES[loss.quadratic])
        # The other two penalties are multiples of the ridge. One that dwarfs it does harm, which
        # a search on few labels is too noisy to see.
        grid: dict[str, Sequence[float]] = {
            "n_components": _sizes(tasks),
            "ridge": ridges,
            "view_agreement": (0, 0.3, 3) if balance else [0],
            "task_coupling": (0, 5, 50) if len(tasks) > 1 else [0],
        }
        # On held-out rows these matter far less than the ridge, the first of them least.
        dispensable = "n_components", "view_agreement", "task_coupling"
        grid = affordable(grid, dispensable, tasks, effort=1 if loss.quadratic else 3)
        units = {"view_agreement": balance / spread, "task_coupling": 1.0}
        relative = {name: unit for name, unit in units.items() if getattr(params, name) is None}
        return [
            candidate.model_copy(
                update={
                    name: rounded(getattr(candidate, name) * unit * cast(float, candidate.ridge), 2)
                    for name, unit in relative.items()
                }
            )
            for candidate in filled_in(params.model_copy(update={"loss": loss.name}), grid)
        ]

    def path(
        self, tasks: Tasks, candidates: Sequence[MTNMFParams], context: FitContext
    ) -> Iterator[Fit]:
        by_task = own_tasks(tasks := tasks.weighed())
        views = _views(by_task)
        warnings = _isolated_tasks(tasks)
        runs = [list(run) for _, run in groupby(candidates, _factorisation_settings)]
        for i, run in enumerate(runs):
            check_components(run[0].n_components, narrowest_width(tasks))
            progress = _part_of(context.progress, i, len(runs))
            factors = _factorise(tasks, by_task, run[0], replace(context, progress=progress))
            space = None if context.screening else _space(by_task, factors)
            start = None
            for _, alike in groupby(run, lambda p: (p.ridge, p.view_agreement, p.loss)):
                problem = None
                for params in alike:
                    problem = problem or _problem(by_task, views, factors, tasks, params)
                    classifier = _solve(problem, params, context, start=start)
                    start = classifier.scores
                    head = linear_head(tasks, by_task, classifier.weights, classifier.intercepts)
                    yield Fit(
                        borrowing(head, by_task, head),
                        space,
                        _diagnostics(factors, classifier),
                        state={"v_mean": classifier.v_mean},
                        warnings=warnings + _unfinished(classifier),
                        loss=problem.loss,
                    )

    def extend(self, fit: Fit, params: MTNMFParams, new: Tasks, context: FitContext) -> Fit:
        head, space = cast(ColumnHead, fit.head), cast(SemanticSpace, fit.space)
        by_task = own_tasks(new := new.weighed())
        factors = _factorise(new, by_task, params, context, space.H)
        problem = _problem(by_task, _views(by_task), factors, new, params)
        classifier = _solve(problem, params, context, fit.state["v_mean"])
        added = linear_head(new, by_task, classifier.weights, classifier.intercepts)
        return replace(
            fit,
            head=append_columns(head, borrowing(added, by_task, head)),
            space=space.followed_by(_space(by_task, factors)),
            warnings=fit.warnings + _unfinished(classifier),
        )

    def memory(self, tasks: Tasks, params: MTNMFParams) -> int:
        """The head, and V and XW for every row; W's rows are those of the features in use."""
        k = params.n_components or max(_sizes(tasks))
        return super().memory(tasks, params) + 8 * k * (2 * len(tasks.y) + k * len(tasks))


def _sizes(tasks: Tasks) -> list[int]:
    """The values of k worth trying: enough for several a class, as width and cost allow."""
    most = min(max(4 * tasks.n_classes, 30), _MOST_COMPONENTS, narrowest_width(tasks))
    return sizes_between(max(tasks.n_classes, 10), most)


def _factorisation_settings(params: MTNMFParams) -> object:
    return params.n_components, params.alpha, params.tol, params.max_iter


def _part_of(progress: Progress, index: int, count: int) -> Progress:
    return lambda fraction: progress((index + fraction) / count)


def _factorise(
    tasks: Tasks,
    by_task: Sequence[OwnTask],
    params: MTNMFParams,
    context: FitContext,
    held: Floats | None = None,
) -> Factorisation:
    """Factorise the tasks, with H fixed if one is `held`."""
    check_nonnegative(tasks, by_task)
    alphas = (
        params.alpha if isinstance(params.alpha, dict) else dict.fromkeys(tasks.names, params.alpha)
    )
    rows = [
        TaskRows(task.X, task.shares, alphas.get(name, 1.0), task.weights)
        for name, task in zip(tasks.names, by_task, strict=True)
    ]
    return factorise(
        rows,
        cast(int, params.n_components),
        tol=params.tol,
        max_iter=min(params.max_iter, SCREENING_STEPS) if context.screening else params.max_iter,
        seed=context.seed,
        held_H=held,
        progress=context.progress,
    )


def _views(by_task: Sequence[OwnTask]) -> list[TaskViews]:
    return [TaskViews(task.X, task.labelled, task.outputs, task.weights) for task in by_task]


def _problem(
    by_task: Sequence[OwnTask],
    views: Sequence[TaskViews],
    factors: Factorisation,
    tasks: Tasks,
    params: MTNMFParams,
) -> RegMVMT:
    return RegMVMT(
        views,
        [task.labels for task in by_task],
        factors.W,
        factors.Z,
        n_outputs=tasks.n_outputs,
        ridge=cast(float, params.ridge),
        agreement=cast(float, params.view_agreement),
        loss=params.loss_for(tasks),
    )


def _solve(
    problem: RegMVMT,
    params: MTNMFParams,
    context: FitContext,
    held_mean: Floats | None = None,
    start: Floats | None = None,
) -> Classifier:
    residual = _RESIDUALS[problem.loss.quadratic][not context.screening]
    return problem.solve(cast(float, params.task_coupling), residual, held_mean, start)


def _space(by_task: Sequence[OwnTask], factors: Factorisation) -> SemanticSpace:
    widths = np.array([task.width for task in by_task])
    if widths.sum() * len(factors.H) > _MOST_CELLS:
        rows = [task.columns if len(task.columns) < task.width else None for task in by_task]
        return SemanticSpace(factors.H, factors.W, rows, widths)
    whole = [task.widened(W) for task, W in zip(by_task, factors.W, strict=True)]
    return SemanticSpace(factors.H, whole, [None] * len(by_task), widths)


def _diagnostics(factors: Factorisation, classifier: Classifier) -> Diagnostics:
    return Diagnostics(
        objective=factors.objective,
        converged=factors.converged and classifier.converged,
        iterations=factors.iterations,
        orthogonality=factors.orthogonality,
    )


def _unfinished(classifier: Classifier) -> tuple[str, ...]:
    if classifier.converged:
        return ()
    return ("The classifier stopped short of its optimum. A larger `ridge` eases it.",)


def _isolated_tasks(tasks: Tasks) -> tuple[str, ...]:
    has_class = tasks.class_counts() > 0
    linked = (has_class & (has_class.sum(axis=0) > 1)).any(axis=1)
    isolated = [tasks.names[t] for t in np.flatnonzero(has_class.any(axis=1) & ~linked)]
    if not isolated or has_class.any(axis=1).sum() < 2:
        return ()
    return (
        f"No other task shares a class with {listed(isolated, 'task')}, so nothing passes between "
        "them. If the labels are other names for the same classes, join them with `label_map`.",
    )
