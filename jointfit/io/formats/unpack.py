"""Compressed files and zips, unpacked within the limits."""

import bz2
import errno
import gzip
import lzma
import re
import zipfile
import zlib
from collections.abc import Iterator
from pathlib import Path, PurePosixPath
from typing import Any

from jointfit.errors import InputError, LimitError
from jointfit.io.context import Context
from jointfit.io.options import Source

_COMPRESSED: dict[bytes, Any] = {
    rb"\x1f\x8b": gzip.open,
    rb"BZh[1-9]1AY&SY": bz2.open,
    rb"\xfd7zXZ": lzma.open,
}
_UTF8_NAME = 0x800
_DAMAGED = (EOFError, OSError, RuntimeError, zlib.error, lzma.LZMAError, zipfile.BadZipFile)
_NOT_DATA = ("readme", "license", "licence", "thumbs.db", "desktop.ini")
#: What Spark and Hadoop leave beside the parts of a table.
_MARKERS = ("_SUCCESS", "_committed_", "_started_", "_metadata", "_common_metadata")
_DEEPEST = 3
_CHUNK = 2**20


def is_system_error(error: Exception) -> bool:
    """Whether our own disk is at fault, and not the file, which can only cause a wild seek."""
    return isinstance(error, OSError) and error.errno not in (None, errno.EINVAL)


def unpack(source: Source, context: Context, depth: int = 0) -> Iterator[Source]:
    """The plain files in a source. Workbooks and npz files, which are zips too, stay whole."""
    context.check("max_file_bytes", source.path.stat().st_size, source.name)
    with source.path.open("rb") as file:
        start = file.read(10)
    opener = next((o for magic, o in _COMPRESSED.items() if re.match(magic, start)), None)
    if opener is None and not start.startswith((b"PK\x03\x04", b"PK\x05\x06")):
        yield source
        return
    if depth == _DEEPEST:
        raise LimitError(f"{source.name} is packed more than {_DEEPEST} levels deep.")
    try:
        if opener is not None:
            with opener(source.path) as stream:
                inner = [Source(source.name, _copy(stream, source.name, context))]
        else:
            with zipfile.ZipFile(source.path) as archive:
                members = archive.infolist()
                size = sum(member.file_size for member in members)
                context.check("max_zip_files", len(members), source.name)
                context.check("max_file_bytes", size, source.name)
                context.check_ratio(size, sum(m.compress_size for m in members), source.name)
                if zip_format(archive):
                    context.unpack(size, source.name)
                    yield source
                    return
                inner = list(_members(archive, source.name, context))
    except _DAMAGED as error:
        if is_system_error(error):
            raise
        raise InputError(f"{source.name} is cut off, damaged or encrypted: {error}.") from error
    if not inner:
        raise InputError(f"{source.name} holds no data files.")
    for member in inner:
        yield from unpack(member, context, depth + 1)


def zip_format(archive: zipfile.ZipFile) -> str | None:
    """None for a zip of separate files."""
    names = archive.namelist()
    if {"xl/workbook.xml", "xl/workbook.bin", "content.xml"} & set(names):
        return "workbook"
    return "npz" if names and all(name.endswith(".npy") for name in names) else None


def _members(archive: zipfile.ZipFile, name: str, context: Context) -> Iterator[Source]:
    for member in archive.infolist():
        path = PurePosixPath(_member_name(member, name, context).replace("\\", "/"))
        hidden = any(part.startswith((".", "~$", "__MACOSX")) for part in path.parts[-2:])
        if member.is_dir() or hidden or "__MACOSX" in path.parts or path.name.startswith(_MARKERS):
            continue
        if path.name.lower().startswith(_NOT_DATA) or path.suffix in (".md", ".pdf", ".names"):
            context.warn(f"{path} in {name} is not data, and was left out.")
            continue
        with archive.open(member) as stream:
            yield Source(str(path), _copy(stream, name, context))


def _member_name(member: zipfile.ZipInfo, archive: str, context: Context) -> str:
    """macOS and many tools write names in UTF-8, and do not set the flag that says so."""
    name = member.filename
    if member.flag_bits & _UTF8_NAME or name.isascii():
        return name
    if PurePosixPath(name).stem in context.expected.tasks:
        return name
    try:
        return name.encode("cp437").decode()
    except UnicodeError:
        context.warn(
            f"{archive} does not say how its names are encoded, and one was read as {name}. If "
            "that is wrong, set `task_names`."
        )
        return name


def _copy(stream: Any, name: str, context: Context) -> Path:
    path, size = context.scratch_file(), 0
    with path.open("wb") as out:
        while chunk := stream.read(_CHUNK):
            # A bomb is known by its first part, however large the whole upload is.
            context.check("max_file_bytes", size := size + len(chunk), name)
            context.unpack(len(chunk), name)
            if isinstance(stream, gzip.GzipFile):
                context.check_ratio(size, stream.fileobj.tell(), name)  # type: ignore[union-attr]
            out.write(chunk)
    return path
