"""Encoded tasks: the numbers that a method fits."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field, replace
from functools import cached_property
from itertools import pairwise
from typing import Self

import numpy as np

from jointfit.types import Bools, Floats, Ints, Matrix, Problem

#: In place of a task's number: a task that the model was not trained on.
UNSEEN = -1


def groups_of(codes: Ints) -> list[Ints]:
    """The places of each distinct code, in the codes' order."""
    order = np.argsort(codes, kind="stable")
    ordered = codes[order]
    ends = ((ordered[1:] != ordered[:-1]).nonzero()[0] + 1).tolist()
    return [order[a:b] for a, b in pairwise([0, *ends, len(codes)])] if len(codes) else []


@dataclass(frozen=True, eq=False)
class Tasks:
    """Rows of T tasks, stacked task after task. A task may have no rows, or no labels.

    Attributes:
        names: the T task names.
        offsets: (T + 1,); task t holds the rows `offsets[t]:offsets[t + 1]`.
        blocks: one (n, d) matrix when `shared`, else one (nₜ, dₜ) matrix a task.
        shared: whether a column means the same in every task.
        y: (n,) targets, or class numbers from 0; NaN marks an unlabelled row.
        n_classes: classes over all tasks; 0 for regression.
        soft: (n, n_classes) class shares that stand in for `y`, set by self-training.
        n_nonlinear: how many of the last columns are Nyström features.
        weights: (n,) each row's weight, never negative; `None` for all ones.
        base_score: (n,) added to each of a row's scores before the link: the log of its
            exposure. It is no part of a head's scores.
        categorical: the columns of `X` that each of the user's category columns takes.
        views: the columns of `X` in each view of the rows, by name; see `view_columns`.
        origin: (d,) the row of `X` that stands for zero in all the user's columns, where the
            intercept is as the user reads it; `None` for a row of zeros.
        time: (n,) by the local clock, as in `Dataset`. Only transforms get it, and no method.
        levels: (T, groupings) each task's, where several columns key the tasks: see `TaskKeys`.
        has_offset: what each task's earlier labels lead one to expect has been taken from `y`, or
            else added to `base_score`.
    """

    names: tuple[str, ...]
    offsets: Ints
    blocks: tuple[Matrix, ...]
    shared: bool
    y: Floats
    n_classes: int = 0
    soft: Floats | None = None
    n_nonlinear: int = 0
    weights: Floats | None = None
    base_score: Floats | None = None
    categorical: tuple[slice, ...] = ()
    views: Mapping[str, Ints] = field(default_factory=dict)
    origin: Floats | None = None
    time: Floats | None = None
    levels: Ints | None = None
    has_offset: bool = False

    def __len__(self) -> int:
        return len(self.names)

    @property
    def problem(self) -> Problem:
        return "classification" if self.n_classes else "regression"

    @property
    def n_outputs(self) -> int:
        """Scores a row: one for regression and for two classes, else one a class."""
        return self.n_classes if self.n_classes > 2 else 1

    @property
    def X(self) -> Matrix:
        """All rows, (n, d). Only tasks that share their features have this."""
        if not self.shared:
            raise ValueError("Tasks with their own features have no common matrix.")
        return self.blocks[0]

    @property
    def n_values(self) -> int:
        """How many numbers are stored; the size of a sparse matrix is its nonzeros."""
        return sum(X.size for X in self.blocks)

    @cached_property
    def row_task(self) -> Ints:
        """(n,) the task of each row."""
        return np.repeat(np.arange(len(self)), np.diff(self.offsets))

    @cached_property
    def is_labelled(self) -> Bools:
        return ~np.isnan(self.y)

    @cached_property
    def is_informative(self) -> Bools:
        """The rows that have a label and some weight."""
        return self.is_labelled if self.weights is None else self.is_labelled & (self.weights > 0)

    def rows(self, t: int) -> slice:
        return slice(int(self.offsets[t]), int(self.offsets[t + 1]))

    def block_rows(self) -> list[slice]:
        """The rows that each of `blocks` holds."""
        return [slice(None)] if self.shared else [self.rows(t) for t in range(len(self))]

    def matrix(self, t: int) -> Matrix:
        """Task t's rows, (nₜ, dₜ)."""
        return self.blocks[0][self.rows(t)] if self.shared else self.blocks[t]

    def view_columns(self) -> list[Ints]:
        """`views`, and the columns that are in none of them as one more."""
        views = list(self.views.values())
        rest = np.setdiff1d(np.arange(self.X.shape[1]), np.concatenate([[], *views]))
        return [columns for columns in (*views, rest) if len(columns)]

    def class_shares(self) -> Floats:
        """(n, n_classes) one-hot or self-trained labels; zeros in an unlabelled row."""
        if self.soft is not None:
            return self.soft
        return (self.y[:, None] == np.arange(self.n_classes)).astype(np.float64)

    def with_base_score(self, scores: Floats) -> Floats:
        """A head's (n, outputs) scores for these rows, as the link takes them."""
        return scores if self.base_score is None else scores + self.base_score[:, None]

    def label_counts(self) -> Ints:
        """(T,) each task's labelled rows, but for weight zero."""
        return np.bincount(self.row_task[self.is_informative], minlength=len(self))

    def class_counts(self) -> Ints:
        """(T, n_classes) labelled rows of each class in each task, but for weight zero."""
        known = self.is_informative
        cells = self.row_task[known] * self.n_classes + self.y[known].astype(np.int64)
        counts = np.bincount(cells, minlength=len(self) * self.n_classes)
        return counts.reshape(len(self), self.n_classes)

    def task_classes(self) -> Bools:
        """(T, n_classes) the classes that each task chooses between.

        They are the classes among its labels. A task that shows fewer than two has no choice
        of its own to learn, and takes them all.
        """
        seen = self.class_counts() > 0
        seen[seen.sum(axis=1) < 2] = True
        return seen

    def columns(self) -> tuple[Ints, Ints]:
        """The task and the class of each column of W, ordered by task and then class.

        A regression task has one column, of class -1. With two classes a task has one, which
        scores class 1 against class 0. With more it has one for each of its classes.
        """
        if self.n_classes > 2:
            task, label = np.nonzero(self.task_classes())
            return task, label
        return np.arange(len(self)), np.full(len(self), 1 if self.n_classes else -1)

    def keep(self, mask: Bools) -> Self:
        """The same tasks with only the rows in `mask`."""
        if mask.all():
            return self
        if self.shared:
            blocks: tuple[Matrix, ...] = (self.X[mask],)
        else:
            blocks = tuple(X[mask[self.rows(t)]] for t, X in enumerate(self.blocks))
        offsets = np.concatenate([[0], np.cumsum(mask)])[self.offsets]
        names = "y", "soft", "weights", "base_score", "time"
        per_row = {name: getattr(self, name) for name in names}
        kept = {name: values[mask] for name, values in per_row.items() if values is not None}
        return replace(self, offsets=offsets, blocks=blocks, **kept)

    def labelled(self) -> Self:
        return self.keep(self.is_labelled)

    def weighed(self) -> Self:
        """Without the rows of weight zero."""
        return self if self.weights is None else self.keep(self.weights > 0)

    def informative(self) -> Self:
        return self.keep(self.is_informative)

    def subset(self, chosen: Sequence[int] | Ints) -> Self:
        """Only the tasks `chosen`, which keep their order."""
        indices = np.unique(chosen)
        kept = self.keep(np.isin(self.row_task, indices))
        return replace(
            kept,
            names=tuple(self.names[t] for t in indices),
            offsets=np.append(kept.offsets[indices], len(kept.y)),
            levels=None if self.levels is None else self.levels[indices],
            blocks=kept.blocks if self.shared else tuple(kept.blocks[t] for t in indices),
        )
