"""Accepting a job, or refusing at once what cannot work."""

import json
from pathlib import Path
from typing import Any

from sqlalchemy.exc import IntegrityError
from starlette.concurrency import run_in_threadpool

from jointfit.api_types import TrainSpec
from jointfit.data.summary import DatasetSummary
from jointfit.selection.text_forms import TextForms
from jointfit.training.request import encoders_used
from jointfit.training.target_requests import check_targets
from jointfit_app.datasets import store as datasets
from jointfit_app.datasets.creation import parse
from jointfit_app.encoders import store as encoders
from jointfit_app.http.errors import not_found
from jointfit_app.http.idempotency import Claim
from jointfit_app.http.scratch import scratch_directory
from jointfit_app.http.uploads import Upload
from jointfit_app.jobs.additions import base_model
from jointfit_app.jobs.schemas import AddTasksRequest, JobRequest, UpdateRequest
from jointfit_app.jobs.tables import JobRow
from jointfit_app.jobs.transitions import JobQueue
from jointfit_app.models import store as models
from jointfit_app.service import Service
from jointfit_app.storage import blobs
from jointfit_app.storage.db import Database
from jointfit_app.storage.ids import new_id


def train(queue: JobQueue, body: JobRequest, claim: Claim | None, request_id: str) -> str:
    job = JobRow(id=new_id(), kind="train", name=body.name, request_id=request_id)
    summary = _attach(queue.db, job, body.dataset_id)
    spec = TrainSpec(**body.model_dump(exclude={"dataset_id", "name"}, exclude_unset=True))
    stored = encoders.modalities(queue.db)
    job.spec = check_targets(spec, summary, stored).model_dump(mode="json")
    # Settled now, so that all steps see the same encoders, and none is deleted under the job.
    text = TextForms.of(spec, summary, stored)
    job.spec["encoders"] = sorted({*text.encoders, *encoders_used(spec, text)})
    return _submit(queue, job, claim)


async def add_tasks(
    service: Service, ref: str, body: AddTasksRequest, claim: Claim | None, request_id: str
) -> str:
    db, queue = service.db, service.queue
    job = JobRow(
        id=new_id(), kind="add_tasks", spec={"replace": body.replace}, request_id=request_id
    )
    async with scratch_directory() as directory:
        model, data = directory / "model.npz", directory / "dataset.npz"
        await run_in_threadpool(_aim, db, job, ref, model)
        if body.dataset_id is not None:
            await run_in_threadpool(_attach, db, job, body.dataset_id)
            await run_in_threadpool(blobs.copy_to, db, str(job.data_blob_id), data)
        else:
            path = directory / "body"
            await run_in_threadpool(lambda: path.write_text(json.dumps(_as_upload(body))))
            data = (await parse(service, Upload(directory, [("", path)]), like=model)).path
        await service.in_child(
            "check_addition", model_path=str(model), dataset_path=str(data), replace=body.replace
        )
        if body.dataset_id is not None:
            return await run_in_threadpool(_submit, queue, job, claim)
        return await run_in_threadpool(_submit_with_rows, queue, job, claim, data)


async def update(
    service: Service, ref: str, body: UpdateRequest, claim: Claim | None, request_id: str
) -> str:
    db, job = service.db, JobRow(id=new_id(), kind="update", spec={}, request_id=request_id)
    async with scratch_directory() as directory:
        model, data = directory / "model.npz", directory / "dataset.npz"
        await run_in_threadpool(_aim, db, job, ref, model)
        await run_in_threadpool(_attach, db, job, body.dataset_id)
        await run_in_threadpool(blobs.copy_to, db, str(job.data_blob_id), data)
        await service.in_child("check_update", model_path=str(model), dataset_path=str(data))
    return await run_in_threadpool(_submit, service.queue, job, claim)


def _aim(db: Database, job: JobRow, ref: str, path: Path) -> None:
    """Point an addition at the model `ref`. Save what it would extend now at `path`."""
    with db.session() as session:
        model = models.resolve(session, ref)
        job.name, job.parent_id = model.name, model.id
        job.spec |= {"method": model.method, "newest": ref == model.name}
        base = base_model(session, job)
    blobs.copy_to(db, base.blob_id, path)


def _as_upload(body: AddTasksRequest) -> dict[str, Any]:
    options = body.model_dump(
        mode="json", exclude={"tasks", "dataset_id", "replace"}, exclude_unset=True
    )
    return {"tasks": body.tasks, **options}


def _attach(db: Database, job: JobRow, dataset_id: str) -> DatasetSummary:
    with db.session() as session:
        row = datasets.get(session, dataset_id)
        job.dataset_id, job.data_blob_id = row.id, row.blob_id
        return datasets.summary(session, dataset_id)


def _submit(queue: JobQueue, job: JobRow, claim: Claim | None) -> str:
    dataset_id = str(job.dataset_id)
    try:
        return queue.submit(job, claim)
    except IntegrityError:  # Its rows were deleted since they were looked up.
        raise not_found("data set", dataset_id) from None


def _submit_with_rows(queue: JobQueue, job: JobRow, claim: Claim | None, path: Path) -> str:
    """Tasks in a body become rows that only their job holds, and not a data set."""
    with blobs.pending(queue.db, path) as job.data_blob_id:
        return queue.submit(job, claim)
