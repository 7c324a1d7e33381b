"""`missing_values`, and the warning that points to it."""

from pathlib import Path

import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_array_equal
from scipy import sparse

from jointfit.errors import InputError
from jointfit.schema.missing_codes import likely_codes
from jointfit.schema.schema import Schema
from jointfit.training.updates import update
from tests.support.files import as_csv, fit, saved, values, warned
from tests.support.training import dataset as from_tasks
from tests.support.training import reloaded

SENSOR = pd.DataFrame({"sensor": np.arange(1.0, 13), "y": 0.5 + 2 * np.arange(1, 13)})
SENSOR.loc[2, "sensor"] = -9999


@pytest.mark.parametrize("code", [-9999, -999.9, 9999, 65535, -99])
@pytest.mark.parametrize("header", [True, False])
def test_a_clear_code_is_missing_in_training_and_ever_after(read, answer, code, header):
    table = SENSOR.replace(-9999, code)
    dataset = read(as_csv(table, header=header), label_columns=["2"])
    (warning,) = dataset.warnings
    assert f"holds {code}" in warning
    assert "`detect_missing`" in warning
    model = reloaded(fit(dataset, params={"ridge": 1e-6}))
    assert warning in model.info.warnings
    expected = pytest.approx([2.5, 24.5, 6.5], abs=1e-3)
    assert answer(model, "sensor\n" * header + f"1\n12\n{code}\n").predictions == expected
    assert model.answer([[1], [12], [code]]).predictions == expected
    later = read(as_csv(table[:3], header=header), label_columns=["2"])
    assert model.evaluate(later).overall["rmse"] < 1e-3
    assert np.isnan(values(update(model, [dataset], later).dataset)).any()


def test_a_code_is_missing_only_in_its_own_column(read):
    table = SENSOR.assign(balance=np.linspace(-20_000, 2002, 12).round())
    model = fit(read(as_csv(table)))
    (rows,) = model.schema.align([{"sensor": -9999, "balance": -9999}], 0)
    assert_array_equal(rows.frame.numbers, [[np.nan, -9999]])


def test_a_code_can_be_kept_or_named(read):
    kept = read(as_csv(SENSOR), detect_missing=False)
    assert (kept.warnings, values(kept)[2]) == ([], [-9999])
    assert read(as_csv(SENSOR), missing_values=["-9999"]).warnings == []


@pytest.mark.parametrize(
    ("code", "times", "missing"), [(99, 2, False), (-200, 1, False), (-200, 2, True)]
)
def test_a_value_that_is_often_real_is_only_warned_of(read, code, times, missing):
    x = [*np.arange(1.0, 13), *[code] * times]
    dataset = read(as_csv(pd.DataFrame({"x": x, "y": np.arange(len(x)) / 2})))
    assert np.isnan(values(dataset)[-1][0]) == missing
    assert dataset.warnings[0].remedy == ("detect_missing" if missing else "missing_values")


CODED = pd.DataFrame(
    {
        "a": ["1,5", "-9999,0", "2,5", "n/k"],
        "lift": ["yes", "-9999", "no", "no"],
        "sold": ["1970-01-01", "9999-12-31", "1970-01-02", "N/K"],
        "plan": ["pro", "-9999", "basic", "n/k"],
        "y": [1, 2, 3, 4],
    }
)


@pytest.mark.parametrize("form", ["csv", "json", "parquet", "records", "frame"])
def test_codes_are_missing_in_every_kind_of_column(read, matched, form):
    dataset = read(as_csv(CODED, sep=";"), missing_values=[-9999, "n/k", "9999-12-31"])
    nan = np.nan
    for frame in (dataset.frames[0], matched(dataset, CODED, form).frame):
        assert_array_equal(frame.numbers, [[1.5, 1, 0], [nan] * 3, [2.5, 0, 86400], [nan, 0, nan]])
        assert frame.strings[0].codes.tolist() == [0, -1, 1, -1]


