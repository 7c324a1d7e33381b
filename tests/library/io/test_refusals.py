"""Broken, ambiguous and oversized files."""

import gzip
import json

import numpy as np
import pytest

from jointfit.errors import InputError, LimitError
from jointfit.io.options import Limits
from jointfit.schema.read import read_body
from tests.support.files import (
    CLEAN,
    saved,
    zipped,
)

MARKET = "%%MatrixMarket matrix coordinate real general\n% note\n2 2 2\n"
CSR = {"format": "csr", "shape": [2, 2], "data": [1, 2], "indices": [0, 7], "indptr": [0, 1, 2]}


@pytest.mark.parametrize(
    ("name", "content", "message"),
    [
        ("a.csv", CLEAN.replace("2.25", "12..5"), "line 3, column 'a'"),
        ("a.csv", CLEAN + "Bern,1", "line 6 has 2 values"),
        ("a.csv", CLEAN + 'Bern,1,2,"3', "line 6"),
        ("a.csv", CLEAN.replace("Bern", "Be\0rn"), "line 3.*NUL"),
        ("a.csv", "a,y\n01/02/2024,1\n", "`date_order`"),
        ("a.tsv", "a\ty\n1,234\t1\n", "`decimal`"),
        ("a.csv.gz", gzip.compress(CLEAN.encode())[:-9], "cut off"),
        ("a.svm", "1 1:1\n1 1:1 1:2\n", "line 2: index 1 appears twice"),
        ("a.svm", "1 2000000000:1\n", "max_features"),
        ("a.json", '{"X": [[NaN]], "y": [1]}', "line 1, column 9"),
        ("a.json", "[" * 100_000, "max_json_depth"),
        ("a.json", '{"X": [{"a": 1, "b": 2}, {"a": 1}], "y": [1, 2]}', "row 1 has no column 'b'"),
        ("a.svm", "", "no rows"),
        ("a.svm", "# nothing\n", "no rows"),
        ("a.json", '{"X": [[1e999]], "y": [1]}', "line 1, column 9"),
        ("a.json", "[[1, 2, 3], [1, 2]]", "row 2 does not have 3 values"),
        ("a.json", '{"X": [[1, 2], [1]], "y": [1, 2]}', "Row 1 of `X` has 1 values"),
        ("a.json", json.dumps({"X": CSR, "y": [1, 2]}), r"`indices`\[1\] is 7, out of range"),
        ("a.json", '[{"task": "p", "a": 1, "y": 2}, {"a": 1, "y": 2}]', "record 2.*has no name"),
        ("a.json", '// rents\n[{"a": 1, "y": 2}]', "line 1, column 1.*not valid JSON"),
        ("a.npz", saved(lambda f: np.savez(f, **CSR, y=[1, 2])), "indices must be < 2"),
        ("a.mtx", "%%MatrixMarket matrix array réel general\n1 1\n1\n", "Line 1"),
        ("a.mtx", MARKET + "1 1 1,5\n2 2 3\n", "line 4: '1 1 1,5' is not an entry"),
        ("a.mtx", MARKET + "1 1 1\n2 2 3e", "line 5: '2 2 3e' is not an entry"),
        ("a.mtx", MARKET + "1 1 1\n", "cut-off"),
        ("a.csv", "a,y\n1,5,2,5\n2,5,3,5\n", "line 2 has 4 values"),
        ("a.csv", "task,y\np,1\n", "has no features"),
        ("a.mat", b"MATLAB 7.3 MAT-file", "-v7"),
        ("a.npz", saved(lambda f: np.savez(f, X=np.array([{}]))), "pickled"),
    ],
    ids=lambda value: value if isinstance(value, str) and len(value) < 32 else "",
)
def test_refusals_name_the_cause(read, name, content, message):
    with pytest.raises(InputError, match=message):
        read({name: content})


@pytest.mark.parametrize("pack", [gzip.compress, lambda content: zipped({"a.csv": content})])
def test_a_bomb_is_refused(read, pack):
    with pytest.raises(LimitError, match="max_unpack_ratio"):
        read(pack(bytes(2**27)))


def test_a_body_refuses_unknown_fields(sources):
    with pytest.raises(InputError, match="`colour`"):
        read_body(sources('{"tasks": [], "colour": 1}')[0].path, Limits())
