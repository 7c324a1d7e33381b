"""Training rows with the features of their time column.

Those rest on labels, so each fold has its own, fitted to the rows that it trains on.
"""

from collections.abc import Sequence
from dataclasses import replace
from functools import cached_property
from typing import NamedTuple

import numpy as np

from jointfit.data.dataset import Dataset
from jointfit.data.frame import stored_values
from jointfit.data.tasks import UNSEEN, Tasks
from jointfit.features.columns import joined
from jointfit.features.encoder import Encoder, Encoding
from jointfit.features.time.calendar import Calendar
from jointfit.features.time.columns import TimeFeatures
from jointfit.features.time.history import History, LastPeriod, LevelAndSeason
from jointfit.features.time.series import Series
from jointfit.selection.folds import Folds
from jointfit.types import Bools, Floats, Ints, Label

#: So many classes have their recent share followed.
_MOST_CLASSES = 6
#: The share of the labels' variance that the history must explain for a method to start from it.
_CLOSE = 0.5


class _Fitted(NamedTuple):
    """Histories, and what each expects of every row: of one that it has seen, from earlier rows."""

    histories: tuple[History, ...]
    expected: list[Floats]


class Dated:
    """The time column of `dataset`, whose labels are `y`.

    `plain`: the numbers are to be taken as given, so only a method that uses none gets the time's.
    """

    def __init__(self, dataset: Dataset, y: Floats, classes: Sequence[Label], plain: bool) -> None:
        self._plain = plain and any(frame.width for frame in dataset.frames)
        self._dataset, self._y, self._classes = dataset, y, classes
        self._fitted: dict[tuple[str, int | None], _Fitted] = {}

    @cached_property
    def calendar(self) -> Calendar:
        data, time, known = self._dataset, self._dataset.local_time, ~np.isnan(self._y)
        assert time is not None
        return Calendar.fit(time[known], data.row_task[known], data.time_is_date)

    @cached_property
    def days(self) -> Floats:
        assert self._dataset.local_time is not None
        return self.calendar.days(self._dataset.local_time)

    @property
    def horizon_share(self) -> float:
        """How far ahead predictions are judged, as a share of the time that the labels cover."""
        span = float(np.ptp(self.days[~np.isnan(self._y)]))
        return self.calendar.horizon(span) / (span or 1)

    def encoded(self, encoder: Encoder, tasks: Tasks, encoding: Encoding) -> tuple[Encoder, Tasks]:
        """`encoder` and its `tasks` with the time's features, fitted to all rows."""
        if not self._gives(encoding):
            return encoder, tasks
        features, columns = self._features(tasks, encoding, np.ones(len(self._y), bool), None)
        return replace(encoder, time=features), _to_fit(_with(tasks, features, columns), features)

    def split(self, tasks: Tasks, encoding: Encoding, folds: Folds, fold: int) -> list[Tasks]:
        """The rows that a fold trains on and holds out. `tasks` lack the time's features."""
        if not self._gives(encoding):
            return [tasks.keep(folds.training(fold)), tasks.keep(folds.held_out(fold))]
        features, columns = self._features(tasks, encoding, folds.training(fold), fold)
        tasks = _with(tasks, features, columns)
        return [
            _to_fit(tasks.keep(folds.training(fold)), features),
            tasks.keep(folds.held_out(fold)),
        ]

    def _gives(self, encoding: Encoding) -> bool:
        return encoding.time is not None and (not self._plain or encoding.time.start == "always")

    def _features(
        self, tasks: Tasks, encoding: Encoding, rows: Bools, fold: int | None
    ) -> tuple[TimeFeatures, Floats]:
        """Fitted to `rows`, and their values in all rows."""
        use, rows = encoding.time, rows & tasks.is_informative
        assert use is not None
        if (key := (use.history, fold)) not in self._fitted:
            self._fitted[key] = self._fit(tasks, use.history, rows)
        histories, expected = self._fitted[key]
        (labels, *_), weights = _followed(tasks)
        y, days = labels[rows], self.days[rows]
        starts = not self._classes and use.start != "never"
        if starts and use.start == "if_close":
            error = np.average((y - expected[0][rows, 1]) ** 2, weights=weights[rows])
            starts = bool(error < (1 - _CLOSE) * np.cov(y, aweights=weights[rows], ddof=0))
        named = [str(self._classes[k]) for k in _followed_classes(len(self._classes))]
        features = TimeFeatures(
            column=self._dataset.time_column or "time",
            calendar=self.calendar,
            histories=histories,
            classes=named or None,
            first=float(days.min()),
            last=float(days.max()),
            raw=encoding.raw,
            least=(np.quantile(y[y > 0], 0.05) / 4 if y.any() else 1e-9) if use.log else None,
            starts=starts,
            shift=np.zeros(1),
            scale=np.ones(1),
        )
        columns = features.scaled(self.days, expected)
        shift, scale = np.zeros(columns.shape[1]), np.ones(columns.shape[1])
        if not encoding.raw:
            own, waves = columns[rows], slice(1, -(len(named) or 2))
            shift, spread = (
                own.min(axis=0) if encoding.nonnegative else own.mean(axis=0),
                own.std(0),
            )
            spread[waves] = 1
            if encoding.nonnegative:
                shift[waves] = -1
            # What hardly varies in training must not be blown up where it does.
            flat = spread <= 1e-9 * np.abs(own).max()
            scale = _size(tasks, len(shift)) / np.where(flat, np.abs(own).max() or 1, spread)
        return replace(features, shift=shift, scale=scale), (columns - shift) * scale

    def _fit(self, tasks: Tasks, kind: str, rows: Bools) -> _Fitted:
        histories, expected = list[History](), []
        for series, seen in _series(tasks, self.days, rows):
            history: History
            if kind == "last_period":
                history, own = LastPeriod.fit(self.calendar, series)
            else:
                amounts, shared = not self._classes, kind == "shared"
                history, own = LevelAndSeason.fit(
                    self.calendar, series, amounts=amounts, shared=shared
                )
            histories.append(history)
            expected.append(history.expected(tasks.row_task, self.days))
            expected[-1][seen] = own
        return _Fitted(tuple(histories), expected)


