"""The parts of the OpenAPI document that FastAPI cannot work out from signatures."""

from typing import Any

from fastapi import FastAPI
from pydantic import BaseModel

from jointfit_app.access.policy import needs_key
from jointfit_app.http.errors import Problem, problems

_REF = "#/components/schemas/{model}"
_CARRIED = "x-schemas"


def request_body(forms: dict[str, type[BaseModel]]) -> dict[str, Any]:
    """`openapi_extra` for a route that reads its own body: a schema for each media type."""
    schemas: dict[str, Any] = {}
    content = {}
    for media_type, model in forms.items():
        schema = model.model_json_schema(ref_template=_REF)
        schemas |= schema.pop("$defs", {}) | {model.__name__: schema}
        content[media_type] = {"schema": {"$ref": _REF.format(model=model.__name__)}}
    return {"requestBody": {"required": True, "content": content}, _CARRIED: schemas}


def describe_fully(app: FastAPI) -> None:
    """Add to every operation the key that it needs and the problems that any request can meet."""
    generate = app.openapi

    def complete() -> dict[str, Any]:
        document = generate()
        components = document["components"]
        if "securitySchemes" in components:
            return document
        schemas = components["schemas"]
        for path, operations in document["paths"].items():
            for method, operation in operations.items():
                for name, schema in operation.pop(_CARRIED, {}).items():
                    schemas.setdefault(name, schema)
                _complete_operation(method.upper(), path, operation)
        schemas.pop("HTTPValidationError", None)
        schemas.pop("ValidationError", None)
        schemas["Problem"] = Problem.model_json_schema()
        components["securitySchemes"] = {
            "key": {
                "type": "http",
                "scheme": "bearer",
                "description": "Needed once a key has been made, by `jointfit keys create`.",
            }
        }
        return document

    app.openapi = complete  # type: ignore[method-assign]


def _complete_operation(method: str, path: str, operation: dict[str, Any]) -> None:
    statuses = [403, 503]
    if needs_key(method, path):
        operation["security"] = [{"key": []}, {}]
        statuses.append(401)
    if "parameters" in operation or "requestBody" in operation:
        statuses.append(422)
    if "{" in path:
        statuses.append(404)
    if "requestBody" in operation:
        statuses += [400, 408, 413]
    responses = operation["responses"] | {str(s): text for s, text in problems(*statuses).items()}
    operation["responses"] = dict(sorted(responses.items()))
