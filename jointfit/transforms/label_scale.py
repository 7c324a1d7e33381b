"""Transforms of numeric labels, which let tasks of very different size share a model.

Each has arrays with an entry for every task, and a last one for a task that was never seen.
"""

from dataclasses import asdict, dataclass, replace
from typing import Any, Self

import numpy as np

from jointfit.data.task_sizes import SizeModel, TaskMoments
from jointfit.data.tasks import UNSEEN, Tasks
from jointfit.transforms.base import (
    Contributions,
    EncodedRows,
    Pipeline,
    Transform,
    TransformContext,
)
from jointfit.types import Floats, Ints

#: How far a logarithm may rise past its ceiling: without a time column, and with one.
_HEADROOM, _DATED_HEADROOM = 0.25, 1.2


class LabelTransform(Transform):
    """A transform of regression labels, whose `inverse_transform` is all that explanations need."""

    def take_tasks(self, order: Ints) -> Self:
        rows, arrays = np.append(order, UNSEEN), self.dump()[1]
        return replace(self, **{name: values[rows] for name, values in arrays.items()})  # type: ignore[type-var]

    def with_new_tasks(self, **entries: Floats) -> Self:
        """With these entries in the arrays of those names, after the tasks that it has."""
        arrays = {name: np.insert(getattr(self, name), -1, new) for name, new in entries.items()}
        return replace(self, **arrays)  # type: ignore[type-var]

    def reference_scores(self, rest: Pipeline) -> Floats | float:
        reference = np.reshape(rest.reference_scores(), (1, 1))
        return self.inverse_transform(reference, np.empty(0), UNSEEN)[0]

    def contributions(self, rows: EncodedRows, mix: Floats, rest: Pipeline) -> Contributions:
        """The task moves the score first. The columns then share the rest of the way."""
        terms = rest.contributions(rows, np.ones_like(mix))
        start = (rest.reference_scores() + terms.task)[:, None]
        move = (terms.features.sum(axis=1) + terms.time)[:, None]
        move = np.where(np.abs(move) > 1e-9 * np.abs(start), move, 1e-6 * np.abs(start) + 1e-100)
        at_start, at_end = (
            self.inverse_transform(scores, np.empty(0), rows.task)
            for scores in (start, start + move)
        )
        slope = mix * (at_end - at_start) / move
        of_task = mix * (at_start - self.reference_scores(rest))
        return Contributions(
            terms.features.multiply(slope).tocsr(), of_task[:, 0], terms.time * slope[:, 0]
        )


@dataclass(frozen=True, eq=False)
class TaskScale(LabelTransform):
    """Gives a task's labels the mean and spread of the typical task's, as (y − shift) / scale.

    Attributes:
        sizes: the fields of the `SizeModel`, which also sizes up tasks that are added later.
        centred: whether `shift` is used. A log link, or a season that multiplies, needs the zero.
    """

    kind = "task_scale"
    sizes: dict[str, Any]
    centred: bool
    log_link: bool
    shift: Floats
    scale: Floats

    @classmethod
    def applies(cls, settings: bool, context: TransformContext) -> bool:
        return context.label_scale != "shared" and not context.classes

    @classmethod
    def fit_transform(
        cls, tasks: Tasks, settings: bool, context: TransformContext
    ) -> tuple[Self, Tasks]:
        """`settings` is `log_link`: whether the method's scores are logarithms."""
        moments = TaskMoments.of(tasks)
        sizes, scale = SizeModel.fit_scales(moments, context.label_scale == "per_task")
        is_positive_series = context.calendar is not None and np.nanmin(tasks.y) >= 0
        centred = not (settings or is_positive_series)
        empty = cls(asdict(sizes), centred, settings, np.zeros(1), np.ones(1))
        return empty._including(tasks, moments, scale)

    def extend(self, new: Tasks, context: TransformContext) -> tuple[Self, Tasks]:
        moments = TaskMoments.of(new)
        return self._including(new, moments, SizeModel(**self.sizes).scales(moments))

    def inverse_transform(self, scores: Floats, added: Floats, task: int | Ints) -> Floats:
        if self.log_link:
            return scores + np.log(self.scale[task, None])
        return scores * self.scale[task, None] + self.shift[task, None]

    def to_user_units(self, W: Floats, intercepts: Floats, task: int) -> tuple[Floats, Floats]:
        W = W if self.log_link else W * self.scale[task]
        return W, self.inverse_transform(intercepts, np.empty(0), task)

    @property
    def needs_task_labels(self) -> bool:
        return self.sizes["every_task"]

    def _including(self, new: Tasks, moments: TaskMoments, scale: Floats) -> tuple[Self, Tasks]:
        rescaled = (moments.counts > 0) & ((scale != 1) | self.sizes["every_task"])
        shift = (moments.means - scale * self.sizes["typical_mean"]) * (rescaled & self.centred)
        y = (new.y - shift[new.row_task]) / scale[new.row_task]
        return self.with_new_tasks(shift=shift, scale=scale), replace(new, y=y)


