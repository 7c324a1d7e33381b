"""The report: an honest comparison of the model with the baselines.

The winner of a search owes part of its score to luck. So the whole choice, from the race to the
blend's weights and calibration, is made on one half of the held-out rows and scored on the other,
both ways round. By time, it is made for each fold on the earlier ones, and the first is not scored.
Each baseline chooses its settings in the same way.
"""

from collections.abc import Callable, Iterator
from dataclasses import replace

import numpy as np

from jointfit.api_types import Comparison, Report, SearchPoint
from jointfit.data.keys import TaskKeys
from jointfit.data.tasks import Tasks
from jointfit.methods import METHODS
from jointfit.methods.auto import Role
from jointfit.methods.recipe import SoftLabels
from jointfit.report.comparison import compare, verdicts
from jointfit.report.summary import Character, summarise
from jointfit.selection.folds import Folds
from jointfit.selection.out_of_fold import Choice, OutOfFoldPredictions
from jointfit.selection.plan import CandidatePath, Plan
from jointfit.selection.search import MIN_HELD_OUT
from jointfit.targets.calibration import Calibration
from jointfit.targets.metrics import LOSSES, Scorer, with_nulls
from jointfit.types import Floats


class NestedSelection:
    """Held-out outputs of a rule of choice, each row's from what other rows chose.

    Attributes:
        folds, held_out: with only the rows that get an output.
    """

    def __init__(self, held_out: OutOfFoldPredictions, folds: Folds, plan: Plan) -> None:
        first, part, kept = folds.halves(), folds.part[folds.scored], plan.kept or (None, None)
        rounds = [(first, kept[0], ~first), (~first, kept[1], first)]
        later = [k for k in folds.numbers if np.count_nonzero(part < k) >= MIN_HELD_OUT]
        if folds.scheme == "time" and np.isin(part, later).sum() >= MIN_HELD_OUT:
            # The second fold had a say in the race, so it takes only what the first kept.
            second = folds.numbers[1]
            rounds = [(part < k, kept[0] if k == second else None, part == k) for k in later]
        scored = np.any([rows for *_, rows in rounds], axis=0)
        self.folds, self.held_out = folds.keep(scored), held_out.keep(scored)
        if folds.scheme == "time":  # The tasks' scales, too, come from the rows that choose.
            held_out = replace(held_out, scorer=replace(held_out.scorer, levels=None))
        self._choosers = [held_out.keep(rows, places) for rows, places, _ in rounds]
        self._rows = [rows[scored] for *_, rows in rounds]

    def output(self, choose: Callable[[OutOfFoldPredictions], Choice]) -> Floats:
        output, *others = (self.held_out.output(choose(part)) for part in self._choosers)
        for rows, other in zip(self._rows[1:], others, strict=True):
            output[rows] = other[rows]
        return output

    def best(self, wanted: Callable[[CandidatePath], bool]) -> Floats | None:
        """Of the best candidate among the families that are `wanted`, if there are any."""
        if not all(half.numbers(wanted) for half in self._choosers):
            return None
        return self.output(lambda half: half.alone(half.best(half.numbers(wanted))))

    def unless_better_alone(
        self, held_out: OutOfFoldPredictions, choice: Choice, output: Floats
    ) -> tuple[Choice, Floats]:
        """The choice and its nested `output`, or one model per task if that is clearly better."""

        def is_baseline(family: CandidatePath) -> bool:
            return "independent" in family.roles

        scorer, metric = self.held_out.scorer, held_out.metric
        if (alone := self.best(is_baseline)) is None:
            return choice, output
        gain = scorer.score(metric, alone) - scorer.score(metric, output)
        if verdicts(gain, scorer)[-1] != "better":
            return choice, output
        picks = [held_out.pick(held_out.best(held_out.numbers(is_baseline)))]
        sharing = [p for p in choice.picks if METHODS[held_out.families[p.place[0]].method].shares]
        # One that shares stays, to answer for tasks that have no labels.
        return Choice(picks + [held_out.pick(p.place, 0.0) for p in sharing[:1]]), alone


