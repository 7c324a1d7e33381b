"""Which model an addition, of tasks or by an update of rows, builds on, and when its turn comes."""

from sqlalchemy import ColumnElement, exists, or_, select
from sqlalchemy.orm import Session, aliased

from jointfit.errors import ConflictError
from jointfit_app.jobs.tables import UNFINISHED, JobRow
from jointfit_app.models.tables import ModelRow


def has_turn() -> ColumnElement[bool]:
    """For a query over jobs: no earlier addition to the same name holds this one back."""
    earlier = aliased(JobRow)
    return or_(
        JobRow.kind == "train",
        ~exists().where(
            earlier.kind != "train",
            earlier.name == JobRow.name,
            earlier.number < JobRow.number,
            earlier.status.in_(UNFINISHED),
        ),
    )


def base_model(session: Session, job: JobRow) -> ModelRow:
    """The model to extend, so that no earlier addition is lost.

    For a bare name that is its newest version. For an id, a version or an alias it is that model,
    or the newest version that additions have since made from it.
    """
    candidates = select(ModelRow).order_by(ModelRow.version.desc()).limit(1)
    if job.spec["newest"]:
        candidates = candidates.where(ModelRow.name == job.name)
    else:
        candidates = candidates.where(ModelRow.id.in_(_lineage(session, job)))
    if (model := session.scalar(candidates)) is None:
        raise ConflictError(
            "The model was deleted before this job could add to it.", code="model_deleted"
        )
    return model


def _lineage(session: Session, job: JobRow) -> set[str | None]:
    lineage = {job.parent_id}
    if job.name is not None:
        done = select(JobRow.parent_id, JobRow.model_id).where(
            JobRow.name == job.name, JobRow.kind != "train", JobRow.status == "succeeded"
        )
        for parent_id, model_id in session.execute(done.order_by(JobRow.number)):
            if parent_id in lineage:
                lineage.add(model_id)
    return lineage
