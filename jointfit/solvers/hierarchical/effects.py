"""The part that each column plays in the hierarchical model, and the rows arranged by it.

A row of task t scores Uw + Zvₜ + Aβ. The weights w and β are common, and vₜ ~ N(0, S) is the
task's deviation. U and Z are narrow, and are eliminated exactly. A holds whatever is too wide for
that: the levels of large categories, nonlinear features and, past `MAX_FULL_FEATURES`, all the
features, both as common weights and as each task's own.

Where several columns key the tasks, each of a task's levels l adds a deviation Zvₗ too. Those are
in A, with a variance for each grouping's intercepts and one for its slopes.
"""

from collections.abc import Iterator
from dataclasses import dataclass
from functools import cached_property
from typing import Self

import numpy as np
from scipy import sparse

from jointfit.data.tasks import Tasks
from jointfit.solvers.matrices import SideBySide, as_dense, own_columns
from jointfit.solvers.task_batches import TaskBatches
from jointfit.targets.losses.data_fit import DataFit
from jointfit.types import Array, Bools, Floats, Ints, Matrix

#: Up to this many features, S is learned as a full matrix.
MAX_FULL_FEATURES = 100
#: A category of more levels is a crossed random effect.
MAX_PLAIN_LEVELS = 12
#: The groups of weights that each have one variance. The crossed effects come after these.
INTERCEPT, LINEAR, NONLINEAR, CROSSED = range(4)
#: The group of the tasks' own slopes, where those are in A.
SLOPES = -1
#: Counting down from here, each grouping of tasks has a group of intercepts and one of slopes.
LEVELS = -2
#: So many levels in all, and so many nonlinear features, are quicker in U than in A.
_MOST_EXACT_LEVELS, _MOST_EXACT_NONLINEAR = 40, 512
_CHUNK_CELLS = 1 << 20


def crossed_columns(tasks: Tasks) -> list[slice]:
    return [span for span in tasks.categorical if span.stop - span.start > MAX_PLAIN_LEVELS]


def linear_columns(tasks: Tasks) -> Ints:
    """The columns that are neither nonlinear features nor levels of a crossed effect."""
    is_linear = np.ones(tasks.X.shape[1] - tasks.n_nonlinear, bool)
    for span in crossed_columns(tasks):
        is_linear[span] = False
    return np.flatnonzero(is_linear)


def is_wide(tasks: Tasks) -> bool:
    """Whether there are too many features for S to be anything but isotropic."""
    return len(linear_columns(tasks)) > MAX_FULL_FEATURES


@dataclass(frozen=True, eq=False)
class Roles:
    """Columns of X by their part in the model.

    Attributes:
        own: linear columns in which tasks deviate.
        common: the other columns of U, which have common weights alone. They are the linear ones
            that differ only between tasks, and levels and nonlinear features if those are few.
        group: every column's group.
        n_groupings: of `Tasks.levels`.
    """

    own: Ints
    common: Ints
    group: Ints
    wide: bool
    n_groupings: int = 0

    @classmethod
    def of(cls, tasks: Tasks) -> Self:
        linear = linear_columns(tasks)
        firsts = tasks.offsets[:-1][np.diff(tasks.offsets) > 0]
        within = _differs(tasks.X, tasks.offsets[tasks.row_task])
        between = (_differs(tasks.X[firsts], 0 * firsts) & ~within)[linear]
        group = np.full(tasks.X.shape[1], NONLINEAR)
        group[linear], common, room = LINEAR, linear[between], _MOST_EXACT_LEVELS
        for k, span in enumerate(sorted(crossed_columns(tasks), key=lambda s: s.stop - s.start)):
            group[span], room = CROSSED + k, room - (span.stop - span.start)
            if room >= 0:
                common = np.append(common, np.arange(span.start, span.stop))
        if tasks.n_nonlinear <= _MOST_EXACT_NONLINEAR:
            common = np.append(common, np.flatnonzero(group == NONLINEAR))
        wide, n_groupings = is_wide(tasks), 0 if tasks.levels is None else tasks.levels.shape[1]
        return cls(linear[~between], common[:0] if wide else common, group, wide, n_groupings)

    @property
    def n_groups(self) -> int:
        return int(self.group.max(initial=NONLINEAR)) + 2 + 2 * self.n_groupings

    @property
    def exact(self) -> Ints:
        """The columns of U after its intercept. Z is the start of U."""
        return self.own[:0] if self.wide else np.append(self.own, self.common)


