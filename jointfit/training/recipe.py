"""`self_training` and `nonlinear_features`: changes to the tasks that come before any method."""

from dataclasses import dataclass, replace

import numpy as np

from jointfit.data.tasks import Tasks
from jointfit.features.nystroem import Nystroem
from jointfit.methods.base import FitContext, NonlinearFeatures, Params, SelfTraining
from jointfit.methods.bayes import Bayes, BayesParams
from jointfit.training.self_training import self_train
from jointfit.types import Floats


@dataclass(frozen=True)
class Ingredients:
    self_training: bool = False
    nonlinear_features: int = 0

    @classmethod
    def of(cls, params: Params) -> "Ingredients":
        return cls(
            isinstance(params, SelfTraining) and params.self_training,
            params.nonlinear_features if isinstance(params, NonlinearFeatures) else 0,
        )

    def feature_map(self, tasks: Tasks, seed: int) -> Nystroem | None:
        if not self.nonlinear_features:
            return None
        return Nystroem.fit(tasks.X, self.nonlinear_features, seed)

    def label(self, tasks: Tasks, seed: int) -> Tasks:
        """`tasks`, with soft labels if self-training is on."""
        if not self.self_training or tasks.is_labelled.all():
            return tasks
        joint = tasks.shared and len(tasks) > 1 and tasks.is_labelled.any()
        return self_train(tasks, seed, _joint_scores(tasks, seed) if joint else None)


def mapped(tasks: Tasks, feature_map: Nystroem | None) -> Tasks:
    if feature_map is None:
        return tasks
    return replace(tasks, blocks=(feature_map.transform(tasks.X),), n_nonlinear=feature_map.n_added)


def _joint_scores(tasks: Tasks, seed: int) -> Floats:
    """(n, classes) first guesses that draw on every task's labels."""
    fit = Bayes().fit(tasks, BayesParams(loss="squared"), FitContext(seed, screening=True))
    scores = fit.head.score_tasks(tasks)
    return scores if tasks.n_outputs > 1 else np.hstack([-scores, scores])
