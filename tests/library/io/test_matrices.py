import tracemalloc

import numpy as np
import pytest
from numpy.testing import assert_array_equal

from jointfit.data.labels import Labels
from jointfit.errors import InputError
from jointfit.io.matrices import parse_matrix

CSR = {
    "format": "csr",
    "shape": [2, 3],
    "indptr": [0, 2, 3],
    "indices": [2, 0, 1],
    "data": [2, 1, 3],
}
COO = {"format": "coo", "shape": [2, 3], "row": [1, 0, 0], "col": [1, 0, 2], "data": [3, 1, 2]}


@pytest.mark.parametrize("X", [CSR, COO])
def test_sparse_forms(X):
    assert_array_equal(parse_matrix(X).toarray(), [[1, 0, 2], [0, 3, 0]])


@pytest.mark.parametrize(
    ("X", "message"),
    [
        ([[1, 2], [3]], "Row 1 of `X` has 1 values"),
        ([[1, 2], [3, float("nan")]], "Row 1, column 1 of `X` is nan"),
        ([[1, None]], "Row 0, column 1 of `X` is null"),
        ([[1, "2"]], "Row 0, column 1 of `X` is '2'"),
        ([[10**400]], "Row 0, column 0 of `X` is inf"),
        ([1, 2], "Row 0 of `X` is not a list"),
        ([], "at least one row"),
        ([{"a": 1}, [1]], "row 1 is not"),
        (CSR | {"indices": [2, 0, 3]}, r"`indices`\[2\] is 3, out of range"),
        (CSR | {"indptr": [0, 4, 3]}, "must rise"),
        (CSR | {"data": [1, 2, float("inf")]}, "Row 1, column 1"),
        (COO | {"row": [0, 0]}, "`row` of `X` has 2 values"),
        (COO | {"col": [0, 0.5, 1]}, "whole numbers"),
        (COO | {"shape": [2 * 10**9, 3]}, "claims 2,000,000,000 rows"),
    ],
)
def test_faults_are_named_with_their_place(X, message):
    with pytest.raises(InputError, match=message):
        parse_matrix(X)


@pytest.mark.parametrize(
    ("labels", "problem", "classes"),
    [
        ([1, 1.0, -1, None], "classification", [-1, 1]),
        ([True, False], "classification", [False, True]),
        (["b", "007", 7, None], "classification", [7, "007", "b"]),
        ([1, 2, 3], None, [1, 2, 3]),
        ([1, 2, 3.5], "regression", [1, 2, 3.5]),
        (list(range(21)), "regression", list(range(21))),
    ],
)
def test_labels_decide_the_problem_and_come_back_as_sent(labels, problem, classes):
    read = Labels.of(labels)
    y, found = read.targets("classification")
    assert read.problem() == problem
    assert repr(found) == repr(classes)
    assert [None if np.isnan(k) else found[int(k)] for k in y] == labels


_ONE_LONG_TEXT = [0] * 5000 + ["x" * 2000]


@pytest.mark.parametrize(
    "X",
    [
        [_ONE_LONG_TEXT],
        _ONE_LONG_TEXT,
        [[_ONE_LONG_TEXT]],
        {"format": "coo", "shape": [1, 1], "row": _ONE_LONG_TEXT, "col": [], "data": []},
    ],
)
def test_a_long_text_among_numbers_is_refused_in_little_memory(X):
    tracemalloc.start()
    try:
        with pytest.raises(InputError):
            parse_matrix(X)
        assert tracemalloc.get_traced_memory()[1] < 2**20
    finally:
        tracemalloc.stop()
