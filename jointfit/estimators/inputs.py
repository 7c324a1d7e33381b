"""From what scikit-learn's users pass to the rows and labels of `Tasks`."""

from collections.abc import Mapping, Sequence
from typing import Any

import numpy as np
import pandas as pd
from scipy import sparse
from sklearn.utils.multiclass import check_classification_targets
from sklearn.utils.validation import check_array, column_or_1d, validate_data

from jointfit.errors import InputError
from jointfit.types import Array, Floats, Ints, Matrix
from jointfit.wording import listed, quoted


def is_by_task(X: Any) -> bool:
    """Whether X is `{task: rows}`. SciPy's DOK matrices are mappings too."""
    return isinstance(X, Mapping) and not sparse.issparse(X)


def checked(X: Any, estimator: Any = None, reset: bool = False) -> Matrix:
    """Finite float64 rows. An `estimator` learns their columns if `reset`, or else checks them."""
    options = {"accept_sparse": "csr", "dtype": np.float64, "order": "C"}
    if estimator is None:
        X = check_array(X, input_name="X", **options)
    else:
        X = validate_data(estimator, X, reset=reset, **options)
    if not sparse.issparse(X):
        return X
    X = sparse.csr_array(X)
    X.check_format(full_check=True)
    if not X.has_canonical_format:
        X = X.copy()
        X.sum_duplicates()
    return X


def numbered(task: Any, n_rows: int) -> tuple[Ints, Array]:
    """Each row's place among the sorted task names, and those names."""
    if np.ndim(task) == 0:
        return np.zeros(n_rows, dtype=np.int64), np.array([task])
    if np.shape(task) != (n_rows,):
        raise InputError(f"X has {n_rows} rows, but `task` has the shape {np.shape(task)}.")
    values = np.array(task, dtype=object) if isinstance(task, Sequence) else np.asarray(task)
    numbers, names = pd.factorize(values, sort=True)
    if numbers.min() < 0:
        raise InputError(f"`task` is missing in row {numbers.argmin()}.")
    return numbers, names


def labels_of(X: Mapping[Any, Any], y: Any) -> list[Array]:
    """Each task's labels, in the order of X."""
    if not X or not isinstance(y, Mapping):
        raise InputError("When X is a dict of one or more tasks, y must be a dict of the same.")
    if odd := [name for name in (*X, *y) if name not in X or name not in y]:
        raise InputError(
            f"X and y must have the same tasks, but only one has {listed(odd, 'task')}."
        )
    return [vector(y[name], np.shape(X[name])[0], f" of task {quoted(name)}") for name in X]


def vector(y: Any, n_rows: int, whose: str = "") -> Array:
    if isinstance(y, Sequence) and any(isinstance(label, str) for label in y):
        y = np.array(y, dtype=object)  # or a NaN among strings would become the class "nan"
    y = column_or_1d(y, warn=True)
    if len(y) != n_rows:
        raise InputError(f"X{whose} has {n_rows} rows, but y has {len(y)} labels.")
    return y


def targets(y: Array, classify: bool) -> tuple[Floats, Array | None]:
    """Amounts or class numbers, with NaN where y is None or NaN, and the classes."""
    known = ~pd.isna(y)
    if not known.any():
        raise InputError("Input y contains NaN or None in every row, so there is nothing to learn.")
    numbers = np.full(len(y), np.nan)
    if not classify:
        numbers[known] = check_array(y[known], ensure_2d=False, dtype=np.float64, input_name="y")
        return numbers, None
    labels = y[known]
    if labels.dtype == object and not isinstance(labels[0], str):
        labels = np.array(labels.tolist())
    check_classification_targets(labels)
    classes, numbers[known] = np.unique(labels, return_inverse=True)
    if len(classes) < 2:
        raise InputError("Classification needs two or more classes, and y has only one class.")
    return numbers, classes


def stacked(blocks: Sequence[Matrix]) -> Matrix:
    if any(sparse.issparse(X) for X in blocks):
        return sparse.vstack([sparse.csr_array(X) for X in blocks], format="csr")
    return np.concatenate(blocks)
