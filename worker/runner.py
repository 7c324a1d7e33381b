"""Running a job's steps, each under a lease and in a child. Both deployments call `work`."""

import io
import logging
import math
import threading
import time
from collections.abc import Callable, Iterator
from contextlib import contextmanager, suppress
from functools import partial
from typing import Any

from sqlalchemy.exc import IntegrityError

import jointfit_app.storage.tables  # noqa: F401  A blob is spared only for the tables that are known.
from jointfit.api_types import ModelInfo
from jointfit.errors import JointfitError, LimitError
from jointfit.types import Progress
from jointfit_app.child.process import Child, ChildDiedError, ChildPool
from jointfit_app.jobs.transitions import JobQueue, Lease
from jointfit_app.logs import log_context
from jointfit_app.settings import Settings
from jointfit_app.storage import blobs
from jointfit_app.storage.db import UNAVAILABLE
from jointfit_app.storage.disk import STORAGE_UNAVAILABLE
from jointfit_worker.backoff import retry_storage
from jointfit_worker.capacity import capacity

log = logging.getLogger(__name__)

#: Renewing is also how progress is shown and how a cancellation is noticed.
_RENEW_SECONDS = 0.5
_PRELOAD = ("jointfit_app.storage.tables", "jointfit_worker.steps")
_REMEDIES = {
    "memory_limit": "Use less data or a smaller model, or raise JOINTFIT_MAX_JOB_MEMORY_BYTES.",
    "time_limit": "Search fewer values, or raise JOINTFIT_MAX_JOB_SECONDS.",
}


class _RevokedError(Exception):
    """The job has ended, or the step has passed to another worker."""


class _StoppingError(Exception):
    """This worker is stopping, and the step has had its time to finish."""


class Runner:
    """A worker's slots. As many threads as there are slots may call `work` at once."""

    def __init__(self, settings: Settings) -> None:
        self.capacity = capacity(settings)
        self.queue = JobQueue(settings, settings.database())
        self._settings = settings
        self._hand_back_at = math.inf
        self._children = ChildPool(
            self.capacity.slots,
            _PRELOAD,
            threads=self.capacity.threads,
            niceness=settings.worker_niceness,
        )
        self._children.warm()
        log.info("Worker started.", extra=vars(self.capacity))

    @property
    def stopping(self) -> bool:
        return self._hand_back_at < math.inf

    def stop(self) -> None:
        """Take no more steps, and hand back those that do not finish in `drain_seconds`."""
        if not self.stopping:
            self._hand_back_at = time.monotonic() + self._settings.drain_seconds
            log.info("Worker stopping.")

    def close(self) -> None:
        self._children.close()
        self.queue.db.close()

    def work(self) -> None:
        """Run queued steps, each time of the job whose turn it is, until there is none."""
        last = None
        with self._children.borrow() as child:
            try:
                while not self.stopping and (job_id := self._insist(self.queue.next_job)):
                    if not (lease := self._insist(self.queue.claim, job_id)):
                        continue
                    if job_id != last:
                        child.refresh()
                    last = job_id
                    with log_context(job_id=job_id, request_id=lease.request_id, step=lease.step):
                        self._run_step(lease, child)
            except JointfitError as error:
                log.warning("Leaving the job to the sweeper: %s.", error, extra={"job_id": last})

    def _run_step(self, lease: Lease, child: Child) -> None:
        queue = self.queue
        log.debug("Step started.", extra={"attempt": lease.attempt})
        try:
            self._compute(lease, child)
        except _RevokedError:
            log.info("The step is no longer wanted from this worker.")
        except _StoppingError:
            self._insist(queue.hand_back, lease)
            log.info("Step handed back.")
        except ChildDiedError as error:
            self._insist(queue.lose, lease, str(error))
        except IntegrityError:  # After a long outage its blob was taken for an orphan.
            self._insist(queue.lose, lease, "its result could not be recorded")
        except JointfitError as error:
            if error.code == STORAGE_UNAVAILABLE:
                self._insist(queue.lose, lease, str(error))
            else:
                reason = f"{error} {_REMEDIES.get(error.code, '')}".strip()
                self._insist(queue.fail, lease, error.code, reason)
        except Exception as error:
            # A step also fails when its job is cancelled under it, which is nobody's fault.
            if self._insist(queue.fail, lease, "fit_failed", f"The fit failed. {error}"):
                log.exception("The step failed.")

    def _compute(self, lease: Lease, child: Child) -> None:
        started, settings = time.monotonic(), self._settings
        try:
            with self._renewing(lease) as watch:
                result = child.call(
                    "jointfit_worker.steps:run",
                    {
                        "database_url": settings.sqlalchemy_url,
                        "database_timeout": settings.database_timeout_seconds,
                        "job_id": lease.job_id,
                        "number": lease.step,
                        "memory_limit": self.capacity.memory_bytes,
                    },
                    memory_limit=self.capacity.memory_bytes,
                    timeout=settings.max_job_seconds - lease.seconds_used,
                    watch=watch,
                )
        except LimitError as error:
            if (lease.kind, error.code) != ("trial", "memory_limit"):
                raise
            # For an empty result, the search drops the trial's candidates and goes on.
            log.warning("A trial passed the memory limit.")
            result = {"blob_id": self._insist(blobs.write, self.queue.db, io.BytesIO())}
        if not result:
            self._insist(self.queue.restart, lease)
            return
        done = lease, result.pop("blob_id"), time.monotonic() - started
        if "info" in result:
            info = ModelInfo.model_validate(result["info"])
            made = info, result.get("parent_id"), result.get("merged")
            self._insist(self.queue.succeed, *done, *made)
        else:
            finish = self.queue.finish_part if lease.kind == "part" else self.queue.finish_step
            self._insist(partial(finish, **result), *done)

    @contextmanager
    def _renewing(self, lease: Lease) -> Iterator[Progress]:
        """Renew the lease in a thread, so that a database that hangs delays no limit."""
        done, revoked, progress = threading.Event(), threading.Event(), 0.0

        def renew() -> None:
            while not done.wait(min(_RENEW_SECONDS, self._settings.lease_seconds / 4)):
                # The fit goes on through an outage: its result may well be wanted afterwards.
                with suppress(*UNAVAILABLE):
                    if not self.queue.renew(lease, progress):
                        revoked.set()

        def watch(latest: float) -> None:
            nonlocal progress
            progress = latest
            if time.monotonic() >= self._hand_back_at:
                raise _StoppingError
            if revoked.is_set():
                raise _RevokedError

        threading.Thread(target=renew, name="lease", daemon=True).start()
        try:
            yield watch
        finally:
            done.set()

    def _insist(self, transition: Callable[..., Any], *arguments: Any) -> Any:
        """Make a transition, waiting for the database for as long as this worker runs."""
        action = partial(transition, *arguments)
        return retry_storage(action, lambda: time.monotonic() >= self._hand_back_at)
