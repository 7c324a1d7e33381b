"""`Idempotency-Key`: a repeated POST creates nothing more.

The key's row is committed in the same transaction as what the request creates, so its primary key
settles a race between repeats, and a request that failed leaves the key free.
"""

import hashlib
from dataclasses import dataclass
from typing import Annotated

from fastapi import Depends, Header, Request
from sqlalchemy import delete
from sqlalchemy.exc import IntegrityError
from sqlalchemy.orm import Mapped, Session, mapped_column

from jointfit_app.http.errors import ApiError
from jointfit_app.storage.db import Base, Database


class IdempotencyRow(Base):
    __tablename__ = "idempotency_keys"

    key_hash: Mapped[str] = mapped_column(primary_key=True)
    body_hash: Mapped[str]
    resource_id: Mapped[str] = mapped_column(index=True)


@dataclass(frozen=True)
class Claim:
    key_hash: str
    body_hash: str


@dataclass(frozen=True)
class Idempotency:
    """A request's key, which holds for its path."""

    path: str
    key: str | None

    def claim(self, body: str) -> Claim | None:
        """`body` is any text that is equal for equal requests."""
        if self.key is None:
            return None
        return Claim(_hash(f"{self.path} {self.key}"), _hash(body))


async def _idempotency(
    request: Request,
    idempotency_key: Annotated[
        str | None,
        Header(
            alias="Idempotency-Key",
            min_length=1,
            max_length=255,
            description="A repeat with this key and the same body gets what the first created.",
        ),
    ] = None,
) -> Idempotency:
    return Idempotency(request.scope["path"], idempotency_key)


IdempotencyDep = Annotated[Idempotency, Depends(_idempotency)]


def earlier(session: Session, claim: Claim | None) -> str | None:
    """The id of what this request has already created, if it is a repeat."""
    if claim is None or (row := session.get(IdempotencyRow, claim.key_hash)) is None:
        return None
    if row.body_hash != claim.body_hash:
        raise ApiError(
            422,
            "idempotency_key_reused",
            "This Idempotency-Key was used with another body. Use a new key for a new request.",
        )
    return row.resource_id


def repeated(db: Database, claim: Claim | None) -> str | None:
    """`earlier`, before any work is done: what the first request used may be gone by now."""
    with db.session() as session:
        return earlier(session, claim)


def create_once(session: Session, claim: Claim | None, resource_id: str) -> str:
    """Commit the session and return `resource_id`, or roll back and return the first request's."""
    if claim is not None:
        session.add(
            IdempotencyRow(
                key_hash=claim.key_hash, body_hash=claim.body_hash, resource_id=resource_id
            )
        )
    try:
        session.commit()
    except IntegrityError:
        session.rollback()
        if (first := earlier(session, claim)) is None:
            raise
        return first
    return resource_id


def forget(session: Session, *resource_ids: str) -> None:
    """Free the keys of things that are being deleted."""
    session.execute(delete(IdempotencyRow).where(IdempotencyRow.resource_id.in_(resource_ids)))


def _hash(text: str) -> str:
    return hashlib.sha256(text.encode(errors="backslashreplace")).hexdigest()
