"""The commands that upload data and make models."""

from __future__ import annotations

from pathlib import Path
from typing import TYPE_CHECKING, Annotated, Any

import typer

from jointfit.errors import InputError
from jointfit.wording import ADD_ENCODER, some
from jointfit_cli import report_view, views
from jointfit_cli.connection import connect, input_files
from jointfit_cli.errors import warn
from jointfit_cli.flags import (
    AsJson,
    DatasetId,
    EdgesFile,
    Everything,
    Files,
    FilesOrNone,
    JobFlags,
    JobId,
    ModelRef,
    NoWait,
    OrderFile,
    ReadFlags,
    UnknownTask,
    with_flag_groups,
)
from jointfit_cli.following import follow, show_queued
from jointfit_cli.terminal import command, confirm, count, heading, say, show_json
from jointfit_cli.uploading import dataset_name, relation, staged

if TYPE_CHECKING:
    from jointfit.api_types import Report
    from jointfit.client import Client, Job, RemoteDataset, RemoteModel


@with_flag_groups
def train(
    files: FilesOrNone = None,
    *,
    job: JobFlags,
    edges: EdgesFile = None,
    order: OrderFile = None,
    read: ReadFlags,
    dataset_id: DatasetId = None,
    no_wait: NoWait = False,
    as_json: AsJson = False,
) -> None:
    """Train a model, and show whether sharing helped."""
    fields: dict[str, Any] = job.fields()
    if dataset_id or isinstance(read.fields().get("problem"), str):
        fields["problem"] = read.problem
    relations = {name: path for name, path in (("edges", edges), ("order", order)) if path}
    if twice := relations.keys() & fields.get("params", {}).keys():
        raise InputError(f"Give --{min(twice)} or the parameter of that name, not both.")
    with staged(files, dataset_id, read, worker=not no_wait) as (client, dataset, keep):
        for name, path in relations.items():
            fields["params"] = fields.get("params", {}) | {name: relation(name, path, dataset)}
        submitted = client.submit(dataset, **fields)
        keep()
        if no_wait:
            show_queued(submitted, as_json)
        else:
            model = _trained(client, submitted, cancel=True)
            _show_trained(client, model, as_json, dataset, files)


@with_flag_groups
def update(
    model: ModelRef,
    files: FilesOrNone = None,
    *,
    read: ReadFlags,
    dataset_id: DatasetId = None,
    no_wait: NoWait = False,
    as_json: AsJson = False,
) -> None:
    """Refit a model, with its settings, to its rows and newer ones."""
    # The upload is not kept: the job holds its rows, and the merged data set will.
    with staged(files, dataset_id, read, like=model, worker=not no_wait) as (client, dataset, _):
        submitted = client.submit_update(model, dataset)
        if no_wait:
            show_queued(submitted, as_json)
        else:
            _show_trained(client, _trained(client, submitted, cancel=True), as_json, dataset)


@with_flag_groups
def add_tasks(
    model: ModelRef,
    files: FilesOrNone = None,
    *,
    replace: Annotated[
        bool, typer.Option("--replace", help="Refit a task from these rows alone.")
    ] = False,
    read: ReadFlags,
    dataset_id: DatasetId = None,
    no_wait: NoWait = False,
    as_json: AsJson = False,
) -> None:
    """Add tasks to a model; the others' predictions do not change."""
    with staged(files, dataset_id, read, like=model, worker=not no_wait) as (client, dataset, keep):
        submitted = client.submit_tasks(model, dataset, replace=replace)
        keep()
        if no_wait:
            show_queued(submitted, as_json)
            return
        extended = _trained(client, submitted, cancel=True)
    warn(text for text in extended.warnings if text not in dataset.warnings)
    added, total = some([task.name for task in dataset.tasks]), count(extended.n_tasks, "task")
    confirm(as_json, extended, f"Added {added}. Model {extended.ref} has {total}.")


