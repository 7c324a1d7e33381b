"""pandas, polars and pyarrow frames, by column name and with their types."""

import io
from datetime import datetime

import numpy as np
import pandas as pd
import polars as pl
import pyarrow as pa
import pytest

from jointfit.client.payloads import files_body
from jointfit.errors import InputError
from jointfit.io.options import Limits, ReadOptions
from jointfit.schema.read import Arrays, read_arrays, read_frame
from tests.support.files import as_csv, fit, flats, saved, values

LIBRARIES = {
    "pandas": lambda table: table,
    "pandas with Arrow types": lambda table: table.convert_dtypes(dtype_backend="pyarrow"),
    "polars": pl.from_pandas,
    "lazy polars": lambda table: pl.from_pandas(table).lazy(),
    "pyarrow": pa.Table.from_pandas,
    "a record batch": pa.RecordBatch.from_pandas,
}
FLATS = flats().astype({"plan": "category"})
FLATS.loc[3, ["price", "plan"]] = None


def stored(dataset):
    dataset.save(file := io.BytesIO())
    return file.getvalue()


@pytest.fixture
def upload(read):
    def uploaded(frame, **options):
        with files_body(frame, {}) as body:
            ((_, (name, file)),) = body["files"]
            return read({name: file.getvalue()}, **options)

    return uploaded


@pytest.mark.parametrize("library", LIBRARIES)
def test_a_frame_is_read_by_name_with_its_types(read, upload, answer, library):
    frame, other_order = (LIBRARIES[library](own) for own in (FLATS, FLATS.iloc[:, ::-1]))
    assert stored(read_frame(frame, ReadOptions())) == stored(upload(frame))
    clean = fit(read(as_csv(FLATS)), "independent")
    expected = pytest.approx(answer(clean, as_csv(FLATS)).predictions)
    for model in (clean, fit(upload(frame), "independent")):
        assert model.answer(other_order, list(FLATS.task)).predictions == expected
        assert model.answer_files([other_order], Limits()).predictions == expected
    with pytest.raises(InputError, match="lacks the column 'rooms'"):
        clean.predict(LIBRARIES[library](FLATS.drop(columns="rooms")), "Bern")


@pytest.mark.parametrize("form", [list, np.array, pd.Series, pl.Series, pa.array])
def test_labels_and_weights_may_come_beside_the_frame(upload, form):
    weights, rows = (np.arange(24) % 3).tolist(), FLATS.drop(columns="y")
    given = Arrays(rows, form(FLATS.y.tolist()), weight=form(weights))
    dataset = read_arrays([given], ReadOptions())
    whole = upload(FLATS.assign(weight=weights), label_columns=["y"], weight_column="weight")
    assert (dataset.task_names, dataset.weight.tolist()) == (
        whole.task_names,
        whole.weight.tolist(),
    )
    np.testing.assert_array_equal(dataset.labels.y, whole.labels.y)
    np.testing.assert_array_equal(values(dataset), values(whole))
    with pytest.raises(InputError, match="24 rows, and `y` has 2"):
        read_arrays([Arrays(rows, form([1, 2]))], ReadOptions())


def test_a_feature_may_be_called_y():
    rows = pd.DataFrame({"x": [1.5, 2], "y": [3.5, 4]})
    dataset = read_arrays([Arrays(rows, ["a", "b"])], ReadOptions())
    assert (values(dataset), dataset.labels.values) == ([[1.5, 3.5], [2, 4]], ["a", "b"])


SHOPS = pd.DataFrame({"shop": pd.Categorical([10, 20, 30] * 4), "y": [50.0, 70, 50] * 4})


def test_a_category_of_numbers_stays_a_category(read, upload):
    for dataset in (
        upload(SHOPS, problem="regression"),
        upload(pa.Table.from_pandas(SHOPS), problem="regression"),
        read({"frame1.parquet": saved(SHOPS.to_parquet)}, problem="regression"),
        read_frame(SHOPS, ReadOptions(problem="regression")),
    ):
        model = fit(dataset, params={"ridge": 1e-6})
        for rows in (SHOPS[:3], pd.DataFrame({"shop": [10.0, 20, 30]})):
            assert model.predict(rows, "frame1") == pytest.approx([50, 70, 50], abs=1e-3)


def test_the_types_that_only_pandas_has(upload):
    zones = ["1970-01-01T01:00+01:00", "1970-01-01T09:00+09:00"]
    frame = pd.DataFrame(
        {
            "month": pd.period_range("1970-01", periods=2, freq="M"),
            "mixed": pd.Series([1.234, "2,5"], dtype=object),
            "zoned": pd.Series(map(datetime.fromisoformat, zones), dtype=object),
            "sparse": pd.arrays.SparseArray([0, 2.5]),
            "gappy": pd.array([None, 3], "Int64"),
            "band": pd.cut([1, 9], [0, 5, 10]),
            "y": [1.5, 2.5],
        }
    )
    for dataset in (upload(frame), read_frame(frame, ReadOptions())):
        (rows,) = fit(dataset).schema.align(frame, 0)
        for own in (dataset.frames[0], rows.frame):
            expected = [[0, 1.234, 0, 0, np.nan], [31 * 86400, 2.5, 0, 2.5, 3]]
            np.testing.assert_array_equal(own.numbers, expected)
            assert own.local_seconds(2).tolist() == [3600, 9 * 3600]
            assert own.strings[0].values == ["(0, 5]", "(5, 10]"]


@pytest.mark.parametrize("form", [pd.DataFrame, lambda X: pl.DataFrame(X, orient="row")])
def test_a_frame_without_names_is_taken_in_order(read, form):
    model, X = fit(read(as_csv(flats()[["price", "rooms", "y"]]))), np.array([[100.0, 2], [9, 1]])
    assert model.predict(form(X), "data") == pytest.approx(model.predict(X, "data"))


def test_two_columns_of_one_name_are_refused():
    with pytest.raises(InputError, match="two columns named 'a'"):
        read_frame(pd.DataFrame([[1, 2]], columns=["a", "a"]), ReadOptions())
