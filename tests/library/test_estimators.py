import re
from pathlib import Path

import numpy as np
import pandas as pd
import polars as pl
import pyarrow as pa
import pytest
import sklearn
from scipy import sparse
from sklearn.base import clone, is_classifier
from sklearn.calibration import CalibratedClassifierCV
from sklearn.exceptions import ConvergenceWarning
from sklearn.metrics import r2_score
from sklearn.model_selection import GridSearchCV, KFold, cross_val_predict
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import MinMaxScaler
from sklearn.utils.estimator_checks import check_estimator

from jointfit import (
    InputError,
    JointClassifier,
    JointRegressor,
    MTFLClassifier,
    MTFLRegressor,
    MTNMFClassifier,
)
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


#: These want a weight to equal repeats of its row to seven digits. Scaling and calibration do not
#: count rows so, and MTNMF's solver stops sooner.
REPEATS = {f"check_sample_weight_equivalence_on_{form}_data" for form in ("dense", "sparse")}
RIDGE = {"method": "pooled", "params": {"ridge": 0.01}}


@pytest.mark.filterwarnings("ignore:invalid value encountered in cast")
@pytest.mark.filterwarnings("ignore::jointfit.JointfitWarning")
@pytest.mark.parametrize(
    ("estimator", "excepted"),
    [
        (MTFLRegressor(0.1), set()),
        (MTFLClassifier(0.1, tol=1e-12), set()),
        (MTNMFClassifier(**FIXED), REPEATS),
        (JointRegressor(**RIDGE, preprocess="none"), set()),
        (JointRegressor(**RIDGE), REPEATS),
        (JointClassifier(**RIDGE), REPEATS),
    ],
    ids=lambda value: " ".join(str(value).split()) if hasattr(value, "fit") else "",
)
def test_scikit_learns_checks(estimator, excepted):
    results = check_estimator(estimator, on_skip=None, on_fail=None)
    unpassed = {own["check_name"]: own["exception"] for own in results if own["status"] != "passed"}
    unpassed.pop("check_array_api_input", None)  # skipped unless SciPy is started for it
    assert unpassed.keys() <= excepted, unpassed
    assert all("not equivalent" in str(error) for error in unpassed.values())


@pytest.mark.parametrize(
    ("estimator", "params"), [(MTFLClassifier, MTFLParams), (MTNMFClassifier, MTNMFParams)]
)
def test_parameters_and_defaults_are_the_methods(estimator, params):
    own = {"random_state": 0, "task_column": None, "n_jobs": None} | (
        {"loss": "logistic"} if params is MTFLParams else {}
    )
    own |= {"unknown_task": "warn"} if estimator is not MTNMFClassifier else {}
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


FIXED_ONES = {
    "mtfl regressor": MTFLRegressor(0.01),
    "mtfl classifier": MTFLClassifier(0.01),
    "mtnmf": MTNMFClassifier(**FIXED),
}
EVERY = FIXED_ONES | {
    "joint regressor": JointRegressor("independent", {"ridge": 0.01}),
    "joint classifier": JointClassifier("independent", {"ridge": 0.01}),
}


def table_for(estimator, rows):
    X, y, task = rows
    frame = pd.DataFrame(X, columns=list("pqrs"), index=np.arange(len(y))[::-1])
    frame.insert(1, "shop", task)
    return frame, np.where(y > 0, "up", "down") if is_classifier(estimator) else y


@pytest.mark.parametrize("routing", [False, True])
@pytest.mark.parametrize("name", EVERY)
def test_with_a_task_column_scikit_learns_tools_need_no_metadata(rows, name, routing):
    estimator = clone(EVERY[name]).set_params(task_column="shop")
    frame, y = table_for(estimator, rows)
    scoring = "roc_auc" if is_classifier(estimator) else "r2"
    with sklearn.config_context(enable_metadata_routing=routing):
        held_out = cross_val_predict(estimator, frame, y, cv=2)
        assert (np.mean(held_out == y) if is_classifier(estimator) else r2_score(y, held_out)) > 0.8
        search = GridSearchCV(estimator, {"random_state": [1]}, scoring=scoring, cv=2).fit(frame, y)
        assert search.best_score_ > 0.9
        assert search.predict(frame).shape == y.shape
        if is_classifier(estimator):
            assert CalibratedClassifierCV(estimator, cv=2).fit(frame, y).score(frame, y) > 0.85


