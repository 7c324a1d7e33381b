"""Routes about the service itself: health, metrics and the methods it offers."""

from typing import Literal

from fastapi import APIRouter
from fastapi.responses import PlainTextResponse
from prometheus_client import CONTENT_TYPE_PLAIN_0_0_4
from pydantic import BaseModel

from jointfit.api_types import MethodInfo
from jointfit.errors import FormatError, InputError
from jointfit.methods import describe
from jointfit_app.http.errors import unavailable
from jointfit_app.http.paging import Page, PagingDep
from jointfit_app.jobs.metrics import JobCollector
from jointfit_app.service import ServiceDep
from jointfit_app.storage.migration import is_current

router = APIRouter(tags=["service"])


class Health(BaseModel):
    status: Literal["ok"]


@router.head("/health/live", include_in_schema=False)
@router.get("/health/live")
async def live() -> Health:
    """Answers whenever the process does."""
    return Health(status="ok")


@router.head("/health/ready", include_in_schema=False)
@router.get("/health/ready")
def ready(service: ServiceDep) -> Health:
    """Answers 503 unless the database answers and has this release's schema.

    The broker is not needed: a job is accepted without it, and runs later.
    """
    try:
        with service.db.session() as session:
            current = is_current(session)
    except FormatError as error:
        raise unavailable(error.code, str(error)) from error
    if not current:
        raise unavailable("not_migrated", "The database needs `jointfit migrate`.")
    return Health(status="ok")


@router.get("/metrics", response_class=PlainTextResponse)
def metrics(service: ServiceDep) -> PlainTextResponse:
    """Requests, the model cache and jobs, in Prometheus's text format."""
    text = service.metrics.render(JobCollector(service.db))
    return PlainTextResponse(text, media_type=CONTENT_TYPE_PLAIN_0_0_4)


@router.get("/v1/methods")
def list_methods(paging: PagingDep) -> Page[MethodInfo]:
    """What a job's `method` may be, each with the JSON Schema of its `params`."""
    methods = describe()
    if paging.after is not None:
        names = [method.name for method in methods]
        if paging.after not in names:
            raise InputError("`after` is not a cursor of this list.")
        methods = methods[names.index(paging.after) + 1 :]
    more = len(methods) > paging.limit
    return Page(
        items=methods[: paging.limit], next=methods[paging.limit - 1].name if more else None
    )
