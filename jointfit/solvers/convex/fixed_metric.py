"""A learned matrix D held fixed: ridge or logistic regression, task by task, in the metric of D."""

from dataclasses import dataclass, replace

import numpy as np
from scipy import sparse

from jointfit.penalties.outputs import Outputs
from jointfit.solvers.convex.labelled import Labelled
from jointfit.solvers.convex.loss_prox import LossProx
from jointfit.solvers.convex.problem import LinearProblem
from jointfit.solvers.convex.reduction import reduce_features
from jointfit.types import Floats, Matrix


@dataclass(frozen=True)
class Metric:
    """D = root · rootᵀ + rest · I. That is ΦΦᵀ for Φ = [root, √rest · I], and with w = Φu the
    penalty wᵀD⁻¹w becomes a plain ridge on u, whose features are XΦ."""

    root: Matrix
    rest: float

    def with_ridge(self, ridge: float, values: Floats) -> "Metric":
        """(D⁻¹ + ridge·I)⁻¹, where `root`'s columns are orthogonal, of squared lengths `values`."""
        outside = 1 + ridge * self.rest
        factors = (outside * (outside + ridge * values)) ** -0.5
        return Metric(self.root @ sparse.diags_array(factors), self.rest / outside)

    def features(self, X: Matrix, own: Matrix) -> Matrix:
        """XΦ, where `own` is X, or just the columns of X that are in use."""
        parts = [X @ self.root, self.rest**0.5 * own]
        if any(sparse.issparse(part) for part in parts):
            return sparse.hstack([sparse.csr_array(part) for part in parts], format="csr")
        return np.hstack(parts)

    def weights(self, U: Floats) -> tuple[Floats, Floats]:
        """The two terms of Φu, for each column of U."""
        dim = self.root.shape[1]
        return self.root @ U[:dim], self.rest**0.5 * U[dim:]


def fit_new_tasks(
    data: Labelled, metric: Metric, gamma: float, mean: Floats, level: Floats, kappa: float | None
) -> tuple[Floats, Floats]:
    """Minimise loss + γ(w − mean)ᵀD⁻¹(w − mean) + κ(intercept − level)² for each task.

    `mean` is (features, outputs), and `level`
    (outputs,). Returns W (features, columns) and the intercepts, which need a `kappa`.
    """
    index = data.outputs.index
    own = reduce_features(data.X, index.size, rotatable=False)
    X = data.X if data.X.shape[0] else np.zeros((1, len(mean)))
    untied = Outputs(np.full_like(index, -1), 1)
    problem = LinearProblem(replace(data, X=metric.features(X, own.X)), kappa, untied)

    common = problem.design.pad(X @ mean + (0 if kappa is None else level))
    if common.shape[1] > 1:
        slots = np.repeat(index, problem.design.heights, axis=0)
        common = np.take_along_axis(common, slots, axis=1) * (slots >= 0)
    ridge = LossProx(problem, offset=common)
    along, across = metric.weights(data.columns(ridge.minimise(2 * gamma)).T)
    output = data.columns(index)
    W = along + own.expand(across) + mean[:, output]
    if kappa is None:
        return W, np.zeros(len(output))
    return W, data.columns(ridge.intercepts.reshape(index.shape)) + level[output]
