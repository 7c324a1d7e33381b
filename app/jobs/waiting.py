"""Following a job to its end. This reads the table, so any API can follow any job."""

import time
from collections.abc import AsyncIterator, Awaitable, Callable

import anyio
from starlette.concurrency import run_in_threadpool

from jointfit_app.http.errors import not_found
from jointfit_app.jobs.schemas import JobReply
from jointfit_app.jobs.tables import UNFINISHED, JobRow
from jointfit_app.service import Service
from jointfit_app.storage.db import UNAVAILABLE, Database

_SHORTEST_PAUSE, _LONGEST_PAUSE = 0.02, 0.25
#: Proxies close a stream that is silent for long.
_KEEPALIVE_SECONDS = 15


def get(db: Database, job_id: str) -> JobReply:
    with db.session() as session:
        job = session.get(JobRow, job_id) if job_id.isprintable() else None
    if job is None:
        raise not_found("job", job_id)
    return JobReply.model_validate(job)


async def wait(
    service: Service, job_id: str, seconds: float, abandoned: Callable[[], Awaitable[bool]]
) -> JobReply:
    """The job as it is when it ends, or after `seconds`. Waiting holds no thread or connection."""
    started = time.monotonic()
    while True:
        job = await _latest(service, job_id)
        left = started + seconds - time.monotonic()
        if job.status not in UNFINISHED or left <= 0 or await abandoned():
            return job
        await anyio.sleep(min(left, _pause(started)))


async def events(service: Service, job: JobReply) -> AsyncIterator[str]:
    """Server-sent events: the job as it is now, and again at each change until it ends."""
    started = spoke = time.monotonic()
    _expect_model(service, job)
    yield _event(job)
    while job.status in UNFINISHED:
        await anyio.sleep(_pause(started))
        try:
            latest = await _latest(service, job.id)
        except UNAVAILABLE:
            latest = job
        if latest != job or time.monotonic() - spoke >= _KEEPALIVE_SECONDS:
            yield _event(latest) if latest != job else ": waiting\n\n"
            job, spoke = latest, time.monotonic()


async def _latest(service: Service, job_id: str) -> JobReply:
    job = await run_in_threadpool(get, service.db, job_id)
    _expect_model(service, job)
    return job


def _expect_model(service: Service, job: JobReply) -> None:
    """Whoever is told of a success may call its name next, and must get the new version."""
    if job.model_id is not None and job.name is not None:
        service.models.references_changed()


def _event(job: JobReply) -> str:
    return f"data: {job.model_dump_json()}\n\n"


def _pause(started: float) -> float:
    """A tenth of the wait so far, so that short jobs are seen to end at once."""
    return min(max((time.monotonic() - started) / 10, _SHORTEST_PAUSE), _LONGEST_PAUSE)
