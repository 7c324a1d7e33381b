"""Connections to PostgreSQL that never wait for ever, and that work through a pooler."""

import math
import re
from contextvars import ContextVar
from time import monotonic
from typing import Any

import psycopg
from psycopg.abc import PQGen
from sqlalchemy import URL, Engine, create_engine, event, make_url

_DEFAULTS = {
    "keepalives_idle": "10",
    "keepalives_interval": "5",
    "keepalives_count": "3",
    "application_name": "jointfit",
    "client_encoding": "utf8",
}
_SEVERAL_HOSTS = re.compile(r"[^/]+//([^/]*@)?[^/?@]*,[^@]*")
#: After a timeout no new connection is tried for this long, so that waiting requests fail fast.
_REST_SECONDS = 1.0
#: How long the server is given to confirm that it has cancelled a statement.
_CANCEL_SECONDS = 1.0


class _Deadline:
    """How long one pool's server may be silent, and when it last was for too long."""

    def __init__(self, seconds: float, extra: ContextVar[float]) -> None:
        self._seconds, self._extra = seconds, extra
        self._missed = float("-inf")

    def connect(self, _dialect: Any, _record: Any, args: Any, options: Any) -> "_TimedConnection":
        if monotonic() - self._missed < _REST_SECONDS:
            raise psycopg.OperationalError("the server has stopped answering")
        try:
            # A pooler may run each transaction on another connection, which has prepared nothing.
            connection = _TimedConnection.connect(*args, **options, prepare_threshold=None)
        except psycopg.errors.ConnectionTimeout:
            self._missed = monotonic()
            raise
        connection.deadline = self
        return connection

    def enforce(self, exchange: PQGen[Any], connection: "_TimedConnection") -> PQGen[Any]:
        """Pass on psycopg's exchange, which is resumed ten times a second, ready or not.

        Older versions of psycopg than pyproject.toml allows do not resume it, and would hang.
        """
        heard, limit = monotonic(), self._seconds + self._extra.get()
        try:
            awaited = next(exchange)
            while True:
                if ready := (yield awaited):
                    heard = monotonic()
                elif monotonic() - heard > limit:
                    self._abandon(connection)
                    raise psycopg.OperationalError(f"the server was silent for {limit:g} s")
                awaited = exchange.send(ready)
        except StopIteration as end:
            return end.value

    def _abandon(self, connection: "_TimedConnection") -> None:
        """Closing alone would leave the statement running, or waiting in a lock's queue."""
        try:
            connection.cancel_safe(timeout=_CANCEL_SECONDS)
        except psycopg.OperationalError:
            self._missed = monotonic()
        finally:
            connection.pgconn.finish()


class _TimedConnection(psycopg.Connection[Any]):
    """A frozen server enforces no `statement_timeout`, and its kernel still answers keepalives."""

    deadline: _Deadline

    def wait(self, gen: PQGen[Any], *args: Any, **options: Any) -> Any:
        return super().wait(self.deadline.enforce(gen, self), *args, **options)


def postgres_engine(url: str, timeout: float, extra_seconds: ContextVar[float]) -> Engine:
    """A statement fails once the server has been silent for `timeout` and `extra_seconds`."""
    if _SEVERAL_HOSTS.fullmatch(url):  # libpq reads this form, and SQLAlchemy does not.
        given = psycopg.conninfo.conninfo_to_dict(url.replace("+psycopg", "", 1))
        address = URL.create("postgresql+psycopg", query={k: str(v) for k, v in given.items()})
    else:
        address = make_url(url)
    timeouts = {
        "connect_timeout": str(math.ceil(timeout)),
        "tcp_user_timeout": str(math.ceil(1000 * max(timeout, 25))),
    }
    engine = create_engine(
        address.set(query={**_DEFAULTS, **timeouts, **address.query}),
        hide_parameters=True,
        isolation_level="READ COMMITTED",
        pool_pre_ping=True,
        max_overflow=15,
        pool_timeout=timeout,
    )
    event.listen(engine, "do_connect", _Deadline(timeout, extra_seconds).connect)
    return engine
