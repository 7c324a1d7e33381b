"""From an upload to a stored data set. The rows pass through this process only as bytes."""

from pathlib import Path
from typing import Any, NamedTuple

from fastapi import Request
from starlette.concurrency import run_in_threadpool

from jointfit_app.datasets.schemas import DatasetOptions, Named
from jointfit_app.datasets.store import DatasetRow
from jointfit_app.http import uploads
from jointfit_app.http.forms import from_form, validated
from jointfit_app.http.idempotency import Claim, Idempotency, create_once, repeated
from jointfit_app.models import store as models
from jointfit_app.service import Service
from jointfit_app.storage import blobs
from jointfit_app.storage.db import Database, now
from jointfit_app.storage.ids import new_id


class Parsed(NamedTuple):
    """A data set saved at `path`, and the columns of its row."""

    path: Path
    columns: dict[str, Any]


async def create_dataset(
    service: Service, request: Request, idempotency: Idempotency, like: str | None
) -> str:
    """Store the request's body as a data set, read as the model `like`'s was. Returns its id."""
    async with uploads.receive(request, service.settings) as upload:
        claim = None
        if idempotency.key is not None:
            claim = idempotency.claim(await run_in_threadpool(upload.fingerprint) + (like or ""))
            if first := await run_in_threadpool(repeated, service.db, claim):
                return first
        form = from_form(DatasetOptions, upload.fields) if uploads.is_form(request) else None
        model = None
        if like is not None:
            model = await run_in_threadpool(_copy_model, service.db, like, upload.directory)
        parsed = await parse(service, upload, form, model)
        return await run_in_threadpool(_store, service.db, parsed, claim)


async def parse(
    service: Service,
    upload: uploads.Upload,
    form: DatasetOptions | None = None,
    like: Path | None = None,
) -> Parsed:
    """Read a form's files, or else a JSON body, in a child process. `like` is a model's file."""
    path = upload.directory / "dataset.npz"
    found = await service.in_child(
        "read_dataset",
        files=upload.sources(),
        options=form and form.model_dump(mode="json", exclude_unset=True, exclude={"name"}),
        limits=service.settings.limits(),
        out=str(path),
        like_path=like and str(like),
    )
    name = (form or validated(Named, {"name": found["name"]})).name
    return Parsed(path, found | {"name": name})


def _copy_model(db: Database, ref: str, directory: Path) -> Path:
    with db.session() as session:
        blob_id = models.resolve(session, ref).blob_id
    blobs.copy_to(db, blob_id, path := directory / "like.npz")
    return path


def _store(db: Database, parsed: Parsed, claim: Claim | None) -> str:
    with blobs.pending(db, parsed.path) as blob_id, db.session() as session:
        row = DatasetRow(id=new_id(), blob_id=blob_id, created_at=now(session), **parsed.columns)
        session.add(row)
        return create_once(session, claim, row.id)
