"""Inputs that could be read wrongly without a word: each gets its right value, or a message."""

import bz2
import io
import json
import zipfile
from dataclasses import replace
from datetime import datetime

import numpy as np
import pandas as pd
import pytest
import scipy.io

from jointfit.errors import InputError, UnknownTaskError
from jointfit.features.columns import Date
from tests.library.reading.files import (
    CLEAN,
    as_csv,
    fit,
    flats,
    of_first_release,
    saved,
    sizes,
    values,
    workbook,
    zipped,
)

EXACT = {"params": {"ridge": 1e-8}}


def warned(dataset, *parts):
    return any(all(part in warning for part in parts) for warning in dataset.warnings)


@pytest.mark.parametrize(
    ("name", "cells"),
    [
        ("school", ["Elm", "Oak", "Ash"] * 8),
        ("store_id", [11, 25, 7] * 8),
        ("k", [1] * 12 + [2] * 12),
    ],
)
def test_one_task_names_the_columns_that_could_split_it(read, name, cells):
    text = as_csv(flats()[["price", "rooms", "y"]].assign(**{name: cells}))
    assert read(text).task_names == ("data",)
    assert warned(read(text), "`task_column`", f"column {name!r}")
    assert read(text, task_names=["all"]).warnings == read(text, task_column=name).warnings == []


@pytest.mark.parametrize(
    ("labels", "said"),
    [
        (["yes"] * 400 + ["no"] * 795 + ["yse"], "label 'yse'. If it is a mistake for 'yes'"),
        (["yes"] * 8 + ["no"] * 9 + ["yse"], "label 'yse'"),
        ([0] * 90 + [1] * 60 + [11], "label 11"),
        ([0] * 90 + [1] * 60 + [0.1], "label 0.1"),
        (["yes"] * 100 + ["yse"], "a mistake for 'yes'"),
        (["yes"] * 600 + ["no"] * 595 + ["y"] * 5, "label 'y'. If it is a mistake for 'yes'"),
        (["paid"] * 500 + ["unpaid"] * 2, None),
        (["grade 1"] * 500 + ["grade 2"] * 400 + ["grade 3"] * 6, None),
        (["ham"] * 90 + ["spam"] * 2, None),
        (["red"] * 9 + ["green"] * 7 + ["blue"] * 2, None),
    ],
)
def test_a_class_of_very_few_rows_is_warned_of(read, labels, said):
    dataset = read(as_csv(pd.DataFrame({"task": "a", "x": 0.5, "y": labels})))
    assert warned(dataset, said) if said else dataset.warnings == []
    summary = dataset.summary().labels
    assert summary.counts == [labels.count(label) for label in summary.classes]


WHOLE, FLOATS = "task,x,y\n1,1,2.5\n2,2,7\n1,3,4\n", "task,x,y\n1.0,1,2.5\n2.0,2,7\n1.0,3,4\n"


def test_a_task_written_as_1_and_as_a_float(read, answer):
    both = read({"january.csv": WHOLE, "february.csv": FLOATS})
    assert warned(both, "'1' and '1.0' were read as two tasks")
    assert warned(read({"a.csv": WHOLE, "b.csv": "task;x;y\n1,0;1;2,5\n"}), "'1' and '1,0'")
    assert answer(fit(both), "task,x\n1.0,1\n1,1\n").tasks == ["1.0", "1"]
    records = '[{"task": 1, "x": 1, "y": 2}, {"task": 1.0, "x": 2, "y": 3}]'
    assert read({"a.json": records}).task_names == ("1",)
    for trained, rows in ((WHOLE, FLOATS), (FLOATS, WHOLE)):
        model = fit(read(trained), "independent")
        expected = answer(model, trained).predictions
        assert answer(model, rows).predictions == expected
        assert model.evaluate(read(rows)).overall == model.evaluate(read(trained)).overall
        for task in ("1", "1.0", 1, 1.0):
            assert model.predict([[1]], task, unknown_task="shared") == pytest.approx(expected[0])
        with pytest.raises(UnknownTaskError):
            model.predict([[1]], "01")


