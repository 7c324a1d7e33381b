"""The hierarchical linear model wₜ ~ N(w₀, S): its prior from a sample, its weights from all rows.

The variances describe the tasks, not the rows at hand, so a sample of bounded cost is enough to
learn them. The weights are then the posterior mode, found without forming any matrix.
"""

from dataclasses import dataclass
from typing import Literal, TypeAlias

import numpy as np
from scipy import sparse

from jointfit.data.tasks import Tasks
from jointfit.losses import Loss
from jointfit.losses.data_fit import DataFit
from jointfit.solvers.hierarchical.evidence import Evidence, PaddedTasks, Variances
from jointfit.solvers.linear.ridge import SideBySide, block_diagonal, solve_ridge
from jointfit.solvers.newton import Problems
from jointfit.types import Array, Bools, Floats, Matrix

Covariance: TypeAlias = Literal["full", "diagonal", "isotropic"]

#: Up to this many features, S is learned as a full matrix.
MAX_FULL_FEATURES = 100
#: About how many multiplications a round of the evidence may cost.
_ROUND_BUDGET = 1e9
_MAX_SAMPLE_ROWS = 30_000
#: An isotropic S has so few variances that these are enough.
_MAX_WIDE_ROWS, _MAX_WIDE_TASK_ROWS = 700, 150


@dataclass(frozen=True)
class Prior:
    """Variances of the common weights and of the tasks' deviations from them.

    Attributes:
        common: (3,) of the intercept, of each linear weight and of each nonlinear weight.
        factor: L, with S = LLᵀ over (intercept, features); or, for an isotropic S, the (2,)
            standard deviations of a task's intercept and of each of its slopes.
        noise: of a row about its score; 1 under the logistic loss.
    """

    common: Floats
    factor: Array
    noise: float


def learn_prior(tasks: Tasks, loss: Loss, covariance: Covariance, seed: int) -> tuple[Prior, int]:
    """The prior, and the rounds that it took. `tasks` are all labelled."""
    d = tasks.X.shape[1] - tasks.n_nonlinear
    narrow = d <= MAX_FULL_FEATURES
    sample = tasks.keep(_sample(tasks, narrow, np.random.default_rng(seed)))
    X, nonlinear = _parts(sample)
    common = _row_span(X)
    U = np.hstack([np.ones((len(common), 1)), common, nonlinear])
    group = np.repeat([0, 1, 2], [1, common.shape[1], nonlinear.shape[1]])

    targets = loss.targets(sample)
    scale, noise = 4.0, 1.0
    if loss.quadratic:
        targets = targets - targets.mean(axis=0)
        scale = float(np.mean(targets**2)) or 1.0
        noise = scale / 2
    batches = _batches(sample, U, _dense(X) if narrow else common, narrow, targets)
    linear_norm, nonlinear_norm = ((A * A).sum() / len(U) or 1.0 for A in (common, nonlinear))
    slopes = np.full(batches[0].Z.shape[2] - 1, 0.1 / linear_norm)
    start = Variances(
        scale * np.array([1e3, 0.5 / linear_norm, 0.2 / nonlinear_norm]),
        scale * np.diag(np.append(0.1, slopes)),
        noise,
    )

    # Wide rows can fit any labels exactly, and soft labels are a smooth function of the rows. The
    # likelihood would then leave no noise, and with it no penalty.
    exact = narrow and not tasks.n_classes
    evidence = Evidence(batches, group, loss.one_output(), start, scale * (1e-6 if exact else 0.03))
    evidence.fit_isotropic()
    if narrow and covariance != "isotropic":
        evidence.fit_diagonal()
        if covariance == "full":
            evidence.fit_full()
        factor = np.linalg.cholesky(evidence.variances.S)
    else:
        factor = np.sqrt(np.diag(evidence.variances.S)[:2])
    found = evidence.variances
    return Prior(found.common, np.asarray(factor, float), found.noise), evidence.rounds


def fit_common_and_deviations(
    tasks: Tasks, prior: Prior, loss: Loss, tol: float
) -> tuple[Floats, Floats, bool]:
    """The mode: w₀ as (1 + features, outputs), and deviations as (T, 1 + features, outputs).

    Intercepts come first, and the deviations leave out the nonlinear features.
    """
    X, nonlinear = _parts(tasks)
    data = DataFit.of(loss, tasks)
    centre = data.constant()
    own = _Deviations(tasks, prior)
    design = SideBySide([np.ones((len(tasks.y), 1)), X, nonlinear, own.matrix])
    variances = np.repeat([*prior.common, 1], [part.shape[1] for part in design.parts])
    penalty = prior.noise * loss.per_deviance / variances
    theta, converged = solve_ridge(design, data.shifted(centre), penalty, None, tol)
    intercept, linear, curved, whitened = design.split(theta)
    return np.vstack([intercept + centre, linear, curved]), own.unpack(whitened), converged


