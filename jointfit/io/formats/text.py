"""Text in any encoding, as UTF-8."""

import codecs
import re

import chardet

from jointfit.errors import InputError
from jointfit.io.context import Context
from jointfit.io.options import Source

_UNICODE = ("utf-8", "utf-8-sig", "utf-16", "utf-16-le", "utf-16-be", "utf-32")
#: A word of nothing but accented letters is how cp1252 shows Cyrillic, Greek, Arabic or Chinese.
_GARBLED = re.compile(r"[À-ÖØ-öø-ÿ]{3}(?<![A-Za-z]...)(?![A-Za-z])|(?!(.)\1\1)[¡-ÿ]{4}")


def as_utf8(source: Source, context: Context) -> Source:
    with source.path.open("rb") as file:
        # Plain ASCII needs no copy, and says nothing of what follows it.
        chunks = iter(lambda: file.read(2**16) + file.readline(2**16), b"")
        sample = next((chunk for chunk in chunks if not chunk.isascii() or 0 in chunk), None)
    if sample is None and not context.options.encoding:
        return source
    encoding = _encoding(sample or b"", source.name, context)
    path, known = context.scratch_file(), context.expected.reading
    is_guess = not (context.options.encoding or known.get("encoding") or "code_pages" in known)
    try:
        with (
            source.path.open(encoding=encoding, newline="") as text,
            path.open("w", encoding="utf-8", newline="") as out,
        ):
            chunk = text.read(2**20).removeprefix("\ufeff")
            while chunk:
                if is_guess and encoding == "cp1252" and (word := _GARBLED.search(chunk)):
                    raise InputError(
                        f"{source.name} is not Unicode, and as cp1252 it would hold {word[0]!r}. "
                        "Set `encoding`, such as cp1251 for Cyrillic, or save it as UTF-8.",
                        code="ambiguous",
                    )
                out.write(chunk)
                chunk = text.read(2**20)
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
