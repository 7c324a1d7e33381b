import io

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from scipy import sparse

from jointfit.archive import read_archive, write_archive
from jointfit.data.decimals import pack, unpack
from jointfit.data.frame import Frame

ROWS = 20_000


def stored_bytes(values):
    arrays = pack("x", values)
    np.testing.assert_array_equal(unpack("x", arrays), values, strict=True)
    return max(array.itemsize for array in arrays.values() if array.shape == values.shape)


@pytest.mark.parametrize(
    ("last", "size"),
    [
        ("127", 1),
        ("-127", 1),
        ("nan", 1),
        ("-128", 2),
        ("32767", 2),
        ("0.01", 2),
        ("32768", 4),
        ("-2147483647", 4),
        ("0.0000001", 4),
        ("-2147483648", 8),
        ("0.000000001", 8),
        ("0.30000000000000004", 8),
        ("1e308", 8),
        ("5e-324", 8),
    ],
)
def test_one_late_value_decides_the_width_and_nothing_is_lost(last, size):
    values = np.random.default_rng(0).integers(0, 10, (ROWS, 3)).astype(float)
    values[-1, 1] = float(last)
    assert stored_bytes(values) == size
    assert stored_bytes(values[:, 1]) == size


@given(st.lists(st.integers(0, 9), min_size=1, max_size=4), st.integers(0, 99))
def test_decimals_come_back_as_their_text_is_parsed(places, seed):
    digits = np.random.default_rng(seed).integers(-(10**9), 10**9, (500, len(places))).tolist()
    rows = [[float(f"{k}e-{p}") for k, p in zip(row, places, strict=True)] for row in digits]
    values = np.tile(rows, (ROWS // 500, 1))
    values[seed] = np.nan
    assert stored_bytes(values) == 4


@pytest.mark.parametrize("form", [np.array, sparse.csr_array])
def test_a_frame_of_counts_is_stored_in_under_half_of_its_memory(form):
    counts = np.random.default_rng(0).integers(1, 100, (ROWS, 5)).astype(float)
    counts[3] = 0
    X, file = form(counts), io.BytesIO()
    write_archive(file, "frame", 1, *Frame(X).dump())
    copy = Frame.restore(*read_archive(file, "frame", 1)).numbers
    assert type(copy) is type(X)
    assert (copy != X).sum() == 0
    assert len(file.getvalue()) < (8 + 4 * sparse.issparse(X)) * counts.size / 2
