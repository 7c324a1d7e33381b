"""A method from outside the library: least squares on all rows, behind the toy transform."""

import numpy as np
from toy_transform import BestSquare

from jointfit.heads.linear import PooledHead
from jointfit.methods import register
from jointfit.methods.auto import Entry
from jointfit.methods.base import Fit, Method, Params
from jointfit.targets.losses import loss_named
from jointfit.transforms.base import Step


class Parabola(Method):
    name = "parabola"
    summary = "Least squares with one squared feature."
    params = Params
    problems = ("regression",)

    def auto_entries(self, data):
        return [Entry(1, {})] if data.is_table and not data.tasks.n_classes else []

    def transforms(self, params):
        return [*super().transforms(params), Step(BestSquare)]

    def path(self, tasks, candidates, context):
        known = tasks.labelled()
        design = np.column_stack([np.ones(len(known.y)), known.X])
        weights = np.linalg.lstsq(design, known.y[:, None])[0]
        for _ in candidates:
            yield Fit(PooledHead(weights[1:], weights[0]), loss=loss_named("squared", 0))

    def extend(self, fit, params, new, context):
        return fit


register(Parabola())
