"""Every change to a job or a step.

Each is one short transaction under the job's lock. A worker acts through a `Lease`, which counts
only while its attempt is the step's latest, so a worker that was given up for dead changes nothing.
"""

import logging
from collections import Counter
from collections.abc import Iterator, Mapping, Sequence
from contextlib import contextmanager
from dataclasses import dataclass, field
from datetime import timedelta
from functools import cached_property
from typing import Any

from sqlalchemy import bindparam, case, delete, exists, func, select, update
from sqlalchemy.orm import Session

from jointfit.api_types import ModelInfo
from jointfit_app.batches import store as batches
from jointfit_app.batches.tables import ResultRow
from jointfit_app.datasets.store import DatasetRow
from jointfit_app.http import idempotency
from jointfit_app.http.errors import ApiError
from jointfit_app.jobs import additions
from jointfit_app.jobs.additions import has_turn
from jointfit_app.jobs.tables import (
    ADDITIONS,
    UNFINISHED,
    HoldRow,
    JobRow,
    JobStatus,
    StepKind,
    StepRow,
)
from jointfit_app.logs import redact
from jointfit_app.models import sources
from jointfit_app.models.store import insert_model, lock_name
from jointfit_app.settings import Settings
from jointfit_app.storage import blobs
from jointfit_app.storage.db import Database, lock, now
from jointfit_app.storage.ids import new_id

log = logging.getLogger(__name__)

MOST_LOSSES = 3
_LONGEST_ERROR = 4000
_PRUNED_AT_ONCE = 500
#: A job that has worked for longer than one of these gives way to those that have not. Between
#: two of them jobs run in order, so that a worker seldom has to load another's data.
_YIELD_AFTER_SECONDS = (0, 2, 20, 200, 2000)
_READY = select(JobRow.id).where(
    JobRow.id.in_(select(StepRow.job_id).filter_by(status="queued")), has_turn()
)
_LEVEL = case(*((JobRow.seconds <= s, k) for k, s in enumerate(_YIELD_AFTER_SECONDS)), else_=99)
_NEXT = _READY.order_by(_LEVEL, JobRow.number).limit(1)
_IS_READY = _READY.where(JobRow.id == bindparam("job_id"))
_STEPS = select(StepRow).where(StepRow.job_id == bindparam("job_id")).order_by(StepRow.number)
_N_WAITING = select(func.count()).where(
    JobRow.status.in_(UNFINISHED),
    JobRow.id.not_in(select(StepRow.job_id).filter_by(status="running")),
)


