"""The routes under /v1/datasets."""

from typing import Annotated

from fastapi import APIRouter, Query, Request, Response
from sqlalchemy import select
from starlette.concurrency import run_in_threadpool

from jointfit.io.options import ReadOptions
from jointfit.schema.preview import Preview
from jointfit_app.datasets import store
from jointfit_app.datasets.creation import create_dataset
from jointfit_app.datasets.schemas import (
    DatasetBody,
    DatasetForm,
    DatasetItem,
    DatasetReply,
    PreviewForm,
)
from jointfit_app.http import uploads
from jointfit_app.http.errors import ApiError, problems
from jointfit_app.http.forms import from_form
from jointfit_app.http.idempotency import IdempotencyDep
from jointfit_app.http.openapi import request_body
from jointfit_app.http.paging import Page, PagingDep, paginate
from jointfit_app.http.uploads import FORM, JSON
from jointfit_app.service import ServiceDep

router = APIRouter(prefix="/v1/datasets", tags=["data sets"])

Like = Annotated[
    str | None,
    Query(description="A model. The rows are read as its own were, but for the options given."),
]


@router.post(
    "",
    status_code=201,
    response_model=DatasetReply,
    responses=problems(404, 415),
    openapi_extra=request_body({JSON: DatasetBody, FORM: DatasetForm}),
)
async def upload_dataset(
    request: Request, service: ServiceDep, idempotency: IdempotencyDep, like: Like = None
) -> Response:
    """Store tasks, from JSON or from files: all of them or, after any error, nothing."""
    dataset_id = await create_dataset(service, request, idempotency, like)
    response = await run_in_threadpool(get_dataset, dataset_id, service)
    response.status_code = 201
    response.headers["Location"] = f"{router.prefix}/{dataset_id}"
    return response


@router.post(
    "/preview",
    response_model=Preview,
    responses=problems(415),
    openapi_extra=request_body({FORM: PreviewForm}),
)
async def preview_dataset(request: Request, service: ServiceDep) -> Response:
    """The files' columns, their first cells, and the likely task and label. Nothing is stored."""
    if not uploads.is_form(request):
        raise ApiError(415, "unsupported_media_type", f"Send files, as {FORM}.")
    async with uploads.receive(request, service.settings) as upload:
        found = await service.in_child(
            "preview_files",
            files=upload.sources(),
            options=from_form(ReadOptions, upload.fields).model_dump(exclude_unset=True),
            limits=service.settings.limits(),
        )
    return Response(found, media_type=JSON)


@router.get("")
def list_datasets(service: ServiceDep, paging: PagingDep) -> Page[DatasetItem]:
    """The data sets, newest first."""
    with service.db.session() as session:
        rows, after = paginate(session, select(store.DatasetRow), store.DatasetRow.id, paging)
    return Page(items=[DatasetItem.model_validate(row) for row in rows], next=after)


@router.get("/{dataset_id}", response_model=DatasetReply)
def get_dataset(dataset_id: str, service: ServiceDep) -> Response:
    """A data set's tasks, and how each column was read."""
    with service.db.session() as session:
        item = DatasetItem.model_validate(store.get(session, dataset_id))
        summary = store.summary(session, dataset_id)
    reply = DatasetReply(**dict(item) | dict(summary))
    return Response(reply.model_dump_json(), media_type=JSON)


@router.delete("/{dataset_id}", status_code=204)
def delete_dataset(dataset_id: str, service: ServiceDep) -> None:
    """Delete a data set. Its models stay whole, and jobs already accepted still run."""
    store.remove(service.db, dataset_id)
