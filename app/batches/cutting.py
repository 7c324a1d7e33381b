"""Cutting a batch's files into parts that can each be read on their own, in little memory.

CSV, JSON Lines, svmlight and Parquet are cut. An upload with any other format stays whole.
"""

import io
import math
import re
import zipfile
from collections.abc import Iterator, Sequence
from contextlib import suppress
from dataclasses import replace
from pathlib import Path
from typing import IO

import orjson
import pyarrow as pa
import pyarrow.parquet as pq
from pydantic import BaseModel, TypeAdapter

from jointfit.errors import InputError
from jointfit.io.context import Context
from jointfit.io.formats.delimited import read_delimited
from jointfit.io.formats.detect import detect_format, refusing_damage
from jointfit.io.formats.parquet import as_in_pandas, check_size, open_parquet
from jointfit.io.options import Source
from jointfit.io.table import Table
from jointfit.io.upload import separate_files

#: About how much text a part holds. Parquet's may take four times as much once decoded.
PART_BYTES = 4 * 2**20
_HEAD_BYTES = 2**16
#: The reader judges the order of day and month from so many rows.
_SAMPLE_ROWS = 150
_QUICK_PARQUET = {"compression": "lz4", "use_dictionary": False, "write_statistics": False}


class Piece(BaseModel):
    """Consecutive rows of one file, or else a whole upload.

    A piece of a CSV file starts with the file's lines up to its first row, and all but the last
    end with that row again. So the reader finds the same header in each, and takes none of the
    piece's rows for a row of units or a footer.

    Attributes:
        files: each file's name for its user, and its member of the archive.
        task: the task that the file is named after.
        offset: what to add to a line or row number here to get that in the file.
        repeated_lines: how many lines at the start are repeated from the file's first piece.
    """

    files: list[tuple[str, str]] = []
    task: str | None = None
    offset: int = 0
    repeated_lines: int = 0
    ends_with_repeat: bool = False
    date_order: str | None = None


_PIECES = TypeAdapter(list[Piece])


def cut(sources: Sequence[Source], context: Context, most_rows: int, out: Path) -> int:
    """Write the parts to a zip at `out`, and return how many there are."""
    separate = separate_files(sources, context)
    files = [(*detect_format(file, context), task) for file, task in separate]
    with zipfile.ZipFile(out, "w") as archive:
        if files and all(_can_be_cut(form, file) for form, file, _ in files):
            parts = _write_pieces(files, context, most_rows, archive)
        else:
            parts = [[Piece(files=[(source.name, str(k)) for k, source in enumerate(sources)])]]
            for number, source in enumerate(sources):
                archive.write(source.path, str(number))
        for number, pieces in enumerate(parts):
            archive.writestr(f"part-{number}.json", _PIECES.dump_json(pieces))
    return len(parts)


def pieces_of(archive: zipfile.ZipFile, number: int) -> list[Piece]:
    """Those of one part, in input order."""
    return _PIECES.validate_json(archive.read(f"part-{number}.json"))


def line_of(table: Table, row: int) -> int:
    """The line of a CSV file on which the row starts."""
    return int(table.locate(row).removeprefix("line "))


def _write_pieces(
    files: list[tuple[str, Source, str | None]],
    context: Context,
    most_rows: int,
    archive: zipfile.ZipFile,
) -> list[list[Piece]]:
    """`files` has each one's format and task. Small files share a part."""
    parts: list[list[Piece]] = []
    filled = math.inf
    for form, file, task in files:
        cutter = {"Parquet": _parquet_pieces, "CSV": _csv_pieces}.get(form, _line_pieces)
        for piece, content, n_rows in cutter(file, context, most_rows):
            piece.task, piece.files = task, [(file.name, str(len(archive.filelist)))]
            archive.writestr(piece.files[0][1], content)
            share = max(len(content) / PART_BYTES, n_rows / most_rows)
            if (filled := filled + share) > 1:
                parts.append([])
                filled = share
            parts[-1].append(piece)
    return parts


def _can_be_cut(form: str, file: Source) -> bool:
    if form != "JSON":
        return form in ("CSV", "Parquet", "svmlight")
    with file.path.open("rb") as text, suppress(orjson.JSONDecodeError):
        record, following = text.readline(PART_BYTES), text.readline(PART_BYTES)
        return bool(following.strip()) and isinstance(orjson.loads(record), dict)
    return False


