"""Weights, exposures, times and kept columns, in training and for a trained model."""

import io
import json
from dataclasses import replace

import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_array_equal

from jointfit.archive import read_archive, write_archive
from jointfit.data.dataset import FORMAT, Dataset
from jointfit.data.summary import DatasetSummary
from jointfit.errors import InputError
from jointfit.schema.schema import Schema
from tests.support.files import as_csv, flats, panel, saved, values, workbook
from tests.support.training import dataset as from_tasks

CLAIMS = "task,a,w,years,y\np,1,2,0.5,0\nq,2,0,1,3\np,3,1.5,2,-1\nq,4,,,\n"
ROLES = {"weight_column": "w", "exposure_column": "years"}
DAY = 86_400


def reopened(dataset):
    dataset.save(file := io.BytesIO())
    return Dataset.load(file)


def test_weights_and_exposures_are_no_features(read):
    dataset = reopened(read(CLAIMS, **ROLES))
    assert values(dataset) == [[1], [3], [2], [4]]
    assert (dataset.weight.tolist(), dataset.exposure.tolist()) == ([2, 1.5, 0, 1], [0.5, 2, 1, 1])
    summary = dataset.summary()
    assert (summary.weighted, summary.has_exposure, summary.labels.whole) == (True, True, True)
    assert summary.labels.first_negative == "data.csv, line 4, column 'y'"
    assert summary.labels.first_zero == "data.csv, line 2, column 'y'"
    assert [column.kind for column in summary.columns[2:4]] == ["weight", "exposure"]


@pytest.mark.parametrize(
    ("old", "new", "message"),
    [
        ("1.5,2", "-1.5,2", "line 4, column 'w': '-1.5' is negative"),
        ("1.5,2", "heavy,2", "line 4, column 'w': 'heavy' is not a number"),
        ("1.5,2", "inf,2", "line 4, column 'w'"),
        ("1.5,2", ",2", "line 4, column 'w': a labelled row needs its weight"),
        ("0,1,3", "0,0,3", "line 3, column 'years': '0' is not positive"),
        ("2,0.5,0\nq,2,0,1,3\np,3,1.5", "0,0.5,0\nq,2,0,1,3\np,3,0", "Every labelled row"),
    ],
)
def test_a_wrong_weight_or_exposure_is_refused_by_line(read, old, new, message):
    with pytest.raises(InputError, match=message):
        read(CLAIMS.replace(old, new), **ROLES)


def test_a_json_task_has_its_own_weights_and_exposures():
    task = {"name": "p", "X": [[1], [2]], "y": [0.5, 2], "weight": [1, 3], "exposure": [2, 4]}
    dataset = from_tasks([task])
    assert (dataset.weight.tolist(), dataset.summary().labels.whole) == ([1, 3], False)
    (rows,) = Schema.of(dataset).align([[5], [6]], 0, exposure=[7, 8])
    assert rows.exposure.tolist() == [7, 8]
    with pytest.raises(InputError, match="lacks the column 'exposure'"):
        Schema.of(dataset).align([[5]], 0)
    with pytest.raises(InputError, match=r"Task 'p', row 1.*is negative"):
        from_tasks([task | {"weight": [1, -3]}])


@pytest.mark.parametrize("form", ["csv", "json", "parquet", "records", "frame", "data set"])
def test_rows_to_predict_need_the_exposure_and_not_the_weight(read, matched, form):
    dataset = read(CLAIMS, **ROLES)
    rows = pd.DataFrame({"task": "p", "Years": [3, 0.25], "a": [1.5, 2], "y": [1, 2]})
    found = matched(dataset, rows, form)
    assert (found.exposure.tolist(), found.frame.numbers.tolist()) == ([3, 0.25], [[1.5], [2]])
    assert found.take(np.array([1])).exposure.tolist() == [0.25]
    with pytest.raises(InputError, match="lacks the column 'years'"):
        matched(dataset, rows.drop(columns="Years"), form)
    for wrong in (0, None):
        with pytest.raises(InputError, match=r"(?i)column 'years'"):
            matched(dataset, rows.assign(Years=[3, wrong]), form)


