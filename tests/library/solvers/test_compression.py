from dataclasses import replace

import numpy as np
import pytest
from numpy.testing import assert_allclose

from jointfit.methods.base import FitContext
from jointfit.methods.mtfl import MTFL, MTFLParams
from jointfit.methods.support import workspace
from tests.support.convex import random_tasks


def tall(n_classes=0, weighted=False):
    """Uncentred, with a column that others add up to, a column of zeros, and tiny tasks."""
    tasks = random_tasks(n_classes, sizes=(300, 0, 2, 500), weighted=weighted)
    X = tasks.X + 2
    return replace(tasks, blocks=(np.column_stack([X, X[:, :2].sum(axis=1), 0 * X[:, 0]]),))


def with_and_without(tasks, params, monkeypatch):
    assert MTFL().workspace(tasks, params, rotatable=True).problem.data.X.shape[0] < 50
    fit = MTFL().fit(tasks, params, FitContext())
    monkeypatch.setattr(workspace, "compress_rows", lambda *_: None)
    return fit, MTFL().fit(tasks, params, FitContext())


@pytest.mark.parametrize(("n_classes", "weighted"), [(0, False), (0, True), (3, True)])
@pytest.mark.parametrize("settings", [{}, {"fit_intercept": False}, {"penalty": "l21"}], ids=str)
def test_compressed_rows_give_the_same_fit(n_classes, weighted, settings, monkeypatch):
    params = MTFLParams(gamma=1, loss="squared", tol=1e-8, **settings)
    fit, plain = with_and_without(tall(n_classes, weighted), params, monkeypatch)
    assert fit.diagnostics.objective == pytest.approx(plain.diagnostics.objective, rel=1e-8)
    assert_allclose(fit.head.W, plain.head.W, atol=1e-4)
    assert_allclose(fit.head.intercepts, plain.head.intercepts, atol=1e-4)
    assert_allclose(fit.space.D_values, plain.space.D_values, atol=1e-4)


def test_only_a_rotatable_penalty_loses_the_dependent_columns():
    widths = [MTFL().workspace(tall(), MTFLParams(), r).problem.shape[2] for r in (True, False)]
    assert widths == [6, 8]


def test_the_rows_themselves_decide_where_their_products_have_too_few_digits(monkeypatch):
    tasks = tall()
    exact = replace(tasks, y=1e3 * tasks.X[:, 0] + 1e-4 * tasks.y)
    fit, plain = with_and_without(exact, MTFLParams(gamma=1e-9), monkeypatch)
    assert fit.diagnostics == plain.diagnostics
