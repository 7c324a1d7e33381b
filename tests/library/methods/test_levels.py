"""What `bayes` and `boost` share between tasks that have a key's value in common."""

import numpy as np
import pytest
from numpy.testing import assert_allclose

from jointfit.training.additions import add_tasks
from tests.support.keyed import fitted, keyed, sales, without_pairs
from tests.support.training import assert_adds_up, reloaded

SHARED = {"unknown_task": "shared"}
TREES = {"n_trees": 150, "n_leaves": 4, "levels": "categories"}
TRAIN, TEST = without_pairs(sales(14, 8, 8))


def rmse(model, rows):
    return np.sqrt(np.mean((model.predict(rows, **SHARED) - rows.y) ** 2))


@pytest.mark.parametrize(("method", "params", "most"), [("bayes", {}, 1.2), ("boost", TREES, 1.65)])
def test_an_unseen_pair_gets_the_intercepts_and_slopes_of_its_levels(method, params, most):
    # With the levels' intercepts alone the error is over 1.7, and with no levels over 4.
    model = reloaded(fitted(TRAIN, method, params))
    assert rmse(model, TEST) < most
    assert rmse(model, TEST) < rmse(model, TEST.assign(product="new")) - 1
    assert rmse(model, TEST.assign(product="new")) < rmse(
        model, TEST.assign(product="-", store="-")
    )
    assert_adds_up(model, TEST[:20], None, **SHARED)


@pytest.mark.parametrize(
    ("method", "params"),
    [("bayes", {}), ("boost", TREES), ("boost", TREES | {"levels": "means", "effects": False})],
)
def test_an_added_task_builds_on_its_known_levels(method, params):
    old, new = (TRAIN[(TRAIN.store == "s0") == is_new] for is_new in (False, True))
    model = fitted(old, method, params)
    added = reloaded(add_tasks(model, keyed(new[::2])))
    assert_allclose(added.predict(old), model.predict(old))
    assert_allclose(*(m.predict(TEST[TEST.store != "s0"], **SHARED) for m in (added, model)))
    after, before = (np.mean(m.predict(new, **SHARED) - new.y) for m in (added, model))
    assert abs(after) < abs(before) / 2


@pytest.mark.parametrize("classes", [2, 3])
@pytest.mark.parametrize(("method", "params"), [("bayes", {}), ("boost", TREES | {"n_trees": 40})])
def test_classes_of_unseen_pairs(method, params, classes):
    cuts = np.quantile(TRAIN.y, np.arange(1, classes) / classes)
    train, test = (
        rows.assign(y=np.array([*"abc"])[np.digitize(rows.y, cuts)]) for rows in (TRAIN, TEST)
    )
    model = fitted(train, method, params)
    assert np.mean(model.predict(test, **SHARED) == test.y) > 1 / classes + 0.25
    assert_adds_up(model, test[:20], None, **SHARED)


def test_members_that_share_nothing_do_not_answer_for_an_unseen_pair():
    members = [
        {"method": "bayes", "weight": 1},
        {"method": "independent", "params": {"ridge": 1}, "weight": 3},
    ]
    blend = fitted(TRAIN, "blend", {"members": members})
    assert_allclose(blend.predict(TEST, **SHARED), fitted(TRAIN).predict(TEST, **SHARED), atol=1e-3)


def test_intervals_widen_with_each_level_that_is_new():
    model, widths = reloaded(fitted(TRAIN, report="auto")), []
    for rows in TEST, TEST.assign(product="new"), TEST.assign(product="new", store="new"):
        found = model.answer(rows, interval=0.9, **SHARED)
        assert 0.82 < rows.y.between(found.lower, found.upper).mean() < 0.99
        widths.append(np.mean(np.subtract(found.upper, found.lower)))
    assert 2 * widths[0] < widths[1] < widths[2]
