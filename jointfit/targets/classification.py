"""Targets whose labels are classes: two of them, or more."""

from abc import abstractmethod
from collections.abc import Sequence
from dataclasses import dataclass, replace
from itertools import compress
from typing import Any

import numpy as np
from scipy.special import softmax

from jointfit.api_types import Costs, Metric
from jointfit.errors import InputError
from jointfit.targets.calibration import Calibration
from jointfit.targets.conformal import Sets
from jointfit.targets.losses.base import Link, Loss
from jointfit.targets.target import Linearised, MemberScores, Target, shrunk_means
from jointfit.types import Array, Bools, Floats, Ints

#: A probability counts as at least this in the log loss, so that one row cannot make it infinite.
_LEAST_IN_LOSS = 1e-15
#: What a member gives a class that it rules out, so that it cannot veto the members that do not.
_LEAST_IN_BLEND = 1e-4
#: In an explanation, the probability of a class that the row's task lacks.
_LEAST_IN_EXPLANATION = 1e-12


@dataclass(frozen=True)
class Classification(Target):
    """A margin is calibrated log-odds or log-probabilities."""

    problem = "classification"
    conformal = Sets

    @property
    def metrics(self) -> tuple[Metric, ...]:
        return "log_loss", "accuracy", "balanced_accuracy"

    @abstractmethod
    def decide(self, probabilities: Floats) -> Ints:
        """Each row's predicted class."""

    def explained_class(self, probabilities: Floats) -> Ints:
        """For each row, the class whose probability explanations and reliability plots show."""
        return self.decide(probabilities)

    def row_values(self, metric: Metric, y: Floats, output: Floats) -> Floats:
        """A label past the last class is one that the model does not know, and gets wrong."""
        if metric != "log_loss":
            return 1.0 * (self.decide(output) == y)
        known = y < len(self.classes)
        p = np.where(known, output[np.arange(len(y)), y.astype(np.int64) * known], 0)
        return -np.log(np.maximum(p, _LEAST_IN_LOSS))

    def calibrate(self, scores: Floats, y: Floats, weights: Floats | None) -> Calibration:
        return Calibration.fit(scores, y.astype(np.int64), weights)

    def combine(self, members: Sequence[MemberScores], calibration: Calibration | None) -> Floats:
        if calibration is None and len(members) == 1:
            return (members[0].calibration or Calibration()).probabilities(members[0].scores)
        return (calibration or Calibration()).probabilities(self.mean_margin(members))

    def answer(self, output: Floats, region: Array | None = None) -> dict[str, Any]:
        classes = self.classes
        labels = [classes[k] for k in self.decide(output).tolist()]
        fields = {"predictions": labels, "probabilities": output, "classes": classes}
        if region is not None:
            fields["sets"] = [[*compress(classes, r)] for r in self._sets(output, region).tolist()]
        return fields

    def coverage(self, y: Floats, output: Floats, region: Array) -> tuple[Array, Array]:
        sets = self._sets(output, region)
        return sets[np.arange(len(y)), y.astype(np.int64)], sets.sum(axis=1)

    def shifted(self, output: Floats, shift: Floats) -> Floats:
        odds = output.copy()
        odds[:, -shift.shape[1] :] *= np.exp(shift)
        return odds / odds.sum(axis=1, keepdims=True)

    def _sets(self, probabilities: Floats, region: Bools) -> Bools:
        return region | (self.decide(probabilities)[:, None] == np.arange(len(self.classes)))

    def _guesses(self, sums: Floats, counts: Floats) -> list[Floats]:
        """Equal shares are one guess: among few labels, a fold lacks the classes it holds out."""
        overall = (sums.sum(axis=0) + 0.5) / (counts.sum() + 0.5 * len(self.classes))
        return [*shrunk_means(sums, counts, overall), np.full_like(sums, 1 / len(self.classes))]

    def _calibrated_references(
        self,
        members: Sequence[MemberScores],
        references: Sequence[Floats],
        calibration: Calibration | None,
    ) -> tuple[Floats, list[Floats]]:
        """The blend's (n, outputs) calibrated scores at the references, and each member's slope."""
        outer, slopes = calibration or Calibration(), []
        base = np.full_like(references[0], outer.bias)
        for member, reference in zip(members, references, strict=True):
            inner = member.calibration or Calibration()
            base += outer.scale * member.weight * (inner.scale * reference + inner.bias)
            slopes.append(np.full_like(base, outer.scale * inner.scale) * member.weight)
        return base, slopes


