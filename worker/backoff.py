"""Waiting out a database that is down or a disk that is full."""

import logging
import time
from collections.abc import Callable
from typing import TypeVar

from jointfit.errors import JointfitError
from jointfit_app.storage.db import UNAVAILABLE, cause
from jointfit_app.storage.disk import STORAGE_UNAVAILABLE, disk_failed

log = logging.getLogger(__name__)

T = TypeVar("T")

_PAUSE_SECONDS = 0.5


def retry_storage(action: Callable[[], T], give_up: Callable[[], bool]) -> T:
    """Repeat `action` while storage is unavailable, until `give_up` says otherwise."""
    first = True
    while True:
        try:
            return action()
        except Exception as error:
            if not (isinstance(error, UNAVAILABLE) or disk_failed(error)):
                raise
            why = cause(error)
        if give_up():
            raise JointfitError(f"storage was unavailable ({why})", code=STORAGE_UNAVAILABLE)
        if first:
            log.warning("Waiting for storage: %s", why)
        first = False
        time.sleep(_PAUSE_SECONDS)
