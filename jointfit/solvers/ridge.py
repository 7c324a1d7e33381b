"""Ridge, logistic and softmax regression by Newton's method, for many problems at once.

Independent problems sit on the diagonal of one matrix and take their conjugate-gradient steps
together, each with its own step lengths. So there is no loop over tasks, and nothing is formed
that is larger than the data.
"""

from collections.abc import Sequence
from dataclasses import dataclass
from functools import cached_property
from typing import Literal, TypeAlias

import numpy as np
from scipy import sparse
from scipy.special import expit, logsumexp, softmax

from jointfit.data.tasks import Tasks
from jointfit.types import Array, Floats, Ints, Matrix

Loss: TypeAlias = Literal["squared", "logistic"]

_MAX_NEWTON_STEPS = 50
_MAX_CG_STEPS = 500
_MAX_HALVINGS = 30


@dataclass(frozen=True, eq=False)
class Design:
    """A matrix given as parts side by side, and the problem that each row and column is in."""

    parts: Sequence[Matrix]
    row_problem: Ints
    column_problem: Ints

    @classmethod
    def single(cls, parts: Sequence[Matrix]) -> "Design":
        rows, columns = parts[0].shape[0], sum(part.shape[1] for part in parts)
        return cls(parts, np.zeros(rows, np.int64), np.zeros(columns, np.int64))

    @cached_property
    def _cuts(self) -> Ints:
        return np.cumsum([part.shape[1] for part in self.parts])[:-1]

    @cached_property
    def _transposed(self) -> list[Matrix]:
        return [part.T for part in self.parts]

    @cached_property
    def _squared(self) -> list[Matrix]:
        return [(part * part).T for part in self.parts]

    def split(self, theta: Floats) -> list[Floats]:
        """The rows of `theta` that belong to each part."""
        return np.split(theta, self._cuts)

    def dot(self, theta: Floats) -> Floats:
        return np.add.reduce([A @ x for A, x in zip(self.parts, self.split(theta), strict=True)])

    def transposed_dot(self, rows: Floats) -> Floats:
        return np.vstack([At @ rows for At in self._transposed])

    def gram_diagonal(self, weights: Floats) -> Floats:
        return np.vstack([At @ weights for At in self._squared])


def block_diagonal(blocks: Sequence[Matrix], row_task: Ints, shared: bool) -> tuple[Matrix, Ints]:
    """Give every task its own copy of the columns that its rows use.

    Returns the sparse matrix and, for each of its columns, the position in all tasks' columns
    laid end to end.
    """
    if not shared:
        A = sparse.block_diag([sparse.csr_array(X) for X in blocks], format="csr")
        position = A.indices
    else:
        A = sparse.csr_array(blocks[0])
        position = A.indices + np.repeat(row_task * A.shape[1], np.diff(A.indptr))
    used, indices = np.unique(position, return_inverse=True)
    return sparse.csr_array((A.data, indices, A.indptr), shape=(A.shape[0], len(used))), used


def targets_for(tasks: Tasks, loss: Loss) -> Floats:
    """(n, outputs) what the scores are fitted to. Under the squared loss classes are ±1."""
    if not tasks.n_classes:
        return tasks.y[:, None]
    shares = tasks.class_shares()[:, -tasks.n_outputs :]
    return shares if loss == "logistic" else 2 * shares - 1


def constant_scores(targets: Floats, loss: Loss) -> Floats:
    """(outputs,) the best scores that ignore the features, kept finite for an absent class."""
    if loss == "squared":
        return targets.sum(axis=0) / max(len(targets), 1)
    counts = targets.sum(axis=0) + 0.5
    if len(counts) == 1:
        return np.log(counts / (len(targets) + 1 - counts))
    return np.log(counts) - np.log(counts).mean()


