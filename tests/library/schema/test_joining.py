"""Joining two data sets gives what one upload of all their rows would."""

import json

import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_array_equal
from scipy import sparse

from jointfit.errors import InputError
from jointfit.schema.joining import join
from tests.support.files import as_csv, fit, flats, panel, sizes, values


def contents(dataset):
    """Each row's cells by name, whatever the order of columns and codes."""
    frames = [dataset.own_frame(t) for t in range(len(dataset.task_names))]
    cells = [{name: own.cells(j) for j, name in enumerate(own.columns())} for own in frames]
    y, classes = dataset.targets(dataset.summary().problem or "regression")
    roles = [getattr(dataset, role) for role in ("time", "time_offset", "weight", "exposure")]
    groups = dataset.group is not None and [dataset.levels["group"][k] for k in dataset.group]
    return (
        dataset.task_names,
        cells,
        y.tolist(),
        classes,
        [np.array(r).tolist() for r in roles],
        groups,
    )


TABLE = flats(30).assign(w=np.arange(30) % 4 / 2, e=1.5, g=list("abcde") * 6)
TABLE.loc[25:, ["task", "plan"]] = "Chur", "gold"
TABLE.loc[22:, "g"] = ["z", "a"] * 4
TABLE["sold"] = TABLE.sold.dt.tz_localize("Europe/Zurich")


@pytest.mark.parametrize("space", ["shared", "per_task"])
@pytest.mark.parametrize(
    "roles",
    [
        {},
        {"time_column": "sold", "weight_column": "w", "exposure_column": "e"},
        {"group_column": "g"},
    ],
)
@pytest.mark.parametrize(
    "y", [TABLE.y, ["no", "yes"] * 13 + ["maybe"] * 4, [0, 1] * 14 + ["x"] * 2]
)
def test_a_join_is_the_whole_table(read, space, roles, y):
    table, options = TABLE.assign(y=y), {"feature_space": space}

    def upload(rows, **more):
        return read({"a.json": json.dumps(rows.to_dict("records"), default=str)}, **more)

    first = upload(table[:20], **options, **roles)
    joined = join(first, upload(table[20:].iloc[:, ::-1], **options))
    assert contents(joined) == contents(upload(table, **options, **roles))
    assert sorted(joined.order) == list(range(30))
    assert contents(joined.take(joined.order < 20))[:2] == contents(first)[:2]


def test_one_more_month_is_joined_by_its_date(read):
    table = panel()
    joined = join(read(as_csv(table[:-3]), detect_time=True), read(as_csv(table[-3:])))
    assert contents(joined) == contents(read(as_csv(table), detect_time=True))
    with pytest.raises(InputError, match="lack the time, 'date'"):
        join(joined, read(as_csv(table[-3:].drop(columns="date"))))


def test_sparse_rows_stay_sparse_and_bring_new_columns(read):
    first = read({"a.svm": "1 qid:1 0:1\n2.5 qid:2 1:2\n"})
    joined = join(first, read({"b.svm": "3 qid:1 3:5\n4 qid:7 1:1\n"}))
    assert sparse.issparse(joined.frames[0].numbers)
    assert values(joined) == [[1, 0, 0, 0], [0, 0, 0, 5], [0, 2, 0, 0], [0, 1, 0, 0]]
    old, new = (
        read({"a.json": json.dumps([row])}, sparse_records=True)
        for row in ({"u": 1, "y": 1}, {"v": 2, "U": 3, "y": 2})
    )
    assert (join(old, new).frames[0].names, values(join(old, new))) == (
        ["u", "v"],
        [[1, 0], [3, 2]],
    )


def test_tasks_may_hold_different_columns(read):
    files = {"p.csv": "a,b,y\n1,2,3\n2,1,4.5\n", "q.csv": "b,y\n5,6\n7,1\n"}
    joined = join(read(files), read({"r.csv": "c,a,y\n1,8,9\n", "q.csv": "b,y\n2,2\n"}))
    assert contents(joined)[1] == [{"a": [1, 2], "b": [2, 1]}, {"b": [5, 7, 2]}, {"a": [8]}]
    assert joined.warnings == ["The model does not use the column 'c'."]
    assert fit(joined).info.tasks == ["p", "q", "r"]
    with pytest.raises(InputError, match="lacks the column 'b'"):
        join(read(files), read({"p.csv": "a,y\n1,2\n"}))


def test_spellings_of_a_task_or_a_class_are_one(read):
    first = read("task,a,w,y\n1,1,3,Yes\n2,2,3,No\n", weight_column="w")
    joined = join(first, read("task,a,y\n1.0,3,no\n1.0,4,\n"))
    assert (sizes(joined), joined.labels.values) == ({"1": 3, "2": 1}, ["Yes", "No"])
    assert_array_equal(joined.labels.y, [0, 1, np.nan, 1])
    assert joined.weight.tolist() == [3, 1, 1, 3]


@pytest.mark.parametrize("space", ["shared", "per_task"])
def test_taking_rows_drops_the_tasks_left_empty(read, space):
    table = pd.DataFrame({"task": list("ppqrr"), "a": [1.5, 2, 3, 4, 5], "w": 2, "y": range(5)})
    options = {"feature_space": space, "weight_column": "w"}
    taken = read(as_csv(table), **options).take(np.array([4, 0]))
    assert contents(taken) == contents(read(as_csv(table.iloc[[0, 4]]), **options))
