"""The tables of models, their names and their aliases."""

from datetime import datetime

from sqlalchemy import CheckConstraint, ForeignKey, UniqueConstraint
from sqlalchemy.orm import Mapped, mapped_column, relationship

from jointfit_app.storage.blobs import Blob
from jointfit_app.storage.db import Base


class ModelRow(Base):
    __tablename__ = "models"
    __table_args__ = (
        UniqueConstraint("name", "version"),
        CheckConstraint("(name IS NULL) = (version IS NULL)", name="version"),
    )

    id: Mapped[str] = mapped_column(primary_key=True)
    name: Mapped[str | None]
    version: Mapped[int | None]
    job_id: Mapped[str] = mapped_column(unique=True)
    #: The model that it updates or adds tasks to, which may have been deleted since.
    parent_id: Mapped[str | None]
    parent_version: Mapped[int | None]
    #: Not a foreign key: a model outlives its data set.
    dataset_id: Mapped[str | None]
    blob_id: Mapped[str] = mapped_column(ForeignKey(Blob.id), index=True)
    created_at: Mapped[datetime]
    #: A `ModelInfo` as JSON. It grows with the tasks, so lists read the columns below instead.
    info: Mapped[str] = mapped_column(deferred=True)
    method: Mapped[str]
    problem: Mapped[str]
    n_tasks: Mapped[int]


class SourceRow(Base):
    """Where some rows of a model with added tasks are: its training's, and then each addition's.

    Any other model has no source but its `dataset_id`.
    """

    __tablename__ = "model_sources"

    model_id: Mapped[str] = mapped_column(
        ForeignKey(ModelRow.id, ondelete="CASCADE"), primary_key=True
    )
    number: Mapped[int] = mapped_column(primary_key=True)
    dataset_id: Mapped[str | None]
    #: For tasks that came in a request's body, and so are in no data set.
    blob_id: Mapped[str | None] = mapped_column(ForeignKey(Blob.id), index=True)


class NameRow(Base):
    """Outlives the name's models, so that a version number is never given twice."""

    __tablename__ = "model_names"

    name: Mapped[str] = mapped_column(primary_key=True)
    last_version: Mapped[int]


class AliasRow(Base):
    __tablename__ = "model_aliases"

    name: Mapped[str] = mapped_column(primary_key=True)
    alias: Mapped[str] = mapped_column(primary_key=True)
    model_id: Mapped[str] = mapped_column(ForeignKey(ModelRow.id), index=True)
    model: Mapped[ModelRow] = relationship(lazy="joined", viewonly=True)
