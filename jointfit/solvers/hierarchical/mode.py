"""The hierarchical model's weights for given variances: the posterior mode on all rows."""

from functools import cached_property

import numpy as np

from jointfit.solvers.hierarchical.effects import ArrangedRows
from jointfit.solvers.hierarchical.evidence import Variances
from jointfit.solvers.hierarchical.gaussian import Elimination, TaskBases
from jointfit.solvers.newton import LinearMap, minimise
from jointfit.targets.losses.base import Derivatives
from jointfit.types import Floats

#: A factorisation serves as a preconditioner until the rows' curvatures have moved by this share.
_STALE = 0.3


class Mode:
    """Found by Newton's method, from `start`: the scores and β under similar variances.

    The parameters are those of `TaskBases`, followed by β.
    """

    def __init__(
        self,
        rows: ArrangedRows,
        variances: Variances,
        tol: float,
        start: tuple[Floats, Floats] | None = None,
    ) -> None:
        self.rows, self.variances = rows, variances
        self.bases = bases = TaskBases(rows, variances.S, not rows.fixed)
        groups, data = variances.groups, rows.data
        self._of_w = groups[rows.U_group[: bases.p]]
        prior = np.concatenate([self._of_w, np.ones(bases.own.shape[1]), groups[rows.A_group]])
        #: The loss's multiple of the log-likelihood.
        self.unit = 2 * data.loss.per_deviance * variances.noise
        self._theta, self.converged = np.zeros((len(prior), data.target.shape[1])), True
        self._latest: Elimination | None = None
        if not len(data.target):
            return
        if start is not None:
            scores, self._theta[bases.size :] = start
            slope = data.slope(scores)
            # The expected curvature: the observed one all but vanishes where a score is too high,
            # and this step has no line search.
            expected = data.loss.information(data.whole(scores), slope, data.weights)
            first = self._eliminate(
                Derivatives(slope.residual, expected) if data.loss.link == "log" else slope
            )
            pull = first.h * (scores - self.forward(self._theta)) + slope.residual / self.unit
            self._theta[: bases.size] = first.solve(bases.adjoint(pull))
        penalty = self.unit / 2 / prior[:, None]
        self._theta, self.converged = minimise(
            data, self, penalty, self._preconditioner, self._theta, tol
        )
        self._latest = None  # frees its memory

    def forward(self, theta: Floats) -> Floats:
        scores = self.bases.forward(theta[: self.bases.size])
        if self.rows.A is not None:
            scores += self.rows.A.forward(theta[self.bases.size :])
        return scores

    def adjoint(self, residual: Floats) -> Floats:
        exact = self.bases.adjoint(residual)
        return exact if self.rows.A is None else np.vstack([exact, self.rows.A.adjoint(residual)])

    def _eliminate(self, slope: Derivatives) -> Elimination:
        """All classes share one factorisation, at their mean curvature."""
        if self.rows.data.quadratic:
            h, unit = self.rows.weights, self.variances.noise
        else:
            h, unit = class_curvatures(slope).mean(axis=1, keepdims=True), self.unit
        last = self._latest
        if last is None or np.abs(unit * last.h - h).sum() > _STALE * h.sum():
            last = self._latest = Elimination(self.bases, h, unit, self._of_w)
        return last

    def _preconditioner(self, slope: Derivatives) -> LinearMap:
        rows, size, elimination = self.rows, self.bases.size, self._eliminate(slope)
        if rows.A is None:
            return elimination.solve
        diagonal = rows.A_diagonal(elimination.h, 1 / self.variances.groups[rows.A_group, None])
        return lambda force: np.vstack([elimination.solve(force[:size]), force[size:] / diagonal])

    @cached_property
    def scores(self) -> Floats:
        return self.forward(self._theta)

    @property
    def beta(self) -> Floats:
        return self._theta[self.bases.size :]

    def common(self) -> Floats:
        """(1 + features, outputs) the common intercepts and weights."""
        rows, w = self.rows, self._theta[: self.bases.p]
        beta, common = self.beta[: len(rows.A_columns)], np.zeros((1 + rows.n_features, w.shape[1]))
        common[0], common[1 + rows.roles.exact] = w[0] - rows.A_floor @ beta, w[1:]
        common[1 + rows.A_columns] = beta
        return common

    def deviations(self) -> Floats:
        """(tasks, 1 + own columns, outputs), with the intercept first."""
        rows, bases = self.rows, self.bases
        found = np.zeros((rows.n_tasks, 1 + len(rows.roles.own), self._theta.shape[1]))
        whitened = bases.whitened(self._theta[: bases.size])
        for tasks, v in zip(rows.batches.members, whitened, strict=True):
            found[tasks, : len(bases.L)] = bases.L @ v
        task, column = np.divmod(rows.position, max(len(rows.roles.own), 1))
        found[task, 1 + column] = self.beta[len(rows.A_columns) :][: len(task)]
        return found

    def level_deviations(self, n_levels: int) -> Floats:
        """(levels + 1, 1 + own columns, outputs), as `LevelWeights` has them."""
        position, q = self.rows.level_position, 1 + len(self.rows.roles.own)
        found = np.zeros((n_levels + 1, q, self._theta.shape[1]))
        found[np.divmod(position, q)] = self.beta[len(self.beta) - len(position) :]
        return found


def class_curvatures(slope: Derivatives) -> Floats:
    """(rows, outputs) curvatures that stand in for the Hessian, one output at a time.

    A softmax's scores sum to zero, and its diagonal understates the curvature that they meet.
    """
    K = slope.residual.shape[1]
    return slope.diagonal() if slope.coupling is None else slope.diagonal() * (K / (K - 1))
