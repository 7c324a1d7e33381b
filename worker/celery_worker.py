"""The worker of the deployed form, which Celery wakes once for each queued step."""

import os
import socket
from contextlib import closing
from pathlib import Path
from typing import Any

from celery import signals

from jointfit_app.jobs.broker import TASK, celery_app
from jointfit_app.settings import Settings
from jointfit_worker.runner import Runner

_WAKE_SECONDS = 0.05
_HEALTH_SECONDS = 5.0


def run(settings: Settings, broker_url: str, health_file: Path | None = None) -> int:
    """Work until SIGTERM or SIGINT, and return the exit status."""
    app = celery_app(broker_url, socket_timeout=5, socket_connect_timeout=2, socket_keepalive=True)
    app.conf.update(
        broker_connection_max_retries=None,
        broker_connection_retry_on_startup=True,
        broker_channel_error_retry=True,
        # A message held for a busy slot is one that an idle worker cannot have.
        worker_prefetch_multiplier=1,
        worker_disable_prefetch=True,
        worker_enable_remote_control=False,
        worker_cancel_long_running_tasks_on_connection_loss=False,
    )
    with closing(Runner(settings)) as runner:

        @app.task(name=TASK, shared=False)  # type: ignore[untyped-decorator]
        def run_job(job_id: str) -> None:
            runner.work()  # The table, and not the order of messages, says whose turn it is.

        def start_timers(sender: Any, **_: Any) -> None:
            # A thread that finishes does not wake Celery's loop, which would sleep for a second.
            sender.timer.call_repeatedly(_WAKE_SECONDS, lambda: None)
            if health_file:
                health_file.touch()
                sender.timer.call_repeatedly(_HEALTH_SECONDS, health_file.touch)

        signals.worker_ready.connect(start_timers, weak=False)
        signals.worker_shutting_down.connect(lambda **_: runner.stop(), weak=False)
        signals.setup_logging.connect(lambda **_: None, weak=False)  # Keep our handlers.
        # Threads, since each only waits for its slot's child.
        worker = app.Worker(
            hostname=f"jointfit-{os.getpid()}@{socket.gethostname()}",
            pool_cls="threads",
            concurrency=runner.capacity.slots,
            without_gossip=True,
            without_mingle=True,
            without_heartbeat=True,
            redirect_stdouts=False,
            quiet=True,
        )
        worker.start()
        return worker.exitcode or 0