def fit_deviations(
    tasks: Tasks, prior: Prior, loss: Loss, common: Floats, tol: float
) -> tuple[Floats, bool]:
    """The same deviations, for new tasks and with w₀ = `common` held fixed."""
    own = _Deviations(tasks, prior)
    if not len(tasks.y):
        return own.unpack(np.zeros((0, tasks.n_outputs))), True
    problems = Problems(len(tasks), tasks.row_task, own.position // own.width)
    penalty = np.full(len(own.position), prior.noise * loss.per_deviance)
    data = DataFit.of(loss, tasks).shifted(tasks.X @ common[1:] + common[0])
    theta, converged = solve_ridge(SideBySide([own.matrix]), data, penalty, None, tol, problems)
    return own.unpack(theta), converged


class _Deviations:
    """The tasks' own columns, transformed so that their weights have unit prior variance."""

    def __init__(self, tasks: Tasks, prior: Prior) -> None:
        X = _parts(tasks)[0]
        ones = np.ones((X.shape[0], 1))
        self.factor, self.n_tasks, self.width = prior.factor, len(tasks), X.shape[1] + 1
        if self.factor.ndim == 2:
            Z = np.hstack([ones, _dense(X)]) @ self.factor
        else:
            self.factor = np.repeat(self.factor, [1, X.shape[1]])
            Z = sparse.hstack([sparse.csr_array(ones), sparse.csr_array(X)], "csr")
            Z.data = Z.data * self.factor[Z.indices]
        self.matrix, self.position = block_diagonal([Z], tasks.row_task, shared=True)

    def unpack(self, theta: Floats) -> Floats:
        whitened = np.zeros((self.n_tasks * self.width, theta.shape[1]))
        whitened[self.position] = theta
        whitened = whitened.reshape(self.n_tasks, self.width, -1)
        return self.factor @ whitened if self.factor.ndim == 2 else self.factor[:, None] * whitened


def _dense(X: Matrix) -> Floats:
    return X.toarray() if sparse.issparse(X) else X


def _parts(tasks: Tasks) -> tuple[Matrix, Floats]:
    """The linear columns and the Nyström columns."""
    if not tasks.n_nonlinear:
        return tasks.X, np.zeros((len(tasks.y), 0))
    return tasks.X[:, : -tasks.n_nonlinear], _dense(tasks.X[:, -tasks.n_nonlinear :])


def _row_span(X: Matrix) -> Floats:
    """Dense rows with the inner products of X's, and no more columns than rows."""
    if X.shape[1] <= X.shape[0]:
        return _dense(X)
    values, vectors = np.linalg.eigh(_dense(X @ X.T))
    return vectors * np.sqrt(np.maximum(values, 0))


def _sample(tasks: Tasks, narrow: bool, rng: np.random.Generator) -> Bools:
    """Rows for the evidence: all if they are affordable, else some rows of some tasks."""
    sizes, p = np.diff(tasks.offsets), tasks.X.shape[1] + 1
    budget = _ROUND_BUDGET / tasks.n_outputs
    rows = int(min(max(budget / p**2, budget ** (1 / 3)), _MAX_SAMPLE_ROWS / tasks.n_outputs**0.5))
    rows = rows if narrow else min(rows, _MAX_WIDE_ROWS)
    # Many tasks tell more about S than many rows of a few.
    cap = max(rows // min(len(tasks), 200), 20) if sizes.sum() > rows else rows
    taken = np.minimum(sizes, cap if narrow else min(cap, _MAX_WIDE_TASK_ROWS))
    order = rng.permutation(np.flatnonzero(taken))
    cost = np.maximum(taken[order], (p - tasks.n_nonlinear) // 2 if narrow else 0)
    taken[order[1:][np.cumsum(cost)[1:] > rows]] = 0
    shuffled = np.lexsort((rng.random(len(tasks.y)), tasks.row_task))
    rank = np.empty(len(tasks.y), np.int64)
    rank[shuffled] = np.arange(len(tasks.y)) - tasks.offsets[tasks.row_task]
    return rank < taken[tasks.row_task]


def _batches(
    tasks: Tasks, U: Floats, X: Floats, narrow: bool, targets: Floats
) -> list[PaddedTasks]:
    """Pad tasks of similar size together. A wide task is rewritten in the span of its own rows."""
    sizes = np.diff(tasks.offsets)
    if not narrow:
        spans = np.zeros((len(X), min(sizes.max(), X.shape[1])))
        for t in np.flatnonzero(sizes).tolist():
            span = _row_span(X[tasks.rows(t)])
            spans[tasks.rows(t), : span.shape[1]] = span
        X = spans
    Z = np.hstack([np.ones((len(X), 1)), X])
    level = np.ceil(np.log(np.maximum(sizes, 1)) / np.log(1.3))
    batches = []
    for value in np.unique(level[sizes > 0]):
        members = np.flatnonzero((level == value) & (sizes > 0))
        slot = np.arange(sizes[members].max())
        real = slot < sizes[members, None]
        rows = np.where(real, tasks.offsets[members, None] + slot, 0)
        batches.append(PaddedTasks(*(A[rows] * real[:, :, None] for A in (U, Z, targets))))
    return batches
