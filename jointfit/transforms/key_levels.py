"""The transform that gives trees the key columns of a row's task, such as its store."""

from dataclasses import dataclass, replace
from typing import Self

import numpy as np

from jointfit.data.keys import NEW_LEVEL
from jointfit.data.tasks import Tasks
from jointfit.transforms.base import TASK, EncodedRows, Transform, TransformContext, append_features
from jointfit.types import Floats, Ints


@dataclass(frozen=True, eq=False)
class KeyLevels(Transform):
    """Appends a category for each grouping of `TaskKeys`: the level's number, or NaN if new."""

    kind = "key_levels"
    n_groupings: int

    @classmethod
    def applies(cls, settings: None, context: TransformContext) -> bool:
        return context.has_levels

    @classmethod
    def fit_transform(
        cls, tasks: Tasks, settings: None, context: TransformContext
    ) -> tuple[Self, Tasks]:
        assert tasks.levels is not None
        return cls(tasks.levels.shape[1]).extend(tasks, context)

    def extend(self, new: Tasks, context: TransformContext) -> tuple[Self, Tasks]:
        added = [slice(j, j + 1) for j in range(new.X.shape[1], new.X.shape[1] + self.n_groupings)]
        new = append_features(new, self.features_of(new))
        return self, replace(new, categorical=(*new.categorical, *added))

    def feature_names(self) -> list[str]:
        return [f"key {k + 1}" for k in range(self.n_groupings)]

    def sources(self) -> Ints:
        return np.full(self.n_groupings, TASK)

    def features(self, rows: EncodedRows, warnings: list[str]) -> Floats:
        assert rows.levels is not None
        return np.where(rows.levels == NEW_LEVEL, np.nan, rows.levels)
