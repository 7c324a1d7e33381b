"""A search as pure functions: list the families, run a trial, and gather the held-out scores."""

from collections.abc import Mapping, Sequence
from typing import Any

import numpy as np

from jointfit.data.tasks import Tasks
from jointfit.methods import METHODS
from jointfit.methods.base import FitContext, Method, P, Params
from jointfit.report.metrics import Decision, Scorer, metrics_for
from jointfit.schemas import Metric
from jointfit.training.folds import Folds, Structure, make_folds
from jointfit.training.held_out import HeldOut
from jointfit.training.plan import Family, Plan
from jointfit.training.recipe import Recipe, mapped
from jointfit.types import Array, Progress, no_progress

#: Fewer held-out rows than this cannot rank candidates or calibrate one.
MIN_HELD_OUT = 4


def families_of(
    method: Method[Any], given: Sequence[Params], tasks: Tasks, rank: int | None = 0
) -> list[Family]:
    """The method's candidates for each of `given`: one family for each recipe."""
    paths: dict[Recipe, list[dict[str, Any]]] = {}
    for params in given:
        path = paths.setdefault(Recipe.of(method, params), [])
        for candidate in method.candidates(tasks, params):
            if (values := candidate.model_dump()) not in path:
                path.append(values)
    return [Family(method=method.name, candidates=path, rank=rank) for path in paths.values()]


def run_trial(
    tasks: Tasks,
    folds: Folds,
    fold: int,
    families: Sequence[Family],
    seed: int,
    progress: Progress = no_progress,
) -> list[Array]:
    """For each family, (candidates, the fold's scored rows, outputs) scores.

    Everything that is learned from labels, self-training included, sees the training rows alone.
    """
    recipe = families[0].recipe
    training, held_out = tasks.keep(folds.training(fold)), tasks.keep(folds.held_out(fold))
    if not tasks.shared:
        # Such a task has no scored rows in this fold either.
        present = np.unique(training.row_task[training.is_labelled])
        training, held_out = training.subset(present), held_out.subset(present)
    feature_map = recipe.feature_map(tasks, seed)
    training = recipe.prepare(training, feature_map, seed)
    held_out = mapped(held_out, feature_map)

    context = FitContext(seed, screening=True)
    results, done, total = [], 0, sum(len(family.candidates) for family in families)
    for family in families:
        scores = []
        for fit in METHODS[family.method].path(training, family.params(), context):
            scores.append(fit.head.score_tasks(held_out))
            done += 1
            progress(done / total)
        # Targets far from zero need their digits; class scores do not.
        results.append(np.array(scores, np.float32 if tasks.n_classes else np.float64))
    return results


def gather(
    tasks: Tasks,
    folds: Folds,
    plan: Plan,
    trials: Sequence[Sequence[Array]],
    metric: Metric,
    decision: Decision,
) -> HeldOut:
    """Put the trials' results together, in the order of the scored rows."""
    part = folds.part[folds.scored]
    scores: Mapping[int, Array] = {
        number: np.empty((len(result), len(part), tasks.n_outputs), result.dtype)
        for (fold, group), results in zip(plan.trials(), trials, strict=True)
        for number, result in zip(group, results, strict=True)
        if fold == plan.folds[0]
    }
    for (fold, group), results in zip(plan.trials(), trials, strict=True):
        for number, result in zip(group, results, strict=True):
            scores[number][:, part == fold] = result
    y, row_task = tasks.y[folds.scored], tasks.row_task[folds.scored]
    scorer = Scorer(y, row_task, len(tasks), tasks.n_classes, decision, folds.block, part)
    return HeldOut(plan.families, [scores[n] for n in range(len(scores))], scorer, metric)


def tune(method: Method[P], tasks: Tasks, params: P, seed: int) -> P:
    """`params` with what it leaves out chosen by cross-validation, where labels allow that."""
    candidates = method.candidates(tasks, params)
    if len(candidates) == 1:
        return candidates[0]
    folds = make_folds(tasks, Structure(), seed)
    if folds.scored.sum() < MIN_HELD_OUT:
        return candidates[len(candidates) // 2]
    family = Family(method=method.name, candidates=[c.model_dump() for c in candidates])
    plan = Plan(families=[family], folds=folds.numbers)
    trials = [run_trial(tasks, folds, fold, [family], seed) for fold in plan.folds]
    metric = metrics_for(tasks.n_classes)[0]
    return candidates[gather(tasks, folds, plan, trials, metric, Decision()).choose()[1]]
