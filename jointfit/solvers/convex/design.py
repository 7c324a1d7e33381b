"""All tasks' rows as one linear map, from their parameters to their scores."""

from collections.abc import Callable, Iterable, Iterator
from itertools import chain
from typing import cast

import numpy as np
from scipy import sparse

from jointfit.solvers.convex.batches import DenseBatch, DesignBatch, SparseBatch
from jointfit.types import Floats, Ints, Matrix

#: A batch of this many cells stays in the processor's cache between two products.
_BATCH_CELLS = 1 << 18
#: Padding of this many cells costs as much as the calls for one more batch.
_CALL_CELLS = 1 << 15


class Design:
    """Tasks in batches, which must come in order of size.

    Parameters θ are (places, slots): each task's weights, followed by its intercept if there are
    any. Scores are (padded rows, slots).

    Attributes:
        dense: whether every task has a place for every feature.
        heights: each task's number of padded rows.
        intercept_at: the place in θ of each task's intercept; empty without intercepts.
    """

    def __init__(self, X: Matrix, starts: Ints, sizes: Ints, intercept: bool) -> None:
        is_sparse = sparse.issparse(X)
        row_cells = X.nnz / max(X.shape[0], 1) if is_sparse else X.shape[1]
        self.n_features = X.shape[1]
        self.intercept, self.dense = intercept, not is_sparse
        self.batches: list[DesignBatch] = []
        self._tasks = list(_cut(sizes, row_cells + 1))
        sources = []
        for tasks in self._tasks:
            place = np.arange(max(sizes[tasks.stop - 1], 1))
            source = np.where(place < sizes[tasks, None], starts[tasks, None] + place, -1)
            self.batches.append((SparseBatch if is_sparse else DenseBatch)(X, source, intercept))
            sources.append(source.ravel())
        self._source = np.concatenate(sources)
        counts = [batch.n_tasks for batch in self.batches]
        self.heights = np.repeat([batch.height for batch in self.batches], counts)
        ends = np.cumsum(np.repeat([batch.width for batch in self.batches], counts))
        self.intercept_at = ends - 1 if intercept else ends[:0]
        self.n_places = int(ends[-1])
        self._rows = _slices(batch.n_tasks * batch.height for batch in self.batches)
        self._places = _slices(batch.n_tasks * batch.width for batch in self.batches)

    def pad(self, values: Floats) -> Floats:
        """(rows, k) → (padded rows, k), with zeros in the padding."""
        return np.concatenate([values, np.zeros((1, values.shape[1]))]).take(self._source, axis=0)

    def split_rows(self, scores: Floats) -> list[Floats]:
        """Each batch's (tasks, height, slots) view."""
        return self._split(scores, self._rows)

    def split(self, theta: Floats) -> list[Floats]:
        """Each batch's (tasks, width, slots) view."""
        return self._split(theta, self._places)

    def _split(self, whole: Floats, parts: list[slice]) -> list[Floats]:
        pairs = zip(self.batches, parts, strict=True)
        return [whole[part].reshape(batch.n_tasks, -1, whole.shape[1]) for batch, part in pairs]

    def forward(self, theta: Floats) -> Floats:
        return joined(
            (batch.forward for batch in self.batches), self.split(theta), len(self._source)
        )

    def adjoint(self, residual: Floats) -> Floats:
        return joined(
            (batch.adjoint for batch in self.batches), self.split_rows(residual), self.n_places
        )

    def gather(self, W: Floats) -> Floats:
        """θ with zero intercepts, from W of shape (tasks, slots, features)."""
        W = W.reshape(len(self.heights), -1, self.n_features)
        theta = np.zeros((self.n_places, W.shape[1]))
        if self.dense:
            theta.reshape(len(W), -1, W.shape[1])[:, : self.n_features] = W.mT
            return theta
        for batch, tasks, part in zip(self.batches, self._tasks, self.split(theta), strict=True):
            cast(SparseBatch, batch).gather(W[tasks], part)
        return theta

    def scatter(self, theta: Floats, W: Floats) -> Floats:
        """Overwrite the weights of the contiguous W that θ holds, and return W."""
        view = W.reshape(len(self.heights), -1, self.n_features)
        if self.dense:
            view[:] = theta.reshape(len(view), -1, view.shape[1])[:, : self.n_features].mT
            return W
        for batch, tasks, part in zip(self.batches, self._tasks, self.split(theta), strict=True):
            cast(SparseBatch, batch).scatter(part, view[tasks])
        return W


def joined(maps: Iterable[Callable[[Floats], Floats]], parts: list[Floats], size: int) -> Floats:
    """Apply each batch's map to its part, and stack the results, which have `size` rows in all."""
    mapped = (f(part) for f, part in zip(maps, parts, strict=True))
    first = next(mapped)
    slots = first.shape[2]
    if len(parts) == 1:
        return first.reshape(-1, slots)
    # Each result is copied while it is still in the cache, and its memory then serves the next.
    whole, end = np.empty((size, slots)), 0
    for result in chain([first], mapped):
        start, end = end, end + result.size // slots
        whole[start:end] = result.reshape(-1, slots)
    return whole


def _cut(sizes: Ints, row_cells: float) -> Iterator[slice]:
    """Runs of tasks that waste little when padded to their largest."""
    start = 0
    while start < len(sizes):
        most = max(1, int(_BATCH_CELLS / (max(sizes[start], 1) * row_cells)))
        run = sizes[start : start + most]
        padding = run * np.arange(1, len(run) + 1) - np.cumsum(run)
        stop = start + int(np.searchsorted(padding * row_cells, _CALL_CELLS, side="right"))
        yield slice(start, stop)
        start = stop


def _slices(lengths: Iterable[int]) -> list[slice]:
    ends = np.cumsum(list(lengths)).tolist()
    return [slice(start, end) for start, end in zip([0, *ends], ends, strict=False)]
