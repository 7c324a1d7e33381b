from dataclasses import replace

import cvxpy as cp
import numpy as np
import pytest
from scipy import sparse

from jointfit.errors import InputError
from jointfit.methods.base import FitContext
from jointfit.methods.mtfl import IDENTITY_SHARE, MTFL, MTFLParams
from jointfit.methods.support import workspace
from jointfit.solvers.convex import factors, reduction, working_set
from tests.support.convex import (
    assert_optimal,
    data_term,
    feature_norms,
    planted,
    random_tasks,
    same_output,
    stacked,
)
from tests.support.needs import need_data

PENALTIES = ["trace", "l21"]
#: Classes, and the loss.
LOSSES = [(0, "squared"), (2, "logistic"), (2, "squared"), (4, "logistic"), (4, "squared")]


def fitted(tasks, **params):
    return MTFL().fit(tasks, MTFLParams(**params), FitContext())


def check(tasks, **settings):
    params = MTFLParams(**{"gamma": 0.3} | settings)
    norm = cp.normNuc if params.penalty == "trace" else feature_norms

    def own(V):
        ridge = params.ridge and params.ridge * cp.sum_squares(V)
        return params.gamma * cp.square(norm(V)) + ridge

    def penalty(W):
        if not params.shared_mean:
            return own(W)
        members = same_output(tasks)
        mean = cp.Variable((W.shape[0], len(members)))
        return own(W - mean @ members) + params.gamma_mean * cp.sum_squares(mean)

    assert_optimal(tasks, params, MTFL().fit(tasks, params, FitContext()), penalty)


@pytest.mark.parametrize("penalty", PENALTIES)
@pytest.mark.parametrize(("n_classes", "loss"), LOSSES)
@pytest.mark.parametrize(
    "settings", [{}, {"fit_intercept": False}, {"shared_mean": True, "gamma_mean": 0.5}], ids=str
)
def test_matches_cvxpy(penalty, n_classes, loss, settings):
    check(random_tasks(n_classes), penalty=penalty, loss=loss, **settings)


@pytest.mark.parametrize("penalty", PENALTIES)
@pytest.mark.parametrize("n_classes", [0, 2, 3])
@pytest.mark.parametrize(
    "shape",
    [
        {"sizes": (3, 4, 5), "d": 26},
        {"sizes": (3, 4, 5), "d": 30, "density": 0.12},
        {"sizes": (20, 30, 40), "d": 14, "density": 0.12},
        {"same_rows": True},
        {"same_rows": True, "sizes": (6, 6, 6), "d": 20, "density": 0.15},
        {"sizes": (12,)},
    ],
    ids=["wide", "wide sparse", "tall sparse", "one X", "one sparse X", "one task"],
)
def test_matches_cvxpy_on_every_shape(penalty, n_classes, shape):
    check(random_tasks(n_classes, **shape), penalty=penalty)


@pytest.mark.parametrize(("n_classes", "loss"), LOSSES)
@pytest.mark.parametrize("shape", [{}, {"d": 30, "density": 0.12}, {"same_rows": True}], ids=str)
def test_row_weights_match_cvxpy(n_classes, loss, shape):
    check(random_tasks(n_classes, weighted=True, **shape), loss=loss, intercept_ridge=3)


@pytest.mark.parametrize("penalty", PENALTIES)
@pytest.mark.parametrize(("n_classes", "ridge"), [(0, 2.0), (0, 1e-12), (3, 0.5)])
def test_an_added_ridge_matches_cvxpy(penalty, n_classes, ridge):
    check(random_tasks(n_classes), penalty=penalty, ridge=ridge, shared_mean=True, gamma_mean=1)


@pytest.mark.parametrize("n_classes", [0, 2, 3])
@pytest.mark.parametrize(
    ("sizes", "d"), [((14, 16, 20), 6), ((8, 9, 10), 30)], ids=["tall", "wide"]
)
def test_nearly_free_intercepts(n_classes, sizes, d):
    check(random_tasks(n_classes, sizes=sizes, d=d), intercept_ridge=1e-9)


@pytest.mark.parametrize("n_classes", [0, 2, 3])
@pytest.mark.parametrize("density", [1.0, 0.15])
def test_the_matrix_free_step_matches_cvxpy(n_classes, density, monkeypatch):
    monkeypatch.setattr(factors, "_LONGEST_SIDE", 0)
    monkeypatch.delattr(factors.Factors, "exact")
    check(random_tasks(n_classes, sizes=(20, 30), d=14, density=density))


