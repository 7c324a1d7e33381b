"""The dirty model (Jalali, Ravikumar, Sanghavi and Ruan 2010): λ₁‖P‖₁,∞ + λ₂‖Q‖₁."""

from typing import Any

import numpy as np

from jointfit.methods.support.two_part import TwoPartMethod
from jointfit.methods.support.workspace import Workspace
from jointfit.penalties.norms import EntryNorm, FeatureMaxNorm
from jointfit.types import Floats


class Dirty(TwoPartMethod):
    name = "dirty"
    summary = "Selects features that all tasks share, and a few more that are a task's own."
    shared_norm = FeatureMaxNorm()
    task_norm = EntryNorm()

    def ratios(self, n_tasks: int, n_columns: int, n_features: int) -> tuple[float, float]:
        return 1 / n_columns, 1

    def findings(self, work: Workspace, P: Floats, Q: Floats) -> dict[str, Any]:
        shared = self.shared_norm.magnitudes(P)
        # Q also holds what a task adds to a shared feature, which does not make that private.
        own = work.data.restore_order(np.abs(Q).max(axis=1) * (shared == 0))
        return {
            "shared_features": work.features_by_size(shared),
            "private_features": {
                work.tasks.names[t]: work.features_by_size(own[t])
                for t in np.flatnonzero(own.any(axis=1))
            },
        }
