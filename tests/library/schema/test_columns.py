"""Which column is which, and what its cells mean."""

import numpy as np
import pandas as pd
import pytest

from jointfit.errors import InputError
from tests.support.files import (
    as_csv,
    fit,
    flats,
    sizes,
    values,
)


@pytest.mark.parametrize(
    ("cells", "expected"),
    [
        (["1,234.5", "(12)"], [1234.5, -12]),
        (["1.234,5", "1.200"], [1234.5, 1200]),
        (["12.5%", "7%"], [0.125, 0.07]),
        (["$1,200.50", "-$3"], [1200.5, -3]),
        (["３５．５", "−2"], [35.5, -2]),
        (["Yes", "no"], [1, 0]),
        (["13/01/1970", "02/01/1970"], [12 * 86400, 86400]),
        (["2 Jan 1970", "1970-01-01T01:00:00Z"], [86400, 3600]),
        (["02JAN1970:01:00:00", "01-JAN-70 01.30.00.000000 PM"], [90000, 48600]),
        (["Thu Jan 01 1970 03:00:00 GMT+0100 (CET)", "Fri Jan  2 00:00:05 1970"], [7200, 86405]),
        (["0 days 09:30:00", "1 day, 2:00:00"], [9.5, 26]),
        (["NA", "2"], [np.nan, 2]),
    ],
)
def test_spellings(read, cells, expected):
    dataset = read("a,y\n" + "".join(f'"{cell}",1\n' for cell in cells))
    np.testing.assert_array_equal(np.ravel(values(dataset)), expected)


def test_a_name_beside_a_number_is_text_and_a_numbered_id_is_not(read):
    shops = np.resize(["FRESHMART", "TANKPOINT", "BIO*MARKT", "ROADGAS"], 40)
    table = pd.DataFrame({"line": [f"{shop} {7919 * k}" for k, shop in enumerate(shops)]})
    table = table.assign(ref=[f"INV-{k}" for k in range(40)], y=np.isin(shops, shops[:2]))
    dataset = read(as_csv(table))
    assert dataset.frames[0].columns() == {"line": "text"}
    assert list(fit(dataset).predict([{"line": f"{s} 5"} for s in shops[:4]], "data")) == [
        1,
        1,
        0,
        0,
    ]


def test_task_names_stay_intact(read):
    names = ("007", "7", "NA", "1.10", "1.1")
    assert read("task,a,y\n" + "".join(f"{name},1,2\n" for name in names)).task_names == names


def test_a_name_that_was_guarded_from_excel(read):
    assert read('task,a,y\n="007",1,2\n"=""7""",2,3\n').task_names == ("007", "7")


def test_an_accent_is_one_letter_however_it_is_stored(read):
    assert read("task,a,y\nZ\u00fcrich,1,2\nZu\u0308rich,2,3\n").task_names == ("Zürich",)


def test_label_columns_are_tasks(read):
    dataset = read("a,p,q,r\n1,1,,3\n2,,2,3\n3,1,,3\n", label_columns=["p", "q", "r"])
    counts = [(task.name, task.n_labelled) for task in dataset.summary().tasks]
    assert counts == [("p", 2), ("q", 1), ("r", 3)]


def test_label_options(read):
    changes = {"a": {"1": "spam"}}
    dataset = read("task,x,y\na,1,+1\na,2,tbd\n", label_map=changes, unlabelled_value="tbd")
    assert dataset.labels.values == ["spam"]
    assert np.isnan(dataset.labels.y[1])


@pytest.mark.parametrize("form", ["csv", "json"])
def test_spaces_do_not_split_a_task(read, form):
    table = pd.DataFrame(
        {"task": ["St. Gallen", " St. Gallen ", "St.\u00a0Gallen"], "a": 1, "y": 2}
    )
    assert sizes(read({f"a.{form}": getattr(table, f"to_{form}")()})) == {"St. Gallen": 3}


def test_each_label_column_is_judged_alone(read):
    targets = read(as_csv(flats()), label_columns=["y", "plan"]).summary().targets
    assert [own.problem for own in targets.values()] == ["regression", "classification"]


def test_a_code_for_no_label_is_found_beside_a_column_of_classes(read):
    rows = pd.DataFrame({"x": range(60), "a": np.arange(60) / 7, "b": ["yes", "no"] * 30})
    rows.loc[::10, "a"] = -9999
    tasks = read(as_csv(rows), label_columns=["a", "b"]).summary().tasks
    assert [task.n_labelled for task in tasks] == [54, 60]


@pytest.mark.parametrize(
    ("role", "expected"),
    [("time", [86400, 0, 86400, 172800]), ("group", [0, 1, 0, 2]), ("fold", [0, 1, 0, 2])],
)
def test_a_column_that_holds_rows_out_is_no_feature(read, encode, role, expected):
    text = "on,a,y\n1970-01-02,1,2\n1970-01-01,2,3\n1970-01-02,3,5\n1970-01-03,4,1\n"
    dataset = read(text, **{f"{role}_column": "on"})
    assert getattr(dataset, role).tolist() == expected
    assert encode(dataset, "a\n7\n") == [[7]]


def test_files_of_equal_task_names_are_joined(read):
    files = {f"{k}.csv": f"a,y\n{k},1\n" for k in (1, 2, 3)}
    dataset = read(files, task_names=["p", "q", "p"])
    assert (sizes(dataset), values(dataset)) == ({"p": 2, "q": 1}, [[1], [3], [2]])


def test_gaps_are_imputed_and_the_summary_says_so(read):
    dataset = read(as_csv(flats().assign(rooms=np.resize(["1", "NA", "3", ""], 24))))
    columns = {column.name: column for column in dataset.summary().columns}
    kinds = [columns[name].kind for name in flats()]
    assert kinds == ["task", "number", "number", "category", "boolean", "date", "label"]
    assert "Missing values take the mean" in columns["rooms"].note


THIN = "task,a,y\n" + "".join(f"full,{a},{'ham' if a < 0 else 'spam'}\n" for a in range(-10, 10))


@pytest.mark.parametrize(
    ("rows", "lack"),
    [
        ("thin,5,spam\n", "only one labelled row"),
        ("thin,5,spam\nthin,6,spam\n", "labels of only one class"),
        ("thin,5,\n", "no labels"),
    ],
)
def test_a_thin_task_rests_on_the_others(read, answer, rows, lack):
    model = fit(read(THIN + rows))
    assert any(f"{lack} in task 'thin'" in warning for warning in model.info.warnings)
    assert answer(model, "task,a\nthin,-9\nthin,9\n").predictions == ["ham", "spam"]


def test_a_task_without_labels_is_refused_where_nothing_is_shared(read):
    with pytest.raises(InputError, match="'thin'"):
        fit(read(THIN + "thin,5,\n", feature_space="per_task"))
