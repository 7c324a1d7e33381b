"""Text in any encoding, as UTF-8."""

import codecs
import shutil
from pathlib import Path

import chardet

from jointfit.errors import InputError
from jointfit.reading.formats.unpack import scratch_file
from jointfit.reading.options import Source
from jointfit.reading.tables.context import Context

_USUAL = ("utf-8", "utf-8-sig", "utf-16", "utf-16-le", "utf-16-be", "utf-32", "cp1252")
#: What spreadsheets write. Given every code page, a few accents are often put in a rare one.
_ENCODINGS = (*_USUAL, "cp1250", "cp1251", "cp1253", "cp932", "cp949", "gb18030", "big5")
_CHUNK = 2**16


def as_utf8(source: Source, scratch: Path, context: Context) -> Source:
    with source.path.open("rb") as file:
        chunks = iter(lambda: file.read(_CHUNK) + file.readline(_CHUNK), b"")
        sample = next(
            (
                chunk
                for chunk in chunks
                if not chunk.isascii() or (0 in chunk and chunk.count(0) > len(chunk) / 4)
            ),
            None,
        )
    if sample is None:
        return source
    encoding = chardet.detect(sample, include_encodings=_ENCODINGS)["encoding"]
    if encoding is None:
        raise InputError(
            f"{source.name} is not in a format that can be read. Use CSV, xlsx, Parquet, JSON, "
            "svmlight, npz, Matrix Market, MATLAB or ARFF.",
            code="unknown_format",
        )
    if (encoding := codecs.lookup(encoding).name) not in _USUAL:
        context.warn(f"{source.name} was read as {encoding}. If that is wrong, save it as UTF-8.")
    path = scratch_file(scratch)
    try:
        with (
            source.path.open(encoding=encoding, newline="") as text,
            path.open("w", encoding="utf-8", newline="") as out,
        ):
            shutil.copyfileobj(text, out, 2**20)
    except UnicodeError as error:
        with source.path.open(encoding=encoding, errors="replace") as text:
            line = next((i for i, own in enumerate(text, 1) if "\ufffd" in own), 1)
        raise InputError(
            f"{source.name}, line {line}: the text is not {encoding} like the rest. The file may "
            "be cut off. Save it again as UTF-8."
        ) from error
    return Source(source.name, path)
