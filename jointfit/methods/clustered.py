"""Clustered multi-task learning (Zhou, Chen and Ye 2011), which is also convex ASO."""

from collections.abc import Iterator, Sequence
from dataclasses import replace
from itertools import product

import numpy as np
from pydantic import Field

from jointfit.data.tasks import Tasks
from jointfit.methods.base import Fit, FitContext
from jointfit.methods.support.convex import (
    ConvexMethod,
    ConvexParams,
    labelled_rows,
    require_at_most_tasks,
    with_new_tasks,
)
from jointfit.methods.support.grids import rounded
from jointfit.penalties.base import ByOutput, SquaredNorm
from jointfit.penalties.clustered import ClusterPenalty
from jointfit.penalties.norms import TraceNorm, principal_directions
from jointfit.solvers.convex.clusters import TaskPoints
from jointfit.solvers.convex.fixed_metric import Metric
from jointfit.solvers.convex.stopping import Stopping
from jointfit.types import Floats, Problem


class ClusteredParams(ConvexParams):
    n_clusters: int | None = Field(None, ge=1, description="At most the number of tasks.")
    lambda_cluster: float | None = Field(
        None, gt=0, description="The weight of the tasks' distances from their clusters' centres."
    )
    ridge: float | None = Field(
        None, gt=0, description="The weight of the sum of the squared weights."
    )

    def penalty(self) -> ClusterPenalty:
        assert self.lambda_cluster is not None
        assert self.ridge is not None
        assert self.n_clusters is not None
        return ClusterPenalty(self.lambda_cluster, self.ridge, self.n_clusters)


class Clustered(ConvexMethod[ClusteredParams]):
    name = "clustered"
    summary = "Finds clusters of tasks, and keeps the weights within each cluster close."
    params = ClusteredParams
    searched = ("n_clusters", "lambda_cluster", "ridge")

    def check(
        self, params: ClusteredParams, problem: Problem, names: Sequence[str], narrowest: int
    ) -> None:
        super().check(params, problem, names, narrowest)
        require_at_most_tasks("n_clusters", params.n_clusters, names)

    def candidates(self, tasks: Tasks, params: ClusteredParams) -> list[ClusteredParams]:
        if not self.absent(params):
            return self.complete(tasks, params, [{}])
        typical = labelled_rows(tasks, params).typical_ridge()
        counts = [params.n_clusters]
        if params.n_clusters is None:
            # The relaxation predicts about as well with too few clusters, so held-out rows alone
            # cannot count them. A lightly penalised first fit's weights do.
            work = self.workspace(tasks, params, rotatable=True)
            pilot = SquaredNorm(TraceNorm(), work.data.typical_gamma(rotatable=True) / 10)
            W = work.solve([pilot], Stopping(1e-3, 60)).W
            counts = [*TaskPoints(W, work.data).likely_counts()]
        ridges = typical * np.array([0.3, 0.03, 0.003])
        grid = [
            {"n_clusters": k, "lambda_cluster": rounded(weight), "ridge": rounded(ridge)}
            for turn, (k, ridge) in enumerate(product(counts, ridges))
            for weight in typical * np.logspace(2.5, -0.5, 4)[:: -1 if turn % 2 else 1]
        ]
        return self.complete(tasks, params, grid)

    def path(
        self, tasks: Tasks, candidates: Sequence[ClusteredParams], context: FitContext
    ) -> Iterator[Fit]:
        for params, work, stopping in self.steps(tasks, candidates, context):
            each = params.penalty()
            penalty = ByOutput(each, work.data.outputs)
            solution = work.solve([penalty], stopping)
            fit = work.fit(solution, stopping)
            if not context.screening:
                clusters = TaskPoints(solution.W, work.data).clusters(each.k)
                findings = {"clusters": [[tasks.names[t] for t in cluster] for cluster in clusters]}
                root = work.expand(_root(each, penalty.parts(solution.W)))
                fit = replace(fit, findings=findings, state={"cluster_root": root})
            yield fit

    def extend(self, fit: Fit, params: ClusteredParams, new: Tasks, context: FitContext) -> Fit:
        penalty = params.penalty()
        metric = Metric(fit.state["cluster_root"], penalty.eta)
        return with_new_tasks(fit, params, new, metric, penalty.scale, None)


def _root(penalty: ClusterPenalty, parts: Sequence[Floats]) -> Floats:
    """A root of M as convex ASO has it, features × features, averaged over the outputs."""
    roots = []
    for W in parts:
        values, vectors = principal_directions(W)
        shares = penalty.eigenvalues(values) / len(parts)
        roots.append((vectors * np.sqrt(shares))[:, shares > 0])
    return np.hstack(roots)
