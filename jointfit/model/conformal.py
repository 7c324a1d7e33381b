"""Intervals for amounts and sets of classes, calibrated on held-out rows (split conformal).

Each held-out row has a score: its error over its spread, or the probability that its class got. A
new row's score is as likely to fall in any of the gaps between those, so their order statistics
give bounds of any level.
"""

from collections.abc import Mapping
from dataclasses import dataclass, replace
from typing import Any, Self

import numpy as np

from jointfit.archive import grouped, prefixed
from jointfit.errors import ConflictError, InputError
from jointfit.model.residual_scale import PredictedRows, ResidualScale
from jointfit.stage import Stage
from jointfit.types import Array, Bools, Floats, Ints
from jointfit.wording import figure

MOST_SCORES = 3999
#: With fewer scores than this beyond each bound, the two sides are calibrated as one.
_FEWEST_IN_A_TAIL = 5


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


def order_statistics(scores: Floats, weights: Floats | None = None) -> Floats:
    """The sorted scores; or as many evenly spaced ones as they are worth, up to `MOST_SCORES`."""
    order = np.argsort(scores)
    mass = np.ones(len(scores)) if weights is None else weights[order] / weights.mean()
    n = min(round(float(mass.sum() ** 2 / (mass @ mass))), MOST_SCORES)
    ranks = np.arange(1, n + 1) * (len(scores) + 1) / (n + 1) - 0.5
    return scores[order[np.minimum(np.cumsum(mass).searchsorted(ranks), len(scores) - 1)]]


@dataclass(frozen=True, eq=False)
class Conformal(Stage):
    """`scores` are sorted. `unseen` are the scores that rows get as those of an unknown task."""

    scores: Floats
    unseen: Floats

    def supports(self, level: float) -> bool:
        return _beyond(self.scores, level) > 0

    def _require(self, level: float) -> None:
        if self.supports(level):
            return
        n, needed = len(self.scores), int(np.ceil(level / (1 - level) - 1e-9))
        more = ", or train with more labels" if needed <= MOST_SCORES else ""
        raise ConflictError(
            f"A level of {level:g} takes {needed:,} held-out rows, and this model holds {n:,}. Ask "
            f"for at most {figure(np.floor(1e5 * n / (n + 1)) / 1e5, 5)}{more}.",
            code="no_intervals",
        )


@dataclass(frozen=True, eq=False)
class Sets(Conformal):
    kind = "conformal_sets"

    def members(self, probabilities: Floats, predicted: Ints, bare: Bools, level: float) -> Bools:
        """(n, classes), always with the `predicted` class. `bare` rows' tasks have no labels."""
        self._require(level)
        least = lower = self.scores[_beyond(self.scores, level) - 1]
        if len(self.unseen):
            lower = min(least, self.unseen[max(_beyond(self.unseen, level) - 1, 0)])
        members = probabilities >= np.where(bare, lower, least)[:, None] * (1 - 1e-6)
        members[np.arange(len(predicted)), predicted] = True
        return members


@dataclass(frozen=True, eq=False)
class Intervals(Conformal):
    """Bounds at so many spreads from the prediction.

    Attributes:
        lowest, highest: the ends of the labels' scale, where it evidently has them.
        last_times: (T + 1,) the time of each task's last label, and of the last of all; or None.
    """

    kind = "conformal_intervals"
    spread: ResidualScale
    lowest: float | None
    highest: float | None
    last_times: Floats | None = None

    def bounds(self, rows: PredictedRows, level: float) -> Floats:
        """(n, 2) lower and upper. They hold the prediction, if that lies on the labels' scale."""
        self._require(level)
        reach = wider = _reach(self.scores, level)
        if len(self.unseen):
            wider = np.maximum(reach, _reach(self.unseen, level))
        steps = self.spread.of(rows) * np.where(rows.labels[:, None] == 0, wider, reach)
        p = rows.predicted[:, None]
        bounds = p + steps * [-1, 1]
        if self.highest is not None:
            bounds = np.minimum(bounds, np.maximum(p, self.highest))
        if self.lowest is not None:
            least = np.minimum(p, self.lowest)
            bounds = np.maximum(bounds, least if self.lowest < 0 else np.maximum(least, 0))
        return bounds

    def take_tasks(self, order: Ints) -> Self:
        if (times := self.last_times) is not None:
            times = times[np.minimum(np.append(order, -1), len(times) - 1)]
        return replace(self, spread=self.spread.take_tasks(order), last_times=times)

    def dump(self) -> tuple[dict[str, Any], dict[str, Array]]:
        (settings, arrays), (spread, own) = super().dump(), self.spread.dump()
        return settings | {"spread": spread}, arrays | prefixed("spread", own)

    @classmethod
    def restore(cls, settings: Mapping[str, Any], arrays: Mapping[str, Array]) -> Self:
        spread = ResidualScale.restore(settings["spread"], grouped(arrays)["spread"])
        own = {**settings, "spread": spread, "last_times": arrays.get("last_times")}
        return cls(arrays["scores"], arrays["unseen"], **own)


def time_ahead(last_times: Floats | None, task: Ints, time: Floats | None) -> Floats:
    """How long after its task's last label each row is; 0 if it is not, or has no time."""
    if last_times is None or time is None:
        return np.zeros(len(task))
    return np.fmax(time - last_times[task], 0)


def _beyond(scores: Floats, level: float) -> int:
    """How many of the gaps between the scores a bound of this level may leave out."""
    return min(int((1 - level) * (len(scores) + 1) + 1e-9), len(scores))


def _reach(scores: Floats, level: float) -> Floats:
    """How many spreads the interval reaches down and up."""
    if (beyond := _beyond(scores, level)) < 2 * _FEWEST_IN_A_TAIL:
        return np.full(2, np.sort(np.abs(scores))[-max(beyond, 1)])
    return np.maximum([-scores[beyond // 2 - 1], scores[beyond // 2 - beyond]], 0)
