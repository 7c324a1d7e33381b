"""The tables of text encoders, and of the models that use them."""

from datetime import datetime

from sqlalchemy import ForeignKey
from sqlalchemy.orm import Mapped, mapped_column

from jointfit_app.models.tables import ModelRow
from jointfit_app.storage.blobs import Blob
from jointfit_app.storage.db import Base


class EncoderRow(Base):
    """Encoders whose files are the same, such as one under two prefixes, share a blob."""

    __tablename__ = "encoders"

    name: Mapped[str] = mapped_column(primary_key=True)
    sha256: Mapped[str]
    blob_id: Mapped[str] = mapped_column(ForeignKey(Blob.id), index=True)
    created_at: Mapped[datetime]
    #: A `TextEncoderInfo` as JSON.
    info: Mapped[str]


class EncoderUse(Base):
    """Keeps an encoder from being deleted while a model needs it."""

    __tablename__ = "model_encoders"

    model_id: Mapped[str] = mapped_column(
        ForeignKey(ModelRow.id, ondelete="CASCADE"), primary_key=True
    )
    encoder_name: Mapped[str] = mapped_column(
        ForeignKey(EncoderRow.name), primary_key=True, index=True
    )
