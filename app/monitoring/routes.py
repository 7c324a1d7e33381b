"""The routes that give drift without labels: of any rows, and of those that were served."""

from typing import Annotated

import numpy as np
from fastapi import APIRouter, Query, Request
from starlette.concurrency import run_in_threadpool

from jointfit.api_types import DayDrift, DriftReport, Monitoring
from jointfit_app.http import caller, uploads
from jointfit_app.http.errors import problems
from jointfit_app.http.openapi import request_body
from jointfit_app.models import answering
from jointfit_app.models.schemas import PredictForm, Ref, RowsOfTasks, UnknownTaskQuery
from jointfit_app.monitoring import store
from jointfit_app.service import ServiceDep

router = APIRouter(prefix="/v1/models", tags=["monitoring"], responses=problems(409))


@router.post(
    "/{ref}/drift",
    responses=problems(415),
    openapi_extra=request_body({uploads.FORM: PredictForm, uploads.JSON: RowsOfTasks}),
)
async def measure_drift(
    ref: Ref, request: Request, service: ServiceDep, unknown_task: UnknownTaskQuery = "error"
) -> DriftReport:
    """How far these rows, sent as for `predict`, and their predictions lie from those of training.

    They need no labels, and do not count as served.
    """
    loaded = await service.models.get(ref)
    if uploads.is_form(request):
        async with uploads.receive(request, service.settings) as upload:
            asked = {"unknown_task": unknown_task}
            return await answering.on_files(service, loaded, upload, "drift_files", asked)
    body = await uploads.read_body(request.receive, service.settings.max_json_bytes)

    def work() -> DriftReport:
        rows = answering.parse_rows_of_tasks(service, loaded.model, body, loaded.row_bytes)
        return loaded.model.drift(unknown_task=unknown_task, **rows)

    return await caller.in_thread(work, service.batch_turns)


@router.get("/{ref}/monitor")
async def get_monitor(
    ref: Ref,
    service: ServiceDep,
    days: Annotated[int, Query(ge=1, le=366, description="How many, with today, in UTC.")] = 30,
) -> Monitoring:
    """The drift of the rows that this version has predicted, in all and by day.

    It comes from counts, which are at most a minute old. No row is stored.
    """
    loaded = await service.models.get(ref)

    def work() -> Monitoring:
        meter = loaded.model.drift_meter
        service.monitor.flush()
        with service.db.session() as session:
            counts = store.by_day(session, loaded.id, days)
        whole = meter.report(np.sum([*counts.values()], axis=0)) if counts else DriftReport()
        each = [DayDrift(day=day, **dict(meter.report(counted))) for day, counted in counts.items()]
        return Monitoring(model_id=loaded.id, days=each, **dict(whole))

    return await run_in_threadpool(work)
