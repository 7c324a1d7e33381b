"""The losses, found by name. A subclass of `Loss` in a module imported here is listed by itself."""

from collections.abc import Mapping
from typing import TYPE_CHECKING, Any, Literal, TypeAlias

from jointfit.errors import InputError
from jointfit.targets.losses import logistic, quantile, squared, tweedie  # noqa: F401
from jointfit.targets.losses.base import DualLoss, Loss
from jointfit.types import Problem


def loss_names(problem: Problem | None = None, kind: type = Loss) -> tuple[str, ...]:
    """The names of the losses of one `kind` that suit `problem`."""
    fitting = (loss for loss in Loss.listed if problem in (None, loss.problem))
    names = {loss.name for loss in fitting if isinstance(loss, kind)}
    return tuple(sorted(names, key=lambda name: (name != "squared", name != "logistic", name)))


def loss_name(name: str | None, problem: Problem) -> str:
    """`name`, or by default the usual loss for `problem`. Refuses a loss that does not suit it."""
    if name is None:
        return "squared" if problem == "regression" else "logistic"
    if name not in loss_names(problem):
        choices = " or ".join(f"`{each}`" for each in loss_names(problem))
        raise InputError(f"The `{name}` loss is not for {problem}. Use {choices}.")
    return name


def loss_named(name: str | None, n_classes: int, params: Mapping[str, Any] | None = None) -> Loss:
    """The loss of that name, or the usual one, for so many classes: 0 for numeric labels."""
    name = loss_name(name, "classification" if n_classes else "regression")
    loss = next(loss for loss in Loss.listed if loss.name == name and loss.suits(n_classes))
    return loss.with_params(params or {})


if TYPE_CHECKING:
    LossName: TypeAlias = str
    ClassLossName: TypeAlias = str
    DualLossName: TypeAlias = str
else:  # The enums of the parameters' schemas.
    LossName = Literal[loss_names()]
    ClassLossName = Literal[loss_names("classification")]
    DualLossName = Literal[loss_names(kind=DualLoss)]

__all__ = [
    "ClassLossName",
    "DualLoss",
    "DualLossName",
    "Loss",
    "LossName",
    "loss_name",
    "loss_named",
    "loss_names",
]
