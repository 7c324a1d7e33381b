"""Where a model's training rows are, for an update to refit and for an evaluation to recognise."""

from collections.abc import Mapping
from itertools import accumulate

from sqlalchemy import select
from sqlalchemy.orm import Session

from jointfit.errors import ConflictError
from jointfit_app.datasets.store import DatasetRow
from jointfit_app.models.tables import ModelRow, SourceRow
from jointfit_app.storage import blobs


def inherit(session: Session, model: ModelRow, parent: ModelRow, blob_id: str | None) -> None:
    """Record that `model` is `parent` with more tasks, whose rows were in this blob."""
    places = [(source.dataset_id, source.blob_id) for source in _sources(session, parent)]
    places.append((model.dataset_id, None if model.dataset_id else blob_id))
    session.add_all(
        SourceRow(model_id=model.id, number=number, dataset_id=dataset_id, blob_id=source)
        for number, (dataset_id, source) in enumerate(places)
    )


def stored_datasets(session: Session, model: ModelRow) -> dict[str, str]:
    """The blob of each of the model's data sets that has not been deleted, by the data set's id."""
    wanted = DatasetRow.id.in_([source.dataset_id for source in _sources(session, model)])
    return dict(session.execute(select(DatasetRow.id, DatasetRow.blob_id).where(wanted)).all())


def source_blobs(session: Session, model: ModelRow, held: Mapping[str, str]) -> list[str]:
    """The blob of each of the model's sources, in order.

    `held` has the blobs of data sets that may have been deleted since.
    """
    known, found = {**held, **stored_datasets(session, model)}, []
    for source in _sources(session, model):
        if (blob_id := source.blob_id or known.get(str(source.dataset_id))) is None:
            gone = f"the data set {source.dataset_id!r} has been deleted"
            raise ConflictError(
                "An update needs the rows that the model was trained on, and "
                f"{gone if source.dataset_id else 'an earlier release did not keep all of them'}. "
                "Upload the earlier rows and the new ones together, and train on those.",
                code="dataset_deleted",
            )
        found.append(blob_id)
    return found


def is_source(session: Session, model: ModelRow, dataset_id: str) -> bool:
    return any(source.dataset_id == dataset_id for source in _sources(session, model))


def small_blobs(session: Session, model: ModelRow, most_bytes: int) -> list[str]:
    """Those of the model's sources that are still stored, smallest first, up to a total size."""
    in_bodies = [source.blob_id for source in _sources(session, model) if source.blob_id]
    sizes = blobs.sizes(session, [*stored_datasets(session, model).values(), *in_bodies])
    ordered = sorted(sizes, key=sizes.__getitem__)
    totals = accumulate(sizes[blob_id] for blob_id in ordered)
    return [blob_id for blob_id, total in zip(ordered, totals, strict=True) if total <= most_bytes]


def _sources(session: Session, model: ModelRow) -> list[SourceRow]:
    query = select(SourceRow).filter_by(model_id=model.id).order_by(SourceRow.number)
    return list(session.scalars(query)) or [SourceRow(dataset_id=model.dataset_id)]
