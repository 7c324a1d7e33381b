"""Drift without labels, of the columns and of the predictions."""

import numpy as np
import pandas as pd
import pytest
from scipy import sparse

from jointfit import JointRegressor
from tests.support.tables import shops
from tests.support.training import related, reloaded, train

OVERFIT = {"n_trees": 30, "n_leaves": 30, "min_leaf_rows": 1, "learning_rate": 0.5}


def frame(tasks):
    return pd.concat(pd.DataFrame(task["X"]).assign(task=task["name"]) for task in tasks)


@pytest.mark.parametrize("classes", [0, 2, 4])
def test_predictions_drift_with_their_inputs_and_not_because_the_model_overfits(classes):
    model = reloaded(train(shops(classes=classes), "boost", params=OVERFIT | {"levels": "hidden"}))
    rows = frame(shops(rows=100, seed=1))
    usual, moved = model.drift(rows), model.drift(rows.assign(price=rows.price / 2, visits=0))
    assert usual.n_rows == 1200
    assert not any(drift.drifted for drift in [*usual.drift, usual.predictions])
    assert [drift.column for drift in moved.drift if drift.drifted] == ["visits", "price"]
    assert moved.predictions.drifted


def test_a_model_with_few_distinct_predictions_shows_no_drift_on_its_usual_rows():
    rng = np.random.default_rng(0)
    X = pd.DataFrame({"task": "a", "plan": rng.choice(["free", "pro"], 400)})
    fitted = JointRegressor("pooled").fit(X, (X.plan == "pro") + rng.normal(size=400))
    assert fitted.drift(X).predictions.distance == pytest.approx(0, abs=1e-9)


def test_the_distance_is_half_the_sum_of_the_differences_in_share():
    model = train(shops(), "pooled", params={"ridge": 1})
    rows = frame(shops(seed=1))[:100].assign(region=["north"] * 80 + ["east"] * 15 + [None] * 5)
    (region,) = [drift for drift in model.drift(rows).drift if drift.column == "region"]
    assert region.distance == pytest.approx((0.3 + 0.5 + 0.15 + 0.05) / 2)
    assert region.missing == pytest.approx(0.05)


@pytest.mark.parametrize("form", ["records", "two classes", "classes", "own columns", "sparse"])
def test_rows_answered_one_by_one_count_as_they_do_together(form):
    if form in ("own columns", "sparse"):
        tasks = related(width=[6, 4, 5] if form == "own columns" else 6)
    else:
        tasks = shops(3, classes={"records": 0, "two classes": 2, "classes": 4}[form])
    options = {"feature_space": "per_task"} if form == "own columns" else {}
    model = train(tasks, "independent", params={"ridge": 1}, options=options)
    given = sparse.csr_array if form == "sparse" else list
    whole = [model.drift_meter.count(model.answer(t["X"], t["name"]).scored) for t in tasks]
    backlog = model.drift_meter.backlog()
    for t in tasks:
        for k in range(len(t["y"])):
            backlog.add(model.answer(given(t["X"][k : k + 1]), t["name"]).scored)
    np.testing.assert_array_equal(model.drift_meter.count(backlog.joined()), sum(whole))
    found = model.drift_meter.report(sum(whole))
    assert max(drift.distance for drift in [*found.drift, found.predictions]) < 1e-9
    assert {drift.task for drift in found.drift} == (set("abc") if options else {None})


def test_waiting_rows_without_numbers_are_counted():
    tasks = [task | {"X": [{"region": row["region"]} for row in task["X"]]} for task in shops(1)]
    model, (task,) = train(tasks, "pooled", params={"ridge": 1}), tasks
    backlog = model.drift_meter.backlog()
    for rows in task["X"][:3], task["X"][3:]:
        backlog.add(model.answer(rows, task["name"]).scored)
    found = model.drift_meter.report(model.drift_meter.count(backlog.joined()))
    assert found.n_rows == len(task["y"])
    assert [(drift.column, drift.distance) for drift in found.drift] == [("region", 0)]
