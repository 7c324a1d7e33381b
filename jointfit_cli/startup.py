"""What a process does before it touches the database. None of it loads the API."""

import logging
import sqlite3
from contextlib import closing
from pathlib import Path
from typing import Any

from pydantic import ValidationError
from sqlalchemy import inspect, text
from sqlalchemy.exc import DBAPIError
from sqlalchemy.orm import Session

from jointfit.errors import InputError, JointfitError
from jointfit_app.logs import configure_logging, redact
from jointfit_app.settings import PREFIX, Settings
from jointfit_app.storage.db import UNAVAILABLE, Database, cause
from jointfit_app.storage.migration import is_current, migrate

log = logging.getLogger(__name__)

_OLDEST_SQLITE = (3, 30)


def load_settings(**flags: Any) -> Settings:
    """The environment's settings, under those flags that were given."""
    try:
        return Settings(**{name: value for name, value in flags.items() if value is not None})
    except ValidationError as error:
        faults = (
            f"{PREFIX}{str(fault['loc'][0]).upper()}: {fault['msg'].removeprefix('Value error, ')}."
            for fault in error.errors()
        )
        raise InputError(" ".join(faults)) from None


def prepare_database(settings: Settings, *, upgrade: bool = False) -> None:
    """Migrate the database, unless others share it: then only `upgrade` may."""
    setting = f"{PREFIX}{'DATABASE_URL' if settings.database_url else 'DATA_DIR'}"
    try:
        with closing(_open(settings, setting)) as db, db.session() as session:
            _check_database(session, setting)
            if is_current(session):
                return
        if not (upgrade or settings.broker_url is None or settings.database_url is None):
            raise JointfitError("The database is not up to date. Run `jointfit migrate`.")
        migrate(settings)
    except JointfitError:
        raise
    except UNAVAILABLE as error:
        why = redact(cause(error))
        raise ConnectionError(f"The database is unavailable: {why} (see {setting})") from None
    except (DBAPIError, OSError) as error:
        raise InputError(f"{setting} cannot be used: {redact(cause(error))}") from None


def _open(settings: Settings, setting: str) -> Database:
    try:
        return settings.database()
    except OSError:
        raise
    except Exception:  # The parsers raise many kinds, with messages that may quote the password.
        raise InputError(f"{setting} is not a valid URL. Check its host and port.") from None


def _check_database(session: Session, setting: str) -> None:
    connection = session.connection()
    if connection.dialect.name == "sqlite":
        if sqlite3.sqlite_version_info < _OLDEST_SQLITE:
            raise InputError(
                f"This Python has SQLite {sqlite3.sqlite_version}, and 3.30 or later is needed. "
                f"Use another Python, or PostgreSQL through {PREFIX}DATABASE_URL."
            )
    elif (encoding := connection.scalar(text("SHOW server_encoding"))) != "UTF8":
        fault = f"{setting}: the database's encoding is {encoding}, which cannot hold all text."
        if not inspect(connection).has_table("alembic_version"):
            raise InputError(f"{fault} Create it with ENCODING 'UTF8' TEMPLATE template0.")
        log.warning("%s Restore a backup into one with ENCODING 'UTF8'.", fault)


def check_broker(settings: Settings) -> None:
    """Refuse a URL that Redis turns down. A Redis that is only away is waited for later."""
    if settings.broker_url:
        from jointfit_app.jobs.broker import Broker

        if refusal := Broker(settings.broker_url.get_secret_value()).refusal():
            raise InputError(f"{PREFIX}BROKER_URL cannot be used: {redact(refusal)}")


def work(settings: Settings, health_file: Path | None) -> int:
    if settings.broker_url is None:
        raise InputError(
            "A worker needs JOINTFIT_BROKER_URL. Without a broker, `jointfit serve` runs the jobs."
        )
    from jointfit_worker import celery_worker

    configure_logging(settings)
    prepare_database(settings)
    check_broker(settings)
    return celery_worker.run(settings, settings.broker_url.get_secret_value(), health_file)
