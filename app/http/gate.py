"""What every request passes through: its id, access, limits on its body, errors, log and metrics.

It is one plain ASGI layer because it stands in the way of each prediction.
"""

import asyncio
import logging
import re
from collections.abc import Awaitable
from random import getrandbits
from time import perf_counter

from starlette.requests import Request
from starlette.responses import Response
from starlette.types import ASGIApp, Message, Receive, Scope, Send

from jointfit_app.http.caller import set_caller
from jointfit_app.http.errors import problem_response, unavailable
from jointfit_app.http.paths import routed_path
from jointfit_app.http.stalls import StallTimer
from jointfit_app.http.uploads import too_large
from jointfit_app.logs import log_request_as
from jointfit_app.service import Service

log = logging.getLogger(__name__)

_CALLERS_ID = re.compile(rb"[\w.-]{1,64}")
#: The routes that stream their bodies to disk.
_UPLOAD = re.compile(r"/v1/datasets(/preview)?|/v1/models/[^/]+/(predict|explain|drift|batches)")
#: Too frequent to log when they succeed.
_ROUTINE = ("/predict", "/explain", "/transform", "/infer", "/live", "/ready", "/metrics")
#: FastAPI builds the links of these pages from the request's `root_path`.
_LINKING = ("/docs", "/openapi.json")


class Gate:
    def __init__(self, app: ASGIApp, service: Service) -> None:
        self._app = app
        self._service = service
        self._root = service.settings.root_path
        self._stalls = StallTimer(service.settings.body_timeout_seconds)
        #: No route refuses a body of this size.
        self._any_body = min(service.settings.max_upload_bytes, service.settings.max_json_bytes)

    async def __call__(self, scope: Scope, receive: Receive, send: Send) -> None:
        if scope["type"] != "http":
            await self._app(scope, receive, send)
            return
        started = perf_counter()
        if b"%" in scope["raw_path"]:
            scope["path"] = routed_path(scope["raw_path"])
        if self._root:
            send = self._below_root(scope, send)
        method, path, headers = scope["method"], scope["path"], dict(scope["headers"])
        if (given := headers.get(b"x-request-id")) and _CALLERS_ID.fullmatch(given):
            request_id = given.decode()
        else:
            request_id = getrandbits(64).to_bytes(8).hex()
        scope["request_id"] = request_id
        status = 0

        def send_marked(message: Message) -> Awaitable[None]:
            nonlocal status
            if message["type"] == "http.response.start":
                status = message["status"]
                message["headers"] = [
                    *message.get("headers", ()),
                    (b"x-request-id", request_id.encode()),
                    (b"x-content-type-options", b"nosniff"),
                ]
            return send(message)

        log_request_as(request_id)
        try:
            set_caller(await self._service.access.admit(method, path, headers), receive)
            await self._app(scope, self._limited(receive, path, headers), send_marked)
        except Exception as error:
            if status:
                raise
            await problem_response(error, path, request_id)(scope, receive, send_marked)
        except asyncio.CancelledError:  # The server is stopping, and has waited long enough.
            if status:
                raise
            stopping = unavailable("stopping", "This server is stopping.")
            await problem_response(stopping, path, request_id)(scope, receive, send_marked)
        finally:
            self._record(scope, status, perf_counter() - started)

    def _below_root(self, scope: Scope, send: Send) -> Send:
        """Route the request whether or not the proxy took the prefix off, and prefix its links."""
        root, path = self._root, scope["path"]
        if path == root or path.startswith(f"{root}/"):
            scope["path"] = path.removeprefix(root) or "/"
        if scope["path"] in _LINKING:
            scope["root_path"] = root

        async def send_prefixed(message: Message) -> None:
            if "headers" in message:
                message["headers"] = [
                    (name, root.encode() + value if name == b"location" else value)
                    for name, value in message["headers"]
                ]
            await send(message)

        return send_prefixed

    def _limited(self, receive: Receive, path: str, headers: dict[bytes, bytes]) -> Receive:
        if (declared := int(headers.get(b"content-length", 0))) > self._any_body:
            self._check_size(path, declared)
        seen, more = 0, True

        async def guarded() -> Message:
            nonlocal seen, more
            message = await (self._stalls.receive(receive) if more else receive())
            seen, more = seen + len(message.get("body", b"")), message.get("more_body", False)
            if seen > self._any_body:
                self._check_size(path, seen)
            return message

        return guarded

    def _check_size(self, path: str, size: int) -> None:
        setting = "max_upload_bytes" if _UPLOAD.fullmatch(path) else "max_json_bytes"
        if size > (limit := getattr(self._service.settings, setting)):
            raise too_large("The body", limit, setting)

    def _record(self, scope: Scope, status: int, seconds: float) -> None:
        method, path = scope["method"], scope["path"]
        self._service.metrics.count_request(method, scope.get("route"), status, seconds)
        level = logging.DEBUG if status < 400 and path.endswith(_ROUTINE) else logging.INFO
        if log.isEnabledFor(level):
            log.log(level, "%s %s %d in %.1f ms", method, path, status, 1000 * seconds)


async def refuse(request: Request, error: Exception) -> Response:
    """The handler of the errors that FastAPI catches before they can reach the gate."""
    return problem_response(error, request.scope["path"], request.scope["request_id"])
