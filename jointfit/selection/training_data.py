"""The training rows in whatever form a candidate asks for, each form computed once."""

from collections import defaultdict
from collections.abc import Callable, Hashable
from dataclasses import replace
from functools import cache
from itertools import takewhile
from typing import Any, NamedTuple

import numpy as np

from jointfit.data.tasks import Tasks
from jointfit.features.encoder import Encoder, Encoding
from jointfit.heads.base import Head
from jointfit.methods.recipe import Recipe
from jointfit.selection.folds import Folds
from jointfit.transforms.base import Step, Transform, TransformContext, append_features
from jointfit.types import Floats

Fitted = tuple[tuple[Transform, ...], Tasks]


class Split(NamedTuple):
    """One fold's rows, both through the transforms that were fitted to its `training` rows.

    `undo` has each transform, the last first, with the features that it gave the held-out rows.
    """

    training: Tasks
    held_out: Tasks
    undo: list[tuple[Transform, Floats]]

    def scores(self, head: Head) -> Floats:
        """The held-out rows' scores, as a model with this head would give them."""
        scores = head.score_tasks(self.held_out)
        for transform, added in self.undo:
            scores = transform.inverse_transform(scores, added, self.held_out.row_task)
        return self.held_out.with_base_score(scores)


class TrainingData:
    """`encode` fits an encoder to all rows, which uses no label, and returns it with those rows.

    `usual_encoding` is one that the job needs anyway, for when any will do.
    """

    def __init__(
        self,
        encode: Callable[[Encoding], tuple[Encoder, Tasks]],
        context: TransformContext,
        usual_encoding: Encoding,
    ) -> None:
        self.encode, self.context, self.usual_encoding = cache(encode), context, usual_encoding
        self._fitted: dict[Recipe, Fitted] = {}
        self._memos = defaultdict[Hashable, dict[Hashable, Any]](dict)

    @property
    def tasks(self) -> Tasks:
        return self.encode(self.usual_encoding)[1]

    def applicable(self, recipe: Recipe) -> Recipe:
        """Without the steps that have nothing to do on these rows."""
        steps = (s for s in recipe.steps if s.transform.applies(s.settings, self.context))
        return replace(recipe, steps=tuple(steps))

    def preview(self, recipe: Recipe) -> Tasks:
        """All rows, up to the first costly step: enough to scale a grid, or estimate memory."""
        steps = takewhile(lambda step: not step.transform.is_costly, recipe.steps)
        return self.whole(replace(recipe, steps=tuple(steps)))[1]

    def whole(self, recipe: Recipe) -> Fitted:
        """The transforms fitted to all rows, and those rows as a method takes them."""
        transforms, tasks = self._whole(self.applicable(recipe))
        return transforms, replace(tasks, time=None)

    def split(self, recipe: Recipe, folds: Folds, fold: int) -> Split:
        """Everything that is learned from labels sees the fold's training rows alone."""
        tasks, steps = self.encode(recipe.encoding)[1], self.applicable(recipe).steps
        training, held_out = tasks.keep(folds.training(fold)), tasks.keep(folds.held_out(fold))
        if not tasks.shared:
            # A task with no training label has no held-out rows in this fold either.
            present = np.unique(training.row_task[training.is_labelled])
            training, held_out = training.subset(present), held_out.subset(present)
        undo: list[tuple[Transform, Floats]] = []
        for step in steps:
            transform, training = self._fit(step, training, fold)
            undo.insert(0, (transform, added := transform.features_of(held_out)))
            held_out = append_features(held_out, added)
        return Split(replace(training, time=None), held_out, undo)

    def _whole(self, recipe: Recipe) -> Fitted:
        """Recipes that begin alike get the very same transforms, so a blend runs those once."""
        if not recipe.steps:
            return (), self.encode(recipe.encoding)[1]
        if recipe in self._fitted:
            return self._fitted[recipe]
        earlier, tasks = self._whole(replace(recipe, steps=recipe.steps[:-1]))
        transform, tasks = self._fit(recipe.steps[-1], tasks, None)
        if not recipe.is_costly:  # The costly ones give large rows, and are seldom shared.
            self._fitted[recipe] = (*earlier, transform), tasks
        return (*earlier, transform), tasks

    def _fit(self, step: Step, tasks: Tasks, fold: int | None) -> tuple[Transform, Tasks]:
        memo = self._memos[fold, tasks.shared, hash(tasks.y.tobytes())]
        return step.transform.fit_transform(tasks, step.settings, replace(self.context, memo=memo))