def _parquet_pieces(
    file: Source, context: Context, most_rows: int
) -> Iterator[tuple[Piece, bytes, int]]:
    # Without a buffer, all of a row group would be read at once.
    streaming = {"buffer_size": _HEAD_BYTES, "pre_buffer": False}
    with refusing_damage(file, "Parquet"), open_parquet(file, **streaming) as table:
        meta, offset = table.metadata, 0
        size = check_size(meta, file.name, context)
        n_rows = min(most_rows, 4 * PART_BYTES * meta.num_rows // max(size, 1) + 1)
        for rows in table.iter_batches(n_rows):
            whole = as_in_pandas(pa.table(rows), offset)
            pq.write_table(whole, content := io.BytesIO(), **_QUICK_PARQUET)
            yield Piece(offset=offset), content.getvalue(), len(rows)
            offset += len(rows)
    if not offset:
        raise InputError(f"{file.name} has no rows of data.")


def _line_pieces(file: Source, _: Context, most_rows: int) -> Iterator[tuple[Piece, bytes, int]]:
    with file.path.open("rb") as text:
        offset = 0
        for block in _blocks(text, None, most_rows):
            yield Piece(offset=offset), block, (n_lines := _count_lines(block))
            offset += n_lines


def _csv_pieces(
    file: Source, context: Context, most_rows: int
) -> Iterator[tuple[Piece, bytes, int]]:
    with file.path.open("rb") as text:
        head = text.read(_HEAD_BYTES) + b"".join(text.readline() for _ in range(5))
        if not text.read(1):
            yield Piece(), head, _count_lines(head)
            return
        table = _read_text(head[: _end_of_records(head, _record(",;\t|"))], file, context)
        record, lines = _record(table.separator or ","), head.splitlines(keepends=True)
        above = b"".join(lines[: line_of(table, 0) - 1])
        first_row = _first_record(head[len(above) :], record)
        start, pieces, sample = above + first_row, list[Piece](), list[bytes]()
        n_start = offset = len(start.splitlines())
        text.seek(len(start))
        blocks = _blocks(text, record, most_rows)
        block = next(blocks, None)
        while block is not None:
            following = next(blocks, None)
            piece = Piece(offset=offset - n_start, ends_with_repeat=following is not None)
            piece.repeated_lines = n_start if pieces else 0
            content = start + block + first_row * piece.ends_with_repeat
            yield piece, content, (n_lines := _count_lines(block))
            pieces.append(piece)
            sample.append(_first_record(block, record))
            block, offset = following, offset + n_lines
    # In a file that is sorted by date, one piece may not show whether the day comes first.
    spread = b"".join(sample[:: len(sample) // _SAMPLE_ROWS + 1])
    order = table.date_order
    with suppress(InputError):
        order = order or _read_text(start + spread, file, context).date_order
    for piece in pieces:
        piece.date_order = order


def _read_text(text: bytes, file: Source, context: Context) -> Table:
    """Some lines of a CSV file. Its warnings come later, when its pieces are read."""
    (path := context.scratch_file()).write_bytes(text)
    lenient = replace(context, warnings=[], ragged_lines={})
    return read_delimited(Source(file.name, path), lenient)[0]


def _record(separators: str) -> bytes:
    """The pattern of a CSV record. A quote opens a value only at the start of a cell."""
    others = b"[^\n%s]" % re.escape(separators.encode())
    opens = rb'(?:(?<!%s)|(?<= )(?<!%s ))"' % (others, others)
    return rb'(?:[^"\n]++|%s(?:[^"]++|"")*+"|(?!%s)")*+\n' % (opens, opens)


def _first_record(text: bytes, record: bytes) -> bytes:
    found = re.match(record, text)
    return found[0] if found else text.partition(b"\n")[0] + b"\n"


def _end_of_records(text: bytes, record: bytes | None) -> int:
    """Where the last whole record ends, or failing that the last line."""
    found = re.match(b"(?:%s)++" % record, text) if record and b'"' in text else None
    return found.end() if found else text.rfind(b"\n") + 1 or len(text)


def _blocks(text: IO[bytes], record: bytes | None, most_rows: int) -> Iterator[bytes]:
    """The rest of a file, cut between records. The last block is long enough to hold any footer."""
    start, end = text.tell(), text.seek(0, io.SEEK_END)
    text.seek(start)
    head = text.read(_HEAD_BYTES)
    size = min(PART_BYTES, most_rows * len(head) // max(_count_lines(head), 1))
    while start < end:
        text.seek(start)
        if end - start < 1.25 * size:
            yield text.read()
            return
        block = text.read(size) + text.readline()
        yield (block := block[: _end_of_records(block, record)])
        start += len(block)


def _count_lines(text: bytes) -> int:
    return text.count(b"\n")
