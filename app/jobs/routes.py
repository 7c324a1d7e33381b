"""Submitting, following and cancelling jobs."""

from typing import Annotated

from fastapi import APIRouter, Query, Request, Response
from fastapi.responses import StreamingResponse
from sqlalchemy import select
from starlette.concurrency import run_in_threadpool

from jointfit_app.http.errors import ApiError, problems
from jointfit_app.http.idempotency import IdempotencyDep, repeated
from jointfit_app.http.paging import Page, PagingDep, paginate
from jointfit_app.jobs import submission, waiting
from jointfit_app.jobs.schemas import AddTasksRequest, JobReply, JobRequest, UpdateRequest
from jointfit_app.jobs.tables import JobRow, JobStatus
from jointfit_app.models.schemas import Ref
from jointfit_app.service import ServiceDep

router = APIRouter(prefix="/v1", tags=["jobs"])

_EVENT_STREAM = "text/event-stream"


@router.post("/jobs", status_code=202, responses=problems(404, 409, 429))
def submit_job(
    body: JobRequest,
    service: ServiceDep,
    idempotency: IdempotencyDep,
    request: Request,
    response: Response,
) -> JobReply:
    """Train a model. What cannot work is refused here, and not later."""
    claim = idempotency.claim(body.fingerprint())
    job_id = repeated(service.db, claim) or submission.train(
        service.queue, body, claim, request.scope["request_id"]
    )
    response.headers["Location"] = f"/v1/jobs/{job_id}"
    return waiting.get(service.db, job_id)


@router.post("/models/{ref}/tasks", status_code=202, responses=problems(404, 409, 429))
async def add_tasks(
    ref: Ref,
    body: AddTasksRequest,
    service: ServiceDep,
    idempotency: IdempotencyDep,
    request: Request,
    response: Response,
) -> JobReply:
    """Make a model that also has these tasks, and predicts the others exactly as before.

    It builds on exactly the model named; a bare name means its newest version when the job runs.
    Additions to one name apply in order, each making its next version. Aliases stay.
    """
    claim = idempotency.claim((await request.body()).decode("latin-1"))
    job_id = await run_in_threadpool(repeated, service.db, claim)
    job_id = job_id or await submission.add_tasks(
        service, ref, body, claim, request.scope["request_id"]
    )
    response.headers["Location"] = f"/v1/jobs/{job_id}"
    return await run_in_threadpool(waiting.get, service.db, job_id)


@router.post("/models/{ref}/update", status_code=202, responses=problems(404, 409, 429))
async def update_model(
    ref: Ref,
    body: UpdateRequest,
    service: ServiceDep,
    idempotency: IdempotencyDep,
    request: Request,
    response: Response,
) -> JobReply:
    """Make the next version from the model's rows and these together, with its settings kept.

    It builds on exactly the model named; a bare name means its newest version when the job runs.
    Rows that are sent again count once, and all the rows become a new data set. Updates and
    additions to one name apply in order. 409 if the model's data set has been deleted.
    """
    claim = idempotency.claim(body.model_dump_json(exclude_unset=True))
    job_id = await run_in_threadpool(repeated, service.db, claim)
    job_id = job_id or await submission.update(
        service, ref, body, claim, request.scope["request_id"]
    )
    response.headers["Location"] = f"/v1/jobs/{job_id}"
    return await run_in_threadpool(waiting.get, service.db, job_id)


@router.get("/jobs")
def list_jobs(
    service: ServiceDep, paging: PagingDep, status: JobStatus | None = None
) -> Page[JobReply]:
    """Newest first."""
    query = select(JobRow).where(JobRow.status == status) if status else select(JobRow)
    with service.db.session() as session:
        jobs, cursor = paginate(session, query, JobRow.id, paging)
    return Page(items=[JobReply.model_validate(job) for job in jobs], next=cursor)


@router.get("/jobs/{job_id}", responses=problems(404))
async def get_job(
    job_id: str,
    service: ServiceDep,
    request: Request,
    wait: Annotated[
        float,
        Query(ge=0, allow_inf_nan=False, description="Wait at most this many seconds for its end."),
    ] = 0,
) -> JobReply:
    """A job's status and progress, and in the end its model or its error."""

    async def disconnected() -> None:
        while (await request.receive())["type"] != "http.disconnect":
            pass

    return await service.watcher.wait(job_id, wait, disconnected)


@router.post("/jobs/{job_id}/cancel", responses=problems(404, 409))
def cancel_job(job_id: str, service: ServiceDep) -> JobReply:
    """Stop a queued or running job. Cancelling it again is harmless."""
    service.queue.cancel(waiting.get(service.db, job_id).id)
    job = waiting.get(service.db, job_id)
    if job.status != "cancelled":
        raise ApiError(409, "job_ended", f"The job has already {job.status}.")
    return job


@router.get(
    "/jobs/{job_id}/events",
    response_class=StreamingResponse,
    responses={200: {"content": {_EVENT_STREAM: {"schema": {"type": "string"}}}}, **problems(404)},
)
async def job_events(job_id: str, service: ServiceDep) -> StreamingResponse:
    """Server-sent events. Each one's data is the whole job; the last has a final `status`."""
    return StreamingResponse(
        service.watcher.events(await service.watcher.get(job_id)),
        media_type=_EVENT_STREAM,
        headers={"Cache-Control": "no-store", "X-Accel-Buffering": "no"},
    )
