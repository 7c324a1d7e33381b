"""Text encoders, and which models use them."""

import sqlalchemy as sa
from alembic import op

revision = "0003"
down_revision = "0002"


def upgrade() -> None:
    op.create_table(
        "encoders",
        sa.Column("name", sa.Text, nullable=False),
        sa.Column("sha256", sa.Text, nullable=False),
        sa.Column("blob_id", sa.Text, nullable=False),
        sa.Column("created_at", sa.DateTime(timezone=True), nullable=False),
        sa.Column("info", sa.Text, nullable=False),
        sa.PrimaryKeyConstraint("name", name="pk_encoders"),
        sa.ForeignKeyConstraint(["blob_id"], ["blobs.id"], name="fk_encoders_blob_id"),
    )
    op.create_index("ix_encoders_blob_id", "encoders", ["blob_id"])

    op.create_table(
        "model_encoders",
        sa.Column("model_id", sa.Text, nullable=False),
        sa.Column("encoder_name", sa.Text, nullable=False),
        sa.PrimaryKeyConstraint("model_id", "encoder_name", name="pk_model_encoders"),
        sa.ForeignKeyConstraint(
            ["model_id"], ["models.id"], name="fk_model_encoders_model_id", ondelete="CASCADE"
        ),
        sa.ForeignKeyConstraint(
            ["encoder_name"], ["encoders.name"], name="fk_model_encoders_encoder_name"
        ),
    )
    op.create_index("ix_model_encoders_encoder_name", "model_encoders", ["encoder_name"])
