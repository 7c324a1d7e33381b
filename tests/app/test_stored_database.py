"""Databases that earlier releases wrote, as the scripts in tests/app/stored/ store them."""

import json
import shutil
from pathlib import Path

import pytest
from alembic.script import ScriptDirectory

from jointfit_app.storage.migration import REVISIONS
from tests.app.stored.make import RECORDS
from tests.app.stored.record_release import INTERVAL, send
from tests.support.api import problem
from tests.support.deployment import embedded
from tests.support.faults import expire_leases, fit_children, held
from tests.support.servers import wait_until
from tests.support.stored import assert_holds
from tests.support.workloads import tasks

FOLDER = Path(__file__).with_name("stored")
STORED = sorted([*FOLDER.glob("*.db"), *FOLDER.glob("*.dump")])
RELEASED = sorted([*FOLDER.glob("*/*.db"), *FOLDER.glob("*/*.dump")])


def restored(path, tmp_path, request):
    """A service on a copy of a stored database."""
    url = {}
    if path.suffix == ".db":
        (tmp_path / "data").mkdir()
        shutil.copyfile(path, tmp_path / "data" / "jointfit.db")
    else:
        url["database_url"] = request.getfixturevalue("postgres").restore(path.read_bytes())
    return embedded(tmp_path, worker_concurrency=1, **url)


def test_the_newest_schema_has_a_stored_database(pytestconfig):
    newest = ScriptDirectory(pytestconfig.rootpath / "migrations").get_current_head()
    assert newest == REVISIONS[-1]
    assert {newest, f"{newest}-postgres"} <= {path.stem for path in STORED}, (
        "run python -m tests.app.stored.make"
    )


@pytest.mark.parametrize("path", STORED, ids=lambda path: path.stem)
def test_a_stored_database_answers_as_it_did_and_finishes_its_jobs(path, tmp_path, request):
    expected = json.loads(path.with_suffix(".json").read_text())
    with restored(path, tmp_path, request) as service:
        expire_leases(service)
        wait_until(lambda: fit_children(service.apis[0]), "the worker's child")
        with held(service):  # An unfinished job would give `sales` a new version.
            assert service.http.get("/v1/models").status_code == 401
            service.http.headers.update(expected["headers"])
            for verb, route, body, reply in expected["calls"]:
                assert_holds(service.call(verb, route, json=body), reply, route)
        for job_id in expected["unfinished_jobs"]:
            assert service.model_of(job_id)

        newer = {
            "dataset_id": service.upload([{"name": "007", "X": RECORDS[:2], "y": ["stays"] * 2}])
        }
        service.model_of(service.call("POST", "/v1/models/churn/update", json=newer)["id"])
        assert service.call("GET", "/v1/models/churn/report")["update"]["n_new"] == 2
        if path.stem < "0004":  # Those releases did not keep the tasks that came in a body.
            newer = {"dataset_id": service.upload(tasks(2))}
            reply = service.http.post("/v1/models/sales/update", json=newer)
            assert "did not keep" in problem(reply, 409, "dataset_deleted")


@pytest.mark.parametrize("path", RELEASED, ids=lambda path: f"{path.parent.name}-{path.stem}")
def test_a_releases_default_models_answer_as_they_did_and_take_more_rows(path, tmp_path, request):
    expected = json.loads(path.with_suffix(".json").read_text())
    with restored(path, tmp_path, request) as service:
        for stored in expected["keys"]:
            reply = send(service, **stored["request"])
            assert reply.is_success, reply.text
            assert reply.json()["id"] == stored["id"]
        assert service.call("GET", "/v1/models/updated")["parent_version"] == 1
        for name, case in expected["models"].items():
            route, rows = f"/v1/models/{name}", case["rows"]
            found = {
                "model": service.call("GET", route),
                "predict": service.call("POST", f"{route}/predict?interval={INTERVAL}", json=rows),
                "explain": service.call("POST", f"{route}/explain", json=rows),
                "coefficients": service.call(
                    "GET", f"{route}/tasks/{rows['task'][0]}/coefficients"
                ),
                "summary": service.call("GET", f"{route}/report")["summary"],
            }
            assert_holds(found, {key: case[key] for key in found}, name)

            for verb, csv in (("tasks", case["added"]), ("update", case["newer"])):
                form = {"files": {"files": ("rows.csv", csv)}, "data": case["options"]}
                body = {"dataset_id": service.call("POST", "/v1/datasets", **form)["id"]}
                service.model_of(service.call("POST", f"{route}/{verb}", json=body)["id"])
            assert service.call("GET", route)["n_tasks"] > case["model"]["n_tasks"]
            n_labels = len(case["options"].get("label_columns", ["y"]))
            n_new = service.call("GET", f"{route}/report")["update"]["n_new"]
            assert n_new == n_labels * (len(case["newer"].splitlines()) - 1), name
