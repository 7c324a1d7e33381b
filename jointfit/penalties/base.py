"""Penalties on one block of weights, of shape (tasks, slots, features)."""

from abc import ABC, abstractmethod
from collections.abc import Iterable
from dataclasses import dataclass

import numpy as np

from jointfit.penalties.norms import Norm
from jointfit.penalties.outputs import Outputs
from jointfit.types import Floats, Ints


class Penalty(ABC):
    #: A further term, which `prox` and `conjugate` leave to the solver. Only for a single block.
    smooth: "Quadratic | None" = None

    @abstractmethod
    def prox(self, V: Floats, step: float) -> tuple[Floats, float]:
        """The W that minimises penalty(W) + ‖W − V‖² ÷ (2·step), and the penalty's value there."""

    @abstractmethod
    def conjugate(self, G: Floats) -> tuple[float, float]:
        """(price, limit): the convex conjugate at s·G is price·s², for s up to the limit."""

    def stiffness(self, shape: tuple[int, ...]) -> float | None:
        """A typical curvature, where that does not depend on the size of the weights."""
        return None

    @property
    def selects(self) -> bool:
        """Whether it leaves out every feature under little `pressure`."""
        return False

    def pressure(self, G: Floats) -> Floats:
        """How hard minus the gradient pushes each feature away from zero."""
        raise NotImplementedError


class Quadratic(Penalty):
    """A quadratic form, whose value at W is therefore ⟨W, gradient⟩ ÷ 2."""

    @abstractmethod
    def gradient(self, W: Floats) -> Floats: ...


@dataclass(frozen=True)
class Scaled(Penalty):
    """λ‖W‖."""

    norm: Norm
    weight: float

    @property
    def selects(self) -> bool:
        return self.norm.selects

    def pressure(self, G: Floats) -> Floats:
        return self.norm.duals(G) / self.weight

    def prox(self, V: Floats, step: float) -> tuple[Floats, float]:
        W, size = self.norm.prox(V, lambda _: step * self.weight)
        return W, self.weight * size

    def conjugate(self, G: Floats) -> tuple[float, float]:
        dual = self.norm.dual(G)
        return 0.0, self.weight / dual if dual else 1.0


@dataclass(frozen=True)
class SquaredNorm(Penalty):
    """γ‖W‖², plus `ridge` times the sum of the squared weights."""

    norm: Norm
    gamma: float
    ridge: float = 0.0

    @property
    def selects(self) -> bool:
        return self.norm.selects

    def pressure(self, G: Floats) -> Floats:
        return self.norm.duals(G)

    def prox(self, V: Floats, step: float) -> tuple[Floats, float]:
        if self.ridge:
            V, step = V / (1 + 2 * step * self.ridge), step / (1 + 2 * step * self.ridge)
        W, size = self.norm.prox(V, lambda magnitudes: self._threshold(magnitudes, step))
        return W, self.gamma * size**2 + (self.ridge and self.ridge * float(np.vdot(W, W)))

    def _threshold(self, magnitudes: Floats, step: float) -> float:
        # It equals 2γ·step times the sum of what it leaves, and is the largest such value over
        # the sets of the k largest magnitudes.
        sums = np.sort(magnitudes, axis=None)[::-1].cumsum()
        sums /= np.arange(1.0, len(sums) + 1) + 0.5 / (self.gamma * step)
        return float(sums.max())

    def conjugate(self, G: Floats) -> tuple[float, float]:
        if not self.ridge:
            return self.norm.dual(G) ** 2 / (4 * self.gamma), np.inf
        # The norm pays for G's magnitudes up to a level, and the ridge for the rest.
        duals = self.norm.duals(G)
        level = self._threshold(duals, 0.5 / self.ridge)
        rest = float(np.square(np.maximum(duals - level, 0)).sum())
        return (level**2 / self.gamma + rest / self.ridge) / 4, np.inf

    def stiffness(self, shape: tuple[int, ...]) -> float:
        terms = min(shape[0] * shape[1], shape[2]) if self.norm.rotatable else shape[2]
        return 2 * (self.gamma * terms + self.ridge)


@dataclass(frozen=True)
class SharedMean(Penalty):
    """γ₀‖w₀‖², for a block whose columns of one output all equal that output's w₀."""

    outputs: Outputs
    gamma: float

    def prox(self, V: Floats, step: float) -> tuple[Floats, float]:
        mean = self.outputs.sum(V) / (self.outputs.counts + 2 * self.gamma * step)[:, None]
        return self.outputs.spread(mean), self.gamma * float(np.vdot(mean, mean))

    def conjugate(self, G: Floats) -> tuple[float, float]:
        total = self.outputs.sum(G)
        return float(np.vdot(total, total)) / (4 * self.gamma), np.inf


@dataclass(frozen=True)
class ByGroup(Penalty):
    """The sum of one penalty over groups of tasks. `group` holds each task's."""

    each: Penalty
    group: Ints

    def prox(self, V: Floats, step: float) -> tuple[Floats, float]:
        W, total = np.empty_like(V), 0.0
        for g in np.unique(self.group):
            W[self.group == g], value = self.each.prox(V[self.group == g], step)
            total += value
        return W, total

    def conjugate(self, G: Floats) -> tuple[float, float]:
        return _summed(self.each.conjugate(G[self.group == g]) for g in np.unique(self.group))

    def stiffness(self, shape: tuple[int, ...]) -> float | None:
        return self.each.stiffness((int(np.bincount(self.group).max()), *shape[1:]))


@dataclass(frozen=True)
class ByOutput(Penalty):
    """The sum of one penalty over the outputs, each time on the tasks' columns that score it."""

    each: Penalty
    outputs: Outputs

    def parts(self, W: Floats) -> list[Floats]:
        """For each output in use, its columns' (columns, 1, features) weights."""
        return [W[columns][:, None] for columns in self.outputs.columns]

    def prox(self, V: Floats, step: float) -> tuple[Floats, float]:
        W, total = np.zeros_like(V), 0.0
        for columns, part in zip(self.outputs.columns, self.parts(V), strict=True):
            shrunk, value = self.each.prox(part, step)
            W[columns], total = shrunk[:, 0], total + value
        return W, total

    def conjugate(self, G: Floats) -> tuple[float, float]:
        return _summed(self.each.conjugate(part) for part in self.parts(G))


def _summed(conjugates: Iterable[tuple[float, float]]) -> tuple[float, float]:
    prices, limits = zip(*conjugates, strict=True)
    return sum(prices), min(limits)