@pytest.mark.parametrize(
    ("other", "warns"), [("Koln", True), ("Köln.", True), ("Ｋöｌｎ", True), ("Köln+", False)]
)
def test_names_that_look_alike_are_warned_of(read, other, warns):
    dataset = read(f"task,town,y\nKöln,Köln,1.5\n{other},{other},2\n")
    assert warned(dataset, f"'Köln' and {other!r} were read as two tasks") == warns
    assert warned(dataset, "column 'town'", "two categories") == warns


DISCOUNTS = "discount,y\n" + "".join(f"{k}%,{50.5 + k}\n" for k in (27, 15, 8, 37, 10))


def test_a_bare_number_among_percentages(read, answer):
    model = fit(read(DISCOUNTS), **EXACT)
    assert answer(model, "discount\n20%\n").predictions == pytest.approx([70.5])
    fraction = model.answer([{"discount": 0.2}], "data")
    assert fraction.predictions == pytest.approx([70.5])
    assert warned(fraction, "0.2 has no % sign", "means 20%")
    for bare in (
        lambda: answer(model, "discount\n20\n"),
        lambda: model.predict([{"discount": 20}], "data"),
        lambda: model.predict(pd.DataFrame({"discount": [20]}), "data"),
        lambda: model.predict([[20]], "data"),
        lambda: model.evaluate(read("discount,y\n20,70.5\n")),
        lambda: read({"a.csv": "discount,y\n20,70.5\n", "b.csv": DISCOUNTS}),
    ):
        with pytest.raises(InputError, match=r"'discount'.*means 2,000%"):
            bare()
    assert model.evaluate(read(DISCOUNTS)).overall["rmse"] < 1e-3
    for lenient in (read(DISCOUNTS + "150%,200.5\n"), of_first_release(read(DISCOUNTS))):
        assert warned(answer(fit(lenient), "discount\n20\n"), "means 2,000%")


def test_a_percentage_for_a_model_of_bare_numbers(read, answer):
    model = fit(read(DISCOUNTS.replace("%", "")))
    assert warned(answer(model, "discount\n20%\n"), "'20%' was read as 0.2")


def shop_days(start, n, zone):
    days = pd.date_range(start, periods=n, tz=zone)
    return pd.DataFrame({"day": days, "y": np.where(days.day_of_week >= 5, 150.0, 100.0)})


ZONED = {
    "csv": as_csv,
    "words": lambda t: as_csv(t, date_format="%d %b %Y %H:%M %z"),
    "parquet": lambda t: saved(t.to_parquet),
}


@pytest.mark.parametrize("zone", ["Europe/Berlin", "Asia/Tokyo"])
@pytest.mark.parametrize("form", ZONED)
def test_the_weekday_is_the_one_written(read, answer, zone, form):
    dataset = read({"rows": ZONED[form](shop_days("2024-01-01", 42, zone))}, detect_time=False)
    model = fit(replace(dataset, problem="regression"), **EXACT)
    new, expected = shop_days("2024-02-09", 4, zone), pytest.approx([100, 150, 150, 100], abs=1e-3)
    assert values(dataset)[0] == [pd.Timestamp("2024-01-01", tz=zone).timestamp()]
    assert answer(model, {"rows": ZONED[form](new)}).predictions == expected
    assert model.predict(new, "rows") == expected
    assert model.predict(shop_days("2024-02-09", 4, None), "rows") == expected
    instant = [datetime.fromisoformat(f"2024-02-{t}") for t in ("10T00:00+09", "09T15:00+00")]
    assert model.predict([{"day": day} for day in instant], "rows") == pytest.approx([150, 100])


def test_a_stored_date_feature_still_follows_utc(read):
    frame = read("day,y\n1970-01-03T00:00+01:00,1\n").frames[0]
    old = Date.restore({"column": 0, "mean": 0.0, "periods": ["weekday"]}, {})
    assert (old.apply(frame, [])[0, -1], replace(old, local=True).apply(frame, [])[0, -1]) == (0, 1)


