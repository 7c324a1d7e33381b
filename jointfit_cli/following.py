"""Waiting for a job in a terminal, or saying how to come back to it."""

from __future__ import annotations

from contextlib import suppress
from typing import TYPE_CHECKING

from jointfit.errors import JointfitError
from jointfit_cli.connection import server_url
from jointfit_cli.terminal import command, note, say, show_json

if TYPE_CHECKING:
    from jointfit.client import Client, Job


def follow(client: Client, job: Job, *, cancel: bool) -> Job:
    """The job once it has succeeded. With `cancel`, Ctrl-C cancels it."""
    try:
        note(f"{'Predicting' if job.kind == 'batch' else 'Training'} in job {job.id}.")
        return client.finish(job, progress=True)
    except KeyboardInterrupt:
        if cancel:
            with suppress(JointfitError):
                client.cancel(job)
                note(f"Interrupted: job {job.id} is cancelled.")
                raise
        note(f"Interrupted. To take the job up again: {_resume(job)}")
        raise


def show_queued(job: Job, as_json: bool) -> None:
    if as_json:
        show_json(job)
        return
    runs = "" if server_url() else " It runs under `jointfit serve`, or while you wait for it."
    say(f"Job {job.id} is {job.status}.{runs}")
    say(f"  {_resume(job)}")


def _resume(job: Job) -> str:
    return command("result" if job.kind == "batch" else "wait", job.id)
