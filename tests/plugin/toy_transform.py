"""A transform from outside the library: the square of the feature whose square best fits y."""

from dataclasses import dataclass

import numpy as np

from jointfit.transforms.base import Transform


@dataclass(frozen=True, eq=False)
class BestSquare(Transform):
    kind = "toy_best_square"
    column: int

    @classmethod
    def fit_transform(cls, tasks, settings, context):
        known = tasks.labelled()
        fits = [abs(np.corrcoef(x**2, known.y)[0, 1]) for x in known.X.T]
        return cls(int(np.nanargmax(fits))).extend(tasks, context)

    def features(self, rows, warnings):
        return rows.X[:, [self.column]] ** 2

    def feature_names(self):
        return ["best square"]

    def sources(self):
        return np.array([self.column])
