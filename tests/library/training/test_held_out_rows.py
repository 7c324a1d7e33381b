"""What is held out decides whether the report and the intervals hold on new rows."""

from functools import cache

import numpy as np
import pandas as pd
import pytest

from jointfit.api_types import TrainSpec
from jointfit.io.options import Limits, ReadOptions
from jointfit.schema.read import read_frame
from jointfit.selection.folds import SplitSpec, make_folds
from jointfit.training.duplicates import source_rows
from jointfit.training.job import Training
from jointfit.training.updates import update
from tests.library.selection.test_folds import tasks_of
from tests.support.training import reloaded

TREES = {"n_trees": 150, "n_leaves": 16, "levels": "categories", "min_leaf_rows": 2}


def read(frame, **options):
    return read_frame(frame, ReadOptions(**options))


def fit(data, method, **spec):
    return reloaded(Training(data, TrainSpec(method=method, report=True, **spec)).run())


def covered(model, rows, **options):
    answer = model.answer(rows.drop(columns="y"), interval=0.9, **options)
    if answer.sets is not None:
        return np.array([y in classes for y, classes in zip(rows.y, answer.sets, strict=True)])
    return ((answer.lower <= rows.y) & (rows.y <= answer.upper)).to_numpy()


def test_a_row_is_not_trained_on_under_its_other_labels():
    """The labels agree with each other, and the features say nothing of them."""
    rng = np.random.default_rng(0)
    rows, trait = pd.DataFrame(rng.normal(size=(150, 4)), columns=[*"pqrs"]), rng.normal(size=150)
    for name in "abcdef":
        rows[name] = np.where(rng.random(150) < 0.8, trait + 0.1 * rng.normal(size=150), np.nan)
    report = fit(read(rows, label_columns=[*"abcdef"]), "boost", params=TREES).report
    assert report.model.overall["rmse"] > 0.9 * trait.std()
    assert not report.sharing_helped


def test_rows_of_equal_features_stay_apart_while_their_labels_stay_together():
    rows = pd.DataFrame({"task": [*"xy"] * 20, "flag": [0, 0, 1, 1] * 10, "a": 1.5, "b": 2.5})
    source = source_rows(data := read(rows, label_columns=["a", "b"]))
    by_task = dict(zip(data.task_names, source.reshape(4, 20).tolist(), strict=True))
    assert by_task["x/a"] == by_task["x/b"]
    assert len(set(by_task["x/a"])) == 20


def test_copies_and_source_rows_are_both_kept_in_one_fold():
    source, copy_of = np.arange(60) % 30, np.arange(60)
    copy_of[1:30:2] -= 1
    part = make_folds(tasks_of([30, 30]), SplitSpec(copy_of=copy_of, source_row=source), 0).part
    assert (part == part[copy_of]).all()
    assert (part[:30] == part[30:]).all()


def customers(ids, seed, name="customer_id", written=str, classes=False):
    """Five near-equal rows for each customer, whose label is a trait that no feature gives."""
    rng, customer = np.random.default_rng(seed), np.repeat(ids, 5)
    *features, trait = np.random.default_rng(1).normal(size=(3, 2000))[:, customer]
    p, q, y = (values + 0.02 * rng.normal(size=len(trait)) for values in (*features, trait))
    y = np.where(y > 0, "yes", "no") if classes else y
    return pd.DataFrame({"task": "all", name: [*map(written, customer)], "p": p, "q": q, "y": y})


@pytest.mark.parametrize(
    ("name", "written", "classes"),
    [
        ("customer_id", int, False),
        ("who", "c{}".format, False),
        ("subject", int, False),
        ("customer_id", "c{}".format, True),
    ],
)
def test_new_ids_are_scored_and_get_intervals_that_hold(name, written, classes):
    def rows(ids, seed):
        return customers(ids, seed, name, written, classes)

    model = fit(read(rows(range(100), 0)), "boost", params=TREES)
    report, new = model.report, rows(range(100, 500), 1)
    assert report.new_ids.column == name
    assert f"Values of '{name}' repeat" in report.summary
    assert covered(model, new).mean() > 0.82
    if not classes:
        actual = model.evaluate(read(new)).overall["rmse"]
        assert report.new_ids.scores.overall["rmse"] == pytest.approx(actual, rel=0.25)
        known = model.answer(rows(range(100), 2).drop(columns="y"), interval=0.9)
        assert np.subtract(known.upper, known.lower).mean() < actual


