"""`Target`: all that depends on what kind of label a model predicts."""

from abc import ABC, abstractmethod
from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any, ClassVar, NamedTuple

from jointfit.api_types import Metric
from jointfit.errors import InputError
from jointfit.targets.calibration import Calibration
from jointfit.targets.conformal import Conformal
from jointfit.targets.losses.base import Link, Loss
from jointfit.types import Array, Floats, Label, Problem


class MemberScores(NamedTuple):
    """A blend member's (n, outputs) scores, its weight or (n, 1) weights, and what they mean."""

    scores: Floats
    weight: float | Floats
    loss: Loss
    calibration: Calibration | None


class Linearised(NamedTuple):
    """A blend's output, through its link, as a sum that explanations can share out.

    It is `base`, plus `rest`, plus each member's (n, outputs) slope times how far its scores are
    from their reference. `rest` is what the task adds outside the members' scores.
    """

    base: Floats
    slopes: list[Floats]
    rest: Floats | float = 0.0


@dataclass(frozen=True)
class Target(ABC):
    """How members' scores become an output, and how outputs are judged and given to the user.

    Labels `y` are numbers, or places in `classes`. An output is (n,) predictions or (n, classes)
    probabilities. A margin is a member's part in it, on the scale on which members are averaged.

    Attributes:
        loss: that by which members are compared and blended, whichever they were fitted with.
    """

    problem: ClassVar[Problem]
    #: What calibrates its intervals or sets.
    conformal: ClassVar[type[Conformal]]

    loss: Loss
    classes: Sequence[Label] = ()

    @property
    @abstractmethod
    def metrics(self) -> tuple[Metric, ...]:
        """Those that suit it. The first is the default, and is a mean of `row_values`."""

    @abstractmethod
    def row_values(self, metric: Metric, y: Floats, output: Floats) -> Floats:
        """Each row's part in a metric that is a mean over rows; for `rmse`, its squared error."""

    @abstractmethod
    def columns(self, y: Floats) -> Floats:
        """Labels as the (n, outputs) targets of `loss`."""

    @abstractmethod
    def calibrate(self, scores: Floats, y: Floats, weights: Floats | None) -> Calibration | None:
        """What makes held-out scores or margins fit their labels, if they need anything."""

    @abstractmethod
    def margin(self, member: MemberScores) -> Floats:
        """(n, outputs) its calibrated scores on the scale on which members are averaged."""

    def mean_margin(self, members: Sequence[MemberScores]) -> Floats:
        total = members[0].weight * self.margin(members[0])
        for member in members[1:]:
            total += member.weight * self.margin(member)
        return total

    @abstractmethod
    def combine(self, members: Sequence[MemberScores], calibration: Calibration | None) -> Floats:
        """The output of a blend. `calibration` is that of the members' mean margin."""

    @abstractmethod
    def link(self, losses: Sequence[Loss]) -> Link:
        """That on whose scale a blend of members with these losses is explained."""

    @abstractmethod
    def linearise(
        self,
        members: Sequence[MemberScores],
        references: Sequence[Floats],
        calibration: Calibration | None,
        link: Link,
    ) -> Linearised:
        """`combine`, as a sum over the members' moves from their `references`."""

    @abstractmethod
    def shifted(self, output: Floats, shift: Floats) -> Floats:
        """The output whose margins are greater by `shift`, (n, outputs)."""

    @abstractmethod
    def blind_guesses(self, sums: Floats, counts: Floats) -> list[Floats]:
        """Outputs that ignore the features, each with a row for each task.

        They are made from the tasks' (T, outputs) sums of `columns`, over (T, 1) counts of rows.
        """

    def with_threshold(self, threshold: float) -> "Target":
        """The same target, predicting its positive class from this probability up."""
        raise InputError("`threshold` is only for a model of two classes. Leave it out.")

    @abstractmethod
    def answer(self, output: Floats, region: Array | None = None) -> dict[str, Any]:
        """The fields of an `Answer`. `region` is what its `conformal` gives for a level."""

    @abstractmethod
    def coverage(self, y: Floats, output: Floats, region: Array) -> tuple[Array, Array]:
        """Whether each label lies in its interval or set, and how wide that is."""


def shrunk_means(sums: Floats, counts: Floats, overall: Floats) -> list[Floats]:
    """Each task's mean, shrunk towards the `overall` one by hardly any to very many rows."""
    return [(sums + rows * overall) / (counts + rows) for rows in (0.1, 1, 4, 16, 64, 1e9)]
