"""Every change to a job or a step.

Each is one short transaction under the job's lock. A worker acts through a `Lease`, which counts
only while its attempt is the step's latest, so a worker that was given up for dead changes nothing.
"""

import logging
from collections import Counter
from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import dataclass, field
from datetime import timedelta

from sqlalchemy import delete, func, select, update
from sqlalchemy.orm import Session

from jointfit.schemas import ModelInfo
from jointfit_app.http import idempotency
from jointfit_app.http.errors import ApiError
from jointfit_app.jobs.additions import base_model, has_turn
from jointfit_app.jobs.tables import UNFINISHED, JobRow, JobStatus, StepKind, StepRow
from jointfit_app.logs import redact
from jointfit_app.models.store import insert_model, lock_name
from jointfit_app.settings import Settings
from jointfit_app.storage import blobs
from jointfit_app.storage.db import Database, lock, now

log = logging.getLogger(__name__)

MOST_LOSSES = 3
#: The share of a search's progress that its trials stand for; the refit is the rest.
_TRIALS_SHARE = 0.85
_LONGEST_ERROR = 4000


@dataclass(frozen=True)
class Lease:
    job_id: str
    step: int
    attempt: int
    #: The job's working time before this step.
    seconds_used: float = 0.0
    request_id: str | None = None


@dataclass
class _Change:
    """An open transaction on one job, and what is to follow its commit."""

    session: Session
    job: JobRow
    unneeded_blobs: list[str | None] = field(default_factory=list)
    calls: Counter[str] = field(default_factory=Counter)

    def held(self, lease: Lease) -> StepRow | None:
        step = self.session.get(StepRow, (lease.job_id, lease.step))
        return step if step and (step.status, step.attempt) == ("running", lease.attempt) else None

    def add_steps(self, kind: StepKind, first: int, count: int = 1) -> None:
        time = now(self.session)
        self.session.add_all(
            StepRow(job_id=self.job.id, number=number, kind=kind, published_at=time)
            for number in range(first, first + count)
        )
        self.calls[self.job.id] += count

    def requeue(self, step: StepRow) -> None:
        step.status, step.leased_until, step.progress = "queued", None, 0.0
        step.published_at, step.reminders = now(self.session), 0
        self.calls[self.job.id] += 1

    def lose(self, step: StepRow, cause: str) -> None:
        log.warning("Step %d was lost: %s.", step.number, cause, extra={"job_id": self.job.id})
        step.losses += 1
        self.job.retries += 1
        if step.losses < MOST_LOSSES:
            self.requeue(step)
        else:
            self.fail("attempts_exhausted", f"Gave up after {MOST_LOSSES} attempts: {cause}.")

    def fail(self, code: str, reason: str) -> None:
        # The reason may quote the user's data, and PostgreSQL refuses NUL and lone surrogates.
        text = redact(reason)[:_LONGEST_ERROR].encode(errors="backslashreplace").decode()
        self.end("failed", error=text.replace("\0", "\\0"), error_code=code)

    def end(self, status: JobStatus, **outcome: object) -> None:
        session, job = self.session, self.job
        steps = delete(StepRow).where(StepRow.job_id == job.id).returning(StepRow.blob_id)
        self.unneeded_blobs += [job.data_blob_id, *session.scalars(steps)]
        ending = {"status": status, "ended_at": now(session), "data_blob_id": None, **outcome}
        session.execute(update(JobRow).where(JobRow.id == job.id).values(ending))
        told = {name: value for name, value in outcome.items() if name != "error"}  # No user data.
        log.info("Job %s.", status, extra={"job_id": job.id, **told})
        if job.kind == "add_tasks" and job.name is not None:
            waiting = JobRow.name == job.name, JobRow.kind == "add_tasks", JobRow.status == "queued"
            self.calls.update(session.scalars(select(JobRow.id).where(*waiting, has_turn())))

    def update_progress(self, step: StepRow) -> None:
        progress = step.progress
        if step.kind == "trial":
            mean = func.avg(StepRow.progress)
            trials = select(mean).where(StepRow.job_id == step.job_id, StepRow.kind == "trial")
            progress = _TRIALS_SHARE * self.session.execute(trials).scalar_one()
        elif step.kind == "refit":
            progress = _TRIALS_SHARE + (1 - _TRIALS_SHARE) * progress
        self.job.progress = max(self.job.progress, min(progress, 0.99))


