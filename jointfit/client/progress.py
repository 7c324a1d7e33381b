"""Watching a job."""

from collections.abc import Callable, Iterator
from contextlib import contextmanager
from typing import TypeAlias

from jointfit.client.replies import Job

#: True draws a bar on standard error; a function is called with the job as it advances.
Watch: TypeAlias = bool | Callable[[Job], object]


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
    with Progress(*columns, console=console, transient=True) as bar:
        line = bar.add_task("queued", total=1)
        yield lambda job: bar.update(line, completed=job.progress, description=job.status)
