"""The transform that turns a time column into a trend, cycles, and each task's level and season."""

from collections.abc import Mapping
from dataclasses import asdict, dataclass, replace
from typing import Any, Literal, NamedTuple, Self

import numpy as np

from jointfit.archive import grouped, prefixed
from jointfit.data.frame import stored_values
from jointfit.data.tasks import UNSEEN, Tasks
from jointfit.features.time.calendar import Calendar
from jointfit.features.time.history import History, LastPeriod, LevelAndSeason
from jointfit.features.time.series import Series
from jointfit.solvers.forecasting.grid import Forecaster
from jointfit.solvers.forecasting.smoothing import Smoothing
from jointfit.stage import Stage
from jointfit.transforms.base import (
    TASK,
    TIME,
    Contributions,
    EncodedRows,
    Pipeline,
    Transform,
    TransformContext,
    append_features,
)
from jointfit.types import Array, Floats, Ints

_CYCLE_NAMES = {"year": "season", "week": "weekday", "day": "hour"}
#: Three harmonics tell all seven days apart.
_HARMONICS = {"year": 2, "week": 3, "day": 2}
#: A class's recent share is taken as no nearer than this to 0 or 1.
_LEAST_SHARE = 0.01
#: So many classes have their recent share followed.
_MOST_CLASSES = 6
#: The share of the labels' variance that the history must explain to serve as an offset.
_CLOSE = 0.5


class TimeUse(NamedTuple):
    """What a method wants of the time column.

    Attributes:
        history: a level and season that tasks help each other to, or that each task has from its
            own labels alone, or the label of the last such period.
        forecaster: of a level that tasks help each other to.
        log: the method's scores are logarithms, if no label is negative.
        offset: whether the method learns only the difference from the label that the history
            expects: always, never, or if that label is close.
        raw: for trees, which take how far round each cycle a row is, unscaled, and not waves.
        nonnegative: the method takes no negative feature.
    """

    history: Literal["shared", "separate", "last_period"] = "shared"
    log: bool = False
    offset: Literal["always", "if_close", "never"] = "if_close"
    raw: bool = False
    nonnegative: bool = False
    forecaster: type[Forecaster] = Smoothing


