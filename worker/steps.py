"""The work of one step. This runs in a child process, which reads and writes only blobs."""

import io
import tempfile
import time
from collections.abc import Callable
from functools import cache, partial
from typing import Any, TypeVar

from sqlalchemy import select

from jointfit.data.dataset import Dataset
from jointfit.model.model import Model, load
from jointfit.schemas import TrainSpec
from jointfit.training.job import Plan, Training, add_tasks
from jointfit_app.child.progress import report_progress
from jointfit_app.jobs.additions import base_model
from jointfit_app.jobs.tables import JobRow, StepRow
from jointfit_app.storage import blobs
from jointfit_app.storage.db import Database
from jointfit_worker.backoff import retry_storage

T = TypeVar("T")

_PATIENCE_SECONDS = 300
_SPOOL_BYTES = 64 * 2**20

_database = cache(Database)
#: The search that this child last worked on, whose encoded data its next step can reuse.
_trainings: dict[str, Training] = {}


def run(database_url: str, job_id: str, number: int, memory_limit: int) -> dict[str, Any]:
    """Store the step's result. Return its `blob_id`, and `info` if it is the model."""
    db = _database(database_url)
    job, steps = _wait_for(_rows, db, job_id)
    if job.kind == "add_tasks":
        _trainings.clear()
        parent_id, parent = _wait_for(_parent, db, job)
        dataset = _wait_for(_dataset, db, job)
        model = add_tasks(parent, dataset, job.spec["replace"], report_progress)
        return _wait_for(_store_model, db, model) | {"parent_id": parent_id}

    if job_id not in _trainings:
        _trainings.clear()
        spec = TrainSpec.model_validate(job.spec)
        _trainings[job_id] = Training(_wait_for(_dataset, db, job), spec, memory_limit)
    training = _trainings[job_id]

    if steps[number].kind == "start":
        plan = training.plan()
        if not plan.small:
            stored = _wait_for(_store, db, plan.model_dump_json().encode())
            return stored | {"n_trials": plan.n_trials}
        model = training.run(report_progress)
    else:
        plan = Plan.model_validate_json(_wait_for(_result, db, steps[0]))
        if steps[number].kind == "trial":
            return _wait_for(_store, db, training.run_trial(plan, number - 1, report_progress))
        trials = [_wait_for(_result, db, step) for step in steps[1:number]]
        model = training.finish(plan, trials, report_progress)
    _trainings.clear()
    return _wait_for(_store_model, db, model)


def _wait_for(action: Callable[..., T], *arguments: Any) -> T:
    deadline = time.monotonic() + _PATIENCE_SECONDS
    return retry_storage(partial(action, *arguments), lambda: time.monotonic() > deadline)


def _rows(db: Database, job_id: str) -> tuple[JobRow, list[StepRow]]:
    with db.session() as session:
        steps = session.scalars(select(StepRow).filter_by(job_id=job_id).order_by(StepRow.number))
        return session.get_one(JobRow, job_id), list(steps)


def _dataset(db: Database, job: JobRow) -> Dataset:
    return Dataset.load(blobs.reader(db, str(job.data_blob_id)))


def _parent(db: Database, job: JobRow) -> tuple[str, Model]:
    with db.session() as session:
        row = base_model(session, job)
    return row.id, load(blobs.reader(db, row.blob_id))


def _result(db: Database, step: StepRow) -> bytes:
    return blobs.reader(db, str(step.blob_id)).read()


def _store(db: Database, result: bytes) -> dict[str, Any]:
    return {"blob_id": blobs.write(db, io.BytesIO(result))}


def _store_model(db: Database, model: Model) -> dict[str, Any]:
    with tempfile.SpooledTemporaryFile(_SPOOL_BYTES) as file:
        model.save(file)
        return {"blob_id": blobs.write(db, file), "info": model.info.model_dump(mode="json")}
