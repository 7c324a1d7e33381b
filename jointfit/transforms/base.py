"""`Transform`, a fitted step before a method, and `Pipeline`, which chains some with a head."""

from abc import ABC, abstractmethod
from collections.abc import Hashable, Sequence
from dataclasses import dataclass, field, replace
from functools import cached_property
from typing import Any, ClassVar, NamedTuple, Self

import numpy as np

from jointfit.data.keys import NEW_LEVEL
from jointfit.data.tasks import UNSEEN, Tasks
from jointfit.features.columns import joined, summed_by
from jointfit.features.time.calendar import Calendar
from jointfit.heads.base import Head
from jointfit.heads.level_weights import LevelWeights
from jointfit.stage import Stage
from jointfit.types import Floats, Ints, Label, LabelScale, Matrix

#: In `Transform.sources`: the feature tells of the row's task, or of its time.
TASK, TIME = -1, -2


class EncodedRows(NamedTuple):
    """Rows to score: their features, and the number of their task or of each row's.

    `time` and `levels` are as in `AlignedRows`.
    """

    X: Matrix
    task: int | Ints
    time: Floats | None = None
    levels: Ints | None = None

    @property
    def unseen_levels(self) -> Ints:
        """`levels`, but with `NEW_LEVEL` in the rows of known tasks."""
        assert self.levels is not None
        return np.where(np.reshape(self.task, (-1, 1)) == UNSEEN, self.levels, NEW_LEVEL)

    def with_features(self, added: Floats) -> "EncodedRows":
        if not added.shape[1]:
            return self
        return EncodedRows(joined([self.X, added]), self.task, self.time, self.levels)


class Contributions(NamedTuple):
    """What each feature (sparse, rows × features), the task and the time add to rows' scores."""

    features: Matrix
    task: Floats
    time: Floats


@dataclass(frozen=True)
class TransformContext:
    """What a transform may need to know besides the rows.

    Attributes:
        calendar: of the time column, if there is one.
        as_given: the user asked for `preprocess: none`, so no feature is to be added unasked.
        has_levels: the tasks have `Tasks.levels`.
        n_earlier_tasks: for `extend`, how many tasks the transform already has.
        memo: for work that depends on the labels but not on the features. Every encoding of the
            same rows gets the same one.
    """

    seed: int = 0
    classes: Sequence[Label] = ()
    time_column: str = "time"
    calendar: Calendar | None = None
    as_given: bool = False
    label_scale: LabelScale = "shared"
    has_levels: bool = field(default=False, kw_only=True)
    n_earlier_tasks: int = 0
    memo: dict[Hashable, Any] = field(default_factory=dict)


class Transform(Stage, ABC):
    """A step that may append features, and may change the labels or weights that a method fits.

    A search fits it anew to each fold's training rows, so it is free to use labels. A subclass is a
    dataclass of arrays and JSON values with a `kind`, under which it is stored with the model.
    """

    #: Whether fitting it costs about as much as fitting a method.
    is_costly: ClassVar[bool] = False

    @classmethod
    def applies(cls, settings: Any, context: TransformContext) -> bool:
        """Whether it has anything to do on this data set."""
        return True

    @classmethod
    @abstractmethod
    def fit_transform(
        cls, tasks: Tasks, settings: Any, context: TransformContext
    ) -> tuple[Self, Tasks]:
        """Fit it to training rows, and return those as the next step is to get them."""

    def extend(self, new: Tasks, context: TransformContext) -> tuple[Self, Tasks]:
        """As `fit_transform`, for tasks added to a model. The earlier tasks must not change."""
        return self, append_features(new, self.features_of(new, context.n_earlier_tasks))

    def feature_names(self) -> list[str]:
        """The names of the features that it appends."""
        return []

    def sources(self) -> Ints:
        """For each appended feature: the earlier feature that it is made from, `TASK` or `TIME`."""
        return np.empty(0, np.int64)

    def features(self, rows: EncodedRows, warnings: list[str]) -> Floats:
        """The features that it appends to these rows."""
        return np.empty((rows.X.shape[0], 0))

    def inverse_transform(self, scores: Floats, added: Floats, task: int | Ints) -> Floats:
        """Undo on the (rows, outputs) `scores` what it did to the labels.

        `added` are the features that it appended to those rows.
        """
        return scores

    def to_user_units(self, W: Floats, intercepts: Floats, task: int) -> tuple[Floats, Floats]:
        """A linear head's weights, for unscaled features and untransformed labels.

        The last rows of W belong to the features that it appends.
        """
        return W, intercepts

    @property
    def has_coefficients(self) -> bool:
        """Whether `to_user_units` can describe a linear head behind it."""
        return True

    @property
    def needs_task_labels(self) -> bool:
        """Whether it can only guess at what to do for a task that has no labels."""
        return False

    @property
    def units(self) -> str:
        """A sentence on what the weights of its features multiply, if that needs saying."""
        return ""

    @property
    def row_cells(self) -> int:
        """About how many numbers it works on for one row."""
        return 4 * len(self.sources())

    def reference_scores(self, rest: "Pipeline") -> Floats | float:
        """The scores from which `contributions` count. `rest` is the pipeline after this step."""
        return rest.reference_scores()

    def contributions(self, rows: EncodedRows, mix: Floats, rest: "Pipeline") -> Contributions:
        """As `Head.contributions`, with each appended feature's part credited to its source."""
        terms = rest.contributions(rows.with_features(self.features(rows, [])), mix)
        width, sources = rows.X.shape[1], self.sources()
        if not len(sources):
            return terms
        added = terms.features[:, width:].toarray()
        return Contributions(
            summed_by(terms.features, np.append(np.arange(width), sources), width),
            terms.task + added[:, sources == TASK].sum(axis=1),
            terms.time + added[:, sources == TIME].sum(axis=1),
        )

    def features_of(self, tasks: Tasks, first_task: int = 0) -> Floats:
        """`features` for all the rows of `tasks`, which it numbers from `first_task`."""
        task, blocks = first_task + tasks.row_task, []
        for X, rows in zip(tasks.blocks, tasks.block_rows(), strict=True):
            time = None if tasks.time is None else tasks.time[rows]
            levels = None if tasks.levels is None else tasks.levels[tasks.row_task[rows]]
            blocks.append(self.features(EncodedRows(X, task[rows], time, levels), []))
        return np.vstack(blocks)


