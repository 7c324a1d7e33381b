"""Bringing a database to the schema that this release needs."""

from contextlib import closing
from importlib import resources

from alembic import command
from alembic.config import Config
from alembic.runtime.migration import MigrationContext
from alembic.script import ScriptDirectory
from sqlalchemy.orm import Session

from jointfit.errors import FormatError
from jointfit_app.settings import Settings
from jointfit_app.storage.db import Database, lock


def migrate(settings: Settings, revision: str = "head") -> None:
    """Apply the missing migrations in one transaction. Several processes may do so at once."""
    with closing(Database(settings.sqlalchemy_url)) as db, db.transaction() as session:
        if is_current(session):
            return
        lock(session, "schema")
        config = _config()
        config.attributes["connection"] = session.connection()
        command.upgrade(config, revision)


def is_current(session: Session) -> bool:
    """Whether no migration is missing. A database from a newer release is refused."""
    scripts = ScriptDirectory.from_config(_config())
    found = MigrationContext.configure(session.connection()).get_current_revision()
    if found and found not in {script.revision for script in scripts.walk_revisions()}:
        raise FormatError(
            f"The database has schema version {found}, and this release knows up to "
            f"{scripts.get_current_head()}. Upgrade jointfit to open it.",
            code="newer_format",
        )
    return found == scripts.get_current_head()


def _config() -> Config:
    config = Config()
    config.set_main_option(
        "script_location", str(resources.files("jointfit_migrations")).replace("%", "%%")
    )
    return config
