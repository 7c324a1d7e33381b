"""Watching a job."""

from collections.abc import Callable, Iterator
from contextlib import contextmanager
from typing import TypeAlias

from jointfit.client.replies import Job
from jointfit.display.progress_bar import progress_bar

#: True draws a bar; a function is called with the job as it advances.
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
    with progress_bar(progress) as show:
        yield lambda job: show(job.progress, ", ".join(filter(None, [job.status, time_left(job)])))
