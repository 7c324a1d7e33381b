"""Finding the service that a command talks to."""

from __future__ import annotations

import os
import shutil
import sys
import tempfile
from collections.abc import Iterator, Sequence
from contextlib import ExitStack, contextmanager
from pathlib import Path
from typing import TYPE_CHECKING, Any

from jointfit.errors import InputError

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
def input_files(named: Sequence[Any]) -> Iterator[list[Path]]:
    """The files to read, checked before anything starts. Those not on disk are put there."""
    from jointfit.client.locations import fetched
    from jointfit.client.payloads import paths, zipped

    with tempfile.TemporaryDirectory(prefix="jointfit-") as folder, fetched(named) as local:
        files = [zipped(path, folder) if path.is_dir() else path for path in paths(local)]
        for number, path in enumerate(files):
            with sys.stdin.buffer if str(path) == "-" else path.open("rb") as source:
                if str(path) == "-" or not path.is_file():
                    files[number] = Path(folder, f"stdin{number or ''}")
                    with files[number].open("wb") as copy:
                        shutil.copyfileobj(source, copy)
        yield files


def refuse_overwriting(output: str | None, inputs: Sequence[Any]) -> None:
    """`inputs` are paths, URLs and queries."""
    paths = [path for path in inputs if isinstance(path, Path) and path.exists()]
    is_file = output is not None and Path(output).is_file()
    if output in inputs or (is_file and any(path.samefile(str(output)) for path in paths)):
        raise InputError(f"{output} is also an input, and would be overwritten.")
