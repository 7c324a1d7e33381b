"""Each task's linear scores under any loss and a ridge penalty, along a path of penalties.

Tasks that are small on either side are rewritten once in their principal axes. A diagonal then
inverts the squared loss's Hessian for every penalty, and nearly inverts any other's. Larger ones
stay as they are, and nothing is formed that is larger than their data.
"""

from abc import ABC, abstractmethod
from collections.abc import Sequence

import numpy as np
from scipy import sparse

from jointfit.solvers.matrices import SideBySide, as_dense, n_stored, own_columns, principal_axes
from jointfit.solvers.newton import LinearMap, LinearScores, Problems, minimise
from jointfit.solvers.task_batches import BlockDiagonal, TaskBatches
from jointfit.targets.losses.base import Derivatives
from jointfit.targets.losses.data_fit import DataFit
from jointfit.types import Array, Floats, Ints, Matrix

#: The order of eigenproblem past which conjugate gradients alone are quicker.
LARGEST_ROTATED = 200
#: How many times its stored values a sparse matrix may take as dense blocks.
_MOST_FILL = 20


class RidgePath(ABC):
    """Minimises loss + ridge·‖w‖² + a penalty on the intercept, starting from the last solution.

    Attributes:
        position: where each weight belongs among all tasks' columns laid end to end. A column
            that none of a task's rows use may have no weight.
    """

    position: Ints
    _design: LinearScores
    _problems: Problems
    #: The parameters that are intercepts.
    _intercepts: Ints
    _theta: Floats | None = None

    @staticmethod
    def of(blocks: Sequence[Matrix], offsets: Ints, weights: Floats | None) -> "RidgePath":
        """`blocks` is one matrix of all the rows, or one for each task."""
        X, sizes = blocks[0], np.diff(offsets)
        T, d = len(sizes), X.shape[1]
        if len(blocks) == 1 and (T == 1 or not sparse.issparse(X)):
            A, position, ends = X, np.arange(T * d), d * np.arange(T + 1)
            # Tasks with the same rows share their axes, and the cost of finding them.
            largest = LARGEST_ROTATED * (T ** (1 / 3) if _are_alike(X, sizes) else 1)
            if _is_small(sizes, np.diff(ends), X, largest):
                return _Rotated(as_dense(X), position, ends, offsets, weights)
            if T == 1:
                return _Unrotated(X, position, ends, offsets)
        A, position = own_columns(blocks, np.repeat(np.arange(T), sizes), len(blocks) == 1)
        widths = np.resize([block.shape[1] for block in blocks], T)
        ends = np.searchsorted(position, np.append(0, np.cumsum(widths)))
        if _is_small(sizes, np.diff(ends), A):
            return _Rotated(A, position, ends, offsets, weights)
        return _Unrotated(A, position, ends, offsets)

    def solve(
        self, data: DataFit, ridge: float, intercept_ridge: Floats, tol: float
    ) -> tuple[Floats, Floats, bool]:
        """The weights at `position`, (tasks, outputs) intercepts, and whether they converged.

        `data` has been through `arrange`, and `intercept_ridge` has a value for each task.
        """
        task = self._problems.of_parameter
        penalty = np.full((len(task), 1), ridge)
        penalty[self._intercepts, 0] = intercept_ridge[task[self._intercepts]]
        if self._theta is None:
            self._theta = np.zeros((len(task), data.target.shape[1]))
        intercepts = np.zeros((self._problems.count, data.target.shape[1]))
        if not len(data.target):
            return np.zeros((len(self.position), intercepts.shape[1])), intercepts, True

        def preconditioner(slope: Derivatives) -> LinearMap:
            solve = self._inverse(slope.diagonal(), 2 * penalty)
            return solve if slope.coupling is None else self._shift_free(solve, slope)

        self._theta, converged = minimise(
            data, self._design, penalty, preconditioner, self._theta, tol, self._problems
        )
        intercepts[task[self._intercepts]] = self._theta[self._intercepts]
        return self._weights(self._theta), intercepts, converged

    def arrange(self, data: DataFit) -> DataFit:
        """`data`, with its rows in the order that `solve` takes."""
        return data

    def _shift_free(self, solve: LinearMap, slope: Derivatives) -> LinearMap:
        """The softmax ignores what is added to all of a task's classes, so its best is zero."""
        has = np.zeros((self._problems.count, slope.curvature.shape[1]))
        rows, classes = np.nonzero(slope.curvature)
        has[self._problems.of_row[rows], classes] = 1
        share = (has / np.maximum(has.sum(axis=1, keepdims=True), 1))[self._problems.of_parameter]
        has = has[self._problems.of_parameter]

        def shift_free(force: Floats) -> Floats:
            solved = solve(force)
            solved -= np.einsum("jk,jk->j", solved, share)[:, None] * has
            return solved

        return shift_free

    @abstractmethod
    def _inverse(self, curvature: Floats, prior: Floats) -> LinearMap:
        """Roughly that of the Hessian, given its diagonals in the rows and of the penalty."""

    @abstractmethod
    def _weights(self, theta: Floats) -> Floats: ...


