"""regMVMT (Zhang and Huan 2012), reconstructed: views agree, and tasks keep their weights close."""

from typing import cast

from pydantic import Field

from jointfit.data.tasks import Tasks
from jointfit.methods.support.grids import multiples, row_spread
from jointfit.methods.support.multiview import AgreeingViews, AgreementParams
from jointfit.solvers.multiview.coregularised import Majoriser, mean_coupling
from jointfit.solvers.multiview.design import ViewDesign
from jointfit.types import Floats


class RegMVMTParams(AgreementParams):
    task_coupling: float | None = Field(
        None, ge=0, description="The weight of the tasks' distances from their mean, in each view."
    )


class RegMVMTMethod(AgreeingViews[RegMVMTParams]):
    name = "regmvmt"
    summary = "Makes a task's views agree on its unlabelled rows, and keeps tasks' weights close."
    params = RegMVMTParams
    searched = ("ridge", "view_agreement", "task_coupling")

    def candidates(self, tasks: Tasks, params: RegMVMTParams) -> list[RegMVMTParams]:
        n_views = len(tasks.view_columns())
        spread = row_spread(tasks.weighed()) / n_views**2
        # Agreement is a sum over the unlabelled rows, weighed against one over the labelled.
        balance = tasks.is_labelled.sum() / max((~tasks.is_labelled).sum(), 1) / n_views**2
        agreements = {"view_agreement": multiples(balance, (0.003, 0.03, 0.3))}
        return self.on_grid(
            tasks,
            params,
            spread,
            lambda r: {"task_coupling": multiples(r, (0.3, 3, 30))} | agreements,
        )

    def row_terms(
        self, params: RegMVMTParams, tasks: Tasks, design: ViewDesign
    ) -> tuple[Floats, Floats]:
        # The sum over pairs of V views is V times the sum of squares about their mean.
        agreement = cast(float, params.view_agreement) * design.n_views[tasks.row_task]
        return tasks.is_labelled.astype(float), agreement * ~tasks.is_labelled

    def majoriser(self, params: RegMVMTParams) -> Majoriser:
        return mean_coupling(cast(float, params.ridge), cast(float, params.task_coupling))
