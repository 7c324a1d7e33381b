"""Robust multi-task feature learning (Gong, Ye and Zhang 2012): λ₁‖P‖₂,₁ + λ₂‖Qᵀ‖₂,₁."""

from typing import Any

from jointfit.methods.support.two_part import TwoPartMethod, outlier_tasks
from jointfit.methods.support.workspace import Workspace
from jointfit.penalties.norms import FeatureNorm, TaskNorm
from jointfit.types import Floats


class RMTFL(TwoPartMethod):
    name = "rmtfl"
    summary = "Selects features that the tasks share, and finds the tasks that need others."
    shared_norm = FeatureNorm()
    task_norm = TaskNorm()

    def ratios(self, n_tasks: int, n_columns: int, n_features: int) -> tuple[float, float]:
        return n_tasks**-0.5, n_features**0.5

    def findings(self, work: Workspace, P: Floats, Q: Floats) -> dict[str, Any]:
        return {
            "shared_features": work.features_by_size(self.shared_norm.magnitudes(P)),
            "outlier_tasks": outlier_tasks(work, Q),
        }
