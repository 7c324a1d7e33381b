"""API keys in the database. Only a hash of each is kept."""

import hashlib
import secrets
from collections.abc import Sequence
from dataclasses import dataclass
from datetime import UTC, datetime

from sqlalchemy import JSON, false, select
from sqlalchemy.orm import Mapped, Session, mapped_column

from jointfit.errors import InputError
from jointfit_app.access.grants import Grant
from jointfit_app.storage.db import Base

_LONGEST_NAME = 128


class KeyRow(Base):
    """Rows are never deleted: that one exists, revoked or not, is what locks the service."""

    __tablename__ = "api_keys"

    id: Mapped[str] = mapped_column(primary_key=True)
    name: Mapped[str]
    secret_hash: Mapped[str] = mapped_column(unique=True)
    predict_only: Mapped[bool]
    created_at: Mapped[datetime]
    revoked_at: Mapped[datetime | None]
    metrics_only: Mapped[bool] = mapped_column(server_default=false())
    models: Mapped[list[str] | None] = mapped_column(JSON(none_as_null=True))
    tasks: Mapped[list[str] | None] = mapped_column(JSON(none_as_null=True))

    @property
    def grant(self) -> Grant:
        return Grant(
            "metrics-only"
            if self.metrics_only
            else "predict-only"
            if self.predict_only
            else "full",
            self.name,
            None if self.models is None else frozenset(self.models),
            None if self.tasks is None else frozenset(self.tasks),
        )


@dataclass(frozen=True)
class Keyring:
    """Whether keys are required, and what each good key allows, by its hash."""

    locked: bool
    grants: dict[str, Grant]


def secret_hash(secret: bytes) -> str:
    """A key holds 256 random bits, so it needs neither salt nor a slow hash."""
    return hashlib.sha256(secret).hexdigest()


def create(
    session: Session,
    name: str,
    *,
    predict_only: bool = False,
    metrics_only: bool = False,
    models: Sequence[str] = (),
    tasks: Sequence[str] = (),
) -> tuple[KeyRow, str]:
    """Add a key, and return it with its secret, which cannot be recovered later.

    With `models` or `tasks` it is a predict-only key for those alone.
    """
    predict_only = predict_only or bool(models or tasks)
    if predict_only and metrics_only:
        raise InputError("A key is for predictions or for metrics. Make one of each.")
    if not (name.strip() and name.isprintable() and len(name) <= _LONGEST_NAME):
        raise InputError(f"A key's name is 1 to {_LONGEST_NAME} printable characters.")
    key_id = secrets.token_hex(4)
    secret = f"jf_{key_id}_{secrets.token_hex(32)}"
    row = KeyRow(
        id=key_id,
        name=name,
        secret_hash=secret_hash(secret.encode()),
        predict_only=predict_only,
        metrics_only=metrics_only,
        models=list(models) or None,
        tasks=list(tasks) or None,
        created_at=datetime.now(UTC),
    )
    session.add(row)
    return row, secret


def every_key(session: Session) -> list[KeyRow]:
    return list(session.scalars(select(KeyRow).order_by(KeyRow.created_at)))


def revoke(session: Session, ref: str) -> KeyRow:
    """Revoke the key with this id, or the one good key with this name."""
    keys = every_key(session)
    found = [key for key in keys if key.id == ref] or [
        key for key in keys if key.name == ref and key.revoked_at is None
    ]
    # `ref` is not repeated here: it may be the secret itself, pasted by mistake.
    if not found:
        raise InputError("No key has that id or name. See: jointfit keys list")
    if len(found) > 1:
        ids = ", ".join(key.id for key in found)
        raise InputError(f"Several keys have that name. Give one of their ids: {ids}.")
    found[0].revoked_at = found[0].revoked_at or datetime.now(UTC)
    return found[0]


def keyring(session: Session) -> Keyring:
    keys = every_key(session)
    return Keyring(
        bool(keys), {key.secret_hash: key.grant for key in keys if key.revoked_at is None}
    )
