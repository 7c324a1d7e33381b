"""The convex relaxation of k-means on the tasks' weights (Zhou, Chen and Ye 2011)."""

from dataclasses import dataclass

import numpy as np

from jointfit.penalties.base import Penalty
from jointfit.penalties.norms import TraceNorm, rescaled, spectrum
from jointfit.types import Floats


@dataclass(frozen=True)
class ClusterPenalty(Penalty):
    """λη(1 + η) tr(W(ηI + M)⁻¹Wᵀ) for the best 0 ⪯ M ⪯ I of trace k, where η = ridge ÷ λ.

    That M has W's singular vectors, so the penalty is a sum of squared singular values, each
    weighted between `ridge`, where M's eigenvalue is one, and `ridge` + λ, where it is zero.
    """

    weight: float
    ridge: float
    k: int

    @property
    def eta(self) -> float:
        return self.ridge / self.weight

    @property
    def scale(self) -> float:
        """λη(1 + η)."""
        return self.ridge * (1 + self.eta)

    def eigenvalues(self, values: Floats, step: float = 0.0) -> Floats:
        """Those of the best M for W's singular `values`; with a `step`, for the prox of W."""
        shift = self.eta + 2 * step * self.scale
        used = values > 1e-12 * values.max(initial=0)
        if used.sum() <= self.k:
            return used.astype(np.float64)
        # They are α·values − shift, clipped to [0, 1]. Their sum is piecewise linear in α.
        kinks = np.sort(np.concatenate([shift / values[used], (shift + 1) / values[used]]))
        sums = np.clip(np.outer(kinks, values) - shift, 0, 1).sum(axis=1)
        return np.clip(np.interp(self.k, sums, kinks) * values - shift, 0, 1)

    def prox(self, V: Floats, step: float) -> tuple[Floats, float]:
        values, vectors = spectrum(V)
        ridges = self.scale / (self.eta + self.eigenvalues(values, step))
        factors = 1 / (1 + 2 * step * ridges)
        return rescaled(V, vectors, factors), float(ridges @ np.square(factors * values))

    def conjugate(self, G: Floats) -> tuple[float, float]:
        squares = np.sort(np.square(TraceNorm().magnitudes(G)))
        return float(self.eta * squares.sum() + squares[-self.k :].sum()) / (4 * self.scale), np.inf
