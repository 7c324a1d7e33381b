"""What a task's earlier labels say of a row: a level and a season, or the last such period."""

from abc import ABC, abstractmethod
from collections.abc import Mapping
from dataclasses import asdict, dataclass, replace
from typing import Any, Self

import numpy as np

from jointfit.archive import grouped, prefixed
from jointfit.features.time.calendar import MONTH, WEEK, Calendar, months
from jointfit.features.time.levels import Gridded, GridLayout, Levels
from jointfit.features.time.seasons import Seasons
from jointfit.features.time.series import Series
from jointfit.solvers.forecasting.grid import Forecaster, ratio
from jointfit.solvers.forecasting.smoothing import Smoothing
from jointfit.stage import Stage
from jointfit.types import Array, Floats, Ints

_CURVES = ("ends", "past", "ahead")


class History(Stage, ABC):
    """Its tables have a row for each task, and a last one for a task that has no labels."""

    @abstractmethod
    def expected(self, task: Ints, days: Floats) -> Floats:
        """(n, 2) each row's level, and its expected label."""

    @abstractmethod
    def extended(self, new: Series) -> tuple["History", Floats]:
        """With more tasks after its own, and `expected` for their rows as a fit takes it."""


@dataclass(frozen=True, eq=False)
class LevelAndSeason(History):
    """Seasons, and a level that `forecaster` takes from the labels without them."""

    kind = "level_and_season"
    seasons: Seasons
    levels: Levels
    forecaster: Forecaster

    @classmethod
    def fit(
        cls,
        calendar: Calendar,
        series: Series,
        forecaster: type[Forecaster] | None,
        *,
        is_class: bool,
        seed: int,
    ) -> tuple[Self, Floats]:
        """Also gives `expected` for the series' rows, each level forecast from earlier rows.

        With no `forecaster` each task is smoothed alone, and shares no season. Labels that mark a
        class have no seasons here.
        """
        positive, shared = not is_class and bool(series.y.min() >= 0), forecaster is not None
        seasons = Seasons(calendar, positive, {}, {})
        if not is_class:
            seasons = Seasons.fit(calendar, series, positive, shared)
        effects = seasons.effects(series.task, series.days)
        series = seasons.removed(series, effects)
        gridded = Gridded(layout := GridLayout.of(calendar, series, positive, shared), series)
        fitted = forecaster.fit(gridded.grid, layout.horizon, seed) if forecaster else Smoothing()
        levels, projected = Levels.fit(gridded, fitted)
        return cls(seasons, levels, fitted), _paired(projected, effects, positive)

    def expected(self, task: Ints, days: Floats) -> Floats:
        effects = self.seasons.effects(task, days)
        return _paired(self.levels.at(task, days), effects, self.seasons.multiplies)

    def extended(self, new: Series) -> tuple[Self, Floats]:
        seasons = self.seasons.for_new(new)
        effects = seasons.effects(new.task, new.days)
        gridded = Gridded(self.levels.layout, seasons.removed(new, effects))
        levels, projected = Levels.fit(gridded, self.forecaster, like=self.levels)
        tables = {
            k: np.vstack([table[:-1], seasons.tables[k]])
            for k, table in self.seasons.tables.items()
        }
        curves = {
            name: np.vstack([getattr(self.levels, name)[:-1], getattr(levels, name)])
            for name in _CURVES
        }
        return self._with(tables, curves), _paired(projected, effects, seasons.multiplies)

    def take_tasks(self, order: Ints) -> Self:
        rows = np.append(order, -1)
        tables = {k: t[rows] if len(t) > 1 else t for k, t in self.seasons.tables.items()}
        return self._with(tables, {name: getattr(self.levels, name)[rows] for name in _CURVES})

    def dump(self) -> tuple[dict[str, Any], dict[str, Array]]:
        seasons, (fitted, arrays) = self.seasons, self.forecaster.dump()
        settings = {
            "calendar": asdict(seasons.calendar),
            "priors": list(seasons.priors.items()),
            "layout": asdict(self.levels.layout),
            "forecaster": {"kind": self.forecaster.kind, "settings": fitted},
        }
        arrays = prefixed("forecaster", arrays)
        arrays |= {name: getattr(self.levels, name) for name in ("knots", *_CURVES)}
        return settings, arrays | {f"season_{k}": table for k, table in seasons.tables.items()}

    @classmethod
    def restore(cls, settings: Mapping[str, Any], arrays: Mapping[str, Array]) -> Self:
        layout, priors = GridLayout(**settings["layout"]), dict(settings["priors"])
        tables = {k: arrays[f"season_{k}"] for k in priors}
        kind, fitted = settings["forecaster"]["kind"], settings["forecaster"]["settings"]
        forecaster = Stage.named(kind).restore(fitted, grouped(arrays)["forecaster"])
        assert isinstance(forecaster, Forecaster)
        return cls(
            Seasons(Calendar(**settings["calendar"]), layout.positive, tables, priors),
            Levels(layout, *(arrays[name] for name in ("knots", *_CURVES))),
            forecaster,
        )

    def _with(self, tables: Mapping[int, Floats], curves: Mapping[str, Any]) -> Self:
        seasons = replace(self.seasons, tables=tables)
        return replace(self, seasons=seasons, levels=replace(self.levels, **curves))