@dataclass(frozen=True)
class TwoClasses(Classification):
    """The class at the place `positive` is predicted from the probability `threshold` up.

    A score is the log-odds of the second class.
    """

    positive: int = 1
    threshold: float = 0.5
    costs: Costs | None = None

    @property
    def metrics(self) -> tuple[Metric, ...]:
        usual: tuple[Metric, ...] = *super().metrics, "roc_auc", "average_precision"
        return (*usual, "cost") if self.costs else usual

    def row_values(self, metric: Metric, y: Floats, output: Floats) -> Floats:
        if metric != "cost" or self.costs is None:
            return super().row_values(metric, y, output)
        said, truth = self.decide(output) == self.positive, y == self.positive
        return (said != truth) * np.where(
            truth, self.costs.false_negative, self.costs.false_positive
        )

    def with_threshold(self, threshold: float) -> "TwoClasses":
        if not 0 < threshold < 1:
            raise InputError(f"`threshold` must lie between 0 and 1, and is {threshold}.")
        return replace(self, threshold=threshold)

    def decide(self, probabilities: Floats) -> Ints:
        is_positive = probabilities[:, self.positive] >= self.threshold
        return (is_positive == self.positive).astype(np.int64)

    def explained_class(self, probabilities: Floats) -> Ints:
        return np.full(len(probabilities), self.positive)

    def columns(self, y: Floats) -> Floats:
        return 1.0 * (y[:, None] == 1)

    def margin(self, member: MemberScores) -> Floats:
        calibration = member.calibration or Calibration()
        return calibration.scale * member.scores + calibration.bias

    def link(self, losses: Sequence[Loss]) -> Link:
        return "logit"

    def linearise(
        self,
        members: Sequence[MemberScores],
        references: Sequence[Floats],
        calibration: Calibration | None,
        link: Link,
    ) -> Linearised:
        base, slopes = self._calibrated_references(members, references, calibration)
        sign = 1 if self.positive else -1
        return Linearised(sign * base[:, 0], [sign * slope for slope in slopes])

    def blind_guesses(self, sums: Floats, counts: Floats) -> list[Floats]:
        return self._guesses(np.hstack([counts - sums, sums]), counts)


@dataclass(frozen=True)
class ManyClasses(Classification):
    """There is a score for each class. One of -inf marks a class that the row's task lacks."""

    def decide(self, probabilities: Floats) -> Ints:
        return probabilities.argmax(axis=1)

    def columns(self, y: Floats) -> Floats:
        return 1.0 * (y[:, None] == np.arange(len(self.classes)))

    def margin(self, member: MemberScores) -> Floats:
        probabilities = (member.calibration or Calibration()).probabilities(member.scores)
        least = np.where(np.isneginf(member.scores), _LEAST_IN_BLEND, 1e-300)
        return np.log(np.maximum(probabilities, least))

    def link(self, losses: Sequence[Loss]) -> Link:
        return "log"

    def linearise(
        self,
        members: Sequence[MemberScores],
        references: Sequence[Floats],
        calibration: Calibration | None,
        link: Link,
    ) -> Linearised:
        """The log of the largest probability, by its mean slope on the way from the reference."""
        start, slopes = self._calibrated_references(members, references, calibration)
        end = np.log(np.maximum(self.combine(members, calibration), _LEAST_IN_EXPLANATION))
        points, weights = np.polynomial.legendre.leggauss(16)
        mix = self.columns(end.argmax(axis=1))
        for t, w in zip((points + 1) / 2, weights / 2, strict=True):
            mix -= w * softmax(start + t * (end - start), axis=1)
        moved = sum(
            slope * np.where(np.isneginf(member.scores), 0, member.scores - reference)
            for member, reference, slope in zip(members, references, slopes, strict=True)
        )
        base = end.max(axis=1) - (mix * (end - start)).sum(axis=1)
        by_lacking_classes = (mix * (end - start - moved)).sum(axis=1)
        return Linearised(base, [slope * mix for slope in slopes], by_lacking_classes)

    def blind_guesses(self, sums: Floats, counts: Floats) -> list[Floats]:
        return self._guesses(sums, counts)
