"""Methods that answer from each task's earlier labels alone, through the time column."""

from collections.abc import Iterable, Iterator, Sequence
from dataclasses import replace
from typing import Any, ClassVar

import numpy as np

from jointfit.data.tasks import Tasks
from jointfit.heads.constant import ConstantHead
from jointfit.methods.auto import DataTraits, Entry, Role
from jointfit.methods.base import Fit, FitContext, Method, Params
from jointfit.solvers.forecasting.grid import ratio
from jointfit.solvers.forecasting.smoothing import Theta
from jointfit.targets.losses import loss_named
from jointfit.transforms.time_features import TimeUse
from jointfit.types import Floats


class NoParams(Params):
    """There is nothing to set."""


class HistoryMethod(Method[NoParams]):
    """The time's features hold the whole prediction, as an offset, so the head adds nothing.

    Without a time column all of a task's rows are one period, and the head is their mean.
    """

    params = NoParams
    problems = ("regression",)
    per_task = True
    linear = False
    floors = True
    takes_weights = True
    uses_features = False
    rank: ClassVar[int]

    def auto_entries(self, data: DataTraits) -> Iterable[Entry]:
        return [Entry(self.rank, {})] if data.is_dated and not data.tasks.n_classes else []

    def path(
        self, tasks: Tasks, candidates: Sequence[NoParams], context: FitContext
    ) -> Iterator[Fit]:
        loss = loss_named("squared", 0)
        fit = Fit(ConstantHead(np.zeros(len(tasks) + 1)), loss=loss)
        if not tasks.has_offset:
            warning = f"With no time column, `{self.name}` predicts each task's mean label."
            overall = float(np.nanmean(tasks.y))
            means = np.append(_means(tasks, overall), overall)
            fit = Fit(ConstantHead(means), warnings=(warning,), loss=loss)
        yield from [fit] * len(candidates)

    def extend(self, fit: Fit, params: NoParams, new: Tasks, context: FitContext) -> Fit:
        assert isinstance(fit.head, ConstantHead)
        old = fit.head.values
        added = np.zeros(len(new)) if new.has_offset else _means(new, old[-1])
        return replace(fit, head=ConstantHead(np.concatenate([old[:-1], added, old[-1:]])))

    def memory(self, tasks: Tasks, params: NoParams) -> int:
        return 8 * len(tasks)


class Seasonal(HistoryMethod):
    name = "seasonal"
    summary = "Damped exponential smoothing of each task, with seasons that the tasks share."
    rank = 1

    def time_use(self, params: NoParams) -> TimeUse:
        return TimeUse("shared", offset="always")


class ThetaMethod(HistoryMethod):
    name = "theta"
    summary = "Each task's smoothed level and half its slope, with seasons that the tasks share."
    rank = 1

    def auto_entries(self, data: DataTraits) -> Iterable[Entry]:
        return super().auto_entries(data) if data.is_series else []

    def time_use(self, params: NoParams) -> TimeUse:
        return TimeUse(offset="always", forecaster=Theta)


class LastPeriodMethod(HistoryMethod):
    name = "last_period"
    summary = "Each task's label in the same period last year, or else its last label."
    shares = False
    rank = 3

    def baselines(self, data: DataTraits) -> dict[Role, dict[str, Any]]:
        is_plain = not data.tasks.n_classes and data.tasks.base_score is None
        return {"last_period": {}} if data.is_dated and is_plain else {}

    def time_use(self, params: NoParams) -> TimeUse:
        return TimeUse("last_period", offset="always")


def _means(tasks: Tasks, otherwise: float) -> Floats:
    tasks = tasks.informative()
    weights = np.ones(len(tasks.y)) if tasks.weights is None else tasks.weights
    sums = (
        np.bincount(tasks.row_task, values, len(tasks))
        for values in (weights * (tasks.y - otherwise), weights)
    )
    return otherwise + ratio(*sums)
