"""The job side's part in the life of an API process."""

from collections.abc import Iterator
from contextlib import contextmanager
from typing import Annotated

from fastapi import Depends, FastAPI, Request

from jointfit_app.jobs.sweeper import sweeping
from jointfit_app.jobs.transitions import JobQueue
from jointfit_app.settings import Settings
from jointfit_app.storage.db import Database


@contextmanager
def running(app: FastAPI, settings: Settings, db: Database) -> Iterator[None]:
    """Give the routes their queue, and sweep it until the block ends."""
    app.state.queue = JobQueue(settings, db)
    with sweeping(app.state.queue):
        yield


async def _queue(request: Request) -> JobQueue:
    return request.app.state.queue


QueueDep = Annotated[JobQueue, Depends(_queue)]