@dataclass(frozen=True, eq=False, kw_only=True)
class TimeFeatures(Transform):
    """Appends a damped trend, the calendar's cycles, and then what `histories` expect of the row.

    For regression that is a level and a season, whose sum is the expected label on the scale of the
    link. For classes it is the log-odds of some classes' recent shares.

    Attributes:
        column: the time column's name.
        classes: those that `histories` follow, or None for regression.
        first, last: the trend is flat before the first day, and dies away after the last.
        ends: (T + 1,) the day of each task's last label, and the last of all for a task with none.
        least: under a log link, the least label that is expected.
        is_offset: whether the level and the season are added to the head's scores.
        shift, scale: the features are (x − shift) × scale.
    """

    kind = "time_features"
    column: str
    calendar: Calendar
    histories: tuple[History, ...]
    classes: list[str] | None
    first: float
    last: float
    ends: Floats
    raw: bool
    least: float | None
    is_offset: bool
    shift: Floats
    scale: Floats

    @classmethod
    def applies(cls, settings: TimeUse, context: TransformContext) -> bool:
        return context.calendar is not None and (
            not context.as_given or settings.offset == "always"
        )

    @classmethod
    def fit_transform(
        cls, tasks: Tasks, settings: TimeUse, context: TransformContext
    ) -> tuple[Self, Tasks]:
        """A training row's level is projected from earlier rows only, as a new row's will be."""
        calendar, known = context.calendar, tasks.is_informative
        assert calendar is not None
        assert tasks.time is not None
        days = calendar.days(tasks.time)
        if (key := (cls, settings.history, settings.forecaster)) not in context.memo:
            fits = [_fit_history(s, settings, context) for s in _series(tasks, days)]
            context.memo[key] = _with_expected(fits, tasks, days, 0)
        histories, expected = context.memo[key]
        labels, weights = (values[known] for values in _followed(tasks)[0])
        is_offset = not tasks.n_classes and settings.offset != "never"
        if is_offset and settings.offset == "if_close":
            error = np.average((labels - expected[0][known, 1]) ** 2, weights=weights)
            is_offset = bool(error < (1 - _CLOSE) * np.cov(labels, aweights=weights, ddof=0))
        share = 0 if settings.offset == "always" else 0.05
        least = np.quantile(labels[labels > 0], share) / 4 if (labels > 0).any() else 1e-9
        fitted = cls(
            column=context.time_column,
            calendar=calendar,
            histories=histories,
            classes=[str(context.classes[k]) for k in _followed_classes(tasks.n_classes)] or None,
            first=float(days[known].min()),
            last=(last := float(days[known].max())),
            ends=np.append(_ends(tasks, days, last), last),
            raw=settings.raw,
            least=least if settings.log and labels.min() >= 0 else None,
            is_offset=is_offset,
            shift=np.zeros(1),
            scale=np.ones(1),
        )
        added = fitted._scaled(days, expected)
        shift, scale = np.zeros(added.shape[1]), np.ones(added.shape[1])
        if not settings.raw:
            waves = slice(1, -(len(fitted.classes or ()) or 2))
            shift, scale = _scaling(tasks, added[known], waves, settings.nonnegative)
        fitted = replace(fitted, shift=shift, scale=scale)
        return fitted, fitted._training_rows(tasks, (added - shift) * scale)

    def extend(self, new: Tasks, context: TransformContext) -> tuple[Self, Tasks]:
        days = self.calendar.days(np.full(len(new.y), np.nan) if new.time is None else new.time)
        first = context.n_earlier_tasks
        if new.is_informative.any():
            pairs = zip(self.histories, _series(new, days), strict=True)
            fits = [history.extended(series) for history, series in pairs]
            histories, expected = _with_expected(fits, new, days, first)
            extended = replace(self, histories=histories)
        else:
            extended = self.take_tasks(np.append(np.arange(first), np.full(len(new), UNSEEN)))
            expected = [h.expected(first + new.row_task, days) for h in extended.histories]
        ends = np.r_[self.ends[:-1], _ends(new, days, self.last), self.last]
        extended = replace(extended, ends=ends)
        return extended, extended._training_rows(new, extended._scaled(days, expected))

    def feature_names(self) -> list[str]:
        parts = ["trend"]
        for cycle in self.calendar.cycles:
            name, numbers = _CYCLE_NAMES[cycle], range(1, _HARMONICS[cycle] + 1)
            waves = [f"{name}, {wave} {k}" for k in numbers for wave in ("sine", "cosine")]
            parts += [name] if self.raw else waves
        if self.classes is None:
            parts += [
                ("log of " if self.least else "") + p for p in ("recent level", "usual season")
            ]
        else:
            parts += [f"recent log-odds of {name}" for name in self.classes]
        return [f"{self.column} ({part})" for part in parts]

    def sources(self) -> Ints:
        """A level tells more of the row's task than of its time."""
        from_end = np.arange(len(self.scale), 0, -1)
        is_level = from_end == 2 if self.classes is None else from_end <= len(self.classes)
        return np.where(is_level, TASK, TIME)

    def features(self, rows: EncodedRows, warnings: list[str]) -> Floats:
        assert rows.time is not None
        if np.isnan(rows.time).any():
            warnings.append(
                f"Rows without a time were predicted for the latest in training. Send "
                f"{self.column!r} with each row, or `time` beside rows without column names."
            )
        days, task = self.calendar.days(rows.time), np.broadcast_to(rows.task, len(rows.time))
        return self._scaled(days, [history.expected(task, days) for history in self.histories])

    def inverse_transform(self, scores: Floats, added: Floats, task: int | Ints) -> Floats:
        return scores + self._offset(added)[:, None] if self.is_offset else scores

    def to_user_units(self, W: Floats, intercepts: Floats, task: int) -> tuple[Floats, Floats]:
        width = len(self.scale)
        unscaled = W[-width:] * self.scale[:, None]
        intercepts = intercepts - self.shift @ unscaled
        unscaled[-2:] += self.is_offset
        return np.vstack([W[:-width], unscaled]), intercepts

    @property
    def units(self) -> str:
        return f"Those named `{self.column} (…)` multiply what the model derives from the time."

    def reference_scores(self, rest: Pipeline) -> Floats | float:
        return rest.reference_scores() + self.is_offset * self.shift[-2:].sum()

    def contributions(self, rows: EncodedRows, mix: Floats, rest: Pipeline) -> Contributions:
        terms = super().contributions(rows, mix, rest)
        if not self.is_offset:
            return terms
        level, season = (mix * self.features(rows, [])[:, -2:] / self.scale[-2:]).T
        return terms._replace(task=terms.task + level, time=terms.time + season)

    def _scaled(self, days: Floats, expected: list[Floats]) -> Floats:
        """The features of rows of which each history expects so much."""
        reach = self.calendar.horizon(self.last - self.first)
        beyond = -reach * np.expm1(-np.maximum(days - self.last, 0) / reach)
        parts = [np.clip(days, self.first, self.last) + beyond]
        for cycle in self.calendar.cycles:
            phase = self.calendar.phase(cycle, days)
            angles = [2 * np.pi * k * phase for k in range(1, _HARMONICS[cycle] + 1)]
            parts += [phase] if self.raw else [f(a) for a in angles for f in (np.sin, np.cos)]
        if self.classes is None:
            level, whole = (np.log(expected[0].clip(self.least)) if self.least else expected[0]).T
            parts += [level, whole - level]
        else:
            shares = [each[:, 0].clip(_LEAST_SHARE, 1 - _LEAST_SHARE) for each in expected]
            parts += [np.log(share / (1 - share)) for share in shares]
        return (np.column_stack(parts) - self.shift) * self.scale

    def _offset(self, added: Floats) -> Floats:
        """The level plus the season, from the scaled features."""
        return (added[:, -2:] / self.scale[-2:]).sum(axis=1) + self.shift[-2:].sum()

    def _training_rows(self, tasks: Tasks, added: Floats) -> Tasks:
        """Under a log link the offset joins the base score. Otherwise it leaves the labels."""
        tasks = append_features(tasks, added, -self.shift * self.scale)
        if not self.is_offset:
            return tasks
        offset = tasks.with_base_score(self._offset(added)[:, None])[:, 0]
        if self.least:
            return replace(tasks, base_score=offset, has_offset=True)
        return replace(tasks, y=tasks.y - offset, base_score=None, has_offset=True)

    def take_tasks(self, order: Ints) -> Self:
        histories = tuple(part.take_tasks(order) for part in self.histories)
        return replace(self, histories=histories, ends=self.ends[np.append(order, -1)])

    def dump(self) -> tuple[dict[str, Any], dict[str, Array]]:
        settings, arrays = super().dump()
        settings |= {"calendar": asdict(self.calendar), "histories": []}
        for k, history in enumerate(self.histories):
            values, tables = history.dump()
            settings["histories"].append({"kind": history.kind, "settings": values})
            arrays |= prefixed(f"history_{k}", tables)
        return settings, arrays

    @classmethod
    def restore(cls, settings: Mapping[str, Any], arrays: Mapping[str, Array]) -> Self:
        groups = grouped(arrays)
        histories = tuple(
            Stage.named(part["kind"]).restore(part["settings"], groups[f"history_{k}"])
            for k, part in enumerate(settings["histories"])
        )
        stages = {"calendar": Calendar(**settings["calendar"]), "histories": histories}
        return super().restore(
            {**settings, **stages}, {k: arrays[k] for k in ("ends", "shift", "scale")}
        )


