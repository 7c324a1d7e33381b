"""Methods whose W is a part that the tasks share plus a part that is a task's own."""

from abc import abstractmethod
from collections.abc import Iterator, Sequence
from dataclasses import replace
from typing import Any, ClassVar

import numpy as np
from pydantic import Field

from jointfit.data.tasks import Tasks
from jointfit.methods.base import Fit, FitContext
from jointfit.methods.support.convex import ConvexMethod, ConvexParams
from jointfit.methods.support.grids import rounded
from jointfit.methods.support.workspace import Workspace, largest_first
from jointfit.penalties.base import Scaled
from jointfit.penalties.norms import Norm, TaskNorm
from jointfit.types import Floats


class TwoPartParams(ConvexParams):
    lambda_shared: float | None = Field(
        None, gt=0, description="λ₁, the weight of the norm of the part that the tasks share."
    )
    lambda_task: float | None = Field(
        None, gt=0, description="λ₂, the weight of the norm of the part that is a task's own."
    )


class TwoPartMethod(ConvexMethod[TwoPartParams]):
    """Minimises loss(P + Q) + λ₁‖P‖ + λ₂‖Q‖. A subclass names the two norms."""

    params = TwoPartParams
    searched = ("lambda_shared", "lambda_task")
    shared_norm: ClassVar[Norm]
    task_norm: ClassVar[Norm]

    @abstractmethod
    def ratios(self, n_tasks: int, n_columns: int, n_features: int) -> tuple[float, float]:
        """λ₂ ÷ λ₁ below which P is zero, and above which Q is."""

    @abstractmethod
    def findings(self, work: Workspace, P: Floats, Q: Floats) -> dict[str, Any]:
        """What the parts, each (tasks, slots, features) as the solver has them, show."""

    def rotatable(self, params: TwoPartParams) -> bool:
        return self.shared_norm.rotatable and self.task_norm.rotatable

    def n_blocks(self, params: TwoPartParams) -> int:
        return 2

    def candidates(self, tasks: Tasks, params: TwoPartParams) -> list[TwoPartParams]:
        if not self.absent(params):
            return self.complete(tasks, params, [{}])
        G = self.gradient_at_zero(tasks, params)
        low, high = self.ratios(len(tasks), len(tasks.columns()[0]), G.shape[2])
        duals, grid = (self.shared_norm.dual(G), self.task_norm.dual(G)), []
        for turn, place in enumerate([0.95, 0.6, 0.3]):
            ratio = low * (high / low) ** place
            zero_from = max(duals[0], duals[1] / ratio) or 1.0
            for weight in zero_from * np.logspace(-0.4, -3, 7)[:: -1 if turn % 2 else 1]:
                grid.append(
                    {"lambda_shared": rounded(weight), "lambda_task": rounded(weight * ratio)}
                )
        return self.complete(tasks, params, grid)

    def path(
        self, tasks: Tasks, candidates: Sequence[TwoPartParams], context: FitContext
    ) -> Iterator[Fit]:
        for params, work, stopping in self.steps(tasks, candidates, context):
            assert params.lambda_shared is not None
            assert params.lambda_task is not None
            penalties = [
                Scaled(self.shared_norm, params.lambda_shared),
                Scaled(self.task_norm, params.lambda_task),
            ]
            solution = work.solve(penalties, stopping)
            fit = work.fit(solution, stopping)
            if not context.screening:
                fit = replace(fit, findings=self.findings(work, *solution.blocks))
            yield fit


def outlier_tasks(work: Workspace, Q: Floats) -> list[str]:
    sizes = work.data.restore_order(TaskNorm().magnitudes(Q).ravel())
    return [work.tasks.names[t] for t in largest_first(sizes)]
