"""Multi-task feature learning (Argyriou, Evgeniou and Pontil 2008): loss + γ‖W‖²."""

from collections.abc import Iterator, Sequence
from dataclasses import replace
from typing import Literal

import numpy as np
from pydantic import Field

from jointfit.data.tasks import Tasks
from jointfit.errors import InputError
from jointfit.heads.feature_space import FeatureSpace, LearnedFeatures, SelectedFeatures
from jointfit.heads.linear import LinearHead
from jointfit.methods.auto import DataTraits, Entry
from jointfit.methods.base import Fit, FitContext, NonlinearFeatures, SelfTraining
from jointfit.methods.support.convex import (
    ConvexMethod,
    ConvexParams,
    labelled_rows,
    with_new_tasks,
)
from jointfit.methods.support.grids import rounded
from jointfit.methods.support.workspace import Workspace
from jointfit.penalties.base import Penalty, SharedMean, SquaredNorm
from jointfit.penalties.norms import FeatureNorm, TraceNorm, principal_directions
from jointfit.solvers.convex.fixed_metric import Metric
from jointfit.types import Floats, Problem

#: The share of D's trace given to the identity, so that a new task can use what no other did.
IDENTITY_SHARE = 0.05
#: With so many labels for each common weight, the ridge on those is not worth a search.
_ROWS_A_MEAN = 50
#: It works on every weight of every task, unless the labels are few. Past both limits, its search
#: takes three times as long as all the other candidates of `auto` together.
_MOST_WEIGHTS, _FEW_LABELS = 250_000, 2500
#: In a table of so many labels, it adds nothing to the hierarchical model and the trees.
_AMPLE_LABELS = 1000
_NORMS = {"trace": TraceNorm(), "l21": FeatureNorm()}


class MTFLParams(ConvexParams, SelfTraining, NonlinearFeatures):
    gamma: float | None = Field(None, gt=0, description="The weight of the squared norm of W.")
    penalty: Literal["trace", "l21"] = Field(
        "trace", description="`trace` learns shared features; `l21` selects among the given ones."
    )
    shared_mean: bool = Field(
        False, description="Fit common weights, and penalise only each task's deviation from them."
    )
    gamma_mean: float | None = Field(
        None, gt=0, description="With `shared_mean`, the ridge on the common weights."
    )
    ridge: float = Field(
        0.0, ge=0, description="Add this times the sum of the squares of the penalised weights."
    )
    solver: Literal["admm", "alternating"] = Field(
        "admm", description="`alternating` is the authors' algorithm, and much slower."
    )


class MTFL(ConvexMethod[MTFLParams]):
    name = "mtfl"
    summary = "Learns, or selects, a few features that all tasks share."
    params = MTFLParams
    searched = ("gamma", "gamma_mean")
    has_space = True
    cost = 1.5

    def auto_entries(self, data: DataTraits) -> Iterator[Entry]:
        tasks = data.tasks
        # On words alone it would take most of the job's time, and share no better than the others.
        only_text = data.text and not data.has_other_columns and self.name not in data.requested
        if not data.can_share or data.has_only_time or only_text:
            return
        few_weights = len(tasks) * tasks.n_outputs * tasks.X.shape[1] <= _MOST_WEIGHTS
        is_affordable = few_weights or data.n_labelled <= _FEW_LABELS
        if data.n_labelled < _AMPLE_LABELS if data.suits_trees else is_affordable:
            yield Entry(2, {"shared_mean": True})

    def check(
        self, params: MTFLParams, problem: Problem, names: Sequence[str], narrowest: int
    ) -> None:
        super().check(params, problem, names, narrowest)
        for name in ("shared_mean", "ridge"):
            if getattr(params, name) and params.solver == "alternating":
                raise InputError(f"The `alternating` solver has no `{name}`. Use `solver: admm`.")

    def rotatable(self, params: MTFLParams) -> bool:
        return _NORMS[params.penalty].rotatable

    def n_blocks(self, params: MTFLParams) -> int:
        return 1 + params.shared_mean

    def absent(self, params: MTFLParams) -> list[str]:
        return [name for name in super().absent(params) if name == "gamma" or params.shared_mean]

    def candidates(self, tasks: Tasks, params: MTFLParams) -> list[MTFLParams]:
        if not self.absent(params):
            return self.complete(tasks, params, [{}])
        data = labelled_rows(tasks, params)
        ridge, typical = data.typical_ridge(), data.typical_gamma(self.rotatable(params))
        if not params.shared_mean:
            grid = [{"gamma": rounded(typical * k)} for k in np.logspace(2.5, -2.5, 11)]
            return self.complete(tasks, params, grid)
        gammas = typical * np.logspace(2.5, -1, 5)
        settled = params.gamma is None and len(data.target) >= _ROWS_A_MEAN * data.X.shape[1]
        grid = [
            {"gamma": rounded(gamma), "gamma_mean": rounded(ridge * k)}
            for turn, k in enumerate([1] if settled else [5, 0.5, 0.05])
            for gamma in gammas[:: -1 if turn % 2 else 1]
        ]
        return self.complete(tasks, params, grid)

    def path(
        self, tasks: Tasks, candidates: Sequence[MTFLParams], context: FitContext
    ) -> Iterator[Fit]:
        for params, work, stopping in self.steps(tasks, candidates, context):
            assert params.gamma is not None
            squared_norm = SquaredNorm(_NORMS[params.penalty], params.gamma, params.ridge)
            penalties: list[Penalty] = [squared_norm]
            if params.shared_mean:
                assert params.gamma_mean is not None
                penalties.append(SharedMean(work.data.outputs, params.gamma_mean))
            if params.solver == "alternating" and not context.screening:
                solution = work.alternate(squared_norm, stopping)
            else:
                solution = work.solve(penalties, stopping)
            fit = work.fit(solution, stopping, solution.blocks[1] if params.shared_mean else None)
            if not context.screening:
                fit = replace(fit, space=_space(work, solution.blocks[0], params))
            yield fit

    def extend(self, fit: Fit, params: MTFLParams, new: Tasks, context: FitContext) -> Fit:
        head, space = fit.head, fit.space
        assert isinstance(head, LinearHead)
        assert isinstance(space, FeatureSpace)
        assert params.gamma is not None
        # Scaling γ, and not the root, by the share that D keeps saves a copy of the root.
        kept = 1 - IDENTITY_SHARE
        metric, gamma = Metric(space.root, IDENTITY_SHARE / len(head.W) / kept), params.gamma / kept
        if params.ridge:
            metric = metric.with_ridge(params.ridge / gamma, space.importance())
        mean = head.W_common if params.shared_mean else None
        return with_new_tasks(fit, params, new, metric, gamma, mean)


def _space(work: Workspace, V: Floats, params: MTFLParams) -> FeatureSpace:
    """D for the penalised block V. Any D fits V = 0, and then the first feature stands in."""
    if not V.any():
        first = np.eye(work.tasks.blocks[0].shape[1], 1)
        if params.penalty == "l21":
            return SelectedFeatures(first[:, 0])
        return LearnedFeatures(np.ones(1), first)
    if params.penalty == "l21":
        lengths = FeatureNorm().magnitudes(V)
        return SelectedFeatures(work.expand(lengths[:, None] / lengths.sum())[:, 0])
    values, vectors = principal_directions(V)
    vectors = work.expand(vectors)
    # A fixed sign, so that equal problems give equal features.
    vectors *= np.where(vectors.max(axis=0) < -vectors.min(axis=0), -1, 1)
    return LearnedFeatures(values / values.sum(), vectors)
