"""Immutable byte strings of any size, stored in rows of 4 MiB.

A blob lives while a foreign key in any table refers to it. It is written first, and the row that
refers to it afterwards in a short transaction, so a crash leaves at most an orphan.

A blob that is much like another can be stored as a patch to it. Readers see no difference.
"""

import io
import math
import shutil
import sys
import uuid
from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager, suppress
from datetime import datetime, timedelta
from pathlib import Path
from typing import IO, Any

import sqlalchemy as sa
from sqlalchemy.orm import Mapped, Session, mapped_column

from jointfit.errors import ConflictError
from jointfit_app.storage.db import UNAVAILABLE, Base, Database, now, slow_statements

if sys.version_info >= (3, 14):
    from compression import zstd
else:
    from backports import zstd

CHUNK_BYTES = 4 * 2**20
#: How long after its last chunk a blob may wait for the row that refers to it.
ORPHAN_AGE = timedelta(minutes=15)
#: Bytes that even a slow database deletes in a second.
_DELETED_A_SECOND = 10 * 2**20
#: A patch is made and applied in memory, and Zstandard looks back over 2 GiB at most.
_LARGEST_PATCHED = 2**30
#: Reading applies each patch of a chain in turn, so after this many a blob is stored whole.
_LONGEST_CHAIN = 64


class Blob(Base):
    __tablename__ = "blobs"

    id: Mapped[str] = mapped_column(primary_key=True)
    size: Mapped[int] = mapped_column(sa.BigInteger)
    written_at: Mapped[datetime]


class Chunk(Base):
    __tablename__ = "blob_chunks"

    blob_id: Mapped[str] = mapped_column(
        sa.ForeignKey(Blob.id, ondelete="CASCADE"), primary_key=True
    )
    number: Mapped[int] = mapped_column(primary_key=True)
    data: Mapped[bytes]


class Patch(Base):
    """Marks a blob whose chunks hold its contents compressed against those of another."""

    __tablename__ = "blob_patches"

    blob_id: Mapped[str] = mapped_column(
        sa.ForeignKey(Blob.id, ondelete="CASCADE"), primary_key=True
    )
    base_id: Mapped[str] = mapped_column(sa.ForeignKey(Blob.id), index=True)
    #: Of the contents, once the patch is applied.
    size: Mapped[int] = mapped_column(sa.BigInteger)


def write(
    db: Database, file: IO[bytes], progress: Callable[[float], object] = lambda _: None
) -> str:
    """Store the whole of `file` and return the blob's id.

    Each chunk is a transaction of its own, so a large blob keeps no other writer waiting.
    """
    blob_id = uuid.uuid4().hex
    size = file.seek(0, io.SEEK_END)
    file.seek(0)
    for number in range(max(1, math.ceil(size / CHUNK_BYTES))):
        chunk = {"blob_id": blob_id, "number": number, "data": file.read(CHUNK_BYTES)}
        try:
            with db.transaction() as session:
                if number:
                    session.execute(
                        sa.update(Blob).filter_by(id=blob_id).values(written_at=now(session))
                    )
                else:
                    row = {"id": blob_id, "size": size, "written_at": now(session)}
                    session.connection().execute(sa.insert(Blob), row)
                session.connection().execute(sa.insert(Chunk), chunk)
        except UNAVAILABLE:
            if number:
                discard(db, blob_id)  # If the disk is full, this part is what fills it.
            raise
        progress(file.tell() / max(size, 1))
    return blob_id


def write_like(db: Database, file: IO[bytes], base_id: str) -> str:
    """As `write`, in about as much space as `file` differs from the blob `base_id`."""
    size = file.seek(0, io.SEEK_END)
    with db.session() as session:
        chain, base_size = _chain(session, base_id), sizes(session, [base_id]).get(base_id, 0)
    if len(chain) > _LONGEST_CHAIN or max(size, base_size) > _LARGEST_PATCHED:
        return write(db, file)
    option = zstd.CompressionParameter
    options: dict[int, int] = {
        option.window_log: max((size + base_size).bit_length(), 10),
        option.enable_long_distance_matching: True,
        option.ldm_min_match: 16,
    }
    base = zstd.ZstdDict(reader(db, base_id).read(), is_raw=True).as_prefix
    file.seek(0)
    blob_id = write(db, io.BytesIO(zstd.compress(file.read(), options=options, zstd_dict=base)))
    with db.transaction() as session:
        session.add(Patch(blob_id=blob_id, base_id=base_id, size=size))
    return blob_id


def sizes(session: Session, blob_ids: Sequence[str]) -> dict[str, int]:
    """How many bytes each of these blobs gives its reader."""
    query = sa.select(Blob.id, sa.func.coalesce(Patch.size, Blob.size))
    query = query.outerjoin(Patch, Patch.blob_id == Blob.id).where(Blob.id.in_(blob_ids))
    return dict(session.execute(query).all())


@contextmanager
def pending(db: Database, path: Path) -> Iterator[str]:
    """Store a file, which stays only if a row that refers to it is committed within the block."""
    with path.open("rb") as file:
        blob_id = write(db, file)
    try:
        yield blob_id
    finally:
        discard(db, blob_id)


