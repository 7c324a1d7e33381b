"""What running models in production needs."""

import sqlalchemy as sa
from alembic import op

revision = "0005"
down_revision = "0004"


def upgrade() -> None:
    _limit_keys()
    _record_parents()
    _store_patches()
    _record_alias_moves()
    _store_batches()
    _count_served_rows()


def _limit_keys() -> None:
    op.add_column(
        "api_keys",
        sa.Column("metrics_only", sa.Boolean, nullable=False, server_default=sa.false()),
    )
    op.add_column("api_keys", sa.Column("models", sa.JSON))
    op.add_column("api_keys", sa.Column("tasks", sa.JSON))


def _record_parents() -> None:
    op.add_column("models", sa.Column("parent_id", sa.Text))
    op.add_column("models", sa.Column("parent_version", sa.Integer))
    op.execute(
        "UPDATE models SET parent_id = (SELECT parent_id FROM jobs WHERE id = models.job_id)"
    )
    version = "SELECT version FROM models AS parent WHERE parent.id = models.parent_id"
    op.execute(f"UPDATE models SET parent_version = ({version})")


def _store_batches() -> None:
    op.add_column("jobs", sa.Column("n_rows", sa.BigInteger))
    op.add_column("jobs", sa.Column("n_skipped", sa.BigInteger))
    op.create_table(
        "batch_results",
        sa.Column("job_id", sa.Text, nullable=False),
        sa.Column("number", sa.Integer, nullable=False),
        sa.Column("blob_id", sa.Text, nullable=False),
        sa.Column("arrow_schema", sa.Text, nullable=False),
        sa.Column("n_rows", sa.Integer, nullable=False),
        sa.Column("n_skipped", sa.Integer, nullable=False),
        sa.Column("warnings", sa.JSON, nullable=False),
        sa.PrimaryKeyConstraint("job_id", "number", name="pk_batch_results"),
        sa.ForeignKeyConstraint(
            ["job_id"], ["jobs.id"], name="fk_batch_results_job_id", ondelete="CASCADE"
        ),
        sa.ForeignKeyConstraint(["blob_id"], ["blobs.id"], name="fk_batch_results_blob_id"),
    )
    op.create_index("ix_batch_results_blob_id", "batch_results", ["blob_id"])


def _store_patches() -> None:
    op.create_table(
        "blob_patches",
        sa.Column("blob_id", sa.Text, nullable=False),
        sa.Column("base_id", sa.Text, nullable=False),
        sa.Column("size", sa.BigInteger, nullable=False),
        sa.PrimaryKeyConstraint("blob_id", name="pk_blob_patches"),
        sa.ForeignKeyConstraint(
            ["blob_id"], ["blobs.id"], name="fk_blob_patches_blob_id", ondelete="CASCADE"
        ),
        sa.ForeignKeyConstraint(["base_id"], ["blobs.id"], name="fk_blob_patches_base_id"),
    )
    op.create_index("ix_blob_patches_base_id", "blob_patches", ["base_id"])


def _record_alias_moves() -> None:
    op.create_table(
        "alias_moves",
        sa.Column("id", sa.Text, nullable=False),
        sa.Column("name", sa.Text, nullable=False),
        sa.Column("alias", sa.Text, nullable=False),
        sa.Column("action", sa.Text, nullable=False),
        sa.Column("version", sa.Integer),
        sa.Column("model_id", sa.Text),
        sa.Column("previous_version", sa.Integer),
        sa.Column("moved_at", sa.DateTime(timezone=True), nullable=False),
        sa.Column("key_name", sa.Text),
        sa.Column("undone", sa.Boolean, nullable=False),
        sa.PrimaryKeyConstraint("id", name="pk_alias_moves"),
    )
    op.create_index("ix_alias_moves_name_alias", "alias_moves", ["name", "alias"])


def _count_served_rows() -> None:
    op.create_table(
        "served_counts",
        sa.Column("model_id", sa.Text, nullable=False),
        sa.Column("period", sa.Text, nullable=False),
        sa.Column("counts", sa.LargeBinary, nullable=False),
        sa.Column("updated_at", sa.DateTime(timezone=True), nullable=False),
        sa.Column("drifted", sa.JSON),
        sa.PrimaryKeyConstraint("model_id", "period", name="pk_served_counts"),
        sa.ForeignKeyConstraint(
            ["model_id"], ["models.id"], name="fk_served_counts_model_id", ondelete="CASCADE"
        ),
    )
