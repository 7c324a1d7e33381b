"""CSL-MTMV (Jin et al. 2013), reconstructed: views agree, and tasks share a subspace in each."""

from typing import cast

import numpy as np
from pydantic import Field

from jointfit.data.tasks import Tasks
from jointfit.methods.support.grids import multiples, row_spread
from jointfit.methods.support.multiview import (
    AgreeingViews,
    AgreementParams,
    row_weights,
)
from jointfit.penalties.clustered import ClusterPenalty
from jointfit.solvers.multiview.coregularised import Majoriser, shared_subspace
from jointfit.solvers.multiview.design import ViewDesign
from jointfit.types import Floats


class CSLParams(AgreementParams):
    alpha: float | None = Field(
        None, gt=0, description="α, the weight of what lies outside a view's shared subspace."
    )
    n_components: int | None = Field(None, ge=1, description="h, the size of that subspace.")


class CSLMTMV(AgreeingViews[CSLParams]):
    name = "csl_mtmv"
    summary = "Makes a task's views agree, and learns a subspace that tasks share in each view."
    params = CSLParams
    searched = ("ridge", "alpha", "view_agreement", "n_components")

    def candidates(self, tasks: Tasks, params: CSLParams) -> list[CSLParams]:
        # The loss is a mean over a task's labelled rows, in each view by itself.
        tasks = tasks.weighed()
        per_task = row_weights(tasks)[tasks.is_labelled].sum() / len(tasks) or 1.0
        spread = row_spread(tasks) / len(tasks.view_columns()) / per_task
        rank = max(round(len(tasks) ** 0.5 / 2), 1)
        rest: dict[str, list[float]] = {
            "view_agreement": [0.003, 0.03, 0.3],
            "n_components": [rank],
        }
        return self.on_grid(
            tasks, params, spread, lambda r: {"alpha": multiples(r, (1, 10, 100))} | rest
        )

    def row_terms(
        self, params: CSLParams, tasks: Tasks, design: ViewDesign
    ) -> tuple[Floats, Floats]:
        # Σᵥ(y − fᵥ)² is V(y − f̄)² + Σᵥ(fᵥ − f̄)², and the sum over pairs V times the latter.
        n_views, labelled = design.n_views[tasks.row_task], tasks.is_labelled
        group = 2 * tasks.row_task + labelled
        share = 1 / np.bincount(group, row_weights(tasks))[group]
        agreement = cast(float, params.view_agreement) * n_views
        return share * n_views * labelled, share * np.where(labelled, 1, agreement)

    def majoriser(self, params: CSLParams) -> Majoriser:
        alpha, beta = cast(float, params.alpha), cast(float, params.ridge)
        return shared_subspace(ClusterPenalty(alpha, beta, cast(int, params.n_components)))
