"""Prediction intervals and sets of classes, calibrated on held-out rows (split conformal).

Each held-out row has a score: its error over its residual scale, or the probability that its class
got. A new row's score is as likely to fall in any of the gaps between those, so their order
statistics give bounds of any level.
"""

import zlib
from abc import ABC, abstractmethod
from collections.abc import Mapping
from dataclasses import dataclass, field, replace
from typing import Any, NamedTuple, Self

import numpy as np

from jointfit.archive import grouped, prefixed
from jointfit.data.frame import Frame, dense_columns, name_key
from jointfit.data.keys import NEW_LEVEL
from jointfit.data.task_sizes import TaskMoments
from jointfit.errors import ConflictError, InputError
from jointfit.stage import Stage
from jointfit.targets.residual_scale import PredictedRows, ResidualScale
from jointfit.types import Array, Bools, Floats, Ints
from jointfit.wording import figure

MOST_SCORES = 3999
#: With fewer scores than this beyond each bound, the two sides are calibrated as one.
_FEWEST_IN_A_TAIL = 5
#: In an update, new scores replace the stored ones, which only make up any shortfall to this many.
_KEPT_SCORES = 300
#: An unknown task's squared error is taken as at least this multiple of the usual one.
_LEAST_UNSEEN = 1.1
#: The least or the greatest label ends the labels' scale if this share of the labels equal it.
_PILED_UP = 0.02
#: The errors of at most so many dates are kept, for the intervals of totals.
_MOST_DATES = 64


def check_level(level: float) -> None:
    if not 0 < level < 1:
        raise InputError(f"`interval` is a level between 0 and 1, such as 0.9, and not {level:g}.")


def no_intervals() -> ConflictError:
    return ConflictError(
        "This model was not calibrated for intervals: it was trained by an earlier release, with "
        "`report: false` and nothing to search, or on too few labelled rows to hold any out. Train "
        "it again, with more labels if they were few.",
        code="no_intervals",
    )


class Observed(NamedTuple):
    """Rows that were predicted without their labels, and those labels."""

    rows: PredictedRows
    labels: Floats

    def take(self, chosen: Bools | Ints) -> "Observed":
        return Observed(self.rows.take(chosen), self.labels[chosen])


@dataclass(frozen=True, eq=False)
class Subgroup(Stage, ABC):
    """Rows whose errors are unlike the others', and so have a calibration of their own."""

    conformal: "Conformal"

    @abstractmethod
    def contains(self, rows: PredictedRows) -> Bools: ...

    def dump(self) -> tuple[dict[str, Any], dict[str, Array]]:
        settings, arrays = super().dump()
        return settings | {"conformal": _nested(self.conformal, "conformal", arrays)}, arrays

    @classmethod
    def restore(cls, settings: Mapping[str, Any], arrays: Mapping[str, Array]) -> Self:
        conformal = _from_nested(settings["conformal"], grouped(arrays)["conformal"])
        return cls(**{**settings, "conformal": conformal}, **_top_level(arrays))


@dataclass(frozen=True, eq=False)
class WeightRange(Subgroup):
    """The rows whose weight is over `above`."""

    kind = "conformal_weight_range"
    above: float

    def contains(self, rows: PredictedRows) -> Bools:
        return rows.weight > self.above


@dataclass(frozen=True, eq=False)
class NewIds(Subgroup):
    """The rows whose value in an id `column` is not among the `known` ones: see `id_values`."""

    kind = "conformal_new_ids"
    column: int
    known: Floats

    def contains(self, rows: PredictedRows) -> Bools:
        if rows.frame is None:
            return np.zeros(len(rows.task), bool)
        ids = id_values(rows.frame, self.column)
        return self.known.take(self.known.searchsorted(ids), mode="clip") != ids


@dataclass(frozen=True, eq=False)
class OneTask(Subgroup):
    """The rows of one task, which is a label column of its own."""

    kind = "conformal_task"
    task: int

    def contains(self, rows: PredictedRows) -> Bools:
        return rows.task == self.task


@dataclass(frozen=True, eq=False)
class NewLevels(Subgroup):
    """The rows of tasks with a level never seen, and none such outside these `groupings`."""

    kind = "conformal_new_levels"
    groupings: Bools

    def contains(self, rows: PredictedRows) -> Bools:
        if rows.levels is None:
            return np.zeros(len(rows.task), bool)
        new = rows.levels == NEW_LEVEL  # An update may have changed the number of groupings.
        return new.any(axis=1) & (new <= np.resize(self.groupings, new.shape[1])).all(axis=1)


