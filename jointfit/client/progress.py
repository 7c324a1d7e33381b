"""Watching a job."""

from collections.abc import Callable, Iterator
from contextlib import contextmanager
from typing import TypeAlias

from jointfit.client.replies import Job

#: True draws a bar on standard error; a function is called with the job as it advances.
Watch: TypeAlias = bool | Callable[[Job], object]


def time_left(job: Job) -> str | None:
    """The service's estimate in words, no more exact than it is."""
    if (seconds := job.seconds_left) is None:
        return None
    unit, size = ("s", 1) if seconds < 90 else ("min", 60) if seconds < 5400 else ("h", 3600)
    return f"about {max(1, round(seconds / size))} {unit} left"


@contextmanager
def watcher(progress: Watch) -> Iterator[Callable[[Job], object]]:
    if callable(progress):
        yield progress
        return
    from rich.console import Console
    from rich.progress import Progress, TimeElapsedColumn

    console = Console(stderr=True)
    shown = progress and (console.is_interactive or console.is_jupyter)
    if not shown:
        yield lambda job: None
        return
    columns = *Progress.get_default_columns()[:3], TimeElapsedColumn()
    with Progress(*columns, "{task.fields[left]}", console=console, transient=True) as bar:
        line = bar.add_task("queued", total=1, left="")
        yield lambda job: bar.update(
            line, completed=job.progress, description=job.status, left=time_left(job) or ""
        )