def make_report(
    tasks: Tasks,
    plan: Plan,
    held_out: OutOfFoldPredictions,
    cross: NestedSelection,
    model: Floats,
    chosen: Choice,
    automatic: bool,
    keys: TaskKeys | None,
) -> Report:
    """`model` is the output of `cross` for the rule that made the choice."""
    names, scorer, metric = list(tasks.names), cross.held_out.scorer, held_out.metric
    folds, scorer = cross.folds, replace(scorer, keys=keys.groups()) if keys else scorer

    def baseline(role: Role) -> Floats | None:
        return cross.best(lambda family: role in family.roles)

    def versus(other: Floats | None, rival: Floats | None = None) -> Comparison | None:
        if other is None:
            return None
        gain = scorer.score(metric, model if rival is None else rival) - scorer.score(metric, other)
        return compare(gain, scorer, names if rival is None else [], informative)

    def beats(rival: Floats | None, other: Floats | None) -> bool:
        comparison = None if rival is None else versus(other, rival)
        return comparison is not None and comparison.verdict == "better"

    independent, pooled, boosted = baseline("independent"), baseline("pooled"), baseline("boosted")
    last_period = baseline("last_period")
    informative = _beats_featureless(tasks, folds, scorer, model)
    report = Report(
        metric=metric,
        higher_is_better=metric not in LOSSES,
        summary="",
        sharing_helped=False,
        validation=folds.describe(),
        model=scorer.summary(names, model),
        independent=None if independent is None else scorer.summary(names, independent),
        pooled=None if pooled is None else scorer.summary(names, pooled),
        boosted=None if boosted is None else scorer.summary(names, boosted),
        versus_independent=versus(independent),
        versus_pooled=versus(pooled),
        versus_boosted=versus(boosted),
        last_period=None if last_period is None else scorer.summary(names, last_period),
        versus_last_period=versus(last_period),
        search=list(_search_points(plan, held_out, chosen)),
    )
    picks = sorted((pick for pick in chosen.picks if pick.weight), key=lambda pick: -pick.weight)
    used = [held_out.families[pick.place[0]] for pick in picks]
    shares = len(tasks) > 1 and any(METHODS[family.method].shares for family in used)
    self_trains = any(family.recipe.has(SoftLabels) for family in used)
    alone = report.versus_independent
    if independent is not None and alone is not None and alone.verdict == "worse":
        # Then it is the model that failed, and the features may be good.
        informative = informative or _beats_featureless(tasks, folds, scorer, independent)
    ahead = independent is not None and alone is not None and alone.verdict == "better"
    report.sharing_helped = shares and ahead
    if report.sharing_helped and self_trains:
        report.sharing_helped = beats(model, baseline("self_trained"))
    if ahead and any(METHODS[family.method].warm_start_param for family in used):
        # What a linear model gains by sharing tells how much is left to the trees.
        linear = cross.best(lambda f: f.is_linear or not METHODS[f.method].uses_features)
        assert independent is not None
        assert linear is not None
        full, plain, least = (scorer.score(metric, o).overall for o in (model, linear, independent))
        report.owed_to_trees = beats(model, linear) and plain - least < (full - least) / 2
        if report.owed_to_trees and not (beats(linear, independent) or beats(model, boosted)):
            report.sharing_helped = False
    character = Character(used[0].method, shares, self_trains, informative, automatic)
    report.summary = summarise(report, character)
    return report


def _beats_featureless(tasks: Tasks, folds: Folds, scorer: Scorer, model: Floats) -> bool:
    """Whether the model clearly beats the best guess that ignores the features.

    That guess is each task's mean label or class shares, shrunk towards those of all tasks.
    """
    target, n, T = scorer.target, len(tasks.y), len(tasks)
    weights = np.ones(n) if tasks.weights is None else tasks.weights / tasks.weights.mean()
    exposure = np.exp(tasks.with_base_score(np.zeros((n, 1))))
    exposure /= exposure.mean()
    columns = np.hstack([target.columns(np.nan_to_num(tasks.y)), exposure])
    by_fold = []
    for fold in folds.numbers:
        counted = weights * (folds.training(fold) & tasks.is_labelled)
        sums = np.array([np.bincount(tasks.row_task, counted * c, T) for c in columns.T], float).T
        by_fold.append(target.blind_guesses(sums[:, :-1], sums[:, -1:]))
    fold_of_row = np.searchsorted(folds.numbers, folds.part[folds.scored])
    guesses = np.array(by_fold)[fold_of_row, :, scorer.row_task] * exposure[folds.scored, None]
    metric, scorer, scores = target.metrics[0], scorer.as_one_task(), []
    for guess in guesses.swapaxes(0, 1):
        # A guess at a quantile is a mean, shifted.
        shift = target.loss.calibration(guess, scorer.y, scorer.weights) or Calibration()
        scores.append(scorer.score(metric, guess.reshape(model.shape) + shift.bias))
    gain = scorer.score(metric, model) - max(scores, key=lambda score: score.overall)
    return verdicts(gain, scorer)[-1] == "better"


def _search_points(
    plan: Plan, held_out: OutOfFoldPredictions, chosen: Choice
) -> Iterator[SearchPoint]:
    """Every candidate that ran on all folds, and one unscored point for a family that did not."""
    sign = -1 if held_out.metric in LOSSES else 1
    members = {pick.place for pick in chosen.picks if pick.weight}
    for number, family in enumerate(plan.families):
        if family.rank is None:
            continue
        long = METHODS[family.method].params.listlike
        shown = [{k: v for k, v in values.items() if k not in long} for values in family.candidates]
        places = [place for place in held_out.scores if place[0] == number]
        for place in places:
            estimate = held_out.score_alone(place)
            score, error = with_nulls(np.array([sign * estimate.overall, estimate.errors[-1]]))
            yield SearchPoint(
                method=family.method,
                params=shown[place[1]],
                score=score,
                standard_error=error,
                chosen=place in members,
            )
        if not places:
            fixed = {k: v for k, v in shown[0].items() if all(values[k] == v for values in shown)}
            unscored = {"score": None, "standard_error": None, "chosen": False, "dropped": True}
            yield SearchPoint.model_validate({"method": family.method, "params": fixed} | unscored)
