"""Where the rows of a model with added tasks are, and the rows that a waiting update holds."""

import sqlalchemy as sa
from alembic import op

revision = "0004"
down_revision = "0003"


def upgrade() -> None:
    sources = op.create_table(
        "model_sources",
        sa.Column("model_id", sa.Text, nullable=False),
        sa.Column("number", sa.Integer, nullable=False),
        sa.Column("dataset_id", sa.Text),
        sa.Column("blob_id", sa.Text),
        sa.PrimaryKeyConstraint("model_id", "number", name="pk_model_sources"),
        sa.ForeignKeyConstraint(
            ["model_id"], ["models.id"], name="fk_model_sources_model_id", ondelete="CASCADE"
        ),
        sa.ForeignKeyConstraint(["blob_id"], ["blobs.id"], name="fk_model_sources_blob_id"),
    )
    op.create_index("ix_model_sources_blob_id", "model_sources", ["blob_id"])
    op.bulk_insert(sources, _sources_of_earlier_additions())

    op.create_table(
        "job_holds",
        sa.Column("job_id", sa.Text, nullable=False),
        sa.Column("dataset_id", sa.Text, nullable=False),
        sa.Column("blob_id", sa.Text, nullable=False),
        sa.PrimaryKeyConstraint("job_id", "dataset_id", name="pk_job_holds"),
        sa.ForeignKeyConstraint(
            ["job_id"], ["jobs.id"], name="fk_job_holds_job_id", ondelete="CASCADE"
        ),
        sa.ForeignKeyConstraint(["blob_id"], ["blobs.id"], name="fk_job_holds_blob_id"),
    )
    op.create_index("ix_job_holds_blob_id", "job_holds", ["blob_id"])


def _sources_of_earlier_additions() -> list[dict[str, object]]:
    """Followed through the jobs that remain. A source that cannot be traced has no data set."""
    connection = op.get_bind()
    models = connection.execute(sa.text("SELECT id, dataset_id FROM models")).all()
    chains = {model.id: [model.dataset_id] for model in models}
    done = "SELECT model_id, parent_id, dataset_id FROM jobs WHERE status = 'succeeded'"
    for job in connection.execute(sa.text(f"{done} ORDER BY ended_at, number")):
        earlier = chains.get(job.parent_id, [None]) if job.parent_id else []
        chains[job.model_id] = [*earlier, job.dataset_id]
    return [
        {"model_id": model.id, "number": number, "dataset_id": dataset_id}
        for model in models
        if len(chains[model.id]) > 1
        for number, dataset_id in enumerate(chains[model.id])
    ]
