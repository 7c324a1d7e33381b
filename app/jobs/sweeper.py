"""Putting right what faults leave behind. Every API process sweeps; they need not agree."""

import logging
import threading
import time
from collections import Counter
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from datetime import timedelta

from sqlalchemy import select

from jointfit_app.batches import store as batches
from jointfit_app.jobs.additions import has_turn
from jointfit_app.jobs.tables import JobRow, StepRow
from jointfit_app.jobs.transitions import JobQueue
from jointfit_app.storage import blobs
from jointfit_app.storage.db import UNAVAILABLE, cause, now

log = logging.getLogger(__name__)

_SWEEP_SECONDS = 0.5
_TIDY_SECONDS = 300
#: How long workers have to renew their leases once the database, or this machine, is back.
_RECOVERY_SECONDS = 3
#: A step's message is taken for lost if the broker holds none this long after it was sent.
_DELIVERY_SECONDS = 2
#: While the broker does hold messages, a step's is repeated after this long, doubling each time.
_REMINDER_SECONDS = 30
_MOST_DOUBLINGS = 7


def overdue_jobs(queue: JobQueue) -> Sequence[str]:
    with queue.db.session() as session:
        overdue = select(StepRow.job_id).where(StepRow.leased_until < now(session)).distinct()
        return session.scalars(overdue).all()


def republish(queue: JobQueue) -> None:
    """Call workers again to the queued steps whose messages may have been lost."""
    if not queue.broker:
        return
    waiting = select(StepRow.job_id, StepRow.published_at, StepRow.reminders).join(JobRow)
    with queue.db.session() as session:
        clock = now(session)
        steps = session.execute(
            waiting.where(StepRow.status == "queued", has_turn()).order_by(JobRow.number)
        ).all()
    if not steps or (empty := queue.broker.is_empty()) is None:
        return
    due: Counter[str] = Counter()
    for job_id, published_at, reminders in steps:
        backoff = _REMINDER_SECONDS * 2 ** min(reminders, _MOST_DOUBLINGS)
        if (clock - published_at).total_seconds() >= (_DELIVERY_SECONDS if empty else backoff):
            due[job_id] += 1
    for job_id, times in due.items():
        if not queue.remind(job_id, times):
            return


class Sweeper:
    """Does each chore when it is due, and outlives any error."""

    def __init__(self, queue: JobQueue) -> None:
        self._queue = queue
        self._orphans_due = self._pruning_due = self._expiry_due = self._results_due = 0.0
        self._available, self._swept_at = True, time.time()

    def sweep(self) -> None:
        try:
            self._do_chores()
            self._available = True
        except UNAVAILABLE as error:
            self._spare_leases()
            if self._available:
                log.warning("The database is unavailable: %s", cause(error))
            self._available = False
        except Exception:
            log.exception("A sweep failed.")
        self._swept_at = time.time()

    def _spare_leases(self) -> None:
        """Workers could not renew either, and that should cost none of them an attempt."""
        self._expiry_due = time.monotonic() + _RECOVERY_SECONDS

    def _do_chores(self) -> None:
        overdue = overdue_jobs(self._queue)
        # By the wall clock, which unlike the monotonic one runs on while a laptop sleeps.
        if time.time() - self._swept_at > _RECOVERY_SECONDS:
            self._spare_leases()
        for job_id in overdue:
            if time.monotonic() >= self._expiry_due:
                self._queue.expire(job_id)
        republish(self._queue)
        if time.monotonic() >= self._orphans_due:
            blobs.remove_orphans(self._queue.db)
            self._orphans_due = time.monotonic() + _TIDY_SECONDS
        if time.monotonic() >= self._results_due:
            age = timedelta(self._queue.settings.batch_retention_days)
            batches.free_expired(self._queue.db, age)
            self._results_due = time.monotonic() + min(_TIDY_SECONDS, age.total_seconds() / 10)
        days = self._queue.settings.job_retention_days
        # A batch each sweep until none is left, so that a backlog delays no other chore.
        if (
            days
            and time.monotonic() >= self._pruning_due
            and not self._queue.prune(timedelta(days))
        ):
            self._pruning_due = time.monotonic() + _TIDY_SECONDS


@contextmanager
def sweeping(queue: JobQueue) -> Iterator[None]:
    """Sweep in a thread until the block ends."""
    sweeper, stop = Sweeper(queue), threading.Event()

    def run() -> None:
        while not stop.wait(_SWEEP_SECONDS):
            sweeper.sweep()

    thread = threading.Thread(target=run, name="sweeper", daemon=True)
    thread.start()
    try:
        yield
    finally:
        stop.set()
        thread.join(2)
