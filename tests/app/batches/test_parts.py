"""Files that are cut into parts are answered as if they had been read whole."""

import gzip
import io
import zipfile
from functools import cache

import numpy as np
import pandas as pd
import pytest

from jointfit.errors import InputError
from jointfit.io.options import Limits, Source
from jointfit_app.batches import answering, cutting, results
from jointfit_app.batches.schemas import BatchOptions
from jointfit_app.models.rendering import write_csv
from tests.support.patients import fit, patients
from tests.support.training import train

N = 600


def table(n=N, seed=0):
    rng = np.random.default_rng(seed)
    return pd.DataFrame(
        {
            "id": [f"{k:04}" for k in range(n)],
            "task": rng.choice(["north", "south"], n),
            "size": rng.uniform(0, 9, n).round(2),
            "visits": rng.integers(0, 9, n),
            "plan": rng.choice(["basic", "pro"], n),
            "joined": pd.date_range("2024-01-01", periods=n, freq="2h").strftime("%Y-%m-%d"),
        }
    )


@cache
def model(classes=False):
    rows = table(seed=1).drop(columns="id")
    y = rows["size"] + rows.visits + np.arange(N) / 100
    y = np.where(y > 11, "=high", "low") if classes else y
    tasks = [
        {"name": name, "X": own.drop(columns="task").to_dict("records"), "y": list(y[own.index])}
        for name, own in rows.groupby("task")
    ]
    return train(tasks, "pooled", params={"ridge": [1, 10]})


@pytest.fixture
def run(tmp_path, monkeypatch):
    """Answer files in parts of about 50 rows. It returns the table, and fills `run.warnings`."""
    monkeypatch.setattr(answering, "_PART_ROWS", 50)
    monkeypatch.setattr(cutting, "_HEAD_BYTES", 500)

    def sources(files):
        for k, content in enumerate(files.values()):
            (tmp_path / str(k)).write_bytes(content.encode() if type(content) is str else content)
        return [Source(name, tmp_path / str(k)) for k, name in enumerate(files)]

    def answer(files, model, write=results.as_csv, **options):
        batch = answering.Batch(model, BatchOptions(**options), Limits())
        plan = batch.prepare(sources(files), archive := tmp_path / "parts.zip")
        answer.n_parts, batch.warnings = plan["n_parts"], plan["warnings"]
        with archive.open("rb") as file:
            tables = [batch.answer_part(file, k) for k in range(answer.n_parts)]
        parts = [io.BytesIO() for _ in tables]
        for part, rows in zip(parts, tables, strict=True):
            results.save(rows, part)
            part.seek(0)
        answer.warnings = batch.warnings
        content = b"".join(write(parts, results.common_schema(rows.schema for rows in tables)))
        return read(content) if write is results.as_csv else pd.read_parquet(io.BytesIO(content))

    def whole(files, model, explain=False, **options):
        ask = model.explain_files if explain else model.answer_files
        found = ask(sources(files), Limits(), **options)
        write_csv(found, text := io.StringIO(newline=""))
        return read(text.getvalue().encode())

    answer.whole = whole
    return answer


def read(csv):
    return pd.read_csv(io.BytesIO(csv), dtype={"id": str})


def zipped(files):
    with zipfile.ZipFile(content := io.BytesIO(), "w") as archive:
        for name, text in files.items():
            archive.writestr(name, text)
    return content.getvalue()


def csv(rows, **options):
    return rows.to_csv(index=False, **options)


def by_task(pattern):
    groups = table().groupby("task")
    return {pattern.format(task): csv(rows.drop(columns="task")) for task, rows in groups}


def workbook():
    table().to_excel(content := io.BytesIO(), index=False)
    return content.getvalue()


def day_first():
    """Sorted, so that most parts do not show that the day comes first."""
    return table().assign(joined=pd.to_datetime(table().joined).dt.strftime("%d/%m/%Y"))


FORMS = {
    "csv": lambda: {"a.csv": csv(table())},
    "no last line break": lambda: {"a.csv": csv(table(), lineterminator="\r\n").rstrip()},
    "semicolons": lambda: {"a.csv": csv(table(), sep=";", decimal=",")},
    "utf-16": lambda: {"a.txt": csv(table().assign(note="é"), sep="\t").encode("utf-16")},
    "gzip": lambda: {"a.csv.gz": gzip.compress(csv(table()).encode())},
    "title and note": lambda: {"a.csv": f"Members\n\n{csv(table())}\nSource: the till\n"},
    "line breaks in cells": lambda: {"a.csv": csv(table().assign(note='a, "b"\n\nc\n'))},
    "stray quotes": lambda: {"a.csv": csv(table().assign(note="5_ tall")).replace("_", '"')},
    "ids like totals": lambda: {"a.csv": csv(table().assign(id=lambda t: "total " + t.id)[:-1])},
    "day first": lambda: {"a.csv": csv(day_first())},
    "json lines": lambda: {"a.jsonl": table().to_json(orient="records", lines=True)},
    "parquet": lambda: {"a.parquet": table().to_parquet()},
    "a file a task": lambda: by_task("{}.csv"),
    "a folder a task": lambda: {"a.zip": zipped(by_task("{}/rows.csv"))},
    "partitions": lambda: {"a.zip": zipped(by_task("rows/task={}/part-0.csv"))},
    "workbook": lambda: {"a.xlsx": workbook()},
}


