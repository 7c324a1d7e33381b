"""A job, and the steps that workers lease. Only `transitions` changes these rows."""

from datetime import UTC, datetime
from typing import Any, Literal, TypeAlias

from sqlalchemy import JSON, BigInteger, CheckConstraint, Double, ForeignKey, Index, Text
from sqlalchemy.orm import Mapped, mapped_column

from jointfit_app.storage.blobs import Blob
from jointfit_app.storage.db import Base

JobKind: TypeAlias = Literal["train", "add_tasks", "update", "batch"]
JobStatus: TypeAlias = Literal["queued", "running", "succeeded", "failed", "cancelled"]
StepKind: TypeAlias = Literal["start", "trial", "refit", "part"]
StepStatus: TypeAlias = Literal["queued", "running", "done"]

UNFINISHED = ("queued", "running")
#: The kinds of job that build on a model.
ADDITIONS = ("add_tasks", "update")


class JobRow(Base):
    __tablename__ = "jobs"
    __table_args__ = (
        CheckConstraint(
            "status IN ('queued', 'running', 'succeeded', 'failed', 'cancelled')", name="status"
        ),
        CheckConstraint("(status = 'succeeded') = (model_id IS NOT NULL)", name="model"),
        CheckConstraint("(status = 'failed') = (error IS NOT NULL)", name="error"),
        CheckConstraint("(status IN ('queued', 'running')) = (ended_at IS NULL)", name="ended"),
        Index(None, "status", "number"),
    )

    id: Mapped[str] = mapped_column(primary_key=True)
    #: The order in which jobs were accepted.
    number: Mapped[int] = mapped_column(BigInteger, unique=True)
    kind: Mapped[JobKind] = mapped_column(Text)
    status: Mapped[JobStatus] = mapped_column(Text)
    request_id: Mapped[str | None]

    #: A `TrainSpec` with its `encoders`; an addition's `method`, `newest` and any `replace`; or
    #: what a batch's steps need.
    spec: Mapped[dict[str, Any]] = mapped_column(JSON)
    name: Mapped[str | None] = mapped_column(index=True)
    dataset_id: Mapped[str | None]
    #: The data set's rows, held until the job ends so that deleting the data set cannot hurt it.
    data_blob_id: Mapped[str | None] = mapped_column(ForeignKey(Blob.id), index=True)
    #: The model that it adds to or updates: as named at first, and as used once it has succeeded.
    parent_id: Mapped[str | None]

    progress: Mapped[float] = mapped_column(Double, default=0.0)
    #: Attempts lost, and working time of finished steps, over all its steps.
    retries: Mapped[int] = mapped_column(default=0)
    seconds: Mapped[float] = mapped_column(Double, default=0.0)
    model_id: Mapped[str | None]
    error: Mapped[str | None]
    error_code: Mapped[str | None]
    #: Of a batch that has succeeded.
    n_rows: Mapped[int | None] = mapped_column(BigInteger)
    n_skipped: Mapped[int | None] = mapped_column(BigInteger)
    warnings: Mapped[list[str]] = mapped_column(JSON, default=list)

    created_at: Mapped[datetime]
    started_at: Mapped[datetime | None]
    ended_at: Mapped[datetime | None]

    @property
    def method(self) -> str:
        return self.spec["method"]

    @property
    def seconds_left(self) -> float | None:
        """If it goes on at its pace so far. Too little progress says nothing about the pace."""
        if self.status != "running" or self.started_at is None or self.progress < 0.02:
            return None
        elapsed = max(0.0, (datetime.now(UTC) - self.started_at).total_seconds())
        return round(elapsed * (1 - self.progress) / self.progress, 1)


class HoldRow(Base):
    """A data set's rows, kept for an update even if the data set is deleted meanwhile.

    A batch holds its model likewise, under the model's id.
    """

    __tablename__ = "job_holds"

    job_id: Mapped[str] = mapped_column(ForeignKey(JobRow.id, ondelete="CASCADE"), primary_key=True)
    dataset_id: Mapped[str] = mapped_column(primary_key=True)
    blob_id: Mapped[str] = mapped_column(ForeignKey(Blob.id), index=True)


class StepRow(Base):
    """A unit of work. Steps exist only while their job is unfinished.

    The first either ends the job or plans a search. Finishing the last planned trial adds a
    refit, which in turn either ends the job or plans further trials. Trials are in the plan's
    order, and a job never uses a step's number twice. A batch has a step for each of its parts.
    """

    __tablename__ = "job_steps"
    __table_args__ = (
        CheckConstraint("status IN ('queued', 'running', 'done')", name="status"),
        CheckConstraint("(status = 'running') = (leased_until IS NOT NULL)", name="lease"),
        CheckConstraint("(status = 'done') = (blob_id IS NOT NULL)", name="result"),
    )

    job_id: Mapped[str] = mapped_column(ForeignKey(JobRow.id, ondelete="CASCADE"), primary_key=True)
    number: Mapped[int] = mapped_column(primary_key=True)
    kind: Mapped[StepKind] = mapped_column(Text)
    status: Mapped[StepStatus] = mapped_column(Text, default="queued")
    #: Raised by every claim. A worker whose attempt is not the latest can change nothing.
    attempt: Mapped[int] = mapped_column(default=0)
    losses: Mapped[int] = mapped_column(default=0)
    leased_until: Mapped[datetime | None]
    #: The share of the whole job that it has done.
    progress: Mapped[float] = mapped_column(Double, default=0.0)
    #: The plan, or a trial's result.
    blob_id: Mapped[str | None] = mapped_column(ForeignKey(Blob.id), index=True)
    #: When a worker was last called for it, and how often the sweeper has had to call again.
    published_at: Mapped[datetime]
    reminders: Mapped[int] = mapped_column(default=0)
