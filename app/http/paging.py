"""Lists, a page at a time."""

from dataclasses import dataclass
from typing import Annotated, Any, Generic, TypeVar

from fastapi import Depends, Query
from pydantic import BaseModel, Field
from sqlalchemy import Select
from sqlalchemy.orm import InstrumentedAttribute, Session

T = TypeVar("T")


class Page(BaseModel, Generic[T]):
    items: list[T]
    next: str | None = Field(description="Pass as `after` for the next page; null on the last.")


@dataclass(frozen=True)
class Paging:
    limit: Annotated[int, Query(ge=1, le=1000, description="The most items on a page.")] = 100
    after: Annotated[
        str | None, Query(pattern=r"^[\w.-]{1,128}$", description="The last page's `next`.")
    ] = None


PagingDep = Annotated[Paging, Depends()]


def paginate(
    session: Session, query: Select[Any], key: InstrumentedAttribute[str], paging: Paging
) -> tuple[list[Any], str | None]:
    """One page of rows by falling `key`, and the next cursor.

    The cursor is a key, not an offset, so rows added or deleted meanwhile shift nothing.
    """
    if paging.after is not None:
        query = query.where(key < paging.after)
    rows = list(session.scalars(query.order_by(key.desc()).limit(paging.limit + 1)))
    if len(rows) <= paging.limit:
        return rows, None
    return rows[:-1], getattr(rows[-2], key.key)
