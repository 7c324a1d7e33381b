"""The work of one step. This runs in a child process, which reads and writes only blobs."""

import io
import tempfile
import time
from collections.abc import Callable
from functools import cache, lru_cache, partial
from typing import IO, Any, TypeVar

from sqlalchemy import select

from jointfit.api_types import TrainSpec
from jointfit.data.dataset import Dataset
from jointfit.embedding.text_encoder import EncoderStore, TextEncoder
from jointfit.errors import FormatError
from jointfit.io.options import Limits
from jointfit.model.model import Model, load
from jointfit.training.job import Plan, Training
from jointfit.training.multi_target import MultiTargetTraining, training_for
from jointfit.training.multi_target_changes import add_tasks, update
from jointfit.types import within
from jointfit_app.batches import answering, results
from jointfit_app.batches.schemas import BatchOptions
from jointfit_app.child.file_work import dataset_fields
from jointfit_app.child.progress import report_progress
from jointfit_app.encoders import store as encoders
from jointfit_app.jobs.additions import base_model, source_blobs
from jointfit_app.jobs.tables import JobRow, StepRow
from jointfit_app.models.tables import ModelRow
from jointfit_app.storage import blobs
from jointfit_app.storage.db import Database
from jointfit_worker.backoff import retry_storage

T = TypeVar("T")

_PATIENCE_SECONDS = 300
_SPOOL_BYTES = 64 * 2**20

_database = cache(Database)
#: The search that this child last worked on, whose encoded data its next step can reuse.
_trainings: dict[str, Training | MultiTargetTraining] = {}


def run(
    database_url: str, database_timeout: float, job_id: str, number: int, memory_limit: int
) -> dict[str, Any]:
    """Store the step's result, and return its `blob_id` with what the job is to record.

    The answer is empty if the job must start again.
    """
    db = _database(database_url, database_timeout)
    job, steps = _wait_for(_rows, db, job_id)
    if job.kind != "train":
        _trainings.clear()
        return _answer_part(db, job, number) if job.kind == "batch" else _add(db, job)
    _batch_model.cache_clear()

    plans = [step for step in steps if step.kind != "trial" and step.status == "done"]
    try:
        plan = _plan(db, str(plans[-1].blob_id)) if plans else None
    except FormatError:
        return {}
    if job_id not in _trainings:
        _trainings.clear()
        first = plans[0].blob_id if plans else None
        _trainings[job_id] = _training(db, job, memory_limit, first)
    training, trials = _trainings[job_id], [step for step in steps if step.kind == "trial"]

    embedding = training.corpus.share

    if plan is None:
        training.corpus.embed(within(report_progress, 0, embedding))
        if not (plan := training.plan()).small:
            stored = _wait_for(_store, db, plan.dump() + b"\n" + training.corpus.dump())
            return stored | {"n_trials": plan.n_trials, "share": embedding}
        outcome: Plan | Model = training.run(report_progress)
    elif number in (numbers := [step.number for step in trials]):
        share = (1 - embedding) * plan.shares[index := numbers.index(number)]
        result = training.run_trial(plan, index, lambda done: report_progress(share * done))
        return _wait_for(_store, db, result) | {"share": share}
    else:
        rest = (1 - embedding) * (1 - sum(plan.shares))
        results = _wait_for(blobs.read_all, db, [step.blob_id for step in trials])
        outcome = training.advance(plan, results, lambda done: report_progress(rest * done))
    if isinstance(outcome, Plan):
        # The trials that have run may turn out a larger part of the job than was thought.
        gained = (1 - embedding) * (sum(outcome.shares[: len(trials)]) - sum(plan.shares))
        more = {"n_trials": outcome.n_trials - len(trials), "share": gained}
        return _wait_for(_store, db, outcome.dump()) | more
    _trainings.clear()
    return _wait_for(_store_model, db, outcome)


