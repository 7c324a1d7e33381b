"""What row weights mean to the linear methods."""

from dataclasses import replace

import numpy as np
import pytest
from numpy.testing import assert_allclose, assert_array_equal

from jointfit.methods import METHODS
from jointfit.methods.base import FitContext
from jointfit.methods.support.convex import ConvexMethod
from tests.support.convex import random_tasks

every_method = pytest.mark.parametrize(
    "method", [pytest.param(m, id=n) for n, m in METHODS.items() if isinstance(m, ConvexMethod)]
)


def repeated(tasks):
    """Each row as often as its weight says."""
    times = tasks.weights.astype(int)
    rows, offsets = np.repeat(np.arange(len(times)), times), np.append(0, times.cumsum())
    blocks, y = (tasks.X[rows],), tasks.y[rows]
    return replace(tasks, offsets=offsets[tasks.offsets], blocks=blocks, y=y, weights=None)


def whole_weights(tasks):
    weights = np.random.default_rng(0).integers(4, size=len(tasks.y))
    return replace(tasks, weights=weights.astype(float))


def middle(method, tasks):
    grid = method.candidates(tasks, method.params(tol=1e-9))
    return grid[len(grid) // 2]


@every_method
@pytest.mark.parametrize("n_classes", [0, 2, 3])
def test_whole_weights_are_repeated_rows_and_zero_is_an_absent_one(method, n_classes):
    tasks = whole_weights(random_tasks(n_classes, sizes=(12, 9, 14, 25, 20)))
    tasks.weights[tasks.rows(1)] = 0
    if n_classes == 3:
        tasks.weights[(tasks.row_task == 3) & (tasks.y == 2)] = 0
    old, new, context = tasks.subset(range(4)), tasks.subset([4]), FitContext(names=tasks.names[:4])
    params = middle(method, repeated(old))
    ours, plain = method.fit(old, params, context), method.fit(repeated(old), params, context)
    assert ours.diagnostics.objective == pytest.approx(plain.diagnostics.objective, rel=1e-8)
    if method.extendable:
        ours = method.extend(ours, params, new, context)
        plain = method.extend(plain, params, repeated(new), context)
    assert_array_equal(ours.head.column_class, plain.head.column_class)
    assert_allclose(ours.head.W, plain.head.W, atol=1e-3)
    assert_allclose(ours.head.intercepts, plain.head.intercepts, atol=1e-3)


@every_method
@pytest.mark.parametrize("unit", [1e-6, 1e6])
def test_the_default_search_does_not_depend_on_the_unit_of_the_weights(method, unit):
    tasks = random_tasks(2, weighted=True)
    scaled = replace(tasks, weights=unit * tasks.weights)
    fits = [method.fit(each, middle(method, each), FitContext()) for each in (tasks, scaled)]
    assert fits[1].diagnostics.converged
    assert_allclose(fits[1].head.score_tasks(tasks), fits[0].head.score_tasks(tasks), atol=1e-3)


LOSSES = [(0, "squared"), (0, "gamma"), (2, "logistic"), (3, "logistic"), (3, "squared")]


def weighted_tasks(n_classes, density):
    tasks = whole_weights(random_tasks(n_classes, sizes=(12, 9, 14, 25, 20), density=density))
    return tasks if n_classes else replace(tasks, y=np.exp(tasks.y / 4))


@pytest.mark.parametrize("name", ["independent", "pooled"])
@pytest.mark.parametrize(("n_classes", "loss"), LOSSES)
@pytest.mark.parametrize("density", [1, 0.5])
def test_a_ridge_fit_takes_whole_weights_as_repeated_rows(name, n_classes, loss, density):
    tasks, method = weighted_tasks(n_classes, density), METHODS[name]
    params = method.params(loss=loss, ridge=0.7)
    ours, plain = (method.fit(each, params, FitContext()) for each in (tasks, repeated(tasks)))
    assert_allclose(ours.head.score_tasks(tasks), plain.head.score_tasks(tasks), atol=1e-5)


@pytest.mark.parametrize(("n_classes", "loss"), LOSSES)
def test_bayes_at_given_variances_takes_whole_weights_as_repeated_rows(n_classes, loss):
    tasks, method = weighted_tasks(n_classes, 1), METHODS["bayes"]
    params = method.params(loss=loss)
    fit = method.fit(tasks, params, FitContext())
    ours, plain = (
        method.extend(fit, params, new, FitContext()) for new in (tasks, repeated(tasks))
    )
    assert_allclose(ours.head.W, plain.head.W, atol=1e-6)
    assert_allclose(ours.state["task_errors"], plain.state["task_errors"], atol=1e-6)


@pytest.mark.parametrize("n_classes", [2, 3])
@pytest.mark.parametrize("loss", ["squared", "logistic"])
def test_mtnmf_takes_whole_weights_as_repeated_rows(n_classes, loss):
    tasks, method = weighted_tasks(n_classes, 1), METHODS["mtnmf"]
    tasks.y[::5] = np.nan
    tasks = replace(tasks, blocks=(np.abs(tasks.X),))
    params = method.params(loss=loss, n_components=2, ridge=1, view_agreement=0.5, task_coupling=2)
    ours, plain = (method.fit(each, params, FitContext()) for each in (tasks, repeated(tasks)))
    assert_allclose(ours.head.score_tasks(tasks), plain.head.score_tasks(tasks), atol=1e-3)


@pytest.mark.parametrize("name", ["independent", "pooled", "bayes"])
@pytest.mark.parametrize(("n_classes", "loss"), LOSSES)
def test_the_unit_of_the_weights_does_not_matter_to_a_default_fit(name, n_classes, loss):
    tasks, method, scores = weighted_tasks(n_classes, 1), METHODS[name], []
    for unit in (1e-2, 1e-8):
        scaled = replace(tasks, weights=unit * tasks.weights)
        grid = method.candidates(scaled, method.params(loss=loss))
        scores.append(
            method.fit(scaled, grid[len(grid) // 2], FitContext()).head.score_tasks(tasks)
        )
    assert_allclose(*scores, atol=1e-4)
