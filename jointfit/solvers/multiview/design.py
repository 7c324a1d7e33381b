"""The rows of all tasks and views as one sparse matrix, so that no solver loops over tasks."""

from collections.abc import Sequence

import numpy as np
from scipy import sparse

from jointfit.types import Floats, Ints, Matrix


class ViewDesign:
    """Maps weights (tasks, features, outputs) to each view's scores (views, rows, outputs).

    Attributes:
        views: the columns of each view. They are disjoint.
        view_of: (features,) each column's view.
        matrix: (views × rows, tasks × features); a row's cells in one view, in its task's columns.
        held: (views, tasks) whether a task has anything but zeros in a view.
    """

    def __init__(self, X: Matrix, row_task: Ints, n_tasks: int, views: Sequence[Ints]) -> None:
        self.views, self.row_task, self.n_tasks = views, row_task, n_tasks
        self.n_rows, self.n_features = X.shape
        self.view_of = view_of = np.zeros(self.n_features, np.int64)
        for v, columns in enumerate(views):
            view_of[columns] = v
        cells = sparse.coo_array(X, copy=True)
        cells.eliminate_zeros()
        view, task = view_of[cells.col], row_task[cells.row]
        self.matrix = sparse.csr_array(
            (cells.data, (view * self.n_rows + cells.row, task * self.n_features + cells.col)),
            shape=(len(views) * self.n_rows, n_tasks * self.n_features),
        )
        self.held = np.zeros((len(views), n_tasks), bool)
        self.held[view, task] = True

    @property
    def n_views(self) -> Ints:
        """(tasks,) how many views each holds, counting a task of all zeros as holding one."""
        return np.maximum(self.held.sum(axis=0), 1)

    def forward(self, U: Floats) -> Floats:
        scores = self.matrix @ U.reshape(-1, U.shape[2])
        return scores.reshape(len(self.views), self.n_rows, U.shape[2])

    def adjoint(self, scores: Floats) -> Floats:
        U = self.matrix.T @ scores.reshape(-1, scores.shape[2])
        return U.reshape(self.n_tasks, self.n_features, scores.shape[2])

    def by_task(self, values: Floats) -> sparse.csr_array:
        """(tasks, rows) with each row's value in its task's row."""
        places = self.row_task, np.arange(self.n_rows)
        return sparse.csr_array((values, places), shape=(self.n_tasks, self.n_rows))

    def blocks(self) -> list[tuple[Ints, ...]]:
        """For each view that is held, the index of its holders' weights in it."""
        pairs = zip(self.held, self.views, strict=True)
        return [np.ix_(np.flatnonzero(held), columns) for held, columns in pairs if held.any()]