@dataclass(frozen=True)
class Lease:
    job_id: str
    step: int
    kind: StepKind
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
        step = next((step for step in self.steps if step.number == lease.step), None)
        return step if step and (step.status, step.attempt) == ("running", lease.attempt) else None

    @cached_property
    def steps(self) -> Sequence[StepRow]:
        """As they were when first asked for, in order."""
        return self.session.scalars(_STEPS, {"job_id": self.job.id}).all()

    def add_steps(self, kind: StepKind, count: int = 1) -> None:
        time, first = now(self.session), self.steps[-1].number + 1 if self.steps else 0
        self.session.add_all(
            StepRow(job_id=self.job.id, number=number, kind=kind, published_at=time)
            for number in range(first, first + count)
        )
        self.calls[self.job.id] += count

    def requeue(self, step: StepRow) -> None:
        step.status, step.leased_until, step.progress = "queued", None, 0.0
        step.published_at, step.reminders = now(self.session), 0
        self.calls[self.job.id] += 1

    def finish(self, lease: Lease, blob_id: str, seconds: float, share: float) -> bool:
        """Keep a step's result, unless the lease no longer holds."""
        if (step := self.held(lease)) is None:
            self.unneeded_blobs.append(blob_id)
            return False
        step.status, step.leased_until, step.blob_id = "done", None, blob_id
        self.job.seconds += seconds
        self.progress(step, share)
        return True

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

    def drop_steps(self) -> None:
        self.unneeded_blobs += [step.blob_id for step in self.steps]
        self.session.execute(delete(StepRow).filter_by(job_id=self.job.id))

    def end(self, status: JobStatus, **outcome: object) -> None:
        session, job = self.session, self.job
        self.drop_steps()
        self.unneeded_blobs.append(job.data_blob_id)
        ending = {"status": status, "ended_at": now(session), "data_blob_id": None, **outcome}
        session.execute(update(JobRow).where(JobRow.id == job.id).values(ending))
        self.unneeded_blobs += additions.release_rows(session, job)
        if job.kind == "batch" and status != "succeeded":
            self.unneeded_blobs += batches.delete_results(session, job.id)
        told = {name: value for name, value in outcome.items() if name != "error"}  # No user data.
        log.info("Job %s.", status, extra={"job_id": job.id, **told})
        if job.kind in ADDITIONS and job.name is not None:
            waiting = JobRow.name == job.name, JobRow.kind.in_(ADDITIONS), JobRow.status == "queued"
            self.calls.update(session.scalars(select(JobRow.id).where(*waiting, has_turn())))

    def progress(self, step: StepRow, share: float) -> None:
        step.progress = min(1.0, max(0.0, share))
        done = sum(step.progress for step in self.steps)
        self.job.progress = max(self.job.progress, min(done, 0.99))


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
            if session.execute(_N_WAITING).scalar_one() >= (most := self.settings.max_queued_jobs):
                detail = f"The queue is full, with {most} jobs. Try again when some have ended."
                raise ApiError(429, "queue_full", detail, {"Retry-After": "5"})
            job.number = (session.scalar(select(func.max(JobRow.number))) or 0) + 1
            job.status, job.created_at = "queued", now(session)
            session.add(job)
            session.flush()
            if job.kind in ADDITIONS:
                additions.hold_rows(session, job)
            change = _Change(session, job)
            if job.kind == "batch":
                blob_id = job.spec["model_blob_id"]
                session.add(HoldRow(job_id=job.id, dataset_id=job.parent_id, blob_id=blob_id))
                change.add_steps("part", job.spec["n_parts"])
            else:
                change.add_steps("start")
            job_id = idempotency.create_once(session, claim, job.id)
        log.info("Job queued.", extra={"job_id": job_id})
        self._follow_up(change)
        return job_id

    def next_job(self) -> str | None:
        """The job whose turn it is, if any has a queued step."""
        with self.db.engine.connect() as connection:
            return connection.scalar(_NEXT)

    def claim(self, job_id: str) -> Lease | None:
        """Lease the job's first queued step. None if another worker was quicker."""
        with self.db.transaction() as session:
            lock(session, f"job:{job_id}")
            if session.scalar(_IS_READY, {"job_id": job_id}) is None:
                return None
            job = session.get_one(JobRow, job_id)
            step = next(step for step in _Change(session, job).steps if step.status == "queued")
            time = now(session)
            step.attempt += 1
            step.status, step.leased_until = "running", time + self._lease
            job.status, job.started_at = "running", job.started_at or time
            return Lease(job_id, step.number, step.kind, step.attempt, job.seconds, job.request_id)

    def renew(self, lease: Lease, progress: float) -> bool:
        """Extend the lease. False means that the work is no longer wanted from its holder."""
        with self._changing(lease.job_id) as change:
            if step := change.held(lease):
                step.leased_until = now(change.session) + self._lease
                change.progress(step, progress)
            return step is not None

    def finish_step(
        self, lease: Lease, blob_id: str, seconds: float, n_trials: int = 0, share: float = 0.0
    ) -> None:
        """Keep a plan and queue its `n_trials` new trials, or keep a trial's result."""
        with self._changing(lease.job_id) as change:
            if not change.finish(lease, blob_id, seconds, share):
                return
            if n_trials:
                change.add_steps("trial", n_trials)
            elif all(other.status == "done" for other in change.steps):
                change.add_steps("refit")

    def finish_part(self, lease: Lease, blob_id: str, seconds: float, **described: Any) -> None:
        """Keep the answers for one part of a batch. With its last part the job succeeds."""
        with self._changing(lease.job_id) as change:
            session, job = change.session, change.job
            if not change.finish(lease, blob_id, seconds, 1 / job.spec["n_parts"]):
                return
            session.add(ResultRow(job_id=job.id, number=lease.step, blob_id=blob_id, **described))
            if all(step.status == "done" for step in change.steps):
                job.progress = 1.0
                job.n_rows, job.n_skipped, job.warnings = batches.outcome(session, job)
                change.end("succeeded", model_id=job.parent_id)

    def restart(self, lease: Lease) -> None:
        """Forget the job's steps and begin again, because another release planned them."""
        with self._changing(lease.job_id) as change:
            if change.held(lease):
                change.drop_steps()
                change.add_steps("start")

    def succeed(
        self,
        lease: Lease,
        blob_id: str,
        seconds: float,
        info: ModelInfo,
        parent_id: str | None,
        merged: Mapping[str, Any] | None = None,
    ) -> None:
        """End the job and insert its model, together or not at all.

        An update's `merged` rows, given as the fields of a `DatasetRow`, become a data set with it.
        """
        with self._changing(lease.job_id) as change:
            session, job = change.session, change.job
            # Spared if the model, and its data set, come to refer to them.
            change.unneeded_blobs += [blob_id, merged["blob_id"] if merged else None]
            if (step := change.held(lease)) is None:
                return
            if job.name is not None:
                lock_name(session, job.name)
            parent = additions.base_model(session, job) if job.kind in ADDITIONS else None
            if parent and parent.id != parent_id:
                # The name has moved on meanwhile, and this model would hide its newest version.
                change.requeue(step)
                return
            if parent and (missed := additions.missed_rows(session, job, parent)):
                info = info.model_copy(update={"warnings": [*missed, *info.warnings]})
            model = insert_model(
                session,
                job_id=job.id,
                dataset_id=new_id() if merged else job.dataset_id,
                name=job.name,
                blob_id=blob_id,
                info=info,
                parent=parent,
            )
            if merged:
                name = model.name and f"rows of {model.name}@{model.version}"
                session.add(
                    DatasetRow(
                        id=model.dataset_id, name=name, created_at=model.created_at, **merged
                    )
                )
            elif parent:
                sources.inherit(session, model, parent, job.data_blob_id)
            if model.dataset_id:  # For an update that waits to build on this model.
                rows = merged["blob_id"] if merged else job.data_blob_id
                session.merge(HoldRow(job_id=job.id, dataset_id=model.dataset_id, blob_id=rows))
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

    def prune(self, age: timedelta) -> int:
        """Delete some of the jobs that ended longer ago than this, and return how many."""
        has_rows = exists().where(HoldRow.job_id == JobRow.id)
        spared = has_rows | exists().where(ResultRow.job_id == JobRow.id)
        with self.db.transaction() as session:
            old = select(JobRow.id).where(JobRow.ended_at < now(session) - age, ~spared)
            ids = session.scalars(old.limit(_PRUNED_AT_ONCE)).all()
            if ids:
                session.execute(delete(JobRow).where(JobRow.id.in_(ids)))
                idempotency.forget(session, *ids)
        return len(ids)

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
