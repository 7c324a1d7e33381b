"""What users would otherwise fit to a grouped table: LightGBM, CatBoost and GPBoost.

Each takes the task as a category or a random intercept, runs on one thread, and returns the test
rows' predictions, or their probabilities for the training rows' sorted classes.
"""

from collections.abc import Callable, Sequence
from itertools import product
from typing import Any, NamedTuple

import catboost
import gpboost
import lightgbm
import numpy as np
import pandas as pd

from benchmarks.tables import LABEL, TASK, Table
from jointfit.types import Floats

_RATE, _MOST_ROUNDS, _PATIENCE = 0.05, 3000, 50


class Prepared(NamedTuple):
    """`fits` marks the four fifths of the training rows that tuning trains on.

    `groups` are the columns that get a random intercept in GPBoost.
    """

    X: pd.DataFrame
    y: Floats
    X_test: pd.DataFrame
    n_classes: int
    fits: np.ndarray
    seed: int
    groups: Sequence[str] = (TASK,)


def prepare(table: Table, train: pd.DataFrame, test: pd.DataFrame, seed: int) -> Prepared:
    both = pd.concat([train, test]).drop(columns=LABEL).reset_index(drop=True)
    for name in both:
        if name in table.categories.split() or not pd.api.types.is_numeric_dtype(both[name]):
            both[name] = both[name].astype(object).fillna("missing").astype(str).astype("category")
    y, n_classes = train[LABEL].to_numpy(), 0
    if table.problem == "classification":
        classes, y = np.unique(y, return_inverse=True)
        n_classes = len(classes)
    rank = train[table.time] if table.time else np.random.default_rng(seed).random(len(y))
    fits = np.asarray(rank <= np.quantile(rank, 0.8))
    return Prepared(both[: len(y)], y.astype(float), both[len(y) :], n_classes, fits, seed)


def _objective(n_classes: int) -> dict[str, Any]:
    if n_classes > 2:
        return {"objective": "multiclass", "num_class": n_classes}
    return {"objective": "binary" if n_classes else "regression"}


def _output(predicted: Floats, n_classes: int) -> Floats:
    return np.column_stack([1 - predicted, predicted]) if n_classes == 2 else predicted


def tuned_lightgbm(data: Prepared, **objective: Any) -> lightgbm.Booster:
    """Tune and stop on a fifth of the rows, then refit on all.

    LightGBM never splits off a level with fewer rows than `cat_smooth`, so small tasks need both
    that and `min_data_per_group` below their defaults of 10 and 100.
    """
    X, y, fits, tried = data.X, data.y, data.fits, []
    for leaves, per_group, smoothing in product((4, 31), (3, 100), (1, 10)):
        params = (objective or _objective(data.n_classes)) | {
            "learning_rate": _RATE,
            "num_leaves": leaves,
            "min_data_per_group": per_group,
            "cat_smooth": smoothing,
            "num_threads": 1,
            "seed": data.seed,
            "verbose": -1,
        }
        booster = lightgbm.train(
            params,
            lightgbm.Dataset(X[fits], y[fits]),
            _MOST_ROUNDS,
            [lightgbm.Dataset(X[~fits], y[~fits])],
            callbacks=[lightgbm.early_stopping(_PATIENCE, verbose=False)],
        )
        (loss,) = booster.best_score["valid_0"].values()
        tried.append((loss, booster.best_iteration, params))
    _, rounds, params = min(tried, key=lambda trial: trial[0])
    return lightgbm.train(params, lightgbm.Dataset(X, y), rounds)


def _lightgbm(data: Prepared) -> Floats:
    return _output(tuned_lightgbm(data).predict(data.X_test), data.n_classes)


def _catboost(data: Prepared) -> Floats:
    kind = catboost.CatBoostClassifier if data.n_classes else catboost.CatBoostRegressor
    model = kind(thread_count=1, random_seed=data.seed, verbose=0, allow_writing_files=False)
    model.fit(data.X, data.y, cat_features=list(data.X.select_dtypes("category")))
    return (model.predict_proba if data.n_classes else model.predict)(data.X_test)


def _gpboost(data: Prepared) -> Floats:
    """It has no likelihood for more than two classes, so those go one against the rest."""
    if data.n_classes > 2:
        each = (data._replace(y=1.0 * (data.y == k), n_classes=2) for k in range(data.n_classes))
        shares = np.column_stack([_gpboost(one)[:, 1] for one in each])
        return shares / shares.sum(axis=1, keepdims=True)
    X, X_test = (rows.drop(columns=[*data.groups]) for rows in (data.X, data.X_test))
    group, test_group = (
        np.column_stack([rows[name].cat.codes for name in data.groups])
        for rows in (data.X, data.X_test)
    )
    y, fits, tried = data.y, data.fits, []

    def effects(rows: Any) -> gpboost.GPModel:
        likelihood = "bernoulli_probit" if data.n_classes else "gaussian"
        # With several groups its default is iterative, which is inexact and here far slower.
        exact = {"matrix_inversion_method": "cholesky", "num_parallel_threads": 1}
        return gpboost.GPModel(likelihood, group_data=group[rows], **exact)

    # Its gradients are divided by the noise's variance, so the unit of the labels sets its real
    # learning rate. Where the tasks explain most of the spread, only a smaller unit converges.
    within_tasks = (y - pd.Series(y).groupby(group[:, -1]).transform("mean")).std()
    centre, spreads = (
        (0.0, [1.0]) if data.n_classes else (y.mean(), [y.std(), within_tasks, within_tasks / 3])
    )
    for leaves, spread in product((4, 31), spreads):
        y = (data.y - centre) / spread
        params = {"learning_rate": _RATE, "num_leaves": leaves, "num_threads": 1, "verbose": -1}
        params["metric"] = "binary_logloss" if data.n_classes else "l2"
        model, training = effects(fits), gpboost.Dataset(X[fits], y[fits])
        model.set_prediction_data(group_data_pred=group[~fits])
        booster = gpboost.train(
            params,
            training,
            _MOST_ROUNDS,
            gp_model=model,
            valid_sets=gpboost.Dataset(X[~fits], y[~fits], reference=training),
            early_stopping_rounds=_PATIENCE,
            verbose_eval=False,
        )
        (loss,) = booster.best_score["valid_0"].values()
        tried.append((loss * spread**2, booster.best_iteration, params, spread))
    _, rounds, params, spread = min(tried, key=lambda trial: trial[0])
    y = (data.y - centre) / spread
    booster = gpboost.train(params, gpboost.Dataset(X, y), rounds, gp_model=effects(slice(None)))
    predicted = booster.predict(X_test, group_data_pred=test_group)["response_mean"]
    return _output(centre + spread * predicted, data.n_classes)


PEERS: dict[str, Callable[[Prepared], Floats]] = {
    "LightGBM": _lightgbm,
    "CatBoost": _catboost,
    "GPBoost": _gpboost,
}


def loss_on(table: Table, train: pd.DataFrame, test: pd.DataFrame, output: Floats) -> float:
    """RMSE, or log loss."""
    y = test[LABEL].to_numpy()
    if table.problem == "regression":
        return float(np.sqrt(np.mean((output - y) ** 2)))
    is_true = y[:, None] == np.unique(train[LABEL].to_numpy())
    return float(-np.log(np.maximum((output * is_true).sum(axis=1), 1e-15)).mean())