def id_values(frame: Frame, column: int) -> Floats:
    """A column's numbers, or a checksum for each of its strings. NaN is a missing value."""
    if (k := column - frame.numbers.shape[1]) < 0:
        return dense_columns(frame.numbers, [column])[:, 0]
    used, places = np.unique(frame.strings[k].codes, return_inverse=True)
    names = (frame.strings[k].values[code] if code >= 0 else None for code in used.tolist())
    sums = [name and zlib.crc32(name_key(name).encode(errors="replace")) for name in names]
    return np.array([checksum or np.nan for checksum in sums], np.float64)[places]


@dataclass(frozen=True, eq=False, kw_only=True)
class Conformal(Stage, ABC):
    """A calibration. Every held-out row counts once in it, whatever its weight in training.

    Attributes:
        scores: sorted.
        unseen: the sorted scores that rows get when they are answered as of an unknown task.
        subgroups: a row takes the calibration of the last one that contains it, if any does.
    """

    scores: Floats
    unseen: Floats
    subgroups: tuple[Subgroup, ...] = ()

    @classmethod
    @abstractmethod
    def fit(
        cls, held_out: Observed, unseen: Observed | None, y: Floats, labels: TaskMoments
    ) -> Self:
        """`unseen` are some of the rows answered as of an unknown task, and `y` all the labels."""

    @abstractmethod
    def scores_of(self, observed: Observed) -> Floats: ...

    @abstractmethod
    def _at_level(self, rows: PredictedRows, level: float) -> Array: ...

    def at_level(self, rows: PredictedRows, level: float) -> Array:
        """(n, 2) lower and upper bounds, or (n, classes) which classes each row could be."""
        if not self.supports(level):
            n, needed = len(self.scores), int(np.ceil(level / (1 - level) - 1e-9))
            more = ", or train with more labels" if needed <= MOST_SCORES else ""
            raise ConflictError(
                f"A level of {level:g} takes {needed:,} held-out rows, and this model holds {n:,}. "
                f"Ask for at most {figure(np.floor(1e5 * n / (n + 1)) / 1e5, 5)}{more}.",
                code="no_intervals",
            )
        found = self._at_level(rows, level)
        for subgroup in self.subgroups:
            if (chosen := subgroup.contains(rows)).any():
                found[chosen] = subgroup.conformal._at_level(rows.take(chosen), level)
        return found

    def supports(self, level: float) -> bool:
        return _beyond(self.scores, level) > 0

    def updated(self, new: Observed) -> Self:
        """With the scores of `new` rows in place of the stored ones."""
        subgroups, usual = [], np.ones(len(new.labels), bool)
        for subgroup in self.subgroups[::-1]:
            chosen = usual & subgroup.contains(new.rows)
            subgroups += [replace(subgroup, conformal=subgroup.conformal.updated(new.take(chosen)))]
            usual &= ~chosen | (not isinstance(subgroup, NewIds))
        renewed = self._renewed(new.take(usual)) if usual.any() else self
        return replace(renewed, subgroups=tuple(subgroups[::-1]))

    def knowing(self, last_times: Floats | None, frame: Frame | None) -> Self:
        """For a model that has now been fitted to the rows `frame`, which end at `last_times`."""
        subgroups = []
        for subgroup in self.subgroups:
            if isinstance(subgroup, NewIds) and frame is not None:
                ids = np.append(subgroup.known, id_values(frame, subgroup.column))
                subgroup = replace(subgroup, known=np.unique(ids))
            subgroups += [replace(subgroup, conformal=subgroup.conformal.knowing(last_times, None))]
        return replace(self, subgroups=tuple(subgroups))

    def for_tasks(self, order: Ints, labels: TaskMoments) -> Self:
        subgroups = (
            replace(s, conformal=s.conformal.for_tasks(order, labels)) for s in self.subgroups
        )
        return replace(self, subgroups=tuple(subgroups))

    def dump(self) -> tuple[dict[str, Any], dict[str, Array]]:
        settings, arrays = super().dump()
        subgroups = [_nested(s, f"subgroup_{k}", arrays) for k, s in enumerate(self.subgroups)]
        return settings | {"subgroups": subgroups}, arrays

    @classmethod
    def restore(cls, settings: Mapping[str, Any], arrays: Mapping[str, Array]) -> Self:
        described, groups = enumerate(settings.get("subgroups", ())), grouped(arrays)
        subgroups = tuple(_from_nested(s, groups[f"subgroup_{k}"]) for k, s in described)
        return cls(**{**settings, "subgroups": subgroups}, **_top_level(arrays))

    def _renewed(self, new: Observed) -> Self:
        return replace(self, scores=_replaced(self.scores, self.scores_of(new)))


