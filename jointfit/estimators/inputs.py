"""From what scikit-learn's users pass to the rows and labels of `Tasks`."""

from collections.abc import Callable, Mapping, Sequence
from typing import Any, Literal, TypeAlias, TypeVar, get_args

import numpy as np
import pandas as pd
from pydantic import BaseModel, ValidationError
from scipy import sparse
from sklearn.utils import check_random_state
from sklearn.utils.multiclass import check_classification_targets
from sklearn.utils.validation import check_array, column_or_1d

from jointfit.errors import InputError, UnknownTaskError, warn_of
from jointfit.io.cells import keyed_name
from jointfit.io.dataframes import as_pandas, has_names, is_frame
from jointfit.types import Array, Floats, Ints, Matrix
from jointfit.wording import listed, quoted

Settings = TypeVar("Settings", bound=BaseModel)
#: One column or several, each by its name or its position from 0.
TaskColumn: TypeAlias = str | int | Sequence[str | int] | None
#: `warn` is `shared` with a warning.
UnseenTask: TypeAlias = Literal["warn", "shared", "error"]


def start_fit(estimator: Any, y: Any) -> None:
    """Forget an earlier fit, so that none of it outlives a failure."""
    for name in [name for name in vars(estimator) if name.endswith("_")]:
        delattr(estimator, name)
    if y is None:
        raise InputError("This estimator requires y to be passed, but the target y is None.")


def seed_of(random_state: Any) -> int:
    if isinstance(random_state, int | np.integer):
        return int(random_state)
    return int(check_random_state(random_state).randint(2**31))


def validated(schema: type[Settings], given: Mapping[str, Any], estimator: Any) -> Settings:
    """Those of the estimator's `given` parameters that are fields of `schema`."""
    try:
        return schema(**{k: _plain(v) for k, v in given.items() if k in schema.model_fields})
    except ValidationError as error:
        first = error.errors()[0]
        raise InputError(
            f"Parameter `{first['loc'][0]}` of {type(estimator).__name__}: {first['msg']}."
        ) from None


def _plain(value: Any) -> Any:
    """NumPy's and pandas' values as JSON would carry them."""
    if isinstance(value, Mapping):
        return {str(key): _plain(inner) for key, inner in value.items()}
    if isinstance(value, list | tuple | range):
        return list(map(_plain, value))
    return value.tolist() if hasattr(value, "tolist") else value


def refuse_task(task: Any, column: Any = None) -> None:
    if task is not None or column is not None:
        name = "task" if column is None else "task_column"
        raise InputError(f"A dict names its tasks itself. Leave out `{name}`.")


def is_by_task(X: Any) -> bool:
    """Whether X is `{task: rows}`. SciPy's DOK matrices are mappings too."""
    return isinstance(X, Mapping) and not sparse.issparse(X)


def checked(X: Any) -> Matrix:
    """Finite float64 rows."""
    X = as_pandas(X) if is_frame(X) else X
    X = check_array(X, input_name="X", accept_sparse="csr", dtype=np.float64, order="C")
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
    if np.ndim(task) == 2 and np.shape(task)[1] > 1:
        task = [keyed_name(key) or None for key in key_frame(task).itertuples(index=False)]
    if np.shape(task) != (n_rows,):
        raise InputError(f"X has {n_rows} rows, but `task` has the shape {np.shape(task)}.")
    values = np.array(task, dtype=object) if isinstance(task, Sequence) else np.asarray(task)
    numbers, names = pd.factorize(values, sort=True)
    if numbers.min() < 0:
        raise InputError(f"`task` is missing in row {numbers.argmin()}.")
    return numbers, names


def key_frame(task: Any) -> pd.DataFrame:
    """Several key columns, which get names if they have none."""
    if is_frame(task) and has_names(task):
        return as_pandas(task)
    return pd.DataFrame(np.asarray(task, object)).rename(columns=lambda j: f"task_{j + 1}")


def allow_unseen(estimator: Any, error: UnknownTaskError) -> None:
    """Raise the error, or warn of it, as the estimator's `unknown_task` says."""
    if estimator.unknown_task not in get_args(UnseenTask):
        raise InputError('`unknown_task` is "warn", "shared" or "error".')
    answered = "answered from what it has in common with the known tasks"
    if estimator.unknown_task == "error":
        raise UnknownTaskError(f'{error} With `unknown_task="shared"`, it is {answered}.') from None
    if estimator.unknown_task == "warn":
        warn_of([f'{error} It was {answered}; `unknown_task="shared"` does so silently.'], 4)


def labels_of(X: Mapping[Any, Any], y: Any) -> list[Array]:
    """Each task's labels, in the order of X."""
    if not X or not isinstance(y, Mapping):
        raise InputError("When X is a dict of one or more tasks, y must be a dict of the same.")
    if odd := [name for name in (*X, *y) if name not in X or name not in y]:
        raise InputError(
            f"X and y must have the same tasks, but only one has {listed(odd, 'task')}."
        )
    return [vector(y[name], count(X[name]), f" of task {quoted(name)}") for name in X]


def count(X: Any) -> int:
    return np.shape(as_pandas(X) if is_frame(X) else X)[0]


def joined(labels: Sequence[Array]) -> Array:
    """Numbers beside text stay numbers."""
    mixed = len({y.dtype.kind in "biuf" for y in labels}) > 1
    return np.concatenate([y.astype(object) for y in labels] if mixed else labels)


def weights(given: Any, n_rows: int, X: Mapping[Any, Any] | None = None) -> Floats | None:
    """`sample_weight` for all rows. Where X is a dict by task, it may be one too."""
    if given is None:
        return None
    if X is not None and isinstance(given, Mapping):
        given = np.concatenate(labels_of(X, given))
    given = np.full(n_rows, given) if np.isscalar(given) else given
    weight = check_array(given, ensure_2d=False, dtype=np.float64, input_name="sample_weight")
    if weight.shape != (n_rows,):
        raise InputError(f"X has {n_rows} rows, but `sample_weight` has the shape {weight.shape}.")
    if weight.min() < 0 or not weight.any():
        raise InputError("No `sample_weight` may be negative, and not all weights may be zero.")
    return weight


def compared(metric: Callable[..., float], predicted: Any, X: Any, y: Any, weight: Any) -> float:
    """A metric of the predictions for X, over the labelled rows of all tasks together."""
    if is_by_task(X):
        y, predicted = joined(labels_of(X, y)), np.concatenate(list(predicted.values()))
    known = ~pd.isna(np.asarray(y)).reshape(len(predicted), -1).any(axis=1)
    if (weight := weights(weight, len(known), X if is_by_task(X) else None)) is not None:
        weight = weight[known]
    return float(metric(np.asarray(y)[known].tolist(), predicted[known], sample_weight=weight))


def vector(y: Any, n_rows: int, whose: str = "") -> Array:
    if isinstance(y, Sequence) and any(isinstance(label, str) for label in y):
        y = np.array(y, dtype=object)  # or a NaN among strings would become the class "nan"
    elif isinstance(y, pd.Series) and y.dtype.kind in "biu" and y.hasnans:
        y = y.to_numpy(object)  # or the classes would become floats
    y = column_or_1d(y, warn=True)
    if len(y) != n_rows:
        raise InputError(f"X{whose} has {n_rows} rows, but y has {len(y)} labels.")
    return y


def targets(y: Array, classify: bool) -> tuple[Floats, Array | None]:
    """Numeric labels or class numbers, with NaN where y is None or NaN, and the classes."""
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
