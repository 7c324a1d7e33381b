"""Linear scores under any loss and a ridge penalty, for many problems at once.

Independent problems sit on the diagonal of one matrix, and nothing is formed that is larger than
the data.
"""

from collections.abc import Sequence
from dataclasses import dataclass
from functools import cached_property

import numpy as np
from scipy import sparse

from jointfit.losses.base import Slope
from jointfit.losses.data_fit import DataFit
from jointfit.solvers.newton import ONE_PROBLEM, LinearMap, Problems, minimise
from jointfit.types import Floats, Ints, Matrix


@dataclass(frozen=True, eq=False)
class SideBySide:
    """A matrix given as dense or sparse parts, side by side."""

    parts: Sequence[Matrix]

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

    def forward(self, theta: Floats) -> Floats:
        return np.add.reduce([A @ x for A, x in zip(self.parts, self.split(theta), strict=True)])

    def adjoint(self, residual: Floats) -> Floats:
        return np.vstack([At @ residual for At in self._transposed])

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


def solve_ridge(
    design: SideBySide,
    loss: DataFit,
    penalty: Floats,
    start: Floats | None,
    tol: float,
    problems: Problems = ONE_PROBLEM,
) -> tuple[Floats, bool]:
    """`minimise`, with one penalty for each of the design's columns."""
    column = penalty[:, None]

    def preconditioner(slope: Slope) -> LinearMap:
        # Halfway to Jacobi: the full diagonal would scatter the penalty's cluster of eigenvalues,
        # which is what makes wide problems quick.
        diagonal = np.sqrt((design.gram_diagonal(slope.diagonal()) + 2 * column) * column)
        return lambda force: force / diagonal

    start = np.zeros((len(penalty), loss.target.shape[1])) if start is None else start
    return minimise(loss, design, column, preconditioner, start, tol, problems)
