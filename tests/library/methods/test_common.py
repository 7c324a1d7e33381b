"""What holds for every method in the table."""

from functools import cache

import numpy as np
import pytest
from numpy.testing import assert_allclose, assert_array_equal
from scipy import sparse

from jointfit.errors import ConflictError, InputError
from jointfit.methods import METHODS
from jointfit.training.additions import add_tasks
from jointfit.training.updates import update
from tests.support.training import (
    assert_adds_up,
    dataset,
    exported,
    outputs,
    raw_scores,
    related,
    reloaded,
    train,
)

CASES = [
    pytest.param(
        name, classes, width, id=f"{name}-{classes}-{'own' if np.ndim(width) else 'shared'}"
    )
    for name, method in METHODS.items()
    for classes, width in [(0, 6), (2, 6), (3, 6), (0, (6, 5, 7)), (3, (6, 5, 7))]
    if ("classification" if classes else "regression") in method.problems
    and (method.per_task or not np.ndim(width))
]
CLASSIFIERS = [*(n for n, m in METHODS.items() if "classification" in m.problems), "auto"]
every_case = pytest.mark.parametrize(("name", "classes", "width"), CASES)


def in_two_folds(tasks):
    """A third of the work of the usual six."""
    return [task | {"fold": [i % 2 for i in range(len(task["y"]))]} for task in tasks]


def tasks_for(classes, width):
    return in_two_folds(related(classes, width=width, rows=24, unlabelled=4, spread=0.05))


def assert_intervals_narrow_with_the_level(model, X, task):
    narrow, wide = (model.answer(X, task, interval=level) for level in (0.5, 0.9))
    if model.info.classes:
        for label, few, more in zip(narrow.predictions, narrow.sets, wide.sets, strict=True):
            assert {label} <= set(few) <= set(more) <= set(model.info.classes)
    else:
        bounds = np.array([wide.lower, narrow.lower, narrow.upper, wide.upper])
        assert (np.diff(bounds, axis=0) >= 0).all()
        assert np.ptp(bounds, axis=0).mean() > np.ptp(bounds[1:3], axis=0).mean() > 0


@cache
def searched(name, classes, width):
    return train(tasks_for(classes, width), name)


def refit(model, tasks):
    return train(tasks, model.info.method, params=model.info.params)


def scores(model, tasks):
    """Before calibration, whose folds follow the order of the rows."""
    return np.vstack([raw_scores(model, task["X"], task["name"]) for task in tasks])


@every_case
def test_it_learns(name, classes, width):
    model = searched(name, classes, width)
    overall = model.evaluate(dataset(tasks_for(classes, width))).overall
    if not METHODS[name].uses_features:
        assert "predicts each task's mean" in model.info.warnings[-1]
    elif classes:
        assert overall["accuracy"] > 1 / classes + 0.1
    else:
        assert overall["rmse"] < 0.6


@every_case
def test_its_params_give_the_same_model_again(name, classes, width):
    model, tasks = searched(name, classes, width), tasks_for(classes, width)
    first, second = refit(model, tasks), refit(model, tasks)
    assert first.info.params == model.info.params
    assert_array_equal(scores(first, tasks), scores(model, tasks))
    assert exported(first) == exported(second)


@every_case
def test_sparse_equals_dense(name, classes, width):
    model, tasks = searched(name, classes, width), tasks_for(classes, width)
    given = {"params": model.info.params, "preprocess": "none"}
    space = {"feature_space": model.info.feature_space}
    thin = [task | {"X": sparse.csr_array(task["X"])} for task in tasks]
    dense, other = train(tasks, name, **given), train(thin, name, options=space, **given)
    assert_allclose(scores(other, thin), scores(dense, tasks), atol=0.02)


@every_case
def test_the_order_of_rows_and_tasks_does_not_matter(name, classes, width):
    model, tasks = searched(name, classes, width), tasks_for(classes, width)
    turned = [task | {"X": task["X"][::-1], "y": task["y"][::-1]} for task in tasks[::-1]]
    other = refit(model, turned)
    assert other.info.tasks == ["c", "b", "a"]
    assert_allclose(scores(other, tasks), scores(model, tasks), atol=0.02)


@every_case
def test_an_export_answers_alike_and_one_row_equals_a_batch(name, classes, width):
    model = searched(name, classes, width)
    copy = reloaded(model)
    assert (copy.info, copy.report) == (model.info, model.report)
    for task in tasks_for(classes, width):
        X, whole = task["X"], outputs(model, task["X"], task["name"])
        assert_array_equal(outputs(copy, X, task["name"]), whole)
        assert_allclose(outputs(copy, X[3:4].tolist(), task["name"]), whole[3:4], atol=1e-12)
        if classes:
            assert_allclose(whole.sum(axis=1), 1)
        if METHODS[name].has_space:
            assert copy.transform(X, task["name"]).shape == (len(X), model.info.shared_dim)
        else:
            with pytest.raises(ConflictError, match="`mtfl`"):
                copy.transform(X, task["name"])


