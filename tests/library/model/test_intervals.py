from functools import cache
from pathlib import Path

import numpy as np
import pytest
from numpy.testing import assert_allclose, assert_array_equal

from jointfit import load
from jointfit.errors import ConflictError, InputError
from jointfit.targets.conformal import order_statistics
from jointfit.training.additions import add_tasks
from jointfit.training.uncertainty import recalibrated
from jointfit.training.updates import update
from tests.support.training import dataset, related, reloaded, train

SIZES = [3] * 60 + [60] * 20


def drawn(sizes, seed, noise=0.25, classes=0, first=0):
    """Positive amounts, whose noise grows with them. Each task has a level of its own."""
    rng, levels = np.random.default_rng(seed), np.random.default_rng(9).normal(0, 0.4, 500)
    tasks = []
    for t, n in enumerate(sizes, first):
        X = rng.uniform(-1, 1, (n, 2))
        log = X[:, 0] + levels[t] + noise * rng.normal(size=n)
        y = np.digitize(log, np.linspace(-0.5, 0.5, classes - 1)) if classes else np.exp(log)
        tasks.append({"name": str(t), "X": X, "y": y.astype(str) if classes else y})
    return tasks


@cache
def fitted(classes=0):
    params = {} if classes else {"loss": "gamma"}
    return reloaded(train(drawn(SIZES, 0, classes=classes), "bayes", params=params, report=True))


def tried(model, tasks, level=0.9):
    """The answer, and whether each label was held."""
    names = [task["name"] for task in tasks for _ in task["y"]]
    X, y = (np.concatenate([task[key] for task in tasks]) for key in "Xy")
    answer = model.answer(X, names, interval=level, unknown_task="shared")
    if answer.sets:
        return answer, np.array([label in own for label, own in zip(y, answer.sets, strict=True)])
    return answer, (answer.lower <= y) & (y <= answer.upper)


def width(answer):
    """Relative to the prediction."""
    return np.mean(np.subtract(answer.upper, answer.lower) / answer.predictions)


@pytest.mark.parametrize("level", [0.5, 0.9, 0.99])
def test_intervals_cover_as_often_as_they_say(level):
    answer, held = tried(fitted(), drawn([2 * n for n in SIZES], 1), level)
    assert held.mean() == pytest.approx(level, abs=0.08 * np.sqrt(level * (1 - level)))
    assert (
        np.diff([np.zeros(len(held)), answer.lower, answer.predictions, answer.upper], axis=0) >= 0
    ).all()


def test_they_are_wider_for_large_values_small_tasks_and_unseen_tasks():
    large, held = tried(fitted(), drawn([100] * 20, 1, first=60))
    high = np.greater(large.predictions, np.median(large.predictions))
    spans = np.subtract(large.upper, large.lower)
    assert spans[high].mean() > 2 * spans[~high].mean()
    assert held[high].mean() > 0.86
    small, held = tried(fitted(), drawn([30] * 60, 1))
    assert held.mean() > 0.86
    unseen, held = tried(fitted(), drawn([5] * 400, 1, first=100))
    assert 0.85 < held.mean() < 0.97
    assert width(unseen) > width(small) > 1.05 * width(large)


def test_an_added_task_narrows_with_its_labels_and_leaves_the_others():
    model, old = fitted(), drawn([5] * 80, 1)
    larger = add_tasks(model, dataset(drawn([1, 50], 0, first=200)))
    few, many = (tried(larger, drawn([50], 1, first=t))[0] for t in (200, 201))
    assert width(few) > width(many)
    assert tried(larger, old)[0] == tried(model, old)[0]


@pytest.mark.parametrize("classes", [2, 4])
def test_sets_hold_the_class_and_always_the_prediction(classes):
    model = fitted(classes)
    answer, held = tried(model, drawn([2 * n for n in SIZES], 1, classes=classes), 0.95)
    assert 0.93 < held.mean() < 0.97
    assert all(label in own for label, own in zip(answer.predictions, answer.sets, strict=True))
    assert tried(model, drawn([5] * 400, 1, classes=classes, first=100), 0.95)[1].mean() > 0.92
    bins = model.report.reliability
    assert sum(own.n for own in bins) == sum(SIZES)
    assert_allclose([own.observed for own in bins], [own.predicted for own in bins], atol=0.12)


def test_the_report_measures_coverage_and_shows_held_out_rows():
    report = fitted().report
    assert_allclose([own.coverage for own in report.coverage], [0.5, 0.8, 0.9, 0.95], atol=0.03)
    errors = np.subtract(report.held_out.actual, report.held_out.predicted)
    assert len(errors) == 1000
    assert np.sqrt(np.mean(errors**2)) == pytest.approx(report.model.overall["rmse"], rel=0.1)


