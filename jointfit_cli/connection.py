"""Finding the service that a command talks to."""

from __future__ import annotations

import os
import shutil
import sys
import tempfile
from collections.abc import Iterator, Sequence
from contextlib import ExitStack, contextmanager
from pathlib import Path
from typing import TYPE_CHECKING

if TYPE_CHECKING:
    from jointfit.client import Client


def server_url() -> str:
    return os.environ.get("JOINTFIT_URL", "").strip()


@contextmanager
def connect(*, worker: bool = False) -> Iterator[Client]:
    """A client of JOINTFIT_URL, or else of the embedded store, served while the block lasts."""
    from jointfit.client import Client

    with ExitStack() as stack:
        if server_url():
            yield stack.enter_context(Client(server_url()))
        else:
            from jointfit_cli.hosting import local_service

            url, key = stack.enter_context(local_service(worker=worker))
            yield stack.enter_context(Client(url, key, timeout=None))


@contextmanager
def input_files(named: Sequence[Path]) -> Iterator[list[Path]]:
    """The files to read, checked before anything starts. Pipes and `-` are copied to disk."""
    from jointfit.client.payloads import paths

    with tempfile.TemporaryDirectory(prefix="jointfit-") as folder:
        files = paths(named)
        for number, path in enumerate(files):
            with sys.stdin.buffer if str(path) == "-" else path.open("rb") as source:
                if str(path) == "-" or not path.is_file():
                    files[number] = Path(folder, f"stdin{number or ''}")
                    with files[number].open("wb") as copy:
                        shutil.copyfileobj(source, copy)
        yield files
