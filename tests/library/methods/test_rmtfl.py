from functools import partial

import numpy as np
import pytest

from jointfit.methods.base import FitContext
from jointfit.methods.rmtfl import RMTFL
from jointfit.selection.search import tune
from tests.support import convex


@pytest.mark.parametrize("kind", convex.KINDS, ids=str)
def test_matches_cvxpy(kind):
    tasks = convex.random_tasks(**kind)
    norms = convex.feature_norms, partial(convex.task_norms, tasks)
    convex.assert_two_part_optimal(RMTFL(), tasks, (0.8, 1.0), *norms)


def test_finds_the_planted_outliers_and_features():
    rng, W = np.random.default_rng(0), np.zeros((30, 20))
    W[:4] = rng.normal(size=(4, 20))
    W[:, [6, 13]] = rng.normal(size=(30, 2))
    tasks = convex.planted(W, rows=60)
    found = (
        RMTFL().fit(tasks, RMTFL.params(lambda_shared=30, lambda_task=40), FitContext()).findings
    )
    assert sorted(found["outlier_tasks"]) == ["t13", "t6"]
    assert sorted(found["shared_features"]) == [0, 1, 2, 3]

    searched = (
        RMTFL()
        .fit(tasks, tune(RMTFL(), convex.as_given(tasks), RMTFL.params()), FitContext())
        .findings
    )
    assert sorted(searched["outlier_tasks"][:2]) == ["t13", "t6"]