def solve_ridge(
    design: Design,
    targets: Floats,
    loss: Loss,
    penalty: Floats,
    offset: Floats,
    start: Floats | None = None,
    tol: float = 1e-8,
) -> tuple[Floats, bool]:
    """Minimise Σᵢ L(targetsᵢ, offsetᵢ + Aᵢθ) + Σⱼ penaltyⱼ‖θⱼ‖² over θ, (columns, outputs).

    L is (y − ŷ)², the logistic loss for one output, or the softmax loss for more. An offset of
    -inf takes an output out of that row's loss. A problem stops once Newton's step would lower
    its objective by less than the share `tol`. Returns θ and whether every problem got there.
    """
    newton = _Newton(design, targets, loss, penalty[:, None], offset)
    theta = np.zeros((len(penalty), targets.shape[1])) if start is None else start
    linear = design.dot(theta)
    value = newton.objective(theta, linear)
    for _ in range(_MAX_NEWTON_STEPS):
        step, decrease = newton.direction(theta, linear, tol * value)
        moved = design.dot(step)
        length = np.ones(len(value))
        for _ in range(_MAX_HALVINGS):
            new_theta = theta + length[design.column_problem, None] * step
            new_linear = linear + length[design.row_problem, None] * moved
            new_value = newton.objective(new_theta, new_linear)
            too_long = new_value > value * (1 + 1e-12) - 0.1 * length * decrease
            if not too_long.any():
                break
            length[too_long] /= 2
        theta, linear, value = new_theta, new_linear, new_value
        if (decrease <= tol * value).all():
            return theta, True
    return theta, False


class _Newton:
    def __init__(
        self, design: Design, targets: Floats, loss: Loss, penalty: Floats, offset: Floats
    ) -> None:
        self.design, self.targets, self.penalty, self.offset = design, targets, penalty, offset
        self.squared = loss == "squared"
        self.softmax = not self.squared and targets.shape[1] > 1
        self.present = np.isfinite(offset)
        self.n_problems = int(design.column_problem.max()) + 1

    def _inner(self, a: Floats, b: Floats) -> Array:
        """⟨a, b⟩ within each problem."""
        if self.n_problems == 1:
            return np.array([np.vdot(a, b)])
        products = np.einsum("jk,jk->j", a, b)
        return np.bincount(self.design.column_problem, products, self.n_problems)

    def objective(self, theta: Floats, linear: Floats) -> Array:
        scores = linear + self.offset
        finite = np.where(self.present, scores, 0)
        if self.squared:
            rows = (self.present * (finite - self.targets) ** 2).sum(axis=1)
        else:
            total = logsumexp(scores, axis=1) if self.softmax else np.logaddexp(0, scores[:, 0])
            rows = total - (finite * self.targets).sum(axis=1)
        losses = np.bincount(self.design.row_problem, rows, self.n_problems)
        return losses + self._inner(theta, self.penalty * theta)

    def direction(self, theta: Floats, linear: Floats, enough: Floats) -> tuple[Floats, Floats]:
        """Newton's step by preconditioned conjugate gradients, and the decrease it predicts."""
        design, scores = self.design, linear + self.offset
        if self.squared:
            slope = 2 * np.where(self.present, scores - self.targets, 0)
            curvature = p = np.broadcast_to(2.0 * self.present, scores.shape)
        else:
            p = softmax(scores, axis=1) if self.softmax else expit(scores)
            slope, curvature = p - self.targets, p * (1 - p)

        def hessian_dot(v: Floats) -> Floats:
            u = design.dot(v)
            u = p * (u - (p * u).sum(axis=1, keepdims=True)) if self.softmax else curvature * u
            return design.transposed_dot(u) + 2 * self.penalty * v

        # Halfway to Jacobi: the full diagonal would scatter the penalty's cluster of eigenvalues,
        # which is what makes wide problems quick.
        diagonal = np.sqrt((design.gram_diagonal(curvature) + 2 * self.penalty) * self.penalty)
        residual = -design.transposed_dot(slope) - 2 * self.penalty * theta
        step, search = np.zeros_like(theta), residual / diagonal
        size = self._inner(residual, search)
        goal, decrease = size * (1e-4 if self.squared else 1e-2), np.zeros_like(size)
        active = size > 0
        for _ in range(_MAX_CG_STEPS):
            bent = hessian_dot(search)
            bend = self._inner(search, bent)
            active &= bend > 0
            length = np.divide(size, bend, out=np.zeros_like(size), where=active)
            along = self._spread(length)
            step += along * search
            residual -= along * bent
            gained = length * size / 2
            decrease += gained
            scaled = residual / diagonal
            new_size = self._inner(residual, scaled)
            active &= (new_size > goal) & (gained > 1e-3 * enough)
            if not active.any():
                break
            keep = np.divide(new_size, size, out=np.zeros_like(size), where=active)
            search, size = scaled + self._spread(keep) * search, new_size
        return step, decrease

    def _spread(self, values: Floats) -> Floats:
        """One value a problem, as one a column."""
        return values if self.n_problems == 1 else values[self.design.column_problem, None]
