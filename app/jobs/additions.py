"""Jobs that add tasks or rows to a model: what they build on, what they hold, and when they run."""

from sqlalchemy import ColumnElement, delete, exists, or_, select
from sqlalchemy.orm import Session, aliased

from jointfit.errors import ConflictError
from jointfit.wording import listed
from jointfit_app.jobs.tables import ADDITIONS, UNFINISHED, HoldRow, JobRow
from jointfit_app.models import sources
from jointfit_app.models.store import lock_name
from jointfit_app.models.tables import ModelRow


def has_turn() -> ColumnElement[bool]:
    """For a query over jobs: no earlier addition to the same name holds this one back."""
    earlier = aliased(JobRow)
    return or_(
        JobRow.kind.not_in(ADDITIONS),
        ~exists().where(
            earlier.kind.in_(ADDITIONS),
            earlier.name == JobRow.name,
            earlier.number < JobRow.number,
            earlier.status.in_(UNFINISHED),
        ),
    )


def base_model(session: Session, job: JobRow) -> ModelRow:
    """The model to add to.

    A bare name means its newest version by now, so that no earlier addition is lost. An id, a
    version or an alias means the very model that it named when the job was accepted.
    """
    named = ModelRow.name == job.name if job.spec["newest"] else ModelRow.id == job.parent_id
    candidates = select(ModelRow).where(named).order_by(ModelRow.version.desc()).limit(1)
    if (model := session.scalar(candidates)) is None:
        raise ConflictError(
            "The model was deleted before this job could add to it.", code="model_deleted"
        )
    return model


def hold_rows(session: Session, job: JobRow) -> None:
    """Keep the data sets of the job's model from being freed. An update needs all of them."""
    if job.name is not None:
        lock_name(session, job.name)
    model = base_model(session, job)
    if job.kind == "update":
        sources.source_blobs(session, model, _held(session, job))
    for dataset_id, blob_id in sources.stored_datasets(session, model).items():
        session.add(HoldRow(job_id=job.id, dataset_id=dataset_id, blob_id=blob_id))


def source_blobs(session: Session, job: JobRow, model: ModelRow) -> list[str]:
    """The blobs of the model's rows, whether their data sets still exist or are only held."""
    return sources.source_blobs(session, model, _held(session, job))


def release_rows(session: Session, job: JobRow) -> list[str]:
    """Drop the holds of a job that has ended, and return their blobs.

    A waiting addition to the same name may build on this job's model, so until the last of those
    has ended every hold stays.
    """
    if job.name is not None:
        lock_name(session, job.name)
    waiting = exists().where(_peers(job), JobRow.kind.in_(ADDITIONS), JobRow.status.in_(UNFINISHED))
    if session.scalar(select(waiting)):
        return []
    held = HoldRow.job_id.in_(select(JobRow.id).where(_peers(job)))
    blob_ids = list(session.scalars(select(HoldRow.blob_id).where(held)))
    session.execute(delete(HoldRow).where(held))
    return blob_ids


def missed_rows(session: Session, job: JobRow, base: ModelRow) -> list[str]:
    """A warning, if versions later than `base` hold rows that the job's model will lack."""
    if base.name is None:
        return []
    query = select(ModelRow, JobRow.dataset_id).outerjoin(JobRow, JobRow.id == ModelRow.job_id)
    later = query.where(ModelRow.name == base.name, ModelRow.version > base.version)
    has_rows, lacking = {base.id, None}, []
    for model, sent_id in session.execute(later.order_by(ModelRow.version)):
        # An update's model has a new data set, and its job names the one that was sent.
        dataset_id = sent_id or model.dataset_id
        is_known = dataset_id is not None and (
            dataset_id == job.dataset_id or sources.is_source(session, base, dataset_id)
        )
        if is_known and model.parent_id in has_rows:
            has_rows.add(model.id)
        else:
            lacking.append(f"{model.name}@{model.version}")
    if not lacking:
        return []
    return [
        f"This version builds on {base.name}@{base.version}, so it lacks the rows that came with "
        f"the later {listed(lacking, 'version')}. Send those rows again if you want them."
    ]


def _held(session: Session, job: JobRow) -> dict[str, str]:
    holds = select(HoldRow.dataset_id, HoldRow.blob_id).join(JobRow).where(_peers(job))
    return dict(session.execute(holds).all())


def _peers(job: JobRow) -> ColumnElement[bool]:
    """For a query over jobs: this one, and the others of its name."""
    return JobRow.id == job.id if job.name is None else JobRow.name == job.name
