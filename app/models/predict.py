"""The routes that apply a model to rows."""

import io
import json

from fastapi import APIRouter, Request, Response
from starlette.concurrency import run_in_threadpool

from jointfit.errors import InputError
from jointfit_app.http import uploads
from jointfit_app.http.downloads import file_response
from jointfit_app.http.errors import problems
from jointfit_app.http.forms import from_form
from jointfit_app.http.openapi import request_body
from jointfit_app.http.paths import TASK_PATH
from jointfit_app.http.uploads import FORM, JSON
from jointfit_app.models import answering, schemas
from jointfit_app.models.cache import Loaded
from jointfit_app.models.rendering import dumps, prediction_reply, write_csv
from jointfit_app.models.reply_size import NUMBER_BYTES
from jointfit_app.models.schemas import Ref, Task, UnknownTask, UnknownTaskQuery
from jointfit_app.service import Service, ServiceDep

router = APIRouter(prefix="/v1/models", tags=["predictions"], responses=problems(409, 415))

CSV = "text/csv"
_WARNINGS_HEADER = "Jointfit-Warnings"
_HEADER_BYTES = 3000
#: Files up to this size do not wait behind uploads.
_QUICK_BYTES = 2**20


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
) -> Response:
    """Predict rows of one task. An unknown task is 404, naming near matches."""
    reply = await answering.predict(service, ref, task, unknown_task, await request.body())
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
        row_bytes = NUMBER_BYTES * (loaded.model.info.shared_dim or 0)
        rows = answering.parse_rows(service, body, row_bytes)
        features = loaded.model.transform(task=task, unknown_task=unknown_task, **rows)
        return dumps({"model_id": loaded.id, "task": task, "features": features})

    return Response(await answering.compute(service, loaded, len(body), work), media_type=JSON)


@router.post(
    "/{ref}/predict",
    response_model=schemas.Predictions,
    responses={200: {"content": {CSV: {"schema": {"type": "string"}}}}},
    openapi_extra=request_body({FORM: schemas.PredictForm, JSON: schemas.RowsOfTasks}),
)
async def predict_rows(
    ref: Ref, request: Request, service: ServiceDep, unknown_task: UnknownTaskQuery = "error"
) -> Response:
    """Predict rows of any tasks, from files read as at training or from JSON, in input order.

    With `Accept: text/csv` the reply has the columns `task`, `prediction` and
    `probability_<class>`, and the header `Jointfit-Warnings` holds the warnings as a JSON list.
    """
    loaded = await service.models.get(ref)
    as_csv = _prefers_csv(request.headers.get("accept", ""))
    if uploads.is_form(request):
        return await _predict_files(service, loaded, request, unknown_task, as_csv)
    body = await uploads.read_body(request.receive, service.settings.max_json_bytes)
    return await answering.compute(
        service,
        loaded,
        len(body),
        lambda: _predict_json(service, loaded, body, unknown_task, as_csv),
    )


def _predict_json(
    service: Service, loaded: Loaded, body: bytes, unknown_task: UnknownTask, as_csv: bool
) -> Response:
    optional = *answering.BESIDE_ROWS, "default_task"
    parsed = answering.parse_rows(service, body, loaded.row_bytes, ("X", "task"), optional)
    model, task, default = loaded.model, parsed.pop("task"), parsed.pop("default_task", None)
    if default is not None and isinstance(task, list):
        task = [default if name in (None, "") else name for name in task]
    if isinstance(task, str):
        answer = model.answer(task=task, unknown_task=unknown_task, **parsed)
        tasks = [task] * len(answer.predictions)
    elif isinstance(task, list) and all(isinstance(name, str) for name in task):
        answer, tasks = model.answer_rows(tasks=task, unknown_task=unknown_task, **parsed), task
    else:
        raise InputError("`task` must be a task's name, or a list with one name a row.")
    answer.tasks = tasks
    if not as_csv:
        reply = dumps(prediction_reply(answer, loaded.id, model.info.classes))
        return Response(reply, media_type=JSON)
    text = io.StringIO(newline="")
    write_csv(answer, model.info.classes, text)
    return Response(text.getvalue(), media_type=CSV, headers=_csv_headers(loaded, answer.warnings))


async def _predict_files(
    service: Service, loaded: Loaded, request: Request, unknown_task: UnknownTask, as_csv: bool
) -> Response:
    async with uploads.receive(request, service.settings) as upload:
        options = from_form(schemas.FileOptions, upload.fields).model_dump(exclude_none=True)
        model_path, out = upload.directory / "model.npz", upload.directory / "reply"
        # From memory, not from its blob: this too goes on while the database is down.
        await run_in_threadpool(loaded.model.save, model_path, text_encoders=False)
        warnings = await service.in_child(
            "predict_files",
            quick=upload.size() <= _QUICK_BYTES,
            model_path=str(model_path),
            model_id=loaded.id,
            files=upload.sources(),
            limits=service.settings.limits(),
            options=options | {"unknown_task": unknown_task},
            as_csv=as_csv,
            out=str(out),
        )
        # An open file outlasts its directory, and is freed however the reply ends.
        file = out.open("rb")
    if as_csv:
        return file_response(file, CSV, _csv_headers(loaded, warnings))
    return file_response(file, JSON, {})


def _csv_headers(loaded: Loaded, warnings: list[str]) -> dict[str, str]:
    shown = [warning[: _HEADER_BYTES // 6] for warning in warnings[:20]]
    while len(text := json.dumps(shown)) > _HEADER_BYTES + 10:
        shown.pop()
    return {"Jointfit-Model-Id": loaded.id, _WARNINGS_HEADER: text}


def _prefers_csv(accept: str) -> bool:
    """Whether `Accept` ranks CSV above JSON. Of two equals the earlier wins."""
    ranked = []
    for choice in accept.lower().replace(" ", "").split(","):
        kind, *parameters = choice.split(";")
        # Qualities are written 0, 0.5 or 1, so they sort as text once their zeros are dropped.
        quality = next((p[2:] for p in parameters if p.startswith("q=")), "1").rstrip("0.")
        if kind in (CSV, JSON) and quality:
            ranked.append((quality, kind))
    return max(ranked, key=lambda choice: choice[0], default=("", JSON))[1] == CSV
