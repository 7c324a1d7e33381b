"""`bayes`'s crossed effects, links and standard errors, against one dense model of all weights."""

from dataclasses import replace

import numpy as np
import pytest
from numpy.testing import assert_allclose
from scipy import linalg, sparse

from jointfit.heads import sparse_linear
from jointfit.methods.base import FitContext
from jointfit.methods.bayes import Bayes, BayesParams
from jointfit.solvers.hierarchical import standard_errors
from jointfit.solvers.hierarchical.effects import CROSSED, INTERCEPT, LINEAR, ArrangedRows, Roles
from jointfit.solvers.hierarchical.evidence import Evidence
from jointfit.solvers.hierarchical.mode import Mode
from jointfit.solvers.hierarchical.sample import on_fewer_columns
from jointfit.targets.losses import loss_named
from jointfit.targets.losses.data_fit import DataFit
from tests.support.convex import random_tasks
from tests.support.glm import FAMILIES, amounts, glm
from tests.support.training import reloaded, train

#: The first three are solved by their rows, and the others by their columns.
SIZES = (1, 2, 2, 8, 15, 30, 40, 60)
#: With none; few enough to be eliminated exactly; and left to conjugate gradients.
LEVELS = [0, 15, 60]


def with_category(tasks, n_levels, deviation=0.0, as_sparse=False):
    rng, d = np.random.default_rng(3), tasks.X.shape[1]
    level = rng.integers(n_levels, size=len(tasks.y))
    X = np.c_[tasks.X, np.eye(n_levels)[level]]
    origin = np.zeros(X.shape[1]) if as_sparse else -X.mean(axis=0)
    return replace(
        tasks,
        blocks=(sparse.csr_array(X) if as_sparse else X + origin,),
        origin=origin,
        y=tasks.y + deviation * rng.normal(size=n_levels)[level],
        categorical=(slice(d, d + n_levels),),
    )


def drawn(loss, n_levels, as_sparse=False):
    if loss in FAMILIES:
        tasks = amounts(loss, SIZES, spread=0.5)
    else:
        tasks = random_tasks(2 if loss == "logistic" else 0, SIZES, d=3, weighted=True)
    if not n_levels:
        return tasks
    return with_category(tasks, n_levels, 1.0 * (loss == "squared"), as_sparse)


def dense_posterior(tasks, fit, loss):
    """The mode and covariance of all weights, by Fisher scoring on statsmodels' likelihood.

    The weights are the common ones, then each task's deviation in the intercept and three slopes.
    """
    X = tasks.X.toarray() if sparse.issparse(tasks.X) else tasks.X
    U, state = np.c_[np.ones(len(X)), X], fit.state
    design = np.c_[U, linalg.block_diag(*(U[tasks.rows(t), :4] for t in range(len(tasks))))]
    groups = [INTERCEPT, *[LINEAR] * 3, *[CROSSED] * (U.shape[1] - 4)]
    S = state["S_factor"] @ state["S_factor"].T
    prior = linalg.block_diag(np.diag(state["common_variances"][groups]), *[S] * len(tasks))
    precision, model, noise = np.linalg.inv(prior), glm(tasks, loss, design), float(state["noise"])
    weights = mean = np.eye(len(prior))[0] * DataFit.of(fit.loss, tasks).constant()
    for step in range(60):
        curvature = precision - model.hessian(weights, noise, observed=step > 50)
        pull = model.score(weights, noise) - precision @ (weights - mean)
        weights = weights + np.linalg.solve(curvature, pull) / (1 + (step < 10))
    return design, weights, np.linalg.inv(curvature)


@pytest.mark.parametrize("loss", ["squared", "logistic", *FAMILIES])
@pytest.mark.parametrize(("n_levels", "as_sparse"), [*((n, False) for n in LEVELS), (60, True)])
def test_weights_and_standard_errors_are_the_dense_posteriors(loss, n_levels, as_sparse):
    tasks = drawn(loss, n_levels, as_sparse)
    fit = Bayes().fit(tasks, BayesParams(loss=loss), FitContext())
    design, weights, covariance = dense_posterior(tasks, fit, loss)
    assert_allclose(fit.head.score_tasks(tasks)[:, 0], design @ weights, atol=1e-4)
    p = 4 + n_levels
    common = np.eye(p, len(weights))
    common[0, 1:p] = tasks.origin if n_levels else 0
    for t in range(len(tasks)):
        own = common.copy()
        own[:, p + 4 * t : p + 4 * t + 4] = common[:, :4]
        for found, F in zip(Bayes().standard_errors(fit, t), (own, common), strict=True):
            assert_allclose(found[:, 0], np.sqrt(np.diag(F @ covariance @ F.T)), rtol=1e-3)


