"""An estimator's columns: learning their names, matching them by name, and its task column."""

from typing import Any

import numpy as np
import pandas as pd
from scipy import sparse
from sklearn.utils.validation import check_array, validate_data

from jointfit.errors import InputError
from jointfit.estimators import inputs
from jointfit.io.dataframes import as_pandas, is_frame
from jointfit.types import Matrix
from jointfit.wording import listed, quoted


def numbers_and_task(estimator: Any, X: Any, task: Any, reset: bool = False) -> tuple[Matrix, Any]:
    """The features as finite numbers, and `task` or else what `task_column` holds.

    With `reset` the estimator learns the columns. Otherwise a frame's are matched by name.
    """
    column = estimator.task_column
    X = with_levels(as_pandas(X), [column]) if is_frame(X) else X
    names = None if reset else getattr(estimator, "feature_names_in_", None)
    if column is None:
        return inputs.checked(selected(X, names), estimator, reset), task
    X = X if is_frame(X) else any_cells(X)
    if reset:
        validate_data(estimator, X, skip_check_array=True)
    place = task_place(estimator)
    if task is not None and not reset:
        if names is not None and is_frame(X):
            return inputs.checked(selected(X, np.delete(names, place))), task
        if X.shape[1] < estimator.n_features_in_:
            return inputs.checked(X), task
    X = selected(X, names)
    require_width(estimator, X)
    features, held = split_column(X, place)
    return inputs.checked(features), held if task is None else task


def with_levels(frame: pd.DataFrame, names: list[Any]) -> pd.DataFrame:
    """The levels of the index that have these names, as columns."""
    wanted = [n for n in frame.index.names if isinstance(n, str) and n in names and n not in frame]
    return frame.reset_index(wanted) if wanted else frame


def any_cells(X: Any) -> Any:
    """A sparse matrix, or an array of rows whose cells may be missing, or text."""
    if isinstance(X, list | tuple) and np.asarray(X).dtype.kind in "US":
        X = np.array(X, dtype=object)  # or numbers beside text would become text
    return check_array(X, accept_sparse="csr", dtype=None, ensure_all_finite=False, input_name="X")


def task_place(estimator: Any) -> int:
    """Where `task_column` is among the columns that the estimator has learned."""
    column, width = estimator.task_column, estimator.n_features_in_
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


def require_width(estimator: Any, X: Any) -> None:
    if X.shape[1] != estimator.n_features_in_:
        raise InputError(
            f"X has {X.shape[1]} features, but {type(estimator).__name__} is expecting "
            f"{estimator.n_features_in_} features as input."
        )


def split_column(X: Any, place: int) -> tuple[Any, Any]:
    """X without its column at `place`, and that column."""
    others = np.delete(np.arange(X.shape[1]), place)
    if is_frame(X):
        return X.iloc[:, others], X.iloc[:, place]
    return X[:, others], X[:, [place]].toarray().ravel() if sparse.issparse(X) else X[:, place]


def names_of(X: Any) -> list[str] | None:
    """A frame's column names, unless they are only numbers."""
    names = list(as_pandas(X).columns) if is_frame(X) else []
    return names if any(isinstance(name, str) for name in names) else None


def selected(X: Any, names: Any) -> Any:
    """A frame's columns of these names, in their order. Anything else is left as it is."""
    if names is None or names_of(X) is None:
        return X
    X = as_pandas(X)
    if absent := [name for name in names if name not in X.columns]:
        raise InputError(f"X lacks the {listed(absent, 'column')}.", code="no_column")
    return X[list(names)]
