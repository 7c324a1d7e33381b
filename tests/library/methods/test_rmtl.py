from functools import partial

import cvxpy as cp
import numpy as np
import pytest

from jointfit.methods.base import FitContext
from jointfit.methods.rmtl import RMTL
from tests.support import convex


@pytest.mark.parametrize("kind", convex.KINDS, ids=str)
def test_matches_cvxpy(kind):
    tasks = convex.random_tasks(**kind)
    norms = cp.normNuc, partial(convex.task_norms, tasks)
    convex.assert_two_part_optimal(RMTL(), tasks, (1.0, 0.85), *norms)


def test_finds_the_planted_outliers_and_rank():
    rng = np.random.default_rng(0)
    W = rng.normal(size=(20, 2)) @ rng.choice([-1, 1], size=(2, 30))
    W[:, [6, 13]] = rng.normal(size=(20, 2))
    params = RMTL.params(lambda_shared=40, lambda_task=22)
    found = RMTL().fit(convex.planted(W, rows=60), params, FitContext()).findings
    assert (sorted(found["outlier_tasks"]), found["shared_rank"]) == (["t13", "t6"], 2)
