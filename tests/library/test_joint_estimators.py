"""`JointRegressor` and `JointClassifier` on a table, and what a notebook shows of them."""

import io
import pickle

import matplotlib
import numpy as np
import pandas as pd
import polars as pl
import pytest
from matplotlib import pyplot
from scipy import sparse
from scipy.special import expit
from sklearn.base import clone
from sklearn.model_selection import GridSearchCV, GroupKFold, cross_val_score
from sklearn.pipeline import make_pipeline

from jointfit import (
    InputError,
    JointClassifier,
    JointfitWarning,
    JointRegressor,
    MTFLRegressor,
    load,
)
from tests.support.keyed import KEYS, fitted, sales, without_pairs

matplotlib.use("agg")

#: Markup, and what Jupyter and matplotlib would take for mathematics.
ODD = "<b>$\\x$"


def shops(n, seed):
    """y is 2x, plus the shop's number, plus 1 on the plan `pro`, plus noise of 0.3."""
    rng = np.random.default_rng(seed)
    rows = pd.DataFrame(
        {"shop": rng.integers(1, 5, n), "x": rng.normal(size=n), ODD: rng.choice(["a", "pro"], n)},
        index=pd.Index([f"M{i}" for i in range(n)], name="member"),
    )
    return rows, 2 * rows.x + rows.shop + (rows[ODD] == "pro") + rng.normal(0, 0.3, n)


(ROWS, Y), (NEW, NEW_Y) = shops(160, 0), shops(600, 1)
QUICK = JointRegressor("pooled", {"ridge": 0.1}, task_column="shop")


@pytest.fixture(scope="module")
def regressor():
    return JointRegressor("bayes", task_column="shop", report=True).fit(ROWS, Y)


@pytest.fixture(scope="module")
def classifier():
    noisy = Y + np.random.default_rng(2).logistic(size=len(Y))
    return JointClassifier("bayes", task_column="shop", report=True).fit(ROWS, noisy > 3)


def test_intervals_hold_new_labels_and_join_back_to_them(regressor):
    found = NEW.assign(y=NEW_Y).join(regressor.predict_frame(NEW, interval=0.8))
    assert found.task.equals(NEW.shop)
    assert found.y.between(found.lower, found.upper).mean() == pytest.approx(0.8, abs=0.1)
    bounds = regressor.predict_interval(NEW, interval=0.8)
    np.testing.assert_array_equal(bounds, found[["lower", "upper"]])


def test_probabilities_and_sets_are_true_to_new_labels(classifier):
    truth, found = expit(NEW_Y - 3), classifier.predict_frame(NEW, interval=0.9)
    assert classifier.model_.info.calibrated
    assert (found.probability_True - truth).abs().mean() < 0.1
    sets = classifier.predict_sets(NEW)
    assert found["set"].tolist() == sets
    held = [
        (True in own) * p + (False in own) * (1 - p) for own, p in zip(sets, truth, strict=True)
    ]
    assert np.mean(held) == pytest.approx(0.9, abs=0.07)


def test_explanations_and_coefficients_find_the_known_effects(regressor, classifier):
    explained = regressor.explain(NEW).to_frame()
    assert list(explained) == ["base", "x", ODD, "task"]
    np.testing.assert_allclose(explained.sum(axis=1), regressor.predict(NEW))
    assert explained.x.cov(NEW.x) / NEW.x.var() == pytest.approx(2, abs=0.1)
    log_odds = classifier.explain(NEW).to_frame().sum(axis=1)
    np.testing.assert_allclose(expit(log_odds), classifier.predict_proba(NEW)[:, 1])
    weights = regressor.coefficients(2).to_frame().set_index("column")
    assert weights.weight["x"] == pytest.approx(2, abs=0.1)
    np.testing.assert_allclose(weights.weight, weights.common + weights.deviation)


