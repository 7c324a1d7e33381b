"""Calibrating a model's intervals or sets on held-out rows, and measuring how well that works."""

from collections.abc import Sequence
from dataclasses import dataclass, replace
from functools import cached_property
from typing import Self, cast

import numpy as np

from jointfit.api_types import Coverage
from jointfit.data.dataset import Dataset
from jointfit.data.keys import NEW_LEVEL
from jointfit.data.task_sizes import TaskMoments
from jointfit.data.tasks import UNSEEN
from jointfit.model.model import Model
from jointfit.schema.aligned import AlignedRows
from jointfit.selection.folds import Folds
from jointfit.targets.conformal import Conformal, Intervals, NewLevels, Observed, OneTask
from jointfit.targets.residual_scale import PredictedRows
from jointfit.types import Bools, Floats, Ints

_LEVELS = (0.5, 0.8, 0.9, 0.95)
#: The most rows that calibrate, and the most that are predicted again as of an unknown task.
_MOST_ROWS, _UNSEEN_ROWS = 20_000, 600
#: A label column with so many held-out rows is calibrated on those alone.
_FEWEST_OF_A_TARGET = 40


@dataclass(frozen=True)
class Backtest:
    """Predictions for rows of a data set, made without their labels.

    Attributes:
        rows: their ascending numbers. `y` has all the data set's labels, as `Dataset.targets` does.
        output: predictions or probabilities.
        ahead: how long after its task's last known label each row lay, where rows have a time.
        n_periods: how many periods were held out in turn, if any were.
    """

    model: Model
    dataset: Dataset
    y: Floats
    rows: Ints
    output: Floats
    ahead: Floats | None = None
    n_periods: int = 0

    @classmethod
    def of_folds(
        cls, model: Model, dataset: Dataset, y: Floats, folds: Folds, output: Floats
    ) -> Self:
        """`output` is for the rows that `folds` score."""
        ahead, n_periods = np.zeros(len(y)), 0
        if folds.scheme == "time" and dataset.time is not None:
            n_periods = len(folds.numbers)
            for fold in folds.numbers:
                last = _last_times(dataset, folds.training(fold) & ~np.isnan(y))
                assert last is not None
                held = folds.held_out(fold)
                ahead[held] = np.fmax(dataset.time[held] - last[dataset.row_task[held]], 0)
        rows = np.flatnonzero(folds.scored)
        return cls(model, dataset, y, rows, output, ahead[rows], n_periods)

    def conformal(self) -> Conformal:
        """The model's intervals or sets, calibrated on these rows."""
        some = self._at_most(_MOST_ROWS)
        conformal = some._calibrated(some._as_unseen())
        for new in _new_groupings(self.model.schema.key_groupings):
            wider = NewLevels(replace(some._calibrated(some._as_unseen(new)), subgroups=()), new)
            conformal = replace(conformal, subgroups=(*conformal.subgroups, wider))
        if isinstance(conformal, Intervals) and self.dataset.time is not None:
            conformal = conformal.with_dates(self.observed)
        return conformal.knowing(_last_times(self.dataset, ~np.isnan(self.y)), None)

    def coverage(self, first: Bools, forward: bool) -> list[Coverage]:
        """Calibrated on the `first` rows and tried on the others; unless `forward`, also back."""
        halves = [self.take(rows)._at_most(_MOST_ROWS // 2) for rows in (first, ~first)]
        if not all(len(half.rows) for half in halves):
            return []
        pairs = [(halves[k]._calibrated(None), halves[1 - k]) for k in range(2 - forward)]
        found = []
        for level in _LEVELS:
            if all(conformal.supports(level) for conformal, _ in pairs):
                outcomes = np.hstack([half._outcomes(other, level) for other, half in pairs])
                (covered, width), n = outcomes.mean(axis=1), outcomes.shape[1]
                found.append(Coverage(level=level, coverage=covered, width=width, n=n))
        return found

    def take(self, chosen: Bools | Ints) -> "Backtest":
        ahead = None if self.ahead is None else self.ahead[chosen]
        return replace(self, rows=self.rows[chosen], output=self.output[chosen], ahead=ahead)

    @cached_property
    def labels(self) -> Floats:
        return self.y[self.rows]

    @cached_property
    def weights(self) -> Floats:
        return (
            np.ones(len(self.rows))
            if self.dataset.weight is None
            else self.dataset.weight[self.rows]
        )

    @cached_property
    def task(self) -> Ints:
        """The model's number for each row's task."""
        return _numbers(self.model, self.dataset)[self.dataset.row_task[self.rows]]

    @cached_property
    def observed(self) -> Observed:
        schema, frame, counts = self.model.schema, None, self.model.blend.task_labels
        assert counts is not None
        if schema.shared and not schema.layouts:
            groups = matched_rows(self.model, self.dataset, self.rows)
            frame = groups[0].frame if len(groups) == 1 else None
        data, zeros = self.dataset, np.zeros(len(self.rows))
        rows = PredictedRows(
            self.output,
            self.task,
            counts[self.task],
            weight=zeros if data.weight is None else self.weights,
            ahead=zeros if self.ahead is None else self.ahead,
            time=None if data.time is None else data.time[self.rows],
            frame=frame,
        )
        return Observed(rows, self.labels)

    def _at_most(self, n: int, odds: Floats | float = 1.0) -> "Backtest":
        return self if len(self.rows) <= n else self.take(drawn(len(self.rows), n, odds))

    def _as_unseen(self, new: Bools | bool = False) -> Observed | None:
        """What some of these rows would have got in a task that the model has never seen.

        The model has been fitted to them by now, so only the difference that knowing the task
        makes is taken from it. Its common part also knows the task a little, the more so the
        fewer the tasks, and so do its levels. `new` are the groupings in which those are unknown.
        """
        blend, T = self.model.blend, len(self.model.info.tasks)
        if blend.cold_start_weights is None or not self.model.schema.shared:
            return None
        some = self._at_most(_UNSEEN_ROWS, 1 / np.bincount(self.task)[self.task])
        groups = matched_rows(self.model, self.dataset, some.rows)
        unseen, n_fitted = [rows._replace(task=UNSEEN) for rows in groups], 1
        if (keys := self.model.schema.tasks.keys) and keys.groupings:
            levels = np.where(new, NEW_LEVEL, keys.levels)
            unseen = [
                own._replace(levels=levels[rows.task])
                for own, rows in zip(unseen, groups, strict=True)
            ]
            counts = np.array([len(np.unique(level)) for level in keys.levels[:-1].T])
            T = int(np.where(new, counts, T).min())
            n_fitted = 1 if np.any(new) else min(int(counts.sum()), T // 2)
        with np.errstate(all="ignore"):
            known, common = blend.output(groups, []), blend.output(unseen, [])
        if some.output.ndim == 2:
            output = np.minimum(some.output * common / np.maximum(known, 1e-12), 1)
        else:
            output = some.output + (common - known) * np.sqrt((T + n_fitted) / max(T - n_fitted, 1))
        none = np.zeros_like(some.task)
        rows = some.observed.rows._replace(predicted=output, task=none + UNSEEN, n_labels=none)
        return Observed(rows, some.labels) if np.isfinite(output).all() else None

    def _calibrated(self, unseen: Observed | None) -> Conformal:
        labels = _moments(self.model, self.dataset, self.y)

        def fit(held_out: Observed, unseen: Observed | None, y: Floats) -> Conformal:
            found = self.model.blend.target.conformal.fit(held_out, unseen, y[~np.isnan(y)], labels)
            is_dated = self.n_periods and isinstance(found, Intervals)
            return cast(Intervals, found).from_periods(self.n_periods) if is_dated else found

        whole, names = fit(self.observed, unseen, self.y), self.dataset.task_names
        columns = self.dataset.reading.get("targets", ())
        if whole.subgroups or len(names) < 2 or not all(name in columns for name in names):
            return whole
        own = []
        for t, task in enumerate(_numbers(self.model, self.dataset).tolist()):
            if (rows := self.task == task).sum() >= _FEWEST_OF_A_TARGET:
                y = self.y[self.dataset.row_task == t]
                own.append(OneTask(fit(self.observed.take(rows), None, y), task))
        return replace(whole, subgroups=tuple(own))

    def _outcomes(self, conformal: Conformal, level: float) -> Floats:
        """(2, n) whether each label was held, and how wide an interval or set that took."""
        region = conformal.at_level(self.observed.rows, level)
        return np.array(self.model.blend.target.coverage(self.labels, self.output, region), float)


def recalibrated(model: Model, rows: Dataset, previous: Model, new_rows: Dataset | None) -> Model:
    """`model`, with intervals or sets that follow the errors of its `previous` version.

    `model` has been fitted to `rows`, of which `previous` has never seen the `new_rows`.
    """
    if (conformal := _followed(model, rows, previous, new_rows)) is None:
        return model
    labelled = ~np.isnan(rows.labels.y)
    frame = rows.frames[0].take(labelled) if model.schema.shared else None
    return model.with_conformal(conformal.knowing(_last_times(rows, labelled), frame))


def with_added_ends(conformal: Conformal, added: Dataset) -> Conformal:
    """For a model that has the `added` tasks after its own: knowing when their labels end."""
    ends = _last_times(added, ~np.isnan(added.labels.y))
    if not isinstance(conformal, Intervals) or conformal.last_times is None or ends is None:
        return conformal
    known = conformal.last_times
    return conformal.knowing(np.r_[known[:-1], ends[:-1], np.fmax(known[-1], ends[-1])], None)


def _followed(
    model: Model, fitted: Dataset, previous: Model, new_rows: Dataset | None
) -> Conformal | None:
    info = model.info
    same_columns = model.schema.shared and _columns(model) == _columns(previous)
    conformal = model.conformal
    if conformal is None and previous.conformal and (same_columns or not model.schema.shared):
        places = {name: t for t, name in enumerate(previous.info.tasks)}
        order = np.array([places.get(name, UNSEEN) for name in info.tasks])
        conformal = previous.conformal.for_tasks(order, _moments(model, fitted, fitted.labels.y))
    if new_rows is None:
        return conformal
    data = previous.schema.conform(new_rows)
    y = data.targets(info.problem, info.classes)[0]
    usable = ~np.isnan(y) & np.isin(data.task_names, previous.info.tasks)[data.row_task]
    usable &= True if data.weight is None else data.weight > 0
    rows = np.flatnonzero(usable)
    if not len(rows) or previous.info.classes != info.classes:
        return conformal
    rows = rows[drawn(len(rows), _MOST_ROWS)]
    output = previous.blend.output(matched_rows(previous, data, rows), [])
    backtest = Backtest(model, data, y, rows, output)
    return backtest.conformal() if conformal is None else conformal.updated(backtest.observed)


def matched_rows(model: Model, dataset: Dataset, rows: Ints) -> list[AlignedRows]:
    """These ascending rows, of tasks that the model has."""
    some = dataset.take(rows)
    return model.schema.align(some, _numbers(model, some), [])


def _new_groupings(groupings: Sequence[Sequence[int]]) -> list[Bools]:
    """The groupings in which a task's level is new: all, or those of each key column."""
    columns = {j for places in groupings for j in places}
    found = {tuple(j in places for places in groupings) for j in columns}
    return (
        list(map(np.array, sorted(found | {(True,) * len(groupings)}, reverse=True)))
        if found
        else []
    )


def _last_times(dataset: Dataset, rows: Bools) -> Floats | None:
    """(T + 1,) the latest time among each task's `rows`, or else among all of them."""
    if dataset.time is None:
        return None
    last = np.full(len(dataset.task_names) + 1, np.nan)
    np.fmax.at(last, dataset.row_task[rows], dataset.time[rows])
    return np.where(np.isnan(last), np.fmax.reduce(last), last)


def _moments(model: Model, dataset: Dataset, y: Floats) -> TaskMoments:
    """Of the labels `y`, for each of the model's tasks."""
    task = _numbers(model, dataset)[dataset.row_task]
    return TaskMoments.of_labels(y[task != UNSEEN], task[task != UNSEEN], len(model.info.tasks))


def _numbers(model: Model, dataset: Dataset) -> Ints:
    places = {name: t for t, name in enumerate(model.info.tasks)}
    return np.array([places.get(name, UNSEEN) for name in dataset.task_names])


def _columns(model: Model) -> tuple[object, ...]:
    return model.schema.spaces[0].n_numbers, model.schema.spaces[0].names


def drawn(n: int, count: int, odds: Floats | float = 1.0) -> Ints:
    """Up to `count` of n places at random, ascending."""
    return np.sort(np.argsort(np.random.default_rng(0).exponential(size=n) / odds)[:count])