@pytest.mark.parametrize(
    "text",
    [
        "y;x;;,,,\n1,5;2,1;;\n2,5;3,4;;,\n;;;,,,\n;;;,,,\n",
        "y;x,,\n1,5;2,1\n2,5;3,4,,\n",
        "y;x,, \n1,5;2,1,, \n2,5;3,4,, \n",
        "y,x;;\n1.5,2.1;;\n2.5,3.4;;\n;;\n",
    ],
)
def test_lines_padded_with_another_separator(read, encode, text):
    dataset = read(text)
    assert (dataset.frames[0].names, dataset.labels.y.tolist()) == (["x"], [1.5, 2.5])
    assert values(dataset) == encode(dataset, text) == [[2.1], [3.4]]


@pytest.mark.parametrize("units", [",$,km,", ",-,[km],-", "string,float,float,float"])
@pytest.mark.parametrize("form", ["csv", "xlsx"])
def test_a_row_of_units_is_passed_over(read, encode, units, form):
    content = CLEAN.replace("\n", f"\n{units}\n", 1)
    if form == "xlsx":
        content = workbook(rents=pd.read_csv(io.StringIO(content)))
    dataset = read({"rows": content})
    assert (values(dataset), dataset.task_names) == (values(read(CLEAN)), ("Zürich", "Bern"))
    assert warned(dataset, " 2 describes the columns")
    assert encode(dataset, {"rows": content}) == encode(dataset, CLEAN)


def test_a_row_of_types_that_could_be_data_is_named_as_the_cause(read):
    with pytest.raises(InputError, match=r"line 2.*If the row describes the columns"):
        read("task,x,kind,y\n,,text,class\na,1,u,yes\na,2,v,no\n")


def test_a_mistyped_first_row_is_no_row_of_units(read, encode):
    with pytest.raises(InputError, match="line 2, column 'a'"):
        encode(read(CLEAN), "task,a,b\nZürich,one,two\nBern,1,2\n")


@pytest.mark.parametrize("by", [["region", "task"], ["region"]])
def test_the_folders_of_a_partitioned_table_are_columns(read, answer, tmp_path, by):
    table = flats().assign(region=["north east", "south", "a/b"] * 8)
    table.to_parquet(folder := tmp_path / "rents", partition_cols=by)
    files = {str(p.relative_to(tmp_path)): p.read_bytes() for p in folder.rglob("*.parquet")}
    dataset, clean = read({"rents.zip": zipped(files)}), read(as_csv(table))
    assert sizes(dataset) == sizes(clean)
    assert sorted(dataset.frames[0].strings[-1].values) == ["a/b", "north east", "south"]
    expected = pytest.approx(sorted(answer(fit(clean), as_csv(table)).predictions))
    assert sorted(answer(fit(dataset), as_csv(table)).predictions) == expected
    assert sorted(answer(fit(clean), {"new.zip": zipped(files)}).predictions) == expected


def test_partitions_without_a_task_are_one_table(read):
    files = {f"year={year}/part-0.csv": "a,y\n1.5,2\n" for year in (2023, 2024)}
    dataset = read({"rents.zip": zipped(files)})
    assert (sizes(dataset), values(dataset)) == ({"rents": 2}, [[1.5, 2023], [1.5, 2024]])


@pytest.mark.parametrize("nest", [dict, lambda **structs: {"data": structs}])
def test_two_structs_are_refused_until_one_is_picked(read, encode, nest):
    train, test = ({"X": np.eye(3, 2) * k, "y": [1.5, 2, 3]} for k in (1, 5))
    files = {"a.mat": saved(lambda f: scipy.io.savemat(f, nest(train=train, test=test)))}
    with pytest.raises(InputError, match=r"train\.X and .*test\.X.*`variables`"):
        read(files)
    dataset = read(files, variables=["train"])
    assert values(dataset) == train["X"].tolist()
    assert encode(dataset, files, variables=["test"]) == test["X"].tolist()
    with pytest.raises(InputError, match="`variables` names variable 'valid'"):
        read(files, variables=["valid"])