@every_case
def test_contributions_add_up_to_the_prediction(name, classes, width):
    model = reloaded(searched(name, classes, width))
    for task in tasks_for(classes, width):
        if name == "mtda":
            with pytest.raises(ConflictError, match="cannot say what each column adds"):
                model.explain(task["X"], task["name"])
        else:
            assert_adds_up(model, task["X"], task["name"])


@every_case
def test_an_update_is_the_fit_of_all_rows_with_the_same_settings(name, classes, width):
    model, earlier = reloaded(searched(name, classes, width)), tasks_for(classes, width)
    widths = (width[0], 8) if np.ndim(width) else width
    newer = in_two_folds(related(classes, "ad", width=widths, seed=1, spread=0.05))
    updated, rows = update(model, [dataset(earlier)], dataset([earlier[1], *newer]))
    assert (updated.info.tasks, updated.info.method) == (list("abcd"), model.info.method)
    assert updated.info.params == model.info.params
    assert rows.n_rows == 3 * 28 + 2 * 18
    both = {key: np.concatenate([earlier[0][key], newer[0][key]]) for key in ("X", "y", "fold")}
    tasks = [both | {"name": "a", "y": both["y"].tolist()}, *earlier[1:], newer[1]]
    direct = train(tasks, model.info.method, params=model.info.params, report=False)
    assert_allclose(scores(reloaded(updated), tasks), scores(direct, tasks), atol=1e-7)
    assert_intervals_narrow_with_the_level(updated, newer[1]["X"], "d")


@every_case
def test_adding_a_task_leaves_the_others_unchanged(name, classes, width):
    model = reloaded(searched(name, classes, width))
    new = related(classes, "d", width=8 if np.ndim(width) else width, seed=1, spread=0.05)
    if not METHODS[name].extendable:
        with pytest.raises(ConflictError, match="`mtfl`"):
            add_tasks(model, dataset(new))
        return
    larger = reloaded(add_tasks(model, dataset(new)))
    replaced = reloaded(add_tasks(larger, dataset([new[0] | {"name": "a"}]), replace=True))
    assert larger.info.tasks == replaced.info.tasks == ["a", "b", "c", "d"]
    for task in tasks_for(classes, width)[1:]:
        before = outputs(model, task["X"], task["name"])
        assert_array_equal(outputs(larger, task["X"], task["name"]), before)
        assert_array_equal(outputs(replaced, task["X"], task["name"]), before)
    assert_intervals_narrow_with_the_level(larger, new[0]["X"], "d")
    overall = larger.evaluate(dataset(new)).overall
    most = 1 if METHODS[name].uses_features else 1.001 * np.std(new[0]["y"])
    assert overall["accuracy"] > 1 / classes if classes else overall["rmse"] < most
    if name != "temporal":  # There the two have different neighbours.
        X = new[0]["X"]
        assert_allclose(outputs(replaced, X, "a"), outputs(larger, X, "d"), atol=0.1)


@pytest.mark.parametrize("name", CLASSIFIERS)
def test_a_task_of_one_row_or_one_class_trains_with_a_warning(name):
    tasks = related(2, "abcd")
    tasks[0] |= {"X": tasks[0]["X"][:1], "y": ["class 0"]}
    tasks[1]["y"] = ["class 1"] * 18
    model = train(in_two_folds(tasks), name)
    said = " ".join(model.info.warnings)
    assert "only one labelled row in task 'a'" in said
    assert "only one class in task 'b'" in said
    assert np.isfinite(model.predict_proba(tasks[2]["X"], "a")).all()


@pytest.mark.parametrize("name", CLASSIFIERS)
def test_a_task_without_labels_borrows_or_is_refused_by_name(name):
    tasks = related(2, "abcd", rows=80, spread=0.1)
    truth, tasks[0]["y"] = tasks[0]["y"], [None] * 80
    if name != "auto" and not METHODS[name].fits_unlabelled_tasks:
        with pytest.raises(InputError, match="task 'a'"):
            train(tasks, name)
        return
    model = train(in_two_folds(tasks), name)
    assert "no labels in task 'a'" in " ".join(model.info.warnings)
    assert np.mean(model.predict(tasks[0]["X"], "a") == truth) > 0.7
