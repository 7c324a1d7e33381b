"""Blobs, jobs and their steps."""

import sqlalchemy as sa
from alembic import op

revision = "0001"
down_revision = None

TIME = sa.DateTime(timezone=True)


def upgrade() -> None:
    op.create_table(
        "blobs",
        sa.Column("id", sa.Text, nullable=False),
        sa.Column("size", sa.BigInteger, nullable=False),
        sa.Column("written_at", TIME, nullable=False),
        sa.PrimaryKeyConstraint("id", name="pk_blobs"),
    )
    op.create_table(
        "blob_chunks",
        sa.Column("blob_id", sa.Text, nullable=False),
        sa.Column("number", sa.Integer, nullable=False),
        sa.Column("data", sa.LargeBinary, nullable=False),
        sa.PrimaryKeyConstraint("blob_id", "number", name="pk_blob_chunks"),
        sa.ForeignKeyConstraint(
            ["blob_id"], ["blobs.id"], name="fk_blob_chunks_blob_id", ondelete="CASCADE"
        ),
    )
    if op.get_bind().dialect.name == "postgresql":
        # Compressing arrays of floats takes several times as long as writing them.
        op.execute("ALTER TABLE blob_chunks ALTER COLUMN data SET STORAGE EXTERNAL")

    op.create_table(
        "jobs",
        sa.Column("id", sa.Text, nullable=False),
        sa.Column("number", sa.BigInteger, nullable=False),
        sa.Column("kind", sa.Text, nullable=False),
        sa.Column("status", sa.Text, nullable=False),
        sa.Column("request_id", sa.Text),
        sa.Column("spec", sa.JSON, nullable=False),
        sa.Column("name", sa.Text),
        sa.Column("dataset_id", sa.Text),
        sa.Column("data_blob_id", sa.Text),
        sa.Column("parent_id", sa.Text),
        sa.Column("progress", sa.Double, nullable=False),
        sa.Column("retries", sa.Integer, nullable=False),
        sa.Column("seconds", sa.Double, nullable=False),
        sa.Column("model_id", sa.Text),
        sa.Column("error", sa.Text),
        sa.Column("error_code", sa.Text),
        sa.Column("warnings", sa.JSON, nullable=False),
        sa.Column("created_at", TIME, nullable=False),
        sa.Column("started_at", TIME),
        sa.Column("ended_at", TIME),
        sa.PrimaryKeyConstraint("id", name="pk_jobs"),
        sa.UniqueConstraint("number", name="uq_jobs_number"),
        sa.ForeignKeyConstraint(["data_blob_id"], ["blobs.id"], name="fk_jobs_data_blob_id"),
        sa.CheckConstraint(
            "status IN ('queued', 'running', 'succeeded', 'failed', 'cancelled')",
            name="ck_jobs_status",
        ),
        sa.CheckConstraint("(status = 'succeeded') = (model_id IS NOT NULL)", name="ck_jobs_model"),
        sa.CheckConstraint("(status = 'failed') = (error IS NOT NULL)", name="ck_jobs_error"),
        sa.CheckConstraint(
            "(status IN ('queued', 'running')) = (ended_at IS NULL)", name="ck_jobs_ended"
        ),
    )
    op.create_index("ix_jobs_status_number", "jobs", ["status", "number"])
    op.create_index("ix_jobs_name", "jobs", ["name"])
    op.create_index("ix_jobs_data_blob_id", "jobs", ["data_blob_id"])

    op.create_table(
        "job_steps",
        sa.Column("job_id", sa.Text, nullable=False),
        sa.Column("number", sa.Integer, nullable=False),
        sa.Column("kind", sa.Text, nullable=False),
        sa.Column("status", sa.Text, nullable=False),
        sa.Column("attempt", sa.Integer, nullable=False),
        sa.Column("losses", sa.Integer, nullable=False),
        sa.Column("leased_until", TIME),
        sa.Column("progress", sa.Double, nullable=False),
        sa.Column("blob_id", sa.Text),
        sa.Column("published_at", TIME, nullable=False),
        sa.Column("reminders", sa.Integer, nullable=False),
        sa.PrimaryKeyConstraint("job_id", "number", name="pk_job_steps"),
        sa.ForeignKeyConstraint(
            ["job_id"], ["jobs.id"], name="fk_job_steps_job_id", ondelete="CASCADE"
        ),
        sa.ForeignKeyConstraint(["blob_id"], ["blobs.id"], name="fk_job_steps_blob_id"),
        sa.CheckConstraint("status IN ('queued', 'running', 'done')", name="ck_job_steps_status"),
        sa.CheckConstraint(
            "(status = 'running') = (leased_until IS NOT NULL)", name="ck_job_steps_lease"
        ),
        sa.CheckConstraint("(status = 'done') = (blob_id IS NOT NULL)", name="ck_job_steps_result"),
    )
    op.create_index("ix_job_steps_blob_id", "job_steps", ["blob_id"])
