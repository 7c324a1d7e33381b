"""Serving the console's files. None of them holds any data, so none needs a key."""

from pathlib import Path
from typing import Any

from fastapi import APIRouter, Response
from pydantic import BaseModel

from jointfit.api_types import TrainSpec
from jointfit.io.options import ReadOptions
from jointfit_app.http.errors import not_found
from jointfit_app.models.schemas import FileOptions

router = APIRouter(include_in_schema=False)

_STATIC = Path(__file__).parent / "static"
_TYPES = {
    ".html": "text/html",
    ".css": "text/css",
    ".js": "text/javascript",
    ".svg": "image/svg+xml",
}
_FILES = {
    path.relative_to(_STATIC).as_posix(): (path.read_bytes(), _TYPES[path.suffix])
    for path in _STATIC.rglob("*")
    if path.suffix in _TYPES
}
_HEADERS = {
    # With Trusted Types and no policy, the browser refuses every way of turning text into HTML.
    "Content-Security-Policy": (
        "default-src 'none'; script-src 'self'; style-src 'self'; img-src 'self'; "
        "connect-src 'self'; base-uri 'none'; form-action 'none'; frame-ancestors 'none'; "
        "require-trusted-types-for 'script'; trusted-types 'none'"
    ),
    "X-Content-Type-Options": "nosniff",
    "Cache-Control": "no-cache",
}


@router.get("/")
async def page() -> Response:
    return await file("index.html")


@router.get("/favicon.ico")
async def icon() -> Response:
    return await file("icon.svg")


@router.get("/console/forms.json")
async def forms() -> dict[str, Any]:
    """The schemas that the forms are drawn from, so that a new option needs no work here."""
    models: dict[str, type[BaseModel]]
    models = {"upload": ReadOptions, "train": TrainSpec, "predict": FileOptions}
    return {name: model.model_json_schema() for name, model in models.items()}


@router.get("/console/{name:path}")
async def file(name: str) -> Response:
    if name not in _FILES:
        raise not_found("file", name)
    content, media_type = _FILES[name]
    return Response(content, media_type=media_type, headers=_HEADERS)
