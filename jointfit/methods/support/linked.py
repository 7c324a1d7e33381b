"""Methods that are told which tasks are neighbours, and keep neighbours' weights close."""

from abc import abstractmethod
from collections.abc import Iterator, Sequence
from dataclasses import replace
from typing import Any, ClassVar, TypeVar, cast

import numpy as np
from pydantic import ConfigDict, Field, field_serializer
from pydantic_core import to_jsonable_python
from scipy import sparse
from scipy.sparse.csgraph import connected_components
from scipy.sparse.linalg import splu

from jointfit.data.tasks import Tasks
from jointfit.errors import InputError
from jointfit.heads.linear import LinearHead
from jointfit.methods.base import Fit, FitContext
from jointfit.methods.support.convex import (
    ConvexMethod,
    ConvexParams,
    labelled_rows,
    with_new_tasks,
)
from jointfit.methods.support.grids import rounded
from jointfit.penalties.base import Penalty
from jointfit.penalties.fused import SparseGroupLasso
from jointfit.penalties.graph import GraphPenalty
from jointfit.penalties.norms import FeatureNorm, Norm
from jointfit.penalties.outputs import Outputs
from jointfit.solvers.convex.fixed_metric import Metric
from jointfit.types import Array, Bools, Floats, Ints, Matrix, Problem


class LinkedParams(ConvexParams):
    # A task named 7 may well be written without quotes.
    model_config = ConfigDict(coerce_numbers_to_str=True)

    lambda_smooth: float | None = Field(
        None, ge=0, description="The weight of the differences between neighbours' weights."
    )
    lambda_sparse: float | None = Field(
        None, ge=0, description="The weight of the ℓ₁ norm of W, which zeroes single weights."
    )
    ridge: float | None = Field(
        None, ge=0, description="The weight of the sum of the squared weights."
    )

    @field_serializer("edges", "order", check_fields=False)
    def _as_lists(self, value: Any) -> Any:
        """As they were sent and are stored. Here they are tuples, so that they can be hashed."""
        return to_jsonable_python(value)

    def shrinkage(self) -> SparseGroupLasso:
        """The terms that pull weights towards zero."""
        return SparseGroupLasso(lasso=self.lambda_sparse or 0.0, ridge=self.ridge or 0.0)


L = TypeVar("L", bound=LinkedParams)