@pytest.mark.parametrize(
    ("pattern", "cell", "expected"),
    [
        ("yy-MM-dd", "24-03-05", "2024-03-05"),
        ("dd.MM.yy", "05.03.60", "1960-03-05"),
        ("yyyyMMdd", "20240305", "2024-03-05"),
        ('"yyyy-dd-MM HH:mm"', '"2024-05-03 14:30"', "2024-03-05 14:30"),
        ("\"yyyy-MM-dd'T'HH:mm:ssZ\"", "2024-03-05T01:00:00+0100", "2024-03-05"),
        ("'EEE, d MMM yy'", "'Tue, 5 Mar 24'", "2024-03-05"),
        ("", "2024-03-05T00:00:00", "2024-03-05"),
        ("yy-MM-dd", "2024-03-05", "2024-03-05"),
    ],
)
def test_an_arff_date_is_read_by_its_pattern(read, encode, pattern, cell, expected):
    header = f"@relation r\n@attribute on date {pattern}\n@attribute y real\n@data\n"
    dataset = read(files := {"a.arff": f"{header}{cell},1\n"})
    assert values(dataset) == encode(dataset, files) == [[pd.Timestamp(expected).timestamp()]]


@pytest.mark.parametrize(
    ("pattern", "cell"), [("yy-MM-dd", "'24-03-05 10:00'"), ("yyyy-ww", "2024-10")]
)
def test_an_arff_date_that_its_pattern_does_not_read_is_not_guessed(read, pattern, cell):
    header = f"@relation r\n@attribute on date {pattern}\n@attribute y real\n@data\n"
    with pytest.raises(InputError, match=r"line 5, column 'on'.*date pattern"):
        read({"a.arff": f"{header}{cell},1"})


@pytest.mark.parametrize(("pattern", "cell"), [("yy-MM-dd", "24-03-05"), ("yyyyMMdd", "20240305")])
def test_a_first_model_still_reads_an_arff_date_without_its_pattern(read, encode, pattern, cell):
    def arff(kind):
        return {"a.arff": f"@relation r\n@attribute on {kind}\n@attribute y real\n@data\n{cell},1"}

    first = of_first_release(read(arff("string")))
    assert encode(first, arff(f"date {pattern}")) == values(first)


@pytest.mark.parametrize(
    ("rows", "weights"),
    [
        ("1.5,'a b',2,{3}\n4,'5%',6\n", [3, 1]),
        ("1.5\t'a b'\t2\n4\t'5%'\t6\t{0.5}\n", [1, 0.5]),
        ("1.5, 'a b', 2 % the first, it's said\n4 '5%' 6%last\n", None),
        ("{0 1.5,\t2 2}, {3} % sparse\n{0 4, 1 '5%', 2 6}\n", [3, 1]),
    ],
)
def test_arff_rows_as_weka_reads_them(read, rows, weights):
    header = "@RELATION r % rents\n@attribute\ta\tREAL % m²\n@attribute c{'a b' '5%'}\n"
    dataset = read({"a.arff": f"{header}@attribute y real\n@data % follows\n{rows}"})
    assert (values(dataset), dataset.labels.y.tolist()) == ([[1.5], [4]], [2, 6])
    assert dataset.frames[0].cells(1) == ["a b", "5%"]
    assert (dataset.weight is None and weights is None) or dataset.weight.tolist() == weights
    assert len(fit(dataset).predict([{"a": 1, "c": "5%"}], "a")) == 1


def unflagged(name):
    """A zip whose one name has these bytes, with no word on their encoding."""
    with zipfile.ZipFile(buffer := io.BytesIO(), "w") as archive:
        archive.writestr("#" * len(name) + ".csv", "a,y\n1.5,2\n")
    return {"a.zip": buffer.getvalue().replace(b"#" * len(name), name)}


