"""`independent` and `pooled` against scikit-learn and statsmodels."""

import numpy as np
import pytest
from numpy.testing import assert_allclose
from sklearn.linear_model import LogisticRegression, Ridge

from jointfit.heads import sparse_linear
from jointfit.methods import METHODS
from jointfit.methods.base import FitContext
from jointfit.methods.support.ridge import RidgeParams
from jointfit.targets.losses import Loss, loss_named
from jointfit.targets.losses.data_fit import DataFit
from jointfit.targets.losses.logistic import Logistic
from tests.support.convex import random_tasks
from tests.support.glm import FAMILIES, amounts, glm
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


@pytest.mark.parametrize("loss", FAMILIES)
@pytest.mark.parametrize("method", ["independent", "pooled"])
def test_a_log_link_is_a_glm_with_weights_and_an_exposure(method, loss):
    tasks = amounts(loss, sizes=(60, 40, 50))
    fit = METHODS[method].fit(tasks, RidgeParams(loss=loss, ridge=1e-9), FitContext())
    peer = glm(tasks if method == "pooled" else tasks.subset([0]), loss).fit(tol=1e-13)
    W, intercept, _ = fit.head.task_weights(0)
    assert_allclose(np.append(intercept, W), peer.params, atol=1e-6)


@pytest.mark.parametrize("loss", FAMILIES)
def test_a_log_links_loss_is_half_the_deviance(loss):
    tasks = amounts(loss, sizes=(50,))
    peer = glm(tasks, loss).fit()
    scores = peer.params[0] + tasks.X @ peer.params[1:, None]
    assert 2 * DataFit.of(loss_named(loss, 0), tasks).value(scores) == pytest.approx(peer.deviance)


@pytest.mark.parametrize("n_classes", [0, 2, 3])
def test_a_sparse_head_answers_as_a_dense_one(n_classes, monkeypatch):
    tasks, params = random_tasks(n_classes, d=200, density=0.01), RidgeParams(ridge=0.3)
    heads = []
    for always_dense in (np.inf, 0):
        monkeypatch.setattr(sparse_linear, "ALWAYS_DENSE", always_dense)
        fit = METHODS["independent"].fit(tasks.subset(range(3)), params, FitContext())
        fit = METHODS["independent"].extend(fit, params, tasks.subset([3]), FitContext())
        heads.append(fit.head.take_tasks(np.array([3, 0, 2, 1])))
    assert [head.kind for head in heads] == ["linear", "sparse_linear"]
    assert_allclose(heads[1].score_tasks(tasks), heads[0].score_tasks(tasks))
    assert_allclose(heads[1].scores(tasks.X, 1), heads[0].scores(tasks.X, 1))
