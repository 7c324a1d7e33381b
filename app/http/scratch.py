"""Temporary directories for requests' files. A directory in use is locked by its process."""

import fcntl
import os
import shutil
import tempfile
import time
from collections.abc import AsyncIterator, Iterator
from contextlib import asynccontextmanager, contextmanager, suppress
from pathlib import Path

import anyio
from starlette.concurrency import run_in_threadpool

_PREFIX = "jointfit-request-"
#: A directory younger than this may be about to be locked.
_NEW_SECONDS = 5


@asynccontextmanager
async def scratch_directory() -> AsyncIterator[Path]:
    directory = Path(tempfile.mkdtemp(prefix=_PREFIX))
    with _locked(directory):
        try:
            yield directory
        finally:
            with anyio.CancelScope(shield=True):
                await run_in_threadpool(shutil.rmtree, directory, ignore_errors=True)


def remove_abandoned() -> None:
    """Delete what killed processes left behind, which may be gigabytes."""
    for directory in Path(tempfile.gettempdir()).glob(f"{_PREFIX}*"):
        with suppress(OSError):  # It is in use, is another user's, or has just been removed.
            if time.time() - directory.stat().st_mtime > _NEW_SECONDS:
                with _locked(directory):
                    shutil.rmtree(directory)


@contextmanager
def _locked(directory: Path) -> Iterator[None]:
    descriptor = os.open(directory, os.O_RDONLY | os.O_DIRECTORY)
    try:
        fcntl.flock(descriptor, fcntl.LOCK_EX | fcntl.LOCK_NB)
        yield
    finally:
        os.close(descriptor)
