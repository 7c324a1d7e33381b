"""The head of a Gaussian process: curves through inducing rows, a linear part, and effects."""

from collections.abc import Mapping
from dataclasses import dataclass, fields, replace
from itertools import pairwise
from typing import Any, Self

import numpy as np

from jointfit.data.tasks import UNSEEN, groups_of
from jointfit.features.columns import summed_by
from jointfit.heads.base import Head
from jointfit.solvers.gaussian_process.inputs import KernelInputs, Points
from jointfit.solvers.gaussian_process.kernel import distances, matern
from jointfit.types import Array, Floats, Ints, Matrix

#: Rows are scored so many at a time, which keeps their kernel within the cache.
_BLOCK = 256
#: An explanation follows the line from the typical row to the explained one in so many steps.
_EXPLANATION_STEPS = 8


@dataclass(frozen=True, eq=False)
class Curve:
    """A weighted sum of Matérn kernels, one around each inducing row.

    Attributes:
        centres: (m, p) the inducing rows.
        weights: (m, outputs).
    """

    smoothness: Floats
    centres: Floats
    weights: Floats

    def take(self, rows: Ints | slice) -> "Curve":
        return Curve(self.smoothness, self.centres[rows], self.weights[rows])

    def at(self, U: Floats) -> Floats:
        """(n, outputs) at the (n, p) rows U."""
        if len(U) > _BLOCK:
            return np.vstack([self.at(U[k : k + _BLOCK]) for k in range(0, len(U), _BLOCK)])
        return matern(U, self.centres, float(self.smoothness)) @ self.weights

    def at_zero(self) -> Floats:
        return self.at(np.zeros((1, self.centres.shape[1])))[0]

    def integrated_gradients(self, U: Floats, mix: Floats) -> Floats:
        """(n, p) each coordinate's part in the change from zero to U, times the outputs' `mix`.

        In each step along that line, a kernel's change is divided as the change in its squared
        distance is. So the parts add up exactly, and tend to Sundararajan, Taly and Yan's (2017).
        """
        terms, shares = np.zeros(U.shape), np.linspace(0, 1, _EXPLANATION_STEPS + 1)
        for rows in (slice(k, k + _BLOCK) for k in range(0, len(U), _BLOCK)):
            V, mixed = U[rows], mix[rows] @ self.weights.T
            pairs = ((share * V, self.centres) for share in shares)
            steps = ((distances(*at) ** 2, matern(*at, float(self.smoothness))) for at in pairs)
            for (s0, s1), ((r0, m0), (r1, m1)) in zip(
                pairwise(shares), pairwise(steps), strict=True
            ):
                slope = mixed * np.divide(m1 - m0, r1 - r0, np.zeros(r0.shape), where=r1 != r0)
                pull = (s0 + s1) * V * slope.sum(axis=1, keepdims=True) - 2 * slope @ self.centres
                terms[rows] += (s1 - s0) * V * pull
        return terms


