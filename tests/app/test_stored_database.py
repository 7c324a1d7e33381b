"""Databases that earlier releases wrote, as tests/app/stored/make.py stores them."""

import json
import shutil
from pathlib import Path

import pytest
from alembic.script import ScriptDirectory

from jointfit_app.storage.migration import REVISIONS
from tests.app.stored.make import RECORDS
from tests.support.api import problem
from tests.support.deployment import embedded
from tests.support.faults import expire_leases, fit_children, held
from tests.support.servers import wait_until

FOLDER = Path(__file__).with_name("stored")
STORED = sorted([*FOLDER.glob("*.db"), *FOLDER.glob("*.dump")])


def assert_holds(found, expected, place):
    """A later release may add fields and warnings, and another BLAS may round differently."""
    if place.endswith("evaluate.warnings"):
        assert set(expected) <= set(found), place
    elif isinstance(expected, dict):
        for key, value in expected.items():
            assert_holds(found[key], value, f"{place}.{key}")
    elif isinstance(expected, list):
        for n, pair in enumerate(zip(found, expected, strict=True)):
            assert_holds(*pair, f"{place}[{n}]")
    elif isinstance(expected, float):
        assert found == pytest.approx(expected, rel=1e-9, abs=1e-12), place
    else:
        assert found == expected, place


def test_the_newest_schema_has_a_stored_database(pytestconfig):
    newest = ScriptDirectory(pytestconfig.rootpath / "migrations").get_current_head()
    assert newest == REVISIONS[-1]
    assert {newest, f"{newest}-postgres"} <= {path.stem for path in STORED}, (
        "run python -m tests.app.stored.make"
    )


@pytest.mark.parametrize("path", STORED, ids=lambda path: path.stem)
def test_a_stored_database_answers_as_it_did_and_finishes_its_jobs(path, tmp_path, request):
    expected = json.loads(path.with_suffix(".json").read_text())
    url = {}
    if path.suffix == ".db":
        (tmp_path / "data").mkdir()
        shutil.copyfile(path, tmp_path / "data" / "jointfit.db")
    else:
        url["database_url"] = request.getfixturevalue("postgres").restore(path.read_bytes())
    with embedded(tmp_path, worker_concurrency=1, **url) as service:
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
            reply = service.http.post("/v1/models/sales/update", json=newer)
            assert "did not keep" in problem(reply, 409, "dataset_deleted")
