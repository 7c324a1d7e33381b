"""The FastAPI application."""

import asyncio
import gc
import signal
import threading
from collections.abc import AsyncIterator, Callable
from contextlib import asynccontextmanager, closing
from importlib.metadata import version
from types import FrameType
from typing import Any

from fastapi import Depends, FastAPI
from fastapi.exceptions import RequestValidationError
from fastapi_offline import FastAPIOffline
from starlette.exceptions import HTTPException

from jointfit_app.batches import routes as batches
from jointfit_app.console import routes as console
from jointfit_app.datasets import routes as datasets
from jointfit_app.encoders import routes as encoders
from jointfit_app.http import status
from jointfit_app.http.gate import Gate, refuse
from jointfit_app.http.openapi import describe_fully
from jointfit_app.http.queries import refuse_unknown_parameters
from jointfit_app.http.scratch import remove_abandoned
from jointfit_app.http.shortcut import PredictShortcut
from jointfit_app.inference import routes as inference
from jointfit_app.jobs import routes as jobs
from jointfit_app.jobs.sweeper import sweeping
from jointfit_app.models import aliases, predict
from jointfit_app.models import routes as models
from jointfit_app.monitoring import routes as monitoring
from jointfit_app.service import Service
from jointfit_app.settings import Settings
from jointfit_app.storage import tables  # noqa: F401

_DESCRIPTION = """Train many small related prediction tasks jointly, and predict with the result.

Upload the tasks as a **data set**, submit a **job**, and call the **model** that it makes.
The examples below work in that order; put the data set's id where `dataset_id` stands.
"""


def create_app(settings: Settings | None = None, *, local_key: str | None = None) -> FastAPI:
    """`local_key` is accepted as a full API key, for a caller that runs the service for itself."""
    service = Service(settings or Settings(), local_key)

    @asynccontextmanager
    async def lifespan(app: FastAPI) -> AsyncIterator[None]:
        with closing(service), sweeping(service.queue), service.monitor.running():
            if local_key is None:  # A command's own service may never read a file.
                service.children.warm(1)
            remove_abandoned()
            # Otherwise each full collection walks every imported module, and stalls requests.
            gc.freeze()
            _on_stop_signal(service.watcher.stop)
            try:
                yield
                # The server has cancelled the requests that outstayed its grace. Let them say so.
                if cancelled := [task for task in asyncio.all_tasks() if task.cancelling()]:
                    await asyncio.wait(cancelled, timeout=2)
            finally:
                gc.unfreeze()

    app = FastAPIOffline(
        title="jointfit",
        version=version("jointfit"),
        description=_DESCRIPTION,
        redoc_url=None,
        static_url="/docs/static",
        swagger_ui_parameters={"validatorUrl": None},
        swagger_ui_oauth2_redirect_url="/docs/oauth2-redirect",
        generate_unique_id_function=lambda route: route.name,
        dependencies=[Depends(refuse_unknown_parameters)],
        redirect_slashes=False,
        exception_handlers={HTTPException: refuse, RequestValidationError: refuse},
        # The gate logs and counts requests. FastAPI would look for OpenTelemetry on each one.
        telemetry={"tracing": False, "metrics": False, "logs": False},
        lifespan=lifespan,
    )
    app.state.service = service
    domains = datasets, jobs, models, predict, batches, monitoring, aliases, encoders, inference
    for part in (*domains, status, console):
        app.include_router(part.router)
    app.add_middleware(PredictShortcut, service=service)
    app.add_middleware(Gate, service=service)
    # FastAPI's layers outside the gate only repeat its work, at a cost to each prediction.
    layer: Any = app.build_middleware_stack()
    while not isinstance(layer, Gate):
        layer = layer.app
    app.middleware_stack = layer
    describe_fully(app)
    return app


def _on_stop_signal(action: Callable[[], None]) -> None:
    """ASGI tells of a stop only once every request has ended, and some wait for hours."""
    if threading.current_thread() is not threading.main_thread():
        return
    loop = asyncio.get_running_loop()
    servers = {number: signal.getsignal(number) for number in (signal.SIGTERM, signal.SIGINT)}

    def handle(number: int, frame: FrameType | None) -> None:
        loop.call_soon_threadsafe(action)
        if callable(servers_own := servers[signal.Signals(number)]):
            servers_own(number, frame)

    for number in servers:
        signal.signal(number, handle)
