"""When a convex solver stops, and what it tells its caller meanwhile."""

from dataclasses import dataclass

import numpy as np

from jointfit.types import Progress, no_progress


@dataclass(frozen=True)
class Stopping:
    """Stop at a relative duality gap of `tol`, or after `max_iter` iterations."""

    tol: float
    max_iter: int
    progress: Progress = no_progress

    def report(self, gap: float, iterations: int) -> None:
        digits = np.log(min(gap, 1)) / np.log(np.clip(self.tol, 1e-16, 0.5))
        self.progress(min(max(float(digits), iterations / self.max_iter), 1))