class Step(NamedTuple):
    """A transform that is yet to be fitted. Candidates with equal steps share that work."""

    transform: type[Transform]
    settings: Hashable = None


#: For one batch of rows, the features that each transform has appended, and the rows after it.
Transformed = dict[Transform, tuple[Floats, EncodedRows]]


@dataclass(frozen=True, eq=False)
class Pipeline:
    """Fitted transforms and then a head: from encoded rows to scores in the label's own terms."""

    transforms: tuple[Transform, ...]
    head: Head

    def transform(self, rows: EncodedRows, warnings: list[str], known: Transformed) -> EncodedRows:
        """The rows as the head takes them. Pipelines that share transforms can share `known`."""
        for transform in self.transforms:
            if transform not in known:
                added = transform.features(rows, warnings)
                known[transform] = added, rows.with_features(added)
            rows = known[transform][1]
        return rows

    def scores(
        self, rows: EncodedRows, warnings: list[str], known: Transformed | None = None
    ) -> Floats:
        """(rows, outputs), before the link."""
        known = {} if known is None else known
        scores = self.head.score_rows(X := self.transform(rows, warnings, known).X, rows.task)
        if (levels := self._level_weights(rows)) is not None:
            scores = scores + levels.scores(X, rows.unseen_levels)
        for transform in reversed(self.transforms):
            scores = transform.inverse_transform(scores, known[transform][0], rows.task)
        return scores

    def reference_scores(self) -> Floats | float:
        if not self.transforms:
            return self.head.reference_scores()
        return self.transforms[0].reference_scores(self._rest)

    def contributions(self, rows: EncodedRows, mix: Floats) -> Contributions:
        """They add up to each row's scores less the reference, times its `mix`."""
        if self.transforms:
            return self.transforms[0].contributions(rows, mix, self._rest)
        task = np.broadcast_to(rows.task, len(mix))
        features, of_task = self.head.contributions(rows.X, task, mix)
        if (levels := self._level_weights(rows)) is not None:
            slopes, intercepts = levels.contributions(rows.X, rows.unseen_levels, mix)
            features, of_task = features + slopes, of_task + intercepts
        return Contributions(features, of_task, np.zeros(len(mix)))

    def feature_names(self) -> list[str]:
        return [name for transform in self.transforms for name in transform.feature_names()]

    def to_user_units(self, W: Floats, intercepts: Floats, task: int) -> tuple[Floats, Floats]:
        """See `Transform.to_user_units`."""
        for transform in reversed(self.transforms):
            W, intercepts = transform.to_user_units(W, intercepts, task)
            W = np.roll(W, len(transform.sources()), axis=0)  # The next one's features come last.
        return np.roll(W, -len(self.feature_names()), axis=0), intercepts

    @property
    def uses_time(self) -> bool:
        return any(TIME in transform.sources() for transform in self.transforms)

    def _level_weights(self, rows: EncodedRows) -> LevelWeights | None:
        """The head's, if these rows need them. A known task's weights include its levels'."""
        if rows.levels is None or not np.any(rows.task == UNSEEN):
            return None
        return self.head.of_levels

    @cached_property
    def _rest(self) -> "Pipeline":
        return Pipeline(self.transforms[1:], self.head)


def append_features(tasks: Tasks, added: Floats, at_origin: Floats | float = 0.0) -> Tasks:
    """`tasks` with more features. `at_origin` is their value in the row `Tasks.origin`."""
    if not added.shape[1]:
        return tasks
    blocks = zip(tasks.blocks, tasks.block_rows(), strict=True)
    origin = tasks.origin
    if tasks.shared:
        origin = np.zeros(tasks.X.shape[1]) if origin is None else origin
        origin = np.append(origin, np.broadcast_to(at_origin, added.shape[1]))
    blocks_after = tuple(joined([X, added[rows]]) for X, rows in blocks)
    return replace(tasks, blocks=blocks_after, origin=origin)
