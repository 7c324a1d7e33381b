"""Candidates' held-out scores, and which of them is best."""

from collections.abc import Callable, Collection, Mapping, Sequence
from dataclasses import dataclass, field
from functools import cached_property
from typing import NamedTuple

import numpy as np

from jointfit.api_types import Metric
from jointfit.model.blend import margin, output_of
from jointfit.selection.plan import CandidateId, CandidatePath
from jointfit.targets.calibration import Calibration
from jointfit.targets.metrics import Estimate, Scorer, metrics_for
from jointfit.transforms.nystroem import Nystroem
from jointfit.types import Array, Bools, Floats

#: A model with nonlinear features has no coefficients, so they must gain this share of the metric.
_WORTH_BENDING = 0.003


class Pick(NamedTuple):
    """A candidate that is to be a member of the model."""

    place: CandidateId
    weight: float
    calibration: Calibration | None


class Choice(NamedTuple):
    """All that held-out rows decide. `calibration` is as in `Blend`."""

    picks: Sequence[Pick]
    calibration: Calibration | None = None


@dataclass(frozen=True)
class OutOfFoldPredictions:
    """`scores` holds (rows, outputs) for each candidate that is still in the running."""

    families: Sequence[CandidatePath]
    scores: Mapping[CandidateId, Array]
    scorer: Scorer
    metric: Metric
    floor: float | None = None
    _calibrations: dict[CandidateId, Calibration | None] = field(default_factory=dict, init=False)
    _merits: dict[CandidateId, tuple[Estimate, float]] = field(default_factory=dict, init=False)

    def keep(
        self, rows: Bools | slice, places: Collection[CandidateId] | None = None
    ) -> "OutOfFoldPredictions":
        places = None if places is None else set(places)
        scores = {p: own[rows] for p, own in self.scores.items() if places is None or p in places}
        return OutOfFoldPredictions(
            self.families, scores, self.scorer.keep(rows), self.metric, self.floor
        )

    def numbers(self, wanted: Callable[[CandidatePath], bool]) -> list[int]:
        """The families that have candidates here, and are wanted."""
        return sorted({number for number, _ in self.scores if wanted(self.families[number])})

    def calibration(self, place: CandidateId) -> Calibration | None:
        if place not in self._calibrations:
            loss = self.families[place[0]].loss(place[1], self.scorer.n_classes)
            scores, scorer = self.scores[place].astype(np.float64), self.scorer
            self._calibrations[place] = loss.calibration(scores, scorer.y, scorer.weights)
        return self._calibrations[place]

    def alone(self, place: CandidateId) -> Choice:
        return Choice([Pick(place, 1.0, self.calibration(place))])

    def margin(self, place: CandidateId, calibration: Calibration | None) -> Floats:
        loss = self.families[place[0]].loss(place[1], self.scorer.n_classes)
        return margin(self.scores[place].astype(np.float64), loss, calibration)

    def output(self, choice: Choice) -> Floats:
        """Predictions or probabilities, as the model would give them and `Scorer` takes them."""
        picks = [pick for pick in choice.picks if pick.weight]
        if choice.calibration is None and (own := picks[0].calibration) is not None:
            return own.probabilities(self.scores[picks[0].place].astype(np.float64))
        total = np.sum([weight * self.margin(place, own) for place, weight, own in picks], axis=0)
        return output_of(total, choice.calibration, self.floor)

    def merit(self, choice: Choice) -> Estimate:
        """The metric over all rows, signed so that more is better."""
        return self._overall.merit(self.metric, self.output(choice))

    def merit_alone(self, place: CandidateId) -> Estimate:
        return self._outcome(place)[0]

    def best(self, numbers: Collection[int]) -> CandidateId:
        """The highest merit in these families. A smooth loss settles ties, and undefined merits."""

        def key(place: CandidateId) -> list[float]:
            merit, second = self._outcome(place)
            return np.nan_to_num([merit.overall, second], nan=-np.inf).tolist()

        return max((place for place in self.scores if place[0] in numbers), key=key)

    def preferred(self, numbers: Collection[int]) -> CandidateId:
        """The best candidate of the lowest rank whose best is within noise of the overall best.

        Noise is one standard error of the difference between the two, on the same rows.
        """
        ranks, best = {n: self.families[n].rank or 0 for n in numbers}, self.best(numbers)
        for rank in sorted(set(ranks.values())):
            place = self.best([n for n in ranks if ranks[n] == rank])
            if place == best:
                break
            shortfall = self.merit_alone(best) - self.merit_alone(place)
            noise = shortfall.errors[-1]
            if self.families[best[0]].recipe.has(Nystroem):
                noise = max(noise, _WORTH_BENDING * abs(self.merit_alone(best).overall))
            if shortfall.overall <= noise:
                return place
        return best

    @cached_property
    def _overall(self) -> Scorer:
        """Ranking metrics are means over tasks; the others need not tell the tasks apart."""
        by_task = self.metric in ("roc_auc", "average_precision")
        return self.scorer if by_task else self.scorer.as_one_task()

    def _outcome(self, place: CandidateId) -> tuple[Estimate, float]:
        if place not in self._merits:
            default, output = metrics_for(self.scorer.n_classes)[0], self.output(self.alone(place))
            merit = self._overall.merit(self.metric, output)
            second = merit if self.metric == default else self._overall.merit(default, output)
            self._merits[place] = merit, second.overall
        return self._merits[place]
