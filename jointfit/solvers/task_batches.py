"""Tasks of similar size, padded to one height, so that their small matrices multiply at once."""

from collections.abc import Sequence
from dataclasses import dataclass, replace
from functools import cached_property

import numpy as np
from scipy import sparse

from jointfit.targets.losses.data_fit import DataFit
from jointfit.types import Floats, Ints, Matrix

#: Rows of padding that cost about as much as one more batch does in calls.
_FREE_ROWS = 200
#: A batch has no more rows than this, unless one task has, which bounds its temporary arrays.
_MOST_ROWS = 1 << 14


class TaskBatches:
    """An order of the rows, batch after batch and task after task. Empty tasks are left out.

    Attributes:
        members: each batch's tasks.
        heights: each batch's rows for a task, padding included.
        source, real: for each padded row, the row that it holds, and whether it holds one.
    """

    def __init__(self, offsets: Ints) -> None:
        sizes = np.diff(offsets)
        left = np.argsort(-sizes, kind="stable")[: np.count_nonzero(sizes)]
        self.members: list[Ints] = []
        while len(left):
            height = sizes[left[0]]
            next_sizes = sizes[left[: max(_MOST_ROWS // height, 1)]]
            count = np.count_nonzero(np.cumsum(height - 1.1 * next_sizes) <= _FREE_ROWS)
            self.members.append(left[:count])
            left = left[count:]
        self.heights = [int(sizes[tasks[0]]) for tasks in self.members]
        self.tasks = np.concatenate([left, *self.members])
        heights = np.repeat(self.heights, [len(tasks) for tasks in self.members]).astype(np.int64)
        self.row_task = np.repeat(self.tasks, heights)
        slot = np.arange(heights.sum()) - np.repeat(np.cumsum(heights) - heights, heights)
        self.real = slot < sizes[self.row_task]
        self.source = offsets[self.row_task] + slot * self.real

    def pad(self, X: Matrix) -> Matrix:
        """The rows of X in this order, with zeros for padding."""
        padded = X[self.source]
        if sparse.issparse(padded):
            padded.data *= np.repeat(self.real, np.diff(padded.indptr))
            padded.eliminate_zeros()
        else:
            padded[~self.real] = 0
        return padded

    def pad_labels(self, data: DataFit) -> DataFit:
        weights = np.ones(len(data.target)) if data.weights is None else data.weights
        base = None if data.base is None else data.base[self.source]
        return replace(data, target=data.target[self.source], weights=self.pad(weights), base=base)

    def split(self, rows: Floats) -> list[Floats]:
        """Views of (padded rows, columns) as one (tasks, height, columns) array a batch."""
        return split_blocks(rows, list(zip(map(len, self.members), self.heights, strict=True)))


def split_blocks(rows: Floats, shapes: Sequence[tuple[int, ...]]) -> list[Floats]:
    """Views of consecutive rows as (tasks, rows a task, columns), for each such pair in turn."""
    views, start = [], 0
    for count, height in shapes:
        views.append(rows[start : start + count * height].reshape(count, height, rows.shape[1]))
        start += count * height
    return views


@dataclass(frozen=True, eq=False)
class BlockDiagonal:
    """A matrix with a block for each task, given as one (tasks, height, width) array a batch."""

    blocks: Sequence[Floats]

    @cached_property
    def _shapes(self) -> tuple[list[tuple[int, int]], list[tuple[int, int]]]:
        return [(len(A), A.shape[1]) for A in self.blocks], [
            (len(A), A.shape[2]) for A in self.blocks
        ]

    @cached_property
    def shape(self) -> tuple[int, ...]:
        return tuple(sum(count * size for count, size in side) for side in self._shapes)

    def split(self, theta: Floats) -> list[Floats]:
        """Views of parameters as one (tasks, width, outputs) array a batch."""
        return split_blocks(theta, self._shapes[1])

    def forward(self, theta: Floats) -> Floats:
        scores = np.empty((self.shape[0], theta.shape[1]))
        pieces = self.blocks, self.split(theta), split_blocks(scores, self._shapes[0])
        for A, given, found in zip(*pieces, strict=True):
            np.matmul(A, given, out=found)
        return scores

    def adjoint(self, residual: Floats) -> Floats:
        theta = np.empty((self.shape[1], residual.shape[1]))
        pieces = self.blocks, split_blocks(residual, self._shapes[0]), self.split(theta)
        for A, given, found in zip(*pieces, strict=True):
            np.matmul(A.mT, given, out=found)
        return theta