@with_flag_groups
def evaluate(
    model: ModelRef,
    files: FilesOrNone = None,
    *,
    read: ReadFlags,
    dataset_id: DatasetId = None,
    versus: Annotated[
        str | None, typer.Option(metavar="MODEL", help="Compare with this one, on the same rows.")
    ] = None,
    unknown_task: UnknownTask = "error",
    everything: Everything = False,
    as_json: AsJson = False,
) -> None:
    """Score a model on labelled rows, and show which columns have drifted."""
    with staged(files, dataset_id, read, like=model) as (client, dataset, _):
        scores = client.evaluate(model, dataset, versus, unknown_task=unknown_task)
    warn(text for text in scores.warnings if text not in dataset.warnings)
    if as_json:
        show_json(scores)
    else:
        views.show_scores(scores, everything)
        report_view.show_evaluation(scores, everything)


@with_flag_groups
def upload(
    files: Files,
    *,
    name: Annotated[
        str | None,
        typer.Option("--name", metavar="NAME", help="For people; by default the file's."),
    ] = None,
    read: ReadFlags,
    everything: Everything = False,
    as_json: AsJson = False,
) -> None:
    """Store a data set, and show how its columns were read."""
    with input_files(files) as paths, connect() as client:
        dataset = client.upload(paths, name=name or dataset_name(paths), **read.fields())
    if as_json:
        show_json(dataset)
    else:
        views.show_dataset(dataset, everything)
        heading("Next")
        say(f"  {command('train', '--dataset', dataset.id)}")


def wait(job: JobId, as_json: AsJson = False) -> None:
    """Wait for a job, and show its model."""
    with connect(worker=True) as client:
        found = client.job(job)
        if found.kind != "batch":
            _show_trained(client, _trained(client, found, cancel=False), as_json)
        else:
            ended = follow(client, found, cancel=False)
            confirm(as_json, ended, f"The answers are ready: {command('result', job)}")


def cancel(job: JobId, as_json: AsJson = False) -> None:
    """Stop a queued or running job."""
    with connect() as client:
        cancelled = client.cancel(job)
    confirm(as_json, cancelled, f"Job {cancelled.id} is cancelled.")


def _trained(client: Client, job: Job, *, cancel: bool) -> RemoteModel:
    return client.model(str(follow(client, job, cancel=cancel).model_id))


def _report(client: Client, model: RemoteModel) -> Report | None:
    from jointfit.client import ServiceError

    try:
        return client.report(model)
    except ServiceError as error:
        if error.code != "no_report":
            raise
        return None


def _show_trained(
    client: Client,
    model: RemoteModel,
    as_json: bool,
    dataset: RemoteDataset | None = None,
    files: list[Path] | None = None,
) -> None:
    report = _report(client, model)
    warn(text for text in model.warnings if dataset is None or text not in dataset.warnings)
    if as_json:
        show_json(model.model_dump(mode="json") | {"report": report})
        return
    tasks = count(model.n_tasks, "task")
    change = report and report.update
    made = "Updated to" if change else "Trained"
    say(f"{made} {model.ref}: {views.method(model)}, {model.problem}, {tasks}.", bold=True)
    if change:
        report_view.paragraph(change.summary)
    elif report:
        report_view.show_comparison(report)
        report_view.show_tasks(report, everything=False)
    else:
        say("It has no report: --report true compares a model with `independent` and `pooled`.")
    heading("Next")
    # A name that starts with a dash would be taken for a flag.
    ref = model.id if model.ref.startswith("-") else model.ref
    say(f"  {command('predict', ref, _example(files), '-o', 'predictions.csv')}")
    if report:
        say(f"  {command('report', ref)}")
    if (
        dataset
        and any(column["kind"] == "text" for column in dataset.columns)
        and not client.encoders()
    ):
        say(f"  {ADD_ENCODER}  # then train again")


def _example(files: list[Path] | None) -> str:
    """A file that the model can predict on, spelt so that the command can be pasted."""
    first = files[0] if files else None
    if not (isinstance(first, Path) and first.exists() and str(first).isprintable()):
        return "FILE"
    return f"./{first}" if str(first).startswith("-") else str(first)
