"""Tasks in a given order: the temporal group lasso and its fused form (Zhou et al. 2011, 2012)."""

from collections import Counter
from collections.abc import Iterator, Sequence
from dataclasses import replace
from typing import Any, Literal

import numpy as np
from pydantic import Field
from scipy import sparse

from jointfit.data.tasks import Tasks
from jointfit.errors import InputError
from jointfit.heads.linear import LinearHead
from jointfit.methods.base import Fit, FitContext
from jointfit.methods.support.convex import labelled_rows
from jointfit.methods.support.linked import LinkedMethod, LinkedParams, as_ridge
from jointfit.methods.support.task_names import require_known
from jointfit.penalties.base import Penalty
from jointfit.penalties.fused import SparseGroupLasso, TotalVariation
from jointfit.penalties.norms import EntryNorm, FeatureNorm
from jointfit.types import Bools, Floats, Ints, Matrix, Problem
from jointfit.wording import listed


class TemporalParams(LinkedParams):
    listlike = ("order",)

    order: tuple[str, ...] | None = Field(
        None, description="Every task's name, from first to last. By default as they were uploaded."
    )
    differences: Literal["squared", "absolute"] = Field(
        "squared",
        description="`squared` lets weights drift; `absolute` holds them level between jumps.",
    )
    lambda_group: float | None = Field(
        None, ge=0, description="The weight of the ℓ₂,₁ norm of W, which drops whole features."
    )
    lambda_sparse: float = Field(
        0.0, ge=0, description=LinkedParams.model_fields["lambda_sparse"].description
    )

    def shrinkage(self) -> SparseGroupLasso:
        return replace(super().shrinkage(), group=self.lambda_group or 0.0)

    def sequence(self, names: Sequence[str]) -> list[str]:
        """`order`, and then those of `names` that it lacks: tasks that were added to a model."""
        return list(dict.fromkeys([*(self.order or ()), *names]))


class Temporal(LinkedMethod[TemporalParams]):
    name = "temporal"
    summary = "For tasks in a given order, whose weights change little from one to the next."
    params = TemporalParams
    searched = ("lambda_smooth", "lambda_group", "ridge")
    shrinking = ("ridge", "lambda_group", "lambda_sparse")

    def check(
        self, params: TemporalParams, problem: Problem, names: Sequence[str], narrowest: int
    ) -> None:
        super().check(params, problem, names, narrowest)
        if params.order is None:
            return
        require_known("order", params.order, names)
        times = Counter(params.order)
        for fault, odd in (
            ("repeats", [name for name in times if times[name] > 1]),
            ("lacks", [name for name in names if name not in times]),
        ):
            if odd:
                raise InputError(
                    f"`order` {fault} {listed(odd, 'task')}. List every task once.",
                    code="invalid_parameter",
                )

    def candidates(self, tasks: Tasks, params: TemporalParams) -> list[TemporalParams]:
        if not self.absent(params):
            return self.complete(tasks, params, [{}])
        if params.differences == "squared":
            smooth = labelled_rows(tasks, params).typical_ridge() * np.logspace(2.5, -1.5, 5)
        else:
            top = EntryNorm().dual(self.gradient_at_zero(tasks, params)) or 1.0
            smooth = top * np.logspace(0.5, -2, 5)
        shrinkages = self.shrinkages(tasks, params, "lambda_group", FeatureNorm())
        return self.crossed(tasks, params, smooth, shrinkages)

    def links(
        self, params: TemporalParams, names: Sequence[str], task: Ints, output: Ints
    ) -> Matrix:
        order, joined = _chains(params, names, task, output)
        ends = order[:-1][joined], order[1:][joined]
        links = sparse.csr_array((np.ones(joined.sum()), ends), (len(task),) * 2)
        return links + links.T

    def penalty(
        self, params: TemporalParams, names: Sequence[str], task: Ints, output: Ints
    ) -> Penalty:
        if params.differences == "squared":
            return super().penalty(params, names, task, output)
        order, joined = _chains(params, names, task, output)
        fused = TotalVariation(order, np.where(joined, params.lambda_smooth or 0.0, 0.0))
        return replace(params.shrinkage(), fused=fused)

    def rotatable(self, params: TemporalParams) -> bool:
        return params.differences == "squared" and super().rotatable(params)

    def link_ridge(self, params: TemporalParams, head: LinearHead, links: Matrix) -> Floats:
        if params.differences == "squared" or not links.nnz:
            return super().link_ridge(params, head, links)
        first, second = sparse.triu(links).coords
        steps = np.abs(head.W[:, first] - head.W[:, second])
        return as_ridge(params.lambda_smooth or 0.0, steps.mean(axis=1))

    def covering(self, params: TemporalParams, names: Sequence[str]) -> TemporalParams:
        return params.model_copy(update={"order": params.order and tuple(params.sequence(names))})

    def findings(self, params: TemporalParams, names: Sequence[str]) -> dict[str, Any]:
        return {"order": params.sequence(names)}

    def path(
        self, tasks: Tasks, candidates: Sequence[TemporalParams], context: FitContext
    ) -> Iterator[Fit]:
        for params, fit in zip(candidates, super().path(tasks, candidates, context), strict=True):
            if params.order is None and params.lambda_smooth and len(tasks) > 2:
                assumed = (
                    "No `order` was given, so the tasks follow each other as they were uploaded: "
                    f"{listed(tasks.names, 'task')}."
                )
                fit = replace(fit, warnings=(*fit.warnings, assumed))
            yield fit


def _chains(
    params: TemporalParams, names: Sequence[str], task: Ints, output: Ints
) -> tuple[Ints, Bools]:
    """The columns by output and then in time, and whether each is linked to the next."""
    place = {name: rank for rank, name in enumerate(params.sequence(names))}
    # Of two tasks with one name, the later replaces the earlier.
    latest = {name: t for t, name in enumerate(names)}
    output = np.where(np.isin(task, list(latest.values())), output, -1)
    order = np.lexsort((np.array([place[name] for name in names])[task], output))
    return order, (np.diff(output[order]) == 0) & (output[order[1:]] >= 0)
