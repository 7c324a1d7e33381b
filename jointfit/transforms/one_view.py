"""The transform behind `view`: a linear method learns from one view alone."""

from dataclasses import dataclass, replace
from typing import Self

import numpy as np
from scipy import sparse

from jointfit.data.tasks import Tasks
from jointfit.errors import InputError
from jointfit.transforms.base import Transform, TransformContext
from jointfit.types import Ints
from jointfit.wording import listed, quoted


@dataclass(frozen=True, eq=False)
class OneView(Transform):
    """In training only the features `kept` are not zero, so the others get no weight."""

    kind = "one_view"
    kept: Ints

    @classmethod
    def fit_transform(
        cls, tasks: Tasks, settings: str, context: TransformContext
    ) -> tuple[Self, Tasks]:
        if settings not in tasks.views:
            known = f"the {listed(list(tasks.views), 'view')}" if tasks.views else "only one view"
            raise InputError(f"`view` names {quoted(settings)}, and the data set has {known}.")
        return cls(tasks.views[settings]).extend(tasks, context)

    def extend(self, new: Tasks, context: TransformContext) -> tuple[Self, Tasks]:
        mask = np.bincount(self.kept, minlength=new.X.shape[1]).astype(np.float64)
        return self, replace(new, blocks=(new.X @ sparse.diags_array(mask),))