def test_probes_estimate_the_standard_errors_of_many_levels(monkeypatch):
    tasks = drawn("squared", 60)
    exact = Bayes().standard_errors(Bayes().fit(tasks, BayesParams(), FitContext()), 5)[0]
    monkeypatch.setattr(standard_errors, "_EXACT_CELLS", 0)
    probed = Bayes().standard_errors(Bayes().fit(tasks, BayesParams(), FitContext()), 5)[0]
    assert 0 < np.abs(probed / exact - 1).mean() < 0.1


@pytest.mark.parametrize("n_levels", [30, 400])
@pytest.mark.parametrize("deviation", [0, 1])
def test_it_learns_how_much_a_categorys_levels_differ(n_levels, deviation):
    tasks = with_category(random_tasks(sizes=[40] * 50, d=3), n_levels, deviation, as_sparse=True)
    state = Bayes().fit(tasks, BayesParams(), FitContext()).state
    assert state["common_variances"][CROSSED] ** 0.5 == pytest.approx(deviation, abs=0.2)
    assert state["noise"] == pytest.approx(1, abs=0.1)


@pytest.mark.parametrize("loss", FAMILIES)
def test_a_log_link_recovers_the_tasks_spread_and_the_common_weights(loss):
    tasks = replace(amounts(loss, [12] * 300, spread=0.5), weights=None)
    fit = Bayes().fit(tasks, BayesParams(loss=loss), FitContext())
    assert fit.state["S_factor"][0, 0] == pytest.approx(0.5, abs=0.08)
    assert_allclose(fit.head.W_common[:, 0], [0.2, -0.3, 0.1], atol=0.05)


@pytest.mark.parametrize("density", [1, 0.5])
def test_very_wide_rows_have_the_same_posterior_on_fewer_columns(density):
    tasks = random_tasks(d=800, density=density)
    rows = ArrangedRows(tasks, Roles.of(tasks), DataFit.of(loss_named(None, 0), tasks))
    fewer, variances = on_fewer_columns(rows), Evidence(rows, 0.03, 0).variances
    assert len(fewer.A_group) == 2 * len(rows.U) < 800
    assert_allclose(*(Mode(each, variances, 1e-14).scores for each in (fewer, rows)), atol=1e-6)


def test_a_sparse_head_answers_as_a_dense_one(monkeypatch):
    tasks, params, heads = drawn("squared", 60), BayesParams(), []
    for always_dense in (np.inf, 0):
        monkeypatch.setattr(sparse_linear, "ALWAYS_DENSE", always_dense)
        fit = Bayes().fit(tasks.subset(range(6)), params, FitContext())
        heads.append(Bayes().extend(fit, params, tasks.subset([6]), FitContext()).head)
    assert [head.kind for head in heads] == ["linear", "sparse_linear"]
    task = np.resize([-1, 6, 0, 3], len(tasks.y))
    assert_allclose(heads[1].score_rows(tasks.X, task), heads[0].score_rows(tasks.X, task))
    assert_allclose(heads[1].weights(6), heads[0].weights(6))


def test_coefficients_lie_within_their_standard_errors_in_the_users_units():
    rng, scale = np.random.default_rng(0), np.array([100, 0.01])
    truth = [2, 1, -1] + rng.normal(size=(150, 3)) * [1, 0.5, 0.3]
    Xs = rng.normal(3, 1, (150, 12, 2))
    ys = truth[:, :1] + np.einsum("tij,tj->ti", Xs, truth[:, 1:]) + rng.normal(size=(150, 12))
    tasks = [{"name": str(t), "X": Xs[t] * scale, "y": ys[t].tolist()} for t in range(150)]
    model, misses = reloaded(train(tasks, "bayes", report=False)), []
    for t, own in enumerate(truth / [1, *scale]):
        (found,) = model.coefficients(str(t)).outputs
        values, errors = (
            [w.intercept, *w.weights.values()] for w in (found, found.standard_errors)
        )
        misses.append((own - values) / errors)
    assert_allclose(np.std(misses, axis=0), 1, atol=0.2)
