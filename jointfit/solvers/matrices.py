"""Small operations that take a dense or a sparse matrix alike."""

from collections.abc import Callable
from functools import partial

import numpy as np
from scipy import linalg, sparse

from jointfit.types import Floats, Matrix


def n_stored(X: Matrix) -> int:
    return int(X.nnz if sparse.issparse(X) else X.size)


def squared_norm(X: Matrix) -> float:
    values = X.data if sparse.issparse(X) else X
    return float(np.vdot(values, values))


def row_products(X: Matrix) -> Floats:
    """XXᵀ, dense."""
    products = X @ X.T
    return products.toarray() if sparse.issparse(products) else products


def shifted_inverse(gram: Floats, shift: Floats | float) -> Callable[[Floats], Floats]:
    """Applies (gram + diag(shift))⁻¹, for a positive semidefinite `gram` and a positive shift."""
    system = gram.copy()
    # A shift that rounding would swallow leaves a singular Gram matrix indefinite.
    system.flat[:: len(system) + 1] += np.maximum(shift, 1e-13 * np.trace(gram))
    factor = linalg.cho_factor(system.T, lower=True, overwrite_a=True, check_finite=False)
    return partial(linalg.cho_solve, factor, check_finite=False)
