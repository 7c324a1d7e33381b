"""The routes that apply a model to rows."""

import io
import json
from functools import partial
from typing import Any

import numpy as np
from fastapi import APIRouter, Request, Response

from jointfit.model.explanation import Explanation
from jointfit.model.predictor import Answer
from jointfit_app.http import caller, uploads
from jointfit_app.http.downloads import CSV, file_response, preferred_type
from jointfit_app.http.errors import problems
from jointfit_app.http.forms import validated
from jointfit_app.http.openapi import request_body
from jointfit_app.http.paths import TASK_PATH
from jointfit_app.http.uploads import FORM, JSON
from jointfit_app.models import answering, schemas
from jointfit_app.models.cache import Loaded
from jointfit_app.models.rendering import dumps, prediction_reply, write_csv
from jointfit_app.models.reply_size import (
    NUMBER_BYTES,
    check_reply,
    explanation_bytes,
    interval_bytes,
    text_bytes,
)
from jointfit_app.models.schemas import IntervalQuery, Ref, Task, ThresholdQuery, UnknownTaskQuery
from jointfit_app.service import Service, ServiceDep

router = APIRouter(prefix="/v1/models", tags=["predictions"], responses=problems(409, 415))

_WARNINGS_HEADER = "Jointfit-Warnings"
_HEADER_BYTES = 3000


@router.post(
    f"{TASK_PATH}/predict",
    response_model=schemas.TaskPredictions,
    openapi_extra=request_body({JSON: schemas.Rows}),
)
async def predict_task(
    ref: Ref,
    task: Task,
    request: Request,
    service: ServiceDep,
    unknown_task: UnknownTaskQuery = "error",
    interval: IntervalQuery = None,
    threshold: ThresholdQuery = None,
) -> Response:
    """Predict rows of one task. An unknown task is 404, naming near matches."""
    reply = await answering.predict(
        service, ref, task, unknown_task, await request.body(), interval, threshold
    )
    return Response(reply, media_type=JSON)


@router.post(
    f"{TASK_PATH}/transform",
    response_model=schemas.Features,
    openapi_extra=request_body({JSON: schemas.Rows}),
)
async def transform_task(
    ref: Ref,
    task: Task,
    request: Request,
    service: ServiceDep,
    unknown_task: UnknownTaskQuery = "error",
) -> Response:
    """Map rows of one task into the shared space. 409 where the model's `shared_dim` is null."""
    loaded, body = await service.models.get(ref), await request.body()

    def work() -> bytes:
        row_bytes = NUMBER_BYTES * (loaded.model.part(task).info.shared_dim or 0)
        rows = answering.parse_rows(service, body, row_bytes)
        features = loaded.model.transform(task=task, unknown_task=unknown_task, **rows)
        member = loaded.model.part(task).blend.with_space
        assert member is not None
        reply = {"model_id": loaded.id, "task": task, "features": features}
        described = member.info.model_dump(mode="json")
        if caller.grant().access != "full":  # Parameters may name tasks, as a graph's edges do.
            described["params"] = {}
        return dumps(reply | {"member": described})

    return Response(await answering.compute(service, loaded, len(body), work), media_type=JSON)


@router.post(
    "/{ref}/predict",
    response_model=schemas.Predictions | schemas.AllTargets,
    responses={200: {"content": {CSV: {"schema": {"type": "string"}}}}},
    openapi_extra=request_body({FORM: schemas.PredictForm, JSON: schemas.RowsOfTasks}),
)
async def predict_rows(
    ref: Ref,
    request: Request,
    service: ServiceDep,
    unknown_task: UnknownTaskQuery = "error",
    interval: IntervalQuery = None,
    threshold: ThresholdQuery = None,
) -> Response:
    """Predict rows of any tasks, from files read as at training or from JSON, in input order.

    With `Accept: text/csv` the reply has the columns `task`, `prediction` and
    `probability_<class>`, and the header `Jointfit-Warnings` holds the warnings as a JSON list.
    """
    asked = {"unknown_task": unknown_task, "interval": interval, "threshold": threshold}
    return await _answer_rows(service, ref, request, asked, explain=False)


@router.post(
    "/{ref}/forecast",
    response_model=schemas.Forecasts,
    responses={200: {"content": {CSV: {"schema": {"type": "string"}}}}},
    openapi_extra=request_body({JSON: schemas.ForecastRequest}),
)
async def forecast(
    ref: Ref, request: Request, service: ServiceDep, interval: IntervalQuery = None
) -> Response:
    """The next steps of every task. A model that needs other columns answers 422, naming them.

    With `Accept: text/csv` the reply has the columns `task`, `time` and `prediction`, or for
    `total_by` those of the totals.
    """
    loaded, body = await service.models.get(ref), await request.body()
    asked, model = (
        validated(schemas.ForecastRequest, answering.parse_json(body or b"{}")),
        loaded.model,
    )

    def work() -> Response:
        names = asked.tasks or model.schema.tasks.numbers
        row_bytes = interval_bytes(model.info) + text_bytes(names) + 2 * NUMBER_BYTES
        n_rows = len(names) * (asked.horizon or model.info.horizon or 0)
        remedy = "Ask for fewer `tasks`, or a shorter `horizon`."
        check_reply(n_rows, row_bytes, service.settings.max_reply_bytes, remedy)
        service.monitor.observe(loaded, answer := model.forecast(**dict(asked), interval=interval))
        return _reply(loaded, answer, preferred_type(request, JSON, CSV) == CSV)

    return await caller.in_thread(work, service.batch_turns)


