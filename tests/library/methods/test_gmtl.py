import cvxpy as cp
import numpy as np
import pytest

from jointfit.errors import InputError
from jointfit.methods.base import FitContext
from jointfit.methods.gmtl import GMTL, GMTLParams
from jointfit.selection.search import tune
from jointfit.solvers.convex import grouping
from tests.support.convex import KINDS, as_given, assert_optimal, planted, random_tasks


@pytest.mark.parametrize("kind", KINDS, ids=str)
def test_matches_cvxpy_for_the_groups_that_it_reports(kind):
    tasks, params = random_tasks(**kind), GMTLParams(gamma=0.3, n_groups=2)
    fit = GMTL().fit(tasks, params, FitContext())
    column_name = np.array(tasks.names)[tasks.columns()[0]]
    groups = [np.isin(column_name, names) for names in fit.findings["groups"]]
    assert len(groups) == 2
    assert_optimal(
        tasks, params, fit, lambda W: 0.3 * sum(cp.square(cp.normNuc(W[:, g])) for g in groups)
    )


def test_finds_the_planted_groups_and_their_number():
    rng = np.random.default_rng(0)
    group = np.arange(30) % 3
    W = np.column_stack(
        [basis @ rng.normal(size=2) for basis in rng.normal(size=(3, 20, 2))[group]]
    )
    tasks = planted(W / np.linalg.norm(W, axis=0), rows=18, noise=0.05)
    params = tune(GMTL(), as_given(tasks), GMTLParams(gamma=0.01))
    groups = GMTL().fit(tasks, params, FitContext()).findings["groups"]
    assert groups == [list(tasks.names[g::3]) for g in range(3)]


def test_the_cost_of_a_move_is_that_of_the_singular_values():
    W, group = np.random.default_rng(0).normal(size=(9, 1, 5)), np.arange(9) % 3
    W /= np.linalg.norm(W)

    def cost(group):
        return sum(np.linalg.norm(W[group == g, 0], "nuc") ** 2 for g in range(3))

    expected = [cost(np.where(np.arange(9) == t, (group + 1) % 3, group)) for t in range(9)]
    changes = grouping._changes(W, group)[np.arange(9), (group + 1) % 3]
    np.testing.assert_allclose(changes + cost(group), expected, atol=1e-3)


def test_more_groups_than_tasks_are_refused():
    with pytest.raises(InputError, match="`n_groups` is 3, but there are only 2"):
        GMTL().check(GMTLParams(n_groups=3), "regression", ["a", "b"], 5)
