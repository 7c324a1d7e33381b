"""Submitting a batch, and fetching and freeing its answers."""

from pathlib import Path
from typing import Annotated, Any

from fastapi import APIRouter, Query, Request, Response
from fastapi.responses import StreamingResponse
from sqlalchemy.exc import IntegrityError
from starlette.concurrency import run_in_threadpool

from jointfit_app.batches import store
from jointfit_app.batches.schemas import BatchForm, BatchOptions, BatchQuery
from jointfit_app.http import uploads
from jointfit_app.http.downloads import BYTES, CSV, PARQUET, preferred_type
from jointfit_app.http.errors import ApiError, not_found, problems
from jointfit_app.http.forms import from_form, validated
from jointfit_app.http.idempotency import Claim, IdempotencyDep, repeated
from jointfit_app.http.openapi import request_body
from jointfit_app.jobs import waiting
from jointfit_app.jobs.schemas import JobReply
from jointfit_app.jobs.tables import JobRow
from jointfit_app.models import store as models
from jointfit_app.models.schemas import Ref
from jointfit_app.service import Service, ServiceDep
from jointfit_app.storage import blobs
from jointfit_app.storage.db import Database
from jointfit_app.storage.ids import new_id

router = APIRouter(prefix="/v1", tags=["batches"])


@router.post(
    "/models/{ref}/batches",
    status_code=202,
    responses=problems(404, 409, 415, 429),
    openapi_extra=request_body({uploads.FORM: BatchForm}),
)
async def submit_batch(
    ref: Ref,
    query: Annotated[BatchQuery, Query()],
    service: ServiceDep,
    idempotency: IdempotencyDep,
    request: Request,
    response: Response,
) -> JobReply:
    """Predict or explain the rows of files, as a job that workers share.

    The files are as for `predict`. The job keeps the model that `ref` means now.
    """
    if not uploads.is_form(request):
        raise ApiError(415, "unsupported_media_type", f"Send files, as {uploads.FORM}.")
    async with uploads.receive(request, service.settings) as upload:
        sent = query.model_dump(exclude_defaults=True)
        sent |= from_form(BatchOptions, upload.fields).model_dump(exclude_unset=True)
        options, claim = validated(BatchOptions, sent).model_dump(exclude_unset=True), None
        if idempotency.key is not None:
            claim = idempotency.claim(await run_in_threadpool(upload.fingerprint) + str(options))
        if not (job_id := await run_in_threadpool(repeated, service.db, claim)):
            job = JobRow(id=new_id(), kind="batch", request_id=request.scope["request_id"])
            model, parts = upload.directory / "model.npz", upload.directory / "parts.zip"
            await run_in_threadpool(_aim, service.db, job, ref, model)
            asked: dict[str, Any] = {"options": options, "limits": service.settings.limits()}
            job.spec |= asked | await service.in_child(
                "cut_batch", model_path=str(model), files=upload.sources(), out=str(parts), **asked
            )
            job_id = await run_in_threadpool(_submit, service, job, claim, parts)
    response.headers["Location"] = f"/v1/jobs/{job_id}"
    return await run_in_threadpool(waiting.get, service.db, job_id)


@router.get(
    "/jobs/{job_id}/result",
    response_class=StreamingResponse,
    responses={200: {"content": {CSV: {"schema": {"type": "string"}}, PARQUET: BYTES}}}
    | problems(404, 409),
)
def get_result(job_id: str, service: ServiceDep, request: Request) -> StreamingResponse:
    """A batch's answers in input order, as CSV or, by `Accept`, as Parquet.

    409 unless the job has succeeded, and 404 once the answers have expired or been deleted.
    """
    from jointfit_app.batches import results  # Late, as serving rows does not need pyarrow.

    job, db = _succeeded_batch(service.db, job_id), service.db
    with db.session() as session:
        parts = store.results(session, job.id)
    if not parts:
        detail = "This batch's answers have expired, or been deleted. Submit it again."
        raise ApiError(404, "result_deleted", detail)
    schema = results.common_schema(results.read_schema(part.arrow_schema) for part in parts)
    media_type = preferred_type(request, CSV, PARQUET)
    suffix, write = (
        ("csv", results.as_csv) if media_type == CSV else ("parquet", results.as_parquet)
    )
    headers = {
        "Content-Disposition": f'attachment; filename="{job.id}.{suffix}"',
        "Jointfit-Model-Id": str(job.model_id),
    }
    files = (blobs.reader(db, part.blob_id) for part in parts)
    return StreamingResponse(write(files, schema), media_type=media_type, headers=headers)


@router.delete("/jobs/{job_id}/result", status_code=204, responses=problems(404, 409))
def delete_result(job_id: str, service: ServiceDep) -> None:
    """Free a batch's answers. The job stays. Doing so again is harmless."""
    store.free(service.db, _succeeded_batch(service.db, job_id).id)


def _succeeded_batch(db: Database, job_id: str) -> JobReply:
    if (job := waiting.get(db, job_id)).kind != "batch":
        raise ApiError(404, "no_result", "Only a batch has a result. This job makes a model.")
    if job.status != "succeeded":
        raise ApiError(409, "no_result", f"The batch has no answers: its status is {job.status}.")
    return job


def _aim(db: Database, job: JobRow, ref: str, path: Path) -> None:
    """Point the job at the model `ref`, and save that at `path`."""
    with db.session() as session:
        model = models.resolve(session, ref)
        job.parent_id, encoders = model.id, models.info(model).text_encoders
    job.spec = {"method": model.method, "model_blob_id": model.blob_id, "encoders": encoders}
    blobs.copy_to(db, model.blob_id, path)


def _submit(service: Service, job: JobRow, claim: Claim | None, parts: Path) -> str:
    with blobs.pending(service.db, parts) as job.data_blob_id:
        try:
            return service.queue.submit(job, claim)
        except IntegrityError:  # The model was deleted since it was looked up.
            raise not_found("model", str(job.parent_id)) from None
