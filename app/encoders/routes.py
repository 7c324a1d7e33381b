"""The routes under /v1/encoders. None adds one: no request makes the service download."""

from datetime import datetime

from fastapi import APIRouter
from sqlalchemy import select

from jointfit.api_types import TextEncoderInfo
from jointfit_app.encoders import store
from jointfit_app.encoders.tables import EncoderRow
from jointfit_app.http.errors import problems
from jointfit_app.http.paging import Page, PagingDep, paginate
from jointfit_app.service import ServiceDep

router = APIRouter(prefix="/v1/encoders", tags=["encoders"])


class EncoderItem(TextEncoderInfo):
    created_at: datetime


@router.get("")
def list_encoders(service: ServiceDep, paging: PagingDep) -> Page[EncoderItem]:
    """The text and image encoders that `jointfit encoders add` has stored."""
    with service.db.session() as session:
        rows, after = paginate(session, select(EncoderRow), EncoderRow.name, paging)
    items = [EncoderItem(**dict(store.info(row)), created_at=row.created_at) for row in rows]
    return Page(items=items, next=after)


@router.delete("/{name}", status_code=204, responses=problems(409))
def delete_encoder(name: str, service: ServiceDep) -> None:
    """Delete an encoder. 409 while a model or an unfinished job uses it."""
    store.remove(service.db, name)
