"""An id that repeats, such as a customer's, and how the model does on ids that it has not seen.

Held-out rows whose id was trained on can be predicted from memory. That is fair where the same ids
return, so the model is left as it is, and is cross-validated once more with whole ids held out.
"""

from dataclasses import dataclass, replace
from functools import cached_property
from typing import Self

import numpy as np
from scipy import sparse

from jointfit.api_types import NewIdsReport
from jointfit.data.dataset import Dataset
from jointfit.data.tasks import Tasks
from jointfit.model.evaluation import scorer_for
from jointfit.model.model import Model
from jointfit.report.summary import on_new_ids
from jointfit.schema.ids import is_named_as_id
from jointfit.selection.folds import Folds, SplitSpec, make_folds
from jointfit.selection.out_of_fold import Choice
from jointfit.selection.plan import Plan
from jointfit.selection.search import Search, run_to_end
from jointfit.targets.conformal import Conformal, NewIds, id_values
from jointfit.targets.metrics import Scorer
from jointfit.training.uncertainty import Backtest
from jointfit.types import Array, Floats, Ints

_MOST_ROWS, _MOST_COLUMNS = 10_000, 200
#: The fewest values of an id, by whether it is named as one: hours and months are no ids.
_FEWEST_IDS, _FEWEST_REPEATS = {True: 8, False: 25}, 20
#: By this many standard errors, rows with one value must have more similar labels than others.
_CLEARLY_ALIKE = 4
#: A category may be an id by its shape alone if a value has at most this many rows on average.
_MOST_ROWS_AN_ID = 30
#: Folds are run until this many rows are held out.
_ROWS_SCORED = 1000
#: A column that is not named as an id is reported if new values raise the loss by this factor.
_WORSE = 1.15
#: Rows of one id err alike, so only as many of each calibrate as make up this number.
_CALIBRATION_ROWS = 100


def with_new_ids(
    model: Model, known: Backtest, search: Search, plan: Plan, choice: Choice
) -> Model:
    """`model`, with intervals, scores and a warning for new ids if a column is a repeating id.

    `known` is the backtest on the folds of the `search`, which made the `choice`.
    """
    repeated = RepeatedId.find(known.dataset, search.data.tasks)
    if repeated is None or model.conformal is None:
        return model
    if not repeated.leaks(search.folds):
        return model
    folds = repeated.folds(search.data.tasks, search.folds, search.seed)
    if (output := _cross_validated(search, plan, choice, folds)) is None:
        return model
    new = Backtest.of_folds(model, known.dataset, known.y, folds, output)
    if not repeated.matters(known, new):
        return model
    scores, report = repeated.report(new), model.report
    finding = on_new_ids(scores, search.metric)
    if report is not None:
        report.new_ids, report.summary = scores, f"{report.summary} {finding}"
    advice = "If most rows to predict will have new ones, make it the `group_column`."
    warnings = [*model.info.warnings, f"{finding} {advice}"]
    info = model.info.model_copy(update={"warnings": warnings})
    conformal = repeated.calibrated(model.conformal, new)
    return Model(info, model.schema, model.blend, report, model.profile, conformal)


