"""Decisions between two classes: what mistakes cost, and the threshold that follows."""

import numpy as np
import pytest
from sklearn.metrics import confusion_matrix

from jointfit import InputError, JointClassifier
from jointfit.training.updates import update
from tests.support.training import dataset, related, reloaded, train

COSTS = {"false_negative": 8, "false_positive": 2}
RIDGE = {"method": "pooled", "params": {"ridge": 30}}
TASKS = related(2, rows=40, spread=1)


@pytest.mark.parametrize("positive", ["class 0", "class 1"])
def test_costs_set_the_threshold_and_are_counted(positive):
    model = reloaded(train(TASKS, costs=COSTS, positive_class=positive, report=True, **RIDGE))
    assert model.info.threshold == pytest.approx(0.2)
    assert f"cost {model.report.model.overall['cost']:.4g} a row" in model.report.summary

    new = related(2, rows=40, spread=1, seed=1)
    truth = np.concatenate([task["y"] for task in new]) == positive
    said = np.concatenate([model.predict(task["X"], task["name"]) for task in new]) == positive
    (_, false_alarms), (misses, _) = confusion_matrix(truth, said)
    assert false_alarms > misses > 0
    cost = model.evaluate(dataset(new)).overall["cost"]
    assert cost == pytest.approx((8 * misses + 2 * false_alarms) / len(truth))
    updated = update(model, [dataset(TASKS)], dataset(new)).model
    assert (updated.info.costs, updated.info.threshold) == (model.info.costs, model.info.threshold)


def test_a_search_can_minimise_the_cost_and_only_like_prices_are_compared():
    search = {"method": "pooled", "params": {"ridge": [1, 1e5]}, "metric": "cost"}
    model = train(TASKS, costs=COSTS, threshold=0.3, **search)
    assert (model.info.threshold, model.report.higher_is_better) == (0.3, False)
    (chosen,) = [point.score for point in model.report.search if point.chosen]
    assert chosen == min(point.score for point in model.report.search)
    dearer = train(TASKS, costs=COSTS | {"false_negative": 80}, **RIDGE)
    metrics = [model.evaluate(dataset(TASKS), other).versus.metric for other in (model, dearer)]
    assert metrics == ["cost", "log_loss"]


def test_a_threshold_holds_for_one_call():
    X, y = TASKS[0]["X"], TASKS[0]["y"]
    model = JointClassifier(costs=COSTS, **RIDGE).fit(X, y).model_
    p = model.predict_proba(X)[:, 1]
    for threshold, used in (0.7, 0.7), (None, 0.2):
        assert ((model.predict(X, threshold=threshold) == "class 1") == (p >= used)).all()
    assert ((p > 0.2) & (p < 0.7)).any()
    with pytest.raises(InputError, match="between 0 and 1"):
        model.predict(X, threshold=float("nan"))


@pytest.mark.parametrize("classes", [0, 3])
def test_other_problems_take_neither(classes):
    tasks = related(classes)
    with pytest.raises(InputError, match="`costs` is only for two classes"):
        train(tasks, costs=COSTS, **RIDGE)
    with pytest.raises(InputError, match="only for a model of two classes"):
        train(tasks, **RIDGE).predict(tasks[0]["X"], "a", threshold=0.5)
    with pytest.raises(InputError, match="needs `costs`"):
        train(related(2), metric="cost", **RIDGE)
