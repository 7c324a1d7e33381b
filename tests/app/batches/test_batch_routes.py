"""Batches through HTTP, in both deployments."""

import io
from datetime import timedelta

import numpy as np
import pandas as pd
import pytest
from sqlalchemy import select, update

from jointfit import Client
from jointfit.errors import JointfitWarning
from jointfit_app.batches.tables import ResultRow
from jointfit_app.jobs.sweeper import Sweeper
from jointfit_app.jobs.tables import JobRow
from jointfit_app.jobs.transitions import JobQueue
from jointfit_app.storage.blobs import Blob
from jointfit_app.storage.db import now
from tests.support.api import COLUMNS, problem, store_model
from tests.support.faults import fit_children, held, steps
from tests.support.servers import wait_until


def rows(n):
    values = np.random.default_rng(0).normal(size=(n, len(COLUMNS))).round(2)
    return pd.DataFrame(values, columns=COLUMNS).assign(task=np.resize(["a", "b"], n), id=range(n))


def post(service, model_id, table, route="batches", **request):
    files = {"files": ("rows.csv", table.to_csv(index=False))}
    return service.http.post(f"/v1/models/{model_id}/{route}", files=files, **request)


def submit(service, *arguments, **request):
    reply = post(service, *arguments, **request)
    assert reply.status_code == 202, reply.text
    return reply.json()["id"]


def blob_ids(service):
    with service.db.session() as session:
        return set(session.scalars(select(Blob.id)))


@pytest.fixture
def model_id(service):
    return store_model(service.db).id


def test_a_batch_outlives_a_killed_step_and_its_model_and_then_frees_all(service):
    before, model_id, table = blob_ids(service), store_model(service.db).id, rows(120_000)
    asked = {"data": {"keep_columns": "id"}, "headers": {"Idempotency-Key": model_id}}
    predicted = post(service, model_id, table[-999:], "predict").json()["predictions"]
    with held(service):
        job_id = submit(service, model_id, table, **asked)
        route = f"/v1/jobs/{job_id}/result"
        problem(service.http.get(route), 409, "no_result")
        assert len(steps(service, job_id=job_id)) == 3
        service.call("DELETE", f"/v1/models/{model_id}")
        wait_until(lambda: len(steps(service, status="running")) == 2, "two steps at once")
        for child in fit_children(service.fitters[0]):
            child.kill()
    assert service.model_of(job_id) == model_id
    job = service.job(job_id)
    assert (job["kind"], job["progress"], job["retries"]) == ("batch", 1, 2)
    assert (job["n_rows"], job["n_skipped"]) == (len(table), 0)
    assert submit(service, model_id, table, **asked) == job_id

    as_csv = service.http.get(route)
    as_parquet = service.http.get(route, headers={"Accept": "application/vnd.apache.parquet"})
    assert as_csv.headers["content-type"].startswith("text/csv")
    for found in (
        pd.read_csv(io.StringIO(as_csv.text)),
        pd.read_parquet(io.BytesIO(as_parquet.content)),
    ):
        assert list(found) == ["task", "prediction", "id"]
        assert (found.id.astype(int) == table.id).all()
        np.testing.assert_allclose(found.prediction[-999:], predicted, rtol=1e-9)
    for _ in range(2):
        assert service.http.delete(route).status_code == 204
    problem(service.http.get(route), 404, "result_deleted")
    assert blob_ids(service) <= before


def test_a_bad_row_fails_a_batch_unless_it_is_to_be_skipped(service, model_id):
    before, table = blob_ids(service), rows(9).astype(object)
    table.loc[4, "age"] = "old"
    job = service.job(submit(service, model_id, table), wait=120)
    assert (job["status"], job["error_code"]) == ("failed", "invalid_input")
    assert "rows.csv, line 6, column 'age'" in job["error"]
    wait_until(lambda: blob_ids(service) <= before, "the rows to go")

    job = service.job(submit(service, model_id, table, params={"on_error": "skip"}), wait=120)
    assert (job["n_rows"], job["n_skipped"]) == (9, 1)
    assert job["warnings"][0].startswith("Skipped 1 of 9 rows")
    with Client(service.url) as client:
        assert list(client.result(job["id"]).error.notna()) == [k == 4 for k in range(9)]
        with pytest.warns(JointfitWarning, match="Skipped 1"):
            found = client.batch(model_id, table.astype(str), explain=True, on_error="skip")
    np.testing.assert_allclose(
        found.filter(regex="base|contribution_").sum(axis=1, skipna=False), found.prediction
    )


def test_a_cancelled_batch_keeps_nothing(service, model_id):
    before = blob_ids(service)
    with held(service):
        job_id = submit(service, model_id, rows(5))
        assert service.call("POST", f"/v1/jobs/{job_id}/cancel")["status"] == "cancelled"
    problem(service.http.get(f"/v1/jobs/{job_id}/result"), 409, "no_result")
    assert blob_ids(service) <= before


def test_answers_expire(embedded):
    model_id = store_model(embedded.db).id
    old, recent = jobs = [submit(embedded, model_id, rows(5)) for _ in range(2)]
    assert all(map(embedded.model_of, jobs))
    with embedded.db.transaction() as session:
        ended = now(session) - timedelta(embedded.settings.batch_retention_days + 1)
        session.execute(update(JobRow).filter_by(id=old).values(ended_at=ended))
    Sweeper(JobQueue(embedded.settings, embedded.db)).sweep()
    with embedded.db.session() as session:
        assert set(session.scalars(select(ResultRow.job_id))) & set(jobs) == {recent}


def test_what_cannot_work_is_refused_at_once(embedded):
    model_id, table = store_model(embedded.db).id, rows(5)
    problem(post(embedded, "none", table), 404)
    assert "'age'" in problem(post(embedded, model_id, table.drop(columns="age")), 422)
    assert "on_error" in problem(post(embedded, model_id, table, data={"on_error": "go"}), 422)
    problem(post(embedded, model_id, table, params={"interval": 0.999}), 409)
    problem(embedded.http.post(f"/v1/models/{model_id}/batches", json={"X": []}), 415)
    problem(embedded.http.get("/v1/jobs/none/result"), 404)
