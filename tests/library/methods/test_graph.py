from dataclasses import replace

import cvxpy as cp
import numpy as np
import pytest
from numpy.testing import assert_allclose

from jointfit.errors import InputError
from jointfit.methods.base import FitContext
from jointfit.methods.graph import Graph, GraphParams
from jointfit.methods.support import workspace
from jointfit.penalties import graph
from jointfit.solvers.convex import working_set
from jointfit.training.additions import add_tasks
from tests.support import convex
from tests.support.training import dataset, related, reloaded, train

#: One edge is given twice, and one joins a task to itself.
EDGES = [
    ("t0", "t1", 1.0),
    ("t2", "t0", 0.4),
    ("t1", "t2", 2.0),
    ("t1", "t0", 0.5),
    ("t2", "t2", 9),
]


def given(**settings):
    usual = {"edges": EDGES, "lambda_smooth": 2, "lambda_sparse": 0, "ridge": 0.2}
    return GraphParams(**usual | settings)


def check(tasks, **settings):
    params = given(**settings)

    def penalty(W):
        steps = convex.differences(tasks, W, params.edges)
        smooth = sum(weight * cp.sum_squares(step) for weight, step in steps)
        shrinkage = params.lambda_sparse * cp.sum(cp.abs(W)) + params.ridge * cp.sum_squares(W)
        return params.lambda_smooth * smooth + shrinkage

    convex.assert_optimal(tasks, params, Graph().fit(tasks, params, FitContext()), penalty)


@pytest.mark.parametrize("kind", convex.KINDS, ids=str)
@pytest.mark.parametrize(
    "settings",
    [{}, {"lambda_sparse": 0.4}, {"lambda_sparse": 0.4, "ridge": 0}],
    ids=str,
)
def test_matches_cvxpy(kind, settings):
    check(convex.random_tasks(**kind), **settings)


@pytest.mark.parametrize(
    "settings",
    [
        {"edges": [], "lambda_sparse": 0.4, "ridge": 0},
        {"lambda_smooth": 1e6, "ridge": 1e-9},
        {"lambda_smooth": 1e3, "lambda_sparse": 0.4},
    ],
    ids=["the lasso", "nearly pooled", "nearly a pooled lasso"],
)
def test_matches_cvxpy_at_the_extremes(settings):
    check(convex.random_tasks(), **settings)


def test_the_sparse_factors_of_a_large_graph_match_cvxpy(monkeypatch):
    monkeypatch.setattr(graph, "_MOST_DENSE", 0)
    check(convex.random_tasks(3))


def test_working_sets_match_cvxpy(monkeypatch):
    monkeypatch.setattr(working_set, "_FEWEST", 3)
    monkeypatch.setattr(workspace, "WORTHWHILE", 1)
    check(convex.random_tasks(d=30), lambda_sparse=8)


def test_with_no_edges_only_the_lasso_is_searched():
    grid = Graph().candidates(convex.random_tasks(), GraphParams())
    assert {(each.lambda_smooth, each.ridge) for each in grid} == {(0, 0)}
    assert Graph().absent(GraphParams(lambda_sparse=1)) == []


@pytest.mark.parametrize("n_classes", [0, 2])
def test_beats_the_baselines_where_weights_vary_round_a_ring(n_classes):
    angles = np.linspace(0, 2 * np.pi, 24, endpoint=False)
    W = np.random.default_rng(0).normal(size=(8, 2)) @ [np.cos(angles), np.sin(angles)]
    ring = [[f"t{t}", f"t{(t + 1) % 24}"] for t in range(24)]
    convex.assert_beats_the_baselines("graph", W, n_classes, edges=ring)


@pytest.mark.parametrize("n_classes", [0, 3])
def test_a_task_without_labels_is_the_mean_of_its_neighbours(n_classes):
    tasks = convex.random_tasks(n_classes, sizes=(9, 30, 0, 30, 0, 0), seed=1)
    edges = [("t1", "t2", 1), ("t2", "t4", 1), ("t4", "t3", 2)]
    head = Graph().fit(tasks, given(edges=edges), FitContext()).head
    X = tasks.matrix(0)
    assert_allclose(head.scores(X, 2), 0.6 * head.scores(X, 1) + 0.4 * head.scores(X, 3))
    assert_allclose(head.scores(X, 5), X @ head.W_common + head.intercepts_common)


def test_a_replaced_task_is_the_optimum_beside_its_fixed_neighbours():
    tasks, params = convex.random_tasks(), given(fit_intercept=False)
    before = Graph().fit(tasks, params, FitContext())
    new = replace(convex.random_tasks(seed=1).subset([2]), names=("t2",))
    after = Graph().extend(before, params, new, FitContext(names=tasks.names)).head
    pull = 2 * (0.4 * before.head.W[:, 0] + 2 * before.head.W[:, 1])
    system = new.X.T @ new.X + (2 * 2.4 + 0.2) * np.eye(6)
    assert_allclose(after.W[:, -1], np.linalg.solve(system, new.X.T @ new.y + pull))


def test_edges_go_by_name_through_a_stored_model():
    tasks = related(0, ["7", "Zürich", "c"], spread=2)
    params = {"edges": [[7, "Zürich"]], "lambda_smooth": 1e4, "lambda_sparse": 0, "ridge": 0.1}
    model = reloaded(train(tasks, "graph", params=params, report=True))
    assert model.report.findings == {"unlinked_tasks": ["c"]}
    X, bare = tasks[0]["X"], tasks[0] | {"y": [None] * len(tasks[0]["y"])}
    replaced = add_tasks(model, dataset([bare]), replace=True)
    assert_allclose(replaced.predict(X, "7"), model.predict(X, "Zürich"))


@pytest.mark.parametrize(
    ("params", "message"),
    [
        ({"edges": [["a", "bb"]]}, "task 'bb'.*Did you mean 'b'"),
        ({"edges": [["a", "b", -1]]}, "-1 between 'a' and 'b' is negative"),
        ({"edges": [["a", "b", "heavy"]]}, "`edges.0.2`.*valid number"),
        ({"edges": ["a", "b"]}, r"an edge is \[task, task\]"),
        ({"ridge": 0, "lambda_sparse": 0}, "positive `ridge` or `lambda_sparse`"),
    ],
)
def test_what_cannot_work_is_refused(params, message):
    with pytest.raises(InputError, match=message):
        train(related(), "graph", params=params)
