"""Watching a job."""

from collections.abc import Callable, Iterator
from contextlib import contextmanager
from typing import TypeAlias

from jointfit.client.replies import Job
from jointfit.display.progress_bar import progress_bar

#: True draws a bar; a function is called with the job as it advances.
Watch: TypeAlias = bool | Callable[[Job], object]


@contextmanager
def watcher(progress: Watch) -> Iterator[Callable[[Job], object]]:
    if callable(progress):
        yield progress
        return
    with progress_bar(progress) as show:
        yield lambda job: show(job.progress, job.status)
