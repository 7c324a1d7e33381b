"""Learning with whom to share (Kang, Grauman and Sha 2011): loss + γ Σ_g ‖W_g‖∗²."""

from collections.abc import Iterator, Sequence
from dataclasses import replace

import numpy as np
from pydantic import Field

from jointfit.data.tasks import Tasks
from jointfit.methods.base import Fit, FitContext
from jointfit.methods.support.convex import (
    ConvexMethod,
    ConvexParams,
    labelled_rows,
    require_at_most_tasks,
)
from jointfit.methods.support.grids import rounded
from jointfit.methods.support.workspace import Workspace
from jointfit.penalties.base import ByGroup, SquaredNorm
from jointfit.penalties.norms import TraceNorm
from jointfit.solvers.convex.grouping import first_groups, moves
from jointfit.solvers.convex.problem import Solution
from jointfit.solvers.convex.stopping import Stopping
from jointfit.types import Ints, Problem

#: The most refits spent on moving tasks, and how many single moves in a row may fail.
_REFITS, _SINGLES = 100, 20
#: The gap at which two groupings are compared.
_COMPARING = 1e-5


class GMTLParams(ConvexParams):
    gamma: float | None = Field(
        None, gt=0, description="The weight of each group's squared trace norm."
    )
    n_groups: int | None = Field(None, ge=1, description="At most the number of tasks.")


class GMTL(ConvexMethod[GMTLParams]):
    name = "gmtl"
    summary = "Divides the tasks into groups, each of which learns its own shared features."
    params = GMTLParams
    searched = ("gamma", "n_groups")

    def check(
        self, params: GMTLParams, problem: Problem, names: Sequence[str], narrowest: int
    ) -> None:
        super().check(params, problem, names, narrowest)
        require_at_most_tasks("n_groups", params.n_groups, names)

    def candidates(self, tasks: Tasks, params: GMTLParams) -> list[GMTLParams]:
        gamma = labelled_rows(tasks, params).typical_gamma(rotatable=True)
        counts = [n for n in (1, 2, 3, 4, 6) if n == 1 or 2 * n <= len(tasks)]
        grid = [
            {"gamma": rounded(gamma * k), "n_groups": n}
            for k in np.logspace(2, -2.5, 7)
            for n in counts
        ]
        return self.complete(tasks, params, grid)

    def path(
        self, tasks: Tasks, candidates: Sequence[GMTLParams], context: FitContext
    ) -> Iterator[Fit]:
        together = {}
        for params, work, stopping in self.steps(tasks, candidates, context):
            assert params.gamma is not None
            assert params.n_groups is not None
            each = SquaredNorm(TraceNorm(), params.gamma)
            rough = Stopping(max(stopping.tol, _COMPARING), min(stopping.max_iter, 200))
            if (key := (work, each.gamma)) not in together:
                together = {key: work.solve([each], rough).W}
            group = first_groups(together[key], params.n_groups)
            if not context.screening:
                group = _improved(work, each, group, rough)
            fit = work.fit(work.solve([ByGroup(each, group)], stopping), stopping)
            members: dict[int, list[str]] = {}
            for name, g in zip(tasks.names, work.data.restore_order(group).tolist(), strict=True):
                members.setdefault(g, []).append(name)
            yield replace(fit, findings={"groups": list(members.values())})


def _improved(work: Workspace, each: SquaredNorm, group: Ints, stopping: Stopping) -> Ints:
    """Move tasks for as long as refitting the groups then lowers the objective."""

    def refit(group: Ints) -> Solution:
        return work.solve([ByGroup(each, group)], stopping)

    best = refit(group)
    trials = moves(best.W, group, _SINGLES)
    for _ in range(_REFITS):
        if (moved := next(trials, None)) is None:
            break
        if (trial := refit(moved)).objective < best.objective * (1 - 1e-7):
            group, best, trials = moved, trial, moves(trial.W, moved, _SINGLES)
    return group
