"""The commands on one stored model, data set or job."""

from __future__ import annotations

from typing import TYPE_CHECKING, Annotated

import typer

from jointfit_cli import report_view, views
from jointfit_cli.connection import connect
from jointfit_cli.flags import AsJson, Everything, ModelRef
from jointfit_cli.terminal import command, confirm, heading, say, show_json

if TYPE_CHECKING:
    from jointfit.client import Client, Job, RemoteDataset, RemoteModel


def _find(client: Client, ref: str) -> RemoteModel | RemoteDataset | Job:
    from jointfit.client import ServiceError

    refusals = []
    for get in client.model, client.dataset, client.job:
        try:
            return get(ref)
        except ServiceError as error:
            if error.status != 404:
                raise
            refusals.append(error)
    if "@" in ref:
        raise refusals[0]
    raise ServiceError(f"There is no model, data set or job {ref!r}.", 404, "not_found")


def show(
    ref: Annotated[
        str, typer.Argument(metavar="REF", help="A model, or the id of a data set or job.")
    ],
    everything: Everything = False,
    as_json: AsJson = False,
) -> None:
    """Show a model, a data set or a job."""
    from jointfit.client import Job, RemoteDataset

    with connect() as client:
        found = _find(client, ref)
    if as_json:
        show_json(found)
    elif isinstance(found, Job):
        views.show_job(found)
    elif isinstance(found, RemoteDataset):
        views.show_dataset(found, everything)
    else:
        views.show_model(found, everything)


def delete(
    ref: Annotated[
        str, typer.Argument(metavar="REF", help="A model's id or NAME@VERSION, or a data set's id.")
    ],
    as_json: AsJson = False,
) -> None:
    """Delete one model or one data set."""
    from jointfit.client import Job, RemoteDataset
    from jointfit.errors import InputError

    with connect() as client:
        found = _find(client, ref)
        if isinstance(found, Job):
            raise InputError(f"That is a job, which is not deleted. See: {command('cancel', ref)}")
        if isinstance(found, RemoteDataset):
            client.delete_dataset(found)
            what = f"data set {found.id}"
        elif ref == found.name:
            raise InputError(f"Say which version to delete, such as the newest: {found.ref}.")
        else:
            client.delete_model(found)
            what = f"model {found.ref}"
    confirm(as_json, {"deleted": found.id}, f"Deleted {what}.")


def report(
    model: ModelRef,
    by: Annotated[
        str | None, typer.Option(metavar="COLUMN", help="Group tasks by this key column.")
    ] = None,
    everything: Everything = False,
    as_json: AsJson = False,
) -> None:
    """Show a model's gains, its shared features and its search."""
    with connect() as client:
        found = client.report(model)
    found = found if by is None else found.by(by)
    if as_json:
        show_json(found)
    else:
        report_view.show_comparison(found)
        report_view.show_tasks(found, everything)
        report_view.show_details(found, everything)


def coefficients(
    model: ModelRef,
    task: Annotated[str, typer.Argument(metavar="TASK", help="A task's name.")],
    everything: Everything = False,
    as_json: AsJson = False,
) -> None:
    """Show a task's weights, largest first."""
    with connect() as client:
        found = client.coefficients(model, task)
    if as_json:
        show_json(found)
        return
    say(found.units)
    for output in found.outputs:
        heading(found.task if output.label is None else f"{found.task}, class {output.label}")
        named = {"weight": output, "common": output.common, "deviation": output.deviation}
        parts = {name: part for name, part in named.items() if part is not None}
        columns = sorted(output.weights, key=lambda column: -abs(output.weights[column]))
        rows = [("(intercept)", *(part.intercept for part in parts.values()))]
        rows += [(key, *(part.weights.get(key, 0.0) for part in parts.values())) for key in columns]
        views.long_table(["column", *parts], rows, everything)


def export(
    model: ModelRef,
    output: Annotated[
        str | None, typer.Option("--output", "-o", metavar="OUT", help="By default MODEL.npz.")
    ] = None,
    as_json: AsJson = False,
) -> None:
    """Save a model as one file, which predicts with no server."""
    with connect() as client:
        found = client.model(model)
        path = client.export(found, output or f"{found.ref}.npz")
    confirm(as_json, {"model_id": found.id, "path": str(path)}, f"Wrote {path}.")