@dataclass(frozen=True, eq=False, kw_only=True)
class Sets(Conformal):
    """The classes whose probability reaches a threshold, which each class sets for itself.

    Attributes:
        by_class, unseen_by_class: (2, m) the class and the score of held-out rows, sorted by both.
            A class with too few of them for a level takes the threshold of all the rows.
    """

    kind = "conformal_sets"
    by_class: Floats = field(default_factory=lambda: np.empty((2, 0)))
    unseen_by_class: Floats = field(default_factory=lambda: np.empty((2, 0)))

    @classmethod
    def fit(
        cls, held_out: Observed, unseen: Observed | None, y: Floats, labels: TaskMoments
    ) -> Self:
        blank = cls(scores=np.empty(0), unseen=np.empty(0))
        as_unseen = blank._renewed(unseen) if unseen else blank
        blank = replace(blank, unseen=as_unseen.scores, unseen_by_class=as_unseen.by_class)
        subgroups, weight = [], held_out.rows.weight
        if (values := np.unique(weight[weight > 0])).size > 1:
            middle = min(float(np.nanmedian(weight)), float(values[-2]))
            halves = (0.0, weight <= middle), (middle, weight > middle)
            if all(rows.sum() >= 10 * _FEWEST_IN_A_TAIL for _, rows in halves):
                subgroups = [
                    WeightRange(blank._renewed(held_out.take(rows)), above)
                    for above, rows in halves
                ]
        return replace(blank._renewed(held_out), subgroups=tuple(subgroups))

    def scores_of(self, observed: Observed) -> Floats:
        rows, labels = observed
        return rows.predicted[np.arange(len(labels)), labels.astype(np.int64)]

    def _at_level(self, rows: PredictedRows, level: float) -> Bools:
        n_classes = rows.predicted.shape[1]
        usual = lower = _thresholds(self.scores, self.by_class, n_classes, level)
        if len(self.unseen):
            unseen = _thresholds(self.unseen, self.unseen_by_class, n_classes, level)
            lower = np.minimum(usual, unseen)
        return rows.predicted >= np.where(rows.n_labels[:, None] == 0, lower, usual) * (1 - 1e-6)

    def _renewed(self, new: Observed) -> Self:
        scores, (classes, stored) = self.scores_of(new), self.by_class
        by_class = []
        for k in np.union1d(classes, new.labels):
            kept = _replaced(stored[classes == k], scores[new.labels == k])
            by_class.append([np.full(len(kept), k), kept])
        return replace(self, scores=_replaced(self.scores, scores), by_class=np.hstack(by_class))


