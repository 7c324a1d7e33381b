"""The labelled rows of tasks, arranged as the convex solvers want them."""

from dataclasses import dataclass
from functools import cached_property
from typing import Self

import numpy as np
from scipy import sparse

from jointfit.data.tasks import Tasks
from jointfit.penalties.outputs import Outputs
from jointfit.targets.losses import Loss
from jointfit.types import Array, Floats, Ints, Matrix


@dataclass(frozen=True)
class Labelled:
    """Tasks in order of size, each with the same number of slots for its columns of W.

    Attributes:
        X: (rows, features); with `repeated`, only the rows that every task has.
        target, weight: (rows, slots) and (rows, 1). Classes are shares, or else ±1.
        order: the original number of each task.
        starts, sizes: where each task's rows are.
        outputs: what each slot scores.
        row_weights: (rows,) the user's part of `weight`, if there is one.
    """

    X: Matrix
    target: Floats
    weight: Floats
    order: Ints
    starts: Ints
    sizes: Ints
    outputs: Outputs
    loss: Loss
    repeated: bool
    row_weights: Floats | None = None

    @classmethod
    def of(cls, tasks: Tasks, loss: Loss) -> Self:
        index = _slot_outputs(tasks)
        if not tasks.n_classes:
            target, weight = tasks.y[:, None], tasks.is_labelled.astype(np.float64)
        else:
            shares = tasks.class_shares()
            if tasks.n_outputs > 1:
                slots = index[tasks.row_task]
                shares = np.take_along_axis(shares, slots, axis=1) * (slots >= 0)
            weight = shares.sum(axis=1)
            target = shares / np.where(weight > 0, weight, 1)[:, None]
            if loss.quadratic:
                target = 2 * target - (slots >= 0 if tasks.n_outputs > 1 else 1)
            if tasks.n_outputs == 1:
                target = target[:, 1:]

        if tasks.weights is not None:
            weight = weight * tasks.weights
        known = weight > 0
        X, offsets = tasks.blocks[0], tasks.offsets
        repeated = tasks.n_outputs == 1 and _all_alike(tasks, weight)
        if repeated:
            X = X[: offsets[1]]
        elif not tasks.shared:  # Tasks of one width may each bring their own matrix.
            X = (
                sparse.vstack(tasks.blocks, "csr")
                if sparse.issparse(X)
                else np.vstack(tasks.blocks)
            )
        if not known.all():
            X, target, weight = X[known[: X.shape[0]]], target[known], weight[known]
            offsets = np.concatenate([[0], np.cumsum(known)])[offsets]
        order = np.argsort(np.diff(offsets), kind="stable")
        starts, sizes = offsets[order], np.diff(offsets)[order]
        outputs = Outputs(index[order], tasks.n_outputs)
        own = None if tasks.weights is None or not known.any() else tasks.weights[known]
        return cls(X, target, weight[:, None], order, starts, sizes, outputs, loss, repeated, own)

    @property
    def mean_weight(self) -> float:
        return 1.0 if self.row_weights is None else float(self.row_weights.mean())

    @cached_property
    def row_energy(self) -> float:
        """The mean of a row's weight times its squared length; 1 if there is nothing to measure.

        The default grids are multiples of it, and so follow the units of features and weights.
        """
        X, n = self.X, max(self.X.shape[0], 1)
        if self.row_weights is None:
            values = X.data if sparse.issparse(X) else X.ravel("K")
            return float(np.vdot(values, values)) / n or 1.0
        squares = X.power(2).sum(axis=1) if sparse.issparse(X) else np.einsum("ij,ij->i", X, X)
        return float(self.row_weights[:n] @ squares) / n or 1.0

    def mean_target(self) -> float:
        return float(np.vdot(self.weight, self.target[:, :1]) / (self.weight.sum() or 1))

    def typical_gamma(self, rotatable: bool) -> float:
        """The middle of a search for the weight of a squared trace norm, or else ℓ₂,₁.

        It matches the ridge under which a row's score varies about as much as the noise does,
        given that a squared norm of k equal terms is k times such a ridge.
        """
        terms = self.outputs.index.size if rotatable else max(len(self.target), 1)
        return self.typical_ridge() / min(self.X.shape[1], terms)

    def typical_ridge(self) -> float:
        return self.row_energy * (1 if self.loss.quadratic else 0.1)

    def curvature(self) -> float:
        """The loss's typical second derivative in one weight."""
        rows = max(float(self.sizes.mean()), 1)
        per_row = self.row_energy * (2 if self.loss.quadratic else 0.1)
        return per_row * rows / min(self.X.shape[1], rows * 5)

    def restore_order(self, values: Array) -> Array:
        """One value a task, in the tasks' original order."""
        return values[np.argsort(self.order)]

    def columns(self, values: Array) -> Array:
        """(tasks, slots, ...) → (columns, ...), laid out as `Tasks.columns` says."""
        task = np.argsort(self.order)
        position, slot = np.nonzero(self.outputs.index[task] >= 0)
        return values[task[position], slot]


def _slot_outputs(tasks: Tasks) -> Ints:
    """(tasks, slots) each task's classes, followed by -1."""
    if tasks.n_outputs == 1:
        return np.zeros((len(tasks), 1), dtype=np.int64)
    has = tasks.task_classes()
    classes = np.argsort(~has, axis=1, kind="stable")[:, : has.sum(axis=1).max()]
    return np.where(np.take_along_axis(has, classes, axis=1), classes, -1)


def _all_alike(tasks: Tasks, weight: Floats) -> bool:
    """Whether all tasks have the same rows, with the same ones labelled."""
    sizes = np.diff(tasks.offsets)
    if len(tasks) < 2 or (sizes != sizes[0]).any() or not weight.any():
        return False
    if (weight.reshape(len(tasks), -1) != weight[: sizes[0]]).any():
        return False
    first = tasks.matrix(0)
    others = (tasks.matrix(t) for t in range(1, len(tasks)))
    if sparse.issparse(first):
        return not any(X is not first and (first != X).nnz for X in others)
    return all(X is first or np.array_equal(X, first) for X in others)
