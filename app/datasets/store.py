"""Data sets in the database."""

from datetime import datetime

from sqlalchemy import BigInteger, ForeignKey, delete, select
from sqlalchemy.orm import Mapped, Session, mapped_column

from jointfit.data.summary import DatasetSummary
from jointfit_app.http import idempotency
from jointfit_app.http.errors import not_found
from jointfit_app.storage import blobs
from jointfit_app.storage.db import Base, Database


class DatasetRow(Base):
    __tablename__ = "datasets"

    id: Mapped[str] = mapped_column(primary_key=True)
    name: Mapped[str | None]
    blob_id: Mapped[str] = mapped_column(ForeignKey(blobs.Blob.id), index=True)
    created_at: Mapped[datetime]
    #: A `DatasetSummary` as JSON. It grows with the tasks, so lists read the columns below instead.
    summary: Mapped[str] = mapped_column(deferred=True)
    feature_space: Mapped[str]
    problem: Mapped[str | None]
    n_tasks: Mapped[int]
    n_rows: Mapped[int] = mapped_column(BigInteger)


def get(session: Session, dataset_id: str) -> DatasetRow:
    row = session.get(DatasetRow, dataset_id) if dataset_id.isprintable() else None
    if row is None:
        raise not_found("data set", dataset_id)
    return row


def summary(session: Session, dataset_id: str) -> DatasetSummary:
    row = get(session, dataset_id)
    text = session.scalar(select(DatasetRow.summary).where(DatasetRow.id == row.id))
    if text is None:
        raise not_found("data set", dataset_id)
    return DatasetSummary.model_validate_json(text)


def remove(db: Database, dataset_id: str) -> None:
    """Its models stay whole, and its unfinished jobs keep the rows until they end."""
    with db.transaction() as session:
        row = get(session, dataset_id)
        session.execute(delete(DatasetRow).where(DatasetRow.id == row.id))
        idempotency.forget(session, row.id)
    blobs.discard(db, row.blob_id)
