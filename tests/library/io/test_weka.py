"""ARFF, as Weka reads it."""

import pandas as pd
import pytest

from jointfit.errors import InputError
from tests.support.files import (
    fit,
    of_first_release,
    values,
)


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
