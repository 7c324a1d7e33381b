"""Running a job's steps, each under a lease and in a child. Both deployments call `run_job`."""

import logging
import math
import time
from collections.abc import Callable
from contextlib import suppress
from functools import partial
from typing import Any

from sqlalchemy.exc import IntegrityError

import jointfit_app.storage.tables  # noqa: F401  A blob is spared only for the tables that are known.
from jointfit.errors import JointfitError
from jointfit.schemas import ModelInfo
from jointfit_app.child.process import Child, ChildDiedError, ChildPool
from jointfit_app.jobs.transitions import JobQueue, Lease
from jointfit_app.logs import log_context
from jointfit_app.settings import Settings
from jointfit_app.storage.db import UNAVAILABLE, Database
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
    """A worker's slots. As many threads as there are slots may call `run_job` at once."""

    def __init__(self, settings: Settings) -> None:
        self.capacity = capacity(settings)
        self.queue = JobQueue(settings, Database(settings.sqlalchemy_url))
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

    def run_job(self, job_id: str) -> None:
        """Run queued steps of the job until there is none. Other slots may take some of them."""
        with log_context(job_id=job_id), self._children.borrow() as child:
            try:
                while not self.stopping and (lease := self._insist(self.queue.claim, job_id)):
                    with log_context(request_id=lease.request_id, step=lease.step):
                        self._run_step(lease, child)
            except JointfitError as error:
                log.warning("Leaving the job to the sweeper: %s.", error)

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
        started = time.monotonic()
        result = child.call(
            "jointfit_worker.steps:run",
            {
                "database_url": self._settings.sqlalchemy_url,
                "job_id": lease.job_id,
                "number": lease.step,
                "memory_limit": self.capacity.memory_bytes,
            },
            memory_limit=self.capacity.memory_bytes,
            timeout=self._settings.max_job_seconds - lease.seconds_used,
            watch=self._watcher(lease),
        )
        done = lease, result["blob_id"], time.monotonic() - started
        if "info" in result:
            info = ModelInfo.model_validate(result["info"])
            self._insist(self.queue.succeed, *done, info, result.get("parent_id"))
        else:
            self._insist(self.queue.finish_step, *done, result.get("n_trials", 0))

    def _watcher(self, lease: Lease) -> Callable[[float], None]:
        renewed = time.monotonic()
        interval = min(_RENEW_SECONDS, self._settings.lease_seconds / 4)

        def watch(progress: float) -> None:
            nonlocal renewed
            if time.monotonic() >= self._hand_back_at:
                raise _StoppingError
            if time.monotonic() - renewed >= interval:
                # The fit goes on through an outage: its result may well be wanted afterwards.
                with suppress(*UNAVAILABLE):
                    if not self.queue.renew(lease, progress):
                        raise _RevokedError
                renewed = time.monotonic()

        return watch

    def _insist(self, transition: Callable[..., Any], *arguments: Any) -> Any:
        """Make a transition, waiting for the database for as long as this worker runs."""
        action = partial(transition, *arguments)
        return retry_storage(action, lambda: time.monotonic() >= self._hand_back_at)