@router.post(
    f"{TASK_PATH}/explain",
    response_model=schemas.TaskExplanations,
    openapi_extra=request_body({JSON: schemas.Rows}),
)
async def explain_task(
    ref: Ref,
    task: Task,
    request: Request,
    service: ServiceDep,
    unknown_task: UnknownTaskQuery = "error",
) -> Response:
    """What each column, and the task, adds to the predictions for rows of one task."""
    loaded, body = await service.models.get(ref), await request.body()

    def work() -> bytes:
        rows = answering.parse_rows(service, body, explanation_bytes(loaded.model, one_task=True))
        found = loaded.model.explain(task=task, unknown_task=unknown_task, **rows)
        return dumps(prediction_reply(found, loaded.id, task))

    reply = await caller.in_thread(work, service.batch_turns)
    return Response(reply, media_type=JSON)


@router.post(
    "/{ref}/explain",
    response_model=schemas.Explanations | schemas.AllTargets,
    responses={200: {"content": {CSV: {"schema": {"type": "string"}}}}},
    openapi_extra=request_body({FORM: schemas.PredictForm, JSON: schemas.RowsOfTasks}),
)
async def explain_rows(
    ref: Ref, request: Request, service: ServiceDep, unknown_task: UnknownTaskQuery = "error"
) -> Response:
    """What each column, and the task, adds to the predictions for rows of any tasks.

    With `Accept: text/csv` the reply has the columns `task`, `prediction`, `base` and
    `contribution_<column>`.
    """
    return await _answer_rows(service, ref, request, {"unknown_task": unknown_task}, explain=True)


async def _answer_rows(
    service: Service, ref: str, request: Request, asked: dict[str, Any], explain: bool
) -> Response:
    """`asked` holds the query's options."""
    loaded = await service.models.get(ref)
    as_csv = preferred_type(request, JSON, CSV) == CSV
    if uploads.is_form(request):
        return await _predict_files(service, loaded, request, asked, explain, as_csv)
    body = await uploads.read_body(request.receive, service.settings.max_json_bytes)
    work = partial(_predict_json, service, loaded, body, asked, explain, as_csv)
    if explain:  # Slow for the event loop even where the model's predictions are not.
        return await caller.in_thread(work, service.batch_turns)
    return await answering.compute(service, loaded, len(body), work)


def _predict_json(
    service: Service,
    loaded: Loaded,
    body: bytes,
    asked: dict[str, Any],
    explain: bool,
    as_csv: bool,
) -> Response:
    model = loaded.model
    row_bytes = interval_bytes(model.info) if asked.get("interval") else loaded.row_bytes
    row_bytes = explanation_bytes(model, one_task=False) if explain else row_bytes
    parsed = answering.parse_rows_of_tasks(
        service, model, body, row_bytes, () if explain else ("total_by",)
    )
    answer, task = (model.explain if explain else model.answer)(**asked, **parsed), parsed["task"]
    if task is not None:
        answer.tasks = [task] * len(answer.predictions) if isinstance(task, str) else task
    if isinstance(answer, Answer):
        service.monitor.observe(loaded, answer)
    return _reply(loaded, answer, as_csv)


def _reply(loaded: Loaded, answer: Answer | Explanation, as_csv: bool) -> Response:
    if not as_csv:
        return Response(dumps(prediction_reply(answer, loaded.id)), media_type=JSON)
    text = io.StringIO(newline="")
    write_csv(answer, text)
    return Response(text.getvalue(), media_type=CSV, headers=_csv_headers(loaded, answer.warnings))


async def _predict_files(
    service: Service,
    loaded: Loaded,
    request: Request,
    asked: dict[str, Any],
    explain: bool,
    as_csv: bool,
) -> Response:
    async with uploads.receive(request, service.settings) as upload:
        out = upload.directory / "reply"
        reply = {"model_id": loaded.id, "explain": explain, "as_csv": as_csv, "out": str(out)}
        form = schemas.FileOptions if explain else schemas.PredictOptions
        warnings, alerts, counts = await answering.on_files(
            service, loaded, upload, "predict_files", asked, form, **reply
        )
        # An open file outlasts its directory, and is freed however the reply ends.
        file = out.open("rb")
    service.metrics.count_alerts(loaded.id, loaded.name, () if explain else alerts)
    if counts:
        service.monitor.add(loaded, np.array(counts))
    if as_csv:
        return file_response(file, CSV, _csv_headers(loaded, warnings))
    return file_response(file, JSON, {})


def _csv_headers(loaded: Loaded, warnings: list[str]) -> dict[str, str]:
    shown = [warning[: _HEADER_BYTES // 6] for warning in warnings[:20]]
    while len(text := json.dumps(shown)) > _HEADER_BYTES + 10:
        shown.pop()
    return {"Jointfit-Model-Id": loaded.id, _WARNINGS_HEADER: text}
