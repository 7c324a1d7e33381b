"""The forms that the API calls a Matrix: rows, CSR, COO and records."""

import math
from collections.abc import Mapping, Sequence
from typing import Any

import numpy as np
from scipy import sparse

from jointfit.data.frame import all_true
from jointfit.errors import InputError
from jointfit.io.dataframes import frame_records, has_names, is_frame
from jointfit.types import Array, Floats, Matrix
from jointfit.wording import quoted

_KEYS = {"csr": ("indptr", "indices"), "coo": ("row", "col")}
_FLOAT = np.dtype(np.float64)
_JSON_TYPES = {list, dict, str, float, int, bool, type(None)}
#: A dict is a Mapping, but far quicker to recognise by its own name.
_RECORD = (dict, Mapping)


def parse_matrix(X: Any) -> Matrix | list[Mapping[str, Any]]:
    """Finite float64 numbers, dense or CSR, or else records. Places in messages count from 0."""
    if type(X) is np.ndarray:
        return _from_rows(X)
    if isinstance(X, (list, tuple)):
        if X and type(X[0]) is not list and isinstance(X[0], _RECORD):
            for i, row in enumerate(X):
                if not isinstance(row, _RECORD):
                    raise InputError(f"Row 0 of `X` is a record, and row {i} is not.")
            return list(X)
        return _from_rows(X)
    if isinstance(X, Mapping):
        return checked_sparse(_from_parts(X))
    if sparse.issparse(X):
        return checked_sparse(X)
    if is_frame(X) and has_names(X):
        return list(frame_records(X, index=False))
    return _from_rows(np.asarray(X))


def checked_sparse(X: Matrix) -> Matrix:
    """Canonical CSR. SciPy accepts indices out of range unless it is asked to check."""
    try:
        if X.ndim != 2 or X.dtype.kind not in "fiub":
            raise ValueError("it must be rows × features of real numbers")
        if X.format in ("csr", "csc"):
            X.check_format(full_check=True)
        X = sparse.csr_array(X, dtype=np.float64)
    except ValueError as error:
        raise InputError(f"`X` is not a valid sparse matrix: {error}.") from error
    if not X.has_canonical_format:
        X = X.copy()
        X.sum_duplicates()
    if not np.isfinite(X.data).all():
        k = np.flatnonzero(~np.isfinite(X.data))[0]
        raise _not_a_number(np.searchsorted(X.indptr, k, "right") - 1, X.indices[k], X.data[k])
    return X


def _from_rows(rows: Any) -> Floats:
    X = _as_array(rows)
    if X.ndim != 2 or X.dtype is not _FLOAT:
        if X.ndim != 2 or X.dtype.kind not in "fiub":
            X = _from_odd_rows(rows.tolist() if isinstance(rows, np.ndarray) else rows)
        X = X.astype(_FLOAT, copy=False)
    if not all_true(np.isfinite(X)):
        i, j = np.argwhere(~np.isfinite(X))[0]
        raise _not_a_number(i, j, X[i, j])
    return X


def _as_array(values: Any) -> Array:
    """With no dimensions if `values` are ragged, or are lists that hold more than numbers."""
    try:
        if type(values) is list and values and type(values[0]) in _JSON_TYPES:
            # Adding them up finds any text. NumPy would make every cell as long as the longest.
            for row in values if type(values[0]) is list else [values]:
                sum(row, 0.0)
        return np.asarray(values)
    except (ValueError, TypeError, OverflowError):
        return np.empty(())


def _from_odd_rows(rows: Any) -> Floats:
    """Find the place of the fault, if these are not just numbers held as Python objects."""
    if not isinstance(rows, list | tuple) or not rows:
        raise InputError("`X` must be a list of at least one row.")
    for i, row in enumerate(rows):
        if not isinstance(row, list | tuple | np.ndarray):
            raise InputError(f"Row {i} of `X` is not a list. Write a single row as [[…]].")
        if len(row) != len(rows[0]):
            raise InputError(f"Row {i} of `X` has {len(row)} values, and row 0 has {len(rows[0])}.")
        for j, value in enumerate(row):
            if not isinstance(value, int | float | np.integer | np.floating | np.bool_):
                raise _not_a_number(i, j, value)
            if isinstance(value, int) and value.bit_length() > 1023:
                raise _not_a_number(i, j, math.inf)
    return np.array(rows, dtype=np.float64)


def _not_a_number(row: Any, column: Any, value: Any) -> InputError:
    shown = "null" if value is None else quoted(float(value) if isinstance(value, float) else value)
    return InputError(
        f"Row {row}, column {column} of `X` is {shown}, not a finite number. Text and missing "
        "values go in records."
    )


def _from_parts(X: Mapping[str, Any]) -> Matrix:
    form = X.get("format")
    if form not in ("csr", "coo"):
        raise InputError('`X` must be a list of rows or records, or have `format` "csr" or "coo".')
    keys = ("format", "shape", *_KEYS[form], "data")
    if X.keys() != set(keys):
        raise InputError(f"A {form} matrix has exactly the fields {', '.join(keys)}.")
    shape, first, columns = (_vector(X, key, "iu") for key in keys[1:4])
    data = _vector(X, "data", "fiub").astype(np.float64)
    if len(shape) != 2 or (shape < 0).any():
        raise InputError("The `shape` of `X` must be [rows, features].")
    n, d = shape.tolist()
    _require_length(keys[3], columns, len(data))
    _require_below(keys[3], columns, d, "features")
    if form == "coo":
        _require_length("row", first, len(data))
        _require_below("row", first, n, "rows")
        # CSR takes memory for every row, and this form can claim any number of them for free.
        if n > 1_000_000 + 10 * len(data):
            raise InputError(f"`X` claims {n:,} rows for {len(data):,} values. Send it as CSR.")
        return sparse.coo_array((data, (first, columns)), shape=(n, d))
    _require_length("indptr", first, n + 1)
    if first[0] != 0 or first[-1] != len(data) or (np.diff(first) < 0).any():
        raise InputError(
            f"The `indptr` of `X` must rise from 0 to {len(data)}, its `data`'s length."
        )
    return sparse.csr_array((data, columns, first), shape=(n, d))


def _vector(X: Mapping[str, Any], key: str, kinds: str) -> Array:
    vector = _as_array(X[key])
    if vector.ndim != 1 or (len(vector) and vector.dtype.kind not in kinds):
        wanted = "numbers" if "f" in kinds else "whole numbers"
        raise InputError(f"The `{key}` of `X` must be a list of {wanted}.")
    return vector if "f" in kinds else vector.astype(np.int64)


def _require_length(key: str, vector: Sequence[int] | Array, length: int) -> None:
    if len(vector) != length:
        raise InputError(f"The `{key}` of `X` has {len(vector)} values, and needs {length}.")


def _require_below(key: str, indices: Array, size: int, noun: str) -> None:
    if len(outside := np.flatnonzero((indices < 0) | (indices >= size))):
        k = outside[0]
        raise InputError(
            f"In `X`, `{key}`[{k}] is {indices[k]}, out of range for {size} {noun} counted from 0."
        )