def _add(db: Database, job: JobRow) -> dict[str, Any]:
    """Add tasks to the job's model, or update it."""
    row, parent = _wait_for(_parent, db, job)
    dataset, outcome = _wait_for(_dataset, db, job.data_blob_id), dict[str, Any](parent_id=row.id)
    if job.kind == "add_tasks":
        model = add_tasks(parent, dataset, job.spec["replace"], report_progress)
    else:
        blob_ids = _wait_for(_source_blobs, db, job, row)
        sources = [_wait_for(_dataset, db, blob_id) for blob_id in blob_ids]
        model, merged = update(parent, sources, dataset, report_progress)
        stored = _wait_for(_store_saved, db, merged.save, blob_ids[0])
        outcome["merged"] = dataset_fields(merged) | stored
    return _wait_for(_store_model, db, model) | outcome


def _answer_part(db: Database, job: JobRow, number: int) -> dict[str, Any]:
    model, spec = _wait_for(_batch_model, db, job.spec["model_blob_id"]), job.spec
    batch = answering.Batch(model, BatchOptions(**spec["options"]), Limits(**spec["limits"]))
    table = _wait_for(lambda: batch.answer_part(blobs.reader(db, str(job.data_blob_id)), number))
    stored = _wait_for(_store_saved, db, partial(results.save, table))
    return stored | results.described(table) | {"warnings": batch.warnings}


@lru_cache(maxsize=1)
def _batch_model(db: Database, blob_id: str) -> Model:
    return load(blobs.reader(db, blob_id), _encoder_files(db))


def _wait_for(action: Callable[..., T], *arguments: Any) -> T:
    deadline = time.monotonic() + _PATIENCE_SECONDS
    return retry_storage(partial(action, *arguments), lambda: time.monotonic() > deadline)


def _rows(db: Database, job_id: str) -> tuple[JobRow, list[StepRow]]:
    with db.session() as session:
        steps = session.scalars(select(StepRow).filter_by(job_id=job_id).order_by(StepRow.number))
        return session.get_one(JobRow, job_id), list(steps)


def _dataset(db: Database, blob_id: str) -> Dataset:
    return Dataset.load(blobs.reader(db, blob_id))


def _training(
    db: Database, job: JobRow, memory_limit: int, first_plan: str | None
) -> Training | MultiTargetTraining:
    """The first step embeds the texts, and keeps them in its blob, after the line of its plan."""
    fields = dict(job.spec)
    infos = _wait_for(encoders.described, db, fields.pop("encoders", ()))
    stored = [TextEncoder(info, _encoder_files(db)) for info in infos]
    dataset = _wait_for(_dataset, db, job.data_blob_id)
    training = training_for(dataset, TrainSpec(**fields), memory_limit, stored)
    if first_plan and training.corpus.encoders:
        (blob,) = _wait_for(blobs.read_all, db, [first_plan])
        training.corpus.restore(blob.partition(b"\n")[2])
    return training


def _encoder_files(db: Database) -> EncoderStore:
    return partial(_wait_for, encoders.files_in(db))


def _parent(db: Database, job: JobRow) -> tuple[ModelRow, Model]:
    with db.session() as session:
        row = base_model(session, job)
    return row, load(blobs.reader(db, row.blob_id), _encoder_files(db))


def _source_blobs(db: Database, job: JobRow, model: ModelRow) -> list[str]:
    with db.session() as session:
        return source_blobs(session, job, model)


@lru_cache(maxsize=1)
def _plan(db: Database, blob_id: str) -> Plan:
    return Plan.parse(_wait_for(lambda: blobs.reader(db, blob_id).readline()))


def _store(db: Database, result: bytes) -> dict[str, Any]:
    return {"blob_id": blobs.write(db, io.BytesIO(result))}


def _store_model(db: Database, model: Model) -> dict[str, Any]:
    stored = _store_saved(db, partial(model.save, text_encoders=False))
    return stored | {"info": model.info.model_dump(mode="json")}


def _store_saved(
    db: Database, save: Callable[[IO[bytes]], None], like: str | None = None
) -> dict[str, Any]:
    """`like` is a blob that already holds most of the same bytes."""
    with tempfile.SpooledTemporaryFile(_SPOOL_BYTES) as file:
        save(file)
        return {"blob_id": blobs.write_like(db, file, like) if like else blobs.write(db, file)}
