"""Calibrating a model's intervals or sets on held-out rows, and measuring how well that works."""

from dataclasses import dataclass, replace
from functools import cached_property
from typing import Self

import numpy as np

from jointfit.api_types import Coverage
from jointfit.data.dataset import Dataset
from jointfit.data.tasks import UNSEEN
from jointfit.model.conformal import Conformal, Intervals, Sets, order_statistics, time_ahead
from jointfit.model.model import Model
from jointfit.model.residual_scale import PredictedRows, ResidualScale
from jointfit.schema.aligned import AlignedRows
from jointfit.selection.folds import Folds
from jointfit.types import Array, Bools, Floats, Ints

_LEVELS = (0.5, 0.8, 0.9, 0.95)
#: At most so many rows fit the spread, and so many are predicted again as of an unknown task.
_MOST_ROWS, _UNSEEN_ROWS = 20_000, 600
#: An unknown task's squared error is taken as at least this multiple of the usual one.
_LEAST_UNSEEN = 1.1
#: The least or the greatest label ends the scale if this share of the labels have it.
_PILED_UP = 0.02
#: New rows' scores replace the earlier ones, but for as many as fill up this number.
_KEPT_SCORES = 300


@dataclass(frozen=True)
class Backtest:
    """Predictions for rows of a data set, made without their labels.

    Attributes:
        rows: their ascending numbers. `y` has all the data set's labels, as `Dataset.targets` does.
        output: predictions or probabilities.
        ahead: how long after its task's last known label each row lay, where rows have a time.
    """

    model: Model
    dataset: Dataset
    y: Floats
    rows: Ints
    output: Floats
    ahead: Floats | None = None

    @classmethod
    def of_folds(
        cls, model: Model, dataset: Dataset, y: Floats, folds: Folds, output: Floats
    ) -> Self:
        """`output` is for the rows that `folds` score."""
        ahead = np.zeros(len(y))
        for fold in folds.numbers if folds.scheme == "time" and dataset.time is not None else ():
            last, own = (
                _last_times(dataset, folds.training(fold) & ~np.isnan(y)),
                folds.held_out(fold),
            )
            ahead[own] = time_ahead(last, dataset.row_task, dataset.time)[own]
        return cls(model, dataset, y, np.flatnonzero(folds.scored), output, ahead[folds.scored])

    def conformal(self) -> Conformal:
        own = self._at_most(_MOST_ROWS)
        return own._calibrated(own._as_unseen())

    def coverage(self, first: Bools, forward: bool) -> list[Coverage]:
        """Calibrated on the `first` rows and tried on the others; unless `forward`, also back."""
        halves = [self.take(own)._at_most(_MOST_ROWS // 2) for own in (first, ~first)]
        if not all(len(half.rows) for half in halves):
            return []
        pairs = [(halves[k]._calibrated(None), halves[1 - k]) for k in range(2 - forward)]
        found = []
        for level in _LEVELS:
            if all(conformal.supports(level) for conformal, _ in pairs):
                outcomes = np.hstack([half._outcomes(own, level) for own, half in pairs])
                covered, width = np.average(outcomes[:2], axis=1, weights=outcomes[2])
                n = outcomes.shape[1]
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
        return np.ones(len(self.rows)) if (own := self.dataset.weight) is None else own[self.rows]

    @cached_property
    def task(self) -> Ints:
        """The model's number for each row's task."""
        return _numbers(self.model, self.dataset)[self.dataset.row_task[self.rows]]

    def scores(self, conformal: Conformal) -> Floats:
        if isinstance(conformal, Intervals):
            return conformal.spread.scaled(self._predicted, self.labels - self.output)
        return self._chances(self.output)

    def _at_most(self, n: int, odds: Floats | float = 1.0) -> "Backtest":
        return self if len(self.rows) <= n else self.take(drawn(len(self.rows), n, odds))

    @cached_property
    def _predicted(self) -> PredictedRows:
        schema, frame, labels = self.model.schema, None, self.model.blend.task_labels
        assert labels is not None
        if schema.shared and not schema.layouts:
            groups = matched_rows(self.model, self.dataset, self.rows)
            frame = groups[0].frame if len(groups) == 1 else None
        ahead = np.zeros(len(self.rows)) if self.ahead is None else self.ahead
        return PredictedRows(self.output, self.task, labels[self.task], frame, ahead)

    def _chances(self, probabilities: Floats | Bools) -> Array:
        return probabilities[np.arange(len(self.rows)), self.labels.astype(np.int64)]

    def _as_unseen(self) -> "Backtest | None":
        """What some of these rows would have got in a task that the model has never seen.

        The model has been fitted to them by now, so only the difference that knowing the task
        makes is taken from it. Its common part also knows the task a little, the more so the
        fewer the tasks.
        """
        blend, T = self.model.blend, len(self.model.info.tasks)
        if blend.borrowed_weights is None or not self.model.schema.shared:
            return None
        some = self._at_most(_UNSEEN_ROWS, 1 / np.bincount(self.task)[self.task])
        groups = matched_rows(self.model, self.dataset, some.rows)
        with np.errstate(all="ignore"):
            own = blend.output(groups, [])
            common = blend.output([rows._replace(task=UNSEEN) for rows in groups], [])
        if some.output.ndim == 2:
            output = np.minimum(some.output * common / np.maximum(own, 1e-12), 1)
        else:
            output = some.output + (common - own) * np.sqrt((T + 1) / max(T - 1, 1))
        return replace(some, output=output) if np.isfinite(output).all() else None

    def _calibrated(self, unseen: "Backtest | None") -> Conformal:
        nothing = np.empty(0)
        if self.output.ndim == 2:
            scores = order_statistics(self._chances(self.output), self.weights)
            return Sets(scores, np.sort(unseen._chances(unseen.output)) if unseen else nothing)
        errors, y = self.labels - self.output, self.y[~np.isnan(self.y)]
        blind = unseen.labels - unseen.output if unseen else self.labels - y.mean()
        times = np.abs(blind).mean() / (np.abs(errors).mean() or 1e-300)
        ratio = float(np.clip(times**2, _LEAST_UNSEEN, 1e6))
        spread, scores = ResidualScale.fit(
            self._predicted, errors, len(self.model.info.tasks), ratio
        )
        if unseen:
            none = np.zeros_like(unseen.task)
            rows = unseen._predicted._replace(task=none + UNSEEN, labels=none)
            nothing = np.sort(spread.scaled(rows, blind))
        last = _last_times(self.dataset, ~np.isnan(self.y)) if spread.drift else None
        return Intervals(order_statistics(scores, self.weights), nothing, spread, *_ends(y), last)

    def _outcomes(self, conformal: Conformal, level: float) -> Floats:
        """(3, n) whether each label was held, how wide that took, and the row's weight."""
        if isinstance(conformal, Intervals):
            lower, upper = conformal.bounds(self._predicted, level).T
            held, width = (lower <= self.labels) & (self.labels <= upper), upper - lower
        else:
            assert isinstance(conformal, Sets)
            bare = np.zeros(len(self.rows), bool)
            members = conformal.members(self.output, self.output.argmax(axis=1), bare, level)
            held, width = self._chances(members), members.sum(axis=1)
        return np.array([held, width, self.weights], np.float64)


def recalibrated(model: Model, rows: Dataset, previous: Model, new_rows: Dataset | None) -> Model:
    """`model`, with intervals or sets that follow the errors of its `previous` version.

    `model` has been fitted to `rows`, of which `previous` has never seen the `new_rows`.
    """
    conformal = _followed(model, previous, new_rows)
    if isinstance(conformal, Intervals) and conformal.last_times is not None:
        conformal = replace(conformal, last_times=_last_times(rows, ~np.isnan(rows.labels.y)))
    return model.with_conformal(conformal)


def _followed(model: Model, previous: Model, new_rows: Dataset | None) -> Conformal | None:
    info = model.info
    same_columns = model.schema.shared and _columns(model) == _columns(previous)
    conformal = model.conformal
    if conformal is None and previous.conformal and (same_columns or not model.schema.shared):
        places = {name: t for t, name in enumerate(previous.info.tasks)}
        order = np.array([places.get(name, UNSEEN) for name in info.tasks])
        conformal = previous.conformal.take_tasks(order)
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
    if conformal is None:
        return backtest.conformal()
    if isinstance(conformal, Intervals) and data.time is not None:
        ahead = time_ahead(conformal.last_times, backtest.task, data.time[rows])
        backtest = replace(backtest, ahead=ahead)
    earlier = conformal.scores
    worth = np.full(len(earlier), min(max(_KEPT_SCORES - len(rows), 0) / len(earlier), 1))
    weights = np.append(backtest.weights / backtest.weights.mean(), worth)
    scores = np.append(backtest.scores(conformal), earlier)[weights > 0]
    return replace(conformal, scores=order_statistics(scores, weights[weights > 0]))


def matched_rows(model: Model, dataset: Dataset, rows: Ints) -> list[AlignedRows]:
    """These ascending rows, of tasks that the model has."""
    some = dataset.take(rows)
    return model.schema.align(some, _numbers(model, some), [])


def _last_times(dataset: Dataset, rows: Bools) -> Floats | None:
    """(T + 1,) the latest time among each task's `rows`, or else among all of them."""
    if dataset.time is None:
        return None
    last = np.full(len(dataset.task_names) + 1, np.nan)
    np.fmax.at(last, dataset.row_task[rows], dataset.time[rows])
    return np.where(np.isnan(last), np.fmax.reduce(last), last)


def _numbers(model: Model, dataset: Dataset) -> Ints:
    places = {name: t for t, name in enumerate(model.info.tasks)}
    return np.array([places.get(name, UNSEEN) for name in dataset.task_names])


def _columns(model: Model) -> tuple[object, ...]:
    return model.schema.spaces[0].n_numbers, model.schema.spaces[0].names


def drawn(n: int, count: int, odds: Floats | float = 1.0) -> Ints:
    """Up to `count` of n places at random, ascending."""
    return np.sort(np.argsort(np.random.default_rng(0).exponential(size=n) / odds)[:count])


def _ends(y: Floats) -> tuple[float | None, float | None]:
    """Of the labels' scale: 0 if none is negative, and an extreme at which labels pile up."""
    enough = max(_PILED_UP * len(y), 10)
    low, high = (float(end) if (y == end).sum() >= enough else None for end in (y.min(), y.max()))
    return 0.0 if low is None and y.min() >= 0 else low, high
