"""Rows to predict are read as the training data was."""

import json

import numpy as np
import pandas as pd
import pytest

from jointfit.errors import InputError
from tests.support.files import (
    CLEAN,
    as_csv,
    fit,
    flats,
    saved,
    workbook,
)


def test_prediction_matches_columns_by_name(read, encode):
    assert encode(read(CLEAN), "B,extra,a\n7,x,8\n", task="Bern") == [[8, 7]]
    with pytest.raises(InputError, match="'b'"):
        encode(read(CLEAN), "task,a\nBern,1\n")


FLATS = flats()
NUMBERS = FLATS[["price", "rooms", "y"]]


def test_an_unseen_category_sets_no_indicator(read, answer):
    model = fit(read("plan,y\n" + "basic,1.5\npro,3.5\n" * 6, problem="regression"))
    basic, unseen, pro = answer(model, "plan\nbasic\ngold\npro\n").predictions
    assert basic < 2.5 < pro
    assert unseen == pytest.approx(2.5)


def test_an_offset_is_learned_alike_from_dense_and_sparse_files(read, answer):
    x = np.resize([0, 0, 1.5, 0, -2.25, 4], 60)
    table = "x,y\n" + "".join(f"{v},{100 + v}\n" for v in x)
    lines = "".join(f"{100 + v} 1:{v}\n" if v else "100\n" for v in x)
    files = [table, {"a.svm": lines}]
    first, second = (
        answer(fit(read(own), params={"ridge": 0.01}), own).predictions for own in files
    )
    assert first == pytest.approx(second)
    assert first == pytest.approx(100 + x, abs=0.1)


ROWS = NUMBERS.to_numpy()[:, :2]
UNNAMED = {
    "as in training": as_csv(NUMBERS, header=False),
    "without labels": as_csv(NUMBERS.drop(columns="y"), header=False),
    "with a header": as_csv(NUMBERS),
    "numbered by pandas": pd.DataFrame(ROWS).to_csv(),
    "numbered, without an index": as_csv(pd.DataFrame(ROWS)),
    "savetxt": saved(lambda f: np.savetxt(f, ROWS)),
    "npy": saved(lambda f: np.save(f, ROWS)),
    "json": json.dumps(ROWS.tolist()),
}


@pytest.mark.parametrize("way", UNNAMED)
def test_a_model_of_unnamed_columns_takes_them_in_order(read, predict, way):
    model = fit(read(UNNAMED["as in training"], label_columns=["3"]))
    assert predict(model, {"rows": UNNAMED[way]}) == model.predict(ROWS, "data")


@pytest.mark.parametrize(
    "row",
    ["104.5,3\n", "[104.5, 3]", saved(lambda f: np.save(f, [104.5, 3]))],
    ids=["csv", "json", "npy"],
)
def test_one_unnamed_row(read, predict, row):
    model = fit(read(UNNAMED["as in training"], label_columns=["3"]))
    assert predict(model, {"row": row}) == model.predict([[104.5, 3]], "data")


@pytest.mark.parametrize("header", [False, True])
@pytest.mark.parametrize("absent", [[], ["y"], ["task", "y"]])
def test_columns_that_were_given_by_position(read, answer, predict, header, absent):
    table = FLATS.rename(columns={"task": "town"})
    model = fit(read(as_csv(table, header=header), task_column="1", label_columns=["-1"]))
    rows = as_csv(table.loc[:, ~FLATS.columns.isin(absent)], header=header)
    task = "Bern" if "task" in absent else None
    assert answer(model, rows, task=task).tasks == [task or town for town in table.town]
    assert predict(model, rows, task=task) == fit(read(as_csv(FLATS))).predict(FLATS, "Bern")


def test_a_column_called_task_that_was_ignored_stays_so(read, answer):
    model = fit(read(CLEAN, ignore_columns=["1"]))
    assert answer(model, CLEAN).tasks == ["data"] * 4


