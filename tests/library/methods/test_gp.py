import numpy as np
import pytest
from numpy.testing import assert_allclose
from scipy import sparse
from scipy.optimize import approx_fprime
from scipy.special import expit, softmax
from scipy.stats import multivariate_normal
from sklearn.gaussian_process import GaussianProcessRegressor
from sklearn.gaussian_process.kernels import ConstantKernel, DotProduct, Matern, WhiteKernel

from jointfit.data.tasks import UNSEEN, Tasks
from jointfit.methods import gp
from jointfit.methods.base import FitContext
from jointfit.methods.gp import GP, GPParams
from jointfit.solvers.gaussian_process.inputs import Points
from jointfit.solvers.gaussian_process.kernel import Kernel, evidence_gradient
from tests.support.training import assert_adds_up, exported, train

#: For two numbers and a category of many levels.
KERNEL = Kernel(0.4, 0.2, 0.9, 0.3, 0.25, *map(np.array, ([1.3, 0.6], [0.1, 0.05], [0.15])))


def literal_kernel(k, a, task_a, b, task_b):
    """The formula of docs/methods/gp.md, between two sets of `Points`."""
    r = np.linalg.norm((a.compressed[:, None] - b.compressed) * k.scales, axis=2)
    same = task_a[:, None] == task_b
    K = (k.shared + k.task_curve * same) * (1 + k.smoothness * r) * np.exp(-r)
    K += k.task_level * same + (a.plain * k.slopes) @ b.plain.T + 1
    for variance, left, right in zip(k.factors, a.levels.T, b.levels.T, strict=True):
        K += variance * ((left[:, None] == right) & (right >= 0))
    return K


def rows(n, rng):
    return np.c_[rng.normal(size=(n, 2)), rng.integers(0, 15, n)]