def _differs(X: Matrix, other: Ints) -> Bools:
    """(columns,) whether X differs anywhere from its rows `other`."""
    found = np.zeros(X.shape[1], bool)
    step = max(_CHUNK_CELLS * X.shape[0] // max(X.size, 1), 1)
    for start in range(0, X.shape[0], step):
        found |= (X[start : start + step] != X[other[start : start + step]]).sum(axis=0) > 0
    return found


class ArrangedRows:
    """U, Z, A and the labels, in padded batches. With `fixed`, common weights are not fitted.

    Attributes:
        U, Z: (rows, p) and (rows, q), each with the intercept first.
        A: `None` if it has no columns.
        U_group, A_group: each column's group.
        A_columns: the column of X behind each of A's common weights, which come first.
        A_floor: what was taken from each of those columns to make it sparse.
        position: where each of A's next weights belongs in (tasks, own columns), flattened.
        level_position: likewise for its last weights, in (levels, 1 + own columns).
    """

    def __init__(self, tasks: Tasks, roles: Roles, data: DataFit, fixed: bool = False) -> None:
        self.roles, self.n_tasks, self.n_features = roles, len(tasks), tasks.X.shape[1]
        self.fixed = fixed
        self.batches = batches = TaskBatches(tasks.offsets)
        self.data, X, exact = batches.pad_labels(data), tasks.X, roles.exact
        U = np.empty((len(batches.source), 1 + len(exact)))
        step = _CHUNK_CELLS // (U.shape[1] if sparse.issparse(X) else X.shape[1] + 1) + 1
        for start in range(0, len(U), step):
            U[start : start + step, 1:] = as_dense(
                X[batches.source[start : start + step]][:, exact]
            )
        U[:, 0], U[~batches.real] = 1, 0
        self.U, self.Z = U, U[:, : 1 if roles.wide else 1 + len(roles.own)]
        self.U_group = np.append(INTERCEPT, roles.group[exact])

        parts: list[tuple[int, Ints, Matrix]] = []
        floor, every = np.zeros(X.shape[1]), np.arange(X.shape[1])
        left = np.full(len(every), not fixed)
        if sparse.issparse(X):
            left &= np.bincount(X.indices, minlength=len(every)) > 0
        left[exact] = False
        for group in np.unique(roles.group[left]).tolist():
            part = X[:, columns := every[left & (roles.group == group)]]
            if group >= CROSSED:
                floor[columns], part = _sparse_levels(part)
            parts.append((group, columns, as_dense(part) if group == NONLINEAR else part))
        self.A_columns = np.concatenate([every[:0], *(columns for _, columns, _ in parts)])
        self.A_floor, self.position = floor[self.A_columns], every[:0]
        if roles.wide:
            slopes, self.position = own_columns([X[:, roles.own]], tasks.row_task, shared=True)
            parts.append((SLOPES, self.position, slopes))
        of_levels = list(_level_parts(tasks, roles.own))
        self.level_position = np.concatenate([every[:0], *(places for _, places, _ in of_levels)])
        parts += of_levels
        self.A_group = np.concatenate([every[:0], *(np.full(len(c), g) for g, c, _ in parts)])
        self.A = SideBySide([batches.pad(A) for *_, A in parts]) if len(self.A_group) else None
        self._moments: tuple[Floats, Floats, list[Floats | None]] | None = None

    @cached_property
    def weights(self) -> Floats:
        """(rows, 1), zero in padding."""
        assert self.data.weights is not None
        return self.data.weights[:, None]

    @cached_property
    def U_blocks(self) -> list[Floats]:
        return self.batches.split(self.U)

    def is_short(self, batch: Floats) -> bool:
        """Whether tasks of this height are quicker to solve by their rows than by Z's columns."""
        return bool(batch.shape[1] < 0.6 * self.Z.shape[1])

    def moments(self, h: Floats) -> tuple[Floats, list[Floats | None]]:
        """For each column of the rows' curvatures h, UᵀHU, and in each batch ZᵀHU.

        The second is `None` for short tasks. The last answer is kept, so a quadratic loss goes
        through the rows once.
        """
        if self._moments is None or self._moments[0] is not h:
            p, q = self.U.shape[1], self.Z.shape[1]
            UU, by_task = np.zeros((h.shape[1], p, p)), list[Floats | None]()
            for U, own in zip(self.U_blocks, self.batches.split(h), strict=True):
                rooted = U * np.sqrt(by_class(own), order="C")
                by_task.append(ZU := None if self.is_short(U) else rooted[..., :q].mT @ rooted)
                if p == q and ZU is not None:
                    UU += ZU.sum(axis=1)
                else:
                    rooted = rooted.reshape(len(UU), -1, p)
                    UU += rooted.mT @ rooted
            self._moments = h, UU, by_task
        return self._moments[1:]

    def A_diagonal(self, h: Floats, prior: Floats) -> Floats:
        """A stand-in for β's precision: its diagonal, given the diagonal of the prior's."""
        assert self.A is not None
        diagonal = self.A.gram_diagonal(h) + prior
        # Words go halfway to Jacobi: the full diagonal would scatter the prior's cluster of
        # eigenvalues, which is what makes wide problems quick.
        words = np.isin(self.A_group, (LINEAR, SLOPES))[:, None]
        return np.where(words, np.sqrt(diagonal * prior), diagonal)


def by_class(values: Array, n_classes: int | None = None) -> Array:
    """(..., classes × columns) as (classes, ..., columns). By default each class has one."""
    n_classes = n_classes or values.shape[-1]
    split = values.reshape(*values.shape[:-1], n_classes, values.shape[-1] // n_classes)
    return split.transpose(-2, *range(values.ndim - 1), -1)


def _level_parts(tasks: Tasks, own: Ints) -> Iterator[tuple[int, Ints, Matrix]]:
    """Each group of the levels' deviations, its positions and its columns. -1 is no level."""
    if tasks.levels is None:
        return
    ones = sparse.csr_array(np.ones((len(tasks.y), 1)))
    Z = sparse.hstack([ones, sparse.csr_array(tasks.X[:, own])], "csr")
    for g, level in enumerate(tasks.levels[tasks.row_task].T):
        A, position = own_columns([Z], level, shared=True)
        for is_slope in (False, True):
            if (chosen := (position >= 0) & ((position % Z.shape[1] > 0) == is_slope)).any():
                yield LEVELS - 2 * g - is_slope, position[chosen], A[:, chosen]


def _sparse_levels(X: Matrix) -> tuple[Floats, Matrix]:
    """Each indicator's value where it is off, which centring has moved, and X less that."""
    if not X.shape[0]:
        return np.zeros(X.shape[1]), sparse.csr_array(X)
    floor = np.minimum(as_dense(X.min(axis=0)).ravel(), 0)
    if not sparse.issparse(X):
        return floor, sparse.csr_array(X - floor)
    return floor, X - sparse.csr_array(np.ones((X.shape[0], 1))) @ sparse.csr_array(floor[None])