def test_a_saved_model_takes_one_task_a_row_and_is_evaluated(regressor):
    regressor.save(file := io.BytesIO())
    model, expected = load(io.BytesIO(file.getvalue())), regressor.predict(NEW)
    bare = NEW.drop(columns="shop")
    for found in (
        model.predict(NEW),
        model.predict(bare, NEW.shop),
        model.predict(pl.from_pandas(bare), NEW.shop.astype(float).tolist()),
        pickle.loads(pickle.dumps(regressor)).predict(NEW.to_dict("records")),
    ):
        np.testing.assert_array_equal(found, expected)
    for scores in model.evaluate(NEW, y=NEW_Y), model.evaluate(bare, y=NEW_Y, task=NEW.shop):
        assert scores.overall["mae"] == pytest.approx((NEW_Y - expected).abs().mean())
        assert scores.to_frame().n.sum() == len(NEW)
    with pytest.raises(InputError, match="labels in `y`"):
        model.evaluate(NEW.to_numpy())


def test_a_report_as_frames(regressor):
    report = regressor.report_
    tasks, overall = report.to_frame(), report.to_frame("overall").set_index("model")
    assert dict(zip(tasks.task, tasks.n, strict=True)) == dict(ROWS.shop.astype(str).value_counts())
    np.testing.assert_allclose(tasks.gain_pooled, tasks.rmse_pooled - tasks.rmse)
    assert overall.rmse["pooled"] == report.pooled.overall["rmse"]
    assert report.to_frame("importance").column.tolist() == ["x", "task", ODD]
    with pytest.raises(InputError, match="no part 'folds'"):
        report.to_frame("folds")


def test_jupyter_shows_tables_in_which_names_stay_text(regressor):
    assert "Held-out scores" in regressor._repr_mimebundle_()["text/html"]
    for shown in regressor.report_._repr_html_(), regressor.coefficients(1)._repr_html_():
        assert "&lt;b&gt;<span>$</span>" in shown
        assert ODD not in shown


def test_a_report_is_plotted(regressor, classifier):
    for estimator, last in (regressor, "Held-out predictions"), (classifier, "Calibration"):
        report = estimator.report_
        scores, _, columns, own = (figure := report.plot()).axes
        figure.draw_without_rendering()
        assert scores.patches[0].get_width() == report.model.overall[report.metric]
        assert ODD in [label.get_text() for label in columns.get_yticklabels()]
        assert own.get_title() == last
        pyplot.close(figure)


@pytest.mark.parametrize("kind", ["boolean", "Int64"])
def test_classes_with_gaps_keep_their_type(kind):
    labels = (Y > 3).astype(kind).mask(ROWS.x > 1)
    found = JointClassifier(**QUICK.get_params()).fit(ROWS, labels).predict(NEW)
    assert found.dtype == labels.dtype.numpy_dtype


def test_columns_of_two_levels():
    rows = pd.concat({"all": ROWS[["x"]]}, axis=1)
    found = (
        clone(QUICK).set_params(task_column=None).fit(rows, Y, ROWS.shop).predict(rows, ROWS.shop)
    )
    np.testing.assert_allclose(found, clone(QUICK).fit(ROWS[["shop", "x"]], Y).predict(ROWS))


def test_the_services_warnings_and_refusals_come_as_pythons():
    with pytest.warns(JointfitWarning, match="`task_column`.*'shop'"):
        clone(QUICK).set_params(task_column=None).fit(ROWS, Y)
    model, unseen = clone(QUICK).fit(ROWS, Y), NEW[:2].assign(shop=9)
    with pytest.warns(JointfitWarning, match="no task '9'"):
        found = model.predict(unseen)
    np.testing.assert_array_equal(model.set_params(unknown_task="shared").predict(unseen), found)
    with pytest.raises(InputError, match=r"no task '9'.*unknown_task"):
        model.set_params(unknown_task="error").predict(unseen)


@pytest.mark.parametrize("estimator", [QUICK, MTFLRegressor(0.1, task_column="shop")])
def test_folds_may_hold_tasks_that_training_lacks(estimator):
    rows, folds = ROWS[["shop", "x"]], GroupKFold(2)
    with pytest.warns(JointfitWarning, match="in common with the known tasks"):
        scores = cross_val_score(estimator, rows, Y, groups=rows.shop, cv=folds)
    assert scores.min() > 0.1


