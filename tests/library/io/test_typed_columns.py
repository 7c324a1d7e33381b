"""Columns whose type a file or a data frame states: narrow floats, extension types and vectors."""

import io
import json
import uuid
import zipfile
from datetime import datetime

import numpy as np
import openpyxl
import pandas as pd
import polars as pl
import pyarrow as pa
import pyarrow.parquet as pq
import pytest

from jointfit import JointRegressor
from jointfit.errors import InputError
from jointfit.io.options import ReadOptions
from jointfit.schema.read import read_frame
from jointfit.training.updates import update
from tests.support.files import EXACT, fit, saved, values, zipped


@pytest.mark.parametrize("form", ["frame", "parquet"])
def test_a_code_is_matched_at_the_columns_precision(read, matched, form):
    table = pd.DataFrame({"x": [1.5, -999.9, 2.5], "y": [1.5, 2, -999.9]}, dtype="float32")
    options = {"missing_values": [-999.9]}
    dataset = read({"rows": saved(table.to_parquet)}, **options)
    dataset = read_frame(table, ReadOptions(**options)) if form == "frame" else dataset
    np.testing.assert_array_equal(dataset.labels.y, [1.5, 2, np.nan])
    for numbers in (values(dataset), matched(dataset, table, form).frame.numbers):
        np.testing.assert_array_equal(numbers, [[1.5], [np.nan], [2.5]])


def test_sparks_times_keep_a_far_date(read):
    days = [datetime(9999, 12, 31), datetime(2024, 1, 5)]
    table = pa.table({"until": pa.array(days, pa.timestamp("us")), "y": [1, 2]})
    content = saved(lambda f: pq.write_table(table, f, use_deprecated_int96_timestamps=True))
    assert read({"rows": content}).frames[0].cells(0) == days


def test_parquet_reads_as_the_frame_that_it_came_from(read):
    table = pd.DataFrame(
        {
            "month": pd.period_range("2020-01", periods=4, freq="M").insert(1, pd.NaT),
            "band": pd.arrays.IntervalArray.from_tuples([(0, 1), (1, 2)] * 2 + [(0, 1)]),
            "y": np.arange(5) / 2,
        },
        pd.RangeIndex(10, 20, 2, name="age"),
    )
    for dataset in (read({"rows": saved(table.to_parquet)}), read_frame(table, ReadOptions())):
        frame = dataset.frames[0]
        cells = {name: frame.cells(j) for j, name in enumerate(frame.columns())}
        assert cells["age"] == [10, 12, 14, 16, 18]
        assert cells["month"][:3] == [datetime(2020, 1, 1), None, datetime(2020, 2, 1)]
        assert cells["band"][:2] == ["(0, 1]", "(1, 2]"]


def test_uuids_and_json_in_parquet_are_text(read):
    shops = [uuid.UUID(int=k) for k in (1, 2, 1)]
    table = pa.table(
        {
            "task": pa.array([shop.bytes for shop in shops], pa.uuid()),
            "tags": pa.array(['{"a": 1}', "[]", None], pa.json_()),
            "y": [1.5, 2, 3],
        }
    )
    dataset = read({"rows": saved(lambda f: pq.write_table(table, f))})
    assert dataset.task_names == (str(shops[0]), str(shops[1]))
    assert dataset.frames[0].cells(0) == ['{"a": 1}', None, "[]"]


VECTORS = np.random.default_rng(0).normal(size=(20, 3))
EMBEDDED = pd.DataFrame({"task": "a", "emb": list(VECTORS), "y": VECTORS @ [1, 2, -1]})
AS_LISTS = EMBEDDED.assign(emb=VECTORS.tolist())


@pytest.mark.parametrize("form", ["arrays", "lists", "polars", "parquet", "json"])
def test_a_column_of_vectors_is_so_many_features(read, answer, form):
    frames = {"arrays": EMBEDDED, "lists": AS_LISTS}
    frames["polars"] = pl.DataFrame(
        {"task": ["a"] * 20, "emb": VECTORS, "y": EMBEDDED.y.to_numpy()}
    )
    records = AS_LISTS.to_dict("records")
    files = {"rows": json.dumps(records) if form == "json" else saved(EMBEDDED.to_parquet)}
    dataset = read_frame(frames[form], ReadOptions()) if form in frames else read(files)
    assert (dataset.frames[0].names, values(dataset)) == (
        ["emb[0]", "emb[1]", "emb[2]"],
        VECTORS.tolist(),
    )
    model, expected = fit(dataset, **EXACT), pytest.approx(EMBEDDED.y.tolist(), abs=1e-5)
    assert model.predict(frames.get(form, records), "a") == expected
    assert answer(model, files).predictions == expected
    assert update(model, [dataset], read(files)).dataset.n_rows == 20


def test_vectors_in_an_estimator_and_of_the_wrong_length(read):
    X = EMBEDDED[["emb"]]
    model = JointRegressor("pooled", EXACT["params"], report=False).fit(X, EMBEDDED.y)
    assert model.predict(X) == pytest.approx(EMBEDDED.y, abs=1e-5)
    with pytest.raises(InputError, match=r"Record 0, column 'emb'.* 4 numbers.* 3"):
        model.model_.predict([{"emb": [1, 2, 3, 4]}], "0")
    assert model.model_.answer([{"emb": None}], "0").warnings
    ragged = {"rows": saved(pd.DataFrame({"emb": [[1, 2], [3]], "x": 1, "y": [1, 2]}).to_parquet)}
    with pytest.raises(InputError, match="row 2, column 'emb'"):
        read(ragged)
    assert read(ragged, ignore_columns=["emb"]).frames[0].names == ["x"]


def with_formulas(results=None):
    """As openpyxl writes them, or with these stored results, as XlsxWriter does."""
    book = openpyxl.Workbook()
    for row in (["x", "y"], [1, "=A2*2"], [2, "=A3*2"]):
        book.active.append(row)
    with zipfile.ZipFile(io.BytesIO(saved(book.save))) as archive:
        files = {name: archive.read(name).decode() for name in archive.namelist()}
    sheet = files["xl/worksheets/sheet1.xml"].replace("<v />", "<v></v>").replace("<v/>", "<v></v>")
    for result in results or ():
        sheet = sheet.replace("<v></v>", f"<v>{result}</v>", 1)
    return {"book.xlsx": zipped(files | {"xl/worksheets/sheet1.xml": sheet})}


@pytest.mark.parametrize("results", [None, [0, 0]])
def test_formulas_without_results_are_refused(read, results):
    with pytest.raises(InputError, match=r"cell B2 has a formula.*Open the file"):
        read(with_formulas(results))


def test_formulas_with_results_are_read(read):
    assert read(with_formulas([0, 4])).labels.y.tolist() == [0, 4]