def reader(db: Database, blob_id: str) -> IO[bytes]:
    """Open a blob as a seekable file that holds no connection.

    It has one chunk in memory at a time, or all of a blob that is stored as a patch.
    """
    with db.session() as session:
        *patches, whole = _chain(session, blob_id)
    file: IO[bytes] = io.BufferedReader(_Reader(db, whole))
    options: dict[int, int] = {zstd.DecompressionParameter.window_log_max: 31}
    for patch_id in reversed(patches):
        base = zstd.ZstdDict(file.read(), is_raw=True).as_prefix
        file = io.BytesIO(zstd.decompress(_Reader(db, patch_id).readall(), base, options))
    return file


def read_all(db: Database, blob_ids: Sequence[str]) -> list[bytes]:
    """The contents of blobs that fit in memory together. Many small ones cost one query."""
    single = sa.select(Blob.id, Chunk.data).join(Chunk).where(Blob.size <= CHUNK_BYTES // 16)
    single = single.where(~sa.exists().where(Patch.blob_id == Blob.id))
    with db.session() as session:
        small = {row.id: row.data for row in session.execute(single.where(Blob.id.in_(blob_ids)))}
    return [small[name] if name in small else reader(db, name).read() for name in blob_ids]


def copy_to(db: Database, blob_id: str, path: Path) -> None:
    with reader(db, blob_id) as source, path.open("wb") as target:
        shutil.copyfileobj(source, target, CHUNK_BYTES)


def discard(db: Database, *blob_ids: str | None) -> None:
    """Delete those of these blobs that nothing refers to. Call it after committing.

    It never fails: what cannot be deleted now is left to `remove_orphans`.
    """
    with suppress(sa.exc.IntegrityError, *UNAVAILABLE):
        _delete_unreferenced(db, Blob.id.in_(blob_ids))


def remove_orphans(db: Database) -> None:
    with db.session() as session:
        old = Blob.written_at < now(session) - ORPHAN_AGE
    with suppress(sa.exc.IntegrityError):
        _delete_unreferenced(db, old)


def _chain(session: Session, blob_id: str) -> list[str]:
    """The blob, then the one that it is a patch to, and so on to one that is stored whole."""
    chain = [blob_id]
    while base_id := session.scalar(sa.select(Patch.base_id).filter_by(blob_id=chain[-1])):
        chain.append(base_id)
    return chain


def _delete_unreferenced(db: Database, which: sa.ColumnElement[bool]) -> None:
    # The foreign keys themselves refuse a blob that gains a reference meanwhile.
    unreferenced = [
        ~sa.exists().where(key.parent == Blob.id)
        for table in Base.metadata.tables.values()
        for key in table.foreign_keys
        if key.target_fullname == "blobs.id" and key.ondelete != "CASCADE"
    ]
    with db.session() as session:
        found = session.execute(sa.select(Blob.id, Blob.size).where(which, *unreferenced)).all()
        patched = Patch.blob_id.in_(sa.select(Blob.id).where(which, *unreferenced))
        bases = session.scalars(sa.select(Patch.base_id).where(patched)).all() if found else []
    small = [blob.id for blob in found if blob.size <= CHUNK_BYTES]
    batches = [(small[k : k + 32], 0) for k in range(0, len(small), 32)]
    batches += [([blob.id], blob.size) for blob in found if blob.size > CHUNK_BYTES]
    for blob_ids, size in batches:
        with db.engine.begin() as connection, slow_statements(size / _DELETED_A_SECOND):
            connection.execute(sa.delete(Blob).where(Blob.id.in_(blob_ids)))
    if bases:
        _delete_unreferenced(db, Blob.id.in_(bases))


class _Reader(io.RawIOBase):
    def __init__(self, db: Database, blob_id: str) -> None:
        self._db, self._id = db, blob_id
        self._size: int = self._fetch(sa.select(Blob.size).where(Blob.id == blob_id))
        self._position = 0
        self._number, self._chunk = -1, memoryview(b"")

    def readable(self) -> bool:
        return True

    def seekable(self) -> bool:
        return True

    def seek(self, offset: int, whence: int = io.SEEK_SET) -> int:
        position = offset + (0, self._position, self._size)[whence]
        if position < 0:
            raise OSError("Cannot seek to before the start of a blob.")
        self._position = position
        return position

    def readinto(self, buffer: Any) -> int:
        if self._position >= self._size:
            return 0
        number, start = divmod(self._position, CHUNK_BYTES)
        if number != self._number:
            chunk = sa.select(Chunk.data).where(Chunk.blob_id == self._id, Chunk.number == number)
            self._number, self._chunk = number, memoryview(self._fetch(chunk))
        part = self._chunk[start : start + len(buffer)]
        buffer[: len(part)] = part
        self._position += len(part)
        return len(part)

    def _fetch(self, query: sa.Executable) -> Any:
        with self._db.session() as session:
            value = session.scalar(query)
        if value is None:
            raise ConflictError("It was deleted while it was being read.", code="deleted")
        return value