def test_a_search_reaches_one_parameter_at_a_time():
    search = GridSearchCV(make_pipeline(QUICK), {"jointregressor__params__ridge": [1e4, 1]}, cv=2)
    assert search.fit(ROWS, Y).best_estimator_[0].model_.info.params["ridge"] == 1
    assert QUICK.params == {"ridge": 0.1}
    changed = clone(QUICK).set_params(params__n_leaves=2, method="boost", params={"n_trees": 3})
    assert changed.params == {"n_trees": 3, "n_leaves": 2}
    with pytest.raises(ValueError, match="Invalid parameter 'parms'"):
        changed.set_params(parms__ridge=1)


def test_importances_follow_the_columns_of_x(regressor):
    shares = {item.column: item.share for item in regressor.report_.importance}
    expected = [shares[name] for name in ("task", "x", ODD)]
    np.testing.assert_allclose(regressor.feature_importances_, expected, atol=1e-9)
    X = np.c_[np.random.default_rng(0).normal(size=len(Y)), ROWS.shop, ROWS.x]
    for rows in X, sparse.csr_array(X):
        noise, task, x = JointRegressor("bayes", task_column=1).fit(rows, Y).feature_importances_
        assert noise < 0.05 < 0.25 < task < x
    assert not hasattr(JointRegressor(), "feature_importances_")


@pytest.mark.parametrize("as_array", [False, True])
def test_an_update_is_a_fit_to_all_rows(as_array):
    X = ROWS[["shop", "x"]].to_numpy() if as_array else ROWS
    estimator, early = JointRegressor("bayes", task_column=0), (ROWS.shop < 4) & (ROWS.x < 1)
    whole = clone(estimator).fit(X, Y)
    estimator = pickle.loads(pickle.dumps(estimator.fit(X[early], Y[early])))
    estimator.update(X[~early][:1], Y[~early][:1]).update(X, Y)
    np.testing.assert_allclose(estimator.predict(X), whole.predict(X), atol=1e-3)
    assert sorted(estimator.tasks_) == [1, 2, 3, 4]
    with pytest.raises(ValueError, match=r"expecting 2 features|do not say which"):
        estimator.update(X[:, :1] if as_array else X.drop(columns="shop"), Y)


def test_an_update_may_bring_one_class_and_a_new_one():
    labels = np.array(["a", "b", "c"])[np.digitize(Y, [2, 4])]
    estimator = JointClassifier("bayes", task_column="shop").fit(ROWS, labels)
    with pytest.warns(JointfitWarning, match="'highest'"):
        estimator.update(NEW[NEW_Y > 7], ["highest"] * (NEW_Y > 7).sum())
    assert estimator.classes_.tolist() == ["a", "b", "c", "highest"]


def test_several_task_columns_in_any_form():
    train, test = without_pairs(sales(5, 4))
    X, rows, quiet = train.drop(columns="y"), test.drop(columns="y"), {"unknown_task": "shared"}
    expected = fitted(train).predict(test, **quiet)
    named = JointRegressor("bayes", task_column=KEYS, **quiet).fit(X, train.y)
    placed = JointRegressor("bayes", task_column=[0, 1], **quiet).fit(X.to_numpy(), train.y)
    beside = JointRegressor("bayes", **quiet).fit(X.drop(columns=KEYS), train.y, X[KEYS])
    for found in (
        named.predict(rows),
        placed.predict(rows.to_numpy()),
        beside.predict(rows.drop(columns=KEYS), rows[KEYS]),
    ):
        np.testing.assert_allclose(found, expected, atol=1e-9)
    np.testing.assert_allclose(named.feature_importances_, placed.feature_importances_)
    assert named.predict_frame(rows).task.iloc[0] == "/".join(rows[KEYS].iloc[0])
    assert len(named.update(rows, test.y).tasks_) == 20
    paper = MTFLRegressor(1, task_column=KEYS).fit(X, train.y)
    assert paper.score(X, train.y) > 0.8
