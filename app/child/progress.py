"""How a function running in a child tells the parent how far it has got."""

import time

from jointfit.types import Progress, no_progress

_INTERVAL_SECONDS = 0.1
_last_report = 0.0
listener: Progress = no_progress


def report_progress(fraction: float) -> None:
    """Cheap enough to call at every iteration of a solver."""
    global _last_report
    if time.monotonic() - _last_report >= _INTERVAL_SECONDS:
        _last_report = time.monotonic()
        listener(float(fraction))