def test_a_column_of_a_matrix_may_hold_categories(read, predict):
    files = {"a.npy": saved(lambda f: np.save(f, NUMBERS.to_numpy()))}
    model = fit(read(files, label_columns=["3"], categorical_columns=["2"]))
    expected = fit(read(as_csv(NUMBERS), categorical_columns=["rooms"])).predict(NUMBERS, "data")
    assert predict(model, files) == expected
    assert predict(model, {"rows": UNNAMED["npy"]}) == expected


def test_a_second_file_of_labels_is_ignored(read, predict):
    files = {"rows.csv": UNNAMED["without labels"], "y.csv": as_csv(NUMBERS.y)}
    model = fit(read(files))
    assert predict(model, files) == model.predict(ROWS, "rows")


def test_a_model_of_words_asks_for_a_header(read, answer):
    with pytest.raises(InputError, match="has no header"):
        answer(fit(read(as_csv(FLATS))), as_csv(FLATS, header=False))


@pytest.mark.parametrize("header", [False, True])
@pytest.mark.parametrize("last", ["lift", "plan"])
def test_tasks_with_their_own_columns(read, predict, header, last):
    tables = {"p": FLATS[["price", "rooms", "y"]], "q": FLATS[["rooms", "price", last, "y"]]}
    tables["q"] = tables["q"].astype({last: int if last == "lift" else str})
    files = {f"{name}.csv": as_csv(own, header=header) for name, own in tables.items()}
    model = fit(read(files, feature_space="per_task", label_columns=["-1"]))
    for name, table in tables.items():
        expected = fit(read(as_csv(table), feature_space="per_task")).predict(table, "data")
        for rows in (table, table.drop(columns="y")):
            assert predict(model, {f"{name}.csv": as_csv(rows, header=header)}) == expected


def test_several_label_columns_are_predicted_one_at_a_time(read, answer):
    model = fit(read(as_csv(FLATS.assign(z=FLATS.y + 50)), label_columns=["y", "z"]), "independent")
    reply = answer(model, as_csv(FLATS), task="z")
    assert reply.tasks == [f"{town}/z" for town in FLATS.task]
    assert reply.predictions == pytest.approx(
        np.add(answer(model, as_csv(FLATS), task="y").predictions, 50)
    )
    with pytest.raises(InputError, match="columns 'y' and 'z', one at a time"):
        answer(model, as_csv(FLATS))


def test_a_given_task_stands_in_for_blank_ones(read, answer):
    reply = answer(fit(read(CLEAN)), "task,a,b\n,2,25\nbern,2,30\n", task="Bern")
    assert (reply.tasks, reply.warnings) == (["Bern", "Bern"], [])


def test_a_file_named_like_labels_may_be_a_task(read, answer):
    model = fit(read({"x.csv": as_csv(NUMBERS), "y.csv": as_csv(NUMBERS)}))
    assert answer(model, dict.fromkeys(["x.csv", "y.csv"], "price,rooms\n1,2\n")).tasks == [
        "x",
        "y",
    ]


@pytest.mark.parametrize(
    ("trained", "cell"),
    [
        (["00501", "10001"], 501),
        (["1", "2", "4+"], 1.0),
        (["True", "False", "maybe"], True),
        (["12%", "7%"], 0.12),
        ([None, "a", "b"], None),
        (["F", "M"], "f"),
        (["02/01/2024", "25/12/2023"], "02/01/2024"),
        (["02/01/2024", "25/12/2023"], pd.Timestamp("2024-01-02")),
    ],
)
def test_one_row_is_typed_by_the_model_and_not_by_its_looks(read, predict, trained, cell):
    table = NUMBERS.assign(c=np.resize(np.array(trained, object), 24))
    model, row = fit(read(as_csv(table))), NUMBERS[:1].assign(c=[cell])
    expected = model.predict(table[:1], "data")
    assert model.predict(row, "data") == pytest.approx(expected)
    for content in (
        as_csv(row),
        workbook(new=row),
        saved(row.to_parquet),
        row.to_json(date_format="iso"),
    ):
        assert predict(model, {"row": content}) == expected
