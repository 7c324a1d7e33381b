from itertools import pairwise

import cvxpy as cp
import numpy as np
import pytest
from numpy.testing import assert_allclose

from jointfit.errors import InputError
from jointfit.methods.base import FitContext
from jointfit.methods.support import workspace
from jointfit.methods.temporal import Temporal, TemporalParams
from jointfit.penalties.fused import TotalVariation
from jointfit.solvers.convex import working_set
from jointfit.training.additions import add_tasks
from tests.support import convex
from tests.support.training import dataset, related, reloaded, train


def check(tasks, **settings):
    # With three classes t0 lacks one, whose chain has to pass over it.
    order = [name for name in ("t2", "t0", "t3", "t1") if name in tasks.names]
    usual = {"order": order, "lambda_smooth": 0.7, "lambda_group": 0.5, "ridge": 0.1}
    params, (task, label) = TemporalParams(**usual | settings), tasks.columns()
    place = [order.index(tasks.names[t]) for t in task]
    chains = [sorted(np.flatnonzero(label == c), key=place.__getitem__) for c in set(label)]
    size = cp.sum_squares if params.differences == "squared" else cp.norm1

    def penalty(W):
        steps = sum(size(W[:, s] - W[:, t]) for chain in chains for s, t in pairwise(chain))
        return (
            params.lambda_smooth * steps
            + params.lambda_group * convex.feature_norms(W)
            + params.lambda_sparse * cp.sum(cp.abs(W))
            + params.ridge * cp.sum_squares(W)
        )

    convex.assert_optimal(tasks, params, Temporal().fit(tasks, params, FitContext()), penalty)


@pytest.mark.parametrize("kind", convex.KINDS, ids=str)
@pytest.mark.parametrize(
    "settings",
    [
        {},
        {"differences": "absolute", "lambda_sparse": 0.2, "ridge": 0},
        {"differences": "absolute", "lambda_group": 0},
    ],
    ids=["TGL", "cFSGL", "fused"],
)
def test_matches_cvxpy(kind, settings):
    check(convex.random_tasks(**kind), **settings)


def test_working_sets_match_cvxpy(monkeypatch):
    monkeypatch.setattr(working_set, "_FEWEST", 3)
    monkeypatch.setattr(workspace, "WORTHWHILE", 1)
    check(convex.random_tasks(d=30), differences="absolute", lambda_group=10, ridge=0)


@pytest.mark.parametrize("weight", [1e-3, 0.5, 3, 50, 1e6])
def test_the_total_variation_prox_meets_its_optimality_conditions(weight):
    rng = np.random.default_rng(0)
    noise = rng.normal(size=(200, 1, 50))
    V = np.concatenate([noise, noise.cumsum(axis=0), noise.round(), 0 * noise], axis=2)
    W = TotalVariation(np.arange(200), np.full(199, weight)).prox(V, 1.0)
    dual, steps = np.cumsum(W - V, axis=0), np.diff(W, axis=0)
    assert_allclose(dual[-1], 0, atol=1e-9)
    assert np.abs(dual).max() <= weight + 1e-9
    jumps = np.abs(steps) > 1e-12
    assert_allclose(dual[:-1][jumps], weight * np.sign(steps[jumps]), atol=1e-9)


@pytest.mark.parametrize(("differences", "n_classes"), [("squared", 2), ("absolute", 0)])
def test_beats_the_baselines_where_weights_drift_or_jump(differences, n_classes):
    rng = np.random.default_rng(0)
    time = rng.permutation(20)
    share = time / 19 if differences == "squared" else 1.0 * (time > 8)
    W = np.vstack([rng.normal(size=(4, 2)) @ [share, 1 - share], np.zeros((6, 20))])
    order = [f"t{t}" for t in np.argsort(time)]
    settings = {"order": order, "differences": differences}
    model = convex.assert_beats_the_baselines("temporal", W, n_classes, **settings)
    assert model.report.findings["order"] == order


@pytest.mark.parametrize("differences", ["squared", "absolute"])
def test_added_tasks_follow_the_last_one(differences):
    *tasks, d, e = related(0, "abcde", spread=1)
    params = {"order": ["c", "a", "b"], "differences": differences, "lambda_smooth": 1}
    model = reloaded(train(tasks, "temporal", params=params | {"lambda_group": 1, "ridge": 0}))
    X, none = d["X"], {"y": [None] * len(d["y"])}
    assert_allclose(add_tasks(model, dataset([d | none, e])).predict(X, "d"), model.predict(X, "b"))
    larger = add_tasks(model, dataset([d, e | none]))
    assert_allclose(larger.predict(X, "e"), larger.predict(X, "d"))
    replaced = add_tasks(larger, dataset([tasks[1] | none]), replace=True)
    assert_allclose(replaced.predict(X, "b"), (larger.predict(X, "a") + larger.predict(X, "d")) / 2)
    assert train([*tasks, d, e], "temporal", params=larger.info.params).info.tasks == [*"abcde"]


def test_with_no_order_it_says_which_it_took():
    model = train(related(), "temporal", params={"lambda_smooth": 1, "lambda_group": 0, "ridge": 1})
    assert "as they were uploaded: tasks 'a', 'b' and 'c'" in " ".join(model.info.warnings)


@pytest.mark.parametrize(
    ("order", "message"),
    [("abcx", "names task 'x'"), ("ab", "lacks task 'c'"), ("abca", "repeats task 'a'")],
)
def test_an_order_must_have_every_task_once(order, message):
    with pytest.raises(InputError, match=message):
        train(related(), "temporal", params={"order": list(order)})
