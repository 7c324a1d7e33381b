"""What is passed to a `JointRegressor` or `JointClassifier`, as tables for the readers."""

from collections.abc import Mapping
from typing import Any, NamedTuple

import numpy as np
import pandas as pd
from scipy import sparse
from sklearn.base import is_classifier
from sklearn.utils.validation import check_array, validate_data

from jointfit.errors import InputError
from jointfit.estimators import inputs, named_columns
from jointfit.io.context import COLUMN_OPTIONS
from jointfit.io.dataframes import as_pandas, frame_column, has_names, is_frame
from jointfit.schema.read import Arrays
from jointfit.types import Array


class TrainingRows(NamedTuple):
    """`options` override the estimator's. `tasks` and `label_type` are as the caller had them."""

    parts: list[Arrays]
    options: dict[str, Any]
    tasks: list[Any]
    label_type: Any


def for_training(estimator: Any, X: Any, y: Any, task: Any, weight: Any) -> TrainingRows:
    column = estimator.task_column
    if weight is not None and estimator.weight_column is not None:
        raise InputError("Give `sample_weight` or `weight_column`, not both.")
    if inputs.is_by_task(X):
        inputs.refuse_task(task, column)
        return _by_task(estimator, X, y, weight)
    if column is not None and task is not None:
        raise InputError("Give `task` or `task_column`, not both.")
    X = _table(estimator, X)
    if X.shape[0] == 1:
        raise InputError("X has only 1 sample, which is too few to train on.")
    validate_data(estimator, X, skip_check_array=True)
    labels, label_type = _labels(estimator, inputs.vector(y, X.shape[0]))
    if is_frame(X):
        if column is not None and not isinstance(column, str):
            column = X.columns[named_columns.task_place(estimator)]
        held = frame_column(X, column or "task") if task is None else task
    else:
        if column is not None:
            X, task = named_columns.split_column(X, named_columns.task_place(estimator))
        column, held = None, task
        task = 0 if task is None else task
    part = _part(estimator, X, labels, task, inputs.weights(weight, len(labels)))
    tasks = [0] if held is None else list(inputs.numbered(held, len(labels))[1])
    return TrainingRows([part], {"task_column": column}, tasks, label_type)


def for_prediction(estimator: Any, X: Any, task: Any) -> tuple[Any, Any]:
    """The rows and their tasks, as the estimator's model takes them."""
    names = getattr(estimator, "feature_names_in_", None)
    width = getattr(estimator, "n_features_in_", None)
    if is_frame(X := _from_records(X)) and has_names(X) and (names is not None or width is None):
        return X, task
    index, X = X.index if hasattr(X, "iloc") else None, _cells(X)
    if names is not None:
        named_columns.require_width(estimator, X)
        return _named(X.toarray() if sparse.issparse(X) else X, names, index), task
    if estimator.task_column is None and width is not None:
        named_columns.require_width(estimator, X)
    elif width is not None and (task is None or X.shape[1] >= width):
        named_columns.require_width(estimator, X)
        X, held = named_columns.split_column(X, named_columns.task_place(estimator))
        task = held if task is None else task
    X = _checked(estimator, X)
    if sparse.issparse(X):
        return X, task
    # A frame without names is taken in order, and unlike an array it may have missing cells.
    return pd.DataFrame(X, index) if X.dtype == np.float64 else _named(X, index=index), task


def _by_task(estimator: Any, X: Mapping[Any, Any], y: Any, weight: Any) -> TrainingRows:
    tables = {name: _table(estimator, rows) for name, rows in X.items()}
    labels, label_type = _labels(estimator, inputs.joined(inputs.labels_of(tables, y)))
    weight, parts, start = inputs.weights(weight, len(labels), tables), [], 0
    for name, rows in tables.items():
        own = slice(start, start := start + rows.shape[0])
        parts.append(
            _part(estimator, rows, labels[own], name, weight if weight is None else weight[own])
        )
    # Dense rows are given names, so their widths no longer show the readers that they differ.
    widths = {rows.shape[1] for rows in tables.values() if isinstance(rows, np.ndarray)}
    space = estimator.feature_space or ("per_task" if len(widths) > 1 else None)
    return TrainingRows(parts, {"feature_space": space}, list(X), label_type)


def _table(estimator: Any, X: Any) -> Any:
    """A pandas frame with names, or else a matrix. The index counts only where it is named."""
    if not is_frame(X := _from_records(X)) or not has_names(X):
        return _cells(X)
    options: list[Any] = [getattr(estimator, option, None) for option in COLUMN_OPTIONS]
    named = [name for own in options for name in (own if np.ndim(own) else [own])]
    X = named_columns.with_levels(as_pandas(X), [*named, "task"])
    return X.set_axis(list(map(str, X.columns)), axis=1)


def _from_records(X: Any) -> Any:
    return pd.DataFrame(X) if isinstance(X, list) and X and isinstance(X[0], Mapping) else X


def _cells(X: Any) -> Any:
    return named_columns.any_cells(as_pandas(X).to_numpy() if is_frame(X) else X)


def _checked(estimator: Any, X: Any) -> Any:
    """Numbers as float64. Preprocessing also takes dense rows with text or missing cells."""
    if sparse.issparse(X) or estimator.preprocess == "none":
        return inputs.checked(X)
    if X.dtype.kind not in "biuf":
        return X
    return check_array(X, dtype=np.float64, ensure_all_finite="allow-nan", input_name="X")


def _named(X: Array, names: Any = None, index: Any = None) -> pd.DataFrame:
    return pd.DataFrame(X, index, _default_names(X) if names is None else names).infer_objects()


def _default_names(X: Array) -> list[str]:
    return [f"x{j}" for j in range(X.shape[1])]


def _part(estimator: Any, X: Any, y: Array, task: Any, weight: Any) -> Arrays:
    if is_frame(X) or sparse.issparse(X := _checked(estimator, X)):
        return Arrays(X, y, task, weight)
    if X.dtype == np.float64:
        return Arrays(X, y, task, weight, _default_names(X))
    return Arrays(_named(X), y, task, weight)


def _labels(estimator: Any, y: Array) -> tuple[Array, Any]:
    """Amounts as numbers, or classes as they are once checked; and the classes' type."""
    numbers, classes = inputs.targets(y, is_classifier(estimator))
    return (numbers, None) if classes is None else (y, classes.dtype)
