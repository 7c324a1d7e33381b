import io
import random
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


def test_a_blob_like_another_takes_little_space_and_keeps_its_base(db, monkeypatch):
    monkeypatch.setattr(blobs, "_LONGEST_CHAIN", 3)
    rng = random.Random(0)
    content = rng.randbytes(blobs.CHUNK_BYTES + 1000)
    chain, stored_sizes = [blobs.write(db, io.BytesIO(content))], []
    for _ in range(4):
        for place in rng.sample(range(len(content)), 20):
            content = content[:place] + rng.randbytes(50) + content[place:]
        chain.append(blobs.write_like(db, io.BytesIO(content), chain[-1]))
        blobs.discard(db, *chain[: -1 if len(chain) < 5 else 0])
        assert blobs.read_all(db, chain[-1:]) == [content]
        with db.session() as session:
            stored_sizes.append(session.get(blobs.Blob, chain[-1]).size)
            assert blobs.sizes(session, chain[-1:]) == {chain[-1]: len(content)}
    assert max(stored_sizes[:3]) < len(content) / 200
    assert stored_sizes[3] == len(content)
    blobs.discard(db, chain[3])
    with db.session() as session:
        assert list(blobs.sizes(session, chain)) == chain[-1:]
