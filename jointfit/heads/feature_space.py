"""MTFL's shared space: the matrix D, kept as factors."""

from abc import abstractmethod
from dataclasses import dataclass
from functools import cached_property

import numpy as np
from scipy import sparse

from jointfit.heads.base import Space
from jointfit.types import Floats, Matrix


@dataclass(frozen=True, eq=False)
class FeatureSpace(Space):
    """`D_values` are D's eigenvalues, which sum to one."""

    D_values: Floats

    @property
    @abstractmethod
    def root(self) -> Matrix:
        """(features, dim), such that D = root · rootᵀ."""

    @property
    def dim(self) -> int:
        return int(np.count_nonzero(self.D_values))

    def transform(self, X: Matrix, task: int) -> Floats:
        features = X @ self.root
        return features.toarray() if sparse.issparse(features) else features

    def loadings(self, task: int) -> Matrix:
        return self.root

    def importance(self) -> Floats:
        return self.D_values[self.D_values > 0]


@dataclass(frozen=True, eq=False)
class LearnedFeatures(FeatureSpace):
    """D = V diag(values) Vᵀ, with V the (features, dim) `D_vectors` and the largest value first."""

    kind = "learned_features"

    D_vectors: Floats

    @cached_property
    def root(self) -> Floats:
        return np.ascontiguousarray(self.D_vectors * np.sqrt(self.D_values))


@dataclass(frozen=True, eq=False)
class SelectedFeatures(FeatureSpace):
    """D = diag(values), with a value for every feature. The space is the nonzero ones, in order."""

    kind = "selected_features"

    @cached_property
    def root(self) -> Matrix:
        kept = np.flatnonzero(self.D_values)
        entries = (np.sqrt(self.D_values[kept]), (kept, np.arange(len(kept))))
        return sparse.csr_array(entries, (len(self.D_values), len(kept)))
