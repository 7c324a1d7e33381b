"""Waiting out a database that is down or a disk that is full."""

import errno
import logging
import time
from collections.abc import Callable
from typing import TypeVar

from jointfit.errors import JointfitError
from jointfit_app.storage.db import UNAVAILABLE

log = logging.getLogger(__name__)

T = TypeVar("T")

STORAGE_UNAVAILABLE = "storage_unavailable"
_FULL = (errno.ENOSPC, errno.EDQUOT, errno.EFBIG)
_PAUSE_SECONDS = 0.5


def retry_storage(action: Callable[[], T], give_up: Callable[[], bool]) -> T:
    """Repeat `action` while storage is unavailable, until `give_up` says otherwise."""
    first = True
    while True:
        try:
            return action()
        except UNAVAILABLE as error:
            cause = str(getattr(error, "orig", error)).partition("\n")[0]
        except OSError as error:
            if error.errno not in _FULL:
                raise
            cause = str(error.strerror)
        if give_up():
            raise JointfitError(f"storage was unavailable ({cause})", code=STORAGE_UNAVAILABLE)
        if first:
            log.warning("Waiting for storage: %s", cause)
        first = False
        time.sleep(_PAUSE_SECONDS)
