"""What a function running in a child tells the parent while it works."""

import time
from collections.abc import Callable

_INTERVAL_SECONDS = 0.1
_last_report = 0.0


def _ignore(news: dict[str, float]) -> None:
    pass


listener: Callable[[dict[str, float]], None] = _ignore


def report_progress(fraction: float) -> None:
    """Cheap enough to call at every iteration of a solver."""
    global _last_report
    if time.monotonic() - _last_report >= _INTERVAL_SECONDS:
        _last_report = time.monotonic()
        listener({"progress": float(fraction)})


def report_kept(n_bytes: int) -> None:
    """So much memory is kept for later calls, and is no reason to replace this child."""
    listener({"kept": n_bytes})
