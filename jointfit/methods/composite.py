"""The parameters of `auto` and `blend`, which fit nothing themselves but combine other methods."""

from typing import Any, Self

from pydantic import ConfigDict, Field, model_validator

from jointfit.methods.base import BaseParams, QuantileParams
from jointfit.targets.losses import LossName
from jointfit.validation import LARGEST_PARAMETER, Checked

AUTO, BLEND = "auto", "blend"
_MOST_MEMBERS = 20


class AutoParams(QuantileParams):
    """Cross-validates the methods that suit the data, and blends the best."""

    listlike = ("methods",)

    methods: list[str] | None = Field(None, min_length=1, description="Try only these methods.")
    loss: LossName | None = Field(None, description="Use this loss, instead of choosing.")


class BlendMember(Checked):
    model_config = ConfigDict(allow_inf_nan=False)

    method: str
    params: dict[str, Any] = Field({}, description="As in a job of that method.")
    weight: float | None = Field(
        None, ge=0, le=LARGEST_PARAMETER, description="Learned, if no member has one."
    )


class BlendParams(BaseParams):
    """A weighted mean of the predictions of other methods."""

    listlike = ("members",)

    members: list[BlendMember] = Field(
        min_length=1,
        max_length=_MOST_MEMBERS,
        description="Each a `method`, its `params` and a `weight`. Weights are scaled to sum to 1.",
    )

    @model_validator(mode="after")
    def _weigh_all_or_none(self) -> Self:
        given = [member.weight for member in self.members if member.weight is not None]
        if given and (len(given) < len(self.members) or not any(given)):
            raise ValueError("give every member a `weight`, not all of them 0, or give none")
        return self


COMPOSITES: dict[str, type[BaseParams]] = {AUTO: AutoParams, BLEND: BlendParams}
