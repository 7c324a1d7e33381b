"""The routes that show, export, evaluate and delete models."""

from typing import Annotated
from urllib.parse import quote

import anyio
from fastapi import APIRouter, Query, Response
from fastapi.responses import StreamingResponse
from sqlalchemy import select
from starlette.concurrency import run_in_threadpool

from jointfit.api_types import Coefficients, Report, Scores
from jointfit.model.coefficients import linear_member
from jointfit_app.encoders import store as encoders
from jointfit_app.http.downloads import BINARY, BYTES, file_response
from jointfit_app.http.errors import ApiError, problems
from jointfit_app.http.paging import Page, PagingDep, paginate
from jointfit_app.http.paths import TASK_PATH
from jointfit_app.http.scratch import scratch_directory
from jointfit_app.http.uploads import JSON
from jointfit_app.models import store
from jointfit_app.models.evaluating import copy_out
from jointfit_app.models.names import ModelName
from jointfit_app.models.reply_size import NUMBER_BYTES, check_reply
from jointfit_app.models.schemas import (
    CarriedColumn,
    Evaluation,
    Inputs,
    ModelItem,
    ModelReply,
    Ref,
    Task,
    UnknownTaskQuery,
)
from jointfit_app.models.tables import ModelRow
from jointfit_app.service import ServiceDep

router = APIRouter(prefix="/v1/models", tags=["models"])


@router.get("")
def list_models(
    service: ServiceDep,
    paging: PagingDep,
    name: Annotated[ModelName | None, Query(description="Only this name's versions.")] = None,
) -> Page[ModelItem]:
    """The models, newest first."""
    query = select(ModelRow) if name is None else select(ModelRow).where(ModelRow.name == name)
    with service.db.session() as session:
        rows, after = paginate(session, query, ModelRow.id, paging)
        aliases = store.aliases_of(session, rows)
    return Page(items=[ModelItem(**vars(row), aliases=aliases[row.id]) for row in rows], next=after)


@router.get("/{ref}")
def get_model(ref: Ref, service: ServiceDep) -> ModelReply:
    """A model's method, parameters, tasks and classes, and how its fit ended."""
    with service.db.session() as session:
        row = store.resolve(session, ref)
        aliases = store.aliases_of(session, [row])[row.id]
        return ModelReply(**vars(row) | dict(store.info(row)), aliases=aliases)


@router.delete("/{ref}", status_code=204, responses=problems(409))
async def delete_model(ref: Ref, service: ServiceDep) -> None:
    """Delete one version, whose number is not given again. 409 while an alias points at it."""
    model_id = await run_in_threadpool(store.remove, service.db, ref)
    service.models.references_changed()
    service.models.drop(model_id)


@router.get("/{ref}/report", response_model=Report)
async def get_report(ref: Ref, service: ServiceDep) -> Response:
    """Held-out scores beside one model per task and one pooled model. 404 if none was made."""
    model = (await service.models.get(ref)).model
    text = await anyio.to_thread.run_sync(
        lambda: (report := model.report) and report.model_dump_json(), limiter=service.batch_turns
    )
    if text is None:
        raise ApiError(404, "no_report", "This model has no report. Train with `report: true`.")
    return Response(text, media_type=JSON)


@router.get(f"{TASK_PATH}/coefficients", response_model=Coefficients, responses=problems(409))
async def get_coefficients(ref: Ref, task: Task, service: ServiceDep) -> Response:
    """A linear model's weights by column, in your units: the common part and the task's own."""
    model = (await service.models.get(ref)).model

    def describe() -> str:
        number, member = model.task_number(task), linear_member(model.blend)
        if member and (task_weights := member.fit.head.task_weights(number)):
            # Each weight is given by name three times: whole, in common and as a deviation.
            limit, remedy = service.settings.max_reply_bytes, "The export holds the weights."
            check_reply(task_weights[0].size, 3 * 2 * NUMBER_BYTES, limit, remedy)
        return model.coefficients(task).model_dump_json()

    text = await anyio.to_thread.run_sync(describe, limiter=service.batch_turns)
    return Response(text, media_type=JSON)


@router.get("/{ref}/inputs")
async def get_inputs(
    ref: Ref,
    service: ServiceDep,
    task: Annotated[str | None, Query(description="By default the first.")] = None,
) -> Inputs:
    """The columns that a row of this task needs."""
    model = (await service.models.get(ref)).model
    name = model.info.tasks[0] if task is None else task

    def describe() -> Inputs:
        width = model.schema.input_width(model.task_number(name))
        kinds = {"time": model.schema.reading.get("time_kind"), "exposure": "number"}
        carried = [
            CarriedColumn.model_validate(
                {"role": role, "name": column or role, "kind": kinds[role]}
            )
            for role, column in model.schema.carried_columns.items()
        ]
        for part in model.schema.expected.time_parts.values():
            carried.append(CarriedColumn(role="time", name=part, kind="number"))
        columns, options = model.input_columns(name), model.schema.upload_options()
        return Inputs(
            task=name, width=width, columns=columns, carried=carried, upload_options=options
        )

    return await run_in_threadpool(describe)


@router.post("/{ref}/evaluate", response_model=Scores, responses=problems(409))
async def evaluate_model(
    ref: Ref, body: Evaluation, service: ServiceDep, unknown_task: UnknownTaskQuery = "error"
) -> Response:
    """Score the model on a data set's labelled rows, and say how far each column has drifted.

    With `versus`, also the paired gain over that model. Rows of a task that a model lacks are left
    out with a warning, unless `unknown_task` is `shared`. Rows that a model was trained on get
    a warning too.
    """
    refs = [ref] if body.versus is None else [ref, body.versus]
    async with scratch_directory() as directory:
        files = await run_in_threadpool(copy_out, service.db, refs, body.dataset_id, directory)
        scores = await service.in_child(
            "evaluate", **files, unknown_task=body.unknown_task or unknown_task
        )
    return Response(scores, media_type=JSON)


@router.get(
    "/{ref}/export",
    response_class=StreamingResponse,
    responses={200: {"content": {BINARY: BYTES}}},
)
def export_model(ref: Ref, service: ServiceDep) -> StreamingResponse:
    """One npz with all that prediction needs. `jointfit.load` and `numpy.load` open it."""
    with service.db.session() as session:
        row = store.resolve(session, ref)
    stem = row.id if row.name is None else f"{row.name}-{row.version}"
    disposition = f"attachment; filename=\"{row.id}.npz\"; filename*=UTF-8''{quote(stem)}.npz"
    file = encoders.export(service.db, row)
    return file_response(file, BINARY, {"Content-Disposition": disposition})
