"""Who sent the request that is being answered, and whether they are still waiting."""

import asyncio
import threading
from collections.abc import AsyncIterator, Callable
from contextlib import asynccontextmanager
from contextvars import ContextVar
from typing import TypeVar

import anyio
from starlette.requests import ClientDisconnect
from starlette.types import Receive

from jointfit.interruption import Interrupted, interrupted_by
from jointfit.wording import withholding
from jointfit_app.access.grants import Grant

T = TypeVar("T")

_caller: ContextVar[tuple[Grant, Receive]] = ContextVar("caller")


def set_caller(grant: Grant, receive: Receive) -> None:
    """For the rest of this task, and for the threads that it starts."""
    _caller.set((grant, receive))
    withholding.set(grant.access != "full")


def grant() -> Grant:
    """What the request's key allows."""
    return _caller.get()[0]


@asynccontextmanager
async def while_connected() -> AsyncIterator[None]:
    """Stop the block, and its threads' work at their next `checkpoint`, if the caller goes.

    The request's body must have been read. The threads also stop if the server cancels the request.
    """
    stop, receive = threading.Event(), _caller.get()[1]

    async def watch() -> None:
        while (await receive())["type"] != "http.disconnect":
            pass
        stop.set()
        waiting.cancel()

    with anyio.CancelScope() as waiting, interrupted_by(stop):
        watcher = asyncio.create_task(watch())
        try:
            yield
            return
        except Interrupted:
            pass
        finally:
            watcher.cancel()
            stop.set()
    raise ClientDisconnect


async def in_thread(work: Callable[[], T], turns: anyio.CapacityLimiter) -> T:
    """Wait for one of `turns` and run `work`, for as long as the caller stays connected."""
    async with while_connected():
        return await anyio.to_thread.run_sync(work, limiter=turns)
