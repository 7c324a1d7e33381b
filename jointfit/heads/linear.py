"""Linear heads, for shared features and for features of each task's own."""

from abc import abstractmethod
from collections.abc import Sequence
from dataclasses import dataclass, field, replace
from functools import cached_property
from typing import ClassVar, Self, TypeVar

import numpy as np
from scipy import sparse

from jointfit.data.tasks import UNSEEN, Tasks
from jointfit.heads.base import Head
from jointfit.heads.level_weights import LevelWeights
from jointfit.types import Array, Floats, Ints, Matrix

_CHUNK_CELLS = 1 << 20


@dataclass(frozen=True, eq=False)
class ColumnHead(Head):
    """Weight vectors, each scoring one task and class, laid out as `Tasks.columns` says.

    Attributes:
        level_weights, level_columns: as in `LevelWeights`. Each task's weights include its levels'.
    """

    #: The fields that grow along their last axis when tasks are added.
    per_column: ClassVar[tuple[str, ...]]

    intercepts: Floats
    column_task: Ints
    column_class: Ints
    n_outputs: int
    level_weights: Floats | None = field(default=None, kw_only=True)
    level_columns: Ints | None = field(default=None, kw_only=True)

    @property
    def of_levels(self) -> LevelWeights | None:
        if self.level_weights is None or self.level_columns is None:
            return None
        return LevelWeights(self.level_weights, self.level_columns)

    @cached_property
    def starts(self) -> Ints:
        """(T + 1,); task t owns the columns `starts[t]:starts[t + 1]`."""
        return np.searchsorted(self.column_task, np.arange(self.column_task[-1] + 2))

    def columns(self, task: int) -> slice:
        return slice(self.starts.item(task), self.starts.item(task + 1))

    @abstractmethod
    def weights(self, task: int) -> Floats:
        """(features, the task's columns)."""

    def task_weights(self, task: int) -> tuple[Floats, Floats, Ints]:
        columns = self.columns(task)
        output = self.column_class[columns] if self.n_outputs > 1 else np.zeros(1, np.int64)
        return self.weights(task), self.intercepts[columns], output

    def _take_columns(self, order: Ints, **taken: Array) -> Self:
        kept = self._columns_of(order)
        return replace(
            self,
            intercepts=self.intercepts[kept],
            column_task=np.repeat(np.arange(len(order)), np.diff(self.starts)[order]),
            column_class=self.column_class[kept],
            **taken,  # type: ignore[arg-type]
        )

    def _columns_of(self, order: Ints) -> Ints:
        return np.concatenate([np.arange(self.starts[t], self.starts[t + 1]) for t in order])

    def scores(self, X: Matrix, task: int) -> Floats:
        weights, intercepts = self._terms(task)
        own = X.dot(weights) + intercepts
        if own.shape[1] == self.n_outputs:
            return own
        scores = np.full((len(own), self.n_outputs), -np.inf)
        scores[:, self.column_class[self.columns(task)]] = own
        return scores

    def _terms(self, task: int) -> tuple[Floats, Floats]:
        """The task's weights, and its intercepts as a row."""
        return self.weights(task), self.intercepts[None, self.columns(task)]


@dataclass(frozen=True, eq=False)
class LinearHead(ColumnHead):
    """Weights over shared features.

    Attributes:
        W: (features, columns), the common part included.
        W_common, intercepts_common: (features, n_outputs) and (n_outputs,), what the tasks have
            in common. They answer for a task that the model has never seen.
    """

    kind = "linear"
    per_column = ("W",)

    W: Floats
    W_common: Floats
    intercepts_common: Floats

    @classmethod
    def for_tasks(cls, tasks: Tasks, W: Floats, intercepts: Floats) -> Self:
        """A head on `tasks.columns()` whose common part is the mean over tasks."""
        column_task, column_class = tasks.columns()
        output = column_class if tasks.n_outputs > 1 else np.zeros_like(column_class)
        mean = (output[:, None] == np.arange(tasks.n_outputs)).astype(np.float64)
        mean /= np.maximum(mean.sum(axis=0), 1)
        return cls(
            intercepts, column_task, column_class, tasks.n_outputs, W, W @ mean, intercepts @ mean
        )

    @classmethod
    def of_every_output(cls, W: Floats, b: Floats, W_common: Floats, b_common: Floats) -> Self:
        """For classes, from (tasks, features, outputs) weights and (tasks, outputs) intercepts."""
        T, d, K = W.shape
        column_class = np.tile(np.arange(K), T) if K > 1 else np.ones(T, np.int64)
        columns, column_task = W.transpose(1, 0, 2).reshape(d, T * K), np.repeat(np.arange(T), K)
        return cls(b.ravel(), column_task, column_class, K, columns, W_common, b_common)

    @cached_property
    def _by_column(self) -> Floats:
        # SciPy copies a strided operand, which for wide data would cost more than the product.
        return np.ascontiguousarray(self.W.T)

    def weights(self, task: int) -> Floats:
        return self._by_column[self.columns(task)].T

    def _terms(self, task: int) -> tuple[Floats, Floats]:
        if (terms := self._views.get(task)) is None:
            terms = self._views[task] = super()._terms(task)
        return terms

    @cached_property
    def _views(self) -> dict[int, tuple[Floats, Floats]]:
        """Slicing out a task's terms costs more than scoring a row with them."""
        return {}

    @cached_property
    def _column_of(self) -> Ints:
        """(tasks, outputs), with -1 for a class that the task lacks."""
        column = np.full((len(self.starts) - 1, self.n_outputs), -1)
        output = self.column_class if self.n_outputs > 1 else 0
        column[self.column_task, output] = np.arange(len(self.column_task))
        return column

    def common_weights(self) -> tuple[Floats, Floats]:
        return self.W_common, self.intercepts_common

    def take_tasks(self, order: Ints) -> Self:
        return self._take_columns(order, W=self.W[:, self._columns_of(order)])

    def score_rows(self, X: Matrix, task: int | Ints) -> Floats:
        if isinstance(task, int):
            return super().score_rows(X, task) if task == UNSEEN else self.scores(X, task)
        scores = np.empty((len(task), self.n_outputs))
        for k, chosen in enumerate(self._column_of[task].T):
            own = _row_dots(X, self.W, chosen) + self.intercepts[chosen]
            scores[:, k] = np.where(chosen < 0, -np.inf, own)
        if (unseen := task == UNSEEN).any():
            scores[unseen] = self.score_rows(X[unseen], UNSEEN)
        return scores


