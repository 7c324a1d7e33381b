"""Bringing a database to the schema that this release needs."""

from contextlib import closing
from pathlib import Path

from sqlalchemy import inspect, text
from sqlalchemy.orm import Session

import jointfit_migrations
from jointfit.errors import FormatError
from jointfit_app.settings import Settings
from jointfit_app.storage.db import lock, slow_statements

_FOLDER = Path(jointfit_migrations.__file__).parent
#: Oldest first. Each file's name starts with its revision.
REVISIONS = sorted(path.name[:4] for path in _FOLDER.glob("versions/[0-9]*.py"))


def migrate(settings: Settings, revision: str = "head") -> None:
    """Apply the missing migrations in one transaction. Several processes may do so at once."""
    with closing(settings.database()) as db, db.transaction() as session:
        if is_current(session):
            return
        from alembic import command, config  # Slow to import, and most starts need none of it.

        options = config.Config(attributes={"connection": session.connection()})
        options.set_main_option("script_location", str(_FOLDER).replace("%", "%%"))
        with slow_statements(3600):
            lock(session, "schema")
            command.upgrade(options, revision)


def is_current(session: Session) -> bool:
    """Whether no migration is missing. A database from a newer release is refused."""
    if not inspect(session.connection()).has_table("alembic_version"):
        return False
    found = session.scalar(text("SELECT version_num FROM alembic_version"))
    if found and found not in REVISIONS:
        raise FormatError(
            f"The database has schema version {found}, and this release knows up to "
            f"{REVISIONS[-1]}. Upgrade jointfit to open it.",
            code="newer_format",
        )
    return found == REVISIONS[-1]