@pytest.mark.parametrize("n_classes", [0, 2, 3])
@pytest.mark.parametrize("shape", [{}, {"density": 0.1}, {"same_rows": True}], ids=str)
def test_working_sets_reach_the_optimum_on_all_features(n_classes, shape, monkeypatch):
    tasks = random_tasks(n_classes, sizes=(30, 40), d=500, **shape)
    candidates = [MTFLParams(gamma=gamma, penalty="l21") for gamma in (0.1, 3, 1)]
    monkeypatch.setattr(working_set, "_FEWEST", 10)
    monkeypatch.setattr(workspace, "WORTHWHILE", 100)
    fits = list(MTFL().path(tasks, candidates, FitContext()))
    monkeypatch.setattr(workspace, "WORTHWHILE", np.inf)
    for fit, whole in zip(fits, MTFL().path(tasks, candidates, FitContext()), strict=True):
        assert fit.diagnostics.converged
        assert fit.diagnostics.objective == pytest.approx(whole.diagnostics.objective, rel=1e-6)


@pytest.mark.parametrize("n_classes", [0, 2, 3])
def test_tasks_with_no_rows_no_labels_or_one_class(n_classes):
    tasks = random_tasks(n_classes, sizes=(0, 5, 6, 1, 20))
    y = tasks.y.copy()
    y[tasks.rows(1)], y[tasks.rows(2)], y[-3:] = np.nan, 1, np.nan
    check(replace(tasks, y=y), shared_mean=True, gamma_mean=1.0)


def test_a_task_without_labels_gets_the_mean_of_the_others_and_does_not_change_them():
    tasks = random_tasks(sizes=(9, 0, 14))
    head, without = fitted(tasks, gamma=1).head, fitted(tasks.subset([0, 2]), gamma=1).head
    np.testing.assert_allclose(head.W[:, [0, 2]], without.W, atol=1e-4)
    np.testing.assert_allclose(
        [head.W[:, 1], head.W_common[:, 0]], [without.W.mean(1)] * 2, atol=1e-4
    )


@pytest.mark.parametrize(("n_classes", "loss"), LOSSES[1:])
def test_soft_labels(n_classes, loss):
    tasks = random_tasks(n_classes)
    soft = np.random.default_rng(0).random((len(tasks.y), n_classes))
    soft *= tasks.task_classes()[tasks.row_task]
    check(replace(tasks, soft=soft / soft.sum(axis=1, keepdims=True)), loss=loss)


@pytest.mark.parametrize("penalty", PENALTIES)
@pytest.mark.parametrize("n_classes", [0, 2, 3])
def test_the_alternation_agrees_with_the_fast_solver(penalty, n_classes):
    tasks, settings = random_tasks(n_classes), {"gamma": 0.3, "penalty": penalty, "tol": 1e-5}
    fast, slow = fitted(tasks, **settings), fitted(tasks, solver="alternating", **settings)
    assert slow.diagnostics.converged
    assert slow.diagnostics.objective == pytest.approx(fast.diagnostics.objective, rel=1e-5)
    np.testing.assert_allclose(slow.head.W, fast.head.W, atol=0.02)


@pytest.mark.parametrize(
    ("penalty", "gamma", "optimum", "rank"),
    [
        ("trace", 0.1, 1_377_634.142, 16),
        ("trace", 1, 1_482_466.157, 10),
        ("trace", 10, 1_705_243.924, 3),
        ("l21", 1, 1_543_858.68, None),
    ],
)
def test_school_reaches_the_known_optima(penalty, gamma, optimum, rank):
    need_data()
    from benchmarks.data import table

    Xs, ys = zip(*table("school").values(), strict=True)
    fit = fitted(stacked(Xs, ys), gamma=gamma, penalty=penalty, fit_intercept=False)
    W = fit.head.W
    size = np.linalg.norm(W, "nuc") if penalty == "trace" else np.linalg.norm(W, axis=1).sum()
    loss = sum(np.square(y - X @ w).sum() for X, y, w in zip(Xs, ys, W.T, strict=True))
    assert loss + gamma * size**2 == pytest.approx(optimum, rel=1e-6)
    assert rank in (None, fit.space.dim)


