"""64-bit hashes by which rows are compared. Each column is one term of a sum."""

import numpy as np
from scipy import sparse

from jointfit.data.frame import Frame
from jointfit.types import Array, Floats, Ints

_BLOCK_CELLS = 1 << 16


def frame_hashes(frame: Frame) -> Array:
    X, (n, d) = frame.numbers, frame.numbers.shape
    if sparse.issparse(X):
        sums = np.zeros(X.nnz + 1, np.uint64)
        np.cumsum(hashed(X.data, X.indices), out=sums[1:])
        total = np.diff(sums[X.indptr])
    else:
        total, step = np.zeros(n, np.uint64), max(_BLOCK_CELLS // max(d, 1), 1)
        for start in range(0, n, step):
            total[start : start + step] = hashed(X[start : start + step], np.arange(d)).sum(axis=1)
    for k, column in enumerate(frame.strings):
        total += hashed(column.codes, d + k)
    return total


def distinct_rows(frame: Frame) -> tuple[Frame, Array]:
    """The frame without its repeated rows, and each row's place in that. Nothing is lost."""
    _, first, place = np.unique(frame_hashes(frame), return_index=True, return_inverse=True)
    again = (distinct := frame.take(first)).take(place)
    pairs = zip(_cells(frame), _cells(again), strict=True)
    if all(np.array_equal(ours, theirs, equal_nan=True) for ours, theirs in pairs):
        return distinct, place.astype(np.min_scalar_type(len(first)))
    return frame, np.arange(len(frame))


def _cells(frame: Frame) -> list[Array]:
    X = frame.numbers
    numbers = [X.data, X.indices, X.indptr] if sparse.issparse(X) else [X]
    return [*numbers, *(column.codes for column in frame.strings), *frame.utc_offsets.values()]


def hashed(values: Floats | Ints | None, column: int | Ints) -> Array:
    """Zero for a zero, so that sparse and dense rows agree, and for a column that is absent."""
    if values is None:
        return np.zeros(1, np.uint64)
    bits = np.where(np.isnan(values), np.nan, values + 0.0).view(np.uint64)
    bits ^= bits >> 32
    bits *= (2 * np.atleast_1d(column).astype(np.uint64) + 1) * np.uint64(0x9E3779B97F4A7C15)
    bits ^= bits >> 29
    bits *= np.uint64(0xBF58476D1CE4E5B9)
    return bits ^ bits >> 32
