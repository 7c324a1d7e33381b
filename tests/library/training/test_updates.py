"""A model's next version, from its own rows and newer ones."""

import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_allclose, assert_array_equal
from scipy import sparse

from jointfit.errors import ConflictError, InputError
from jointfit.io.options import ReadOptions
from jointfit.schema.read import read_frame
from jointfit.training.additions import add_tasks
from jointfit.training.merging import is_mostly_repeated, merge
from jointfit.training.updates import check_update, update
from tests.support.panels import as_tasks, panel
from tests.support.text import requests, toy_encoder
from tests.support.training import dataset, outputs, related, reloaded, train

RIDGE = {"method": "pooled", "params": {"ridge": 1.0}}


def numbers(X, y, name="a", **more):
    return {"name": name, "X": [[x] for x in X], "y": y, **more}


def rows_of(data):
    """(x, label) of each row."""
    labels = [None if np.isnan(y) else y for y in data.labels.y.tolist()]
    return list(zip(data.frames[0].numbers[:, 0].tolist(), labels, strict=True))


@pytest.mark.parametrize(
    ("newer", "expected", "n_new"),
    [
        ([(1, 5)], [(1, 5), (2, 6), (3, None)], 0),
        ([(2, 7)], [(1, 5), (2, 6), (3, None), (2, 7)], 1),
        ([(3, 8)], [(1, 5), (2, 6), (3, 8)], 1),
        ([(2, None), (3, None)], [(1, 5), (2, 6), (3, None)], 0),
    ],
    ids=["repeated", "another label", "labelled at last", "no label is lost"],
)
def test_what_becomes_of_a_newer_row(newer, expected, n_new):
    earlier = dataset([numbers([1, 2, 3], [5, 6, None])])
    merged = merge(earlier, dataset([numbers(*map(list, zip(*newer, strict=True)))]))
    assert rows_of(merged.dataset) == expected
    assert (merged.is_new.sum(), merged.n_repeated) == (n_new, len(newer) - n_new)


def flags(n, width, seed=0, tasks=4):
    """A table of yes-or-no columns, in which separate observations are often equal."""
    rng = np.random.default_rng(seed)
    table = pd.DataFrame(rng.random((n, width)) < 0.3).add_prefix("flag ")
    return table.assign(task=rng.integers(tasks, size=n).astype(str), y=rng.integers(2, size=n))


def n_repeated(earlier, newer, **options):
    earlier, newer = (read_frame(rows, ReadOptions(**options)) for rows in (earlier, newer))
    merged = merge(earlier, newer)
    assert merged.dataset.n_rows == earlier.n_rows + newer.n_rows - merged.n_repeated
    return merged.n_repeated


@pytest.mark.parametrize("width", [1, 4, 8, 14, 18])
@pytest.mark.parametrize(("n_earlier", "n_newer", "tasks"), [(2000, 500, 4), (300, 2000, 50)])
def test_fresh_rows_that_equal_earlier_ones_by_chance_are_kept(width, n_earlier, n_newer, tasks):
    earlier, newer = flags(n_earlier, width, 0, tasks), flags(n_newer, width, 1, tasks)
    assert n_repeated(earlier, newer) == 0
    assert n_repeated(*(rows.sort_values(list(rows)) for rows in (earlier, newer))) == 0
    assert n_repeated(earlier, newer.assign(y=newer.y.where(newer.index < 50))) == 0


@pytest.mark.parametrize("width", [2, 8, 40])
@pytest.mark.parametrize(
    ("earlier", "newer", "expected"),
    [
        (slice(2000), slice(1800, 2500), 200),
        (slice(2000), slice(2500), 2000),
        (slice(500, 2500), slice(800), 300),
        (slice(2000), slice(700, 1000), 300),
    ],
    ids=["rolling export", "growing export", "newest first", "an old file again"],
)
def test_the_overlap_of_two_exports_counts_once(width, earlier, newer, expected):
    table = flags(2500, width)
    assert n_repeated(table[earlier], table[newer]) == expected


def test_repeats_are_found_in_any_order_if_rows_are_rare_or_all_come_again():
    common, rare = flags(2000, 3), flags(2500, 3).assign(size=np.arange(2500) ** 0.5)
    assert n_repeated(common, common.sample(frac=1, random_state=0)) == 2000
    assert n_repeated(rare[:2000], rare[1997:].sample(frac=1, random_state=0)) == 3
    # Most rows are rare and a third are common. Which of the common ones came again is estimated.
    mixed = rare.assign(size=rare["size"].where(rare.index % 3 > 0, 0))
    found = n_repeated(mixed[:2000], mixed[1500:].sample(frac=1, random_state=0))
    assert found == pytest.approx(500, abs=25)
    few_values = flags(2500, 10)
    found = n_repeated(few_values[:2000], few_values[1700:].sample(frac=1, random_state=0))
    assert 150 < found <= 300