@dataclass(frozen=True, eq=False, kw_only=True)
class Intervals(Conformal):
    """Bounds that lie a calibrated number of residual scales from the prediction.

    Attributes:
        spread: predicts each row's residual scale.
        lowest, highest: the ends of the labels' scale, where it evidently has them.
        last_times: (T + 1,) the time of each task's last label, and of the last of all; or None.
        first_scores: once a dated model is updated, those of its training. An update's rows are
            a few steps of one period, so they can show that intervals are too narrow, but no more.
        by_date: (dates, T + 1) held-out errors, each task's with a mean square of 1; NaN if none.
    """

    kind = "conformal_intervals"
    spread: ResidualScale
    lowest: float | None
    highest: float | None
    last_times: Floats | None = None
    first_scores: Floats | None = None
    by_date: Floats | None = None

    @classmethod
    def fit(
        cls, held_out: Observed, unseen: Observed | None, y: Floats, labels: TaskMoments
    ) -> Self:
        errors, weight = held_out.labels - held_out.rows.predicted, held_out.rows.weight
        blind = unseen.labels - unseen.rows.predicted if unseen else held_out.labels - y.mean()
        times = np.abs(blind).mean() / (np.abs(errors).mean() or 1e-300)
        ratio = float(np.clip(times**2, _LEAST_UNSEEN, 1e6))
        lowest, highest = _ends(y)

        def fitted(by_weight: bool) -> Any:
            spread, scores = ResidualScale.fit(held_out.rows, errors, labels, ratio, by_weight)
            as_unseen = np.sort(spread.scaled(unseen.rows, blind)) if unseen else np.empty(0)
            return cls(
                scores=order_statistics(scores),
                unseen=as_unseen,
                spread=spread,
                lowest=lowest,
                highest=highest,
            )

        subgroups = (WeightRange(fitted(True), 0.0),) if np.ptp(weight) > 0 else ()
        return replace(fitted(False), subgroups=subgroups)

    def scores_of(self, observed: Observed) -> Floats:
        rows, labels = observed
        return self.spread.scaled(self._timed(rows), labels - rows.predicted)

    def knowing(self, last_times: Floats | None, frame: Frame | None) -> Self:
        known = super().knowing(last_times, frame)
        return replace(known, last_times=last_times) if self.spread.drift else known

    def for_tasks(self, order: Ints, labels: TaskMoments) -> Self:
        if (times := self.last_times) is not None:
            times = times[np.minimum(np.append(order, -1), len(times) - 1)]
        if (errors := self.by_date) is not None:
            errors = errors[:, np.minimum(np.append(order, -1), errors.shape[1] - 1)]
        taken, spread = super().for_tasks(order, labels), self.spread.for_tasks(order, labels)
        return replace(taken, spread=spread, last_times=times, by_date=errors)

    def from_periods(self, n_periods: int) -> Self:
        """Wider, as the errors of a few periods show only roughly how hard the next will be.

        The factor is the deviation of Student's t, with 2 + 2 × `n_periods` degrees of freedom.
        """
        factor = np.sqrt(1 + 1 / n_periods)
        subgroups = tuple(
            replace(subgroup, conformal=subgroup.conformal.from_periods(n_periods))
            for subgroup in self.subgroups
            if isinstance(subgroup.conformal, Intervals)
        )
        scores, unseen = factor * self.scores, factor * self.unseen
        return replace(self, scores=scores, unseen=unseen, subgroups=subgroups)

    def with_dates(self, held_out: Observed) -> Self:
        """Knowing how the tasks' errors went together on some of the held-out dates."""
        rows, labels = held_out
        assert rows.time is not None
        dates = np.unique(rows.time)
        dates = dates[np.unique(np.linspace(0, len(dates) - 1, _MOST_DATES).astype(np.int64))]
        kept, width = np.isin(rows.time, dates), len(self.spread.task_effects)
        scores = self.spread.scaled(rows.take(kept), (labels - rows.predicted)[kept])
        errors: Array = np.full((len(dates), width), np.nan, np.float32)
        task, counts = rows.task[kept], np.bincount(rows.task[kept])
        sizes = np.sqrt(np.bincount(task, scores**2)[task] / counts[task]) + 1e-300
        errors[dates.searchsorted(rows.time[kept]), task] = scores / sizes
        return replace(self, by_date=errors)

    def total_reach(self, reach: Floats, task: Ints, total: Ints) -> Floats:
        """(totals, 2) how far intervals reach down and up, for sums of rows with this `reach`.

        The sum of the rows' reaches is right only if their errors move as one. It is scaled by how
        far the held-out errors of one date, so weighted, cancelled; at most as independent ones do.
        """
        summed: Array = np.column_stack([np.bincount(total, r) for r in reach.T])
        width = reach.sum(axis=1)
        if self.by_date is None:
            return summed
        # A task with no error on a date shares the mean of the others', and the rest is its own.
        is_gap = np.isnan(self.by_date)
        common = np.nanmean(self.by_date, axis=1, keepdims=True)
        errors: Array = np.where(is_gap, common, self.by_date)
        separate = (is_gap * (1 - np.minimum(common**2, 1))).mean(axis=0)[task]
        variance: Any = sum(np.bincount(total, width * row[task]) ** 2 for row in errors) / len(
            errors
        )
        variance += np.bincount(total, width**2 * separate)
        deviation = np.sqrt(np.maximum(variance, np.bincount(total, width**2)))
        return summed * np.minimum(deviation / (summed.sum(axis=1) + 1e-300), 1)[:, None]

    def dump(self) -> tuple[dict[str, Any], dict[str, Array]]:
        (settings, arrays), (spread, spread_arrays) = super().dump(), self.spread.dump()
        return settings | {"spread": spread}, arrays | prefixed("spread", spread_arrays)

    @classmethod
    def restore(cls, settings: Mapping[str, Any], arrays: Mapping[str, Array]) -> Self:
        spread = ResidualScale.restore(settings["spread"], grouped(arrays)["spread"])
        return super().restore({**settings, "spread": spread}, arrays)

    def _at_level(self, rows: PredictedRows, level: float) -> Floats:
        """The bounds hold the prediction, if that lies on the labels' scale."""
        reach = wider = _reach(self.scores, level)
        if self.first_scores is not None:
            reach = wider = np.maximum(reach, _reach(self.first_scores, level))
        if len(self.unseen):
            wider = np.maximum(reach, _reach(self.unseen, level))
        scales = self.spread.of(self._timed(rows))
        p = rows.predicted[:, None]
        bounds = p + scales * np.where(rows.n_labels[:, None] == 0, wider, reach) * [-1, 1]
        if self.highest is not None:
            bounds = np.minimum(bounds, np.maximum(p, self.highest))
        if self.lowest is not None:
            least = np.minimum(p, self.lowest)
            bounds = np.maximum(bounds, least if self.lowest < 0 else np.maximum(least, 0))
        return bounds

    def _renewed(self, new: Observed) -> Self:
        is_first = self.first_scores is None and new.rows.time is not None
        renewed = super()._renewed(new)
        return replace(renewed, first_scores=self.scores) if is_first else renewed

    def _timed(self, rows: PredictedRows) -> PredictedRows:
        if self.last_times is None or rows.time is None:
            return rows
        return rows._replace(ahead=np.fmax(rows.time - self.last_times[rows.task], 0))


