"""What the OpenAPI document promises, one fact a line.

`python -m tests.support.openapi` records what has been added. It refuses to forget a promise.
"""

import json
import sys
import tempfile
from functools import cache
from pathlib import Path

from jointfit_app.main import create_app
from jointfit_app.settings import Settings

SNAPSHOT = Path(__file__).parents[1] / "app" / "http" / "openapi_promises.txt"
_REQUIRED = " is required"


@cache
def document():
    with tempfile.TemporaryDirectory() as folder:
        return create_app(Settings(data_dir=folder, database_url=None, broker_url=None)).openapi()


def operations(document):
    for path, by_method in document["paths"].items():
        for method, operation in by_method.items():
            yield method.upper(), path, operation


def promises(document):
    """Operations, parameters and media types; and each schema's fields, types and values."""
    found, waiting = set(), []

    def describe(place, schema, sent):
        if "$ref" in schema:
            waiting.append((name := schema["$ref"].rpartition("/")[2], sent))
            found.add(f"{place}: {name}")
        values = schema.get("enum", [schema["const"]] if "const" in schema else [])
        found.update(f"{place}: {json.dumps(value)}" for value in values)
        found.add(f"{place}: {schema['type']}" if "type" in schema else place)
        for choice in schema.get("anyOf", []):
            describe(place, choice, sent)
        for keyword, mark in (("items", "[]"), ("additionalProperties", "{}")):
            if isinstance(schema.get(keyword), dict):
                describe(place + mark, schema[keyword], sent)
        for name, field in schema.get("properties", {}).items():
            describe(f"{place}.{name}", field, sent)
        if sent:
            found.update(f"{place}.{name}{_REQUIRED}" for name in schema.get("required", []))

    for method, path, operation in operations(document):
        route = f"{method} {path}"
        found.add(f"{route} is {operation['operationId']}")
        for parameter in operation.get("parameters", []):
            place = f"{route} {parameter['in']}.{parameter['name']}"
            describe(place, parameter["schema"], True)
            if parameter["required"]:
                found.add(place + _REQUIRED)
        bodies = {"body": operation.get("requestBody", {})} | operation["responses"]
        for label, body in bodies.items():
            if label == "body" or int(label) < 400:
                for kind, media in body.get("content", {}).items():
                    describe(f"{route} {label} {kind}", media["schema"], label == "body")

    waiting.append(("Problem", False))
    seen = set()
    while waiting:
        if (entry := waiting.pop()) not in seen:
            seen.add(entry)
            describe(entry[0], document["components"]["schemas"][entry[0]], entry[1])
    typed = {line.partition(": ")[0] for line in found if ": " in line}
    return found - typed


def broken_promises(released, now):
    """What was taken away, and what a released request must now hold that it did not have to."""
    owners = {line.rpartition(".")[0] for line in released} | {
        f"{line.partition(' is ')[0]} {where}" for line in released for where in ("query", "header")
    }
    removed = {line for line in released - now if not line.endswith(_REQUIRED)}
    demanded = {
        line
        for line in now - released
        if line.endswith(_REQUIRED) and line.rpartition(".")[0] in owners
    }
    return sorted(removed | demanded)


if __name__ == "__main__":
    current = promises(document())
    recorded = set(SNAPSHOT.read_text().splitlines()) if SNAPSHOT.exists() else set()
    if broken := broken_promises(recorded, current):
        sys.exit("These would break released programs:\n" + "\n".join(broken))
    SNAPSHOT.write_text("\n".join(sorted(current)) + "\n")