class JobQueue:
    def __init__(self, settings: Settings, db: Database) -> None:
        self.settings, self.db = settings, db
        self._lease = timedelta(seconds=settings.lease_seconds)
        self.broker = None
        if settings.broker_url:
            from jointfit_app.jobs.broker import (
                Broker,  # The embedded form starts faster without Celery.
            )

            self.broker = Broker(settings.broker_url.get_secret_value())

    def submit(self, job: JobRow, claim: idempotency.Claim | None = None) -> str:
        """Queue the job and return its id, or that of the job which this request made before."""
        with self.db.session() as session:
            lock(session, "job queue")
            if first := idempotency.earlier(session, claim):
                return first
            queued = session.execute(select(func.count()).where(JobRow.status == "queued"))
            if queued.scalar_one() >= (most := self.settings.max_queued_jobs):
                detail = f"The queue is full, with {most} jobs. Try again when some have started."
                raise ApiError(429, "queue_full", detail, {"Retry-After": "5"})
            job.number = (session.scalar(select(func.max(JobRow.number))) or 0) + 1
            job.status, job.created_at = "queued", now(session)
            session.add(job)
            session.flush()
            change = _Change(session, job)
            change.add_steps("start", 0)
            job_id = idempotency.create_once(session, claim, job.id)
        log.info("Job queued.", extra={"job_id": job_id})
        self._follow_up(change)
        return job_id

    def claim(self, job_id: str) -> Lease | None:
        """Lease the job's first queued step. None means a duplicate or early message."""
        queued = (
            select(StepRow)
            .join(JobRow)
            .where(JobRow.id == job_id, StepRow.status == "queued", has_turn())
        )
        with self.db.session() as session:
            if not session.scalar(select(queued.exists())):
                return None
        with self._changing(job_id) as change:
            session, job = change.session, change.job
            if (step := session.scalar(queued.order_by(StepRow.number).limit(1))) is None:
                return None
            time = now(session)
            step.attempt += 1
            step.status, step.leased_until = "running", time + self._lease
            job.status, job.started_at = "running", job.started_at or time
            return Lease(job_id, step.number, step.attempt, job.seconds, job.request_id)

    def renew(self, lease: Lease, progress: float) -> bool:
        """Extend the lease. False means that the work is no longer wanted from its holder."""
        with self._changing(lease.job_id) as change:
            if step := change.held(lease):
                step.leased_until = now(change.session) + self._lease
                step.progress = min(1.0, max(0.0, progress))
                change.update_progress(step)
            return step is not None

    def finish_step(self, lease: Lease, blob_id: str, seconds: float, n_trials: int = 0) -> None:
        """Keep a plan, which queues its trials, or a trial's result: the last queues the refit."""
        with self._changing(lease.job_id) as change:
            if (step := change.held(lease)) is None:
                change.unneeded_blobs.append(blob_id)
                return
            step.status, step.leased_until, step.blob_id = "done", None, blob_id
            change.job.seconds += seconds
            if step.kind == "trial":
                step.progress = 1.0
                change.update_progress(step)
            change.add_steps("trial", 1, n_trials)
            statuses = change.session.scalars(select(StepRow.status).filter_by(job_id=step.job_id))
            if set(found := statuses.all()) == {"done"}:
                change.add_steps("refit", len(found))

    def succeed(
        self, lease: Lease, blob_id: str, seconds: float, info: ModelInfo, parent_id: str | None
    ) -> None:
        """End the job and insert its model, together or not at all."""
        with self._changing(lease.job_id) as change:
            session, job = change.session, change.job
            change.unneeded_blobs.append(blob_id)  # Spared if the model comes to refer to it.
            if (step := change.held(lease)) is None:
                return
            if job.name is not None:
                lock_name(session, job.name)
            if job.kind == "add_tasks" and base_model(session, job).id != parent_id:
                # The name has moved on meanwhile, and this model would hide its newest version.
                change.requeue(step)
                return
            model = insert_model(
                session,
                job_id=job.id,
                dataset_id=job.dataset_id,
                name=job.name,
                blob_id=blob_id,
                info=info,
            )
            job.progress, job.warnings, job.parent_id = 1.0, info.warnings, parent_id
            job.seconds += seconds
            change.end("succeeded", model_id=model.id)

    def fail(self, lease: Lease, code: str, reason: str) -> bool:
        """End the job for a cause that another attempt would meet again, if the lease holds."""
        with self._changing(lease.job_id) as change:
            if step := change.held(lease):
                change.fail(code, reason)
            return step is not None

    def lose(self, lease: Lease, cause: str) -> None:
        """Count the attempt as lost, and queue the step again unless it has lost too many."""
        with self._changing(lease.job_id) as change:
            if step := change.held(lease):
                change.lose(step, cause)

    def expire(self, job_id: str) -> None:
        """Count the job's expired leases as lost."""
        with self._changing(job_id) as change:
            overdue = select(StepRow).filter_by(job_id=job_id)
            overdue = overdue.where(StepRow.leased_until < now(change.session))
            while step := change.session.scalar(overdue.limit(1)):
                change.lose(step, "its worker stopped answering")

    def hand_back(self, lease: Lease) -> None:
        """Queue the step again at no cost to the job, because its worker is stopping."""
        with self._changing(lease.job_id) as change:
            if step := change.held(lease):
                change.requeue(step)

    def cancel(self, job_id: str) -> None:
        """End the job unless it has ended. Its workers find out when they next renew."""
        with self._changing(job_id) as change:
            if change.job.status in UNFINISHED:
                change.end("cancelled")

    def remind(self, job_id: str, times: int) -> bool:
        """Call workers to the job's queued steps again. False if the broker did not listen."""
        if not (self.broker and self.broker.publish(job_id, times)):
            return False
        with self._changing(job_id) as change:
            change.session.execute(
                update(StepRow)
                .filter_by(job_id=job_id, status="queued")
                .values(published_at=now(change.session), reminders=StepRow.reminders + 1)
            )
        return True

    @contextmanager
    def _changing(self, job_id: str) -> Iterator[_Change]:
        with self.db.transaction() as session:
            lock(session, f"job:{job_id}")
            change = _Change(session, session.get_one(JobRow, job_id))
            yield change
        self._follow_up(change)

    def _follow_up(self, change: _Change) -> None:
        if self.broker:
            for job_id, times in (+change.calls).items():
                self.broker.publish(job_id, times)
        if change.unneeded_blobs:
            blobs.discard(self.db, *change.unneeded_blobs)
