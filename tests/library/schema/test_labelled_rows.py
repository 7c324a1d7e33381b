"""More labelled rows for a model, to evaluate, update or extend it, are read as its own were."""

import io

import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_allclose

from jointfit.data.dataset import Dataset
from jointfit.errors import InputError
from jointfit.io.options import Limits, ReadOptions
from jointfit.schema.read import Like, read_files
from jointfit.training.additions import add_tasks
from jointfit.training.updates import update
from tests.support.files import as_csv, fit, sizes
from tests.support.training import reloaded

EXACT = {"params": {"ridge": 1e-9}, "problem": "regression"}


@pytest.fixture(params=["like the model", "stored without options"])
def newer(request, sources):
    """Reads labelled files for a model, in either of the ways that they can reach it."""

    def read(model, files, **options):
        like = Like(model.schema, model.info.problem) if request.param == "like the model" else None
        dataset = read_files(sources(files), ReadOptions(**options), Limits(), like)
        dataset.save(file := io.BytesIO())
        return Dataset.load(file)

    return read


def rents(sizes, tasks="ab"):
    return pd.DataFrame({"task": np.resize(list(tasks), len(sizes)), "size": sizes}).eval(
        "y = 2 * size"
    )


def grouped(table, mark, sep):
    """Whole numbers with `mark` between their thousands."""
    cells = {name: [f"{n:,}".replace(",", mark) for n in table[name]] for name in ("size", "y")}
    return as_csv(table.assign(**cells), sep=sep)


@pytest.mark.parametrize(
    ("decimal", "mark", "sep"),
    [(",", ".", ";"), (",", ".", ","), (".", ",", ";"), (",", ".", "\t")],
)
def test_the_decimal_mark_is_the_models(read, newer, answer, decimal, mark, sep):
    old, new = rents(range(1100, 4000, 150)), rents([1250, 750, 3000, 2345])
    dataset = read(grouped(old, mark, sep), decimal=decimal, problem="regression")
    model = reloaded(fit(dataset, **EXACT))
    rows = newer(model, text := grouped(new, mark, sep))
    assert model.evaluate(rows).overall["rmse"] < 0.01
    assert update(model, [dataset], rows).dataset.labels.y.min() == 1500
    assert_allclose(answer(model, text).predictions, new.y, atol=0.01)


def test_a_clean_file_stays_clean_for_a_model_of_decimal_commas(read, newer):
    model = fit(read(grouped(rents(range(1100, 4000, 150)), ".", ";"), decimal=","), **EXACT)
    for text in ("task,size,y\na,1.234,2.468\n", "task;size;y\na;1.5;3.0\na;1.234;2.468\n"):
        assert model.evaluate(newer(model, text)).overall["rmse"] < 0.01


def test_a_stored_guess_that_cannot_be_undone_is_refused(read):
    model = fit(read(grouped(rents(range(1100, 4000, 150)), ".", ";"), decimal=","), **EXACT)
    with pytest.raises(InputError, match=r"'size'.*`like`"):
        model.evaluate(read("task;size;y\na;2.000;4.001\na;2;5\n"))


def test_the_order_of_day_and_month_is_the_models(read, sources):
    days = pd.date_range("2024-01-01", periods=12, freq="MS")
    text = as_csv(pd.DataFrame({"day": days.strftime("%d/%m/%Y"), "y": np.arange(12) / 2}))
    model = fit(dataset := read(text, date_order="dmy"))
    like = Like(model.schema, "regression")
    again = read_files(sources(text), ReadOptions(), Limits(), like)
    assert again.time.tolist() == dataset.time.tolist()