@dataclass(frozen=True, eq=False)
class TaskwiseHead(ColumnHead):
    """Weights over each task's own features.

    Attributes:
        coef: every column's weights, end to end.
        widths: (T,) each task's number of features.
    """

    kind = "taskwise_linear"
    per_column = ("coef", "widths")

    coef: Floats
    widths: Ints

    @classmethod
    def for_tasks(cls, tasks: Tasks, weights: Sequence[Floats], intercepts: Floats) -> Self:
        """A head on `tasks.columns()`, from one (dₜ, the task's columns) matrix a task."""
        coef = np.concatenate([w.T.ravel() for w in weights])
        widths = np.array([len(w) for w in weights])
        return cls(intercepts, *tasks.columns(), tasks.n_outputs, coef, widths)

    @cached_property
    def _ends(self) -> Ints:
        return np.concatenate([[0], np.cumsum(self.widths * np.diff(self.starts))])

    def weights(self, task: int) -> Floats:
        n_columns = self.starts[task + 1] - self.starts[task]
        own = self.coef[self._ends[task] : self._ends[task + 1]]
        return own.reshape(n_columns, self.widths[task]).T

    def take_tasks(self, order: Ints) -> Self:
        coef = np.concatenate([self.coef[self._ends[t] : self._ends[t + 1]] for t in order])
        return self._take_columns(order, coef=coef, widths=self.widths[order])


@dataclass(frozen=True, eq=False)
class PooledHead(Head):
    """One (features, outputs) matrix of weights for every task."""

    kind = "pooled_linear"

    W: Floats
    intercepts: Floats

    @property
    def n_outputs(self) -> int:
        return len(self.intercepts)

    def scores(self, X: Matrix, task: int) -> Floats:
        return X @ self.W + self.intercepts

    def score_rows(self, X: Matrix, task: int | Ints) -> Floats:
        return self.scores(X, 0)

    def task_weights(self, task: int) -> tuple[Floats, Floats, Ints]:
        return self.W, self.intercepts, np.arange(len(self.intercepts))

    def common_weights(self) -> tuple[Floats, Floats]:
        return self.W, self.intercepts


H = TypeVar("H", bound=ColumnHead)


def append_columns(head: H, new: H) -> H:
    """`head`, followed by the tasks of `new`. The common part stays that of `head`."""
    joined: dict[str, Array] = {
        "intercepts": np.concatenate([head.intercepts, new.intercepts]),
        "column_task": np.append(head.column_task, new.column_task + head.column_task[-1] + 1),
        "column_class": np.concatenate([head.column_class, new.column_class]),
    }
    for name in head.per_column:
        joined[name] = np.concatenate([getattr(head, name), getattr(new, name)], axis=-1)
    return replace(head, **joined)  # type: ignore[arg-type]


def _row_dots(X: Matrix, W: Floats, column: Ints) -> Array:
    """⟨X[i], W[:, column[i]]⟩ for each row i."""
    n, d = X.shape
    if sparse.issparse(X):
        row = np.repeat(np.arange(n), np.diff(X.indptr))
        return np.bincount(row, X.data * W[X.indices, column[row]], minlength=n)
    dots = np.empty(n)
    step = max(1, _CHUNK_CELLS // max(d, 1))
    for start in range(0, n, step):
        rows = slice(start, start + step)
        dots[rows] = np.einsum("ij,ij->i", X[rows], W.T[column[rows]])
    return dots
