"""Every failure as an RFC 9457 problem document."""

import json
import logging
import re
from collections.abc import Mapping
from http import HTTPStatus
from typing import Any

from fastapi.exceptions import RequestValidationError
from pydantic import BaseModel, Field, ValidationError
from starlette.exceptions import HTTPException
from starlette.requests import ClientDisconnect
from starlette.responses import Response

from jointfit.errors import ConflictError, JointfitError, LimitError, UnknownTaskError
from jointfit_app.storage.db import UNAVAILABLE, cause
from jointfit_app.storage.disk import STORAGE_UNAVAILABLE

log = logging.getLogger(__name__)

PROBLEM_JSON = "application/problem+json"

_LIBRARY_STATUS = {LimitError: 413, UnknownTaskError: 404, ConflictError: 409}
_MEANING = {
    400: "The request cannot be parsed.",
    401: "A valid API key is needed.",
    403: "The key is not for this route; or no key exists, and the Host or Origin is foreign.",
    404: "There is no such thing.",
    408: "The body stalled.",
    409: "The request clashes with what is stored.",
    413: "The input, or the reply that it asks for, is past a limit.",
    415: "The body's Content-Type is not one that this route reads.",
    422: "The input cannot be used as given.",
    429: "Too many jobs are queued; see Retry-After.",
    503: "The database or the disk is unavailable, or this server is stopping; see Retry-After.",
}
#: pydantic reports each type that a field may have as a place of its own.
_UNION_MEMBER = re.compile(r"bool|int|float|str|(literal|list|dict)\[.*\]")
_MOST_FAULTS = 5
_LONGEST_DETAIL = 4000


class Problem(BaseModel):
    """An error, as in RFC 9457."""

    type: str = "about:blank"
    title: str
    status: int
    code: str = Field(description="Stable: programs can branch on it.")
    detail: str = Field(description="The cause, for people.")
    request_id: str = Field(description="Also in the `X-Request-ID` header and the service's log.")
    error: str | None = Field(None, description="Under /v2, `detail` again, as its clients expect.")


class ApiError(HTTPException):
    """A refusal that has no counterpart in the library."""

    def __init__(
        self, status: int, code: str, detail: str, headers: Mapping[str, str] | None = None
    ) -> None:
        super().__init__(status, detail, headers)
        self.code = code


def not_found(kind: str, ref: str) -> ApiError:
    return ApiError(404, "not_found", f"There is no {kind} {ref!r}.")


def unavailable(code: str, detail: str) -> ApiError:
    return ApiError(503, code, f"{detail} Try again shortly.", {"Retry-After": "2"})


def database_unavailable() -> ApiError:
    return unavailable("database_unavailable", "The database is unavailable.")


def invalid(error: ValidationError | RequestValidationError) -> ApiError:
    """Name the fields at fault. Their values are left out: they may be huge, or not JSON."""
    messages: dict[str, list[str]] = {}
    for fault in error.errors():
        if fault["type"] == "json_invalid":
            return invalid_json(f"{fault['ctx']['error']} at character {fault['loc'][-1]}")
        path, message = fault["loc"], fault["msg"].removeprefix("Value error, ").rstrip(".")
        if isinstance(error, RequestValidationError) and len(path) > 1:
            path = path[1:]
        if fault["type"] == "extra_forbidden":
            message = "unknown field"
        elif isinstance(fault.get("input"), bytes):
            message = "send JSON, with Content-Type: application/json"
        elif len(path) > 1 and _UNION_MEMBER.fullmatch(str(path[-1])):
            path = path[:-1]
        said = messages.setdefault(".".join(map(str, path)) or "body", [])
        said.append(message.removeprefix("Input should be ") if said else message)
    lines = [f"`{place}`: {' or '.join(said)}" for place, said in messages.items()]
    if len(lines) > _MOST_FAULTS:
        lines[_MOST_FAULTS:] = [f"and {len(lines) - _MOST_FAULTS} more"]
    return ApiError(422, "invalid_input", "; ".join(lines) + ".")


def invalid_json(reason: str) -> ApiError:
    return ApiError(422, "invalid_json", f"The body is not valid JSON: {reason}.")


def problems(*statuses: int) -> dict[int | str, dict[str, Any]]:
    """OpenAPI's description of these error statuses, for a route's `responses`."""
    content = {PROBLEM_JSON: {"schema": {"$ref": "#/components/schemas/Problem"}}}
    return {status: {"description": _MEANING[status], "content": content} for status in statuses}


def problem_response(error: Exception, path: str, request_id: str) -> Response:
    refusal = _as_refusal(error, path)
    detail = refusal.detail[:_LONGEST_DETAIL]
    problem = Problem(
        title=HTTPStatus(refusal.status_code).phrase,
        status=refusal.status_code,
        code=refusal.code,
        detail=detail,
        request_id=request_id,
        error=detail if path.startswith("/v2") else None,
    )
    # The standard library's encoder, because it escapes a lone surrogate quoted from the input.
    body = json.dumps(problem.model_dump(exclude_none=True))
    return Response(body, refusal.status_code, refusal.headers, PROBLEM_JSON)


def _as_refusal(error: Exception, path: str) -> ApiError:
    if isinstance(error, ApiError):
        return error
    if isinstance(error, JointfitError):
        if error.code == STORAGE_UNAVAILABLE:
            return unavailable(error.code, str(error))
        status = next((s for kind, s in _LIBRARY_STATUS.items() if isinstance(error, kind)), 422)
        return ApiError(status, error.code, str(error))
    if isinstance(error, RequestValidationError):
        return invalid(error)
    if isinstance(error, HTTPException):
        return _from_framework(error, path)
    if isinstance(error, ClientDisconnect):
        return ApiError(400, "bad_request", "The connection closed before the reply.")
    if isinstance(error, UNAVAILABLE):
        log.warning("The database is unavailable: %s", cause(error))
        return database_unavailable()
    log.error("The request failed.", exc_info=error)
    if isinstance(error, OSError):
        return unavailable(STORAGE_UNAVAILABLE, f"The server's storage failed: {error.strerror}.")
    return ApiError(500, "internal_error", "The service failed. Its log has the cause.")


def _from_framework(error: HTTPException, path: str) -> ApiError:
    """FastAPI's and Starlette's own refusals, which do not name their causes."""
    status, detail = HTTPStatus(error.status_code), f"{error.detail}."
    if isinstance(error.__cause__, RecursionError):
        return invalid_json("it is nested too deeply")
    if isinstance(error.__cause__, ValueError):
        return invalid_json(str(error.__cause__))
    if status == HTTPStatus.NOT_FOUND:
        detail = f"There is no route {path}. /docs lists the routes."
    if status == HTTPStatus.METHOD_NOT_ALLOWED:
        detail = f"{path} does not take this method. /docs lists the routes."
    return ApiError(status.value, status.name.lower(), detail, error.headers)
