"""The routes of aliases: `name@production` points at one version, and can be moved."""

from datetime import datetime
from typing import Annotated, Literal

from fastapi import APIRouter, Path
from pydantic import AfterValidator, BaseModel, ConfigDict, Field
from sqlalchemy import select
from starlette.concurrency import run_in_threadpool

from jointfit.validation import Checked
from jointfit_app.http import caller
from jointfit_app.http.errors import problems
from jointfit_app.http.idempotency import IdempotencyDep, create_once, earlier
from jointfit_app.http.paging import Page, PagingDep, paginate
from jointfit_app.models import alias_history, store
from jointfit_app.models.alias_history import AliasMoveRow
from jointfit_app.models.names import ALIAS_PATTERN, ModelName, checked_alias
from jointfit_app.models.tables import AliasRow
from jointfit_app.service import ServiceDep

router = APIRouter(prefix="/v1/models/{name}/aliases", tags=["models"])

Name = Annotated[ModelName, Path(description="A model's name.", examples=["rent"])]
AliasName = Annotated[
    str,
    Path(
        description="It starts with a letter.",
        examples=["production"],
        json_schema_extra={"pattern": ALIAS_PATTERN},
    ),
    AfterValidator(checked_alias),
]


class AliasTarget(Checked):
    model_config = ConfigDict(json_schema_extra={"examples": [{"version": 1}]})

    version: int = Field(ge=1, strict=True)


class Alias(BaseModel):
    name: str
    alias: str
    version: int
    model_id: str


class AliasMove(BaseModel):
    model_config = ConfigDict(from_attributes=True)

    action: Literal["set", "delete", "undo"]
    version: int | None = Field(description="Where it pointed afterwards; null once deleted.")
    model_id: str | None
    previous_version: int | None = Field(description="Null where the alias did not exist.")
    moved_at: datetime
    key_name: str | None = Field(description="Of the API key that moved it; null without one.")
    undone: bool = Field(description="Whether a later `undo` took this move back.")


@router.put("/{alias}")
async def set_alias(name: Name, alias: AliasName, body: AliasTarget, service: ServiceDep) -> Alias:
    """Point an alias at a version. No request fails, and all follow it within a second."""

    key_name = caller.grant().key_name

    def point() -> str:
        with service.db.transaction() as session:
            return alias_history.point(session, name, alias, body.version, key_name).id

    model_id = await run_in_threadpool(point)
    service.models.references_changed()
    return Alias(name=name, alias=alias, version=body.version, model_id=model_id)


@router.get("")
def list_aliases(name: Name, service: ServiceDep, paging: PagingDep) -> Page[Alias]:
    """A name's aliases, and the version that each points at."""
    with service.db.session() as session:
        store.resolve(session, name)
        query = select(AliasRow).where(AliasRow.name == name)
        rows, after = paginate(session, query, AliasRow.alias, paging)
    items = [Alias(**vars(row), version=row.model.version) for row in rows]
    return Page(items=items, next=after)


@router.get("/{alias}/history")
def get_alias_history(
    name: Name, alias: AliasName, service: ServiceDep, paging: PagingDep
) -> Page[AliasMove]:
    """Each move of an alias, newest first, with its time and the name of the key that made it."""
    with service.db.session() as session:
        rows, after = paginate(session, alias_history.moves(name, alias), AliasMoveRow.id, paging)
        if not rows and paging.after is None:
            store.resolve(session, f"{name}@{alias}")
    return Page(items=[AliasMove.model_validate(row) for row in rows], next=after)


@router.post("/{alias}/undo", responses=problems(409))
async def undo_alias(
    name: Name, alias: AliasName, service: ServiceDep, idempotency: IdempotencyDep
) -> Alias:
    """Point an alias where it pointed before its last move. Each call goes one further back."""
    claim, key_name = idempotency.claim(""), caller.grant().key_name

    def undo() -> Alias:
        with service.db.session() as session:
            store.lock_name(session, name)
            move_id = earlier(session, claim) or create_once(
                session, claim, alias_history.undo(session, name, alias, key_name).id
            )
            return Alias.model_validate(session.get(AliasMoveRow, move_id), from_attributes=True)

    moved = await run_in_threadpool(undo)
    service.models.references_changed()
    return moved


@router.delete("/{alias}", status_code=204)
async def delete_alias(name: Name, alias: AliasName, service: ServiceDep) -> None:
    """Delete an alias. The version that it pointed at stays."""

    def remove() -> None:
        with service.db.transaction() as session:
            alias_history.remove(session, name, alias, caller.grant().key_name)

    await run_in_threadpool(remove)
    service.models.references_changed()
