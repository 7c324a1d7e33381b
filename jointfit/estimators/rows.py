"""The X that any estimator is given, as a frame with names or a matrix, and its task column."""

from collections.abc import Mapping, Sequence
from typing import Any

import numpy as np
import pandas as pd
from scipy import sparse
from sklearn.utils.validation import check_array

from jointfit.errors import InputError
from jointfit.estimators import inputs
from jointfit.io.dataframes import as_pandas, has_names, is_frame
from jointfit.schema.schema import Schema
from jointfit.solvers.matrices import as_dense
from jointfit.types import Array
from jointfit.wording import listed, quoted


def table_of(X: Any, index_levels: Sequence[Any] = ()) -> Any:
    """A pandas frame with names, or else a matrix. These levels of an index become columns."""
    if not is_frame(X := _from_records(X)) or not has_names(X):
        return _cells(X)
    X = as_pandas(X)
    levels = [n for n in X.index.names if isinstance(n, str) and n in index_levels and n not in X]
    return X.reset_index(levels) if levels else X


def for_prediction(estimator: Any, schema: Schema, X: Any, task: Any) -> tuple[Any, Any]:
    """The rows and their tasks as `schema` takes them. It matches a frame's columns by name."""
    names = getattr(estimator, "feature_names_in_", None)
    width = getattr(estimator, "n_features_in_", None)
    by_name = names is not None or (width is None and schema.expected.named)
    if is_frame(X := _from_records(X)) and has_names(X) and by_name:
        return X, task
    index, X = X.index if hasattr(X, "iloc") else None, _cells(X)
    places = [] if width is None else task_places(estimator)
    holds_task = bool(places) and (task is None or X.shape[1] == width)
    if width is not None and X.shape[1] != width - len(places) * (not holds_task):
        raise InputError(
            f"X has {X.shape[1]} features, but {type(estimator).__name__} is expecting {width} "
            "features as input."
        )
    if holds_task:
        X, held = split_columns(X, places)
        task = held if task is None else task
    names = None if names is None else np.delete(names, places)
    if not hasattr(estimator, "preprocess"):
        return inputs.checked(X), task
    if names is not None:
        return named(X.toarray() if sparse.issparse(X) else X, names, index), task
    if sparse.issparse(X := checked(estimator, X)):
        return X, task
    # A frame without names is taken in order, and unlike an array it may have missing cells.
    return pd.DataFrame(X, index) if X.dtype == np.float64 else named(X, index=index), task


def checked(estimator: Any, X: Any) -> Any:
    """Numbers as float64. Preprocessing also takes dense rows with text or missing cells."""
    if sparse.issparse(X) or estimator.preprocess == "none":
        return inputs.checked(X)
    if X.dtype.kind not in "biuf":
        return X
    return check_array(X, dtype=np.float64, ensure_all_finite="allow-nan", input_name="X")


def named(X: Array, names: Any = None, index: Any = None) -> pd.DataFrame:
    return pd.DataFrame(X, index, default_names(X) if names is None else names).infer_objects()


def default_names(X: Array) -> list[str]:
    return [f"x{j}" for j in range(X.shape[1])]


def listed_columns(given: Any) -> list[Any]:
    """A parameter that names no column, one or several."""
    return [] if given is None else list(given) if np.ndim(given) else [given]


def task_places(estimator: Any) -> list[int]:
    """Where `task_column` is among the columns that the estimator has learned."""
    return [place(estimator, column) for column in listed_columns(estimator.task_column)]


def place(estimator: Any, column: Any) -> int:
    width = estimator.n_features_in_
    names = list(getattr(estimator, "feature_names_in_", ()))
    if column in names:
        return names.index(column)
    if isinstance(column, int | np.integer) and -width <= column < width:
        return int(column) % width
    if names:
        held = f"It has {listed(names, 'column')}."
    else:
        held = (
            f"Its {width} columns have no names: give a position from 0, or have the steps of a "
            'Pipeline keep them with `set_output(transform="pandas")`.'
        )
    raise InputError(f"X has no column {quoted(column)}, which `task_column` names. {held}")


def split_columns(X: Any, places: list[int]) -> tuple[Any, Any]:
    """X without its columns at `places`, and those: as a vector if there is one."""
    cells, others = X.iloc if is_frame(X) else X, np.delete(np.arange(X.shape[1]), places)
    held = np.asarray(as_dense(cells[:, places]), object if is_frame(X) and places[1:] else None)
    return cells[:, others], held if len(places) > 1 else held[:, 0]


def _from_records(X: Any) -> Any:
    return pd.DataFrame(X) if isinstance(X, list) and X and isinstance(X[0], Mapping) else X


def _cells(X: Any) -> Any:
    """A sparse matrix, or an array of rows whose cells may be missing, or text."""
    X = as_pandas(X).to_numpy() if is_frame(X) else X
    if isinstance(X, list | tuple) and np.asarray(X).dtype.kind in "US":
        X = np.array(X, dtype=object)  # or numbers beside text would become text
    return check_array(X, accept_sparse="csr", dtype=None, ensure_all_finite=False, input_name="X")