def test_merging_the_features_that_one_row_uses_keeps_the_optimum(monkeypatch):
    private = 4000
    tasks, rng = random_tasks(sizes=(100, 150), d=300, density=0.05), np.random.default_rng(0)
    owners = (rng.integers(250, size=private), np.arange(private))
    rare = sparse.csr_array((rng.normal(size=private), owners), (250, private + 3))
    tasks = replace(tasks, blocks=(sparse.hstack([rare, tasks.X], format="csr"),))
    monkeypatch.setattr(reduction, "_MOST_SPAN_ROWS", 0)
    fit = fitted(tasks, gamma=1, tol=1e-9)
    monkeypatch.setattr(workspace, "reduce_features", lambda X, *_: reduction.Reduction(X, np.copy))
    np.testing.assert_allclose(fit.head.W, fitted(tasks, gamma=1, tol=1e-9).head.W, atol=1e-5)


@pytest.mark.parametrize("shape", [{}, {"sizes": (3, 4, 5), "d": 40, "density": 0.1}], ids=str)
def test_D_is_the_papers(shape):
    tasks = random_tasks(**shape)
    fit = fitted(tasks, gamma=1.0)
    U, values, _ = np.linalg.svd(fit.head.W, full_matrices=False)
    D = fit.space.D_vectors * fit.space.D_values @ fit.space.D_vectors.T
    np.testing.assert_allclose(D, U * values @ U.T / values.sum(), atol=1e-8)
    features = fit.space.transform(tasks.X, 0)
    np.testing.assert_allclose(features @ features.T, tasks.X @ D @ tasks.X.T, atol=1e-8)

    fit = fitted(tasks, gamma=1.0, penalty="l21")
    lengths = np.linalg.norm(fit.head.W, axis=1)
    np.testing.assert_allclose(fit.space.D_values, lengths / lengths.sum(), atol=1e-12)
    assert fit.space.dim == np.count_nonzero(lengths)


def test_l21_selects_the_planted_features():
    W = np.zeros((20, 30))
    W[[2, 7, 11]] = np.random.default_rng(0).normal(size=(3, 30))
    fit = fitted(planted(W, rows=10), gamma=0.3, penalty="l21")
    assert np.flatnonzero(fit.space.D_values > 0.01).tolist() == [2, 7, 11]


@pytest.mark.parametrize("n_classes", [0, 2])
def test_a_warm_path_gives_what_single_fits_do(n_classes):
    tasks = random_tasks(n_classes)
    candidates = [
        *MTFL().candidates(tasks, MTFLParams())[::2],
        *MTFL().candidates(tasks, MTFLParams(shared_mean=True))[::4],
        *MTFL().candidates(tasks, MTFLParams(penalty="l21", fit_intercept=False))[::3],
    ]
    for params, fit in zip(candidates, MTFL().path(tasks, candidates, FitContext()), strict=True):
        alone = MTFL().fit(tasks, params, FitContext()).diagnostics
        assert fit.diagnostics.objective == pytest.approx(alone.objective, rel=2e-6)
        assert fit.diagnostics.converged


def test_candidates_follow_the_scale_of_the_features_and_keep_what_is_given():
    tasks = random_tasks(2)
    grid = MTFL().candidates(tasks, MTFLParams())
    scaled = MTFL().candidates(replace(tasks, blocks=(100 * tasks.X,)), MTFLParams())
    assert [p.gamma for p in scaled] == pytest.approx([1e4 * p.gamma for p in grid])
    assert {(p.loss, p.gamma_mean) for p in grid} == {("logistic", None)}
    assert {p.gamma for p in MTFL().candidates(tasks, MTFLParams(gamma=2, shared_mean=True))} == {2}
    assert MTFL().absent(MTFLParams(gamma=2)) == []
    assert MTFL().absent(MTFLParams(gamma=2, shared_mean=True)) == ["gamma_mean"]


def test_what_cannot_work_is_refused_before_the_fit():
    for settings in ({"loss": "logistic"}, {"solver": "alternating", "shared_mean": True}):
        with pytest.raises(InputError, match=next(iter(settings.values()))):
            MTFL().check(MTFLParams(**settings), "regression", ["a"], 3)


def test_a_fit_that_stops_short_says_so():
    fit = fitted(random_tasks(), gamma=0.01, max_iter=2)
    assert (fit.diagnostics.converged, fit.diagnostics.iterations) == (False, 2)
    assert "`max_iter`" in fit.warnings[0]
    fit = fitted(random_tasks(), gamma=1, tol=1e-300)
    assert fit.diagnostics.gap < 1e-12
    assert "`tol`" in fit.warnings[0]


