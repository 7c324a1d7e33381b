import io
from datetime import timedelta

import numpy as np
import pytest
from sqlalchemy import func, select, update

import jointfit_app.storage.tables  # noqa: F401
from jointfit.errors import ConflictError
from jointfit_app.jobs.tables import JobRow
from jointfit_app.jobs.transitions import JobQueue
from jointfit_app.storage import blobs
from jointfit_app.storage.db import now

CHUNK = blobs.CHUNK_BYTES
BYTES = np.random.default_rng(0).bytes(2 * CHUNK + 1)


def stored(db):
    with db.session() as session:
        return set(session.scalars(select(blobs.Blob.id)))


def test_blobs_come_back_whole_at_every_chunk_boundary(db):
    for size in (0, 1, CHUNK, len(BYTES)):
        assert blobs.reader(db, blobs.write(db, io.BytesIO(BYTES[:size]))).read() == BYTES[:size]


def test_a_reader_seeks_across_chunks(db):
    file = blobs.reader(db, blobs.write(db, io.BytesIO(BYTES)))
    file.seek(-3, io.SEEK_END)
    assert file.read(10) == BYTES[-3:]
    file.seek(CHUNK - 2)
    assert file.read(5) == BYTES[CHUNK - 2 : CHUNK + 3]


def test_deletion_during_a_read_is_an_error_and_not_a_short_file(db):
    blob_id = blobs.write(db, io.BytesIO(BYTES))
    file = blobs.reader(db, blob_id)
    file.read(1)
    blobs.discard(db, blob_id)
    with pytest.raises(ConflictError, match="deleted"):
        file.read()
    with db.session() as session:
        assert session.scalar(select(func.count()).select_from(blobs.Chunk)) == 0


def test_only_old_blobs_that_nothing_refers_to_are_orphans(store, db):
    used, orphan = (blobs.write(db, io.BytesIO(b"x")) for _ in range(2))
    JobQueue(store, db).submit(JobRow(id="j", kind="train", spec={}, data_blob_id=used))
    with db.transaction() as session:
        session.execute(update(blobs.Blob).values(written_at=now(session) - timedelta(hours=1)))
    fresh = blobs.write(db, io.BytesIO(b"x"))
    assert stored(db) == {used, orphan, fresh}

    blobs.remove_orphans(db)
    blobs.discard(db, used)
    assert stored(db) == {used, fresh}
