import cvxpy as cp
import numpy as np
import pytest

from jointfit.solvers.linear import svm
from jointfit.solvers.linear.svm import SVM
from tests.support.heterogeneous import stored


def optimum(X, y, c):
    w, b = cp.Variable(X.shape[1]), cp.Variable()
    loss = c @ cp.square(cp.pos(1 - cp.multiply(y, X @ w + b)))
    return cp.Problem(cp.Minimize(cp.sum_squares(w) / 2 + loss)).solve(cp.CLARABEL), w.value


@pytest.mark.parametrize("as_sparse", [False, True])
@pytest.mark.parametrize(
    ("most_features", "most_rows"), [(100, 100), (0, 100), (0, 0)], ids=["features", "rows", "cg"]
)
def test_each_newton_step_reaches_cvxpys_optimum(monkeypatch, most_features, most_rows, as_sparse):
    monkeypatch.setattr(svm, "_MOST_FEATURES", most_features)
    monkeypatch.setattr(svm, "_MOST_ROWS", most_rows)
    rng = np.random.default_rng(0)
    X = rng.random((50, 12))
    y = np.sign(X[:, 0] - X[:, 1] + 0.2 * rng.normal(size=50))
    c = rng.choice([0, 0.5, 20], 50)

    fit = SVM(stored(X, as_sparse)).solve(y, c)

    value, w = optimum(X, y, c)
    assert fit.converged
    assert fit.objective == pytest.approx(value, rel=1e-6)
    np.testing.assert_allclose(fit.w, w, atol=1e-3)


def test_transduction_moves_the_boundary_into_the_gap_between_clusters():
    rng = np.random.default_rng(0)
    truth = np.resize([1.0, -1.0], 120)
    X = rng.normal(size=(120, 20))
    X[:, 0] = 1.5 * truth + 0.1 * X[:, 0]
    y = np.where(np.arange(120) < 6, truth, 0)

    alone, fit = (SVM(X).transduce(y, 0.1, weight, rounds=100) for weight in (0, 1))

    assert np.mean(np.sign(alone.scores) == truth) < 0.95
    assert np.array_equal(np.sign(fit.scores), truth)
    assert fit.objective == pytest.approx(optimum(X, truth, np.full(120, 0.1))[0], rel=1e-6)


def test_unlabelled_rows_keep_the_labelled_share_of_positives():
    X = np.append([3, -3, -3.5, -4], np.linspace(-1, 1, 40))[:, None]
    fit = SVM(X).transduce(np.array([1, -1, -1, -1, *[0] * 40], float), 100, 1, rounds=100)
    assert (fit.scores[4:] > 0).sum() == pytest.approx(10, abs=3)
