"""A form's text fields as a pydantic model."""

from contextlib import suppress
from functools import cache
from typing import Any, TypeVar

import orjson
from pydantic import BaseModel, ValidationError

from jointfit.errors import InputError
from jointfit_app.http.errors import invalid

M = TypeVar("M", bound=BaseModel)


def validated(model: type[M], value: Any) -> M:
    try:
        return model.model_validate(value)
    except ValidationError as error:
        raise invalid(error) from None


def from_form(model: type[M], fields: dict[str, list[str]]) -> M:
    """A list is a repeated field, anything else that is not text is JSON, and blank is absent."""
    values: dict[str, Any] = {}
    for name, texts in fields.items():
        if texts == [""] and name in model.model_fields:
            continue
        types = _json_types(model).get(name, {"array"})
        if "array" in types:
            values[name] = texts
            continue
        if len(texts) > 1:
            raise InputError(f"`{name}` takes one value, and the form gives {len(texts)}.")
        values[name] = texts[0]
        if "string" not in types or ("object" in types and texts[0].lstrip().startswith("{")):
            with suppress(orjson.JSONDecodeError):  # Validation then says what was expected.
                values[name] = orjson.loads(texts[0])
    return validated(model, values)


@cache
def _json_types(model: type[BaseModel]) -> dict[str, set[str]]:
    return {
        name: {choice.get("type", "") for choice in schema.get("anyOf", [schema])}
        for name, schema in model.model_json_schema()["properties"].items()
    }