def tasks_of(sizes, rng, n_classes=0, **more):
    X, task = rows(sum(sizes), rng), np.repeat(np.arange(len(sizes)), sizes)
    y = np.sin(2 * X[:, 0]) + X[:, 1] * (task % 2) + 0.3 * rng.normal(size=len(X))
    if n_classes:
        y = 1.0 * (y.argsort().argsort() * n_classes // len(y))
    names, offsets = tuple(map(str, range(len(sizes)))), np.cumsum([0, *sizes])
    return Tasks(names, offsets, (X,), True, y, n_classes, categorical=(slice(2, 3),), **more)


def fitted(monkeypatch, tasks, kernel=KERNEL, **params):
    monkeypatch.setattr(gp, "learn_kernel", lambda *_: kernel)
    return GP().fit(tasks, GPParams(amplitude=1, **params), FitContext())


def kernels(head, tasks, X, task):
    """Among the training rows, and from the rows X to those."""
    known = head.inputs.points(tasks.X), tasks.row_task
    return [literal_kernel(KERNEL, *a, *known) for a in (known, (head.inputs.points(X), task))]


def test_a_small_table_gets_the_posterior_mean_of_the_dense_formula(monkeypatch):
    rng = np.random.default_rng(0)
    tasks = tasks_of([1, 0, 7, 7, 90], rng, weights=rng.uniform(0.2, 5, 105))
    tasks.X[3] = tasks.X[2]
    head = fitted(monkeypatch, tasks).head
    X, task = rows(60, rng), rng.integers(UNSEEN, 5, 60)
    X[::9, 2] = np.nan
    K, cross = kernels(head, tasks, X, task)
    mean = np.average(tasks.y, weights=tasks.weights)
    noise = np.diag(KERNEL.noise * tasks.weights.mean() / tasks.weights)
    expected = mean + cross @ np.linalg.solve(K + noise, tasks.y - mean)
    assert_allclose(head.score_rows(X, task)[:, 0], expected, atol=1e-6)


@pytest.mark.parametrize("n_classes", [2, 3])
def test_classes_get_the_mode_of_the_posterior(monkeypatch, n_classes):
    """There the scores are the kernel times the log-likelihood's gradient (GPML, eq. 3.17)."""
    tasks = tasks_of([20, 30, 40], np.random.default_rng(0), n_classes)
    fit = fitted(monkeypatch, tasks)
    scores, shares = fit.head.score_tasks(tasks), fit.loss.targets(tasks)
    gradient = shares - (expit(scores) if n_classes == 2 else softmax(scores, axis=1))
    K = kernels(fit.head, tasks, tasks.X, tasks.row_task)[0] / fit.state["precision"]
    assert_allclose(scores, fit.loss.constant(shares) + K @ gradient, atol=0.02)


def test_an_added_task_gets_its_posterior_given_the_shared_function(monkeypatch):
    rng = np.random.default_rng(0)
    fit, new, X = fitted(monkeypatch, tasks_of([30, 30], rng)), tasks_of([0, 12], rng), rows(9, rng)
    head = GP().extend(fit, GPParams(), new, FitContext()).head
    in_task, outside = (kernels(head, new, Z, np.full(len(Z), t))[1] for Z, t in [(X, 1), (X, 9)])
    among, apart = kernels(head, new, new.X, np.full(12, 9))
    left = new.y - head.score_rows(new.X, UNSEEN)[:, 0]
    added = (in_task - outside) @ np.linalg.solve(among - apart + KERNEL.noise * np.eye(12), left)
    assert_allclose((head.score_rows(X, 3) - head.score_rows(X, UNSEEN))[:, 0], added, atol=1e-6)
    assert_allclose(head.score_rows(X, 2), head.score_rows(X, UNSEEN))


@pytest.mark.parametrize(("smoothness", "nu"), [(0.0, 0.5), (1.0, 1.5)])
def test_one_task_is_scikit_learns_process(monkeypatch, smoothness, nu):
    rng = np.random.default_rng(0)
    X, new = rng.normal(size=(2, 80, 2))
    y = np.sin(2 * X[:, 0]) + X[:, 1] + 0.1 * rng.normal(size=80)
    ours = Kernel(smoothness, 0.2, 0.9, 0.3, 0.25, KERNEL.scales, np.zeros(2), np.empty(0))
    head = fitted(monkeypatch, Tasks(("a",), np.array([0, 80]), (X,), True, y), ours).head
    curve = ConstantKernel(0.9 + 0.3) * Matern(np.sqrt(2 * nu) / KERNEL.scales, nu=nu)
    theirs = GaussianProcessRegressor(curve + ConstantKernel(1.25), alpha=0.2, optimizer=None)
    theirs.fit(head.inputs.points(X).compressed, y - y.mean())
    expected = y.mean() + theirs.predict(head.inputs.points(new).compressed)
    assert_allclose(head.score_rows(new, 0)[:, 0], expected, atol=1e-6)


@pytest.mark.filterwarnings("ignore::sklearn.exceptions.ConvergenceWarning")
def test_its_learned_kernel_predicts_as_well_as_scikit_learns():
    rng = np.random.default_rng(0)
    X, new = rng.uniform(-2, 2, size=(2, 150, 4))
    y, truth = (np.sin(2 * Z[:, 0]) * Z[:, 1] + Z[:, 2] for Z in (X, new))
    y = y + 0.1 * rng.normal(size=150)
    kernel = ConstantKernel() * Matern(np.ones(4), nu=1.5) + DotProduct() + WhiteKernel(0.1)
    theirs = GaussianProcessRegressor(kernel, normalize_y=True).fit(X, y).predict(new)
    tasks = [{"name": "a", "X": X, "y": y}]
    ours = train(tasks, "gp", params={"n_steps": 150}, report=False).predict(new, "a")
    assert np.std(ours - truth) < 1.25 * np.std(theirs - truth) < 0.25


def test_the_gradient_is_that_of_the_dense_marginal_likelihood():
    rng = np.random.default_rng(0)
    X, task, weights = rng.normal(size=(30, 2)), rng.integers(0, 4, 30), rng.uniform(0.5, 2, 30)
    X[1] = X[0]
    points, labels = (
        Points(np.arcsinh(X), X, rng.integers(-1, 5, (30, 1))),
        rng.normal(size=(30, 2)),
    )

    def minus_log_likelihood(logs):
        kernel = Kernel.of(logs, 2)
        K = literal_kernel(kernel, points, task, points, task) + np.diag(kernel.noise / weights)
        return -multivariate_normal(cov=K).logpdf(labels.T).sum()

    logs = rng.normal(-1, 0.5, 10)
    found = evidence_gradient(Kernel.of(logs, 2), points, task, labels, weights)
    assert_allclose(found, approx_fprime(logs, minus_log_likelihood, 1e-6), rtol=1e-3, atol=1e-3)


def test_more_inducing_rows_come_closer_to_the_exact_process(monkeypatch):
    rng = np.random.default_rng(0)
    tasks, X, task = tasks_of([5] * 40 + [500], rng), rows(300, rng), rng.integers(UNSEEN, 41, 300)
    exact, more, few = (fitted(monkeypatch, tasks, n_inducing=m).head for m in (700, 300, 30))
    assert len(more.shared.centres) == 300
    close, far = (np.std(h.score_rows(X, task) - exact.score_rows(X, task)) for h in (more, few))
    assert close < min(far / 2, 0.1 * tasks.y.std())


@pytest.mark.parametrize("n_tasks", [2, 100])
def test_the_stored_size_does_not_grow_with_the_rows(n_tasks):
    rng, sizes = np.random.default_rng(0), []
    for n in (2000, 8000):
        X = rng.normal(size=(n_tasks, n // n_tasks, 3))
        tasks = [{"name": f"t{t}", "X": Z, "y": np.sin(3 * Z[:, 0])} for t, Z in enumerate(X)]
        model = train(tasks, "gp", params={"n_inducing": 64, "n_steps": 5}, report=False)
        sizes.append(len(exported(model)))
    assert sizes[1] < 1.1 * sizes[0]


def test_explanations_recover_the_parts_of_an_additive_truth():
    rng = np.random.default_rng(0)
    X = rng.normal(size=(2, 150, 3))
    tasks = [
        {"name": name, "X": Z, "y": np.sin(2 * Z[:, 0]) + Z[:, 1] ** 2 + 3 * t}
        for t, (name, Z) in enumerate(zip("ab", X, strict=True))
    ]
    model, new = train(tasks, "gp", report=False), rng.uniform(-1.5, 1.5, (50, 3))
    first, second = (assert_adds_up(model, new, name).contributions for name in "ab")
    truth = np.c_[np.sin(2 * new[:, 0]), new[:, 1] ** 2, np.zeros(50)]
    assert (np.std(first[:, :3] - truth, axis=0) < 0.1).all()
    assert_allclose(second[:, 3] - first[:, 3], 3, atol=0.2)


@pytest.mark.parametrize("n", [40, 600])
@pytest.mark.parametrize("awkward", ["constant", "wild", "gaps", "repeats", "same label", "tiny"])
def test_awkward_rows_give_finite_scores_that_fit(awkward, n):
    rng = np.random.default_rng(0)
    tasks = tasks_of([1, n // 2, n // 2], rng)
    X, y = tasks.X, tasks.y
    match awkward:
        case "constant":
            X[:] = 1
        case "wild":
            X[5, 1] = 1e120
        case "gaps":
            X[rng.random(X.shape) < 0.3] = np.nan
        case "repeats":
            X[:], y[:] = X[np.arange(len(y)) % 5], y[np.arange(len(y)) % 5]
        case "same label":
            y[:] = 7
        case "tiny":
            y *= 1e-30
    fit = GP().fit(tasks, GPParams(amplitude=1, n_inducing=64, n_steps=20), FitContext())
    assert fit.diagnostics.converged
    assert np.std(fit.head.score_tasks(tasks)[:, 0] - y) <= y.std()
    assert np.isfinite(fit.head.score_rows(np.array([[1e150, np.nan, 99]]), 1)).all()


def test_of_many_sparse_columns_it_takes_those_that_tell_and_says_so():
    rng = np.random.default_rng(0)
    X = sparse.random_array((300, 3000), density=0.005, format="lil", rng=rng)
    X[:, 2500] = signal = rng.normal(size=(300, 1))
    tasks = Tasks(("a",), np.array([0, 300]), (X.tocsr(),), True, signal[:, 0])
    fit = GP().fit(tasks, GPParams(amplitude=1, n_steps=5), FitContext())
    assert 2500 in fit.head.inputs.columns
    assert "400 of 3,000 features" in fit.warnings[0]
