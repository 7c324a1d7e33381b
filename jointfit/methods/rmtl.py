"""Robust multi-task learning (Chen, Zhou and Ye 2011): λ₁‖L‖∗ + λ₂‖Sᵀ‖₂,₁."""

from typing import Any

from jointfit.methods.support.two_part import TwoPartMethod, outlier_tasks
from jointfit.methods.support.workspace import Workspace
from jointfit.penalties.norms import TaskNorm, TraceNorm, principal_directions
from jointfit.types import Floats


class RMTL(TwoPartMethod):
    name = "rmtl"
    summary = "Learns a few features that the tasks share, and finds the tasks that need others."
    shared_norm = TraceNorm()
    task_norm = TaskNorm()

    def ratios(self, n_tasks: int, n_columns: int, n_features: int) -> tuple[float, float]:
        return n_tasks**-0.5, (n_columns / n_tasks) ** 0.5

    def findings(self, work: Workspace, P: Floats, Q: Floats) -> dict[str, Any]:
        return {
            "shared_rank": len(principal_directions(P)[0]),
            "outlier_tasks": outlier_tasks(work, Q),
        }
