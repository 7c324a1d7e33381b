"""The feature map behind `nonlinear_features`."""

from dataclasses import dataclass
from functools import cached_property
from typing import Self

import numpy as np
from scipy import sparse
from scipy.special import exprel

from jointfit.features.columns import joined
from jointfit.stage import Stage
from jointfit.types import Floats, Matrix

#: The kernel is a sum of RBFs at these multiples of the typical squared distance between rows,
#: so that it bends at two scales with no bandwidth to search.
_WIDTHS = (1.0, 0.2)
_BLOCK_CELLS = 1 << 21


@dataclass(frozen=True, eq=False)
class Nystroem(Stage):
    """Appends k(x, landmarks)·K^-½ to each row, where K is the landmarks' own kernel matrix."""

    kind = "nystroem"

    landmarks: Floats
    whitening: Floats
    bandwidths: list[float]

    @classmethod
    def fit(cls, X: Matrix, count: int, seed: int) -> Self:
        """Take up to `count` of the rows as landmarks. No label is used."""
        rows = np.random.default_rng(seed).permutation(X.shape[0])[: 4 * count]
        drawn = X[rows].toarray() if sparse.issparse(X) else X[rows]
        first = np.unique(drawn, axis=0, return_index=True)[1]
        landmarks = drawn[np.sort(first)[:count]]
        distances = _squared_distances(landmarks, landmarks, (landmarks**2).sum(axis=1))
        apart = distances[np.triu_indices(len(landmarks), 1)]
        typical = float(np.median(apart)) if apart.any() else 1.0
        bandwidths = [(typical or 1.0) * width for width in _WIDTHS]
        values, vectors = np.linalg.eigh(_kernel(distances, bandwidths))
        kept = values > 1e-8 * values[-1]
        # Scaled to the rows' own length, so that one penalty suits both kinds of column.
        length = np.sqrt((drawn**2).sum() / len(drawn)) or 1.0
        return cls(landmarks, length * vectors[:, kept] / np.sqrt(values[kept]), bandwidths)

    @property
    def n_added(self) -> int:
        return self.whitening.shape[1]

    @property
    def at_zero(self) -> Floats:
        """The features that it adds to a row of zeros."""
        return _kernel(self._squares, self.bandwidths) @ self.whitening

    @cached_property
    def _squares(self) -> Floats:
        return (self.landmarks**2).sum(axis=1)

    def transform(self, X: Matrix) -> Matrix:
        return joined([X, self.similarities(X) @ self.whitening])

    def similarities(self, X: Matrix) -> Floats:
        """k(x, landmarks), before whitening."""
        return _kernel(_squared_distances(X, self.landmarks, self._squares), self.bandwidths)

    def contributions(self, X: Matrix, weights: Floats) -> Matrix:
        """What each column adds to the added features times `weights`, (n, added), from a row of 0.

        A kernel is the exponential of a sum over the columns. Its change is shared out in
        proportion to the terms of that sum.
        """
        if (n := X.shape[0]) > (step := _BLOCK_CELLS // X.shape[1] + 1):  # Wide rows get dense.
            blocks = (slice(start, start + step) for start in range(0, n, step))
            return sparse.vstack([self.contributions(X[b], weights[b]) for b in blocks], "csr")
        X, by_landmark = sparse.csr_array(X), weights @ self.whitening.T
        distances, at_zero = _squared_distances(X, self.landmarks, self._squares), self._squares
        nearer, change = np.minimum(distances, at_zero), np.abs(distances - at_zero)
        slopes = [np.exp(-nearer / b) * exprel(-change / b) / b for b in self.bandwidths]
        pull = by_landmark * np.mean(slopes, axis=0)
        return 2 * X.multiply(pull @ self.landmarks) - (X * X).multiply(pull.sum(axis=1)[:, None])


def _squared_distances(X: Matrix, landmarks: Floats, their_squares: Floats) -> Floats:
    squares = np.vecdot(X, X) if isinstance(X, np.ndarray) else (X * X).sum(axis=1)
    return np.maximum(squares[:, None] + their_squares - (X + X).dot(landmarks.T), 0.0)


def _kernel(distances: Floats, bandwidths: list[float]) -> Floats:
    total = np.exp(distances / -bandwidths[0])
    for width in bandwidths[1:]:
        total += np.exp(distances / -width)
    return total / len(bandwidths)
