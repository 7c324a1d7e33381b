"""`JointRegressor` and `JointClassifier` on a table, and what a notebook shows of them."""

import io
import pickle

import matplotlib
import numpy as np
import pandas as pd
import polars as pl
import pytest
from matplotlib import pyplot
from scipy.special import expit
from sklearn.base import clone

from jointfit import InputError, JointClassifier, JointfitWarning, JointRegressor, load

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
    with pytest.raises(InputError, match=r"no task '9'.*unknown_task"):
        model.predict(unseen)
    assert model.set_params(unknown_task="shared").predict(unseen).shape == (2,)
