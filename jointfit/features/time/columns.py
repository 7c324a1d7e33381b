"""The features that a time column adds after a model's others."""

from collections.abc import Mapping
from dataclasses import asdict, dataclass, replace
from typing import Any, Literal, NamedTuple, Self

import numpy as np

from jointfit.archive import grouped, prefixed
from jointfit.data.frame import dense_columns
from jointfit.features.time.calendar import Calendar
from jointfit.features.time.history import History
from jointfit.stage import Stage
from jointfit.types import Array, Bools, Floats, Ints, Matrix

_CYCLE_NAMES = {"year": "season", "week": "weekday", "day": "hour"}
#: Three harmonics tell all seven days apart.
_HARMONICS = {"year": 2, "week": 3, "day": 2}
#: A class's recent share is taken as no nearer than this to 0 or 1.
_LEAST_SHARE = 0.01


class TimeUse(NamedTuple):
    """What a method wants of the time column.

    Attributes:
        history: a level and season that tasks help each other to, or that each task has from its
            own labels alone, or the label of the last such period.
        log: the method's scores are logarithms.
        start: whether the method learns only what the history's expected label leaves: always,
            never, or if that label is close.
    """

    history: Literal["shared", "own", "last_period"] = "shared"
    log: bool = False
    start: Literal["always", "if_close", "never"] = "if_close"


@dataclass(frozen=True, eq=False, kw_only=True)
class TimeFeatures(Stage):
    """A damped trend, the calendar's cycles, and then what `histories` expect of the row.

    For amounts that is a level and a season, whose sum is the expected label on the scale of the
    link. For classes it is the log-odds of some classes' recent shares.

    Attributes:
        column: the time column's name.
        classes: those that `histories` follow, or None for amounts.
        first, last: the trend is flat before the first day, and dies away after the last.
        raw: for trees, which take how far round each cycle a row is, and not waves.
        least: under a log link, the least amount that is expected.
        starts: whether a head's scores are added to the sum of the last two, before scaling.
        shift, scale: the features are (x − shift) × scale.
    """

    column: str
    calendar: Calendar
    histories: tuple[History, ...]
    classes: list[str] | None
    first: float
    last: float
    raw: bool
    least: float | None
    starts: bool
    shift: Floats
    scale: Floats

    @property
    def width(self) -> int:
        return len(self.scale)

    @property
    def is_level(self) -> Bools:
        """(width,) the features that tell more of the row's task than of its time."""
        back = self.width - np.arange(self.width)
        return back == 2 if self.classes is None else back <= len(self.classes)

    def names(self) -> list[str]:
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

    def apply(self, task: int | Ints, time: Floats, warnings: list[str]) -> Floats:
        """(n, width) for times by the local clock, with NaN for one that is missing."""
        if np.isnan(time).any():
            warnings.append(
                f"Rows without a time were predicted for the latest in training. Send "
                f"{self.column!r} with each row, or `time` beside rows without column names."
            )
        days, task = self.calendar.days(time), np.broadcast_to(task, len(time))
        return self.scaled(days, [history.expected(task, days) for history in self.histories])

    def scaled(self, days: Floats, expected: list[Floats]) -> Floats:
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
            shares = [own[:, 0].clip(_LEAST_SHARE, 1 - _LEAST_SHARE) for own in expected]
            parts += [np.log(share / (1 - share)) for share in shares]
        return (np.column_stack(parts) - self.shift) * self.scale

    def start(self, X: Matrix) -> Floats:
        """(n,) what is added to a head's scores, for encoded rows that end in these features."""
        return self.start_terms(X).sum(axis=1) + self.shift[-2:].sum()

    def start_terms(self, X: Matrix) -> Floats:
        """(n, 2) the level and the season, less their `shift`."""
        return dense_columns(X, [X.shape[1] - 2, X.shape[1] - 1]) / self.scale[-2:]

    def take_tasks(self, order: Ints) -> Self:
        return replace(self, histories=tuple(own.take_tasks(order) for own in self.histories))

    def dump(self) -> tuple[dict[str, Any], dict[str, Array]]:
        settings, arrays = super().dump()
        settings |= {"calendar": asdict(self.calendar), "histories": []}
        for k, history in enumerate(self.histories):
            own, tables = history.dump()
            settings["histories"].append({"kind": history.kind, "settings": own})
            arrays |= prefixed(f"history_{k}", tables)
        return settings, arrays

    @classmethod
    def restore(cls, settings: Mapping[str, Any], arrays: Mapping[str, Array]) -> Self:
        groups = grouped(arrays)
        histories = tuple(
            Stage.named(own["kind"]).restore(own["settings"], groups[f"history_{k}"])
            for k, own in enumerate(settings["histories"])
        )
        stages = {"calendar": Calendar(**settings["calendar"]), "histories": histories}
        return cls(**{**settings, **stages}, shift=arrays["shift"], scale=arrays["scale"])