def _paired(levels: Floats, effects: Floats, multiplies: bool) -> Floats:
    return np.column_stack([levels, levels * effects if multiplies else levels + effects])


@dataclass(frozen=True, eq=False)
class LastPeriod(History):
    """The latest label at the same point of the longest cycle, or else the task's last label.

    Attributes:
        unit: the length of a slot, in days; 0 for calendar months.
        values: (T + 1, slots) rows that share a slot and a turn of the cycle give their mean.
    """

    kind = "last_period"
    unit: float
    values: Floats

    @classmethod
    def fit(cls, calendar: Calendar, series: Series) -> tuple[Self, Floats]:
        step, cycles = calendar.step, calendar.cycles
        unit, n_slots = step, 1
        # A year of 52 weeks keeps the weekday.
        lengths = {"year": 52 * WEEK * ("day" not in cycles), "week": WEEK, "day": 1.0}
        for length in reversed([lengths[cycle] for cycle in cycles]):
            if step < length <= series.span + 1.5 * step and step > length / 2100:
                n_slots = round(length / step)
                unit = length / n_slots
        if "year" in cycles and step > MONTH / 1.5:
            unit, n_slots = 0.0, 12
        if series.n_tasks * n_slots > 4 * len(series.y) + 10_000:
            unit, n_slots = step, 1
        return cls(unit, np.zeros((1, n_slots)))._of(series)

    def expected(self, task: Ints, days: Floats) -> Floats:
        slot = (self._position(days) % self.values.shape[1]).astype(np.int64)
        return np.repeat(self.values[task, slot][:, None], 2, axis=1)

    def extended(self, new: Series) -> tuple[Self, Floats]:
        added, expected = self._of(new)
        added.values[np.append(np.diff(new.offsets) == 0, True)] = self.values[-1]
        return replace(self, values=np.vstack([self.values[:-1], added.values])), expected

    def take_tasks(self, order: Ints) -> Self:
        return replace(self, values=self.values[np.append(order, -1)])

    def _position(self, days: Floats) -> Floats:
        return np.floor(days / self.unit + 1e-6 if self.unit else months(days))

    def _of(self, series: Series) -> tuple[Self, Floats]:
        n_slots, position = self.values.shape[1], self._position(series.days)
        is_new = np.append(True, (np.diff(position) != 0) | (np.diff(series.task) != 0))
        cell, task, weights = is_new.cumsum() - 1, series.task[is_new], series.weights
        means = ratio(np.bincount(cell, weights * series.y), np.bincount(cell, weights))
        latest = np.full((series.n_tasks, n_slots), -1)
        slot = (position[is_new] % n_slots).astype(np.int64)
        np.maximum.at(latest, (task, slot), np.arange(len(task)))
        latest = np.where(latest < 0, latest.max(axis=1, keepdims=True), latest)
        values, has_rows = means[latest], latest[:, 0] >= 0
        values[~has_rows] = common = values[has_rows].mean(axis=0)
        fitted = replace(self, values=np.vstack([values, common]))
        return fitted, fitted.expected(series.task, series.days)
