"""`independent` and `pooled` against scikit-learn and statsmodels."""

import numpy as np
import pytest
import statsmodels.api as sm
from numpy.testing import assert_allclose
from sklearn.linear_model import LogisticRegression, Ridge

from jointfit.losses import Loss
from jointfit.losses.logistic import Logistic
from tests.support.training import related, train

GIVEN = {"params": {"ridge": 0.7}, "preprocess": "none"}


def stacked(tasks):
    return np.vstack([t["X"] for t in tasks]), np.concatenate([t["y"] for t in tasks])


@pytest.mark.parametrize("width", [6, 40, (6, 40, 3)])
def test_independent_is_a_ridge_regression_for_each_task(width):
    tasks = related(width=width)
    model = train(tasks, "independent", **GIVEN)
    for task in tasks:
        expected = Ridge(0.7).fit(task["X"], task["y"]).predict(task["X"] + 1)
        assert_allclose(model.predict(task["X"] + 1, task["name"]), expected, atol=1e-4)


def test_pooled_is_one_ridge_regression():
    tasks = related()
    X, y = stacked(tasks)
    expected = Ridge(0.7).fit(X, y).predict(X)
    assert_allclose(train(tasks, "pooled", **GIVEN).predict(X, "b"), expected, atol=1e-5)


@pytest.mark.parametrize("classes", [2, 4])
@pytest.mark.parametrize("method", ["independent", "pooled"])
def test_classes_get_a_logistic_regression(method, classes, monkeypatch):
    # scikit-learn's intercepts are free, and ours nearly so.
    monkeypatch.setattr(Logistic, "intercept_ridge", Loss.intercept_ridge)
    tasks = related(classes, rows=40)
    model = train(tasks, method, **GIVEN)
    X, y = stacked(tasks if method == "pooled" else tasks[:1])
    peer = LogisticRegression(C=1 / 1.4, tol=1e-12, max_iter=10_000).fit(X, y)
    assert_allclose(model.blend.members[0].fit.head.task_weights(0)[0], peer.coef_.T, atol=1e-3)


@pytest.mark.parametrize("method", ["independent", "pooled"])
def test_counts_get_a_poisson_regression(method):
    tasks, rng = related(rows=40, width=3), np.random.default_rng(0)
    for task in tasks:
        task["y"] = rng.poisson(np.exp(task["X"] @ [0.2, -0.3, 0.1])).astype(float)
    params = {"loss": "poisson", "ridge": 1e-9}
    model = train(tasks, method, problem="regression", params=params, preprocess="none")
    X, y = stacked(tasks if method == "pooled" else tasks[:1])
    peer = sm.GLM(y, sm.add_constant(X), sm.families.Poisson()).fit()
    W, intercept, _ = model.blend.members[0].fit.head.task_weights(0)
    assert_allclose(np.append(intercept, W), peer.params, atol=1e-6)
