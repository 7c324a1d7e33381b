"""Squared differences between the weights of linked tasks."""

from collections.abc import Callable
from functools import cached_property, lru_cache

import numpy as np
from scipy import linalg, sparse
from scipy.sparse.csgraph import connected_components
from scipy.sparse.linalg import splu

from jointfit.penalties.base import Quadratic
from jointfit.penalties.outputs import Outputs
from jointfit.types import Floats, Matrix

#: Up to this many columns, products with a dense inverse beat sparse triangular solves.
_MOST_DENSE = 400


class GraphPenalty(Quadratic):
    """Σ over links of their weight times ‖wₛ − wₜ‖², plus ridge·‖W‖².

    `links` is a symmetric (columns, columns) matrix, with a column for each task and slot.
    """

    def __init__(self, links: Matrix, ridge: float = 0.0) -> None:
        self._ridge, self._degrees = ridge, links.sum(axis=1)
        laplacian = sparse.diags_array(self._degrees) - links
        self._laplacian = laplacian.toarray() if links.shape[0] <= _MOST_DENSE else laplacian
        count, component = connected_components(links, directed=False)
        self._components = Outputs(component[:, None].astype(np.int64), count)
        self._prox_solver = lru_cache(1)(self._solver)

    def gradient(self, W: Floats) -> Floats:
        flat = W.reshape(-1, W.shape[-1])
        # What linked tasks have in common would only cancel, at the cost of digits.
        pull = self._laplacian @ (flat - self._means(flat)) + self._ridge * flat
        return 2 * pull.reshape(W.shape)

    def prox(self, V: Floats, step: float) -> tuple[Floats, float]:
        solve = self._prox_solver(self._ridge + 0.5 / step)
        W = np.ascontiguousarray(solve(V.reshape(-1, V.shape[-1]) * (0.5 / step))).reshape(V.shape)
        return W, float(np.vdot(W, self.gradient(W))) / 2

    def conjugate(self, G: Floats) -> tuple[float, float]:
        flat = G.reshape(-1, G.shape[-1])
        means = self._means(flat)
        rest = flat - means
        price = np.vdot(means, means) / self._ridge + np.vdot(rest, self._ridge_solver(rest))
        return float(price) / 4, np.inf

    def _means(self, flat: Floats) -> Floats:
        """In each column, the mean of those that links connect it to."""
        return self._components.spread(self._components.mean(flat[:, None]))[:, 0]

    @cached_property
    def _ridge_solver(self) -> Callable[[Floats], Floats]:
        return self._solver(self._ridge)

    def _solver(self, shift: float) -> Callable[[Floats], Floats]:
        """Applies (Laplacian + shift·I)⁻¹."""
        added = np.maximum(shift, 1e-13 * self._degrees)  # or rounding would leave it singular
        if sparse.issparse(self._laplacian):
            system = sparse.csc_array(self._laplacian + sparse.diags_array(added))
            return splu(system, permc_spec="MMD_AT_PLUS_A", diag_pivot_thresh=0).solve
        factor = linalg.cho_factor(self._laplacian + np.diag(added))
        return linalg.cho_solve(factor, np.eye(len(added))).__matmul__