@dataclass(frozen=True, eq=False)
class LogLabels(LabelTransform):
    """Fits log(y + shift), for labels that are not negative, and so predicts about their median.

    Attributes:
        shift: a hundredth of the task's level, or more if it has zeros, so that they are finite.
        ceiling: the logarithm past which a task's predictions level off.
        reach: how far that is above the task's mean logarithm.
    """

    kind = "log_labels"
    reach: float
    headroom: float
    shift: Floats
    ceiling: Floats

    @classmethod
    def fit_transform(
        cls, tasks: Tasks, settings: None, context: TransformContext
    ) -> tuple[Self, Tasks]:
        shift, logs, means = _logarithms(tasks)
        reach = 1.5 * float(np.nanmax(logs - means[tasks.row_task]))
        unseen = np.nanmin(shift, keepdims=True), np.nanmax(logs, keepdims=True)
        return cls(reach, _headroom(context), *unseen).extend(tasks, context)

    def extend(self, new: Tasks, context: TransformContext) -> tuple[Self, Tasks]:
        shift, logs, means = _logarithms(new)
        shift = np.nan_to_num(shift, nan=self.shift[UNSEEN])
        ceiling = np.nan_to_num(means + self.reach, nan=self.ceiling[UNSEEN])
        return self.with_new_tasks(shift=shift, ceiling=ceiling), replace(new, y=logs)

    def inverse_transform(self, scores: Floats, added: Floats, task: int | Ints) -> Floats:
        logs = _levelled_off(scores, self.ceiling[task, None], self.headroom)
        return np.maximum(np.exp(logs) - self.shift[task, None], 0)

    @property
    def has_coefficients(self) -> bool:
        return False


@dataclass(frozen=True, eq=False)
class ScoreCeiling(LabelTransform):
    """Keeps a log link from running away: its scores level off past the largest training label."""

    kind = "score_ceiling"
    headroom: float
    ceiling: Floats

    @classmethod
    def applies(cls, settings: None, context: TransformContext) -> bool:
        return not context.as_given

    @classmethod
    def fit_transform(
        cls, tasks: Tasks, settings: None, context: TransformContext
    ) -> tuple[Self, Tasks]:
        return cls(_headroom(context), _largest_log(tasks)).extend(tasks, context)

    def extend(self, new: Tasks, context: TransformContext) -> tuple[Self, Tasks]:
        ceiling = np.maximum(self.ceiling[UNSEEN], _largest_log(new))
        return self.with_new_tasks(ceiling=ceiling.repeat(len(new))), new

    def inverse_transform(self, scores: Floats, added: Floats, task: int | Ints) -> Floats:
        return _levelled_off(scores, self.ceiling[task, None], self.headroom)

    @property
    def units(self) -> str:
        return "Past the largest label in training, the prediction levels off."


def _logarithms(tasks: Tasks) -> tuple[Floats, Floats, Floats]:
    """Each task's shift, each row's logarithm, and each task's mean of those; NaN if unlabelled."""
    y, task, moments = np.maximum(tasks.y, 0), tasks.row_task, TaskMoments.of(tasks)
    smallest = moments.levels.copy()
    np.minimum.at(smallest, task[y > 0], y[y > 0])
    has_zeros = np.bincount(task, y == 0, len(tasks)) > 0
    shift = np.maximum(moments.levels / 100, smallest * has_zeros)
    shift[moments.counts == 0] = np.nan
    logs, known = np.log(y + np.nan_to_num(shift, nan=1)[task]), tasks.is_informative
    means = TaskMoments.of_labels(logs[known], task[known], len(tasks)).means
    return shift, logs, np.where(moments.counts > 0, means, np.nan)


def _largest_log(tasks: Tasks) -> Floats:
    rates = tasks.y if tasks.base_score is None else tasks.y / np.exp(tasks.base_score)
    return np.log([rates[tasks.is_informative].max(initial=1e-300)])


def _headroom(context: TransformContext) -> float:
    return _HEADROOM if context.calendar is None else _DATED_HEADROOM


def _levelled_off(scores: Floats, ceiling: Floats, headroom: float) -> Floats:
    """The scores up to `ceiling`, and beyond it a smooth approach to `ceiling + headroom`."""
    excess = np.maximum(scores - ceiling, 0)
    return np.minimum(scores, ceiling) + headroom * np.tanh(excess / headroom)
