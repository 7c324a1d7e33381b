"""The commands that predict large files as a job, and fetch the answers."""

from __future__ import annotations

import shutil
import sys
import tempfile
from typing import TYPE_CHECKING, Annotated, Literal

import typer

from jointfit.errors import InputError, JointfitError
from jointfit_cli.connection import connect, input_files, refuse_overwriting
from jointfit_cli.errors import warn
from jointfit_cli.flags import (
    AsJson,
    Files,
    Interval,
    JobId,
    ModelRef,
    NoWait,
    Output,
    RowFlags,
    Threshold,
    with_flag_groups,
)
from jointfit_cli.following import follow, show_queued
from jointfit_cli.terminal import command, count, note, say, show_json

if TYPE_CHECKING:
    from jointfit.client import Client, Job


@with_flag_groups
def batch(
    model: ModelRef,
    files: Files,
    output: Output = None,
    *,
    rows: RowFlags,
    interval: Interval = None,
    threshold: Threshold = None,
    explain: Annotated[
        bool, typer.Option("--explain", help="Give what each column adds to each prediction.")
    ] = False,
    on_error: Annotated[
        Literal["fail", "skip"], typer.Option(help="`skip` gives a bad row an `error` instead.")
    ] = "fail",
    no_wait: NoWait = False,
    as_json: AsJson = False,
) -> None:
    """Predict large files as a job. OUT is CSV, or Parquet if it ends in .parquet."""
    if no_wait and output:
        raise InputError("With --no-wait there are no answers yet. Give -o to `jointfit result`.")
    with input_files(files) as paths, connect(worker=not no_wait) as client:
        refuse_overwriting(output, [*files, *paths])
        job = client.submit_batch(
            model,
            paths,
            interval=interval,
            threshold=threshold,
            explain=explain,
            on_error=on_error,
            **rows.fields(),
        )
        if no_wait:
            show_queued(job, as_json)
        elif _save(client, follow(client, job, cancel=True), output, as_json):
            client.delete_result(job)


def result(
    job: JobId,
    output: Output = None,
    delete: Annotated[bool, typer.Option("--delete", help="Free the answers afterwards.")] = False,
    as_json: AsJson = False,
) -> None:
    """Wait for a batch, and write its answers."""
    with connect(worker=True) as client:
        _save(client, follow(client, client.job(job), cancel=False), output, as_json)
        if delete:
            client.delete_result(job)


def _save(client: Client, job: Job, output: str | None, as_json: bool) -> bool:
    """Whether the answers were written: under --json with no OUT, only the job is."""
    warn(job.warnings)
    if output and output != "-":
        try:
            client.result(job, output)
        except (JointfitError, OSError):
            note(f"To fetch the answers again: {command('result', job.id)}")
            raise
    elif not as_json:
        with tempfile.NamedTemporaryFile(prefix="jointfit-") as file:
            client.result(job, file.name)
            if sys.stdout.isatty():
                for line in file:
                    say(line.decode().removesuffix("\n"))
            else:
                shutil.copyfileobj(file, sys.stdout.buffer)
        return True
    if as_json:
        show_json(job)
    else:
        note(f"Wrote {count(job.n_rows or 0, 'row')} to {output}.")
    return output not in (None, "-")