def test_bounds_keep_to_the_labels_scale():
    tasks = [task | {"y": np.clip(task["y"], 1, 2)} for task in drawn([100] * 3, 0)]
    answer, _ = tried(train(tasks, "pooled", params={"ridge": 1}), tasks, 0.95)
    assert_array_equal(np.minimum(answer.lower, 1), np.minimum(answer.predictions, 1))
    assert_array_equal(np.maximum(answer.upper, 2), np.maximum(answer.predictions, 2))


def test_an_update_follows_the_previous_versions_errors_on_the_new_rows():
    old, new = drawn([60] * 10, 0), drawn([40] * 10, 1, noise=0.6)
    previous = train(old, "bayes", params={"loss": "gamma"})
    refitted = train(old[::-1], "bayes", params={"loss": "gamma"}, report=False)
    later = drawn([200] * 10, 2, noise=0.6)
    updated = recalibrated(refitted, dataset(old), previous, dataset(new))
    assert tried(previous, later)[1].mean() < 0.6
    assert tried(reloaded(updated), later)[1].mean() == pytest.approx(0.9, abs=0.04)
    from_nothing = recalibrated(refitted, dataset(old), refitted, dataset(new))
    assert tried(from_nothing, later)[1].mean() == pytest.approx(0.9, abs=0.04)


def test_intervals_widen_with_the_time_ahead_only_if_errors_do():
    def tasks(series, times):
        X = [{"t": int(t)} for t in times]
        return [{"name": str(k), "X": X, "y": y[times]} for k, y in enumerate(series)]

    def at(model, time):
        answer = model.answer([{"t": time}] * 30, model.info.tasks, interval=0.9)
        return np.subtract(answer.upper, answer.lower).mean()

    steps, options = np.random.default_rng(0).normal(size=(30, 100)), {"time_column": "t"}
    walks, past = steps.cumsum(axis=1), np.arange(80)
    noise = train(tasks(steps, past), "seasonal", options=options, report=True)
    assert at(noise, 95) / at(noise, 80) < 1.2
    model = reloaded(train(tasks(walks, past), "seasonal", options=options, report=True))
    # A random walk's deviation after 16 steps is four times that after one.
    assert 2.5 < at(model, 95) / at(model, 80) < 5

    earlier, newer = (dataset(tasks(walks, own), **options) for own in (past, np.arange(80, 95)))
    updated = update(model, [earlier], newer).model
    assert at(updated, 95) == pytest.approx(at(model, 80), rel=0.3)


def test_what_cannot_be_calibrated_says_what_to_do():
    X = (tasks := related(rows=4))[0]["X"]
    with pytest.raises(
        ConflictError, match=r"takes 99 held-out rows.* holds 12.* at most 0\.92307"
    ):
        (few := train(tasks, "bayes")).answer(X, "a", interval=0.99)
    assert few.answer(X, "a", interval=0.92307).upper
    with pytest.raises(InputError, match=r"such as 0\.9"):
        few.answer(X, "a", interval=90)
    stored = load(Path(__file__).parents[1] / "stored/v1/pooled.npz")
    rows = np.zeros((1, stored.schema.input_width(0)))
    with pytest.raises(ConflictError, match="Train it again"):
        stored.answer(rows, stored.info.tasks[0], interval=0.9)


def test_scores_are_thinned_evenly_and_by_weight():
    scores = np.random.default_rng(0).permutation(39_999) + 1.0
    assert_array_equal(order_statistics(scores[:50]), np.sort(scores[:50]))
    assert_array_equal(order_statistics(scores), np.arange(10, 40_000, 10))
    heavy = order_statistics(scores, np.where(scores > 20_000, 3.0, 1.0))
    assert np.mean(heavy > 20_000) == pytest.approx(0.75, abs=0.001)


def test_intervals_hold_for_tasks_of_two_labels():
    """Such a task's two held-out errors are alike, which must not pass for knowing their size."""
    rng = np.random.default_rng(0)
    X, levels = rng.normal(size=(400, 12, 1)), rng.normal(0, 10, (400, 1))
    y = levels + X[..., 0] + rng.normal(size=(400, 12))
    tasks = [{"name": f"t{t}", "X": X[t, :2], "y": y[t, :2]} for t in range(400)]
    names = [task["name"] for task in tasks for _ in range(10)]
    answer = train(tasks, "bayes").answer(X[:, 2:].reshape(-1, 1), names, interval=0.9)
    later = y[:, 2:].ravel()
    assert 0.88 < ((answer.lower <= later) & (later <= answer.upper)).mean() < 0.97
