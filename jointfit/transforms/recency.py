"""The transform behind `half_life`: recent rows weigh more."""

from dataclasses import dataclass, replace
from typing import Self

import numpy as np

from jointfit.data.tasks import Tasks
from jointfit.features.time.calendar import Notation, as_days
from jointfit.transforms.base import Transform, TransformContext


@dataclass(frozen=True, eq=False)
class Recency(Transform):
    """A row's weight halves for each `half_life` that it lies before its task's last label."""

    kind = "recency"
    half_life: float
    notation: Notation

    @classmethod
    def applies(cls, settings: float, context: TransformContext) -> bool:
        return context.calendar is not None

    @classmethod
    def fit_transform(
        cls, tasks: Tasks, settings: float, context: TransformContext
    ) -> tuple[Self, Tasks]:
        assert context.calendar is not None
        return cls(settings, context.calendar.notation).extend(tasks, context)

    def extend(self, new: Tasks, context: TransformContext) -> tuple[Self, Tasks]:
        known = new.is_informative
        if new.time is None or not known.any():
            return self, new
        days, last = as_days(new.time, self.notation), np.full(len(new), -np.inf)
        np.maximum.at(last, new.row_task[known], days[known])
        recency = 0.5 ** np.clip((last[new.row_task] - days) / self.half_life, 0, 20)
        weights = np.ones(len(days)) if new.weights is None else new.weights
        recency /= np.average(recency[known], weights=weights[known])
        return self, replace(new, weights=weights * recency)
