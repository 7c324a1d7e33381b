"""What a data set may hold by mistake, although it can be read."""

import numpy as np
import pandas as pd
import pytest
import scipy.io

from tests.support.files import (
    as_csv,
    flats,
    saved,
    values,
    warned,
)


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


@pytest.mark.parametrize(
    ("other", "warns"), [("Koln", True), ("Köln.", True), ("Ｋöｌｎ", True), ("Köln+", False)]
)
def test_names_that_look_alike_are_warned_of(read, other, warns):
    dataset = read(f"task,town,y\nKöln,Köln,1.5\n{other},{other},2\n")
    assert warned(dataset, f"'Köln' and {other!r} were read as two tasks") == warns
    assert warned(dataset, "column 'town'", "two categories") == warns


@pytest.mark.parametrize("save", [scipy.io.savemat, lambda file, own: np.savez(file, **own)])
def test_training_and_test_arrays_are_no_two_tasks_without_a_word(read, save):
    arrays = {"X_train": np.eye(3, 2), "X_test": np.ones((3, 2))}
    arrays |= dict.fromkeys(["y_train", "y_test"], np.array([1.5, 2, 3]))
    files = {"a": saved(lambda file: save(file, arrays))}
    assert warned(read(files), "'train' and 'test' look like parts", "`variables`")
    picked = read(files, variables=["X_train", "y_train"])
    assert (values(picked), picked.warnings) == (np.eye(3, 2).tolist(), [])


def test_codes_keep_their_type_or_are_warned_of(read):
    shops = pd.DataFrame({"shop": [10, 20, 30] * 2, "y": [50.5, 70, 50] * 2})
    typed = read(
        {"a.json": shops.astype({"shop": "category"}).to_json(orient="table", index=False)}
    )
    assert typed.frames[0].columns() == {"shop": "category"}
    as_text = read({"a.parquet": saved(shops.astype({"shop": str}).to_parquet)})
    assert warned(as_text, "'shop' holds whole numbers as text", "`categorical_columns`")
