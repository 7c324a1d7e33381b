"""Predictions without FastAPI's routing and dependencies, which cost more than a row does."""

import re
from urllib.parse import unquote

from starlette.types import ASGIApp, Receive, Scope, Send

from jointfit_app.http.downloads import JsonBytes
from jointfit_app.http.uploads import read_body
from jointfit_app.inference import routes as inference
from jointfit_app.models import answering, predict
from jointfit_app.models.schemas import UnknownTask
from jointfit_app.service import Service

_PREDICT = re.compile(r"/v1/models/([^/]+)/tasks/(.*)/predict")
_INFER = re.compile(r"/v2/models/([^/]+)/infer")
_QUERIES: dict[bytes, UnknownTask] = {b"": "error", b"unknown_task=shared": "shared"}
#: The routes that are stood in for, which label the metrics.
_ROUTES = {getattr(r, "name", ""): r for r in (*predict.router.routes, *inference.router.routes)}


class PredictShortcut:
    """A request with any other query string takes the ordinary way to the same function."""

    def __init__(self, app: ASGIApp, service: Service) -> None:
        self._app = app
        self._service = service

    async def __call__(self, scope: Scope, receive: Receive, send: Send) -> None:
        service, respond = self._service, self._app
        path = scope["path"] if scope.get("method") == "POST" else ""
        query = scope.get("query_string")
        if path.endswith("/predict") and query in _QUERIES and (match := _PREDICT.fullmatch(path)):
            scope["route"] = _ROUTES["predict_task"]
            body = await read_body(receive, service.settings.max_json_bytes)
            ref, task = match[1], unquote(match[2])
            respond = JsonBytes(await answering.predict(service, ref, task, _QUERIES[query], body))
        elif not query and (match := _INFER.fullmatch(path)):
            scope["route"] = _ROUTES["v2_model_infer"]
            loaded = await service.models.get(match[1])
            respond = await inference.answer(service, loaded, scope, receive)
        await respond(scope, receive, send)