def test_an_update_learns_ids_and_keeps_known_ones_narrow():
    def width(model, ids):
        answer = model.answer(customers(ids, 3).drop(columns="y"), interval=0.9)
        return np.subtract(answer.upper, answer.lower).mean()

    model = fit(data := read(customers(range(60), 0)), "boost", params=TREES)
    updated = update(model, [data], read(customers(range(60, 130), 1))).model
    assert width(updated, range(60, 130)) < width(model, range(60, 130)) / 3
    assert covered(updated, customers(range(200, 600), 2)).mean() > 0.82


def test_a_smooth_number_or_a_named_group_is_no_repeating_id():
    rng = np.random.default_rng(0)
    age = rng.integers(18, 80, 400)
    rows = pd.DataFrame({"age": age, "y": age / 10 + rng.normal(size=400)})
    assert fit(read(rows), "pooled").report.new_ids is None
    grouped = customers(range(60), 0).assign(group=np.repeat(range(60), 5))
    assert fit(read(grouped, group_column="group"), "pooled").report.new_ids is None


def rare_class(n, seed, shares=(0.95, 0.05)):
    rng = np.random.default_rng(seed)
    y = rng.choice(len(shares), n, p=shares)
    return pd.DataFrame({"task": "all", "x": y + rng.normal(size=n), "y": [f"k{k}" for k in y]})


@pytest.mark.parametrize("shares", [(0.95, 0.05), (0.8, 0.06, 0.14)])
def test_sets_hold_for_each_class(shares):
    model = fit(data := read(rare_class(2500, 0, shares)), "pooled")
    updated = update(model, [data], read(rare_class(400, 2, shares))).model
    for version in model, updated:
        held = pd.Series(covered(version, new := rare_class(6000, 1, shares)))
        assert held.groupby(new.y).mean().min() > 0.84


@cache
def weighted(n, seed, heavy_is_quiet):
    rng = np.random.default_rng(seed)
    x, w = rng.normal(size=n), rng.choice([1, 100], n)
    noise = np.where((w > 1) == heavy_is_quiet, 1, 10) * rng.normal(size=n)
    return pd.DataFrame({"task": "all", "x": x, "w": w, "y": 3 * x + noise})


@pytest.mark.parametrize("heavy_is_quiet", [True, False])
@pytest.mark.parametrize("classes", [False, True])
def test_intervals_hold_for_light_and_heavy_rows_alike(heavy_is_quiet, classes):
    old, new = (weighted(n, seed, heavy_is_quiet) for n, seed in ((1000, 0), (3000, 1)))
    if classes:
        old, new = (rows.assign(y=np.where(rows.y > 0, "up", "down")) for rows in (old, new))
    model = fit(read(old, weight_column="w"), "pooled")
    by_weight = pd.Series(covered(model, new)).groupby(new.w).mean()
    # The quiet rows' coverage moves with the error of this one fit, which the noisy rows set.
    assert by_weight.between(0.855, 0.96).all()
    assert covered(model, new.drop(columns="w")).mean() == pytest.approx(0.9, abs=0.04)
    reported = {each.level: each.coverage for each in model.report.coverage}
    assert reported[0.9] == pytest.approx(by_weight.mean(), abs=0.04)
    from_file = model.answer_files([new], Limits(), interval=0.9)
    direct = model.answer(new, interval=0.9)
    assert (from_file.sets, from_file.upper) == (direct.sets, pytest.approx(direct.upper))
