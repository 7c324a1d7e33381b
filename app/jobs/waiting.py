"""Following jobs to their ends. This reads the table, so any API can follow any job."""

import asyncio
import logging
from collections.abc import AsyncIterator, Awaitable, Callable, Iterator
from contextlib import contextmanager
from contextvars import Context
from dataclasses import dataclass, field
from time import monotonic
from typing import Any

from sqlalchemy import select
from starlette.concurrency import run_in_threadpool

from jointfit_app.http.errors import database_unavailable, not_found
from jointfit_app.jobs.schemas import JobReply
from jointfit_app.jobs.tables import UNFINISHED, JobRow
from jointfit_app.storage.db import UNAVAILABLE, Database

log = logging.getLogger(__name__)

_SHORTEST_PAUSE, _LONGEST_PAUSE = 0.02, 0.25
#: Proxies close a stream that is silent for long.
_KEEPALIVE_SECONDS = 15
#: Of all streams together. With many, each is told of progress less often, but of the end at once.
_EVENTS_A_SECOND = 100
_UNFINISHED = select(JobRow.id, JobRow.status, JobRow.progress, JobRow.retries).where(
    JobRow.status.in_(UNFINISHED)
)


def get(db: Database, job_id: str) -> JobReply:
    with db.session() as session:
        job = session.get(JobRow, job_id) if job_id.isprintable() else None
    if job is None:
        raise not_found("job", job_id)
    return JobReply.model_validate(job)


@dataclass
class _Feed:
    """A followed job as it was last read. `woken` gets whether the database was answering."""

    job: JobReply
    followers: int = 0
    woken: asyncio.Future[bool] = field(default_factory=asyncio.Future)

    def wake(self, available: bool = True) -> None:
        self.woken.set_result(available)
        self.woken = asyncio.Future()


class JobWatcher:
    """Polls once for all who wait in this process. For use on the event loop only.

    Args:
        name_moved: called before anyone is told that a named model has a new version, because
            they may call that name next.
    """

    def __init__(self, db: Database, name_moved: Callable[[], None]) -> None:
        self._db, self._name_moved = db, name_moved
        self._feeds: dict[str, _Feed] = {}
        self._poller: asyncio.Task[None] | None = None
        self._followers, self._newest, self._stopping = 0, 0.0, False

    def stop(self) -> None:
        """Answer all who wait with their jobs as they are, since this process is stopping."""
        self._stopping = True
        for feed in self._feeds.values():
            feed.wake()

    async def get(self, job_id: str) -> JobReply:
        return self._noticed(await run_in_threadpool(get, self._db, job_id))

    async def wait(
        self, job_id: str, seconds: float, abandoned: Callable[[], Awaitable[None]]
    ) -> JobReply:
        """The job as it is when it ends, or after `seconds`, or once `abandoned` returns."""
        job = await self.get(job_id)
        if not seconds or self._is_last(job):
            return job
        with self._following(job) as feed:
            if not self._is_last(feed.job):
                woken = feed.woken
                gone: asyncio.Future[Any] = asyncio.ensure_future(abandoned())
                try:
                    await asyncio.wait(
                        [woken, gone], timeout=seconds, return_when="FIRST_COMPLETED"
                    )
                finally:
                    gone.cancel()
                if woken.done() and not woken.result():
                    raise database_unavailable()
            return feed.job

    async def events(self, job: JobReply) -> AsyncIterator[str]:
        """Server-sent events: the job as it is now, and again as it changes, until it ends."""
        yield _event(job)
        spoke = monotonic()
        with self._following(job) as feed:
            while not self._is_last(job):
                if not self._is_last(feed.job):
                    pause = max(self._pause(), self._followers / _EVENTS_A_SECOND)
                    # All streams wake at the same moments, which costs less than one by one.
                    await asyncio.wait([feed.woken], timeout=pause - monotonic() % pause)
                if feed.job is not job:
                    job, spoke = feed.job, monotonic()
                    yield _event(job)
                elif monotonic() - spoke >= _KEEPALIVE_SECONDS:
                    spoke = monotonic()
                    yield ": waiting\n\n"

    def _is_last(self, job: JobReply) -> bool:
        return self._stopping or job.status not in UNFINISHED

    @contextmanager
    def _following(self, job: JobReply) -> Iterator[_Feed]:
        if (feed := self._feeds.get(job.id)) is None:
            feed = self._feeds[job.id] = _Feed(job)
            self._newest = monotonic()
        _update(feed, job)
        if self._poller is None or self._poller.done():
            self._poller = asyncio.create_task(self._poll(), context=Context())
        feed.followers += 1
        self._followers += 1
        try:
            yield feed
        finally:
            feed.followers -= 1
            self._followers -= 1
            if not feed.followers:
                del self._feeds[job.id]

    def _pause(self) -> float:
        """A tenth of the newest wait so far, so that short jobs are seen to end at once."""
        least = _SHORTEST_PAUSE * (1 + len(self._feeds) / 20)
        return min(max((monotonic() - self._newest) / 10, least), _LONGEST_PAUSE)

    async def _poll(self) -> None:
        while self._feeds:
            await asyncio.sleep(self._pause())
            try:
                known = [feed.job for feed in self._feeds.values()]
                changed = await asyncio.to_thread(self._changed, known)
            except Exception as error:
                if not isinstance(error, UNAVAILABLE):  # The sweeper reports those.
                    log.exception("The jobs could not be read.")
                for feed in self._feeds.values():
                    feed.wake(available=False)
                continue
            for job in changed:
                if job.id in self._feeds:
                    _update(self._feeds[job.id], self._noticed(job))

    def _changed(self, known: list[JobReply]) -> list[JobReply]:
        with self._db.session() as session:
            states = set(map(tuple, session.connection().execute(_UNFINISHED).all()))
            ids = [j.id for j in known if (j.id, j.status, j.progress, j.retries) not in states]
            rows = session.scalars(select(JobRow).where(JobRow.id.in_(ids))) if ids else ()
            return [JobReply.model_validate(row) for row in rows]

    def _noticed(self, job: JobReply) -> JobReply:
        if job.model_id is not None and job.name is not None:
            self._name_moved()
        return job


def _update(feed: _Feed, job: JobReply) -> None:
    """Reads may overtake each other, and a job never goes back."""
    if _stage(job) > _stage(feed.job):
        feed.job = job
        if job.status not in UNFINISHED:
            feed.wake()


def _stage(job: JobReply) -> tuple[bool, bool, float, int]:
    return job.ended_at is not None, job.started_at is not None, job.progress, job.retries


def _event(job: JobReply) -> str:
    return f"data: {job.model_dump_json()}\n\n"
