"""`bayes` against the dense Gaussian model that it stands for."""

import numpy as np
import pytest
from numpy.testing import assert_allclose
from scipy import linalg, optimize, stats
from scipy.special import expit

from jointfit.solvers.hierarchical.evidence import Evidence
from jointfit.training.additions import add_tasks
from tests.support.training import dataset, train

GIVEN = {"preprocess": "none", "report": False}


def drawn(T, n, S, noise, seed=0, binary=False):
    """Tasks from the model itself; S covers the intercept first."""
    rng = np.random.default_rng(seed)
    w0, tasks = rng.normal(size=len(S)) / len(S) ** 0.5, []
    for t in range(T):
        X = rng.normal(size=(n, len(S) - 1))
        f = np.c_[np.ones(n), X] @ rng.multivariate_normal(w0, S)
        y = rng.random(n) < expit(f) if binary else f + noise**0.5 * rng.normal(size=n)
        tasks.append({"name": str(t), "X": X, "y": y.tolist()})
    return tasks


def covariance(tasks, common, S):
    """Of all rows' scores, under the prior."""
    Z = [np.c_[np.ones(len(t["X"])), t["X"]] for t in tasks]
    U = np.vstack(Z)
    shared = (U * np.repeat(common[:2], [1, len(S) - 1])) @ U.T
    return shared + linalg.block_diag(*(z @ S @ z.T for z in Z))


def prior_of(model, width):
    state = model.blend.members[0].fit.state
    L = state["S_factor"]
    L = L if L.ndim == 2 else np.diag(np.repeat(L, [1, width]))
    return state["common_variances"], L @ L.T, float(state["noise"])


@pytest.mark.parametrize(
    ("width", "form"),
    [(3, "full"), (3, "diagonal"), (3, "isotropic"), (20, "full"), (120, "isotropic")],
)
def test_predictions_are_the_posterior_mean(width, form):
    tasks = drawn(12, 7, np.eye(width + 1) / width, 0.4)
    model = train(tasks, "bayes", params={"covariance": form}, **GIVEN)
    common, S, noise = prior_of(model, width)
    K, y = covariance(tasks, common, S), np.concatenate([t["y"] for t in tasks])
    expected = y.mean() + K @ np.linalg.solve(K + noise * np.eye(len(y)), y - y.mean())
    found = np.concatenate([model.predict(t["X"], t["name"]) for t in tasks])
    assert_allclose(found, expected, atol=1e-4)


def test_the_variances_maximise_the_marginal_likelihood(monkeypatch):
    monkeypatch.setattr(Evidence, "tol", 1e-7)
    monkeypatch.setattr(Evidence, "max_rounds", 500)
    tasks = drawn(15, 8, np.diag([1.0, 0.3, 0.3, 0.3]), 0.5)
    model = train(tasks, "bayes", params={"covariance": "isotropic"}, **GIVEN)
    common, S, noise = prior_of(model, 3)
    y = np.concatenate([t["y"] for t in tasks])

    def loss(logs):
        slope, offset, deviation, error = np.exp(logs)
        K = covariance(tasks, [common[0], slope], np.diag([offset, *[deviation] * 3]))
        return -stats.multivariate_normal(cov=K + error * np.eye(len(y))).logpdf(y - y.mean())

    best = optimize.minimize(loss, np.zeros(4), method="BFGS")
    assert_allclose([common[1], S[0, 0], S[1, 1], noise], np.exp(best.x), rtol=0.01)


@pytest.mark.parametrize("binary", [False, True])
def test_it_recovers_the_covariance_of_tiny_tasks(binary):
    truth = np.array([[1.0, 0.6, 0], [0.6, 1.0, 0], [0, 0, 0.1]])
    model = train(drawn(600, 8, truth, 0.5, binary=binary), "bayes", **GIVEN)
    _, S, noise = prior_of(model, 2)
    assert_allclose(S, truth, atol=0.3 if binary else 0.15)
    assert binary or noise == pytest.approx(0.5, abs=0.05)


@pytest.mark.parametrize("method", ["bayes", "independent"])
@pytest.mark.parametrize("loss", ["squared", "poisson", "tweedie", "gamma"])
def test_labels_that_are_constant_within_each_task_are_fitted_exactly(method, loss):
    tasks = [t | {"y": [1.0 + k] * 9} for k, t in enumerate(drawn(4, 9, np.eye(4), 0))]
    params = {"loss": loss} | ({"ridge": 1} if method == "independent" else {})
    model = train(tasks, method, problem="regression", params=params, **GIVEN)
    assert model.info.fit.converged
    assert_allclose(model.predict(tasks[2]["X"], "2"), 3, rtol=1e-3)


def test_a_new_task_gets_its_posterior_under_the_fixed_prior():
    *tasks, new = drawn(20, 6, np.eye(4) / 2, 0.4)
    model = train(tasks, "bayes", **GIVEN)
    _, S, noise = prior_of(model, 3)
    Z, shared = np.c_[np.ones(6), new["X"]], model.predict(new["X"], "?", unknown_task="shared")
    expected = shared + Z @ S @ Z.T @ np.linalg.solve(
        Z @ S @ Z.T + noise * np.eye(6), new["y"] - shared
    )
    assert_allclose(add_tasks(model, dataset([new])).predict(new["X"], "19"), expected, atol=1e-5)


@pytest.mark.parametrize("loss", ["gamma", "tweedie", "poisson", "squared"])
@pytest.mark.parametrize(("n_tasks", "years", "decades"), [(10, 2, 9), (10, 12, 13), (30, 2, 13)])
def test_series_of_very_different_size(loss, n_tasks, years, decades):
    sizes, year = np.logspace(0, decades, n_tasks), np.arange(years)
    levels = np.outer(sizes, 1 + 0.05 * year)
    tasks = [
        {"name": str(t), "X": np.c_[year, y, np.log(y)], "y": y.tolist()}
        for t, y in enumerate(levels)
    ]
    model = train(tasks, "bayes", params={"loss": loss}, report=False)
    fitted = np.array([model.predict(task["X"], task["name"]) for task in tasks])
    # Only under `gamma` does a small series count as much as a large one.
    assert_allclose(fitted, levels, rtol=0.3, atol=0 if loss == "gamma" else 1e-3 * levels.max())
