"""The base of every pydantic model that checks what a user sent."""

from typing import Any

from pydantic import BaseModel, ConfigDict, GetCoreSchemaHandler, model_validator
from pydantic_core import CoreSchema

#: The range of a method's parameter that is not 0. Solvers multiply several without overflow.
SMALLEST_PARAMETER, LARGEST_PARAMETER = 1e-50, 1e50
_LARGEST_COUNT = 10**9
_MOST_FIELDS = 100
_COLLECTIONS = ("list", "tuple", "set", "frozenset", "dict")


def check_range(value: object, smallest: float = SMALLEST_PARAMETER) -> None:
    """Raise `ValueError` if a number in `value` is too large or too small to compute with."""
    if isinstance(value, dict):
        for part in value.values():
            check_range(part)
    elif isinstance(value, list | tuple):
        # One weight among many, such as a distant edge's, may well be next to nothing.
        for part in value:
            check_range(part, smallest=0)
    elif isinstance(value, int) and value > _LARGEST_COUNT:
        raise ValueError(f"it must be at most {_LARGEST_COUNT:,}")
    elif isinstance(value, float) and value and not smallest <= abs(value) <= LARGEST_PARAMETER:
        raise ValueError(f"{value:g} is outside the range {smallest:g} to {LARGEST_PARAMETER:g}")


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
