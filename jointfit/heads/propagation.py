"""IteM²'s head: linear in a row once each of its views is divided by the root of its sum."""

from dataclasses import dataclass
from functools import cached_property

import numpy as np
from scipy import sparse

from jointfit.heads.base import Head
from jointfit.heads.linear import LinearHead
from jointfit.solvers.multiview.item2 import inverse_root
from jointfit.types import Floats, Ints, Matrix


@dataclass(frozen=True, eq=False)
class PropagationHead(Head):
    """Attributes:
    W, intercepts: (tasks, features, outputs) and (tasks, outputs).
    view_of: (features,) each one's view.
    """

    kind = "propagation"
    W: Floats
    intercepts: Floats
    view_of: Ints

    @property
    def n_outputs(self) -> int:
        return self.W.shape[2]

    def scores(self, X: Matrix, task: int) -> Floats:
        return self._linear.scores(self._scaled(X), task)

    @property
    def explains(self) -> bool:
        return True

    def contributions(self, X: Matrix, task: Ints, mix: Floats) -> tuple[Matrix, Floats]:
        return self._linear.contributions(self._scaled(X), task, mix)

    @cached_property
    def _linear(self) -> LinearHead:
        nothing = np.zeros(self.W.shape[1:])
        return LinearHead.of_every_output(self.W, self.intercepts, nothing, nothing[0])

    def _scaled(self, X: Matrix) -> Matrix:
        """A cell below the training range, which the shift left negative, counts as zero."""
        cells = sparse.coo_array(X, copy=True)
        n_views, values = self.view_of.max() + 1, np.maximum(cells.data, 0)
        group = cells.row * n_views + self.view_of[cells.col]
        cells.data = values * inverse_root(np.bincount(group, values))[group]
        return cells.tocsr()
