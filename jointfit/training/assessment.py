"""The report: an honest comparison of the chosen model with the two baselines.

The winner of a search owes part of its score to luck. So the whole choice, calibration included,
is made on one half of the held-out rows and scored on the other, both ways round. Each baseline
chooses its penalty in the same way.
"""

from collections.abc import Callable

import numpy as np
from scipy.special import stdtrit

from jointfit.data.tasks import Tasks
from jointfit.methods import METHODS
from jointfit.report.metrics import LOSSES, Estimate, Scorer, metrics_for, with_nulls
from jointfit.report.summary import summarise
from jointfit.schemas import Comparison, Report, SearchPoint, TaskGain, Verdict
from jointfit.training.folds import Folds
from jointfit.training.held_out import HeldOut, Place
from jointfit.types import Floats


def make_report(tasks: Tasks, folds: Folds, held_out: HeldOut, chosen: Place) -> Report:
    names, scorer, metric = list(tasks.names), held_out.scorer, held_out.metric
    first = folds.halves()
    halves = (held_out.keep(first), held_out.keep(~first))

    def cross_chosen(choose: Callable[[HeldOut], Place]) -> Floats:
        outputs = []
        for chooser, other in (halves, halves[::-1]):
            place = choose(chooser)
            outputs.append(other.output(place, chooser.calibration(place)))
        output = np.concatenate(outputs)
        output[~first], output[first] = outputs
        return output

    def baseline(method: str, self_trains: bool = False) -> Floats | None:
        own = [
            n
            for n, family in enumerate(held_out.families)
            if family.baseline and (family.method, family.self_trains) == (method, self_trains)
        ]
        return cross_chosen(lambda half: half.best(own)) if own else None

    model = cross_chosen(HeldOut.choose)
    independent, pooled = baseline("independent"), baseline("pooled")
    informative = _beats_featureless(tasks, folds, scorer, model)

    def versus(other: Floats | None) -> Comparison | None:
        if other is None:
            return None
        gain = scorer.merit(metric, model) - scorer.merit(metric, other)
        return _comparison(gain, scorer, names, informative)

    family = held_out.families[chosen[0]]
    report = Report(
        metric=metric,
        higher_is_better=metric not in LOSSES,
        summary="",
        sharing_helped=False,
        validation=folds.describe(),
        model=scorer.scores(names, model),
        independent=None if independent is None else scorer.scores(names, independent),
        pooled=None if pooled is None else scorer.scores(names, pooled),
        versus_independent=versus(independent),
        versus_pooled=versus(pooled),
        search=_curve(held_out, chosen),
    )
    shares = len(tasks) > 1 and METHODS[family.method].shares
    alone = report.versus_independent
    if independent is not None and alone is not None and alone.verdict == "worse":
        # Then it is the model that failed, and the features may be good.
        informative = informative or _beats_featureless(tasks, folds, scorer, independent)
    report.sharing_helped = shares and alone is not None and alone.verdict == "better"
    if report.sharing_helped and family.self_trains:
        taught = versus(baseline("independent", self_trains=True))
        report.sharing_helped = taught is not None and taught.verdict == "better"
    report.summary = summarise(report, family.method, family.self_trains, shares, informative)
    return report


def _verdicts(gain: Estimate, scorer: Scorer) -> list[Verdict]:
    """Whether each 95% interval, by Student's t, lies to one side of zero."""
    margin = stdtrit(scorer.blocks_by_task - 1, 0.975) * gain.errors + 1e-9
    sides = np.select(
        [gain.values[0] > margin, gain.values[0] < -margin], ["better", "worse"], "unclear"
    )
    return sides.tolist()


def _comparison(gain: Estimate, scorer: Scorer, names: list[str], informative: bool) -> Comparison:
    verdicts = _verdicts(gain, scorer)
    if not informative:
        # Overfitting noise less than a baseline does is no gain worth claiming.
        verdicts = ["unclear" if verdict == "better" else verdict for verdict in verdicts]
    *tasks, overall = (
        {"gain": value, "standard_error": error, "verdict": verdict}
        for value, error, verdict in zip(
            with_nulls(gain.values[0]), with_nulls(gain.errors), verdicts, strict=True
        )
    )
    gains = [
        TaskGain.model_validate(row | {"name": name})
        for name, row in zip(names, tasks, strict=True)
    ]
    return Comparison.model_validate(overall | {"tasks": gains})


def _beats_featureless(tasks: Tasks, folds: Folds, scorer: Scorer, model: Floats) -> bool:
    """Whether the model clearly beats the best guess that ignores the features.

    That guess is each task's mean label or class shares, shrunk towards those of all tasks.
    """
    labels = tasks.class_shares() if tasks.n_classes else np.nan_to_num(tasks.y)[:, None]
    part = folds.part[folds.scored]
    weights = (0.1, 1.0, 4.0, 16.0, 64.0, 1e9)
    guesses = np.empty((len(weights), len(part), labels.shape[1]))
    for fold in folds.numbers:
        rows = folds.training(fold) & tasks.is_labelled
        sums = np.zeros((len(tasks), labels.shape[1]))
        np.add.at(sums, tasks.row_task[rows], labels[rows])
        counts = np.bincount(tasks.row_task[rows], minlength=len(tasks))[:, None]
        smoothing = 0.5 if tasks.n_classes else 0.0
        overall = (sums.sum(axis=0) + smoothing) / (counts.sum() + smoothing * tasks.n_classes)
        for guess, weight in zip(guesses, weights, strict=True):
            means = (sums + weight * overall) / (counts + weight)
            guess[part == fold] = means[scorer.row_task[part == fold]]
    metric = metrics_for(tasks.n_classes)[0]
    merits = [scorer.merit(metric, guess if tasks.n_classes else guess[:, 0]) for guess in guesses]
    gain = scorer.merit(metric, model) - max(merits, key=lambda merit: merit.overall)
    return _verdicts(gain, scorer)[-1] == "better"


def _curve(held_out: HeldOut, chosen: Place) -> list[SearchPoint]:
    sign = -1 if held_out.metric in LOSSES else 1
    points = []
    for (number, k), (merit, error) in held_out.curve().items():
        family = held_out.families[number]
        if family.rank is not None:
            score, standard_error = with_nulls(np.array([sign * merit, error]))
            points.append(
                SearchPoint(
                    method=family.method,
                    params=family.candidates[k],
                    score=score,
                    standard_error=standard_error,
                    chosen=(number, k) == chosen,
                )
            )
    return points
