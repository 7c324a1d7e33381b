"""One fitted method, with all that takes a model's columns to its scores."""

from dataclasses import dataclass, replace
from functools import cached_property
from typing import Any, Self

from jointfit.api_types import MemberInfo
from jointfit.features.encoder import Encoder
from jointfit.methods import METHODS
from jointfit.methods.base import Fit
from jointfit.schema.aligned import AlignedRows
from jointfit.schema.feature_columns import FeatureColumns
from jointfit.targets.calibration import Calibration
from jointfit.transforms.base import EncodedRows, Pipeline, Transform
from jointfit.transforms.key_levels import KeyLevels
from jointfit.types import Ints, Matrix


@dataclass(frozen=True, eq=False)
class Member:
    """encoder → transforms → head → link or calibration.

    Attributes:
        calibration: set for classes.
        weight: its share of the model. One of weight 0 is kept for its coefficients.
    """

    method: str
    params: dict[str, Any]
    encoder: Encoder
    transforms: tuple[Transform, ...]
    fit: Fit
    calibration: Calibration | None = None
    weight: float = 1.0

    @property
    def info(self) -> MemberInfo:
        return MemberInfo(method=self.method, params=self.params, weight=self.weight)

    @cached_property
    def pipeline(self) -> Pipeline:
        return Pipeline(self.transforms, self.fit.head)

    @property
    def answers_new_tasks(self) -> bool:
        """Whether it can answer for a task from the other tasks' rows alone."""
        return METHODS[self.method].shares and self.fit.head.has_common_part

    @property
    def uses_levels(self) -> bool:
        """Whether a task's values in the key columns bear on its scores."""
        keyed = any(isinstance(transform, KeyLevels) for transform in self.transforms)
        return keyed or self.fit.head.of_levels is not None

    def encode(self, rows: AlignedRows, warnings: list[str]) -> EncodedRows:
        X = self.encoder.encode(rows, warnings)
        return EncodedRows(X, rows.task, rows.local_time, rows.levels)

    def head_input(self, rows: EncodedRows) -> Matrix:
        """Encoded rows after the transforms, as the head and the shared space take them."""
        return self.pipeline.transform(rows, [], {}).X

    def feature_names(self, space: int, inputs: FeatureColumns) -> list[str]:
        """The names of the columns of `head_input`, for one of the model's feature spaces."""
        return self.encoder.spaces[space].names(inputs) + self.pipeline.feature_names()

    def take_tasks(self, order: Ints) -> Self:
        """Only its fit: the encoder and the transforms may be shared, and are taken apart."""
        fit = self.fit
        fit = replace(
            fit,
            head=fit.head.take_tasks(order),
            space=fit.space and fit.space.take_tasks(order),
            state={k: v[order] if k.startswith("task_") else v for k, v in fit.state.items()},
        )
        return replace(self, fit=fit)