@dataclass(frozen=True, eq=False)
class ProcessHead(Head):
    """intercepts + a shared curve + a linear part + effects + the task's level and curve.

    Attributes:
        scales: (p,) multiply the compressed coordinates, before the curves take them.
        slopes: (p, outputs) of the plain coordinates, or if `bounded` of the compressed ones.
        effects: (levels + 1, outputs) of the categories of many levels. The last row is zero.
        task_levels: (tasks, outputs).
        task_curves: task t has the inducing rows `task_offsets[t]:task_offsets[t + 1]` of it.
    """

    kind = "gaussian_process"

    inputs: KernelInputs
    scales: Floats
    intercepts: Floats
    shared: Curve
    slopes: Floats
    bounded: bool
    effects: Floats
    task_levels: Floats
    task_offsets: Ints
    task_curves: Curve

    has_common_part = True
    explains = True

    @property
    def row_cells(self) -> int:
        return 4 * (len(self.intercepts) + len(self.slopes))

    def scores(self, X: Matrix, task: int) -> Floats:
        return self.score_rows(X, task)

    def score_rows(self, X: Matrix, task: int | Ints) -> Floats:
        points = self.inputs.points(X)
        U = points.compressed * self.scales
        scores = self._linear(points) @ self.slopes + self.shared.at(U)
        if points.levels.size:
            scores += self.effects[points.levels].sum(axis=1)
        for rows, t in _seen_tasks(task):
            scores[rows] += self._curve(t).at(U[rows]) + self.task_levels[t]
        return scores + self.intercepts

    def reference_scores(self) -> Floats:
        """Those of the typical row, whose coordinates are all zero, in an unseen task."""
        return self.intercepts + self.shared.at_zero()

    def contributions(self, X: Matrix, task: Ints, mix: Floats) -> tuple[Matrix, Floats]:
        points, of_task = self.inputs.points(X), np.zeros(len(task))
        U = points.compressed * self.scales
        terms = self._linear(points) * (mix @ self.slopes.T)
        terms += self.shared.integrated_gradients(U, mix)
        for rows, t in _seen_tasks(task):
            curve = self._curve(t)
            terms[rows] += curve.integrated_gradients(U[rows], mix[rows])
            of_task[rows] = mix[rows] @ (self.task_levels[t] + curve.at_zero())
        effects = np.einsum("nfk,nk->nf", self.effects[points.levels], mix)
        columns = np.append(self.inputs.columns, self.inputs.factor_columns)
        return summed_by(np.hstack([terms, effects]), columns, X.shape[1]), of_task

    def take_tasks(self, order: Ints) -> Self:
        sizes = np.diff(self.task_offsets)[order]
        offsets = np.append(0, sizes.cumsum())
        rows = np.repeat(self.task_offsets[order] - offsets[:-1], sizes) + np.arange(offsets[-1])
        levels, curves = self.task_levels[order], self.task_curves.take(rows)
        return replace(self, task_levels=levels, task_offsets=offsets, task_curves=curves)

    def with_added_tasks(self, levels: Floats, offsets: Ints, curves: Curve) -> Self:
        centres = np.vstack([self.task_curves.centres, curves.centres])
        weights = np.vstack([self.task_curves.weights, curves.weights])
        return replace(
            self,
            task_levels=np.vstack([self.task_levels, levels]),
            task_offsets=np.append(self.task_offsets, self.task_offsets[-1] + offsets[1:]),
            task_curves=replace(curves, centres=centres, weights=weights),
        )

    def dump(self) -> tuple[dict[str, Any], dict[str, Array]]:
        arrays = super().dump()[1]
        for name in _PARTS:
            part = getattr(self, name)
            arrays |= {f"{name}_{field.name}": getattr(part, field.name) for field in fields(part)}
        return {"bounded": self.bounded}, arrays

    @classmethod
    def restore(cls, settings: Mapping[str, Any], arrays: Mapping[str, Array]) -> Self:
        given: dict[str, Any] = {**settings, **arrays}
        for name, part in _PARTS.items():
            given[name] = part(*(given.pop(f"{name}_{field.name}") for field in fields(part)))
        return cls(**given)

    def _linear(self, points: Points) -> Floats:
        return points.compressed if self.bounded else points.plain

    def _curve(self, task: int) -> Curve:
        return self.task_curves.take(slice(self.task_offsets[task], self.task_offsets[task + 1]))


_PARTS: dict[str, Any] = {"inputs": KernelInputs, "shared": Curve, "task_curves": Curve}


def _seen_tasks(task: int | Ints) -> list[tuple[Ints | slice, int]]:
    """The rows and the number of each task that the model was trained on."""
    if not isinstance(task, np.ndarray):
        return [] if task == UNSEEN else [(slice(None), task)]
    return [(rows, t) for rows in groups_of(task) if (t := int(task[rows[0]])) != UNSEEN]
