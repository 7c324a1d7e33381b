"""What running models in production needs."""

import sqlalchemy as sa
from alembic import op

revision = "0005"
down_revision = "0004"


def upgrade() -> None:
    _limit_keys()


def _limit_keys() -> None:
    op.add_column(
        "api_keys",
        sa.Column("metrics_only", sa.Boolean, nullable=False, server_default=sa.false()),
    )
    op.add_column("api_keys", sa.Column("models", sa.JSON))
    op.add_column("api_keys", sa.Column("tasks", sa.JSON))
