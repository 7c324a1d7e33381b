"""The base of every pydantic model that checks what a user sent."""

from typing import Any

from pydantic import BaseModel, ConfigDict, GetCoreSchemaHandler, model_validator
from pydantic_core import CoreSchema

_MOST_FIELDS = 100
_COLLECTIONS = ("list", "tuple", "set", "frozenset", "dict")


def _stop_at_first_fault(schema: Any) -> None:
    """In each collection within this part of a core schema."""
    if isinstance(schema, dict):
        if schema.get("type") in _COLLECTIONS:
            schema["fail_fast"] = True
        schema = [part for key, part in schema.items() if key not in ("default", "metadata")]
    for part in schema if isinstance(schema, list | tuple) else ():
        _stop_at_first_fault(part)


class Checked(BaseModel):
    """Refuses unknown fields, and finds few faults however large the input.

    pydantic would list every fault at about a kilobyte each, so that a megabyte of wrong items
    took a gigabyte to refuse.
    """

    model_config = ConfigDict(extra="forbid")

    @model_validator(mode="before")
    @classmethod
    def _few_fields(cls, given: Any) -> Any:
        if isinstance(given, dict) and len(given) > _MOST_FIELDS:
            unknown = next(name for name in given if name not in cls.model_fields)
            raise ValueError(f"it has {len(given):,} fields, and `{unknown!s:.60}` is not known")
        return given

    @classmethod
    def __get_pydantic_core_schema__(
        cls, source: type[BaseModel], handler: GetCoreSchemaHandler, /
    ) -> CoreSchema:
        _stop_at_first_fault(schema := handler(source))
        return schema
