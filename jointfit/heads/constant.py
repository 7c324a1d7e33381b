"""A head that gives each task one score, whatever the row."""

from dataclasses import dataclass, replace
from typing import Self

import numpy as np
from scipy import sparse

from jointfit.heads.base import Head
from jointfit.types import Floats, Ints, Matrix


@dataclass(frozen=True, eq=False)
class ConstantHead(Head):
    """`values` is (T + 1,), and ends in the score of a task that the model has never seen."""

    kind = "constant"
    values: Floats

    has_common_part = True
    explains = True

    def scores(self, X: Matrix, task: int) -> Floats:
        return self.score_rows(X, task)

    def score_rows(self, X: Matrix, task: int | Ints) -> Floats:
        return self.values[np.broadcast_to(task, X.shape[0]), None]

    def reference_scores(self) -> float:
        return float(self.values[-1])

    def contributions(self, X: Matrix, task: Ints, mix: Floats) -> tuple[Matrix, Floats]:
        return sparse.csr_array(X.shape), mix[:, 0] * (self.values[task] - self.values[-1])

    def take_tasks(self, order: Ints) -> Self:
        return replace(self, values=self.values[np.append(order, -1)])
