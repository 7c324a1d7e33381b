"""What a process does before it touches the database. None of it loads the API."""

from contextlib import closing
from pathlib import Path
from typing import Any

from pydantic import ValidationError

from jointfit.errors import InputError, JointfitError
from jointfit_app.logs import configure_logging, redact
from jointfit_app.settings import PREFIX, Settings
from jointfit_app.storage.db import UNAVAILABLE, Database, cause
from jointfit_app.storage.migration import is_current, migrate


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
    try:
        if upgrade or settings.broker_url is None or settings.database_url is None:
            migrate(settings)
            return
        with closing(Database(settings.sqlalchemy_url)) as db, db.session() as session:
            if not is_current(session):
                raise JointfitError("The database is not up to date. Run `jointfit migrate`.")
    except UNAVAILABLE as error:
        raise ConnectionError(f"The database is unavailable: {redact(cause(error))}") from None


def work(settings: Settings, health_file: Path | None) -> int:
    if settings.broker_url is None:
        raise InputError(
            "A worker needs JOINTFIT_BROKER_URL. Without a broker, `jointfit serve` runs the jobs."
        )
    from jointfit_worker import celery_worker

    configure_logging(settings)
    prepare_database(settings)
    return celery_worker.run(settings, settings.broker_url.get_secret_value(), health_file)
