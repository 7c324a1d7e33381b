"""The one recipe of a fit: encode, self-train, map features, fit, calibrate.

A search's trials, the final fit, added tasks and the estimators all follow it.
"""

from collections.abc import Callable
from dataclasses import dataclass, replace
from typing import Any, Self, TypeAlias

import numpy as np

from jointfit.data.tasks import Tasks
from jointfit.errors import InputError
from jointfit.features.encoder import Encoder, Encoding
from jointfit.features.nystroem import Nystroem
from jointfit.heads.embedding_space import EmbeddingSpace
from jointfit.methods import METHODS
from jointfit.methods.base import FitContext, Method, NonlinearFeatures, Params, SelfTraining
from jointfit.methods.bayes import Bayes, BayesParams
from jointfit.model.member import Member
from jointfit.targets.calibration import Calibration
from jointfit.training.dated import by_recency
from jointfit.training.self_training import self_train
from jointfit.types import WORDS, Floats

#: The training rows in any encoding, with the encoder that gave them.
Encode: TypeAlias = Callable[[Encoding], tuple[Encoder, Tasks]]


@dataclass(frozen=True)
class Recipe:
    """What happens to the rows before a method sees them. Equal recipes share that work."""

    encoding: Encoding
    self_training: bool = False
    nonlinear_features: int = 0
    half_life: float | None = None

    @classmethod
    def of(cls, method: Method[Any], params: Params) -> Self:
        text = params.text_features or WORDS
        time = method.time_use(params) if params.time_features else None
        return cls(
            replace(method.encoding(params), text=text, text_weight=params.text_weight, time=time),
            isinstance(params, SelfTraining) and params.self_training,
            params.nonlinear_features if isinstance(params, NonlinearFeatures) else 0,
            params.half_life,
        )

    @property
    def is_plain(self) -> bool:
        """Whether the method takes the encoded rows as they are."""
        return self == Recipe(self.encoding, half_life=self.half_life)

    def feature_map(self, tasks: Tasks, seed: int) -> Nystroem | None:
        """It uses no label but those behind a time column's features."""
        if not self.nonlinear_features:
            return None
        return Nystroem.fit(tasks.X, self.nonlinear_features, seed)

    def prepare(self, tasks: Tasks, feature_map: Nystroem | None, seed: int) -> Tasks:
        """Encoded training rows as the method takes them."""
        tasks = by_recency(tasks, self.half_life)
        if self.self_training and not tasks.is_labelled.all():
            joint = tasks.shared and len(tasks) > 1 and tasks.is_labelled.any()
            tasks = self_train(tasks, seed, _joint_scores(tasks, seed) if joint else None)
        return mapped(tasks, feature_map)


def fit_member(
    method: Method[Any],
    params: Params,
    encode: Encode,
    context: FitContext,
    calibration: Calibration | None = None,
) -> Member:
    """Fit on all rows. `calibration` is the one that held-out rows gave, if any did."""
    recipe = Recipe.of(method, params)
    encoder, tasks = encode(recipe.encoding)
    feature_map = recipe.feature_map(tasks, context.seed)
    tasks = recipe.prepare(tasks, feature_map, context.seed)
    fit, spread = method.fit(tasks, params, context), np.zeros(len(tasks.y), bool)
    spread[:: 1 + len(spread) // 100] = True
    if np.isnan(fit.head.score_tasks(tasks.keep(spread))).any():
        raise InputError("The fit overflowed. Rescale the numbers, or use `preprocess: auto`.")
    if fit.space is None and recipe.encoding.embeds:
        fit = replace(fit, space=EmbeddingSpace(*encoder.spaces[0].embedded_span))
    calibration = calibration or fit.loss.default_calibration()
    return Member(method.name, params.model_dump(), encoder, feature_map, fit, calibration)


def extend_member(member: Member, encoder: Encoder, new: Tasks, context: FitContext) -> Member:
    """`member` with the tasks `new` appended. `encoder` is its own, extended to them."""
    method = METHODS[member.method]
    params = method.params(**member.params)
    if not (admitted := member.fit.loss.admits(new.y)).all():
        # `auto` chose a log link for the earlier labels. These come as near to zero as it allows.
        new = replace(new, y=np.where(admitted, new.y, 1e-3 * np.nanmean(np.abs(new.y)) or 1e-9))
    new = Recipe.of(method, params).prepare(new, member.feature_map, context.seed)
    fit = method.extend(replace(member.fit, warnings=()), params, new, context)
    values = method.covering(params, new.names).model_dump(include=set(member.params))
    return replace(member, params=values, encoder=encoder, fit=fit)


def mapped(tasks: Tasks, feature_map: Nystroem | None) -> Tasks:
    if feature_map is None:
        return tasks
    return replace(tasks, blocks=(feature_map.transform(tasks.X),), n_nonlinear=feature_map.n_added)


def _joint_scores(tasks: Tasks, seed: int) -> Floats:
    """(n, classes) first guesses that draw on every task's labels."""
    fit = Bayes().fit(tasks, BayesParams(loss="squared"), FitContext(seed, screening=True))
    scores = fit.head.score_tasks(tasks)
    return scores if tasks.n_outputs > 1 else np.hstack([-scores, scores])