def with_new_tasks(
    features: TimeFeatures, n_tasks: int, new: Tasks, time: Floats | None
) -> tuple[TimeFeatures, Tasks]:
    """`features` of `n_tasks` tasks with the `new` ones after them, and those with the features."""
    days = features.calendar.days(np.full(len(new.y), np.nan) if time is None else time)
    task = n_tasks + new.row_task
    if new.is_informative.any():
        histories, expected = [], []
        for old, (series, seen) in zip(
            features.histories, _series(new, days, new.is_informative), strict=True
        ):
            history, own = old.extended(series)
            histories.append(history)
            expected.append(history.expected(task, days))
            expected[-1][seen] = own
        features = replace(features, histories=tuple(histories))
    else:
        features = features.take_tasks(np.append(np.arange(n_tasks), np.full(len(new), UNSEEN)))
        expected = [history.expected(task, days) for history in features.histories]
    tasks = _with(replace(new, time=days), features, features.scaled(days, expected))
    return features, _to_fit(tasks, features)


def _followed_classes(n_classes: int) -> range:
    return range(n_classes == 2, min(n_classes, _MOST_CLASSES))


def _followed(tasks: Tasks) -> tuple[list[Floats], Floats]:
    """What each history follows, and the rows' weights in it. An exposure makes labels rates."""
    weights = np.ones(len(tasks.y)) if tasks.weights is None else tasks.weights
    if tasks.n_classes:
        return [1.0 * (tasks.y == k) for k in _followed_classes(tasks.n_classes)], weights
    exposure = 1.0 if tasks.base_score is None else np.exp(tasks.base_score)
    return [tasks.y / exposure], weights * exposure


def _series(tasks: Tasks, days: Floats, rows: Bools) -> list[tuple[Series, Ints]]:
    """For each history its series of `rows`, and their places among all rows."""
    (labels, weights), places = _followed(tasks), np.flatnonzero(rows)
    places = places[np.lexsort((days[places], tasks.row_task[places]))]
    task, days, weights = tasks.row_task[places], days[places], weights[places]
    return [(Series(len(tasks), task, days, y[places], weights), places) for y in labels]


def _size(tasks: Tasks, width: int) -> float:
    """Beside rows of unit length, such as of words, the time's features must not take over."""
    length = sum(np.sum(stored_values(X) ** 2) for X in tasks.blocks) / len(tasks.y)
    return float(np.sqrt(np.clip(2 * length / width, 0.02, 1))) if length else 1.0


def _with(tasks: Tasks, features: TimeFeatures, columns: Floats) -> Tasks:
    """With these `columns` last, and their start in the base score."""
    spans = [slice(None)] if tasks.shared else map(tasks.rows, range(len(tasks)))
    blocks = tuple(joined([X, columns[rows]]) for X, rows in zip(tasks.blocks, spans, strict=True))
    base_score, origin = tasks.base_score, tasks.origin
    if features.starts:
        base_score = tasks.with_base_score(features.start(columns)[:, None])[:, 0]
    if tasks.shared:
        origin = np.zeros(tasks.X.shape[1]) if origin is None else origin
        origin = np.append(origin, -features.shift * features.scale)
    return replace(
        tasks, blocks=blocks, base_score=base_score, origin=origin, has_start=features.starts
    )


def _to_fit(tasks: Tasks, features: TimeFeatures) -> Tasks:
    """Only a log link takes a base score. Other methods fit what the start leaves of the labels."""
    if features.least or tasks.base_score is None:
        return tasks
    return replace(tasks, y=tasks.y - tasks.base_score, base_score=None)


def by_recency(tasks: Tasks, half_life: float | None) -> Tasks:
    """With weights that halve for each `half_life` before a task's last label, and no times."""
    known = tasks.is_informative
    if tasks.time is None or not half_life or not known.any():
        return tasks if tasks.time is None else replace(tasks, time=None)
    last = np.full(len(tasks), -np.inf)
    np.maximum.at(last, tasks.row_task[known], tasks.time[known])
    recency = 0.5 ** np.clip((last[tasks.row_task] - tasks.time) / half_life, 0, 20)
    weights = np.ones(len(recency)) if tasks.weights is None else tasks.weights
    recency /= np.average(recency[known], weights=weights[known])
    return replace(tasks, weights=weights * recency, time=None)
