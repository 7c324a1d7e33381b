"""Putting the API, the worker and the database together in one process."""

import logging
import math
import multiprocessing
import os
import secrets
import signal
import socket
import sys
import threading
from collections.abc import Iterator
from contextlib import ExitStack, contextmanager
from typing import Any, NamedTuple

import uvicorn
from fastapi import FastAPI
from uvicorn.supervisors import Multiprocess

from jointfit.errors import JointfitError
from jointfit_app.access.guards import check_bind
from jointfit_app.http.protocol import HttpProtocol
from jointfit_app.logs import configure_logging
from jointfit_app.main import create_app
from jointfit_app.metrics import shared_between_processes
from jointfit_app.settings import Settings
from jointfit_cli.startup import check_broker, load_settings, prepare_database
from jointfit_worker import embedded

log = logging.getLogger(__name__)

#: uvicorn takes uvloop by itself, as it is installed.
_UVICORN: dict[str, Any] = {
    "log_config": None,
    "access_log": False,
    "server_header": False,
    "proxy_headers": False,
    "http": HttpProtocol,
    "ws": "none",
    # Requests that take longer, such as uploads, are then answered with 503.
    "timeout_graceful_shutdown": 3,
    # Loading a large model can keep a process from answering its supervisor for a while.
    "timeout_worker_healthcheck": 60,
}
_EXIT_SECONDS = 3


class LocalService(NamedTuple):
    url: str
    #: Good for this service only, whether or not the store has keys of its own.
    key: str


def serve(settings: Settings, host: str, port: int, processes: int) -> None:
    """Serve until SIGTERM or SIGINT."""
    configure_logging(settings)
    prepare_database(settings)
    check_broker(settings)
    check_bind(settings, host)
    # uvicorn raises the signal again once it has stopped, and the worker has yet to drain.
    for stop in (signal.SIGTERM, signal.SIGINT):
        signal.signal(stop, lambda *_: sys.exit())
    with ExitStack() as stack:
        listener = stack.enter_context(_listen(host, port))
        stack.callback(_exit_soon)
        if hasattr(socket, "TCP_USER_TIMEOUT"):  # Linux then drops a client that stops reading.
            milliseconds = min(math.ceil(1000 * settings.body_timeout_seconds), 2**31 - 1)
            listener.setsockopt(socket.IPPROTO_TCP, socket.TCP_USER_TIMEOUT, milliseconds)
        options: dict[str, Any] = _UVICORN | {"timeout_keep_alive": settings.keep_alive_seconds}
        if settings.broker_url is None:
            stack.enter_context(embedded.running(settings))
        log.info("Serving on %s", _url(listener))
        if processes == 1:
            uvicorn.Server(uvicorn.Config(create_app(settings), **options)).run([listener])
        else:
            stack.enter_context(shared_between_processes())
            factory = f"{__name__}:{supervised_app.__name__}"
            config = uvicorn.Config(factory, factory=True, workers=processes, **options)
            Multiprocess(config, sockets=[listener]).run()


def supervised_app() -> FastAPI:
    """The application of one of several API processes, which stops if its supervisor is killed."""

    def follow_supervisor() -> None:
        if supervisor := multiprocessing.parent_process():
            supervisor.join()
            os.kill(os.getpid(), signal.SIGTERM)

    threading.Thread(target=follow_supervisor, daemon=True).start()
    settings = load_settings()
    configure_logging(settings)
    return create_app(settings)


@contextmanager
def local_service(
    settings: Settings | None = None, *, worker: bool = True
) -> Iterator[LocalService]:
    """Serve the store on a free loopback port until the block ends, beside any other server.

    Args:
        worker: whether to run jobs. Any still running at the end are handed back at once.
    """
    settings = (settings or load_settings()).model_copy(update={"drain_seconds": 0})
    prepare_database(settings)
    key = f"jf_{secrets.token_urlsafe()}"
    with ExitStack() as stack:
        if worker and settings.broker_url is None:
            stack.enter_context(embedded.running(settings))
        listener = stack.enter_context(_listen("127.0.0.1", 0))
        server = uvicorn.Server(uvicorn.Config(create_app(settings, local_key=key), **_UVICORN))
        thread = threading.Thread(target=server.run, args=([listener],), name="api", daemon=True)
        service = LocalService(_url(listener), key)
        thread.start()
        try:
            yield service  # Early requests wait in the socket's backlog.
        finally:
            server.should_exit = True
            thread.join()


def _exit_soon() -> None:
    """Python waits at its exit for every thread, also one that is still deep in native code."""
    timer = threading.Timer(_EXIT_SECONDS, os._exit, [0])
    timer.daemon = True
    timer.start()


def _listen(host: str, port: int) -> socket.socket:
    family = socket.AF_INET6 if ":" in host else socket.AF_INET
    try:
        return socket.create_server((host, port), family=family, backlog=2048)
    except OSError as error:
        raise JointfitError(
            f"Cannot listen on {host}, port {port}: {error.strerror}. See --host and --port."
        ) from None


def _url(listener: socket.socket) -> str:
    host, port = listener.getsockname()[:2]
    return f"http://[{host}]:{port}" if ":" in host else f"http://{host}:{port}"
