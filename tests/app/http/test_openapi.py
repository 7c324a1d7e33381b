"""The OpenAPI document is complete, true, and never loses anything.

After adding to the API, record it with `python -m tests.support.openapi`.
"""

import copy
import json
import re
import subprocess
import sys
from pathlib import Path

import pytest

from tests.support import deployment
from tests.support.api import QUICK, store_model, tasks
from tests.support.openapi import SNAPSHOT, broken_promises, document, operations, promises


def test_nothing_released_is_removed():
    released, now = set(SNAPSHOT.read_text().splitlines()), promises(document())
    assert broken_promises(released, now) == []


@pytest.mark.parametrize(
    "change",
    [
        lambda paths, schemas: paths["/v1/models/{ref}"].pop("delete"),
        lambda paths, schemas: paths["/v1/models"]["get"]["parameters"].pop(),
        lambda paths, schemas: schemas["Diagnostics"]["properties"].pop("gap"),
        lambda paths, schemas: schemas["TaskBody"]["properties"].pop("fold"),
        lambda paths, schemas: schemas["TaskBody"]["required"].append("fold"),
        lambda paths, schemas: schemas["Matrix"]["anyOf"].pop(),
        lambda paths, schemas: schemas["InputTensor"]["properties"]["datatype"]["enum"].pop(),
        lambda paths, schemas: schemas["Alias"]["properties"]["version"].update(type="string"),
    ],
)
def test_the_snapshot_notices(change):
    changed = copy.deepcopy(document())
    change(changed["paths"], changed["components"]["schemas"])
    assert broken_promises(promises(document()), promises(changed))


def test_the_snapshot_allows_additions():
    changed = copy.deepcopy(document())
    paths, schemas = changed["paths"], changed["components"]["schemas"]
    paths["/v1/new"] = paths["/v1/models/{ref}/evaluate"]
    paths["/v1/models"]["get"]["parameters"].append(
        {"name": "new", "in": "query", "required": False, "schema": {"type": "string"}}
    )
    schemas["TaskBody"]["properties"]["new"] = {"type": "string"}
    schemas["Alias"]["properties"]["new"] = {"type": "string"}
    schemas["Alias"]["required"].append("new")
    schemas["InputTensor"]["properties"]["datatype"]["enum"].append("BF16")
    assert promises(changed) > promises(document())
    assert broken_promises(promises(document()), promises(changed)) == []


def test_every_operation_is_described():
    schemas = document()["components"]["schemas"]
    for name in re.findall(r"#/components/schemas/([^\"]+)", json.dumps(document())):
        assert name in schemas
    ids = [operation["operationId"] for _, _, operation in operations(document())]
    assert len(ids) == len(set(ids))
    for _, path, operation in operations(document()):
        assert operation["description"], path
        for status, response in operation["responses"].items():
            if int(status) >= 400:
                assert list(response["content"]) == ["application/problem+json"], (path, status)
            elif status != "204":
                assert all(media.get("schema") for media in response["content"].values()), path


def examples(operation):
    media = operation.get("requestBody", {}).get("content", {}).get("application/json")
    if media is None:
        return [None]
    name = media["schema"]["$ref"].rpartition("/")[2]
    return document()["components"]["schemas"][name]["examples"]


def test_the_examples_work_in_the_documents_order(tmp_path):
    ids = {}
    with deployment.embedded(tmp_path, worker_concurrency=1) as service:
        # These need a job that has not ended, a file, a dated model, an alias that has moved, and
        # an encoder, which no request adds.
        unable = (
            "/cancel",
            "/preview",
            "/batches",
            "/result",
            "/forecast",
            "/undo",
            "/encoders/{name}",
        )
        listed = [e for e in operations(document()) if not e[1].endswith(unable)]
        deletions = [entry for entry in listed if entry[0] == "DELETE"]
        for method, path, operation in [e for e in listed if e[0] != "DELETE"] + deletions[::-1]:
            given = {
                parameter["name"]: parameter["schema"]["examples"][0]
                for parameter in operation.get("parameters", [])
                if "examples" in parameter["schema"]
            }
            for body in examples(operation):
                if body and "dataset_id" in body:
                    body = body | {"dataset_id": ids["dataset_id"]}
                reply = service.http.request(method, path.format(**ids | given), json=body)
                assert reply.is_success, (method, path, reply.text)
                if reply.status_code == 201:
                    ids["dataset_id"] = reply.json()["id"]
                if reply.status_code == 202:
                    ids["job_id"] = reply.json()["id"]
                    service.model_of(ids["job_id"])


def test_the_docs_page_needs_no_other_host(embedded):
    page = embedded.http.get("/docs").raise_for_status().text
    assert "://" not in page
    assert '"validatorUrl": null' in page
    links = re.findall(r'(?:href|src)="([^"]+)"', page)
    assert len(links) == 3
    assert all(embedded.http.get(link).is_success for link in links)


def test_schemathesis_finds_no_500_and_no_undocumented_reply(api, tmp_path, caplog):
    store_model(api.db, "rent")
    dataset_id = api.upload(tasks())
    # Things that exist, or nearly every request would end at a 404.
    real = {
        "path.ref": "rent",
        "path.name": "rent",
        "path.task": "a",
        "path.version": "1",
        "path.job_id": api.submit(dataset_id, **QUICK),
        "body.dataset_id": dataset_id,
        "query.wait": 0,
    }
    lines = (f"{json.dumps(place)} = {json.dumps(value)}" for place, value in real.items())
    (tmp_path / "schemathesis.toml").write_text("\n".join(["[parameters]", *lines]))
    seed = "2" if api.settings.database_url else "1"
    checks = "not_a_server_error,status_code_conformance,content_type_conformance"
    run = subprocess.run(
        [
            *(Path(sys.executable).with_name("schemathesis"), "run", f"{api.url}/openapi.json"),
            *("--checks", f"{checks},response_schema_conformance"),
            *("--phases", "examples,fuzzing", "--max-examples", "8", "--seed", seed),
            *("--suppress-health-check", "all", "--request-timeout", "60", "--no-color"),
            # They would delete the model, or wait for a job that no worker runs here.
            *("--exclude-operation-id-regex", "delete_model|job_events"),
        ],
        cwd=tmp_path,
        capture_output=True,
        text=True,
    )
    assert run.returncode == 0, run.stdout[-6000:]
    # A reader's crash is answered with 422, so only the log shows it.
    assert [record.exc_info[1] for record in caplog.records if record.exc_info] == []
