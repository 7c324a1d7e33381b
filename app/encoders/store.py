"""Text encoders in the database."""

import shutil
import tempfile
import zipfile
from collections.abc import Collection
from contextlib import ExitStack
from functools import partial
from typing import IO

from sqlalchemy import delete, select
from sqlalchemy.orm import Session

from jointfit.api_types import TextEncoderInfo
from jointfit.embedding.runtime import EncoderFiles
from jointfit.embedding.text_encoder import EncoderStore, TextEncoder, read_files
from jointfit.errors import ConflictError
from jointfit.types import Progress, no_progress
from jointfit.wording import listed, quoted
from jointfit_app.encoders.tables import EncoderRow, EncoderUse
from jointfit_app.http.errors import not_found
from jointfit_app.jobs.tables import UNFINISHED, JobRow
from jointfit_app.models.tables import ModelRow
from jointfit_app.storage import blobs
from jointfit_app.storage.db import Database, lock, now


def add(db: Database, encoder: TextEncoder, progress: Progress = no_progress) -> bool:
    """Store it. False if the very same encoder is there already."""
    new = encoder.info
    with db.session() as session:
        if _is_stored(session, new):
            return False
        blob_id = _blob_of(session, new.sha256)
    if blob_id is None:
        with tempfile.TemporaryFile() as file:
            encoder.save_files(file)
            blob_id = blobs.write(db, file, progress)
    try:
        with db.transaction() as session:
            lock(session, "encoders")
            if _is_stored(session, new):
                return False
            row = EncoderRow(name=new.name, sha256=new.sha256, info=new.model_dump_json())
            row.blob_id, row.created_at = _blob_of(session, new.sha256) or blob_id, now(session)
            session.add(row)
            return True
    finally:
        blobs.discard(db, blob_id)


def remove(db: Database, name: str) -> None:
    """Delete an encoder that no model uses, and that no unfinished job may."""
    with db.transaction() as session:
        lock(session, "job queue")
        if (row := session.get(EncoderRow, name) if name.isprintable() else None) is None:
            raise not_found("encoder", name)
        # Jobs first: one that ends meanwhile is then found as a model.
        jobs = session.execute(select(JobRow.id, JobRow.spec).where(JobRow.status.in_(UNFINISHED)))
        if waiting := [job.id for job in jobs if name in job.spec.get("encoders", ())]:
            raise _in_use(name, f"{listed(waiting, 'job')}. Wait for that, or cancel it")
        users = select(ModelRow).join(EncoderUse).where(EncoderUse.encoder_name == name)
        if models := session.scalars(users.order_by(ModelRow.id)).all():
            refs = [f"{model.name}@{model.version}" if model.name else model.id for model in models]
            raise _in_use(name, f"{listed(refs, 'model')}. Delete what uses it first")
        session.execute(delete(EncoderRow).filter_by(name=name))
    blobs.discard(db, row.blob_id)


def modalities(db: Database) -> dict[str, str]:
    """Of all encoders, by name."""
    with db.session() as session:
        return {row.name: info(row).modality for row in session.scalars(select(EncoderRow))}


def described(db: Database, wanted: Collection[str]) -> list[TextEncoderInfo]:
    if not wanted:
        return []
    with db.session() as session:
        rows = session.scalars(select(EncoderRow).where(EncoderRow.name.in_(wanted)))
        return [info(row) for row in rows]


def info(row: EncoderRow) -> TextEncoderInfo:
    return TextEncoderInfo.model_validate_json(row.info)


def files_in(db: Database) -> EncoderStore:
    """What `load` needs for a stored model, which only names its encoders."""
    return partial(_files, db)


def export(db: Database, model: ModelRow) -> IO[bytes]:
    """A model's blob with its encoders' files added, as `Model.save` would write them."""
    with db.session() as session:
        used = select(EncoderRow.blob_id).join(EncoderUse).where(EncoderUse.model_id == model.id)
        blob_ids = session.scalars(used.distinct().order_by(EncoderRow.blob_id)).all()
    if not blob_ids:
        return blobs.reader(db, model.blob_id)
    with ExitStack() as unless_done:
        file = unless_done.enter_context(tempfile.TemporaryFile())
        with blobs.reader(db, model.blob_id) as stored:
            shutil.copyfileobj(stored, file)
        with zipfile.ZipFile(file, "a") as archive:
            for blob_id in blob_ids:
                _copy_arrays(db, blob_id, archive)
        unless_done.pop_all()
    return file


def _copy_arrays(db: Database, blob_id: str, archive: zipfile.ZipFile) -> None:
    with blobs.reader(db, blob_id) as blob, zipfile.ZipFile(blob) as source:
        for name in (name for name in source.namelist() if name != "manifest.npy"):
            with (
                source.open(name) as member,
                archive.open(zipfile.ZipInfo(name), "w", force_zip64=True) as target,
            ):
                shutil.copyfileobj(member, target, blobs.CHUNK_BYTES)


def _files(db: Database, sha256: str) -> EncoderFiles:
    with db.session() as session:
        blob_id = _blob_of(session, sha256)
    if blob_id is None:
        raise ConflictError("The model and its encoder were deleted.", code="deleted")
    with blobs.reader(db, blob_id) as file:
        return read_files(file, sha256)


def _blob_of(session: Session, sha256: str) -> str | None:
    return session.scalar(select(EncoderRow.blob_id).filter_by(sha256=sha256).limit(1))


def _is_stored(session: Session, new: TextEncoderInfo) -> bool:
    """An encoder never changes under its name, by which models and their `params` know it."""
    if (row := session.get(EncoderRow, new.name)) is None:
        return False
    stored = info(row)
    same_files = {"source": new.source, "revision": new.revision}
    if stored.model_copy(update=same_files | {"output": stored.output or new.output}) != new:
        raise ConflictError(
            f"Another encoder is named {quoted(new.name)}. Delete it, or give this one "
            "another `name`.",
            code="encoder_exists",
        )
    return True


def _in_use(name: str, users: str) -> ConflictError:
    message = f"The encoder {quoted(name)} is in use by the {users}."
    return ConflictError(message, code="encoder_in_use")