def order_statistics(scores: Floats, weights: Floats | None = None) -> Floats:
    """The sorted scores; or as many evenly spaced ones as they are worth, up to `MOST_SCORES`."""
    order = np.argsort(scores)
    mass = np.ones(len(scores)) if weights is None else weights[order] / weights.mean()
    n = min(round(float(mass.sum() ** 2 / (mass @ mass))), MOST_SCORES)
    ranks = np.arange(1, n + 1) * (len(scores) + 1) / (n + 1) - 0.5
    return scores[order[np.minimum(np.cumsum(mass).searchsorted(ranks), len(scores) - 1)]]


def _replaced(stored: Floats, new: Floats) -> Floats:
    """The `new` scores, sorted, with the `stored` ones mixed in where the new are few."""
    if not len(stored) or len(new) >= _KEPT_SCORES:
        return order_statistics(new)
    worth = min((_KEPT_SCORES - len(new)) / len(stored), 1) if len(new) else 1
    weights = np.repeat([1, worth], [len(new), len(stored)])
    return order_statistics(np.append(new, stored), weights)


def _beyond(scores: Floats, level: float) -> int:
    """How many of the gaps between the scores a bound of this level may leave out."""
    return min(int((1 - level) * (len(scores) + 1) + 1e-9), len(scores))


def _thresholds(scores: Floats, by_class: Floats, n_classes: int, level: float) -> Floats:
    """(classes,) the least probability that puts each class in a set."""
    thresholds = np.full(n_classes, scores[max(_beyond(scores, level) - 1, 0)])
    starts = by_class[0].searchsorted(np.arange(n_classes + 1))
    beyond = np.minimum((1 - level) * (np.diff(starts) + 1) + 1e-9, np.diff(starts)).astype(int)
    thresholds[beyond > 0] = by_class[1, (starts[:-1] + beyond - 1)[beyond > 0]]
    return thresholds


def _reach(scores: Floats, level: float) -> Floats:
    """How many residual scales the interval reaches down and up."""
    if (beyond := _beyond(scores, level)) < 2 * _FEWEST_IN_A_TAIL:
        return np.full(2, np.sort(np.abs(scores))[-max(beyond, 1)])
    return np.maximum([-scores[beyond // 2 - 1], scores[beyond // 2 - beyond]], 0)


def _ends(y: Floats) -> tuple[float | None, float | None]:
    """Of the labels' scale: 0 if none is negative, and an extreme at which labels pile up."""
    enough = max(_PILED_UP * len(y), 10)
    low, high = (float(end) if (y == end).sum() >= enough else None for end in (y.min(), y.max()))
    return 0.0 if low is None and y.min() >= 0 else low, high


def _nested(stage: Stage, prefix: str, arrays: dict[str, Array]) -> dict[str, Any]:
    """Describes a stage within another, and adds its arrays to that one's."""
    settings, inner = stage.dump()
    arrays |= prefixed(prefix, inner)
    return {"kind": stage.kind, "settings": settings}


def _from_nested(described: Mapping[str, Any], arrays: Mapping[str, Array]) -> Any:
    return Stage.named(described["kind"]).restore(described["settings"], arrays)


def _top_level(arrays: Mapping[str, Array]) -> dict[str, Any]:
    return {name: array for name, array in arrays.items() if "." not in name}
