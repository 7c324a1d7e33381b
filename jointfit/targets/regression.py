"""A target whose labels are numbers."""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np

from jointfit.api_types import Metric
from jointfit.targets.calibration import Calibration
from jointfit.targets.conformal import Intervals
from jointfit.targets.losses.base import Link, Loss
from jointfit.targets.target import Linearised, MemberScores, Target, shrunk_means
from jointfit.types import Array, Floats


@dataclass(frozen=True)
class Regression(Target):
    """A margin is a prediction, and a calibration only shifts it. None lies below `floor`."""

    problem = "regression"
    conformal = Intervals

    floor: float | None = None

    @property
    def metrics(self) -> tuple[Metric, ...]:
        return tuple(dict.fromkeys([self.loss.metric, "rmse", "relative_rmse", "mae"]))

    def row_values(self, metric: Metric, y: Floats, output: Floats) -> Floats:
        if metric in ("rmse", "relative_rmse", "mae"):
            return np.abs(output - y) if metric == "mae" else (output - y) ** 2
        return self.loss.errors(y, output)

    def columns(self, y: Floats) -> Floats:
        return y[:, None]

    def calibrate(self, scores: Floats, y: Floats, weights: Floats | None) -> Calibration | None:
        return self.loss.calibration(scores, y, weights)

    def margin(self, member: MemberScores) -> Floats:
        return _shifted(member.loss.mean(member.scores), member.calibration)

    def combine(self, members: Sequence[MemberScores], calibration: Calibration | None) -> Floats:
        predictions = _shifted(self.mean_margin(members), calibration)[:, 0]
        return predictions if self.floor is None else np.maximum(predictions, self.floor)

    def link(self, losses: Sequence[Loss]) -> Link:
        return losses[0].link if len(losses) == 1 else "identity"

    def linearise(
        self,
        members: Sequence[MemberScores],
        references: Sequence[Floats],
        calibration: Calibration | None,
        link: Link,
    ) -> Linearised:
        if link == "log":
            return Linearised(references[0][:, 0], [np.ones_like(references[0])])
        at_rest = [m._replace(scores=scores) for m, scores in zip(members, references, strict=True)]
        base, total = (_shifted(self.mean_margin(each), calibration) for each in (at_rest, members))
        slopes = []
        for member, reference in zip(members, references, strict=True):
            slope, move = np.ones_like(reference), member.scores - reference
            if member.loss.link == "log":
                start, end = member.loss.mean(reference), member.loss.mean(member.scores)
                slope = np.where(np.abs(move) < 1e-9, start, (end - start) / move)
            slopes.append(member.weight * slope)
        if (floor := self.floor) is not None:
            # Where the floor applies, all contributions shrink alike so as to end on it.
            low = total < floor
            kept = np.where(low, np.where(base > floor, (floor - base) / (total - base), 0), 1)
            base, slopes = np.where(low, np.maximum(base, floor), base), [kept * s for s in slopes]
        return Linearised(base[:, 0], slopes)

    def shifted(self, output: Floats, shift: Floats) -> Floats:
        return np.maximum(output + shift[:, 0], -np.inf if self.floor is None else self.floor)

    def blind_guesses(self, sums: Floats, counts: Floats) -> list[Floats]:
        return shrunk_means(sums, counts, sums.sum(axis=0) / counts.sum())

    def answer(self, output: Floats, region: Array | None = None) -> dict[str, Any]:
        fields = {"predictions": output.tolist(), "probabilities": None}
        if region is not None:
            fields["lower"], fields["upper"] = region.T.tolist()
        return fields

    def coverage(self, y: Floats, output: Floats, region: Array) -> tuple[Array, Array]:
        lower, upper = region.T
        return (lower <= y) & (y <= upper), upper - lower


def _shifted(predictions: Floats, calibration: Calibration | None) -> Floats:
    return predictions if calibration is None else predictions + calibration.bias