@pytest.mark.parametrize("form", FORMS)
def test_parts_give_the_answers_of_the_whole_file(run, form):
    files, options = FORMS[form](), {"keep_columns": ["id"], "interval": 0.8}
    expected = run.whole(files, model(), **options)
    pd.testing.assert_frame_equal(run(files, model(), **options), expected)
    assert len(expected) >= N - 2
    assert run.n_parts > 8 or form == "workbook"


@pytest.mark.parametrize("options", [{"explain": True}, {"interval": 0.9}, {"threshold": 0.9}])
def test_classes_are_written_as_a_prediction_writes_them(run, options):
    files = {"a.csv": csv(table()[:150].assign(error="=1+1"))}
    found = run(files, model(True), keep_columns=["error"], **options)
    expected = run.whole(files, model(True), keep_columns=["error"], **options)
    expected = expected.rename(columns={"error": "kept_error"})
    pd.testing.assert_frame_equal(found, expected, check_dtype=False)  # 0.0 is written 0.
    assert set(found.kept_error) == {"'=1+1"}
    typed = run(files, model(True), results.as_parquet, **options)
    assert list(typed.prediction) == [label.lstrip("'") for label in found.prediction]


@pytest.mark.parametrize("clinics", [0, 3])
def test_several_label_columns_are_answered_from_the_labels_that_rows_have(run, clinics):
    fitted = fit(patients(clinics=clinics), known_labels=True)
    rows = patients(200, seed=1, clinics=clinics).drop(columns=["height", "type"])
    found = run(files := {"a.csv": csv(rows)}, fitted, interval=0.8)
    pd.testing.assert_frame_equal(found, run.whole(files, fitted, interval=0.8))
    expected = fitted.answer(rows).targets["mg/dl"].predictions
    assert found["prediction_mg/dl"].astype(float).tolist() == pytest.approx(expected)


def test_an_error_names_the_line_of_the_whole_file(run):
    rows = table().astype({"size": object})
    rows.loc[431, "size"] = "large"
    with pytest.raises(InputError, match=r"a\.csv, line 433, column 'size': 'large' is not a"):
        run({"a.csv": csv(rows)}, model())
    with pytest.raises(InputError, match=r"a\.parquet, row 432, column 'size'"):
        run({"a.parquet": rows.astype({"size": str}).to_parquet()}, model())


@pytest.mark.parametrize("write", [results.as_csv, results.as_parquet])
def test_skipped_rows_keep_their_place_and_their_kept_cells(run, write):
    expected = run.whole({"a.csv": csv(table())}, model(), keep_columns=["id"])
    rows = table().astype(object)
    rows.loc[[0, 77, 599], "size"] = ["large", "small", "large"]
    rows.loc[200:330, "task"] = "west"
    rows.loc[350, "task"] = None
    rows.loc[400, "joined"] = "soon"
    rows.loc[500, "plan"] = "a;b"
    files = {"a.csv": csv(rows).replace(";", ",")}
    found = run(files, model(), write, keep_columns=["id"], on_error="skip")
    assert list(found) == ["task", "prediction", "id", "error"]
    assert list(found.id) == list(rows.id)
    bad = found.error.notna()
    assert list(found.index[bad]) == [0, 77, *range(200, 331), 350, 400, 500, 599]
    assert found.prediction[bad].isna().all()
    np.testing.assert_allclose(found.prediction[~bad], expected.prediction[~bad])
    assert found.error[77].startswith("column 'size': 'small' is not a number")
    assert "no task 'west'" in found.error[300]
    assert "is not a date" in found.error[400]
    assert "has 7 values" in found.error[500]


@pytest.mark.parametrize("on_error", ["fail", "skip"])
def test_files_of_which_no_row_can_be_answered_are_refused_before_the_job(run, on_error):
    for files, cause in (
        ({"a.csv": csv(table().drop(columns="size"))}, "'size'"),
        ({"a.csv": csv(table().drop(columns="task"))}, "does not say which"),
        ({"a.csv": csv(table()[:0])}, "no rows"),
        ({"a.parquet": table()[:0].to_parquet()}, "no rows"),
        ({"a.parquet": table().to_parquet()[:-20]}, "damaged"),
    ):
        with pytest.raises(InputError, match=cause):
            run(files, model(), on_error=on_error)
        assert not hasattr(run, "n_parts")
