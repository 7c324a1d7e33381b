"""Small requests that would take a careless reader all its memory or time."""

import gzip
import io
import zipfile
import zlib
from collections.abc import Iterator
from typing import Any

import numpy as np

_BLOCK = b"1,2\n" * 2**22
#: Of `_BLOCK`, which makes 16 GiB.
_REPEATS = 1024
_JSON = {"Content-Type": "application/json"}
_PREDICT = "/v1/models/small/tasks/t0/predict"


def requests() -> Iterator[tuple[str, str, dict[str, Any]]]:
    """What each is, its path, and its arguments for httpx. Predictions ask the model `small`."""
    array = io.BytesIO()
    header = {"descr": "<f8", "fortran_order": False, "shape": (2**21, 2**10)}
    np.lib.format.write_array_header_1_0(array, header)
    market = b"%%MatrixMarket matrix coordinate real general\n2000000000 5 2000000000\n1 1 1\n"
    gzipped = gzip.compress(b"x,y\n") + gzip.compress(_BLOCK) * _REPEATS
    for what, name, content in [
        ("gzip of 16 GiB", "a.csv.gz", gzipped),
        ("zip of 16 GiB", "a.zip", _zipped("a.csv", b"x,y\n")),
        ("npz of 16 GiB", "a.npz", _zipped("X.npy", array.getvalue())),
        ("svmlight index of 2·10⁹", "a.svm", b"1 1:1 2000000000:1\n-1 2:1\n"),
        ("Matrix Market of 2·10⁹ rows", "a.mtx", market),
    ]:
        yield what, "/v1/datasets", {"files": {"files": (name, content)}}
    nested = {"content": b"[" * 10**7, "headers": _JSON}
    yield "JSON nested 10⁷ deep, as a data set", "/v1/datasets", nested
    yield "JSON nested 10⁷ deep, as a job", "/v1/jobs", nested
    yield "JSON nested 10⁷ deep, as rows", _PREDICT, nested
    X = {"format": "coo", "shape": [2 * 10**9, 5], "row": [0], "col": [0], "data": [1]}
    tasks = [{"name": "a", "X": X, "y": [1]}]
    yield "COO of 2·10⁹ rows, as a data set", "/v1/datasets", {"json": {"tasks": tasks}}
    yield "COO of 2·10⁹ rows, as rows", _PREDICT, {"json": {"X": X}}
    declared = {"Content-Length": str(len(_BLOCK) * _REPEATS)} | _JSON
    yield "upload of 16 GiB", "/v1/datasets", {"content": _stream(), "headers": declared}
    yield "rows of 16 GiB, chunked", _PREDICT, {"content": _stream(), "headers": _JSON}


def _stream() -> Iterator[bytes]:
    return (_BLOCK for _ in range(_REPEATS))


def _zipped(name: str, start: bytes) -> bytes:
    """A zip of one huge member. Its block is deflated once and repeated, which takes no time."""
    deflate = zlib.compressobj(wbits=-zlib.MAX_WBITS)
    head, block = (deflate.compress(x) + deflate.flush(zlib.Z_FULL_FLUSH) for x in (start, _BLOCK))
    file = io.BytesIO()
    with zipfile.ZipFile(file, "w") as archive:
        archive.writestr(name, head + block * _REPEATS + deflate.flush())
        member = archive.getinfo(name)
        member.compress_type = zipfile.ZIP_DEFLATED
        member.file_size = len(start) + len(_BLOCK) * _REPEATS
    return file.getvalue()
