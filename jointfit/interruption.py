"""Stopping long work whose result nobody is waiting for. A thread cannot be killed from outside."""

import threading
from collections.abc import Iterator
from contextlib import contextmanager
from contextvars import ContextVar

_stop: ContextVar[threading.Event | None] = ContextVar("stop", default=None)


class Interrupted(BaseException):
    """Like `KeyboardInterrupt`, it is no fault of the work, and passes `except Exception`."""


@contextmanager
def interrupted_by(stop: threading.Event) -> Iterator[None]:
    """Within the block, this thread's next `checkpoint` raises once `stop` is set."""
    token = _stop.set(stop)
    try:
        yield
    finally:
        _stop.reset(token)


def checkpoint() -> None:
    """Call it in each round of a loop that answers users' rows and may run for seconds."""
    if (stop := _stop.get()) is not None and stop.is_set():
        raise Interrupted
