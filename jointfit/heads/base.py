"""What every part of a stored model can do: turn into JSON and arrays, and back."""

from abc import ABC, abstractmethod
from collections.abc import Callable
from typing import ClassVar

import numpy as np
from scipy import sparse

from jointfit.data.tasks import UNSEEN, Tasks, groups_of
from jointfit.heads.level_weights import LevelWeights
from jointfit.stage import Stage
from jointfit.types import Floats, Ints, Matrix


def by_task(compute: Callable[[Matrix, int], Floats], X: Matrix, row_task: Ints) -> Floats:
    """`compute(rows, task)` for each task's rows, put back in the order of X."""
    if not (groups := groups_of(row_task)):
        return compute(X, 0)
    results = np.concatenate([compute(X[rows], int(row_task[rows[0]])) for rows in groups])
    return results[np.argsort(np.concatenate(groups))]


class Head(Stage, ABC):
    """Turns encoded rows into scores.

    Scores are (n, 1) for regression, (n, 1) for two classes, where a positive score favours
    class 1, and otherwise (n, classes), with -inf for a class that the task does not have.
    """

    @abstractmethod
    def scores(self, X: Matrix, task: int) -> Floats:
        """Scores for rows of one task."""

    def score_rows(self, X: Matrix, task: int | Ints) -> Floats:
        """Scores for rows of one task or each of its own. `UNSEEN` gets what tasks share."""
        if not isinstance(task, int):
            return by_task(self.score_rows, X, task)
        if task != UNSEEN:
            return self.scores(X, task)
        common = self.common_weights()
        assert common is not None
        return X @ common[0] + common[1]

    def score_tasks(self, tasks: Tasks) -> Floats:
        """Scores for every row of `tasks`, whose tasks are this head's, in order."""
        if tasks.shared:
            return self.score_rows(tasks.X, tasks.row_task)
        return np.vstack([self.scores(tasks.matrix(t), t) for t in range(len(tasks))])

    @property
    def row_cells(self) -> int:
        """About how many numbers it works on to score one row."""
        return 4 * max(getattr(self, "n_outputs", 1), getattr(self, "n_classes", 1))

    @property
    def has_common_part(self) -> bool:
        """Whether it can score rows of a task that it has never seen."""
        return self.common_weights() is not None

    def task_weights(self, task: int) -> tuple[Floats, Floats, Ints] | None:
        """A linear head's (features, columns) weights, intercepts and each column's output."""
        return None

    def common_weights(self) -> tuple[Floats, Floats] | None:
        """(features, outputs) weights and intercepts that all tasks have in common, if any."""
        return None

    @property
    def of_levels(self) -> LevelWeights | None:
        """What the levels of a task never seen add to the `common_weights`, if anything."""
        return None

    @property
    def explains(self) -> bool:
        """Whether it has `contributions`."""
        return self.task_weights(0) is not None

    def reference_scores(self) -> Floats | float:
        """(outputs,) the scores from which `contributions` count."""
        return 0.0 if (common := self.common_weights()) is None else common[1]

    def contributions(self, X: Matrix, task: Ints, mix: Floats) -> tuple[Matrix, Floats]:
        """What each feature adds, (n, features) and sparse, and what the row's task does, (n,).

        They add up to a row's scores less the reference, times its `mix`, (n, outputs). A class
        that the task lacks is left out.
        """
        terms, own = sparse.csr_array(X, copy=True), np.zeros(len(task))
        row = np.repeat(np.arange(len(task)), np.diff(terms.indptr))
        cells = {task[row[group[0]]]: group for group in groups_of(task[row])}
        reference = np.broadcast_to(self.reference_scores(), mix.shape[1])
        for rows in groups_of(task):
            t = int(task[rows[0]])
            weights = self.common_weights() if t == UNSEEN else self.task_weights(t)
            assert weights is not None
            W, intercepts, outputs = (*weights, np.arange(mix.shape[1]))[:3]
            own[rows] = mix[np.ix_(rows, outputs)] @ (intercepts - reference[outputs])
            if (at := cells.get(t)) is not None:
                j, i = terms.indices[at], row[at]
                terms.data[at] *= sum(W[j, k] * mix[i, out] for k, out in enumerate(outputs))
        return terms, own


class Space(Stage, ABC):
    """The space that the tasks share."""

    #: Whether each task has a map of its own, so that a task never seen has none.
    per_task: ClassVar[bool] = False

    @property
    @abstractmethod
    def dim(self) -> int: ...

    @abstractmethod
    def transform(self, X: Matrix, task: int) -> Floats:
        """(n, dim) encoded rows of one task, in the shared space."""

    @abstractmethod
    def loadings(self, task: int) -> Matrix:
        """(features, dim) what each shared feature takes from each of the task's columns."""

    @abstractmethod
    def importance(self) -> Floats:
        """(dim,) each shared feature's share of the whole; sums to one."""

    def class_profiles(self) -> Floats | None:
        """(dim, classes) how each class weighs the shared features, where the method has that."""
        return None
