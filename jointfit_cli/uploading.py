"""From the files that a command names to a data set, or to relations between its tasks."""

from __future__ import annotations

from collections.abc import Callable, Iterator
from contextlib import ExitStack, contextmanager
from pathlib import Path
from typing import TYPE_CHECKING

from jointfit.errors import InputError
from jointfit.wording import some
from jointfit_cli import views
from jointfit_cli.connection import connect, input_files
from jointfit_cli.errors import warn
from jointfit_cli.flags import ReadFlags
from jointfit_cli.terminal import note, printable

if TYPE_CHECKING:
    from jointfit.client import Client, RemoteDataset


def relation(name: str, path: Path, dataset: RemoteDataset) -> object:
    """The parameter `edges` or `order`, from a file."""
    from jointfit.io.options import Source
    from jointfit.schema.relations import read_edges, read_order

    read, warnings = read_edges if name == "edges" else read_order, list[str]()
    with input_files([path]) as paths:
        if len(paths) != 1:
            raise InputError(f"--{name} takes one file, not a folder.")
        value = read(Source(path.name, paths[0]), [task.name for task in dataset.tasks], warnings)
    warn(warnings)
    return value


def dataset_name(paths: list[Path]) -> str:
    return some([printable(path.name)[:60] for path in paths], 1)


@contextmanager
def staged(
    files: list[Path] | None,
    dataset_id: str | None,
    read: ReadFlags,
    *,
    like: str | None = None,
    worker: bool = False,
) -> Iterator[tuple[Client, RemoteDataset, Callable[[], object]]]:
    """A client, the data set, and `keep`: unless that is called, an upload is deleted again.

    Args:
        like: a model, which settles what the flags leave open.
    """
    if bool(files) == bool(dataset_id):
        raise InputError("Name the files to read, or else a stored data set with --dataset.")
    if dataset_id and (options := read.fields().keys() - {"problem"}):
        raise InputError(f"`{min(options)}` applies to files, not to a stored data set.")
    with input_files(files or []) as paths, connect(worker=worker) as client, ExitStack() as undo:
        if dataset_id:
            dataset = client.dataset(dataset_id)
        else:
            dataset = client.upload(paths, like=like, name=dataset_name(paths), **read.fields())
            undo.callback(client.delete_dataset, dataset)
        note(f"Read {views.size(dataset)}.")
        for line in views.columns_by_kind(dataset):
            note(f"  {line}")
        warn(dataset.warnings)
        yield client, dataset, undo.pop_all
