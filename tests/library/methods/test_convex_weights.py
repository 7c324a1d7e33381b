"""What row weights mean to every convex method."""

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


def middle(method, tasks):
    grid = method.candidates(tasks, method.params(tol=1e-9))
    return grid[len(grid) // 2]


@every_method
@pytest.mark.parametrize("n_classes", [0, 2, 3])
def test_whole_weights_are_repeated_rows_and_zero_is_an_absent_one(method, n_classes):
    tasks = random_tasks(n_classes, sizes=(12, 9, 14, 25, 20))
    weights = np.random.default_rng(0).integers(4, size=len(tasks.y)).astype(float)
    weights[tasks.rows(1)] = 0
    if n_classes == 3:
        weights[(tasks.row_task == 3) & (tasks.y == 2)] = 0
    tasks = replace(tasks, weights=weights)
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