class LinkedMethod(ConvexMethod[L]):
    """Minimises the loss, a penalty on the differences along links, and `params.shrinkage()`."""

    #: The parameters of the terms that pull weights towards zero.
    shrinking: ClassVar[tuple[str, ...]]

    @abstractmethod
    def links(self, params: L, names: Sequence[str], task: Ints, output: Ints) -> Matrix:
        """The symmetric weights of the links between columns of W that score the same output.

        Column i belongs to the task `names[task[i]]`, and scores `output[i]`, or nothing if -1.
        """

    def findings(self, params: L, names: Sequence[str]) -> dict[str, Any]:
        return {}

    def check(self, params: L, problem: Problem, names: Sequence[str], narrowest: int) -> None:
        super().check(params, problem, names, narrowest)
        if not self._shrinks(params):
            choices = " or ".join(f"`{name}`" for name in self.shrinking)
            raise InputError(
                f"`{self.name}` needs a positive {choices}, however small: without one the "
                "weights may have no optimum. Raise one, or leave it out to have it searched.",
                code="invalid_parameter",
            )

    def _shrinks(self, params: L) -> bool:
        return any(getattr(params, name) != 0 for name in self.shrinking)

    def rotatable(self, params: L) -> bool:
        return not params.shrinkage().selects

    def n_blocks(self, params: L) -> int:
        return 1 + params.shrinkage().selects

    def crossed(
        self, tasks: Tasks, params: L, smooth: Floats, shrinkages: Sequence[dict[str, float]]
    ) -> list[L]:
        """The candidates of each value of `lambda_smooth` under each of the other weights."""
        grid = [
            {name: rounded(value) for name, value in ({"lambda_smooth": weight} | rest).items()}
            for turn, rest in enumerate(shrinkages)
            for weight in smooth[:: -1 if turn % 2 else 1]
        ]
        return [each for each in self.complete(tasks, params, grid) if self._shrinks(each)]

    def shrinkages(self, tasks: Tasks, params: L, name: str, norm: Norm) -> list[dict[str, float]]:
        """Three ridges alone, then three weights of the parameter `name`, which is for `norm`."""
        ridges = labelled_rows(tasks, params).typical_ridge() * np.array([0.3, 0.03, 0.003])
        zero_from = norm.dual(self.gradient_at_zero(tasks, params)) or 1.0
        return [{name: 0, "ridge": ridge} for ridge in ridges] + [
            {name: share * zero_from, "ridge": ridges[-1]} for share in (0.1, 0.03, 0.01)
        ]

    def penalty(self, params: L, names: Sequence[str], task: Ints, output: Ints) -> Penalty:
        """On columns laid out as for `links`."""
        links = params.lambda_smooth * self.links(params, names, task, output)
        links.eliminate_zeros()
        shrinkage = params.shrinkage()
        if not links.nnz:
            return shrinkage
        if not shrinkage.selects:
            return GraphPenalty(links, shrinkage.ridge)
        return replace(shrinkage, smooth=GraphPenalty(links))

    def path(self, tasks: Tasks, candidates: Sequence[L], context: FitContext) -> Iterator[Fit]:
        for params, work, stopping in self.steps(tasks, candidates, context):
            data = work.data
            index = data.outputs.index
            columns = np.repeat(data.order, index.shape[1]), index.ravel()
            solution = work.solve([self.penalty(params, tasks.names, *columns)], stopping)
            fit = work.fit(solution, stopping)
            head = cast(LinearHead, fit.head)
            bare = data.restore_order(data.sizes == 0)[head.column_task]
            if context.screening and not bare.any():
                yield fit
                continue
            links = self.links(params, tasks.names, head.column_task, _outputs(head))
            findings = self.findings(params, tasks.names)
            if params.shrinkage().selects:
                kept = work.features_by_size(FeatureNorm().magnitudes(solution.W))
                findings["selected_features"] = kept
            head = _interpolated(head, links, bare)
            yield replace(fit, head=head, findings=findings, state=self._state(params, head, links))

    def link_ridge(self, params: L, head: LinearHead, links: Matrix) -> Floats:
        """For each feature, the weight of a squared difference that stands for a link's cost."""
        return np.full(len(head.W), params.lambda_smooth)

    def _state(self, params: L, head: LinearHead, links: Matrix) -> dict[str, Array]:
        """The penalty as a ridge on each feature, for new tasks: |w| becomes w² ÷ 2|fitted w|."""
        W, shrinkage = head.W, params.shrinkage()
        own = shrinkage.ridge + as_ridge(shrinkage.lasso, np.abs(W).mean(axis=1))
        own += as_ridge(shrinkage.group, np.linalg.norm(W, axis=1))
        # The weight of a link to the tasks' mean that would cost them what their links do.
        outputs = Outputs(_outputs(head)[:, None], head.n_outputs)
        apart = W.T - outputs.spread(outputs.mean(W.T[:, None]))[:, 0]
        cost = np.vdot(apart, links.sum(axis=1)[:, None] * apart - links @ apart)
        return {
            "own_ridge": own,
            "link_ridge": self.link_ridge(params, head, links),
            "mean_link": np.array([max(cost, 0) / (np.vdot(apart, apart) or 1)]),
        }

    def extend(self, fit: Fit, params: L, new: Tasks, context: FitContext) -> Fit:
        names = list(context.names)
        for t, name in enumerate(new.names):
            names.append(name)
            fit = self._with_task(fit, params, names, new.subset([t]))
        return fit

    def _with_task(self, fit: Fit, params: L, names: Sequence[str], new: Tasks) -> Fit:
        """The last of `names` joins, shrunk towards its neighbours, or else the tasks' mean."""
        head = cast(LinearHead, fit.head)
        every = np.arange(head.n_outputs)
        task = np.append(head.column_task, np.full(len(every), len(names) - 1))
        links = self.links(params, names, task, np.append(_outputs(head), every))
        links = links[-len(every) :, : -len(every)]
        degrees = links.sum(axis=1)
        centre, level = head.W_common.copy(), head.intercepts_common.copy()
        for k in np.flatnonzero(degrees):
            own = links[[k]]
            centre[:, k] = head.W[:, own.indices] @ own.data / degrees[k]
            level[k] = head.intercepts[own.indices] @ own.data / degrees[k]
        pull = fit.state["link_ridge"] * (degrees.max() or fit.state["mean_link"][0])
        variance = 1 / (pull + fit.state["own_ridge"])
        unit = variance.max()
        metric = Metric(sparse.diags_array(np.sqrt(variance / unit), format="csr"), 0.0)
        mean = centre * (pull * variance)[:, None]
        return with_new_tasks(fit, params, new, metric, 1 / unit, mean, (centre, level))


def as_ridge(weight: float, sizes: Floats) -> Floats:
    """The c for which c·x² has the slope of weight·|x| at each size; large but finite at zero."""
    return weight / (2 * np.maximum(sizes, 1e-6 * sizes.max() or 1e-30))


def _outputs(head: LinearHead) -> Ints:
    return head.column_class if head.n_outputs > 1 else np.zeros_like(head.column_class)


def _interpolated(head: LinearHead, links: Matrix, bare: Bools) -> LinearHead:
    """Each `bare` column that links connect to any other becomes its neighbours' mean."""
    component = connected_components(links, directed=False)[1]
    filled = np.flatnonzero(bare & np.isin(component, component[~bare]))
    if not len(filled):
        return head
    values, rows = np.vstack([head.W, head.intercepts]), links[filled]
    laplacian = sparse.diags_array(rows.sum(axis=1)) - rows[:, filled]
    values[:, filled] = splu(sparse.csc_array(laplacian)).solve(rows[:, ~bare] @ values.T[~bare]).T
    return replace(head, W=values[:-1], intercepts=values[-1])
