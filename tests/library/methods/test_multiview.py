"""The multi-task multi-view methods against their objectives, written out term by term."""

from itertools import combinations

import cvxpy as cp
import numpy as np
import pytest
from numpy.testing import assert_allclose
from scipy import sparse

from jointfit.data.tasks import Tasks
from jointfit.methods import METHODS
from jointfit.methods.base import FitContext

VIEWS = (np.array([0, 1, 4]), np.array([2, 3]), np.array([5, 6]))
#: The views of each task. The last view is one task's alone.
HELD = [(0, 1, 2), (0, 1), (0, 1), (0,)]
ROWS, LABELLED = 14, [5, 8, 6, 7]


def problem(n_classes, as_sparse=False):
    rng = np.random.default_rng(0)
    X = rng.gamma(2, size=(len(HELD), ROWS, 7)) * (rng.random((len(HELD), ROWS, 7)) < 0.8)
    X[0, -1], X[1, :, 0] = 0, 0  # An empty row, and an empty column.
    y = np.full((len(HELD), ROWS), np.nan)
    for t, (held, n) in enumerate(zip(HELD, LABELLED, strict=True)):
        X[t][:, np.setdiff1d(range(7), np.concatenate([VIEWS[v] for v in held]))] = 0
        y[t, :n] = np.arange(n) % n_classes if n_classes else X[t, :n].sum(1) + rng.normal(size=n)
    stacked = X.reshape(-1, 7)
    blocks = (sparse.csr_array(stacked) if as_sparse else stacked,)
    offsets = ROWS * np.arange(len(HELD) + 1)
    return (
        X,
        y,
        Tasks(
            tuple("abcd"),
            offsets,
            blocks,
            True,
            y.ravel(),
            n_classes,
            views=dict(zip("xyz", VIEWS, strict=True)),
        ),
    )


def coded(y, n_classes):
    """The labels of the last output, with 0 for none."""
    return np.where(np.isnan(y), 0, np.where(y == n_classes - 1, 1, -1) if n_classes else y)


def fitted(name, tasks, **params):
    return METHODS[name].fit(tasks, METHODS[name].params(**params), FitContext())


def holders(v):
    return [t for t, held in enumerate(HELD) if v in held]


def view_scores(X, y, u, centre):
    """For each task: its views' scores on the labelled rows and on the others, and its labels."""
    for t, n in enumerate(LABELLED):
        rows, labels = X[t] - centre * X[t, :n].mean(0), y[t, :n] - centre * y[t, :n].mean()
        scores = [rows[:, VIEWS[v]] @ u[t, v] for v in HELD[t]]
        yield [f[:n] for f in scores], [f[n:] for f in scores], labels


def weight_variables():
    return {(t, v): cp.Variable(len(VIEWS[v])) for t, held in enumerate(HELD) for v in held}


def disagreement(scores):
    return sum(cp.sum_squares(f - g) for f, g in combinations(scores, 2))


def assert_same_predictions(fit, X, y, u, centre):
    for t, (labelled, unlabelled, _) in enumerate(view_scores(X, y, u, centre)):
        expected = np.concatenate(
            [np.mean([f.value for f in s], 0) for s in (labelled, unlabelled)]
        )
        expected += centre * y[t, : LABELLED[t]].mean()
        assert_allclose(fit.head.scores(X[t], t)[:, -1], expected, atol=2e-3)


CASES = pytest.mark.parametrize(
    ("n_classes", "centre", "as_sparse"), [(2, False, False), (0, True, True), (3, True, False)]
)


