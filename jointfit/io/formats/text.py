"""Text in any encoding, as UTF-8."""

import codecs
import shutil

import chardet

from jointfit.errors import InputError
from jointfit.io.context import Context
from jointfit.io.options import Source

_UNICODE = ("utf-8", "utf-8-sig", "utf-16", "utf-16-le", "utf-16-be", "utf-32")


def as_utf8(source: Source, context: Context) -> Source:
    with source.path.open("rb") as file:
        # Plain ASCII needs no copy, and says nothing of what follows it.
        chunks = iter(lambda: file.read(2**16) + file.readline(2**16), b"")
        sample = next((chunk for chunk in chunks if not chunk.isascii() or 0 in chunk), None)
    if sample is None and not context.options.encoding:
        return source
    encoding = _encoding(sample or b"", source.name, context)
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
            line = next((i for i, content in enumerate(text, 1) if "\ufffd" in content), 1)
        raise InputError(
            f"{source.name}, line {line} is not text in {encoding}. The file may be cut off, or "
            "not in a format that can be read. If it is text, name its `encoding`.",
            code="unknown_format" if sample and 0 in sample else None,
        ) from error
    return Source(source.name, path)


def _encoding(sample: bytes, file: str, context: Context) -> str:
    code_pages = context.expected.reading.get("code_pages", ["cp1252"])
    found = chardet.detect(sample, include_encodings=(*_UNICODE, *code_pages))
    guess = codecs.lookup(found["encoding"] or "utf-8").name
    if stated := context.options.encoding:
        # One option serves all of an upload's files, and some of them may be Unicode.
        unicode = sample and found["encoding"] and guess in _UNICODE
        if unicode and codecs.lookup(stated).name not in _UNICODE:
            context.warn(f"{file} looks like {guess}, and was read as {stated}, the `encoding`.")
        return stated
    if guess not in _UNICODE:
        guess = context.expected.reading.get("encoding") or guess
        context.warn(f"{file} was read as {guess}. If it is not, set `encoding`.")
    return guess