def test_roles_given_by_position(read, matched):
    named = read(CLAIMS, weight_column="3", exposure_column="4")
    rows = pd.DataFrame({"years": [3], "a": [1], "task": ["p"]})
    assert matched(named, rows, "csv").exposure.tolist() == [3]
    bare = read("1.5,2,3\n2.5,4,5\n", exposure_column="2", label_columns=["3"])
    assert matched(bare, "7.5,9\n", "text").exposure.tolist() == [9]


def test_what_the_first_release_stored_still_opens(read):
    dataset = read(as_csv(panel()), time_column="2")
    dataset.save(file := io.BytesIO())
    manifest, arrays = read_archive(file, FORMAT, 3)
    del manifest["levels"], manifest["label_places"], manifest["format_version"]
    manifest["reading"] = {"options": {"time_column": "2"}}
    write_archive(file := io.BytesIO(), FORMAT, 1, manifest, arrays)
    old = Dataset.load(file)
    assert (old.time_column, old.time_is_date) == ("date", True)
    summary = old.summary().model_dump(exclude={"weighted", "has_exposure"})
    summary["labels"] = {"numeric": True, "n_distinct": 3, "classes": None}
    assert not DatasetSummary(**summary).weighted


SERIES = {
    "monthly": panel(),
    "one task": panel()[::3],
    "weekdays": panel("B"),
    "hourly": panel("h"),
    "quarterly": panel("QE"),
    "with gaps": panel("D", 40).sample(frac=0.7, random_state=0),
    "repeated": pd.concat([panel()] * 3),
    "uneven waves": panel().assign(
        date=lambda t: t.date + pd.to_timedelta(t.index // 3 % 5 * 6, "D")
    ),
    "no other column": panel().drop(columns="x"),
}


@pytest.mark.parametrize("way", SERIES)
@pytest.mark.parametrize("space", ["shared", "per_task"])
def test_one_row_a_date_makes_the_time_column(read, way, space):
    text, options = as_csv(SERIES[way]), {"feature_space": space, "detect_time": True}
    dataset, stated = read(text, **options), read(text, time_column="date", **options)
    assert (dataset.time_column, dataset.time_is_date) == ("date", True)
    assert_array_equal(dataset.time, stated.time)
    assert (values(dataset), dataset.summary().split) == (values(stated), "time")
    assert "`detect_time`" in dataset.warnings[0]


@pytest.mark.parametrize(
    ("table", "options"),
    [
        (panel(), {"detect_time": False}),
        (panel(), {"group_column": "x"}),
        (panel().assign(task="one"), {}),
        (panel()[:12], {}),
        (flats(90), {}),
    ],
    ids=["turned off", "groups", "three rows a date", "four dates", "dates of sale"],
)
def test_other_dates_stay_features(read, table, options):
    dataset = read(as_csv(table), **{"detect_time": True} | options)
    assert (dataset.time, dataset.warnings) == (None, [])
    assert "date" in dataset.frames[0].kinds.values()


@pytest.mark.parametrize("form", ["csv", "json", "records", "frame"])
@pytest.mark.parametrize("columns", [["x"], []])
def test_rows_to_predict_carry_their_time_if_they_have_one(read, matched, form, columns):
    trained = panel()[["task", "date", *columns, "y"]]
    dataset = read(
        as_csv(trained, date_format="%d/%m/%Y").replace("01/", "13/", 1), time_column="date"
    )
    dates = ["02/01/1970", None, "1970-01-03T00:00+01:00"]
    rows = pd.DataFrame({"task": "a", "x": 1.5, "date": dates})
    found = matched(dataset, rows, form)
    assert_array_equal(found.time, [DAY, np.nan, 2 * DAY - 3600])
    assert (found.local_time[2], found.frame.width) == (2 * DAY, len(columns))
    with pytest.raises(InputError, match="'soon' is not a date"):
        matched(dataset, rows.assign(date="soon"), form)
    assert np.isnan(matched(dataset, rows.drop(columns="date"), form).time).all()


def test_a_time_may_be_a_plain_number(read, matched):
    dataset = read("week,a,y\n1,1,2\n2,2,3\n", time_column="week")
    assert (dataset.time_is_date, dataset.time_column) == (False, "week")
    assert matched(dataset, pd.DataFrame({"week": [9], "a": 1}), "records").time.tolist() == [9]


def test_a_detected_time_in_a_file_without_a_header(read, matched):
    options = {"task_column": "1", "label_columns": ["4"], "detect_time": True}
    found = matched(read(as_csv(panel(), header=False), **options), "a,1970-02-01,7.5\n", "text")
    assert (found.time.tolist(), found.frame.numbers.tolist()) == ([31 * DAY], [[7.5]])


def test_a_data_set_takes_the_roles_of_the_model(read):
    table = panel().assign(w=2.5)
    timed = read(as_csv(table), time_column="date", weight_column="w")
    plain = read(as_csv(table), detect_time=False)
    for ours, theirs in ((timed, plain), (plain, timed)):
        schema = Schema.of(ours)
        found = schema.conform(theirs)
        assert_array_equal(found.time, ours.time)
        assert_array_equal(found.weight, ours.weight)
        (rows,) = schema.align(theirs, np.arange(3), [])
        assert rows.frame.numbers.tolist() == values(ours)


def test_the_first_models_ignore_their_time_column(read, matched):
    dataset = read(as_csv(panel()), time_column="date")
    dataset = replace(dataset, reading={"options": {"time_column": "date"}})
    assert matched(dataset, panel().assign(date="soon"), "csv").time is None


KEPT = pd.DataFrame(
    {"id": ["007", "1.50", "NA"], "task": ["q", "p", "q"], "a": [1, 2, 3], "n": [4, 5, 6]}
)


@pytest.mark.parametrize(
    ("content", "numbers"),
    [
        (as_csv(KEPT), ["1", "2", "3"]),
        (KEPT.to_json(orient="records"), [1, 2, 3]),
        (saved(KEPT.to_parquet), [1, 2, 3]),
        (workbook(rows=KEPT), [1, 2, 3]),
    ],
    ids=["csv", "json", "parquet", "xlsx"],
)
def test_kept_columns_are_unchanged_and_in_input_order(read, rows_of, content, numbers):
    dataset = read("task,a,y\np,1,2\nq,2,3\n")
    rows = rows_of(dataset, {"rows": content}, keep_columns=["id", "A", "task"])
    expected = {"id": ["007", "1.50", "NA"], "A": numbers, "task": ["q", "p", "q"]}
    assert json.dumps(rows.kept) == json.dumps(expected)
    with pytest.raises(InputError, match="`keep_columns` names 'code'"):
        rows_of(dataset, {"rows": content}, keep_columns=["code"])


def test_kept_columns_of_a_large_file_and_of_uneven_records(read, rows_of):
    dataset = read("a,y\n1,2\n2,3\n")
    rows = rows_of(
        dataset, "id,a\n" + "1.50,1234567.125\n" * 70_000 + "007,1\n", keep_columns=["id"]
    )
    assert rows.kept["id"][-2:] == ["1.50", "007"]
    records = {"a.json": '[{"a": 1}, {"a": 2, "id": 9007199254740993}, {"a": 3}]'}
    assert rows_of(dataset, records, keep_columns=["id"]).kept == {"id": [None, 2**53 + 1, None]}


def test_rows_that_hold_little_take_little_memory(read):
    keys = {f"k{j}": 1 for j in range(200)}
    dataset = read({"a.json": json.dumps([keys | {"y": 1}])}, sparse_records=True)
    (rows,) = Schema.of(dataset).align([{}] * 30_000 + [{"k7": 2}], 0)
    assert rows.frame.numbers.nnz == 1
