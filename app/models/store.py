"""Models in the database, and the references that name them.

Every change to one name's versions and aliases holds that name's lock.
"""

import re
from collections import defaultdict
from collections.abc import Sequence

from sqlalchemy import delete, select
from sqlalchemy.orm import Session
from sqlalchemy.orm.exc import ObjectDeletedError

from jointfit.api_types import ModelInfo
from jointfit_app.encoders.tables import EncoderUse
from jointfit_app.http.errors import ApiError, not_found
from jointfit_app.models.tables import AliasRow, ModelRow, NameRow, SourceRow
from jointfit_app.storage import blobs
from jointfit_app.storage.db import Database, lock, now
from jointfit_app.storage.ids import new_id


def resolve(session: Session, ref: str) -> ModelRow:
    """The model that `ref` stands for: an id, `name`, `name@3` or `name@alias`."""
    name, at, label = ref.partition("@")
    query = select(ModelRow).where(ModelRow.name == name)
    if not at:
        if row := session.get(ModelRow, ref):
            return row
        query = query.order_by(ModelRow.version.desc()).limit(1)
    elif re.fullmatch("[0-9]{1,9}", label):
        query = query.where(ModelRow.version == int(label))
    else:
        query = query.join(AliasRow, AliasRow.model_id == ModelRow.id).where(
            AliasRow.alias == label
        )
    if row := session.scalar(query):
        return row
    if at and session.scalar(select(ModelRow.id).where(ModelRow.name == name).limit(1)):
        kind = "version" if label.isdigit() else "alias"
        raise ApiError(404, "not_found", f"The model {name!r} has no {kind} {label!r}.")
    raise not_found("model named" if at else "model", name)


def info(row: ModelRow) -> ModelInfo:
    """Call it while the row's session is open."""
    try:
        return ModelInfo.model_validate_json(row.info)
    except ObjectDeletedError:
        raise not_found("model", row.id) from None


def insert_model(
    session: Session,
    *,
    job_id: str,
    dataset_id: str | None,
    name: str | None,
    blob_id: str,
    info: ModelInfo,
    parent: ModelRow | None = None,
) -> ModelRow:
    """Add a model, as the next version of `name` if it has one. The caller commits."""
    version = None
    if name is not None:
        lock_name(session, name)
        counter = session.get(NameRow, name) or NameRow(name=name, last_version=0)
        version = counter.last_version = counter.last_version + 1
        session.add(counter)
    row = ModelRow(
        id=new_id(),
        name=name,
        version=version,
        job_id=job_id,
        parent_id=parent.id if parent else None,
        parent_version=parent.version if parent else None,
        dataset_id=dataset_id,
        blob_id=blob_id,
        created_at=now(session),
        info=info.model_dump_json(),
        method=info.method,
        problem=info.problem,
        n_tasks=len(info.tasks),
    )
    session.add(row)
    session.flush()
    used = (*info.text_encoders, *info.image_encoders)
    session.add_all(EncoderUse(model_id=row.id, encoder_name=encoder) for encoder in used)
    return row


def remove(db: Database, ref: str) -> str:
    """Delete one model, unless an alias points at it, and return its id."""
    with db.transaction() as session:
        row = resolve(session, ref)
        if row.name is not None:
            lock_name(session, row.name)
        if aliases := aliases_of(session, [row])[row.id]:
            raise ApiError(
                409,
                "model_has_alias",
                f"{row.name}@{row.version} is in use as {', '.join(aliases)}. "
                "Move or delete the alias first.",
            )
        rows = session.scalars(select(SourceRow.blob_id).filter_by(model_id=row.id)).all()
        session.execute(delete(ModelRow).where(ModelRow.id == row.id))
    blobs.discard(db, row.blob_id, *rows)
    return row.id


def aliases_of(session: Session, rows: Sequence[ModelRow]) -> defaultdict[str, list[str]]:
    """The aliases of each model, by its id."""
    query = select(AliasRow).where(AliasRow.model_id.in_([row.id for row in rows]))
    found = defaultdict(list)
    for alias in session.scalars(query.order_by(AliasRow.alias)):
        found[alias.model_id].append(alias.alias)
    return found


def lock_name(session: Session, name: str) -> None:
    lock(session, f"model {name}")
