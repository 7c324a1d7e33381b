"""Where a model's training rows are, so that an update can fit it to them again."""

from collections.abc import Mapping

from sqlalchemy import select
from sqlalchemy.orm import Session

from jointfit.errors import ConflictError
from jointfit_app.datasets.store import DatasetRow
from jointfit_app.models.tables import ModelRow, SourceRow


def inherit(session: Session, model: ModelRow, parent: ModelRow, blob_id: str | None) -> None:
    """Record that `model` is `parent` with more tasks, whose rows were in this blob."""
    places = [(source.dataset_id, source.blob_id) for source in _sources(session, parent)]
    places.append((model.dataset_id, None if model.dataset_id else blob_id))
    session.add_all(
        SourceRow(model_id=model.id, number=number, dataset_id=dataset_id, blob_id=own)
        for number, (dataset_id, own) in enumerate(places)
    )


def source_blobs(
    session: Session, model: ModelRow, held: Mapping[str, str]
) -> list[tuple[str | None, str]]:
    """The data set and the blob of each of the model's sources, in order.

    `held` has the blobs of data sets that may have been deleted since.
    """
    sources = _sources(session, model)
    wanted = DatasetRow.id.in_([source.dataset_id for source in sources])
    stored = session.execute(select(DatasetRow.id, DatasetRow.blob_id).where(wanted))
    blobs, found = {**held, **{row.id: row.blob_id for row in stored}}, []
    for source in sources:
        if (blob_id := source.blob_id or blobs.get(str(source.dataset_id))) is None:
            gone = f"the data set {source.dataset_id!r} has been deleted"
            raise ConflictError(
                "An update needs the rows that the model was trained on, and "
                f"{gone if source.dataset_id else 'an earlier release did not keep all of them'}. "
                "Upload the earlier rows and the new ones together, and train on those.",
                code="dataset_deleted",
            )
        found.append((source.dataset_id, blob_id))
    return found


def _sources(session: Session, model: ModelRow) -> list[SourceRow]:
    query = select(SourceRow).filter_by(model_id=model.id).order_by(SourceRow.number)
    return list(session.scalars(query)) or [SourceRow(dataset_id=model.dataset_id)]
