"""MTNMF's shared space: a nonnegative basis Wₜ for each task, tied together by H."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from typing import Any, Self

import numpy as np
from scipy import sparse

from jointfit.heads.base import Space
from jointfit.types import Array, Floats, Ints, Matrix


@dataclass(frozen=True, eq=False)
class SemanticSpace(Space):
    """Maps task t's rows X to XWₜ.

    Attributes:
        H: (k, classes).
        W: each task's (features, k) basis, exported as `W_0`, `W_1`, …
        rows: for a very wide task, the features that its W has rows for, exported as `W_rows_0`
            and so on; its other rows are zero. None where W is whole.
        widths: (T,) each task's number of features.
    """

    kind = "semantic_space"
    per_task = True

    H: Floats
    W: Sequence[Floats]
    rows: Sequence[Ints | None]
    widths: Ints

    @property
    def dim(self) -> int:
        return len(self.H)

    def transform(self, X: Matrix, task: int) -> Floats:
        rows = self.rows[task]
        return (X if rows is None else X[:, rows]) @ self.W[task]

    def loadings(self, task: int) -> Matrix:
        rows = self.rows[task]
        if rows is None:
            return self.W[task]
        placed = (np.ones(len(rows)), (rows, np.arange(len(rows))))
        placing = sparse.csr_array(placed, shape=(self.widths[task], len(rows)))
        return placing @ sparse.csr_array(self.W[task])

    def importance(self) -> Floats:
        energy = (self.H**2).sum(axis=1)
        return energy / energy.sum() if energy.any() else np.full(self.dim, 1 / self.dim)

    def class_profiles(self) -> Floats:
        return self.H

    def followed_by(self, new: Self) -> Self:
        """This space with the tasks of `new`, which has the same H, appended."""
        widths = np.append(self.widths, new.widths)
        return type(self)(self.H, [*self.W, *new.W], [*self.rows, *new.rows], widths)

    def take_tasks(self, order: Ints) -> Self:
        W, rows = [self.W[t] for t in order], [self.rows[t] for t in order]
        return type(self)(self.H, W, rows, self.widths[order])

    def dump(self) -> tuple[dict[str, Any], dict[str, Array]]:
        arrays: dict[str, Array] = {"H": self.H, "W_widths": self.widths}
        arrays |= {f"W_{t}": W for t, W in enumerate(self.W)}
        arrays |= {f"W_rows_{t}": rows for t, rows in enumerate(self.rows) if rows is not None}
        return {}, arrays

    @classmethod
    def restore(cls, settings: Mapping[str, Any], arrays: Mapping[str, Array]) -> Self:
        tasks = range(len(arrays["W_widths"]))
        W, rows = [arrays[f"W_{t}"] for t in tasks], [arrays.get(f"W_rows_{t}") for t in tasks]
        return cls(arrays["H"], W, rows, arrays["W_widths"])
