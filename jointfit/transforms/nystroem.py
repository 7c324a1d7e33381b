"""The transform behind `nonlinear_features`."""

from dataclasses import dataclass, replace
from functools import cached_property
from typing import Self

import numpy as np
from scipy import sparse
from scipy.special import exprel

from jointfit.data.tasks import Tasks
from jointfit.transforms.base import (
    TASK,
    Contributions,
    EncodedRows,
    Pipeline,
    Transform,
    TransformContext,
    append_features,
)
from jointfit.types import Floats, Ints, Matrix

#: The kernel is a sum of RBFs at these multiples of the typical squared distance between rows,
#: so that it bends at two scales with no bandwidth to search.
_WIDTHS = (1.0, 0.2)
_BLOCK_CELLS = 1 << 21


@dataclass(frozen=True, eq=False)
class Nystroem(Transform):
    """Appends k(x, landmarks)·K^-½ to each row, where K is the landmarks' own kernel matrix.

    It must be the last step, before a linear head.
    """

    kind = "nystroem"
    is_costly = True

    landmarks: Floats
    whitening: Floats
    bandwidths: list[float]

    @classmethod
    def fit_transform(
        cls, tasks: Tasks, settings: int, context: TransformContext
    ) -> tuple[Self, Tasks]:
        """Takes up to `settings` of the rows as landmarks."""
        X, count = tasks.X, settings
        rows = np.random.default_rng(context.seed).permutation(X.shape[0])[: 4 * count]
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
        fitted = cls(landmarks, length * vectors[:, kept] / np.sqrt(values[kept]), bandwidths)
        return fitted.extend(tasks, context)

    def extend(self, new: Tasks, context: TransformContext) -> tuple[Self, Tasks]:
        new = append_features(new, self.features_of(new))
        return self, replace(new, n_nonlinear=self.whitening.shape[1])

    def feature_names(self) -> list[str]:
        return [f"nonlinear {k + 1}" for k in range(self.whitening.shape[1])]

    def sources(self) -> Ints:
        """Each is made from all the features; `contributions` shares it out between them."""
        return np.full(self.whitening.shape[1], TASK)

    def features(self, rows: EncodedRows, warnings: list[str]) -> Floats:
        distances = _squared_distances(rows.X, self.landmarks, self._squares)
        return _kernel(distances, self.bandwidths) @ self.whitening

    @property
    def has_coefficients(self) -> bool:
        return False

    def reference_scores(self, rest: Pipeline) -> Floats | float:
        if (common := rest.head.common_weights()) is None:
            return rest.reference_scores()
        return common[1] + self._at_zero @ common[0][-len(self._at_zero) :]

    def contributions(self, rows: EncodedRows, mix: Floats, rest: Pipeline) -> Contributions:
        n, width = rows.X.shape
        # What a feature of 1 contributes is its weight.
        terms = rest.contributions(rows.with_features(np.ones((n, len(self._at_zero)))), mix)
        weights = terms.features[:, width:].toarray()
        in_reference = (mix * (self.reference_scores(rest) - rest.reference_scores())).sum(axis=1)
        return terms._replace(
            features=terms.features[:, :width] + self._shared_out(rows.X, weights),
            task=terms.task + weights @ self._at_zero - in_reference,
        )

    @cached_property
    def _at_zero(self) -> Floats:
        """The features that it appends to a row of zeros."""
        return _kernel(self._squares, self.bandwidths) @ self.whitening

    @cached_property
    def _squares(self) -> Floats:
        return (self.landmarks**2).sum(axis=1)

    def _shared_out(self, X: Matrix, weights: Floats) -> Matrix:
        """What each column adds to the added features times `weights`, (n, added), from a row of 0.

        A kernel is the exponential of a sum over the columns. Its change is shared out in
        proportion to the terms of that sum.
        """
        if (n := X.shape[0]) > (step := _BLOCK_CELLS // X.shape[1] + 1):  # Wide rows get dense.
            blocks = (slice(start, start + step) for start in range(0, n, step))
            return sparse.vstack([self._shared_out(X[b], weights[b]) for b in blocks], "csr")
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
