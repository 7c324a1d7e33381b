"""Choose among candidates by their held-out scores."""

from collections.abc import Sequence
from dataclasses import dataclass
from functools import cached_property

import numpy as np

from jointfit.losses.calibration import Calibration
from jointfit.report.metrics import Estimate, Scorer, metrics_for
from jointfit.schemas import Metric
from jointfit.training.plan import Family
from jointfit.types import Bools, Floats

#: A family's number, and a candidate's number within it.
Place = tuple[int, int]
#: A model with nonlinear features has no coefficients, so they must gain this share of the metric.
_WORTH_BENDING = 0.003


@dataclass(frozen=True)
class HeldOut:
    """Every candidate's held-out scores: for each family, (candidates, rows, outputs)."""

    families: Sequence[Family]
    scores: Sequence[Floats]
    scorer: Scorer
    metric: Metric

    def keep(self, mask: Bools) -> "HeldOut":
        scores = [family[:, mask] for family in self.scores]
        return HeldOut(self.families, scores, self.scorer.keep(mask), self.metric)

    def raw(self, place: Place) -> Floats:
        return self.scores[place[0]][place[1]].astype(np.float64)

    def calibration(self, place: Place) -> Calibration | None:
        if not self.scorer.n_classes:
            return None
        return Calibration.fit(self.raw(place), self.scorer.y.astype(np.int64))

    def output(self, place: Place, calibration: Calibration | None) -> Floats:
        """Predictions or probabilities, as `Scorer` takes them."""
        scores = self.raw(place)
        return scores[:, 0] if calibration is None else calibration.probabilities(scores)

    @cached_property
    def _outcomes(self) -> dict[Place, tuple[float, float, float]]:
        """Each candidate's merit, its standard error, and its merit by the default metric."""
        default, outcomes = metrics_for(self.scorer.n_classes)[0], {}
        for number, family in enumerate(self.families):
            for place in ((number, k) for k in range(len(family.candidates))):
                output = self.output(place, self.calibration(place))
                merit = self.scorer.merit(self.metric, output)
                second = merit if self.metric == default else self.scorer.merit(default, output)
                outcomes[place] = (merit.overall, float(merit.errors[-1]), second.overall)
        return outcomes

    def curve(self) -> dict[Place, tuple[float, float]]:
        """Each candidate's merit and its standard error."""
        return {place: outcome[:2] for place, outcome in self._outcomes.items()}

    def best(self, families: Sequence[int]) -> Place:
        """The highest merit. A smooth loss settles ties, and a metric that is undefined."""

        def key(place: Place) -> list[float]:
            return np.nan_to_num(self._outcomes[place][::2], nan=-np.inf).tolist()

        return max((place for place in self._outcomes if place[0] in families), key=key)

    def choose(self) -> Place:
        """The best candidate of the lowest rank whose best is within noise of the overall best.

        Noise is one standard error of the difference between the two, on the same rows.
        """
        ranks = {
            n: family.rank for n, family in enumerate(self.families) if family.rank is not None
        }
        best = self.best(list(ranks))
        for rank in sorted(set(ranks.values())):
            place = self.best([n for n in ranks if ranks[n] == rank])
            if place == best:
                break
            shortfall = self._merit(best) - self._merit(place)
            noise = shortfall.errors[-1]
            if self.families[best[0]].is_nonlinear:
                noise = max(noise, _WORTH_BENDING * abs(self._outcomes[best][0]))
            if shortfall.overall <= noise:
                return place
        return best

    def _merit(self, place: Place) -> Estimate:
        return self.scorer.merit(self.metric, self.output(place, self.calibration(place)))
