"""What the database said a moment ago, so that a prediction needs no query."""

import asyncio
import logging
from collections.abc import Callable
from dataclasses import dataclass
from time import monotonic
from typing import Generic, TypeVar

from jointfit_app.http.errors import database_unavailable
from jointfit_app.storage.db import UNAVAILABLE, cause

log = logging.getLogger(__name__)

V = TypeVar("V")

#: While the database answers, no value is used that is older than this.
FRESH_SECONDS = 0.5
#: How long a query is waited for when an older value could be used.
_PATIENCE_SECONDS = 1.0
_MOST_ENTRIES = 10_000


@dataclass(frozen=True)
class _Query:
    task: asyncio.Task[Exception | None]
    started: float


class TtlCache(Generic[V]):
    """Remembers `fetch(key)`. For use on the event loop only; `fetch` runs in a thread.

    A value in steady use is renewed in the background before it expires. While the database is
    down or hangs, a value stays good until it is `grace` seconds old. `timeout` is the database's.
    """

    def __init__(self, fetch: Callable[[str], V], grace: float, timeout: float = 5) -> None:
        self._fetch = fetch
        self._grace = grace
        #: With no value to fall back on, a query has the time to connect and then to be answered.
        self._give_up = 2 * timeout
        self._values: dict[str, tuple[V, float]] = {}
        self._queries: dict[str, _Query] = {}
        self._failed = float("-inf")

    async def get(self, key: str) -> V:
        now = monotonic()
        if (entry := self._values.get(key)) is None:
            return await self._wait(key, self._ask(key), self._give_up)
        value, confirmed = entry
        age = now - confirmed
        if age < FRESH_SECONDS / 2:
            return value
        if age < self._grace and now - self._failed < FRESH_SECONDS:
            return value
        query = self._ask(key)
        if age < FRESH_SECONDS:
            return value
        return await self._wait(
            key, query, _PATIENCE_SECONDS if age < self._grace else self._give_up
        )

    def expire(self) -> None:
        """After a change made by this process: ask again before using any value."""
        old = monotonic() - FRESH_SECONDS
        self._values = {key: (value, min(at, old)) for key, (value, at) in self._values.items()}
        self._queries.clear()

    def _ask(self, key: str) -> _Query:
        if (query := self._queries.get(key)) is None:
            query = self._queries[key] = _Query(asyncio.create_task(self._renew(key)), monotonic())
        return query

    async def _wait(self, key: str, query: _Query, patience: float) -> V:
        if (left := query.started + patience - monotonic()) > 0:
            await asyncio.wait([query.task], timeout=left)
        if query.task.done() and (error := query.task.result()) is not None:
            raise error
        entry = self._values.get(key)
        if entry is None or (entry[1] < query.started and monotonic() - entry[1] >= self._grace):
            raise database_unavailable()
        return entry[0]

    async def _renew(self, key: str) -> Exception | None:
        """Store the key's value. An error that is the key's own is returned to those waiting."""
        started = monotonic()
        try:
            value = await asyncio.to_thread(self._fetch, key)
        except UNAVAILABLE as error:
            log.warning("The database is unavailable: %s", cause(error))
            self._failed = monotonic()
            return None
        except Exception as error:
            self._values.pop(key, None)
            return error
        else:
            self._store(key, value, started)
            return None
        finally:
            query = self._queries.get(key)
            if query is not None and query.task is asyncio.current_task():
                del self._queries[key]

    def _store(self, key: str, value: V, asked: float) -> None:
        entry = self._values.pop(key, None)
        # A query from before `expire` may end after a later one.
        self._values[key] = entry if entry is not None and entry[1] > asked else (value, asked)
        if len(self._values) > _MOST_ENTRIES:
            del self._values[next(iter(self._values))]