@pytest.mark.parametrize("form", [np.array, sparse.csr_array])
def test_codes_are_missing_in_matrices(form):
    X = form([[1.0, -200], [0, 2]])
    dataset = from_tasks([{"name": "a", "X": X, "y": [1, 2]}], missing_values=[-200])
    (rows,) = Schema.of(dataset).align(X, 0)
    for found in (values(dataset), sparse.csr_array(rows.frame.numbers).toarray()):
        assert_array_equal(found, [[1, np.nan], [0, 2]])
    assert X[0, 1] == -200


def test_a_data_set_uploaded_without_the_option_takes_the_models(read, matched):
    dataset = read(as_csv(SENSOR), missing_values=[-9999])
    assert np.isnan(matched(dataset, SENSOR, "data set").frame.numbers[2, 0])


def test_zero_as_a_code_spares_booleans_and_labels(read):
    dataset = read("a,b,y\n0,no,0\n2,yes,1\n3,no,-9\n", missing_values=[0, -9])
    assert_array_equal(values(dataset), [[np.nan, 0], [2, 1], [3, 0]])
    assert_array_equal(dataset.labels.y, [0, 1, np.nan])
    assert "The label 0 was kept" in dataset.warnings[0]
    with pytest.raises(InputError, match="must be dense"):
        read({"a.svm": "1 1:2\n2 2:1\n"}, missing_values=[0])


AGES = list(range(18, 80, 3))


@pytest.mark.parametrize(
    ("others", "extremes", "expected"),
    [
        (AGES, [999], ["999"]),
        (AGES, [-99, 9998, 9999], ["-99", "9998", "9999"]),
        (AGES, [-9999, -8888], ["-9999", "-8888"]),
        (range(2, 1500, 20), [-200], ["-200"]),
        (range(-20, 30), [-999.9], ["-999.9"]),
        ([0, 1] * 5, [-9], ["-9"]),
        (AGES, [65535], ["65535"]),
        (AGES, [-3.4028235e38], ["-3.4028235e+38"]),
        (AGES, [99], []),
        (AGES, [5000], []),
        (AGES, [7312], []),
        (range(-150, 900, 10), [-200], []),
        (range(10), [-1], []),
        ([0] * 20, [99], []),
    ],
)
def test_only_a_code_that_lies_apart_is_likely(others, extremes, expected):
    assert likely_codes(np.array([*others, *extremes], float)) == list(map(float, expected))


def test_a_code_among_the_labels(read):
    table = SENSOR.rename(columns={"sensor": "y", "y": "x"})
    dataset = read(as_csv(table))
    assert "'y' holds -9999" in dataset.warnings[0]
    assert dataset.summary().tasks[0].n_labelled == 11
    assert dataset.summary().labels.first_negative is None
    model = reloaded(fit(dataset, params={"ridge": 1e-6}, problem="regression"))
    assert model.evaluate(read(as_csv(table[:3]), problem="regression")).overall["rmse"] < 1e-3


@pytest.mark.parametrize("options", [{}, {"missing_values": [-999.9]}])
def test_a_code_is_matched_at_the_precision_of_its_column(read, options):
    table = SENSOR.replace(-9999, -999.9).astype(np.float32)
    table.loc[5, "y"] = np.float32(-999.9)
    dataset = read({"a.parquet": saved(table.to_parquet)}, **options)
    assert np.flatnonzero(np.isnan(values(dataset))).tolist() == [2]
    assert np.flatnonzero(np.isnan(dataset.labels.y)).tolist() == [5]
    for rows in (table, table[["sensor"]].to_numpy(), [{"sensor": -999.9}] * 3):
        assert np.isnan(Schema.of(dataset).align(rows, 0)[0].frame.numbers[2, 0])


def test_the_example_gives_no_warning(read):
    table = Path(__file__).parents[3] / "examples" / "customers.csv"
    assert read(table.read_bytes(), detect_time=True).warnings == []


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
    assert warned(read(text, detect_time=False), f"'x' holds {code}") == warns
    assert np.isnan(values(read(text, missing_values=[code], detect_time=False))[0])
