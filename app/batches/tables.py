"""The table of batches' answers."""

from sqlalchemy import JSON, ForeignKey
from sqlalchemy.orm import Mapped, mapped_column

from jointfit_app.jobs.tables import JobRow
from jointfit_app.storage.blobs import Blob
from jointfit_app.storage.db import Base


class ResultRow(Base):
    """The answers for one part of a batch, whose step has the same number."""

    __tablename__ = "batch_results"

    job_id: Mapped[str] = mapped_column(ForeignKey(JobRow.id, ondelete="CASCADE"), primary_key=True)
    number: Mapped[int] = mapped_column(primary_key=True)
    #: A Parquet file.
    blob_id: Mapped[str] = mapped_column(ForeignKey(Blob.id), index=True)
    #: Its columns and their types, in base64. All are needed before the first row can be sent.
    arrow_schema: Mapped[str]
    n_rows: Mapped[int]
    n_skipped: Mapped[int]
    warnings: Mapped[list[str]] = mapped_column(JSON)
