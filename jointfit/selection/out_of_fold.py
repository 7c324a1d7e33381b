"""Candidates' held-out scores, and which of them is best."""

from collections.abc import Callable, Collection, Mapping, Sequence
from dataclasses import dataclass, field
from functools import cached_property
from typing import NamedTuple, Self

import numpy as np

from jointfit.api_types import Metric
from jointfit.selection.plan import CandidateId, CandidatePath
from jointfit.targets.calibration import Calibration
from jointfit.targets.metrics import BY_TASK, Estimate, Scorer
from jointfit.targets.target import MemberScores
from jointfit.types import Array, Bools, Floats


class Pick(NamedTuple):
    """A candidate that is to be a member. `weight` is the mean of any (T,) `by_task`."""

    place: CandidateId
    weight: float
    calibration: Calibration | None
    by_task: Floats | None = None


class Choice(NamedTuple):
    """All that held-out rows decide. `calibration` is as in `Blend`."""

    picks: Sequence[Pick]
    calibration: Calibration | None = None

    @property
    def task_weights(self) -> Floats | None:
        """As in `Blend`."""
        if all(pick.by_task is None for pick in self.picks):
            return None
        columns = (pick.weight if pick.by_task is None else pick.by_task for pick in self.picks)
        return np.column_stack(np.broadcast_arrays(*columns))


@dataclass(frozen=True)
class OutOfFoldPredictions:
    """`scores` holds (rows, outputs) for each candidate that is still in the running."""

    families: Sequence[CandidatePath]
    scores: Mapping[CandidateId, Array]
    scorer: Scorer
    metric: Metric
    _calibrations: dict[CandidateId, Calibration | None] = field(default_factory=dict, init=False)
    _outcomes: dict[CandidateId, tuple[Estimate, float]] = field(default_factory=dict, init=False)

    def keep(self, rows: Bools | slice, places: Collection[CandidateId] | None = None) -> Self:
        """With only these rows, and only the candidates at `places` if those are given."""
        kept = set(self.scores if places is None else places)
        scores = {place: values[rows] for place, values in self.scores.items() if place in kept}
        return type(self)(self.families, scores, self.scorer.keep(rows), self.metric)

    def numbers(self, wanted: Callable[[CandidatePath], bool]) -> list[int]:
        """The families that have candidates here, and are wanted."""
        return sorted({number for number, _ in self.scores if wanted(self.families[number])})

    def calibration(self, place: CandidateId) -> Calibration | None:
        if place not in self._calibrations:
            scores, scorer = self.scores[place].astype(np.float64), self.scorer
            self._calibrations[place] = scorer.target.calibrate(scores, scorer.y, scorer.weights)
        return self._calibrations[place]

    def pick(self, place: CandidateId, weight: float = 1.0) -> Pick:
        return Pick(place, weight, self.calibration(place))

    def alone(self, place: CandidateId) -> Choice:
        return Choice([self.pick(place)])

    def blend(self, picks: Sequence[Pick]) -> Choice:
        """These members together, calibrated."""
        members, scorer = [self.member(pick) for pick in picks if pick.weight], self.scorer
        if len(members) == 1:
            return Choice(picks)
        margins = scorer.target.mean_margin(members)
        return Choice(picks, scorer.target.calibrate(margins, scorer.y, scorer.weights))

    def member(self, pick: Pick) -> MemberScores:
        (number, k), weight, calibration, by_task = pick
        weights = weight if by_task is None else by_task[self.scorer.row_task, None]
        loss = self.families[number].loss(k, len(self.scorer.target.classes))
        return MemberScores(self.scores[number, k].astype(np.float64), weights, loss, calibration)

    def output(self, choice: Choice) -> Floats:
        """Predictions or probabilities, as the model would give them and `Scorer` takes them."""
        members = [self.member(pick) for pick in choice.picks if pick.weight]
        return self.scorer.target.combine(members, choice.calibration)

    def score(self, choice: Choice) -> Estimate:
        """The metric over all rows, signed so that more is better."""
        return self._overall.score(self.metric, self.output(choice))

    def score_alone(self, place: CandidateId) -> Estimate:
        return self._outcome(place)[0]

    def best(self, numbers: Collection[int]) -> CandidateId:
        """The candidate of these families that scores highest. The default metric settles ties."""

        def key(place: CandidateId) -> list[float]:
            score, by_default = self._outcome(place)
            return np.nan_to_num([score.overall, by_default], nan=-np.inf).tolist()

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
            shortfall = self.score_alone(best) - self.score_alone(place)
            if shortfall.overall <= shortfall.errors[-1]:
                return place
        return best

    @cached_property
    def _overall(self) -> Scorer:
        """Most metrics need not tell the tasks apart, which is quicker."""
        return self.scorer if self.metric in BY_TASK else self.scorer.as_one_task()

    def _outcome(self, place: CandidateId) -> tuple[Estimate, float]:
        if place not in self._outcomes:
            default, output = self.scorer.target.metrics[0], self.output(self.alone(place))
            score = self._overall.score(self.metric, output)
            by_default = score if self.metric == default else self._overall.score(default, output)
            self._outcomes[place] = score, by_default.overall
        return self._outcomes[place]
