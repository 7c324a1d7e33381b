import cvxpy as cp
import numpy as np
import pytest

from jointfit.methods.base import FitContext
from jointfit.methods.dirty import Dirty
from jointfit.methods.support import workspace
from tests.support.convex import KINDS, assert_two_part_optimal, planted, random_tasks


@pytest.mark.parametrize("kind", KINDS, ids=str)
def test_matches_cvxpy(kind):
    norms = (lambda P: cp.sum(cp.max(cp.abs(P), axis=1))), (lambda Q: cp.sum(cp.abs(Q)))
    assert_two_part_optimal(Dirty(), random_tasks(**kind), (1.0, 0.6), *norms)


def test_working_sets_reach_the_optimum_on_all_features(monkeypatch):
    tasks, params = random_tasks(d=600), Dirty.params(lambda_shared=250, lambda_task=160)
    fit = Dirty().fit(tasks, params, FitContext()).diagnostics
    monkeypatch.setattr(workspace, "WORTHWHILE", np.inf)
    whole = Dirty().fit(tasks, params, FitContext()).diagnostics
    assert fit.converged
    assert fit.objective == pytest.approx(whole.objective, rel=1e-6)


def test_finds_the_planted_supports():
    W = np.zeros((30, 8))
    W[[3, 4]] = np.random.default_rng(0).choice([-1, 1], (2, 8)) * [[1], [2]]
    W[10, 1] = W[20, 5] = W[21, 5] = 1
    W[20, 5] = 3
    params = Dirty.params(lambda_shared=30, lambda_task=10)
    assert Dirty().fit(planted(W, rows=60), params, FitContext()).findings == {
        "shared_features": [4, 3],
        "private_features": {"t1": [10], "t5": [20, 21]},
    }