def _is_small(heights: Array, widths: Array, X: Matrix, largest: float = LARGEST_ROTATED) -> bool:
    narrow = np.minimum(heights, widths).max() <= largest
    return bool(narrow and 0 < heights @ widths <= _MOST_FILL * n_stored(X) + 10_000)


def _are_alike(X: Matrix, sizes: Ints) -> bool:
    """Whether there are several tasks of these sizes in the dense X, all with the same rows."""
    if len(sizes) < 2 or np.ptp(sizes) or not X.size or (X[0] != X[sizes[0]]).any():
        return False
    return bool((X.reshape(len(sizes), -1) == X[: sizes[0]].ravel()).all())


class _Unrotated(RidgePath):
    """Task t has the columns `ends[t]:ends[t + 1]` of A."""

    def __init__(self, A: Matrix, position: Ints, ends: Ints, offsets: Ints) -> None:
        n, T = A.shape[0], len(ends) - 1
        row_task = np.repeat(np.arange(T), np.diff(offsets))
        ones = sparse.csr_array((np.ones(n), row_task, np.arange(n + 1)), shape=(n, T))
        task = np.append(np.repeat(np.arange(T), np.diff(ends)), np.arange(T))
        self._design = self._columns = SideBySide([A, ones])
        self.position, self._problems = position, Problems(T, row_task, task)
        self._intercepts = A.shape[1] + np.arange(T)

    def _inverse(self, curvature: Floats, prior: Floats) -> LinearMap:
        # Halfway to Jacobi: the full diagonal would scatter the penalty's cluster of eigenvalues,
        # which is what makes wide problems quick.
        diagonal = np.sqrt((self._columns.gram_diagonal(curvature) + prior) * prior.max())
        return lambda force: force / diagonal

    def _weights(self, theta: Floats) -> Floats:
        return theta[: len(self.position)]


class _Rotated(RidgePath):
    """A task's parameters are its intercept, then its weights along its axes.

    X is dense, or else task t has the columns `ends[t]:ends[t + 1]` of it.
    """

    def __init__(
        self, X: Matrix, position: Ints, ends: Ints, offsets: Ints, weights: Floats | None
    ) -> None:
        batches = self._batches = TaskBatches(offsets)
        self._row_weights = batches.pad(np.ones(X.shape[0]) if weights is None else weights)
        blocks, axes, places, moments, start = [], [], [], [], 0
        for tasks, w in zip(
            batches.members, batches.split(self._row_weights[:, None]), strict=True
        ):
            rows = X[batches.source[start : (start := start + w.size)]]
            width = np.diff(ends)[tasks]
            if sparse.issparse(rows):
                own = rows.indices - np.repeat(ends[tasks], np.diff(rows.indptr[:: w.shape[1]]))
                rows = sparse.csr_array((rows.data, own, rows.indptr), (w.size, width.max()))
            rows = as_dense(rows).reshape(*w.shape[:2], width.max())
            weighted = rows * np.sqrt(w)
            alike = (weighted == weighted[0]).all()
            own = principal_axes(weighted[:1] if alike else weighted)
            axes.append(np.broadcast_to(own, (len(rows), *own.shape[1:])))
            blocks.append(A := np.concatenate([np.ones_like(w), rows @ axes[-1]], axis=2))
            moments.append(np.stack([w.mT @ A, w.mT @ (A * A)]).reshape(2, -1, 1))
            slot = np.arange(width.max())
            places.append(np.where(slot < width[:, None], ends[tasks, None] + slot, -1).ravel())
        self._design, self._axes = BlockDiagonal(blocks), BlockDiagonal(axes)
        self._sums, self._squares = np.concatenate(moments, axis=1)

        counts = [len(tasks) for tasks in batches.members]
        self._widths = np.repeat([A.shape[2] for A in blocks], counts)
        self._intercepts = np.cumsum(self._widths) - self._widths
        self._first_rows = np.flatnonzero(np.diff(batches.row_task, prepend=-1))
        task = np.repeat(batches.tasks, self._widths)
        self._problems = Problems(len(ends) - 1, batches.row_task, task)
        place = np.concatenate(places)
        self._order = np.argsort(place)[np.count_nonzero(place < 0) :]
        self.position = position[place[self._order]]

    def arrange(self, data: DataFit) -> DataFit:
        return self._batches.pad_labels(data)

    def _inverse(self, curvature: Floats, prior: Floats) -> LinearMap:
        """Exact if curvature is even within a task: only the intercept then meets the axes."""
        at, widths = self._intercepts, self._widths
        even = np.repeat(np.add.reduceat(curvature, self._first_rows) / self._sums[at], widths, 0)
        diagonal, cross = even * self._squares + prior, even * self._sums
        cross[at] = 0
        ratio = cross / diagonal
        left = np.maximum(diagonal[at] - np.add.reduceat(cross * ratio, at), 1e-13 * diagonal[at])

        def solve(force: Floats) -> Floats:
            intercepts = (force[at] - np.add.reduceat(ratio * force, at)) / left
            solved = force / diagonal - ratio * np.repeat(intercepts, widths, axis=0)
            solved[at] = intercepts
            return solved

        return solve

    def _weights(self, theta: Floats) -> Floats:
        return self._axes.forward(np.delete(theta, self._intercepts, axis=0))[self._order]
