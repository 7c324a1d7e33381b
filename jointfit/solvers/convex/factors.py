"""Solving with XᵀHX + ρI for every task at once, exactly or roughly."""

import numpy as np
from scipy.linalg import lapack

from jointfit.solvers.convex.batches import DesignBatch
from jointfit.solvers.convex.design import Design, joined
from jointfit.solvers.convex.intercepts import Intercepts
from jointfit.solvers.newton import LinearMap
from jointfit.types import Floats

#: A task whose shorter side is longer than this is never factorised.
_LONGEST_SIDE = 3000
#: From this side on, Cholesky's smaller work outweighs the calls for each task.
_CHOLESKY_FROM = 20


class Factors:
    """Makes solvers for a design, where H is diagonal and intercepts have their own prior.

    Attributes:
        cost: of one factorisation, counted in products with XᵀHX; infinite if it is too large.
    """

    def __init__(self, design: Design, intercepts: Intercepts, slots: int, constant: bool) -> None:
        """With `constant`, H never changes, so each XᵀHX is formed once."""
        self._design, self._intercepts, self._slots = design, intercepts, slots
        self._grams: dict[DesignBatch, Floats] | None = {} if constant else None
        product, factorisation = 30_000.0, 0.0
        for batch in design.batches:
            side = batch.width if _is_tall(batch) else batch.height
            product += 2 * batch.work * max(1, slots / 3) + 10_000
            factorisation += batch.n_tasks * side**2 * (20 + side / 12) + batch.work * side / 10
            if side > _LONGEST_SIDE:
                factorisation = np.inf
        self.cost = factorisation / product

    def exact(self, h: Floats, rho: float) -> LinearMap:
        """Factorise each task on its shorter side. `h` is (rows, 1)."""
        design = self._design
        parts = list(zip(design.batches, design.split_rows(h), strict=True))
        if design.dense and all(map(_is_tall, design.batches)):
            # The inverses all have one shape, so one product serves every batch.
            stack = np.concatenate([self._gram(batch, part) for batch, part in parts])
            inverse = _inverse(stack, self._precision(design.batches[0], rho))
            return self._tied(
                lambda force: (inverse @ force.reshape(*stack.shape[:2], -1)).reshape(force.shape)
            )
        solvers = [
            (self._by_features if _is_tall(batch) else self._by_rows)(batch, part, rho)
            for batch, part in parts
        ]
        return self._tied(lambda force: joined(solvers, design.split(force), len(force)))

    def rough(self, h: Floats, rho: float) -> LinearMap:
        """The matrix-free preconditioner. `h` is (rows, 1) or (rows, slots)."""
        design = self._design
        parts = zip(design.batches, design.split_rows(h), strict=True)
        solvers = [self._by_mean_row(batch, part, rho) for batch, part in parts]
        return self._tied(lambda force: joined(solvers, design.split(force), len(force)))

    def _by_mean_row(self, batch: DesignBatch, h: Floats, rho: float) -> LinearMap:
        """A diagonal, plus the mean row: by far the stiffest direction of uncentred data."""
        total = np.maximum(h.sum(axis=1, keepdims=True), 1e-300)
        mean = batch.adjoint(h) / total**0.5
        spread = np.maximum(batch.diagonal(h) - mean**2, 0)
        # A wide task has the eigenvalue ρ many times over, which the full diagonal would spread.
        scale = 1 / (0.3 * spread + self._precision(batch, rho)[:, None])
        along = scale * mean
        along /= np.sqrt(1 + _dots(along, mean))
        return lambda force: scale * force - along * _dots(along, force)

    def _precision(self, batch: DesignBatch, rho: float) -> Floats:
        precision = np.full(batch.width, rho)
        if self._design.intercept:
            precision[-1] = self._intercepts.precision
        return precision

    def _gram(self, batch: DesignBatch, h: Floats) -> Floats:
        if self._grams is None:
            return batch.gram(h)
        if batch not in self._grams:
            self._grams[batch] = batch.gram(h)
        return self._grams[batch]

    def _by_features(self, batch: DesignBatch, h: Floats, rho: float) -> LinearMap:
        inverse = _inverse(self._gram(batch, h).copy(), self._precision(batch, rho))
        return lambda force: inverse @ force

    def _by_rows(self, batch: DesignBatch, h: Floats, rho: float) -> LinearMap:
        """Woodbury's identity, so that only rows × rows is inverted."""
        root = np.sqrt(h)
        outer = root * root.mT
        kernel = batch.kernel / rho
        kernel *= outer
        middle = _inverse(kernel, 1.0)
        middle *= outer
        # The intercept is eliminated apart: in the kernel, a weak prior on it would cost digits.
        level = middle.sum(axis=2, keepdims=True)
        stiffness = level.sum(axis=1, keepdims=True) + self._intercepts.precision

        def solve(force: Floats) -> Floats:
            solved = force / rho
            if not self._design.intercept:
                solved -= batch.adjoint(middle @ batch.forward(solved) / rho)
                return solved
            solved[:, -1] = 0
            scores = batch.forward(solved)
            beta = (force[:, -1:] - level.mT @ scores) / stiffness
            solved -= batch.adjoint((middle @ scores + level * beta) / rho)
            solved[:, -1:] = beta
            return solved

        return solve

    def _tied(self, solve: LinearMap) -> LinearMap:
        """Add the one thing that couples the tasks here: their common intercept."""
        design, at = self._design, self._design.intercept_at
        if not design.intercept:
            return solve
        unit = np.zeros((design.n_places, 1))
        unit[at] = 1
        response = solve(unit)
        tie = self._intercepts.tie(np.broadcast_to(response[at], (len(at), self._slots)))
        widths = np.diff(at, prepend=-1)

        def tied(force: Floats) -> Floats:
            solved = solve(force)
            solved += response * np.repeat(tie(solved[at]), widths, axis=0)
            return solved

        return tied


def _dots(a: Floats, b: Floats) -> Floats:
    return np.einsum("tik,tik->tk", a, b)[:, None]


def _is_tall(batch: DesignBatch) -> bool:
    return batch.height >= 0.6 * batch.width


def _inverse(stack: Floats, added: Floats | float) -> Floats:
    """Invert positive semidefinite matrices after adding to their diagonals, in place."""
    diagonal = np.einsum("tii->ti", stack)
    diagonal += added + 1e-14 * diagonal  # in case `added` is lost to rounding
    if stack.shape[1] < _CHOLESKY_FROM:
        return np.asarray(np.linalg.inv(stack), np.float64)
    for matrix in stack:
        factor, failed = lapack.dpotrf(matrix.T, 1)
        if failed:  # singular to working precision
            matrix[:] = np.linalg.pinv(matrix, hermitian=True)
        else:
            root = lapack.dtrtri(factor, 1, 0, 1)[0]
            np.dot(root.T, root, out=matrix)
    return stack