@pytest.mark.parametrize(("role", "rows_each"), [("group", 1), ("time", 50)])
def test_an_id_or_a_date_shows_which_common_rows_are_repeats(role, rows_each):
    table = flags(2500, 2).assign(key=np.arange(2500) // rows_each)
    newer = table[1900:].sample(frac=1, random_state=0)
    assert n_repeated(table[:2000], newer, **{f"{role}_column": "key"}) == 100


def test_other_observations_of_the_same_dates_are_kept():
    earlier, newer = (flags(2000, 3, seed).assign(day=np.arange(2000) // 100) for seed in (0, 1))
    assert n_repeated(earlier, newer, time_column="day") == 0


def test_a_row_of_another_task_or_group_is_not_a_repeat():
    earlier = dataset([numbers([1, 2], [5, 6], group=["p", "q"])])
    newer = [numbers([1, 2], [5, 6], group=["r", "q"]), numbers([1], [5], "b", group=["p"])]
    merged = merge(earlier, dataset(newer))
    assert np.diff(merged.dataset.offsets).tolist() == [3, 1]


def test_sparse_rows_stay_sparse_and_match_dense_ones():
    tasks = related()
    earlier = dataset([task | {"X": sparse.csr_array(task["X"])} for task in tasks])
    merged = merge(earlier, dataset(tasks))
    assert sparse.issparse(merged.dataset.frames[0].numbers)
    assert (merged.dataset.n_rows, merged.n_repeated) == (54, 54)


def test_with_one_row_a_date_a_newer_row_replaces_the_old():
    earlier = dataset([numbers([1, 2, 3, 4, 5], [5, 6, 7, 8, None], time=[1, 2, 3, 4, 5])])
    newer = numbers([2, 30, 40, 50, 6], [6, 70, None, 9, 10], time=[2, 3, 4, 5, 6])
    merged = merge(earlier, dataset([newer]))
    assert sorted(rows_of(merged.dataset)) == [(1, 5), (2, 6), (4, 8), (6, 10), (30, 70), (50, 9)]
    assert (merged.is_new.sum(), merged.n_repeated, merged.n_replaced) == (2, 2, 1)


def test_with_many_rows_a_date_none_is_replaced():
    earlier = dataset([numbers(range(9), list(range(9)), time=[1, 1, 1, 1, 2, 2, 2, 2, 3])])
    merged = merge(earlier, dataset([numbers([20], [20], time=[3])]))
    assert (merged.dataset.n_rows, merged.n_replaced) == (10, 0)


def test_a_dated_model_is_updated_month_after_month():
    table = panel(periods=48, growth=0.2)
    table.loc[table.date >= "2021", "y"] *= 1.5
    rows = dataset(as_tasks(table[table.date < "2021"]))
    model = first = train(as_tasks(table[table.date < "2021"]))
    for month in pd.date_range("2021-01", "2021-06", freq="MS"):
        # Each export overlaps the last by a month.
        newer = table[table.date.between(month - pd.DateOffset(months=1), month)]
        fresh = model.evaluate(dataset(as_tasks(table[table.date == month])))
        model, rows = update(reloaded(model), [rows], dataset(as_tasks(newer)))
        change = model.report.update
        assert (change.n_new, change.n_repeated, change.n_replaced) == (3, 3, 0)
        assert change.previous.overall == pytest.approx(fresh.overall)
    assert rows.n_rows == 3 * 42
    assert (model.info.method, model.info.params) == (first.info.method, first.info.params)
    assert model.report.summary.count("The update added") == 1
    assert model.report.summary.endswith(first.report.summary)
    later = dataset(as_tasks(table[table.date >= "2021-07"]))
    assert model.evaluate(later).overall["rmse"] < 0.5 * first.evaluate(later).overall["rmse"]
    with pytest.raises(InputError, match="lack the time, 'date'"):
        check_update(model, dataset([numbers([1], [2.5], "shop 0")]))


def test_the_same_rows_again_change_nothing():
    model = train(tasks := related(2, rows=30), "bayes")
    again, rows = update(model, [dataset(tasks)], dataset(tasks[1:]))
    assert rows.n_rows == 90
    assert "already had all" in again.info.warnings[0]
    assert_array_equal(outputs(again, tasks[0]["X"], "a"), outputs(model, tasks[0]["X"], "a"))


def test_larger_errors_widen_the_intervals_and_are_reported():
    rng = np.random.default_rng(0)
    tasks, newer, later = (related(rows=150, spread=0, seed=seed) for seed in range(3))
    for task in newer + later:
        task["y"] = (task["y"] + 2 * rng.normal(size=150)).tolist()
    model = train(tasks, "pooled")
    updated = update(model, [dataset(tasks)], dataset(newer)).model
    X, y = np.vstack([task["X"] for task in later]), np.ravel([task["y"] for task in later])
    answers = (own.answer(X, "a", interval=0.9) for own in (model, updated))
    before, after = (np.mean((own.lower <= y) & (y <= own.upper)) for own in answers)
    assert before < 0.4 < 0.85 < after < 0.95
    assert "much worse" in updated.report.update.summary


def test_overconfidence_on_new_rows_tempers_the_probabilities():
    tasks, newer = related(2, rows=100, spread=0), related(2, rows=100, spread=0, seed=1)
    for task in newer:
        task["y"][::3] = task["y"][::3][::-1]
    model = train(tasks, "pooled")
    updated = update(model, [dataset(tasks)], dataset(newer)).model
    assert updated.info.calibrated
    before, after = (own.blend.members[0].calibration.scale for own in (model, updated))
    assert 0.45 * before < after < 0.8 * before


@pytest.mark.parametrize("rows", [1, 2, 12])
def test_a_model_without_a_report_gets_one_of_the_new_rows(rows):
    model = train(tasks := related(), **RIDGE, report=False)
    for seed in 1, 2:
        newer = dataset(related(names="b", rows=rows, seed=seed))
        expected, model = model.evaluate(newer), update(model, [dataset(tasks)], newer).model
        assert model.report.model.overall == pytest.approx(expected.overall)
        assert model.report.summary == model.report.update.summary


@pytest.mark.parametrize("width", [6, (6, 5, 7)], ids=["shared", "own"])
def test_added_and_replaced_tasks_keep_their_rows(width):
    tasks = related(width=width)
    added = related(names="ad", rows=8, width=(4, 3) if np.ndim(width) else 6, seed=1)
    settings = {"method": "independent", "params": {"ridge": 1.0}, "report": False}
    with pytest.raises(ConflictError, match="use `update`"):
        add_tasks(model := train(tasks, **settings), dataset(added))
    larger = add_tasks(model, dataset(added), replace=True)
    assert "most of the rows of task 'a': 18 labelled rows gave way to 8" in larger.info.warnings[0]
    assert not add_tasks(model, dataset(tasks[:1]), replace=True).info.warnings
    updated, rows = update(larger, [dataset(tasks), dataset(added)], dataset(tasks[2:]))
    assert dict(zip(rows.task_names, np.diff(rows.offsets), strict=True)) == {
        "a": 8,
        "b": 18,
        "c": 18,
        "d": 8,
    }
    direct = train(final := [added[0], *tasks[1:], added[1]], **settings)
    for task in final:
        assert_allclose(*(own.predict(task["X"], task["name"]) for own in (updated, direct)))


def test_a_new_class_joins_many_but_not_two():
    newer = dataset(related(4, seed=1, rows=24))
    updated = update(train(tasks := related(3), **RIDGE), [dataset(tasks)], newer).model
    assert len(updated.info.classes) == updated.predict_proba(tasks[0]["X"], "a").shape[1] == 4
    assert "'class 3'" in updated.info.warnings[0]
    assert updated.answer(tasks[0]["X"], "a", interval=0.8).sets
    with pytest.raises(InputError, match="does not know"):
        check_update(train(related(2), **RIDGE), newer)


@pytest.mark.parametrize(("label", "loss", "floor"), [(0, "tweedie", 0), (-1, "squared", None)])
def test_a_blend_takes_a_label_that_its_log_link_cannot(label, loss, floor):
    tasks = [task | {"y": np.exp(np.array(task["y"]) / 5).tolist()} for task in related()]
    members = [
        {"method": "bayes", "params": {"loss": own}, "weight": 1} for own in ("gamma", "squared")
    ]
    model = train(tasks, "blend", params={"members": members}, report=False)
    newer = dataset([{"name": "a", "X": [[1.0] * 6], "y": [label]}])
    updated = update(model, [dataset(tasks)], newer).model
    assert (updated.blend.members[0].params["loss"], updated.info.floor) == (loss, floor)
    assert f"now has the `{loss}` loss" in updated.info.warnings[0]
    with pytest.raises(InputError, match="`gamma` loss needs"):
        check_update(train(tasks, "bayes", params={"loss": "gamma"}, report=False), newer)


def test_an_order_of_tasks_takes_in_the_new_ones():
    model = train(tasks := related(), "temporal", params={"order": ["c", "a", "b"]}, report=False)
    updated = update(model, [dataset(tasks)], dataset(related(names="d", seed=1))).model
    assert list(updated.info.params["order"]) == ["c", "a", "b", "d"]


def test_a_model_keeps_its_text_encoder():
    tasks, newer = [requests("a"), requests("b")], [requests("b", seed=1), requests("c", seed=2)]
    model = train(tasks, "pooled", encoders=[toy_encoder()], text_encoder="toy", report=False)
    updated = reloaded(update(reloaded(model), [dataset(tasks)], dataset(newer)).model)
    assert updated.info.text_encoders == ["toy"]
    assert updated.evaluate(dataset(newer)).overall["accuracy"] > 0.8


def test_rows_that_are_alike_by_chance_are_not_taken_for_a_models_own():
    def drawn(seed, levels, n=200):
        rng = np.random.default_rng(seed)
        X, y = rng.integers(levels, size=200), rng.integers(2, size=200)
        return dataset([numbers(X[:n].tolist(), y[:n].tolist())])

    assert is_mostly_repeated(drawn(0, 10**6), drawn(0, 10**6, n=20))
    assert not is_mostly_repeated(drawn(0, 10**6, n=20), drawn(0, 10**6))
    assert is_mostly_repeated(drawn(0, 3), drawn(0, 3))
    for levels in 3, 60, 10**6:
        assert not is_mostly_repeated(drawn(0, levels), drawn(1, levels))
