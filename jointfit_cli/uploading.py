"""From the files that a command names to a data set, or to relations between its tasks."""

from __future__ import annotations

from collections.abc import Callable, Iterator
from contextlib import ExitStack, contextmanager, suppress
from pathlib import Path
from typing import TYPE_CHECKING, Any

from jointfit.errors import InputError
from jointfit_cli import views
from jointfit_cli.connection import connect, input_files
from jointfit_cli.errors import warn
from jointfit_cli.flags import ReadFlags
from jointfit_cli.terminal import note, printable, some

if TYPE_CHECKING:
    from jointfit.client import Client, RemoteDataset

_SETTLED = {"problem", "feature_space", "index_base"}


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
            dataset = _upload(client, paths, read, like)
            undo.callback(client.delete_dataset, dataset)
        note(f"Read {views.size(dataset)}.")
        for line in views.columns_by_kind(dataset):
            note(f"  {line}")
        warn(dataset.warnings)
        yield client, dataset, undo.pop_all


def _upload(client: Client, paths: list[Path], read: ReadFlags, like: str | None) -> RemoteDataset:
    """Files for the model `like` have its task and label columns, unless they lack those."""
    from jointfit.client import ServiceError

    given = {"name": dataset_name(paths), **read.fields()}
    if like is None:
        return client.upload(paths, **given)
    model = client.model(like)
    given = model.model_dump(include=_SETTLED) | given
    named: dict[str, list[str]] = {"task": [], "label": []}
    with suppress(ServiceError):
        for column in client.dataset(model.dataset_id).columns if model.dataset_id else ():
            named.get(column["kind"], []).append(column["name"])
    labels: dict[str, Any] = {"label_columns": named["label"]} if named["label"] else {}
    task = {"task_column": named["task"][0]} if named["task"] and not read.task_names else {}
    attempts, refusals = [roles | given for roles in (labels | task, labels, task, {})], []
    for options in (own for k, own in enumerate(attempts) if own not in attempts[:k]):
        try:
            return client.upload(paths, **options)
        except ServiceError as error:
            if error.code not in ("invalid_input", "no_labels"):
                raise
            refusals.append(error)
    raise refusals[0]
