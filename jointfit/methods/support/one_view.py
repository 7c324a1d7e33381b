"""The parameter `view`. Beside a poor view, a good one does better by itself."""

from typing import Self

from pydantic import Field, model_validator

from jointfit.features.alignment import lie_apart
from jointfit.methods.auto import DataTraits
from jointfit.methods.base import NonlinearFeatures

_MOST_VIEWS = 6


class ViewParams(NonlinearFeatures):
    view: str | None = Field(
        None, description="Learn from this view alone.", exclude_if=lambda value: value is None
    )

    @model_validator(mode="after")
    def _stays_linear(self) -> Self:
        if self.view is not None and self.nonlinear_features:
            raise ValueError("`view` cannot be combined with `nonlinear_features`")
        return self


def single_views(data: DataTraits) -> list[dict[str, str]]:
    """The parameters for each view that `auto` tries alone. Beside a table it weighs the text."""
    if (data.text and data.has_other_columns) or len(views := data.tasks.views) > _MOST_VIEWS:
        return []
    return [] if len(views) < 2 or lie_apart(data.tasks) else [{"view": name} for name in views]
