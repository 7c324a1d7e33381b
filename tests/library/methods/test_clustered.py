import cvxpy as cp
import numpy as np
import pytest
from numpy.testing import assert_allclose

from jointfit.errors import InputError
from jointfit.methods.base import FitContext
from jointfit.methods.clustered import Clustered, ClusteredParams
from tests.support import convex


def fitted(tasks, **settings):
    params = ClusteredParams(**{"n_clusters": 2, "lambda_cluster": 4, "ridge": 0.3} | settings)
    return params, Clustered().fit(tasks, params, FitContext())


def check(tasks, **settings):
    params, fit = fitted(tasks, **settings)
    weights = params.lambda_cluster, params.ridge, params.n_clusters

    def penalty(W):
        each = [convex.cluster_term(W[:, own > 0], *weights) for own in convex.same_output(tasks)]
        return sum(term for term, _ in each), [rule for _, rules in each for rule in rules]

    convex.assert_optimal(tasks, params, fit, penalty)


@pytest.mark.parametrize("kind", [*convex.KINDS[:3], convex.KINDS[3] | {"d": 14}], ids=str)
def test_matches_cvxpy(kind):
    check(convex.random_tasks(**kind))


@pytest.mark.parametrize("n_clusters", [1, 4, 6])
def test_matches_cvxpy_with_more_tasks_than_features(n_clusters):
    check(convex.random_tasks(sizes=(5,) * 6, d=3), n_clusters=n_clusters)


@pytest.mark.parametrize(("k", "n_classes"), [(2, 0), (4, 0), (3, 2)])
def test_beats_the_baselines_and_finds_the_planted_clusters_and_their_number(k, n_classes):
    rng = np.random.default_rng(0)
    centres = 3 * np.linalg.qr(rng.normal(size=(8, k)))[0]
    W = centres[:, np.arange(24) % k] + 0.05 * rng.normal(size=(8, 24))
    model = convex.assert_beats_the_baselines("clustered", W, n_classes)
    planted = [[f"t{t}" for t in range(first, 24, k)] for first in range(k)]
    assert model.report.findings["clusters"] == planted


def test_clusters_of_many_classes_leave_out_a_task_without_labels():
    rng = np.random.default_rng(0)
    centres = rng.normal(size=(2, 5, 3))
    Xs = [rng.normal(size=(n, 5)) for n in (50, 45, 0, 40, 60, 55)]
    ys = [(X @ centres[t % 2])[:, : 3 - (t == 4)].argmax(axis=1) for t, X in enumerate(Xs)]
    fit = fitted(convex.stacked(Xs, ys, 3))[1]
    assert fit.findings["clusters"] == [["t0", "t4"], ["t1", "t3", "t5"]]


def test_a_new_task_is_the_ridge_fit_under_convex_asos_fixed_M():
    tasks = convex.random_tasks(sizes=(9, 12, 20, 15, 4))
    params, before = fitted(tasks.subset(range(4)), fit_intercept=False)
    term, rules = convex.cluster_term(cp.Constant(before.head.W.T), 4, 0.3, 2)
    cp.Problem(cp.Minimize(term), rules).solve(solver="CLARABEL")
    eta, new = 0.3 / 4, tasks.subset([4])
    prior = 4 * eta * (1 + eta) * np.linalg.inv(eta * np.eye(6) + term.variables()[0].value)
    added = Clustered().extend(before, params, new, FitContext()).head.W[:, -1]
    assert_allclose(added, np.linalg.solve(new.X.T @ new.X + prior, new.X.T @ new.y), atol=1e-3)


def test_more_clusters_than_tasks_are_refused():
    with pytest.raises(InputError, match="`n_clusters` is 3"):
        Clustered().check(ClusteredParams(n_clusters=3), "regression", ["a", "b"], 5)