@pytest.mark.parametrize("penalty", PENALTIES)
@pytest.mark.parametrize("as_sparse", [False, True])
def test_data_with_nothing_to_learn(penalty, as_sparse):
    X = np.random.default_rng(0).normal(size=(5, 3))
    for rows, y in ((X, np.full(5, 7.0)), (0 * X, np.arange(5.0, 10))):
        fit = fitted(stacked([rows, -rows], [y, y], as_sparse=as_sparse), gamma=1, penalty=penalty)
        np.testing.assert_allclose(fit.head.scores(rows, 0), 7)
        assert fit.diagnostics.converged
        assert fit.space.D_values.sum() == pytest.approx(1)


@pytest.mark.parametrize(("x_scale", "y_scale"), [(1e-8, 1), (1e8, 1), (1, 1e-9), (1, 1e30)])
def test_units_do_not_matter(x_scale, y_scale):
    tasks = random_tasks()
    scaled = replace(tasks, blocks=(tasks.X * x_scale,), y=(tasks.y + 1e6) * y_scale)
    fit, plain = fitted(scaled, gamma=x_scale**2), fitted(tasks, gamma=1)
    assert fit.diagnostics.converged
    np.testing.assert_allclose(fit.head.W * x_scale / y_scale, plain.head.W, atol=1e-3)


def test_numbers_that_overflow_are_refused():
    tasks = random_tasks()
    for huge in (replace(tasks, blocks=(tasks.X * 1e200,)), replace(tasks, y=tasks.y * 1e200)):
        with pytest.raises(InputError, match="too large"):
            fitted(huge, gamma=1)


@pytest.mark.parametrize(("n_classes", "loss"), LOSSES)
@pytest.mark.parametrize(
    "settings",
    [
        {"fit_intercept": False},
        {"penalty": "l21", "ridge": 1},
        {"shared_mean": True, "gamma_mean": 1, "ridge": 2},
    ],
    ids=str,
)
@pytest.mark.parametrize("density", [1.0, 0.3])
def test_a_new_task_is_the_ridge_fit_under_the_fixed_D(n_classes, loss, settings, density):
    everything = random_tasks(
        n_classes, sizes=(9, 12, 20, 15), density=density, weighted=density < 1
    )
    old, new = everything.subset([1, 2, 3]), everything.subset([0])
    params = MTFLParams(gamma=0.5, loss=loss, **settings)
    before = MTFL().fit(old, params, FitContext())
    after = MTFL().extend(before, params, new, FitContext()).head
    kept = before.head.W.shape[1]
    np.testing.assert_array_equal(after.W[:, :kept], before.head.W)

    root = sparse.csr_array(before.space.root).toarray()
    D = (1 - IDENTITY_SHARE) * root @ root.T + IDENTITY_SHARE * np.eye(6) / 6
    outputs = new.columns()[1] if n_classes > 2 else [0]
    mean = before.head.W_common[:, outputs] * params.shared_mean
    W, b = cp.Variable(mean.shape), cp.Variable(len(outputs))
    # One task's offsets from a free common intercept cost nothing, so this is the loss alone.
    objective = data_term(new, params, W, b)
    objective += cp.sum_squares(b - before.head.intercepts_common[outputs])
    objective += 0.5 * cp.sum_squares(np.linalg.inv(np.linalg.cholesky(D)) @ (W - mean))
    objective += params.ridge * cp.sum_squares(W - mean)
    cp.Problem(cp.Minimize(objective)).solve(solver="CLARABEL", canon_backend="SCIPY")
    np.testing.assert_allclose(after.W[:, kept:], W.value, atol=5e-4)
    np.testing.assert_allclose(after.intercepts[kept:], b.value, atol=5e-4)


@pytest.mark.parametrize("n_classes", [0, 2, 3])
@pytest.mark.parametrize("shared_mean", [False, True])
def test_a_new_task_without_labels_gets_the_common_part(n_classes, shared_mean):
    tasks, params = (
        random_tasks(n_classes),
        MTFLParams(gamma=1, shared_mean=shared_mean, gamma_mean=1),
    )
    new = tasks.subset([3])
    new = replace(new, y=np.full_like(new.y, np.nan))
    head = MTFL().extend(MTFL().fit(tasks, params, FitContext()), params, new, FitContext()).head
    np.testing.assert_allclose(
        head.scores(new.X, 4), new.X @ head.W_common + head.intercepts_common
    )
