"""What happens to the rows before a method sees them: an encoding, and then some transforms."""

from dataclasses import dataclass, replace
from typing import Any, Self

import numpy as np

from jointfit.data.tasks import Tasks
from jointfit.features.encoder import Encoding
from jointfit.methods.base import FitContext, Method, Params
from jointfit.methods.bayes import Bayes, BayesParams
from jointfit.solvers.linear.self_training import self_train
from jointfit.transforms.base import Step, Transform, TransformContext
from jointfit.transforms.nystroem import Nystroem
from jointfit.transforms.one_view import OneView
from jointfit.types import NO_TEXT, WORDS


@dataclass(frozen=True, eq=False)
class SoftLabels(Transform):
    """The transform behind `self_training`: it gives the unlabelled rows soft labels."""

    kind = "soft_labels"
    is_costly = True

    @classmethod
    def fit_transform(
        cls, tasks: Tasks, settings: None, context: TransformContext
    ) -> tuple[Self, Tasks]:
        return cls().extend(tasks, context)

    def extend(self, new: Tasks, context: TransformContext) -> tuple[Self, Tasks]:
        if new.is_labelled.all():
            return self, new
        guesses = None
        if new.shared and len(new) > 1 and new.is_labelled.any():
            # The first guesses draw on every task's labels.
            screening = FitContext(context.seed, screening=True)
            fit = Bayes().fit(replace(new, time=None), BayesParams(loss="squared"), screening)
            scores = fit.head.score_tasks(new)
            guesses = scores if new.n_outputs > 1 else np.hstack([-scores, scores])
        return self, self_train(new, context.seed, guesses)


@dataclass(frozen=True)
class Recipe:
    """Candidates with equal recipes share the work of preparing their rows."""

    encoding: Encoding
    steps: tuple[Step, ...]

    @classmethod
    def of(cls, method: Method[Any], params: Params) -> Self:
        encoding, text = method.encoding(params), params.text_features or WORDS
        steps = method.transforms(params)
        if (view := getattr(params, "view", None)) is not None:
            steps.insert(0, Step(OneView, view))
        if getattr(params, "self_training", False):
            steps.append(Step(SoftLabels))
        if count := getattr(params, "nonlinear_features", 0):
            steps.append(Step(Nystroem, count))
        image, weight = params.image_features or NO_TEXT, params.text_weight
        return cls(replace(encoding, text=text, image=image, text_weight=weight), tuple(steps))

    def has(self, transform: type[Transform]) -> bool:
        return any(step.transform is transform for step in self.steps)

    @property
    def is_costly(self) -> bool:
        return any(step.transform.is_costly for step in self.steps)