@pytest.mark.parametrize("name", EVERY)
def test_the_task_column_in_every_form_of_rows(rows, name):
    frame, y = table_for(estimator := EVERY[name], rows)
    verb = "predict_proba" if is_classifier(estimator) else "predict"
    bare, coded = (
        frame.drop(columns="shop"),
        frame.assign(shop=pd.factorize(frame.shop, sort=True)[0]),
    )
    expected = getattr(clone(estimator).fit(bare, y, frame.shop), verb)(bare, frame.shop)
    named = (frame, frame.set_index("shop"), pl.from_pandas(frame), pa.Table.from_pandas(frame))
    shuffled = frame.iloc[:, ::-1].assign(extra="ignored")
    unnamed = (frame.to_numpy(), frame.to_numpy().tolist(), sparse.csr_array(coded.to_numpy()))
    for column, forms in (("shop", named), (1, (frame, *unnamed))):
        for X in forms:
            model = clone(estimator).set_params(task_column=column).fit(X, y)
            assert (model.n_features_in_, len(model.tasks_)) == (5, 3)
            others = [shuffled, pl.from_pandas(shuffled), pa.Table.from_pandas(shuffled)]
            for given in (X, *others * hasattr(model, "feature_names_in_")):
                np.testing.assert_allclose(getattr(model, verb)(given), expected, atol=1e-4)
            found = getattr(model, verb)(bare[rows[2] == "b"], 1 if sparse.issparse(X) else "b")
            np.testing.assert_allclose(found, expected[rows[2] == "b"], atol=1e-4)
    model = clone(estimator).set_params(task_column="shop")
    with pytest.raises(InputError, match=r"`task_column`.*'shop'|'shop'.*`task_column`"):
        model.fit(bare, y)
    with pytest.raises(InputError, match=r"no names.*set_output"):
        model.fit(frame.to_numpy(), y)
    with pytest.raises(InputError, match="column 'r'"):
        model.fit(frame, y).predict(frame.drop(columns="r"))


@pytest.mark.parametrize("name", FIXED_ONES)
def test_transform_gives_a_frame_when_asked(rows, name):
    estimator = clone(EVERY[name]).set_params(task_column="shop")
    frame, y = table_for(estimator, rows)
    plain = estimator.fit_transform(frame, y)
    pipeline = make_pipeline(clone(estimator), MinMaxScaler()).set_output(transform="pandas")
    for found in (
        estimator.set_output(transform="pandas").transform(frame),
        pipeline[0].fit_transform(frame, y),
    ):
        names = estimator.get_feature_names_out()
        pd.testing.assert_frame_equal(found, pd.DataFrame(plain, frame.index, names))
    assert list(pipeline.fit_transform(frame, y)) == list(pipeline.get_feature_names_out())
    by_task = estimator.transform({"a": frame.drop(columns="shop")})
    assert by_task["a"].index.equals(frame.index)


@pytest.mark.parametrize("name", FIXED_ONES)
def test_a_weight_counts_as_repeats_of_its_row(rows, name):
    frame, y = table_for(estimator := clone(EVERY[name]).set_params(task_column="shop"), rows)
    weights, verb = np.arange(150) % 4, "predict_proba" if is_classifier(estimator) else "predict"
    again = np.repeat(np.arange(150), weights)
    expected = getattr(estimator.fit(frame.iloc[again], y[again]), verb)(frame)
    found = getattr(estimator.fit(frame, y, sample_weight=weights), verb)(frame)
    np.testing.assert_allclose(found, expected, atol=1e-4)
    assert not np.allclose(getattr(estimator.fit(frame, y), verb)(frame), expected, atol=1e-3)


def test_frames_with_columns_of_their_own_are_matched_by_name(rows):
    frame, y = table_for(estimator := MTNMFClassifier(**FIXED), rows)
    X = {"one": frame[["p", "q"]], "two": frame[["p", "r", "s"]]}
    model = estimator.fit(X, dict.fromkeys(X, y))
    found = model.predict_proba(pl.from_pandas(frame.iloc[:, ::-1]), "two")
    np.testing.assert_allclose(found, model.predict_proba(X)["two"])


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
    with pytest.raises(InputError, match="6 features, and the model needs 9"):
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
    model = MTFLRegressor(1.0, unknown_task="error").fit(X, y, task=task)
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


def test_the_manuals_examples_run(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    page = (Path(__file__).parents[2] / "docs" / "library.md").read_text()
    names = {}
    exec("\n".join(re.findall(r"```python\n(.*?)```", page, re.DOTALL)), names)
    assert names["search"].best_score_ > 0.95
