"""What is passed to a `JointRegressor` or `JointClassifier`, as tables for the readers."""

from collections.abc import Mapping
from typing import Any, NamedTuple

import numpy as np
from pandas.api.types import infer_dtype
from scipy import sparse
from sklearn.base import is_classifier
from sklearn.utils.validation import validate_data

from jointfit.data.frame import name_key
from jointfit.errors import InputError
from jointfit.estimators import inputs
from jointfit.estimators.rows import (
    checked,
    default_names,
    listed_columns,
    named,
    place,
    split_columns,
    table_of,
    task_places,
)
from jointfit.io.context import COLUMN_OPTIONS, POSITIONS
from jointfit.io.dataframes import as_pandas, has_names, is_frame
from jointfit.schema.read import Arrays, with_label_names
from jointfit.schema.schema import Schema
from jointfit.schema.task_index import TaskIndex, key_columns
from jointfit.solvers.matrices import as_dense
from jointfit.types import Array


class TrainingRows(NamedTuple):
    """`options` override the estimator's. `tasks` and `label_type` are as the caller had them."""

    parts: list[Arrays]
    options: dict[str, Any]
    tasks: list[Any]
    label_type: Any


def for_training(estimator: Any, X: Any, y: Any, task: Any, weight: Any) -> TrainingRows:
    """The rows of `fit`; or of `update`, if the estimator has a model."""
    column, is_update = estimator.task_column, hasattr(estimator, "model_")
    if weight is not None and estimator.weight_column is not None:
        raise InputError("Give `sample_weight` or `weight_column`, not both.")
    if inputs.is_by_task(X):
        inputs.refuse_task(task, column)
        return _by_task(estimator, X, y, weight)
    if column is not None and task is not None:
        raise InputError("Give `task` or `task_column`, not both.")
    X = _table(estimator, X)
    if X.shape[0] == 1 and not is_update:
        raise InputError("X has only 1 sample, which is too few to train on.")
    if not (is_update and is_frame(X)):  # The model matches a frame's columns by name.
        validate_data(estimator, X, skip_check_array=True, reset=not is_update)
    if (labels := label_columns(estimator, y)) is not None:
        label_type, options = None, _label_options(estimator, labels)
    else:
        (labels, label_type), options = _labels(estimator, inputs.vector(y, X.shape[0])), {}
    if not is_frame(X) and column is not None:
        (X, task), column = split_columns(X, task_places(estimator)), None
    if np.ndim(task) == 2:
        task = inputs.key_frame(task)
    if column is not None:
        column = [
            c if isinstance(c, str) else estimator.feature_names_in_[place(estimator, c)]
            for c in listed_columns(column)
        ]
    held = TaskIndex(key_columns=key_columns(column)).keys_in(X) if task is None else task
    if held is None and is_update and not options:
        task = held = estimator.model_.schema.tasks.of_rows(X)
    task = 0 if task is None and not (is_frame(X) or options) else task
    part = _part(estimator, X, labels, task, inputs.weights(weight, len(labels)))
    tasks = [0] if held is None else list(inputs.numbered(held, len(labels))[1])
    return TrainingRows([part], options | {"task_column": column}, tasks, label_type)


def label_columns(estimator: Any, y: Any) -> Any:
    """A `y` of several columns as a pandas frame with names, or else None."""
    if is_frame(y) and has_names(y) and y.shape[1] > 1:
        return as_pandas(y)
    y = as_dense(y) if sparse.issparse(y) else y if is_frame(y) else np.asarray(y, object)
    if len(y.shape) != 2 or y.shape[1] < 2:
        return None
    names = list(estimator.model_.info.targets) if hasattr(estimator, "model_") else []
    return with_label_names(y, names or [f"y{j}" for j in range(y.shape[1])])


def _label_options(estimator: Any, y: Any) -> dict[str, Any]:
    """Unless `problem` says otherwise, a regressor does not take numbers as classes."""
    if hasattr(estimator, "model_"):
        return {"problem": estimator.model_.problems}
    numeric = ("floating", "integer", "mixed-integer-float", "decimal", "empty")
    problems = {
        str(name): "regression"
        if not is_classifier(estimator) and infer_dtype(cells) in numeric
        else "classification"
        for name, cells in y.items()
    }
    # A name such as 3 would be taken for a position among X's columns.
    names = [name for name in problems if not POSITIONS.fullmatch(name)]
    return {"problem": problems | dict(estimator.problem or {}), "label_columns": names or None}


def model_columns(estimator: Any, schema: Schema) -> list[str]:
    """What explanations call each column of the X that the estimator was fitted to."""
    if (given := getattr(estimator, "feature_names_in_", None)) is not None:
        keys = set(map(name_key, schema.tasks.key_columns))
        return ["task" if name_key(name) in keys else name.strip() for name in given]
    space = schema.spaces[0]
    if not hasattr(estimator, "n_features_in_"):
        return list(map(space.name, range(space.width)))
    places = sorted(task_places(estimator))
    numbers = range(estimator.n_features_in_ - len(places))
    names = [f"x{j}" if space.names else space.name(j) for j in numbers]
    for j in places:
        names.insert(j, "task")
    return names


def _by_task(estimator: Any, X: Mapping[Any, Any], y: Any, weight: Any) -> TrainingRows:
    tables = {name: _table(estimator, rows) for name, rows in X.items()}
    labels, label_type = _labels(estimator, inputs.joined(inputs.labels_of(tables, y)))
    weight, parts, start = inputs.weights(weight, len(labels), tables), [], 0
    for name, rows in tables.items():
        part = slice(start, start := start + rows.shape[0])
        parts.append(
            _part(estimator, rows, labels[part], name, weight if weight is None else weight[part])
        )
    # Dense rows are given names, so their widths no longer show the readers that they differ.
    widths = {rows.shape[1] for rows in tables.values() if isinstance(rows, np.ndarray)}
    space = estimator.feature_space or ("per_task" if len(widths) > 1 else None)
    return TrainingRows(parts, {"feature_space": space}, list(X), label_type)


def _table(estimator: Any, X: Any) -> Any:
    """An index counts as a column only if a parameter names it."""
    given: list[Any] = [getattr(estimator, option, None) for option in COLUMN_OPTIONS]
    X = table_of(X, ["task", *(name for v in given for name in listed_columns(v))])
    return X.set_axis(list(map(str, X.columns)), axis=1) if is_frame(X) else X


def _part(estimator: Any, X: Any, y: Array, task: Any, weight: Any) -> Arrays:
    if is_frame(X) or sparse.issparse(X := checked(estimator, X)):
        return Arrays(X, y, task, weight)
    if X.dtype == np.float64:
        return Arrays(X, y, task, weight, default_names(X))
    return Arrays(named(X), y, task, weight)


def _labels(estimator: Any, y: Array) -> tuple[Array, Any]:
    """Numbers, or classes as they are once checked; and the classes' type."""
    if hasattr(estimator, "classes_"):  # An update may bring rows of just one class.
        return y, estimator.classes_.dtype
    numbers, classes = inputs.targets(y, is_classifier(estimator))
    return (numbers, None) if classes is None else (y, classes.dtype)
