"""Sharing a machine's cores and memory among a worker's slots."""

from contextlib import suppress
from dataclasses import dataclass
from pathlib import Path

import joblib
import psutil

from jointfit_app.settings import Settings

_MOST_DEFAULT_SLOTS = 4
_MEMORY_SHARE = 0.8
_CONTAINER_LIMITS = ("/sys/fs/cgroup/memory.max", "/sys/fs/cgroup/memory/memory.limit_in_bytes")


@dataclass(frozen=True)
class Capacity:
    slots: int
    #: Of one slot. More threads than cores in all makes BLAS many times slower.
    threads: int
    memory_bytes: int


def capacity(settings: Settings) -> Capacity:
    cores = joblib.cpu_count()  # Unlike os.cpu_count, it heeds a container's quota.
    slots = settings.worker_concurrency or min(cores, _MOST_DEFAULT_SLOTS)
    return Capacity(
        slots=slots,
        threads=settings.worker_threads or max(1, cores // slots),
        memory_bytes=settings.max_job_memory_bytes or int(_MEMORY_SHARE * _memory() / slots),
    )


def _memory() -> int:
    total = psutil.virtual_memory().total
    for limit in _CONTAINER_LIMITS:
        with suppress(OSError, ValueError):  # No such file, or it says "max".
            total = min(total, int(Path(limit).read_text()))
    return total
