"""Text in any encoding, as UTF-8."""

import codecs
import shutil

import chardet

from jointfit.errors import InputError
from jointfit.reading.options import Source
from jointfit.reading.tables import Context

_UNICODE = ("utf-8", "utf-8-sig", "utf-16", "utf-16-le", "utf-16-be", "utf-32")


def as_utf8(source: Source, context: Context) -> Source:
    with source.path.open("rb") as file:
        # Plain ASCII needs no copy, and says nothing of what follows it.
        chunks = iter(lambda: file.read(2**16) + file.readline(2**16), b"")
        sample = next((chunk for chunk in chunks if not chunk.isascii() or 0 in chunk), None)
    if not (encoding := context.options.encoding):
        if sample is None:
            return source
        guess = chardet.detect(sample, include_encodings=(*_UNICODE, *context.code_pages))
        if (encoding := codecs.lookup(guess["encoding"] or "utf-8").name) not in _UNICODE:
            encoding = (context.trained and context.trained.reading.get("encoding")) or encoding
            context.warn(f"{source.name} was read as {encoding}. If it is not, set `encoding`.")
    path = context.scratch_file()
    try:
        with (
            source.path.open(encoding=encoding, newline="") as text,
            path.open("w", encoding="utf-8", newline="") as out,
        ):
            out.write(text.read(1).removeprefix("\ufeff"))
            shutil.copyfileobj(text, out, 2**20)
    except UnicodeError as error:
        with source.path.open(encoding=encoding, errors="replace") as text:
            line = next((i for i, own in enumerate(text, 1) if "\ufffd" in own), 1)
        raise InputError(
            f"{source.name}, line {line} is not text in {encoding}. The file may be cut off, or "
            "not in a format that can be read. If it is text, name its `encoding`.",
            code="unknown_format" if sample and 0 in sample else None,
        ) from error
    return Source(source.name, path)
