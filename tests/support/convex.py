"""Small random tasks, and the convex methods' objectives written out in CVXPY."""

from dataclasses import replace

import cvxpy as cp
import numpy as np
from scipy import sparse

from jointfit.data.tasks import Tasks
from jointfit.features.encoder import Encoding
from jointfit.methods.base import FitContext
from jointfit.selection.training_data import TrainingData
from jointfit.transforms.base import TransformContext
from tests.support.training import dataset, train


def stacked(Xs, ys, n_classes=0, as_sparse=False):
    X = np.vstack(Xs)
    offsets = np.cumsum([0, *map(len, ys)])
    names = tuple(f"t{t}" for t in range(len(ys)))
    block = sparse.csr_array(X) if as_sparse else X
    return Tasks(names, offsets, (block,), True, np.concatenate(ys).astype(float), n_classes)


def planted(W, rows, noise=0.1, n_classes=0, seed=0):
    """Gaussian rows for each column of W (features, tasks); two classes are the scores' signs."""
    rng = np.random.default_rng(seed)
    Xs = [rng.normal(size=(rows, len(W))) for _ in W.T]
    ys = [X @ w + noise * rng.normal(size=rows) for X, w in zip(Xs, W.T, strict=True)]
    return stacked(Xs, [y > 0 for y in ys] if n_classes else ys, n_classes)


def random_tasks(
    n_classes=0, sizes=(4, 9, 14, 25), d=6, density=1.0, same_rows=False, weighted=False, seed=0
):
    """Related tasks with intercepts. With many classes, the first task lacks the last class."""
    rng = np.random.default_rng(seed)
    basis = rng.normal(size=(d, 2))
    Xs = [rng.normal(size=(n, d)) * (rng.random((n, d)) < density) for n in sizes]
    Xs = [Xs[-1]] * len(sizes) if same_rows else Xs
    ys = []
    for t, X in enumerate(Xs):
        shape = (len(X), max(n_classes, 1))
        scores = X @ basis @ rng.normal(size=(2, shape[1])) + rng.normal(size=shape)
        if not n_classes:
            ys.append(scores[:, 0] + 3 + rng.normal())
        else:
            ys.append(scores[:, : max(n_classes - (t == 0), 2)].argmax(axis=1))
    tasks = stacked(Xs, ys, n_classes, as_sparse=density < 1)
    return replace(tasks, weights=rng.lognormal(size=len(tasks.y))) if weighted else tasks


def data_term(tasks, params, W, intercepts):
    """The loss, and the offsets' penalty, for a W and intercepts laid out as in an export."""
    column_task, column_class = tasks.columns()
    total = 0
    for t in range(len(tasks)):
        own, rows = np.flatnonzero(column_task == t), tasks.rows(t)
        labels = tasks.class_shares()[rows] if tasks.n_classes else tasks.y[rows, None]
        known = labels.sum(axis=1) > 0 if tasks.n_classes else tasks.is_labelled[rows]
        weights = np.ones(len(known)) if tasks.weights is None else tasks.weights[rows]
        if not known.any():
            continue
        X, labels, weights = tasks.matrix(t)[known], labels[known], weights[known]
        scores = X @ W[:, own]
        if params.fit_intercept:
            scores += np.ones((len(labels), 1)) @ intercepts[own][None, :]
        labels = labels[:, column_class[own]]
        if params.loss == "squared" or not tasks.n_classes:
            errors = scores - (2 * labels - 1 if tasks.n_classes else labels)
            total += cp.sum_squares(cp.multiply(weights[:, None] ** 0.5, errors))
        else:
            many = tasks.n_outputs > 1
            total += weights @ (
                cp.log_sum_exp(scores, axis=1) if many else cp.logistic(scores[:, 0])
            )
            total -= cp.sum(cp.multiply(weights[:, None] * labels, scores))
    if params.fit_intercept:
        members = same_output(tasks)
        offsets = intercepts - cp.Variable(len(members)) @ members
        total += (params.intercept_ridge or 1) * cp.sum_squares(offsets)
    return total


def same_output(tasks):
    """(outputs, columns) ones where a column of W scores that output."""
    column_class = tasks.columns()[1]
    return (np.unique(column_class)[:, None] == column_class).astype(float)


