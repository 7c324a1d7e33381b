"""The fused sparse group lasso (Zhou, Liu, Narayan and Ye 2012), and so its special cases."""

from dataclasses import dataclass

import numpy as np

from jointfit.penalties.base import Penalty, Quadratic
from jointfit.penalties.norms import EntryNorm, FeatureNorm
from jointfit.types import Floats, Ints


@dataclass(frozen=True)
class TotalVariation:
    """Σᵢ weightsᵢ · ‖the weights of column orderᵢ₊₁ − those of column orderᵢ‖₁.

    `order` lists all columns, one for each task and slot. A weight of zero ends a chain.
    """

    order: Ints
    weights: Floats

    def value(self, W: Floats) -> float:
        steps = np.diff(W.reshape(-1, W.shape[-1])[self.order], axis=0)
        return float(self.weights @ np.abs(steps).sum(axis=1))

    def prox(self, V: Floats, step: float) -> Floats:
        flat = V.reshape(-1, V.shape[-1])
        W = np.empty_like(flat)
        W[self.order] = _denoised(flat[self.order].T.copy(), np.append(step * self.weights, 0)).T
        return W.reshape(V.shape)


@dataclass(frozen=True)
class SparseGroupLasso(Penalty):
    """lasso·‖W‖₁ + group·‖W‖₂,₁ + ridge·‖W‖², one of them positive, plus `fused` and `smooth`."""

    lasso: float = 0.0
    group: float = 0.0
    ridge: float = 0.0
    fused: TotalVariation | None = None
    smooth: Quadratic | None = None

    @property
    def selects(self) -> bool:
        return bool(self.lasso or self.group)

    def pressure(self, G: Floats) -> Floats:
        excess, lengths = (FeatureNorm().magnitudes(each) for each in (self._shrunk(G, 1), G))
        return np.where(excess > 0, excess, lengths - lengths.max())

    def prox(self, V: Floats, step: float) -> tuple[Floats, float]:
        W = self._shrunk(V, step) / (1 + 2 * step * self.ridge)
        value = self.ridge * float(np.vdot(W, W)) + (self.fused.value(W) if self.fused else 0)
        for norm, weight in self._norms:
            value += weight * norm.value(W)
        return W, value

    def conjugate(self, G: Floats) -> tuple[float, float]:
        # By Moreau's identity, this is how far G lies outside the norms' dual ball.
        excess = self._shrunk(G, 1)
        if self.ridge:
            return float(np.vdot(excess, excess)) / (4 * self.ridge), 1.0
        beyond = np.min([norm.duals(excess) / weight for norm, weight in self._norms], axis=0)
        return 0.0, 1 / (1 + float(beyond.max()))

    @property
    def _norms(self) -> list[tuple[EntryNorm | FeatureNorm, float]]:
        entries = [(EntryNorm(), self.lasso)] if self.lasso else []
        return [*entries, *([(FeatureNorm(), self.group)] if self.group else [])]

    def _shrunk(self, V: Floats, step: float) -> Floats:
        """The prox of the norms' sum is that of each in turn, in this order."""
        W = self.fused.prox(V, step) if self.fused else V
        if self.lasso:
            W = W - np.clip(W, -step * self.lasso, step * self.lasso)
        if self.group:
            W = FeatureNorm().prox(W, lambda _: step * self.group)[0]
        return W


def _denoised(V: Floats, costs: Floats) -> Floats:
    """For each row v, the x that minimises ½‖x − v‖² + Σᵢ costsᵢ·|xᵢ₊₁ − xᵢ|; the last cost is 0.

    A primal-dual active set method, on all rows at once. Given where x jumps and in which
    direction, it is constant in between, at a level that has a closed form. The running sum u of
    x − v must then stay within ±costs: x jumps where it does not, and stops jumping where it
    goes the wrong way.
    """
    X, rows = np.empty_like(V), np.arange(len(V))
    ends, slack = costs == 0, 1e-14 * np.abs(V).sum(axis=1, keepdims=True)
    signs = np.sign(np.diff(V, axis=1, append=0)) * ~ends
    for _ in range(2 * len(costs) + 20):
        last = np.flatnonzero((signs != 0) | ends)
        lengths = np.diff(last, prepend=-1)
        sums = np.add.reduceat(V.ravel(), last - lengths + 1)
        sums += np.diff((signs * costs).ravel()[last], prepend=0)
        X[rows] = x = np.repeat(sums / lengths, lengths).reshape(V.shape)
        u = np.cumsum(x - V, axis=1)
        wrong = signs * np.diff(x, axis=1, append=0) < 0
        over = (np.abs(u) > costs + slack) & (signs == 0) & ~ends
        signs = np.where(over, np.sign(u), signs * ~wrong)
        unsettled = (wrong | over).any(axis=1)
        if not unsettled.any():
            return X
        rows, V, signs, slack, u = (each[unsettled] for each in (rows, V, signs, slack, u))
    # Should it ever cycle, a feasible u still keeps the duality gap true.
    X[rows] = V + np.diff(np.clip(u, -costs, costs), axis=1, prepend=0)
    return X
