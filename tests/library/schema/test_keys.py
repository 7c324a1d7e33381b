"""Tasks that several columns name together."""

import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_allclose

from jointfit.api_types import TrainSpec
from jointfit.errors import InputError, UnknownTaskError
from jointfit.io.options import Limits, ReadOptions
from jointfit.schema.read import read_frame
from jointfit.training.multi_target import training_for
from jointfit.training.updates import update
from tests.support.files import fit
from tests.support.keyed import KEYS, fitted, keyed, sales, without_pairs
from tests.support.training import reloaded

SALES = sales(3, 3, 4)


@pytest.fixture(scope="module")
def model():
    return fitted(SALES[(SALES.store != "s0") | (SALES["product"] != "p0")])


def test_a_name_is_the_values_in_the_order_of_the_option():
    assert keyed(SALES).task_names[:2] == ("s0/p0", "s0/p1")
    assert keyed(SALES, task_column=KEYS[::-1]).task_names[:2] == ("p0/s0", "p1/s0")
    assert keyed(SALES, task_column=["store", "Store"]).task_names == ("s0", "s1", "s2")
    both = keyed(SALES.assign(z=-SALES.y), label_columns=["y", "z"])
    assert {"s0/p1/y", "s0/p1/z"} < set(both.task_names)
    assert [column.name for column in both.summary().key_columns] == KEYS


def test_nested_and_crossed_columns_are_told_apart():
    frame = SALES.assign(region=np.where(SALES.store == "s0", "north", "south"))
    summary = keyed(frame, task_column=["region", *KEYS]).summary()
    found = {c.name: (c.n_values, c.nested_in, c.crossed_with) for c in summary.key_columns}
    assert found == {
        "region": (2, [], ["product"]),
        "store": (3, ["region"], ["product"]),
        "product": (3, [], ["region", "store"]),
    }
    (store,) = (column for column in summary.columns if column.name == "store")
    assert store.kind == "task"
    assert "nested in 'region', crossed with 'product'" in store.note


def test_bad_keys_are_refused_by_name():
    with pytest.raises(InputError, match="no column 'shop'"):
        keyed(SALES, task_column=["shop", "product"])
    with pytest.raises(InputError, match="'product'"):
        keyed(SALES.assign(product=SALES["product"].mask(SALES.index == 5)))
    clash = pd.DataFrame({"store": ["a/b", "a"], "product": ["c", "b/c"], "x": 1, "y": [1.5, 2]})
    with pytest.raises(InputError, match="would both be the task 'a/b/c'"):
        keyed(clash)


def test_every_way_to_name_a_task_gives_one_answer(model, answer):
    rows = SALES[SALES.store == "s0"].iloc[[0, 4]]
    X, shared = rows.drop(columns=[*KEYS, "y"]), {"unknown_task": "shared"}
    with pytest.raises(UnknownTaskError, match="s0/p0"):
        model.predict(rows)
    expected = model.predict(rows, **shared)
    pairs = list(zip(rows.store, rows["product"], strict=True))
    for task in (["s0/p0", "s0/p1"], pairs, rows[KEYS], np.array(pairs)):
        assert_allclose(model.predict(X, task, **shared), expected)
    assert_allclose(model.predict(X[:1], pairs[0], **shared), expected[0])
    assert_allclose(model.predict(rows.to_dict("records"), **shared), expected)
    assert_allclose(reloaded(model).predict(rows.set_index(KEYS), **shared), expected)
    found = answer(model, rows.iloc[::-1, ::-1].to_csv(index=False), **shared)
    assert found.tasks == ["s0/p1", "s0/p0"]
    assert_allclose(found.predictions, expected[::-1])
    with pytest.raises(InputError, match="columns 'store' and 'product'"):
        model.answer_files([rows.drop(columns="store")], Limits())


def test_a_slash_in_a_value_keeps_its_level():
    def slashed(frame):
        return frame.replace({"s1": "s/1", "p1": "n/a/1"})

    train, test = SALES[SALES.index // 4 != 4], SALES[SALES.index // 4 == 4]
    expected = fitted(train).predict(test, unknown_task="shared")
    model = reloaded(fitted(slashed(train)))
    assert_allclose(model.predict(slashed(test), unknown_task="shared"), expected)
    assert_allclose(model.predict(test, "s/1/n/a/1", unknown_task="shared"), expected)


def test_files_without_a_header_give_their_keys_by_position(read, answer):
    text = SALES.replace({f"{kind}{k}": k for kind in "sp" for k in range(3)}).to_csv(
        index=False, header=False
    )
    data = read(text, task_column=["1", "2"], label_columns=["6"])
    assert data.task_names[:2] == ("0/0", "0/1")
    assert answer(fit(data), text).tasks[3:5] == ["0/0", "0/1"]


def test_rows_uploaded_without_the_option_are_split_by_the_models_keys(model):
    plain, shared = read_frame(SALES, ReadOptions()), {"unknown_task": "shared"}
    errors = model.predict(SALES, **shared) - SALES.y
    for rows in (plain, SALES):
        found = model.evaluate(rows, **shared).overall["rmse"]
        assert found == pytest.approx(np.sqrt(np.mean(errors**2)))
    updated = update(model, [keyed(SALES[4:])], plain).model
    assert updated.info.tasks == [*model.info.tasks, "s0/p0"]
    assert updated.schema.key_groupings == [[0], [1]]


def test_scores_and_the_report_are_read_by_any_key_column(model):
    errors = (model.predict(SALES[4:]) - SALES.y[4:]) ** 2
    scores = model.evaluate(SALES[4:], versus=fitted(SALES, "pooled", {"ridge": 1}))
    for column in KEYS:
        found = {own.name: own.metrics["rmse"] for own in scores.by_key[column]}
        assert found == pytest.approx(dict(errors.groupby(SALES[column]).mean() ** 0.5))
        assert [own.name for own in scores.versus.by_key[column]] == list(found)
    report = fitted(SALES, report=True).report
    tasks, stores = report.to_frame(), report.by("store").to_frame().set_index("task")
    expected = (tasks.rmse_pooled**2).groupby(tasks.task.str[:2]).mean() ** 0.5
    assert_allclose(stores.rmse_pooled, expected[stores.index])
    assert_allclose(stores.gain_pooled, stores.rmse_pooled - stores.rmse)
    with pytest.raises(InputError, match=r"no key column 'shop'.*'store' and 'product'"):
        report.by("shop")


def test_several_label_columns_keep_their_levels_and_their_units_apart():
    train, test = without_pairs(sales(5, 4).assign(z=lambda rows: 100 * rows.y))
    spec = TrainSpec(method="bayes", report=True)
    model = training_for(keyed(train, label_columns=["y", "z"]), spec).run()
    found = model.answer(test.drop(columns=["y", "z"]), unknown_task="shared").targets
    assert np.std(found["y"].predictions - test.y) < 1.7
    assert np.std(found["z"].predictions - test.z) < 170
    assert {"s0/y", "s0/z"} < set(model.report.by("store").to_frame().task)
