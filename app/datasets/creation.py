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
from jointfit_app.service import Service
from jointfit_app.storage import blobs
from jointfit_app.storage.db import Database, now
from jointfit_app.storage.ids import new_id


class Parsed(NamedTuple):
    """A data set saved at `path`, and the columns of its row."""

    path: Path
    columns: dict[str, Any]


async def create_dataset(service: Service, request: Request, idempotency: Idempotency) -> str:
    """Store the request's JSON or multipart body as a data set, and return its id."""
    async with uploads.receive(request, service.settings) as upload:
        claim = None
        if idempotency.key is not None:
            claim = idempotency.claim(await run_in_threadpool(upload.fingerprint))
            if first := await run_in_threadpool(repeated, service.db, claim):
                return first
        form = from_form(DatasetOptions, upload.fields) if uploads.is_form(request) else None
        parsed = await parse(service, upload, form)
        return await run_in_threadpool(_store, service.db, parsed, claim)


async def parse(
    service: Service, upload: uploads.Upload, form: DatasetOptions | None = None
) -> Parsed:
    """Read a form's files, or else a JSON body, in a child process."""
    path = upload.directory / "dataset.npz"
    found = await service.in_child(
        "read_dataset",
        files=upload.sources(),
        options=form and form.model_dump(mode="json", exclude_unset=True, exclude={"name"}),
        limits=service.settings.limits(),
        out=str(path),
    )
    name = (form or validated(Named, {"name": found["name"]})).name
    return Parsed(path, found | {"name": name})


def _store(db: Database, parsed: Parsed, claim: Claim | None) -> str:
    with blobs.pending(db, parsed.path) as blob_id, db.session() as session:
        row = DatasetRow(id=new_id(), blob_id=blob_id, created_at=now(session), **parsed.columns)
        session.add(row)
        return create_once(session, claim, row.id)
