"""Structured logs that carry the current request and job, and never a secret."""

import json
import logging
import re
import sys
from collections.abc import Iterator, Mapping
from contextlib import contextmanager
from contextvars import ContextVar
from datetime import UTC, datetime
from types import MappingProxyType
from typing import Any

from jointfit_app.settings import Settings

_fields: ContextVar[Mapping[str, Any]] = ContextVar("log_fields", default=MappingProxyType({}))
_STANDARD = {*vars(logging.makeLogRecord({})), "message", "asctime", "color_message", "data"}
_SECRETS = re.compile(
    r"""(?P<url>://[^\s:/@]*:)(?!\d+/)\S+(?=@)|(?P<label>password=|Bearer |\bjf_)[^\s&'"]+""",
    re.IGNORECASE,
)


def redact(text: str) -> str:
    """Mask the passwords in URLs and connection strings, and API keys."""
    return _SECRETS.sub(lambda match: f"{match['url'] or match['label']}***", text)


@contextmanager
def log_context(**fields: Any) -> Iterator[None]:
    """Add `fields` to every record that this thread or task logs within the block."""
    token = _fields.set({**_fields.get(), **fields})
    try:
        yield
    finally:
        _fields.reset(token)


def log_request_as(request_id: str) -> None:
    """For the rest of this task, which the server starts anew for each request."""
    _fields.set({"request_id": request_id})


class Formatter(logging.Formatter):
    """Writes a record with its context and its `extra` fields, as JSON or as text."""

    def __init__(self, *, as_json: bool) -> None:
        super().__init__()
        self._as_json = as_json

    def format(self, record: logging.LogRecord) -> str:
        time = datetime.fromtimestamp(record.created, UTC)
        extra = {key: value for key, value in vars(record).items() if key not in _STANDARD}
        fields = {**_fields.get(), **extra}
        if record.exc_info:
            fields["traceback"] = self.formatException(record.exc_info)
        fields = {
            key: value if isinstance(value, int | float | None) else redact(str(value))
            for key, value in fields.items()
        }
        level, message = record.levelname.lower(), redact(record.getMessage())
        if self._as_json:
            stamp = time.isoformat(timespec="milliseconds")
            return json.dumps(
                {"time": stamp, "level": level, "logger": record.name, "message": message, **fields}
            )
        pairs = "".join(f" {key}={value}" for key, value in fields.items())
        return f"{time.astimezone():%H:%M:%S} {level:<7} {message}{pairs}"


def configure_logging(settings: Settings) -> None:
    """Send every logger's records to standard error."""
    as_json = settings.log_format == "json" or (
        settings.log_format == "auto" and not sys.stderr.isatty()
    )
    handler = logging.StreamHandler()
    handler.setFormatter(Formatter(as_json=as_json))
    logging.basicConfig(level=settings.log_level.upper(), handlers=[handler], force=True)
    logging.captureWarnings(True)
    for chatty in ("alembic", "celery.app.trace", "celery.worker.strategy", "httpx"):
        logging.getLogger(chatty).setLevel(logging.WARNING)
    # Java offers HTTP/2 with each request. The offer is ignored, as it may be.
    logging.getLogger("uvicorn.error").addFilter(_not_about_upgrades)


def _not_about_upgrades(record: logging.LogRecord) -> bool:
    return not str(record.msg).startswith(("Unsupported upgrade", "No supported WebSocket"))
