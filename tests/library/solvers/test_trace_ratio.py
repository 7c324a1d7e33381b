import cvxpy as cp
import numpy as np
import pytest
from sklearn.discriminant_analysis import LinearDiscriminantAnalysis

from jointfit.solvers.linear import trace_ratio
from jointfit.solvers.linear.trace_ratio import Scatter, maximise_ratio
from tests.support.heterogeneous import own_features, stored

RIDGE = 0.2


def scatter_matrices(X, y):
    apart = [(X[y == c].mean(axis=0) - X.mean(axis=0), np.mean(y == c)) for c in np.unique(y)]
    between = sum(share * np.outer(step, step) for step, share in apart)
    return between, np.cov(X.T, bias=True) + RIDGE * np.eye(X.shape[1])


@pytest.mark.parametrize("as_sparse", [False, True])
def test_the_ratio_is_the_optimum_of_its_semidefinite_form(as_sparse):
    """Over the convex hull of the projectors AAᵀ the ratio is linear-fractional, so an SDP."""
    tasks, size = own_features(0, 3, widths=(5, 14), rows=12), 2
    parts = [(X, tasks.y[tasks.rows(t)].astype(int)) for t, X in enumerate(tasks.blocks)]
    scatters = [Scatter(stored(X, as_sparse), np.eye(3)[y]) for X, y in parts]

    found = maximise_ratio(scatters, RIDGE, size, tol=1e-12, max_iter=100)

    scale, above, below, constraints, reached = cp.Variable(), 0, 0, [], np.zeros(2)
    for (X, y), scatter, directions in zip(parts, scatters, found.directions, strict=True):
        (Sb, St), A = scatter_matrices(X, y), scatter.on_features(directions)
        np.testing.assert_allclose(A.T @ A, np.eye(size), atol=1e-8)
        reached += np.trace(A.T @ Sb @ A), np.trace(A.T @ St @ A)
        M = cp.Variable(Sb.shape, PSD=True)
        constraints += [scale * np.eye(len(Sb)) - M >> 0, cp.trace(M) == size * scale]
        above, below = above + cp.trace(Sb @ M), below + cp.trace(St @ M)
    best = cp.Problem(cp.Maximize(above), [*constraints, below == 1]).solve(cp.CLARABEL)
    assert found.converged
    assert found.ratio == pytest.approx(reached[0] / reached[1])
    assert found.ratio == pytest.approx(best, rel=1e-5)


def test_one_task_of_two_classes_gives_fishers_direction():
    tasks = own_features(0, 2, widths=(6,), rows=40, labelled=40)
    scatter = Scatter(tasks.blocks[0], tasks.class_shares())

    found = maximise_ratio([scatter], 1e-10, 1, tol=1e-12, max_iter=100)

    fisher = LinearDiscriminantAnalysis().fit(tasks.blocks[0], tasks.y).coef_[0]
    ours = scatter.on_features(found.directions[0])[:, 0]
    assert abs(ours @ fisher) / np.linalg.norm(fisher) == pytest.approx(1)


def test_lanczos_keeps_the_same_components_as_the_gram_matrix(monkeypatch):
    tasks = own_features(0, 2, widths=(30,), rows=40, labelled=40)
    monkeypatch.setattr(trace_ratio, "_MOST_COMPONENTS", 8)
    ratios = []
    for largest_gram in (100, 10):
        monkeypatch.setattr(trace_ratio, "_LARGEST_GRAM", largest_gram)
        scatter = Scatter(stored(tasks.blocks[0], True), tasks.class_shares())
        ratios.append(maximise_ratio([scatter], RIDGE, 1, tol=1e-12, max_iter=100).ratio)
    assert ratios[0] == pytest.approx(ratios[1])
