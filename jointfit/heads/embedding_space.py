"""The shared space of a member that learns none itself, but whose features are embeddings."""

from dataclasses import dataclass

import numpy as np
from scipy import sparse

from jointfit.heads.base import Space
from jointfit.types import Floats, Matrix


@dataclass(frozen=True, eq=False)
class EmbeddingSpace(Space):
    """The features from `start` up to `stop`, as they are."""

    kind = "embedding_space"
    start: int
    stop: int

    @property
    def dim(self) -> int:
        return self.stop - self.start

    def transform(self, X: Matrix, task: int) -> Floats:
        X = X[:, self.start : self.stop]
        return X.toarray() if sparse.issparse(X) else X

    def loadings(self, task: int) -> Matrix:
        return sparse.eye_array(self.stop, self.dim, k=-self.start, format="csr")

    def importance(self) -> Floats:
        return np.full(self.dim, 1 / self.dim)