@pytest.mark.parametrize("name", ["k\u00f6ln".encode(), "ko\u0308ln".encode(), b"k\x94ln"])
def test_names_in_a_zip(read, answer, name):
    dataset = read(unflagged(name))
    assert dataset.task_names == ("köln",)
    assert bool(dataset.warnings) == (name == b"k\x94ln")
    model = fit(read("task,a,y\nköln,1,2\nbonn,2,3.5\nbonn,3,1\n"))
    assert answer(model, unflagged(name)).tasks == ["köln"]


@pytest.mark.parametrize("level", [1, 5, 9])
def test_bzip2_at_any_level(read, encode, level):
    files = {"a.csv.bz2": bz2.compress(CLEAN.encode(), level)}
    assert values(read(files)) == values(read(CLEAN))
    assert encode(read(CLEAN), files) == encode(read(CLEAN), CLEAN)


@pytest.mark.parametrize(
    ("columns", "content", "place"),
    [
        ("a,b", "a,b\n1,2\n,\n3,4\n", "line 3"),
        ("a,b", "a,b\n1,2\n3,4\n,,,\n", "line 4"),
        ("a,b", workbook(new=pd.DataFrame({"a": [1, None, 3], "b": [2, None, 4]})), "row 3"),
        ("a", "a\n1\n\n3\n\n", "line 3"),
        ("a,b", ",\n1,2\n3,4\n", "line 1"),
    ],
    ids=["csv", "at the end", "xlsx", "one column", "no header"],
)
def test_an_empty_row_to_predict_is_warned_of(read, answer, columns, content, place):
    table = pd.DataFrame({"a": [1.5, 2, 3], "b": [2.5, 1, 7], "y": [1.5, 2, 4]})
    reply = answer(fit(read(as_csv(table[[*columns.split(","), "y"]]))), {"rows": content})
    assert len(reply.predictions) == 2
    assert warned(reply, f"{place} is empty")


def test_task_overrides_and_default_task_fills(read, answer):
    model, rows = fit(read(CLEAN)), "task,a,b\n,2,25\nZürich,2,30\n"
    overridden = answer(model, rows, task="Bern")
    assert overridden.tasks == ["Bern", "Bern"]
    assert warned(overridden, "`default_task`")
    records = json.dumps([{"a": 2, "b": 25}, {"task": "Zürich", "a": 2, "b": 30}])
    for content in (rows, records):
        filled = answer(model, {"rows": content}, default_task="Bern")
        assert (filled.tasks, filled.warnings) == (["Bern", "Zürich"], [])
    files = dict.fromkeys(["Zürich.csv", "other.csv"], "a,b\n1,2\n")
    assert answer(model, files, default_task="Bern").tasks == ["Zürich", "Bern"]
    with pytest.raises(UnknownTaskError):
        answer(model, rows, default_task="Chur")


NUMBERS = flats()[["task", "price", "rooms", "y"]].eval("y = y + price / 100")


@pytest.mark.parametrize(
    ("column", "unit"), [("price", 1e-300), ("price", 1e140), ("y", 1e-29), ("y", 1e27)]
)
@pytest.mark.parametrize("method", ["bayes", "pooled"])
def test_the_unit_of_a_column_does_not_matter(read, answer, column, unit, method):
    def predicted(table):
        model = fit(read(as_csv(table)), method, params={})
        return np.array(answer(model, as_csv(table)).predictions)

    found = predicted(NUMBERS.assign(**{column: NUMBERS[column] * unit}))
    assert found / (unit if column == "y" else 1) == pytest.approx(predicted(NUMBERS), rel=1e-3)


@pytest.mark.parametrize(
    ("column", "unit"), [("y", 1e-160), ("y", 1e160), ("price", -1e200), ("price", 1e-315)]
)
def test_a_scale_that_cannot_be_computed_with_is_refused_by_name(read, column, unit):
    with pytest.raises(InputError, match=f"'{column}'.*to compute with"):
        read(as_csv(NUMBERS.assign(**{column: NUMBERS[column] * unit})))