def _followed_classes(n_classes: int) -> range:
    return range(n_classes == 2, min(n_classes, _MOST_CLASSES))


def _followed(tasks: Tasks) -> list[tuple[Floats, Floats]]:
    """For each history, the values that it follows and their weights. An exposure gives rates."""
    weights = np.ones(len(tasks.y)) if tasks.weights is None else tasks.weights
    if tasks.n_classes:
        return [(1.0 * (tasks.y == k), weights) for k in _followed_classes(tasks.n_classes)]
    exposure = 1.0 if tasks.base_score is None else np.exp(tasks.base_score)
    return [(tasks.y / exposure, weights * exposure)]


def _ends(tasks: Tasks, days: Floats, otherwise: float) -> Floats:
    ends, known = np.full(len(tasks), np.nan), tasks.is_informative
    np.fmax.at(ends, tasks.row_task[known], days[known])
    return np.nan_to_num(ends, nan=otherwise)


def _in_time_order(tasks: Tasks, days: Floats) -> Ints:
    """The labelled rows, by task and then by time."""
    rows = np.flatnonzero(tasks.is_informative)
    return rows[np.lexsort((days[rows], tasks.row_task[rows]))]


def _series(tasks: Tasks, days: Floats) -> list[Series]:
    rows = _in_time_order(tasks, days)
    task = tasks.row_task[rows]
    return [Series(len(tasks), task, days[rows], y[rows], w[rows]) for y, w in _followed(tasks)]


def _fit_history(series: Series, use: TimeUse, context: TransformContext) -> tuple[History, Floats]:
    assert context.calendar is not None
    if use.history == "last_period":
        return LastPeriod.fit(context.calendar, series)
    forecaster = use.forecaster if use.history == "shared" else None
    return LevelAndSeason.fit(
        context.calendar, series, forecaster, is_class=bool(context.classes), seed=context.seed
    )


def _with_expected(
    fits: list[tuple[History, Floats]], tasks: Tasks, days: Floats, first_task: int
) -> tuple[tuple[History, ...], list[Floats]]:
    """The histories, and what each expects of every row: of a labelled one, as its fit says."""
    expected = [history.expected(first_task + tasks.row_task, days) for history, _ in fits]
    for values, (_, projected) in zip(expected, fits, strict=True):
        values[_in_time_order(tasks, days)] = projected
    return tuple(history for history, _ in fits), expected


def _scaling(tasks: Tasks, added: Floats, waves: slice, nonnegative: bool) -> tuple[Floats, Floats]:
    """The shift and the scale that standardise the `added` features, but for the `waves`."""
    shift, spread = added.min(axis=0) if nonnegative else added.mean(axis=0), added.std(axis=0)
    spread[waves] = 1
    if nonnegative:
        shift[waves] = -1
    # What hardly varies in training must not be blown up where it does.
    largest = np.abs(added).max()
    spread[spread <= 1e-9 * largest] = largest or 1
    # Beside rows of unit length, such as of words, these features must not take over.
    length = sum(np.sum(stored_values(X) ** 2) for X in tasks.blocks) / len(tasks.y)
    size = np.sqrt(np.clip(2 * length / len(shift), 0.02, 1)) if length else 1.0
    return shift, size / spread
