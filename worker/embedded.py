"""The worker inside `jointfit serve`, which finds its work by reading the jobs table."""

import logging
import threading
import time
from collections.abc import Iterator
from contextlib import closing, contextmanager

from jointfit_app.settings import Settings
from jointfit_app.storage.db import UNAVAILABLE
from jointfit_worker.runner import Runner

log = logging.getLogger(__name__)

_POLL_SECONDS = 0.05
_ERROR_PAUSE_SECONDS = 1.0


@contextmanager
def running(settings: Settings) -> Iterator[None]:
    """Run jobs in the background until the block ends; then drain or hand back what is running."""
    with closing(Runner(settings)) as runner:
        looking = threading.Lock()
        slots = [
            threading.Thread(target=_work, args=(runner, looking), name=f"slot-{n}", daemon=True)
            for n in range(runner.capacity.slots)
        ]
        for slot in slots:
            slot.start()
        try:
            yield
        finally:
            runner.stop()
            for slot in slots:
                slot.join()


def _work(runner: Runner, looking: threading.Lock) -> None:
    while not runner.stopping:
        try:
            with looking:  # One idle slot polls for all of them.
                while not (runner.stopping or runner.queue.next_job()):
                    time.sleep(_POLL_SECONDS)
            runner.work()
        except Exception as error:
            if not isinstance(error, UNAVAILABLE):  # The sweeper reports those.
                log.exception("A slot failed, and will go on.")
            time.sleep(_ERROR_PAUSE_SECONDS)