@CASES
@pytest.mark.parametrize(("alpha", "beta", "h"), [(2.0, 0.1, 1), (0.3, 0.5, 2)])
def test_csl_mtmv_matches_cvxpy(n_classes, centre, as_sparse, alpha, beta, h):
    (X, y, tasks), u, gamma, eta = (
        problem(n_classes, as_sparse),
        weight_variables(),
        0.4,
        beta / alpha,
    )
    y, objective, constraints = coded(y, n_classes), 0, []
    for labelled, unlabelled, labels in view_scores(X, y, u, centre):
        objective += sum(cp.sum_squares(labels - f) for f in labelled) / len(labels)
        objective += gamma / (ROWS - len(labels)) * disagreement(unlabelled)
    for v, columns in enumerate(VIEWS):
        if len(holders(v)) == 1:
            objective += beta * cp.sum_squares(u[holders(v)[0], v])
            continue
        M, identity = cp.Variable((len(columns), len(columns)), PSD=True), np.eye(len(columns))
        constraints += [M << identity, cp.trace(M) == h]
        fractions = (cp.matrix_frac(u[t, v], eta * identity + M) for t in holders(v))
        objective += alpha * eta * (1 + eta) * sum(fractions)
    optimum = cp.Problem(cp.Minimize(objective), constraints).solve(cp.CLARABEL)

    given = {"alpha": alpha, "ridge": beta, "n_components": h, "view_agreement": gamma}
    fit = fitted("csl_mtmv", tasks, fit_intercept=centre, **given)
    assert fit.diagnostics.converged
    assert_same_predictions(fit, X, y, u, centre)
    if n_classes < 3:
        assert fit.diagnostics.objective == pytest.approx(optimum, rel=1e-6)


@CASES
def test_regmvmt_matches_cvxpy(n_classes, centre, as_sparse):
    (X, y, tasks), u = problem(n_classes, as_sparse), weight_variables()
    y, (ridge, agreement, coupling) = coded(y, n_classes), (0.3, 0.2, 1.5)
    objective = ridge * sum(cp.sum_squares(weights) for weights in u.values())
    for labelled, unlabelled, labels in view_scores(X, y, u, centre):
        objective += cp.sum_squares(labels - sum(labelled) / len(labelled))
        objective += agreement * disagreement(unlabelled)
    for v in range(len(VIEWS)):
        objective += coupling / len(holders(v)) * disagreement([u[t, v] for t in holders(v)])
    optimum = cp.Problem(cp.Minimize(objective)).solve(cp.CLARABEL)

    given = {"ridge": ridge, "view_agreement": agreement, "task_coupling": coupling}
    fit = fitted("regmvmt", tasks, fit_intercept=centre, **given)
    assert_same_predictions(fit, X, y, u, centre)
    if n_classes < 3:
        assert fit.diagnostics.objective == pytest.approx(optimum, rel=1e-6)


@pytest.mark.parametrize(("n_classes", "as_sparse"), [(2, False), (3, True)])
@pytest.mark.parametrize(("mu", "c"), [(0.01, 1.0), (2.0, 0.1)])
def test_item2_matches_a_dense_solution(n_classes, as_sparse, mu, c):
    X, y, tasks = problem(n_classes, as_sparse)
    y, keys = coded(y, n_classes), [(t, v) for t, held in enumerate(HELD) for v in held]
    sizes = [ROWS] * len(HELD) + [len(VIEWS[v]) for _, v in keys]
    pick = np.split(np.eye(sum(sizes)), np.cumsum(sizes)[:-1])
    g, f = pick[: len(HELD)], dict(zip(keys, pick[len(HELD) :], strict=True))
    # The objective is zᵀQz − 2bᵀz plus a constant, for z all of g and f.
    Q, b = mu * sum(G.T @ G for G in g), mu * sum(G.T @ y[t] for t, G in enumerate(g))
    S = {}
    for t, v in keys:
        cells = X[t][:, VIEWS[v]]
        S[t, v] = cells / np.sqrt(np.outer(cells.sum(1), cells.sum(0)) + 1e-300)
        link = g[t].T @ S[t, v] @ f[t, v]
        Q += g[t].T @ g[t] + f[t, v].T @ f[t, v] - link - link.T
    for v in range(len(VIEWS)):
        for t, s in combinations(holders(v), 2):
            Q += c * (f[t, v] - f[s, v]).T @ (f[t, v] - f[s, v])
    z = np.linalg.solve(Q, b)

    head = fitted("item2", tasks, label_weight=mu, task_coupling=c).head
    for t, n in enumerate(LABELLED):
        as_unlabelled = sum(S[t, v] @ f[t, v] @ z for v in HELD[t]) / (len(HELD[t]) + mu)
        assert_allclose(as_unlabelled[n:], (g[t] @ z)[n:], atol=1e-12)
        threshold = np.quantile(as_unlabelled, np.mean(y[t, :n] < 0))
        expected = (as_unlabelled - threshold) / as_unlabelled.std()
        assert_allclose(head.scores(X[t], t)[:, -1], expected, atol=1e-6)
