"""Moving an alias, keeping a record of each move, and going back. The caller commits."""

import secrets
from datetime import datetime

from sqlalchemy import Index, Select, func, select
from sqlalchemy.orm import Mapped, Session, mapped_column

from jointfit_app.http.errors import ApiError, not_found
from jointfit_app.models.store import lock_name, resolve
from jointfit_app.models.tables import AliasRow, ModelRow
from jointfit_app.storage.db import Base, now


class AliasMoveRow(Base):
    """Outlives its alias, and the versions that it names."""

    __tablename__ = "alias_moves"
    __table_args__ = (Index(None, "name", "alias"),)

    #: The ids of one alias's moves sort in their order, whatever the APIs' clocks say.
    id: Mapped[str] = mapped_column(primary_key=True)
    name: Mapped[str]
    alias: Mapped[str]
    action: Mapped[str]
    version: Mapped[int | None]
    model_id: Mapped[str | None]
    previous_version: Mapped[int | None]
    moved_at: Mapped[datetime]
    key_name: Mapped[str | None]
    undone: Mapped[bool]


def moves(name: str, alias: str) -> Select[AliasMoveRow]:
    return select(AliasMoveRow).filter_by(name=name, alias=alias)


def point(session: Session, name: str, alias: str, version: int, key_name: str | None) -> ModelRow:
    """Make or move an alias. Pointing it where it already points is no move."""
    lock_name(session, name)
    model, current = resolve(session, f"{name}@{version}"), session.get(AliasRow, (name, alias))
    if current is None or current.model_id != model.id:
        _move(session, name, alias, model, key_name, "set")
    return model


def remove(session: Session, name: str, alias: str, key_name: str | None) -> None:
    lock_name(session, name)
    if session.get(AliasRow, (name, alias)) is None:
        raise not_found("alias", f"{name}@{alias}")
    _move(session, name, alias, None, key_name, "delete")


def undo(session: Session, name: str, alias: str, key_name: str | None) -> AliasMoveRow:
    """Take back the latest move that still stands, so that each undo goes one further back."""
    lock_name(session, name)
    standing = moves(name, alias).where(AliasMoveRow.action != "undo", ~AliasMoveRow.undone)
    last = session.scalar(standing.order_by(AliasMoveRow.id.desc()).limit(1))
    if last is None or last.previous_version is None:
        resolve(session, f"{name}@{alias}")
        raise ApiError(409, "nothing_to_undo", f"{name}@{alias} has no earlier version on record.")
    model = session.scalar(select(ModelRow).filter_by(name=name, version=last.previous_version))
    if model is None:
        raise ApiError(
            409,
            "version_deleted",
            f"{name}@{alias} pointed at version {last.previous_version} before, which has been "
            "deleted. Set the alias to another version.",
        )
    last.undone = True
    return _move(session, name, alias, model, key_name, "undo")


def _move(
    session: Session,
    name: str,
    alias: str,
    model: ModelRow | None,
    key_name: str | None,
    action: str,
) -> AliasMoveRow:
    current = session.get(AliasRow, (name, alias))
    number = session.scalar(select(func.count()).select_from(moves(name, alias).subquery()))
    move = AliasMoveRow(
        id=f"{number:010d}{secrets.token_hex(8)}",
        name=name,
        alias=alias,
        action=action,
        version=model.version if model else None,
        model_id=model.id if model else None,
        previous_version=current.model.version if current else None,
        moved_at=now(session),
        key_name=key_name,
        undone=False,
    )
    session.add(move)
    if model is None:
        session.delete(current)
    else:
        session.merge(AliasRow(name=name, alias=alias, model_id=model.id))
    return move