def test_trees_see_a_column_of_tiny_numbers(read):
    table = flats(60)[["price", "y"]].eval("y = y + price / 100")
    tiny = table.assign(price=table.price * 1e-300)
    found, expected = (
        fit(read(as_csv(own)), "boost", params={}).predict(own) for own in (tiny, table)
    )
    assert np.corrcoef(expected, table.price)[0, 1] > 0.9
    assert found == pytest.approx(expected)


@pytest.mark.parametrize(
    ("others", "code", "warns"),
    [
        (range(20, 60), -1, True),
        (range(40), -1, False),
        (range(-2000, 2000, 100), -9999, True),
        (range(40), 888, True),
        (pd.date_range("2024-01-01", periods=40).date, "1900-01-01", True),
        (pd.date_range("2024-01-01", periods=40).date, "9999-12-31", True),
        (pd.date_range("1970-02-01", periods=40, freq="MS").date, "1970-01-01", False),
    ],
)
def test_other_codes_for_missing(read, others, code, warns):
    text = as_csv(pd.DataFrame({"x": [code, *others, code], "y": np.arange(42) / 2}))
    assert warned(read(text), f"'x' holds {code}") == warns
    assert np.isnan(values(read(text, missing_values=[code]))[0])


@pytest.mark.parametrize(
    ("rows", "lines"), [(",Weight,Sort,Kept\n,kg,,\n", [2, 3]), (",kg,,class\n", [2])]
)
def test_titles_and_units_above_classes(read, rows, lines):
    data = "a,1,u,yes\na,2,v,no\nb,3,u,yes\n"
    if len(lines) > 1:
        data = data.replace("yes", "1.5").replace("no", "2.5")
    dataset = read(f"task,x,kind,y\n{rows}{data}")
    assert values(dataset) == [[1], [2], [3]]
    assert [int(w.split()[2]) for w in dataset.warnings if "describes" in w] == lines


@pytest.mark.parametrize("save", [scipy.io.savemat, lambda file, own: np.savez(file, **own)])
def test_training_and_test_arrays_are_no_two_tasks_without_a_word(read, save):
    arrays = {"X_train": np.eye(3, 2), "X_test": np.ones((3, 2))}
    arrays |= dict.fromkeys(["y_train", "y_test"], np.array([1.5, 2, 3]))
    files = {"a": saved(lambda file: save(file, arrays))}
    assert warned(read(files), "'train' and 'test' look like parts", "`variables`")
    picked = read(files, variables=["X_train", "y_train"])
    assert (values(picked), picked.warnings) == (np.eye(3, 2).tolist(), [])


def test_two_structs_that_name_their_fields_differently_are_refused(read):
    X, y = np.eye(3, 2), [1.5, 2, 3]
    structs = {"train": {"X": X, "y": y}, "test": {"data": X, "labels": y}}
    with pytest.raises(InputError, match=r"train\.X and test\.data"):
        read({"a.mat": saved(lambda file: scipy.io.savemat(file, structs))})


def test_folders_without_column_names_are_not_merged_without_a_word(read):
    files = {f"{folder}/part-0.csv": "a,y\n1.5,2\n" for folder in ("north/a", "south/a", "south/b")}
    assert warned(read({"a.zip": zipped(files)}), "north/a and south/a were read as one task")


def test_codes_keep_their_type_or_are_warned_of(read):
    shops = pd.DataFrame({"shop": [10, 20, 30] * 2, "y": [50.5, 70, 50] * 2})
    typed = read(
        {"a.json": shops.astype({"shop": "category"}).to_json(orient="table", index=False)}
    )
    assert typed.frames[0].columns() == {"shop": "category"}
    as_text = read({"a.parquet": saved(shops.astype({"shop": str}).to_parquet)})
    assert warned(as_text, "'shop' holds whole numbers as text", "`categorical_columns`")
