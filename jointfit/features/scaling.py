"""Centre and scale a table's features over all tasks, by their values and not their storage."""

import numpy as np
from scipy import sparse

from jointfit.data.frame import stored_values
from jointfit.errors import InputError, LimitError
from jointfit.types import Floats, Matrix

#: A table is kept dense if it is this narrow, or if this share of its values is not zero.
NARROW = 64
_DENSE_SHARE = 0.15
#: From this width, sparse real numbers are taken to be in one unit already, as tf-idf is.
WIDE = 1000
_MOST_FILLED_IN = 2**26
#: LightGBM takes all below 1e-35 for zero.
_TINY = 1e-20
#: The least unit whose inverse leaves room to compute with.
_SMALLEST = 1e-305


def count_nonzero(X: Matrix) -> int:
    return int(np.count_nonzero(stored_values(X)))


def is_dense(X: Matrix) -> bool:
    return X.shape[1] <= NARROW or count_nonzero(X) >= _DENSE_SHARE * X.shape[0] * X.shape[1]


def has_tiny(X: Matrix) -> bool:
    values = stored_values(X)
    return bool(values[(values < _TINY) & (values > -_TINY)].any())


def tiny_scales(X: Matrix) -> Floats:
    """For each column, 1; or if trees would take its numbers for zeros, what brings them to 1."""
    peak = abs(X).nanmax(axis=0).toarray().ravel() if sparse.issparse(X) else np.fmax.reduce(abs(X))
    return 1 / np.where((peak > 0) & (peak < _TINY), np.maximum(peak, _SMALLEST), 1)


def fit_scaling(X: Matrix, dense: bool, nonnegative: bool) -> tuple[Floats, Floats]:
    """`shift` and `scale` for (X − shift) × scale. Unless `dense`, most zeros stay zeros."""
    n, d = X.shape
    if not n or not d:
        return np.zeros(d), np.ones(d)
    X = sparse.csc_array(X) if sparse.issparse(X) else X
    low, high = (v.toarray().ravel() if sparse.issparse(v) else v for v in (X.min(0), X.max(0)))
    if max(-low.min(), high.max()) > 1e150:
        raise InputError("Some features are beyond 1e150, too large to compute with.")
    peak = np.maximum(-low, high)
    if (tiny := (peak < 1e-100) & (peak > _SMALLEST)).any():
        # Their squares would be zero, so they are measured in a unit of their own.
        unit = np.where(tiny, peak, 1.0)
        shift, scale = fit_scaling(X @ sparse.diags_array(1 / unit), dense, nonnegative)
        return shift * unit, scale / unit
    mean = X.sum(axis=0) / n
    filled = (X != 0).sum(axis=0)
    if sparse.issparse(X):
        column = np.repeat(np.arange(d), np.diff(X.indptr))
        squares = np.bincount(column, (X.data - mean[column]) ** 2, minlength=d)
        variance = (squares + (n - np.diff(X.indptr)) * mean**2) / n
    else:
        variance = X.var(axis=0)
    typical = np.sqrt((variance + mean**2) * n / np.maximum(filled, 1))

    # By its deviation alone, a rare indicator would be blown up until its few rows ruled the fit.
    mostly_zero = filled <= n / 2
    indicator = (low == 0) & np.isclose(typical, high, rtol=1e-9, atol=0)
    spread = np.sqrt(variance)
    spread = np.where(mostly_zero | indicator, np.maximum(spread, typical / 2), spread)
    if not dense and d >= WIDE and mostly_zero.any():
        usual = np.median(typical[mostly_zero])
        alike = mostly_zero & (typical < 30 * usual) & (typical > usual / 30)
        spread[alike] = np.sqrt((variance + mean**2)[alike].sum())
    constant = (high - low <= 1e-12 * np.abs(mean)) | (spread == 0)
    spread[constant] = np.maximum(np.abs(mean[constant]), 1)

    shift = np.where(dense | ~mostly_zero, mean, 0.0)
    if nonnegative:
        shift = low.astype(np.float64)
        if not dense and n * np.count_nonzero(shift) > max(_MOST_FILLED_IN, 4 * filled.sum()):
            raise LimitError(
                "This method needs features without negative values, and shifting these would fill "
                "in a large sparse matrix. Split each such column into its positive and negative "
                "parts, or use another method."
            )
    return shift, 1 / spread


def apply_scaling(X: Matrix, shift: Floats, scale: Floats, dense: bool) -> Matrix:
    if dense:
        X = (X if isinstance(X, np.ndarray) else X.toarray()) - shift
        X *= scale
        return X
    X = sparse.csr_array(X)
    if shift.any():
        X = X - sparse.csr_array(np.ones((X.shape[0], 1))) @ sparse.csr_array(shift[None])
        X.sort_indices()
    return sparse.csr_array((X.data * scale[X.indices], X.indices, X.indptr), shape=X.shape)
