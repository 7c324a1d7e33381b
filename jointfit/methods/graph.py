"""Tasks linked by a given graph (Evgeniou, Micchelli and Pontil 2005; MALSAR's SRMTL)."""

from collections.abc import Sequence
from typing import Annotated, Any, TypeAlias

import numpy as np
from pydantic import BeforeValidator, Field
from scipy import sparse

from jointfit.data.tasks import Tasks
from jointfit.errors import InputError
from jointfit.methods.support.convex import labelled_rows
from jointfit.methods.support.linked import LinkedMethod, LinkedParams
from jointfit.methods.support.task_names import require_known
from jointfit.penalties.norms import EntryNorm
from jointfit.types import Ints, Matrix, Problem
from jointfit.wording import quoted

_HEAVIEST = 1e100


def _weighted(edge: Any) -> Any:
    if not isinstance(edge, list | tuple) or len(edge) not in (2, 3):
        raise ValueError(f"an edge is [task, task] or [task, task, weight], not {quoted(edge)}")
    return (*edge, 1.0)[:3]


Edge: TypeAlias = Annotated[
    tuple[str, str, float],
    BeforeValidator(_weighted, json_schema_input_type=tuple[str, str, float] | tuple[str, str]),
]


class GraphParams(LinkedParams):
    listlike = ("edges",)

    edges: tuple[Edge, ...] = Field(
        (),
        description="Related tasks, by name, each as [task, task, weight]. The weight may be left "
        "out, and is then 1. With no edges this is the lasso.",
    )

    @property
    def ties(self) -> list[tuple[str, str, float]]:
        """The edges that have an effect."""
        return [(s, t, weight) for s, t, weight in self.edges if weight and s != t]


class Graph(LinkedMethod[GraphParams]):
    name = "graph"
    summary = "Keeps the weights of tasks close along the edges of a graph that you give."
    params = GraphParams
    searched = ("lambda_smooth", "lambda_sparse", "ridge")
    shrinking = ("ridge", "lambda_sparse")

    def check(
        self, params: GraphParams, problem: Problem, names: Sequence[str], narrowest: int
    ) -> None:
        super().check(params, problem, names, narrowest)
        require_known("edges", [name for edge in params.edges for name in edge[:2]], names)
        for s, t, weight in params.edges:
            if not 0 <= weight <= _HEAVIEST:
                fault = "negative" if weight < 0 else "too large"
                raise InputError(
                    f"In `edges`, the weight {weight:g} between {quoted(s)} and {quoted(t)} is "
                    f"{fault}. A weight says how alike two tasks are, and 0 is no edge.",
                    code="invalid_parameter",
                )

    def absent(self, params: GraphParams) -> list[str]:
        absent = super().absent(params)
        if params.ties:
            return absent
        penalty_name = "ridge" if params.lambda_sparse == 0 else "lambda_sparse"
        return [penalty_name] if penalty_name in absent else []

    def candidates(self, tasks: Tasks, params: GraphParams) -> list[GraphParams]:
        if not self.absent(params):
            return self.complete(tasks, params, [dict.fromkeys(self.searched, 0.0)])
        ridge = labelled_rows(tasks, params).typical_ridge()
        if ties := params.ties:
            degree = 2 * sum(edge[2] for edge in ties) / len({n for e in ties for n in e[:2]})
            shrinkages = self.shrinkages(tasks, params, "lambda_sparse", EntryNorm())
            return self.crossed(tasks, params, ridge / degree * np.logspace(3, -1, 5), shrinkages)
        alone: list[dict[str, float]]
        if params.lambda_sparse == 0:
            alone = [{"ridge": ridge * share} for share in np.logspace(2, -3, 11)]
        else:
            top = EntryNorm().dual(self.gradient_at_zero(tasks, params)) or 1.0
            alone = [{"lambda_sparse": top * k, "ridge": 0} for k in np.logspace(-0.25, -3, 12)]
        return self.crossed(tasks, params, np.zeros(1), alone)

    def links(self, params: GraphParams, names: Sequence[str], task: Ints, output: Ints) -> Matrix:
        number = {name: t for t, name in enumerate(names)}
        known = [
            (number[s], number[t], w) for s, t, w in params.ties if s in number and t in number
        ]
        edges = np.array(known).reshape(-1, 3)
        used = np.flatnonzero(output >= 0)
        column = np.full((len(names), output.max() + 1), -1)
        column[task[used], output[used]] = used
        first, second = column[edges[:, :2].T.astype(np.int64)]
        both = np.nonzero((first >= 0) & (second >= 0))
        links = sparse.csr_array((edges[both[0], 2], (first[both], second[both])), (len(task),) * 2)
        return links + links.T

    def findings(self, params: GraphParams, names: Sequence[str]) -> dict[str, Any]:
        linked = {name for edge in params.ties for name in edge[:2]}
        return {"unlinked_tasks": [name for name in names if name not in linked]} if linked else {}