def mail(seed, n=40):
    """Task b writes its classes the other way round, and -1 is no label."""
    x = np.random.default_rng(seed).normal(size=n).round(2)
    table = pd.DataFrame({"task": ["a", "b"] * (n // 2), "x": x + np.sign(x)})
    table["y"] = ((x > 0) ^ (table.task == "b")).astype(int)
    table.loc[:3, "y"] = -1
    return table


LABEL_OPTIONS = {"unlabelled_value": -1, "label_map": {"b": {"0": 1, "1": 0}}}


@pytest.mark.parametrize("typed_again", [{}, LABEL_OPTIONS, {"unlabelled_value": -1}])
def test_labels_are_changed_as_the_models_were_and_only_once(read, newer, typed_again):
    dataset = read(as_csv(mail(0)), **LABEL_OPTIONS)
    model = reloaded(fit(dataset))
    rows = newer(model, as_csv(mail(1)), **typed_again)
    assert model.evaluate(rows, model).overall["accuracy"] == 1
    updated, joined = update(model, [dataset], rows)
    assert updated.info.classes == [0, 1]
    assert np.isnan(joined.labels.y).sum() == 8
    assert updated.evaluate(joined).overall["accuracy"] == 1
    assert updated.evaluate(mail(2)).overall["accuracy"] == 1


def test_an_added_task_takes_the_models_options_and_keeps_its_own(read, newer):
    model = fit(read(as_csv(mail(0)), **LABEL_OPTIONS), "independent")
    text = as_csv(mail(1).query("task == 'b'").assign(task="c"))
    larger = add_tasks(model, newer(model, text, label_map={"c": {"0": 1, "1": 0}}))
    assert reloaded(larger).evaluate(newer(larger, text)).overall["accuracy"] == 1


def test_rows_of_a_task_that_label_map_does_not_name(read, newer):
    model = fit(read(as_csv(mail(0)), **LABEL_OPTIONS))
    assert model.evaluate(newer(model, as_csv(mail(1)[::2]))).overall["accuracy"] == 1


def test_the_task_column_is_the_models(read, newer):
    old, new = (rents(n).rename(columns={"task": "town"}) for n in (range(9), np.arange(4) + 0.5))
    dataset = read(as_csv(old), task_column="town", problem="regression")
    model = fit(dataset, **EXACT)
    scores = model.evaluate(rows := newer(model, as_csv(new)))
    assert (scores.warnings, scores.overall["rmse"]) == ([], pytest.approx(0, abs=1e-4))
    assert sizes(update(model, [dataset], rows).dataset) == {"a": 7, "b": 6}


def test_columns_that_the_models_options_name_may_be_absent(read, sources):
    table = rents(range(12)).rename(columns={"y": "rent"}).assign(note="x", zip=[10, 20, 30] * 4)
    options = {
        "label_columns": ["rent"],
        "ignore_columns": ["note"],
        "categorical_columns": ["zip"],
    }
    model = fit(read(as_csv(table), **options, problem="regression"))
    for rows in (table, table.drop(columns="note").rename(columns={"rent": "y"})):
        found = read_files([rows], ReadOptions(), Limits(), Like(model.schema, "regression"))
        assert found.frames[0].columns() == {"size": "number", "zip": "category"}


UNNAMED = rents(np.arange(12) / 5 + 0.25).drop(columns="task")


@pytest.mark.parametrize("names", [["sales_new.csv"], ["january.csv", "february.csv"]])
def test_a_model_of_one_task_takes_unnamed_rows(read, newer, names):
    dataset = read({"sales_old.csv": as_csv(UNNAMED)})
    model, other = fit(dataset, **EXACT), fit(read({"other.csv": as_csv(UNNAMED)}))
    files = {
        name: as_csv(rents([20.5 + k, 30.5 + k])[["size", "y"]]) for k, name in enumerate(names)
    }
    scores = model.evaluate(rows := newer(model, files), other)
    assert (scores.overall["rmse"] < 1e-4, scores.versus.n) == (True, 2 * len(names))
    assert sizes(update(model, [dataset], rows).dataset) == {"sales_old": 12 + 2 * len(names)}


def test_a_model_of_one_task_still_gains_a_task_that_is_meant(read, newer):
    dataset = read({"bath.csv": (text := as_csv(UNNAMED))})
    model = fit(dataset, "independent")
    assert add_tasks(model, newer(model, {"york.csv": text})).info.tasks == ["bath", "york"]
    for rows in (
        newer(model, text, task_names=["york"]),
        newer(model, {"bath.csv": text, "york.csv": text}),
        newer(model, as_csv(UNNAMED.assign(task="york"))),
    ):
        assert update(model, [dataset], rows).model.info.tasks == ["bath", "york"]


@pytest.mark.parametrize("name", ["Aberdeen", "aberdeen.", "aberdéen"])
def test_a_new_task_that_looks_like_an_old_one_is_warned_of(read, newer, name):
    dataset = read(as_csv(rents(np.arange(12) / 5, ["aberdeen", "bath"])))
    model = fit(dataset, "independent")
    rows, said = newer(model, as_csv(rents([1.5, 2.2, 7.1], [name]))), f"'aberdeen' and {name!r}"
    for changed in (update(model, [dataset], rows).model, add_tasks(model, rows)):
        assert f"{said} were read as two tasks." in changed.info.warnings


def test_the_readings_warnings_reach_the_user(read, newer):
    dataset = read(as_csv(rents(np.arange(12) / 5)))
    model = fit(dataset, "independent")
    text = as_csv(rents([1.5, 2.2, 7.1], "a")) + "Total,10.8,21.6\n"
    found = (
        model.evaluate(newer(model, text)).warnings,
        update(model, [dataset], newer(model, text)).model.info.warnings,
        add_tasks(model, newer(model, text.replace("\na,", "\nc,"))).info.warnings,
    )
    assert all(any("is a totals row" in warning for warning in warnings) for warnings in found)