@dataclass(frozen=True)
class RepeatedId:
    """The feature column that is most like an id. `values` has each row's, as a number."""

    column: int
    name: str
    values: Floats

    @classmethod
    def find(cls, dataset: Dataset, tasks: Tasks) -> Self | None:
        """One that is named or shaped like an id, or whose rows have unusually similar labels."""
        frame = dataset.frames[0]
        if not tasks.shared or dataset.layouts:
            return None
        rows = np.flatnonzero(tasks.is_informative)[:_MOST_ROWS]
        rows = np.random.default_rng(0).permutation(rows)
        some, task, n_numbers = frame.take(rows), tasks.row_task[rows], frame.numbers.shape[1]
        labels = tasks.y[rows] if tasks.n_classes else _ranks_in_task(tasks.y[rows], task)
        is_table = n_numbers <= _MOST_COLUMNS and not sparse.issparse(frame.numbers)
        names = list(frame.columns()) or [str(j) for j in range(n_numbers)]
        columns = [*range(n_numbers if is_table else 0)]
        columns += [n_numbers + k for k, c in enumerate(frame.strings) if c.kind == "category"]
        found = []
        for j in columns:
            values = id_values(some, j)
            order = np.argsort(values, kind="stable")[: np.count_nonzero(~np.isnan(values))]
            repeats = np.diff(values[order]) == 0
            n_ids = len(order) - int(repeats.sum())
            # A column that is constant within tasks has new values only in new tasks.
            varies = len(np.unique(values[order] + 1j * task[order])) > len(np.unique(task))
            named = is_named_as_id(names[j])
            if n_ids < _FEWEST_IDS[named] or repeats.sum() < _FEWEST_REPEATS or not varies:
                continue
            steps = np.diff(labels[order])
            likeness = _likeness(steps != 0 if tasks.n_classes else np.abs(steps), repeats)
            shaped = j >= n_numbers and len(order) <= _MOST_ROWS_AN_ID * n_ids
            if (alike := likeness > _CLEARLY_ALIKE) or named or shaped:
                found.append((alike, named, j >= n_numbers, likeness, j))
        if not found:
            return None
        column = max(found)[-1]
        return cls(column, names[column], id_values(frame, column))

    def leaks(self, folds: Folds) -> bool:
        """Whether some of the rows that `folds` hold out have an id that is trained on."""
        codes, last = self._codes, folds.numbers[-1]
        return bool(np.isin(codes[folds.held_out(last)], codes[folds.training(last)]).any())

    def folds(self, tasks: Tasks, usual: Folds, seed: int) -> Folds:
        """Folds that hold out whole ids. Folds by time stay so, and lose a third of the ids."""
        if usual.scheme != "time":
            folds = make_folds(tasks, SplitSpec(group=self._codes), seed, usual.sample is not None)
            return folds.last(_ROWS_SCORED)
        new = np.random.default_rng(seed).permutation(self._codes.max() + 1)[self._codes] % 3 == 0
        trained = ~new if usual.sample is None else ~new & usual.sample
        return replace(usual.keep(new[usual.scored]), sample=trained).last(_ROWS_SCORED)

    def matters(self, known: Backtest, new: Backtest) -> bool:
        """Whether it is named as an id, or the model does worse when it is new."""
        both = np.intersect1d(known.rows, new.rows)
        if is_named_as_id(self.name) or not len(both):
            return True
        known, new = (backtest.take(np.isin(backtest.rows, both)) for backtest in (known, new))
        losses = [_scorer(new).row_losses(backtest.output).sum() for backtest in (known, new)]
        return bool(losses[1] > _WORSE * losses[0])

    def calibrated(self, conformal: Conformal, new: Backtest) -> Conformal:
        """`conformal`, with a calibration on the backtest `new` for rows whose id is unknown."""
        codes = self._codes[new.rows]
        order = np.lexsort((np.random.default_rng(0).random(len(codes)), codes))
        earlier = np.arange(len(order)) - codes[order].searchsorted(codes[order])
        each = max(_CALIBRATION_ROWS // len(np.unique(codes)), 1)
        some = new.take(np.sort(order[earlier < each]))
        known = np.unique(self.values[~np.isnan(new.y)])
        subgroup = NewIds(some.conformal(), self.column, known)
        return replace(conformal, subgroups=(*conformal.subgroups, subgroup))

    def report(self, new: Backtest) -> NewIdsReport:
        scorer = replace(_scorer(new), block=np.unique(self._codes[new.rows] % 32, False, True)[1])
        names = list(new.dataset.take(new.rows).task_names)
        return NewIdsReport(column=self.name, scores=scorer.summary(names, new.output))

    @cached_property
    def _codes(self) -> Ints:
        """Each row that lacks the id counts as an id of its own."""
        return np.unique(self.values, return_inverse=True, equal_nan=False)[1]


def _cross_validated(search: Search, plan: Plan, choice: Choice, folds: Folds) -> Floats | None:
    """The chosen blend's output for the rows that other `folds` hold out, if they are enough."""
    if folds.scored.sum() < _FEWEST_REPEATS:
        return None
    picks = [pick for pick in choice.picks if pick.weight]
    paths = [plan.families[number] for (number, _), *_ in picks]
    paths = [
        path.model_copy(update={"candidates": [path.candidates[pick.place[1]]], "rank": 0})
        for path, pick in zip(paths, picks, strict=True)
    ]
    search = replace(search, folds=folds, compete=False)
    scores = run_to_end(search.plan(paths), search.run_trial, lambda *a: search.advance(*a[:2]))
    if len(scores.scores) < len(picks):
        return None
    picks = [pick._replace(place=(k, 0)) for k, pick in enumerate(picks)]
    return scores.output(choice._replace(picks=picks))


def _scorer(backtest: Backtest) -> Scorer:
    rows = backtest.dataset.take(backtest.rows)
    return scorer_for(backtest.model.info, rows, np.ones(rows.n_rows, bool))


def _ranks_in_task(y: Floats, task: Ints) -> Floats:
    ranks = np.sort(y).searchsorted(y)
    return ranks - (np.bincount(task, ranks) / np.maximum(np.bincount(task), 1))[task]


def _likeness(distances: Array, repeats: Array) -> float:
    """By how many standard errors neighbours in a column differ less in label if they are equal.

    A label that varies smoothly with a number differs as little between neighbouring values.
    """
    within, between = distances[repeats], distances[~repeats]
    error = distances.std() * np.sqrt(1 / len(within) + 1 / len(between))
    return float((between.mean() - within.mean()) / (error or 1))
