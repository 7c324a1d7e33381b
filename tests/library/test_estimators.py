import re
from pathlib import Path

import numpy as np
import pandas as pd
import pytest
import sklearn
from scipy import sparse
from sklearn.exceptions import ConvergenceWarning
from sklearn.model_selection import GridSearchCV, KFold
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import MinMaxScaler
from sklearn.utils.estimator_checks import check_estimator

from jointfit import InputError, MTFLClassifier, MTFLRegressor, MTNMFClassifier
from jointfit.methods.mtfl import MTFLParams
from jointfit.methods.mtnmf import MTNMFParams

FIXED = {"n_components": 1, "ridge": 0.01, "view_agreement": 0.0, "task_coupling": 0.1}


@pytest.fixture
def rows():
    """Three tasks in shuffled rows. One has the opposite weights, so `task` matters."""
    rng = np.random.default_rng(0)
    X, task = rng.random((150, 4)), rng.choice(["b", "a", "c"], 150)
    y = (X - 0.5) @ [4.0, -2, 0, 0] * np.where(task == "a", -1, 1) + 0.05 * rng.normal(size=150)
    return X, y, task


@pytest.mark.filterwarnings("ignore:invalid value encountered in cast")
@pytest.mark.parametrize(
    "estimator", [MTFLRegressor(0.1), MTFLClassifier(0.1), MTNMFClassifier(**FIXED)], ids=str
)
def test_scikit_learns_checks(estimator):
    results = check_estimator(estimator, on_skip=None)
    unpassed = {result["check_name"] for result in results if result["status"] != "passed"}
    assert unpassed <= {"check_array_api_input"}  # skipped unless SciPy is started for it


@pytest.mark.parametrize(
    ("estimator", "params"), [(MTFLClassifier, MTFLParams), (MTNMFClassifier, MTNMFParams)]
)
def test_parameters_and_defaults_are_the_methods(estimator, params):
    own = {"random_state": 0} | ({"loss": "logistic"} if params is MTFLParams else {})
    assert estimator().get_params() == params().model_dump() | own


def test_coefficients_follow_the_task_names(rows):
    X, y, task = rows
    model = MTFLRegressor(gamma=1e-3).fit(X, y, task=task)
    assert model.tasks_.tolist() == ["a", "b", "c"]
    np.testing.assert_allclose(model.coef_[:, 0], [-4, 4, 4], atol=0.3)
    assert model.dual_gap_ <= 1e-6
    number = np.searchsorted(model.tasks_, task)
    by_hand = (X * model.coef_[number]).sum(axis=1) + model.intercept_[number]
    np.testing.assert_allclose(model.predict(X, task=task), by_hand)
    np.testing.assert_allclose(model.predict(X[task == "c"], task="c"), by_hand[task == "c"])
    np.testing.assert_allclose(model.transform(X), X @ model.D_vectors_ * model.D_values_**0.5)


@pytest.mark.parametrize("form", [np.array, sparse.coo_matrix, pd.DataFrame])
def test_dicts_give_what_rows_do(rows, form):
    X, y, task = rows
    Xs, ys = {t: form(X[task == t]) for t in "cab"}, {t: list(y[task == t]) for t in "abc"}
    model, plain = MTFLRegressor(1.0).fit(Xs, ys), MTFLRegressor(1.0).fit(X, y, task=task)
    assert model.tasks_.tolist() == ["c", "a", "b"]
    np.testing.assert_allclose(
        model.predict(Xs)["a"], plain.predict(X[task == "a"], "a"), atol=1e-3
    )
    assert model.score(Xs, ys) == pytest.approx(plain.score(X, y, task=task), abs=1e-4)


@pytest.mark.parametrize("missing", [False, True])
def test_columns_of_y_are_tasks_on_the_same_rows(rows, missing):
    X, y, _ = rows
    Y = np.column_stack([y, X[:, 0], -X[:, 1]])
    if missing:
        Y[:9, 1] = np.nan
    model, task = MTFLRegressor(1.0, penalty="l21").fit(X, Y), np.repeat([0, 1, 2], len(X))
    plain = MTFLRegressor(1.0, penalty="l21").fit(np.tile(X, (3, 1)), Y.T.ravel(), task)
    np.testing.assert_allclose(model.predict(X), X @ plain.coef_.T + plain.intercept_, atol=1e-6)


