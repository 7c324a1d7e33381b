"""Penalties that keep few of many features: solve on a few, and certify on all."""

from collections.abc import Sequence
from dataclasses import replace

import numpy as np

from jointfit.penalties.base import Penalty
from jointfit.solvers.convex.admm import ADMM
from jointfit.solvers.convex.problem import LinearProblem, Solution
from jointfit.solvers.convex.stopping import Stopping
from jointfit.types import Floats

#: The smallest set. Problems with fewer than `WORTHWHILE` features are solved whole.
_FEWEST, WORTHWHILE = 150, 500


class WorkingSet:
    """Like `ADMM`, for penalties that all `select` features."""

    def __init__(self, problem: LinearProblem) -> None:
        self._problem = problem
        self._blocks: Floats = np.zeros((0, *problem.shape))
        self._G = problem.gradient_at_zero()

    def solve(self, penalties: Sequence[Penalty], stopping: Stopping) -> Solution:
        problem = self._problem
        gap, size, iterations = 1.0, _FEWEST, 0
        while True:
            used = self._blocks.any(axis=(0, 1, 2))
            size = max(size, 3 * int(used.sum()) // 2)
            pressure = np.stack([each.pressure(self._G) for each in penalties]).max(axis=0)
            chosen = np.sort(np.argsort(np.where(used, -np.inf, -pressure))[:size])
            start = (list(self._blocks[..., chosen]), self._G[..., chosen]) if used.any() else None
            solver = ADMM(problem.on(problem.data.X[:, chosen]), start)
            # While the set is still wrong, its own optimum is needed only roughly.
            tol = max(stopping.tol, 0.1 * gap**2)
            found = solver.solve(penalties, Stopping(tol, stopping.max_iter - iterations))
            iterations += found.iterations

            self._blocks = np.zeros((len(penalties), *problem.shape))
            self._blocks[..., chosen] = found.blocks
            whole = problem.certify(penalties, list(self._blocks), found.penalty, solver.intercepts)
            self._G = whole.G
            stopping.report(whole.gap, iterations)
            if not whole.gap > stopping.tol or found.gap > tol or iterations >= stopping.max_iter:
                return replace(whole, iterations=iterations)
            if whole.gap > max(gap / 2, 2 * found.gap) and iterations > found.iterations:
                size *= 2
            gap = whole.gap
