"""Connections, locks and the clock, alike on SQLite and PostgreSQL.

On both, each statement sees what was committed before it. A read that a write depends on
therefore needs `lock`, a constraint or a conditional UPDATE.
"""

import hashlib
import sqlite3
from collections.abc import Iterator
from contextlib import AbstractContextManager, contextmanager, suppress
from contextvars import ContextVar
from datetime import UTC, datetime
from pathlib import Path
from typing import Any, ClassVar

from sqlalchemy import (
    Connection,
    DateTime,
    Dialect,
    Engine,
    MetaData,
    Text,
    TypeDecorator,
    create_engine,
    event,
    exc,
    func,
    select,
)
from sqlalchemy.orm import DeclarativeBase, Session, sessionmaker

#: The database is down, out of space or too busy. The same work may succeed later.
UNAVAILABLE = (exc.OperationalError, exc.InterfaceError, exc.InternalError, exc.TimeoutError)

#: PostgreSQL ends the transaction of a process that holds a lock and is silent for this long.
_FROZEN_AFTER = "4s"
_extra_seconds = ContextVar("extra_seconds", default=0.0)
_SQLITE_PRAGMAS = """
    -- Large pages and few checkpoints halve the time to store a blob.
    PRAGMA page_size = 32768;
    PRAGMA wal_autocheckpoint = 2000;
    PRAGMA foreign_keys = ON;
    PRAGMA synchronous = FULL;
    PRAGMA journal_size_limit = 67108864;
    -- Some builds overwrite what is deleted, so that freeing a gigabyte would need one to spare.
    PRAGMA secure_delete = FAST;
"""


class UtcDateTime(TypeDecorator[datetime]):
    """An aware time in UTC. SQLite would drop the zone."""

    impl = DateTime(timezone=True)
    cache_ok = True

    def process_bind_param(self, value: datetime | None, dialect: Dialect) -> datetime | None:
        return value.astimezone(UTC) if value else None

    def process_result_value(self, value: datetime | None, dialect: Dialect) -> datetime | None:
        if value is None:
            return None
        return value.astimezone(UTC) if value.tzinfo else value.replace(tzinfo=UTC)


class Base(DeclarativeBase):
    metadata = MetaData(
        naming_convention={
            "pk": "pk_%(table_name)s",
            "fk": "fk_%(table_name)s_%(column_0_name)s",
            "uq": "uq_%(table_name)s_%(column_0_N_name)s",
            "ix": "ix_%(table_name)s_%(column_0_N_name)s",
            "ck": "ck_%(table_name)s_%(constraint_name)s",
        }
    )
    type_annotation_map: ClassVar = {datetime: UtcDateTime, str: Text}


class Database:
    """A pool of connections, which connects only when it is first used.

    Args:
        timeout: the seconds for which PostgreSQL may be silent before a statement fails.
    """

    def __init__(self, url: str, timeout: float = 5) -> None:
        if url.startswith("sqlite"):
            self.engine = _sqlite(url)
        else:
            from jointfit_app.storage.postgres import postgres_engine  # Spares SQLite the driver.

            self.engine = postgres_engine(url, timeout, _extra_seconds)
        self._sessions = sessionmaker(self.engine, expire_on_commit=False)

    def session(self) -> Session:
        """A session that keeps nothing unless the caller commits."""
        return self._sessions()

    def transaction(self) -> AbstractContextManager[Session]:
        """A session that commits when its block ends without an error."""
        return self._sessions.begin()

    def close(self) -> None:
        self.engine.dispose()


@contextmanager
def slow_statements(seconds: float) -> Iterator[None]:
    """Let this thread's statements take that much longer than the database's timeout."""
    token = _extra_seconds.set(seconds)
    try:
        yield
    finally:
        _extra_seconds.reset(token)


def cause(error: Exception) -> str:
    """Why the database or the disk is unavailable, in one line and without the statement."""
    return str(getattr(error, "orig", None) or error).partition("\n")[0]


def now(session: Session) -> datetime:
    """The database's clock: the only one that every API and worker agrees on."""
    if session.get_bind().dialect.name == "sqlite":
        return datetime.now(UTC)
    return session.execute(select(func.clock_timestamp(type_=UtcDateTime))).scalar_one()


def lock(session: Session, name: str) -> None:
    """Wait for, and hold until the transaction ends, the lock called `name`.

    SQLite has one write lock, which stands for every name.
    """
    connection = session.connection()
    if connection.dialect.name == "sqlite":
        _begin_writing(connection)
        return
    key = int.from_bytes(hashlib.sha256(name.encode()).digest()[:8], signed=True)
    connection.execute(
        select(
            func.set_config("idle_in_transaction_session_timeout", _FROZEN_AFTER, True),
            func.pg_advisory_xact_lock(key),
        )
    )


def _sqlite(url: str) -> Engine:
    engine = create_engine(
        url,
        hide_parameters=True,
        max_overflow=-1,
        connect_args={"timeout": 30, "isolation_level": "IMMEDIATE"},
    )
    Path(engine.url.database or "").parent.mkdir(mode=0o700, parents=True, exist_ok=True)

    @event.listens_for(engine, "connect")
    def configure(connection: sqlite3.Connection, _: Any) -> None:
        connection.executescript(_SQLITE_PRAGMAS)
        # Changing the journal mode does not wait for other processes, and one of them is enough.
        with suppress(sqlite3.OperationalError):
            connection.execute("PRAGMA journal_mode=WAL")

    # The driver opens a transaction at the first write, and does not take SAVEPOINT for one.
    event.listen(engine, "savepoint", lambda connection, _: _begin_writing(connection))
    return engine


def _begin_writing(connection: Connection) -> None:
    if not connection.connection.in_transaction:
        connection.exec_driver_sql("BEGIN IMMEDIATE")
