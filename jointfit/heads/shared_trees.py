"""A head of deep trees whose splits all tasks share, with each task's own values in the nodes."""

from collections.abc import Iterator
from dataclasses import dataclass, replace
from typing import Self

import numpy as np
from scipy import sparse

from jointfit.data.frame import Frame, dense_columns
from jointfit.data.hashes import frame_hashes
from jointfit.heads.base import Head
from jointfit.types import Array, Floats, Ints, Matrix


@dataclass(frozen=True, eq=False)
class SharedTrees(Head):
    """A score is the mean over the trees of the task's value in the row's leaf.

    Attributes:
        columns: the encoded columns that the trees split on.
        roots: (trees,) nodes.
        feature, threshold: (nodes,) a place in `columns`, or -1 in a leaf; and up to which number
            a row goes to the first child.
        children: (nodes, 2).
        values: (tasks, nodes, outputs).
    """

    kind = "shared_trees"
    explains = True

    columns: Ints
    roots: Ints
    feature: Array
    threshold: Floats
    children: Array
    values: Array

    @property
    def row_cells(self) -> int:
        return len(self.columns) + 2 * len(self.roots) * self.values.shape[2]

    def scores(self, X: Matrix, task: int) -> Floats:
        return self.score_rows(X, task)

    def score_rows(self, X: Matrix, task: int | Ints) -> Floats:
        if isinstance(task, int):
            return self.values[task, self.leaves(X)].mean(axis=1, dtype=np.float64)
        first, row = distinct_rows(X)
        return self.values[task[:, None], self.leaves(X[first])[row]].mean(axis=1, dtype=np.float64)

    def leaves(self, X: Matrix) -> Ints:
        """(n, trees) the node in which each row ends."""
        reached = np.tile(self.roots, X.shape[0])
        for walker, _, child in self._steps(X):
            reached[walker] = child
        return reached.reshape(-1, len(self.roots))

    def contributions(self, X: Matrix, task: Ints, mix: Floats) -> tuple[Matrix, Floats]:
        """Each split on a row's way gives its column the change in value that it makes."""
        n_trees, terms = len(self.roots), sparse.csr_array(X.shape)
        for walker, node, child in self._steps(X):
            row = walker // n_trees
            change = self.values[task[row], child].astype(np.float64) - self.values[task[row], node]
            cells = row, self.columns[self.feature[node]]
            terms += sparse.csr_array(((change * mix[row]).sum(axis=1) / n_trees, cells), X.shape)
        at_roots = self.values[task[:, None], self.roots].mean(axis=1, dtype=np.float64)
        return terms, (at_roots * mix).sum(axis=1)

    def take_tasks(self, order: Ints) -> Self:
        return replace(self, values=self.values[order])

    def _steps(self, X: Matrix) -> Iterator[tuple[Ints, Ints, Ints]]:
        """Level by level: the flat places in (n, trees) that go on, their nodes, and the next."""
        # The trees were grown in single precision.
        cells = dense_columns(X, self.columns).astype(np.float32).ravel()
        node = np.tile(self.roots, X.shape[0])
        walker, width = np.arange(len(node)), len(self.columns)
        while (going := self.feature[node] >= 0).any():
            walker, node = walker[going], node[going]
            value = cells[walker // len(self.roots) * width + self.feature[node]]
            child = self.children.ravel()[2 * node + (value > self.threshold[node])]
            yield walker, node, child
            node = child


def distinct_rows(X: Matrix) -> tuple[Ints, Ints]:
    """The first of each set of rows that trees cannot tell apart, and each row's set."""
    hashes = frame_hashes(Frame(X.astype(np.float32).astype(np.float64)))
    return np.unique(hashes, return_index=True, return_inverse=True)[1:]
