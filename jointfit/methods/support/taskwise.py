"""For classifiers that work on each task's own columns, whether or not tasks share them."""

from collections.abc import Sequence
from dataclasses import dataclass, replace
from functools import cached_property

import numpy as np
from scipy import sparse

from jointfit.data.tasks import Tasks
from jointfit.errors import InputError
from jointfit.heads.linear import ColumnHead, LinearHead, TaskwiseHead
from jointfit.methods.base import Method, P
from jointfit.methods.support.grids import check_components
from jointfit.solvers.matrices import n_stored
from jointfit.targets.losses.base import row_worth
from jointfit.types import Bools, Floats, Ints, Matrix, Problem

#: The share of nonzero cells from which BLAS on a dense matrix is quicker, at little more memory.
_DENSE_FROM = 0.25


class TaskwiseMethod(Method[P]):
    """A classifier whose `n_components`, if it has that, is bounded by the narrowest task."""

    problems = ("classification",)
    per_task = True

    def check(self, params: P, problem: Problem, names: Sequence[str], narrowest: int) -> None:
        check_components(getattr(params, "n_components", None), narrowest)


@dataclass(frozen=True, eq=False)
class OwnTask:
    """One task, without the columns that none of its rows use.

    Attributes:
        X: (n, used columns).
        columns: which of the task's `width` columns those are.
        shares: (n, classes) its labels; zeros in an unlabelled row.
        outputs: the head's outputs that it has.
        weights: (n,) of its rows.
    """

    X: Matrix
    columns: Ints
    width: int
    shares: Floats
    outputs: Ints
    weights: Floats

    @cached_property
    def has_choice(self) -> bool:
        """Whether its labels show two classes or more."""
        return bool(self.shares.any(axis=0).sum() > 1)

    @cached_property
    def labelled(self) -> Bools:
        return self.shares.sum(axis=1) > 0

    @cached_property
    def labels(self) -> Floats:
        """(labelled rows, outputs): each row's share in each output's class."""
        classes = self.outputs if self.shares.shape[1] > 2 else [-1]
        return self.shares[self.labelled][:, classes]

    @property
    def signs(self) -> Floats:
        """`labels` as +1 for an output's class and −1 for the rest."""
        return 2 * self.labels - 1

    def widened(self, weights: Floats) -> Floats:
        """(used columns, ·) weights, with a row of zeros for each unused column."""
        if len(self.columns) == self.width:
            return weights
        full = np.zeros((self.width, weights.shape[1]))
        full[self.columns] = weights
        return full


def own_tasks(tasks: Tasks) -> list[OwnTask]:
    shares, classes = tasks.class_shares(), tasks.task_classes()
    weights, by_task = np.ones(len(tasks.y)) if tasks.weights is None else tasks.weights, []
    for t in range(len(tasks)):
        X, rows = tasks.matrix(t), tasks.rows(t)
        outputs = np.flatnonzero(classes[t] if tasks.n_outputs > 1 else [True])
        by_task.append(OwnTask(*_used_columns(X), X.shape[1], shares[rows], outputs, weights[rows]))
    return by_task


def _used_columns(X: Matrix) -> tuple[Matrix, Ints]:
    """X's nonzero columns, in the form that suits their density, and which they are."""
    if sparse.issparse(X):
        used = np.zeros(X.shape[1], dtype=bool)
        used[X.indices[X.data != 0]] = True
    else:
        used = X.any(axis=0)
    # One column stays even if all are empty, so that every array has a shape to work with.
    used[0] |= not used.any()
    X = X if used.all() else X[:, used]
    filled = n_stored(X) if sparse.issparse(X) else np.count_nonzero(X)
    if filled < _DENSE_FROM * X.shape[0] * X.shape[1]:
        return sparse.csr_array(X), np.flatnonzero(used)
    return X.toarray() if sparse.issparse(X) else X, np.flatnonzero(used)


def check_nonnegative(tasks: Tasks, by_task: Sequence[OwnTask]) -> None:
    for name, task in zip(tasks.names, by_task, strict=True):
        if task.X.shape[0] and task.X.min() < 0:
            column = task.columns[task.X.argmin() % len(task.columns)]
            raise InputError(
                f"Negative values in data: task {name!r} has one in column {column}, and a "
                "nonnegative factorisation takes none. Rescale the features to start at 0."
            )


def linear_head(
    tasks: Tasks,
    by_task: Sequence[OwnTask],
    weights: Sequence[Floats],
    intercepts: Sequence[Floats],
) -> ColumnHead:
    """A head from each task's (used columns, outputs) weights.

    Where features are shared, the common part is the mean of the tasks that show two classes or
    more.
    """
    b = np.concatenate(intercepts)
    if not tasks.shared:
        wide = [task.widened(w) for task, w in zip(by_task, weights, strict=True)]
        return TaskwiseHead.for_tasks(tasks, wide, b)
    W, ends = (
        np.zeros((by_task[0].width, len(b))),
        np.cumsum([len(task.outputs) for task in by_task]),
    )
    for task, w, end in zip(by_task, weights, ends, strict=True):
        W[task.columns, end - len(task.outputs) : end] = w
    column_task, column_class = tasks.columns()
    output = np.concatenate([task.outputs for task in by_task])
    learned = np.array([task.has_choice for task in by_task], np.float64)[column_task]
    mean = (output[:, None] == np.arange(tasks.n_outputs)) * learned[:, None]
    mean /= np.maximum(mean.sum(axis=0), 1)
    return LinearHead(b, column_task, column_class, tasks.n_outputs, W, W @ mean, b @ mean)


def borrowing(head: ColumnHead, by_task: Sequence[OwnTask], source: ColumnHead) -> ColumnHead:
    """`head`, in which a task that shows under two classes scores by `source`'s common part.

    Its labels still lean it towards its one class, the further the more of them there are.
    Tasks with features of their own have nothing to borrow.
    """
    lacking = [t for t, task in enumerate(by_task) if not task.has_choice]
    if not (lacking and isinstance(head, LinearHead) and isinstance(source, LinearHead)):
        return head
    W, b = head.W.copy(), head.intercepts.copy()
    for t in lacking:
        task, columns = by_task[t], head.columns(t)
        weights = task.weights[task.labelled]
        lean = weights @ task.signs / (weights.sum() + 4 * row_worth(weights))
        W[:, columns] = source.W_common[:, task.outputs]
        b[columns] = source.intercepts_common[task.outputs] + lean
    return replace(head, W=W, intercepts=b)
