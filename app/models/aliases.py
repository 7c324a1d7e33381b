"""The routes of aliases: `name@production` points at one version, and can be moved."""

from typing import Annotated

from fastapi import APIRouter, Path
from pydantic import AfterValidator, BaseModel, ConfigDict, Field
from sqlalchemy import select
from starlette.concurrency import run_in_threadpool

from jointfit.validation import Checked
from jointfit_app.http.paging import Page, PagingDep, paginate
from jointfit_app.models import store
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


@router.put("/{alias}")
async def set_alias(name: Name, alias: AliasName, body: AliasTarget, service: ServiceDep) -> Alias:
    """Point an alias at a version. No request fails, and all follow it within a second."""

    def point() -> str:
        with service.db.transaction() as session:
            return store.set_alias(session, name, alias, body.version).id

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


@router.delete("/{alias}", status_code=204)
async def delete_alias(name: Name, alias: AliasName, service: ServiceDep) -> None:
    """Delete an alias. The version that it pointed at stays."""

    def remove() -> None:
        with service.db.transaction() as session:
            store.remove_alias(session, name, alias)

    await run_in_threadpool(remove)
    service.models.references_changed()
