"""Which kind of `Target` some labels and settings make."""

from collections.abc import Sequence

from jointfit.api_types import Costs, ModelInfo
from jointfit.targets.classification import ManyClasses, TwoClasses
from jointfit.targets.losses import loss_named
from jointfit.targets.losses.quantile import Quantile
from jointfit.targets.regression import Regression
from jointfit.targets.target import Target
from jointfit.types import Label


def make_target(
    classes: Sequence[Label] | None = None,
    positive_class: Label | None = None,
    threshold: float | None = None,
    floor: float | None = None,
    quantile: float | None = None,
    costs: Costs | None = None,
) -> Target:
    """Without `classes`, the labels are numbers."""
    loss = Quantile(quantile) if quantile else loss_named(None, len(classes or ()))
    if not classes:
        return Regression(loss, floor=floor)
    if len(classes) != 2:
        return ManyClasses(loss, classes)
    positive = 1 if positive_class is None else classes.index(positive_class)
    return TwoClasses(loss, classes, positive, threshold or 0.5, costs)


def target_of(info: ModelInfo) -> Target:
    return make_target(
        info.classes, info.positive_class, info.threshold, info.floor, info.quantile, info.costs
    )
