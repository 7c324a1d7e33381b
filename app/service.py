"""What the routes of one API process share."""

import logging
from typing import Annotated, Any

import anyio
from fastapi import Depends, Request

from jointfit.errors import JointfitError, LimitError
from jointfit.interruption import checkpoint
from jointfit.wording import withholding
from jointfit_app.access.policy import Access
from jointfit_app.child.opening import DATABASE_TIMEOUT, DATABASE_URL
from jointfit_app.child.process import ChildDiedError, ChildFailedError, ChildPool
from jointfit_app.http.caller import while_connected
from jointfit_app.http.errors import ApiError
from jointfit_app.jobs.transitions import JobQueue
from jointfit_app.jobs.waiting import JobWatcher
from jointfit_app.metrics import Metrics
from jointfit_app.models.cache import ModelCache
from jointfit_app.monitoring.monitor import Monitor
from jointfit_app.settings import Settings

log = logging.getLogger(__name__)

_CHILD_MODULE = "jointfit_app.child.file_work"
#: The library loads each format's reader at its first file. Most files need this one.
_CSV_READER = "jointfit.io.formats.delimited"
_CHILD_SETTINGS = {"memory_limit": "PARSE_MEMORY_BYTES", "time_limit": "PARSE_SECONDS"}


class Service:
    def __init__(self, settings: Settings, local_key: str | None = None) -> None:
        self.settings = settings
        self.db = settings.database()
        self.queue = JobQueue(settings, self.db)
        self.metrics = Metrics()
        self.access = Access(settings, self.db, local_key)
        self.models = ModelCache(settings, self.db, self.metrics)
        self.monitor = Monitor(self.db, self.metrics)
        self.watcher = JobWatcher(self.db, self.models.references_changed)
        self.children = ChildPool(
            2 * settings.parse_slots,
            [_CHILD_MODULE, _CSV_READER],
            niceness=settings.worker_niceness,
            environment={
                DATABASE_URL: settings.sqlalchemy_url,
                DATABASE_TIMEOUT: str(settings.database_timeout_seconds),
            },
        )
        # Work that waits for these holds none of the threads that the other routes run in.
        self._child_turns = anyio.CapacityLimiter(settings.parse_slots)
        self._quick_turns = anyio.CapacityLimiter(settings.parse_slots)
        self._child_threads = anyio.CapacityLimiter(2 * settings.parse_slots)
        # Even a small request may have a large reply, so these two bound the memory for replies.
        self.batch_turns, self.row_turns = anyio.CapacityLimiter(4), anyio.CapacityLimiter(4)

    async def in_child(self, function: str, *, quick: bool = False, **arguments: Any) -> Any:
        """Call a function of `file_work` in a child process, under the limits on parsing.

        The child is killed if the request's caller goes, or the server stops.

        Args:
            quick: the work is small and urgent, so it waits only for others of its kind.
        """
        async with while_connected(), self._quick_turns if quick else self._child_turns:
            spare = not self._child_turns.available_tokens
            return await anyio.to_thread.run_sync(
                self._call, function, arguments, quick, spare, limiter=self._child_threads
            )

    def close(self) -> None:
        self.children.close()
        self.db.close()

    def _call(self, function: str, arguments: dict[str, Any], quick: bool, spare: bool) -> Any:
        try:
            with self.children.borrow(urgent=quick) as child:
                if spare:  # With every slot taken, quick work would have to wait for a start.
                    self.children.reserve()
                return child.call(
                    f"{_CHILD_MODULE}:run",
                    {"function": function, "arguments": arguments, "withhold": withholding.get()},
                    watch=lambda _: checkpoint(),
                    memory_limit=self.settings.parse_memory_bytes,
                    timeout=self.settings.parse_seconds,
                )
        except JointfitError as error:
            if setting := _CHILD_SETTINGS.get(error.code):
                raise LimitError(f"{error} See JOINTFIT_{setting}.", code=error.code) from error
            raise
        except (ChildDiedError, ChildFailedError) as error:
            log.warning("A reader failed.", exc_info=error)
            raise ApiError(422, "unreadable", f"The input could not be read: {error}") from error


async def _service(request: Request) -> Service:
    return request.app.state.service


ServiceDep = Annotated[Service, Depends(_service)]
