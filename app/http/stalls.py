"""Timing out bodies that stall. `asyncio.timeout` would add a tenth to a prediction's cost."""

import asyncio
from time import monotonic
from typing import Any

from starlette.types import Message, Receive

from jointfit_app.http.errors import ApiError


class StallTimer:
    """One timer for all requests, set for whichever has waited longest."""

    def __init__(self, seconds: float) -> None:
        self._seconds = seconds
        #: Since when each task has waited, in that order.
        self._waiting: dict[Any, float] = {}
        self._is_set = False

    async def receive(self, receive: Receive) -> Message:
        """The body's next part, or 408 if none comes in time."""
        self._waiting[task := asyncio.current_task()] = monotonic()
        if not self._is_set:
            self._check()
        try:
            return await receive()
        except asyncio.CancelledError:
            if task is None or task in self._waiting or task.uncancel():
                raise
            detail = f"No more of the body came for {self._seconds:g} s"
            detail += " (JOINTFIT_BODY_TIMEOUT_SECONDS)."
            raise ApiError(408, "body_timeout", detail, {"Connection": "close"}) from None
        finally:
            self._waiting.pop(task, None)

    def _check(self) -> None:
        self._is_set = False
        for task, since in list(self._waiting.items()):
            if (left := since + self._seconds - monotonic()) > 0:
                asyncio.get_running_loop().call_later(left, self._check)
                self._is_set = True
                return
            del self._waiting[task]
            task.cancel()
