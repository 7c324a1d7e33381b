"""What every request passes through: its id, access, the size limit, errors, log and metrics.

It is one plain ASGI layer because it stands in the way of each prediction.
"""

import logging
import re
import secrets
from time import perf_counter

from starlette.requests import Request
from starlette.responses import Response
from starlette.types import ASGIApp, Message, Receive, Scope, Send

from jointfit_app.http.errors import problem_response
from jointfit_app.http.paths import routed_path
from jointfit_app.http.uploads import too_large
from jointfit_app.logs import log_context
from jointfit_app.service import Service

log = logging.getLogger(__name__)

_CALLERS_ID = re.compile(rb"[\w.-]{1,64}")
#: The routes that stream their bodies to disk.
_UPLOAD = re.compile(r"/v1/datasets|/v1/models/[^/]+/predict")
#: Too frequent to log when they succeed.
_ROUTINE = ("/predict", "/transform", "/infer", "/live", "/ready", "/metrics")


class Gate:
    def __init__(self, app: ASGIApp, service: Service) -> None:
        self._app = app
        self._service = service

    async def __call__(self, scope: Scope, receive: Receive, send: Send) -> None:
        if scope["type"] != "http":
            await self._app(scope, receive, send)
            return
        started = perf_counter()
        if b"%" in scope["raw_path"]:
            scope["path"] = routed_path(scope["raw_path"])
        method, path, headers = scope["method"], scope["path"], dict(scope["headers"])
        given = headers.get(b"x-request-id", b"")
        request_id = given.decode() if _CALLERS_ID.fullmatch(given) else secrets.token_hex(8)
        scope["request_id"] = request_id
        status = 0

        async def send_marked(message: Message) -> None:
            nonlocal status
            if message["type"] == "http.response.start":
                status = message["status"]
                message["headers"] = [
                    *message.get("headers", ()),
                    (b"x-request-id", request_id.encode()),
                    (b"x-content-type-options", b"nosniff"),
                ]
            await send(message)

        with log_context(request_id=request_id):
            try:
                await self._service.access.admit(method, path, headers)
                await self._app(scope, self._limited(receive, path, headers), send_marked)
            except Exception as error:
                if status:
                    raise
                await problem_response(error, path, request_id)(scope, receive, send_marked)
            finally:
                self._record(scope, status, perf_counter() - started)

    def _limited(self, receive: Receive, path: str, headers: dict[bytes, bytes]) -> Receive:
        setting = "max_upload_bytes" if _UPLOAD.fullmatch(path) else "max_json_bytes"
        limit = getattr(self._service.settings, setting)
        if (length := headers.get(b"content-length")) is not None:
            if int(length) > limit:
                raise too_large("The body", limit, setting)
            return receive
        seen = 0

        async def counting() -> Message:
            nonlocal seen
            message = await receive()
            seen += len(message.get("body", b""))
            if seen > limit:
                raise too_large("The body", limit, setting)
            return message

        return counting

    def _record(self, scope: Scope, status: int, seconds: float) -> None:
        method, path = scope["method"], scope["path"]
        self._service.metrics.count_request(method, scope.get("route"), status, seconds)
        level = logging.DEBUG if status < 400 and path.endswith(_ROUTINE) else logging.INFO
        log.log(level, "%s %s %d in %.1f ms", method, path, status, 1000 * seconds)


async def refuse(request: Request, error: Exception) -> Response:
    """The handler of the errors that FastAPI catches before they can reach the gate."""
    return problem_response(error, request.scope["path"], request.scope["request_id"])