def task_norms(tasks, W):
    column_task = tasks.columns()[0]
    return sum(cp.norm(W[:, column_task == t], "fro") for t in range(len(tasks)))


def feature_norms(W):
    return cp.sum(cp.norm(W, 2, axis=1))


def assert_optimal(tasks, params, fit, penalty):
    """The fit reports CVXPY's optimum, and the weights in its head reach it.

    `penalty(W)` is a CVXPY expression, which may bring variables of its own, or a pair of that
    and their constraints.
    """

    def least(W, intercepts):
        term, constraints = own if isinstance(own := penalty(W), tuple) else (own, [])
        problem = cp.Problem(
            cp.Minimize(data_term(tasks, params, W, intercepts) + term), constraints
        )
        return problem.solve(solver="CLARABEL", canon_backend="SCIPY")

    head, report = fit.head, fit.diagnostics
    optimum = least(cp.Variable(head.W.shape), cp.Variable(len(head.intercepts)))
    reached = least(cp.Constant(head.W), cp.Constant(head.intercepts))
    assert report.converged, report
    np.testing.assert_allclose([report.objective, reached], optimum, rtol=1.2e-6)
    assert report.objective * (1 - report.gap) <= optimum * (1 + 2e-7), "the bound is no bound"


def assert_two_part_optimal(method, tasks, weights, shared_norm, task_norm):
    """For loss(P + Q) + λ₁·shared_norm(P) + λ₂·task_norm(Q)."""
    params = method.params(lambda_shared=weights[0], lambda_task=weights[1])

    def penalty(W):
        P = cp.Variable(W.shape)
        return weights[0] * shared_norm(P) + weights[1] * task_norm(W - P)

    fit = method.fit(tasks, params, FitContext())
    assert_optimal(tasks, params, fit, penalty)
    return fit


#: Regression, two classes, three classes, and wide sparse rows; two of them with row weights.
KINDS = [
    {},
    {"n_classes": 2, "weighted": True},
    {"n_classes": 3},
    {"sizes": (5, 6, 7), "d": 24, "density": 0.15, "weighted": True},
]


def differences(tasks, W, edges):
    """For each of the (task, task, weight) `edges`, its weight and wₛ − wₜ in each shared class."""
    column = {(tasks.names[t], c): i for i, (t, c) in enumerate(zip(*tasks.columns(), strict=True))}
    return [
        (weight, W[:, i] - W[:, column[t, c]])
        for s, t, weight in edges
        for (name, c), i in column.items()
        if name == s and (t, c) in column
    ]


def cluster_term(W, weight, ridge, k):
    """λη(1 + η) tr(W(ηI + M)⁻¹Wᵀ), with M as a variable, and the constraints on M."""
    n, eta = W.shape[1], ridge / weight
    M = cp.Variable((n, n), PSD=True)
    term = weight * eta * (1 + eta) * cp.matrix_frac(W.T, eta * np.eye(n) + M)
    return term, [M << np.eye(n), cp.trace(M) == min(k, n)]


def assert_beats_the_baselines(method, W, n_classes=0, **params):
    """On new rows of tasks with the weights W, when all three are searched. Returns the model."""
    few, many = (
        planted(W, 30 if n_classes else 10, 0.5, n_classes),
        planted(W, 100, 0.5, n_classes, 1),
    )
    uploads = [
        [
            {"name": name, "X": each.matrix(t), "y": each.y[each.rows(t)].tolist()}
            for t, name in enumerate(each.names)
        ]
        for each in (few, many)
    ]
    folded = [task | {"fold": [i % 3 for i in range(len(task["y"]))]} for task in uploads[0]]
    model = train(folded, method, params=params, report=True)
    metric = "log_loss" if n_classes else "rmse"
    ours, *others = (
        each.evaluate(dataset(uploads[1])).overall[metric]
        for each in (model, train(folded, "independent"), train(folded, "pooled"))
    )
    assert ours < 0.9 * min(others), (ours, others)
    return model


def as_given(tasks):
    """For a search on tasks that need no encoding."""
    context = TransformContext(as_given=True, label_scale="shared")
    return TrainingData(lambda _: (None, tasks), context, Encoding())