@pytest.mark.parametrize(
    ("estimator", "name"),
    [(MTFLRegressor(), "gamma"), (MTFLClassifier(), "gamma"), (MTNMFClassifier(**FIXED), "ridge")],
)
def test_a_search_over_a_pipeline_routes_the_task(rows, estimator, name):
    X, y, task = rows
    y = y if isinstance(estimator, MTFLRegressor) else np.where(y > 0, "up", "down")
    key = f"{type(estimator).__name__.lower()}__{name}"
    with sklearn.config_context(enable_metadata_routing=True):
        pipeline = make_pipeline(MinMaxScaler(), estimator)
        search = GridSearchCV(pipeline, {key: [1e5, 0.01]}, cv=KFold(3), error_score="raise")
        search.fit(X, y, task=task)
        assert search.best_params_ == {key: 0.01}
        assert search.best_score_ > 0.85
        assert search.best_estimator_.predict(X, task=task).shape == y.shape


def test_absent_parameters_are_searched(rows):
    X, y, task = rows
    model = MTFLRegressor().fit(X, y, task=task)
    assert model.gamma is None
    assert model.score(X, y, task=task) > 0.99
    again = MTFLRegressor(model.params_["gamma"]).fit(X, y, task=task)
    np.testing.assert_array_equal(again.coef_, model.coef_)


def test_mtnmf_takes_tasks_of_different_widths_and_unlabelled_rows():
    rng = np.random.default_rng(0)
    truth = np.array(["cat", "dog"] * 20)
    X = {"mail": rng.random((40, 6)), "photo": rng.random((40, 9))}
    X["mail"][::2, :3] += 1
    X["photo"][1::2, 5:] += 1
    y = {"mail": [*truth[:20], *[None] * 20], "photo": [*truth[:20].tolist(), *[np.nan] * 20]}
    model = MTNMFClassifier(**FIXED | {"n_components": 2}).fit(X, y)
    assert model.classes_.tolist() == ["cat", "dog"]
    assert model.score(X, {"mail": truth, "photo": truth}) > 0.95
    np.testing.assert_allclose(model.transform(X)["photo"], X["photo"] @ model.W_["photo"])
    with pytest.raises(InputError, match="6 features, but task 'photo' has 9"):
        model.predict(X["mail"], task="photo")
    with pytest.raises(InputError, match="Task 'photo': X has 9 features"):
        MTFLClassifier(1.0).fit(X, y)


def test_a_task_predicts_only_its_own_classes(rows):
    X, y, task = rows
    labels = np.where((task == "c") & (y > 1), 2, y > 0)
    model = MTFLClassifier(0.01).fit(X, labels, task=task)
    assert not model.predict_proba(X, task="a")[:, 2].any()
    assert set(model.predict(X, task="c")) == {0, 1, 2}


def test_mistakes_are_named(rows):
    X, y, task = rows
    model = MTFLRegressor(1.0).fit(X, y, task=task)
    for message, call in {
        "pass `task`": lambda: model.predict(X),
        "not fitted on task 'z'": lambda: model.predict(X, task="z"),
        "150 rows, but `task`": lambda: model.predict(X, task=task[:5]),
        "missing in row 1": lambda: model.predict(X[:2], task=["a", None]),
        "only one has task 'b'": lambda: MTFLRegressor().fit({"a": X}, {"a": y, "b": y}),
        "task 'a' has 150 rows": lambda: MTFLRegressor().fit({"a": X}, {"a": y[:3]}),
        "Parameter `gamma`": lambda: MTFLRegressor(-1).fit(X, y),
    }.items():
        with pytest.raises(InputError, match=message):
            call()
    with pytest.warns(ConvergenceWarning, match="stopped short"):
        MTFLRegressor(1.0, max_iter=1).fit(X, y, task=task)


def test_the_manuals_examples_run():
    page = (Path(__file__).parents[2] / "docs" / "library.md").read_text()
    names = {}
    exec("\n".join(re.findall(r"```python\n(.*?)```", page, re.DOTALL)), names)
    assert names["search"].best_score_ > 0.95
