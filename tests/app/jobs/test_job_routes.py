"""Jobs through HTTP, in both deployments."""

import json
import re
import uuid
from concurrent.futures import ThreadPoolExecutor

import pytest
from sqlalchemy import update

from jointfit_app.datasets.store import DatasetRow
from jointfit_app.jobs.schemas import JobRequest
from jointfit_app.storage import blobs
from tests.support.faults import held, steps
from tests.support.servers import is_gone, wait_until
from tests.support.workloads import PLAIN, tasks

ROW = {"X": [[0.5, -1, 2, 0, 1]]}


@pytest.fixture
def dataset(service):
    return service.upload(tasks())


@pytest.fixture
def name():
    return f"model-{uuid.uuid4().hex}"


def predictions(service, ref, task):
    return service.call("POST", f"/v1/models/{ref}/tasks/{task}/predict", json=ROW)["predictions"]


def add(service, ref, **body):
    return service.call("POST", f"/v1/models/{ref}/tasks", json=body)["id"]


def occupy(service, dataset):
    """Fill both slots, whose children must be held."""
    jobs = [service.submit(dataset, **PLAIN) for _ in range(2)]
    wait_until(lambda: all(steps(service, job_id=job, status="running") for job in jobs), "slots")
    return jobs


def test_a_job_is_accepted_followed_and_listed(service, dataset):
    reply = service.http.post("/v1/jobs", json={"dataset_id": dataset, **PLAIN})
    assert reply.status_code == 202
    job = service.call("GET", reply.headers["Location"], params={"wait": 100})
    assert (job["status"], job["progress"], job["error"]) == ("succeeded", 1, None)
    assert job["created_at"] <= job["started_at"] <= job["ended_at"]
    assert service.call("GET", f"/v1/models/{job['model_id']}")["job_id"] == job["id"]

    later = service.submit(dataset, **PLAIN)
    service.model_of(later)
    page = service.call("GET", "/v1/jobs?limit=1&status=succeeded")
    assert [item["id"] for item in page["items"]] == [later]
    assert service.call("GET", f"/v1/jobs?limit=1&after={page['next']}")["items"] == [job]
    assert job not in service.call("GET", "/v1/jobs?status=failed")["items"]


def test_what_cannot_work_is_refused_and_stores_nothing(service, dataset):
    before = service.call("GET", "/v1/jobs?limit=1")
    for fields, status, named in [
        ({"dataset_id": "absent"}, 404, "absent"),
        ({"dataset_id": "nul\0"}, 404, "nul"),
        ({"method": "magic"}, 422, "magic"),
        ({"method": "mtfl", "params": {"gama": 1}}, 422, "gama"),
        ({"method": "mtfl", "params": {"gamma": []}}, 422, "gamma"),
        ({"method": "graph", "params": {"edges": [["nowhere", "else"]]}}, 422, "nowhere"),
        ({"method": "temporal", "params": {"order": ["never"]}}, 422, "never"),
        ({"metric": "roc_auc"}, 422, "roc_auc"),
        ({"name": "a@b"}, 422, "name"),
        ({"priority": 1}, 422, "priority"),
    ]:
        reply = service.http.post("/v1/jobs", json={"dataset_id": dataset, **fields})
        assert (reply.status_code, named in reply.json()["detail"]) == (status, True), reply.text
    assert service.call("GET", "/v1/jobs?limit=1") == before
    for method, path in [("GET", "x"), ("GET", "%00/events"), ("POST", "x/cancel")]:
        assert service.http.request(method, f"/v1/jobs/{path}").status_code == 404


def test_a_weight_exposure_or_label_that_cannot_be_fitted_is_refused_by_line(service):
    def upload(last):
        rows = "".join(f"{'ab'[i % 2]},{i},{i % 7},1,2\n" for i in range(30))
        files = {"files": ("claims.csv", f"task,x,y,w,years\n{rows}{last}\n")}
        roles = {"weight_column": "w", "exposure_column": "years", "problem": "regression"}
        return service.http.post("/v1/datasets", files=files, data=roles)

    job = {"dataset_id": upload("a,0,-1,1,2").json()["id"], "method": "bayes"}
    for reply, cause in [
        (upload("a,0,1,-1,2"), "is negative"),
        (upload("a,0,1,heavy,2"), "is not a number"),
        (upload("a,0,1,1,0"), "is not positive"),
        (service.http.post("/v1/jobs", json=job), "the label is negative"),
    ]:
        assert reply.status_code == 422
        assert re.search(f"line 32.*{cause}", reply.json()["detail"]), reply.text


def test_a_key_makes_one_job_of_concurrent_repeats(service, dataset, name):
    def post(seed):
        body = {"dataset_id": dataset, "seed": seed, **PLAIN}
        return service.http.post("/v1/jobs", json=body, headers={"Idempotency-Key": name})

    with ThreadPoolExecutor(8) as pool:
        (job_id,) = {reply.json()["id"] for reply in pool.map(post, [1] * 8)}
    assert post(2).json()["code"] == "idempotency_key_reused"
    service.call("DELETE", f"/v1/datasets/{dataset}")
    assert post(1).json()["id"] == job_id
    service.model_of(job_id)


def test_a_requests_fingerprint_outlasts_new_fields_and_new_defaults():
    class LaterRequest(JobRequest):
        seed: int = 7
        speed: str = "usual"

    sent = {"dataset_id": "abc", "method": "mtfl"}
    assert LaterRequest(**sent).fingerprint() == JobRequest(**sent).fingerprint()
    assert LaterRequest(**sent, speed="high").fingerprint() != JobRequest(**sent).fingerprint()


def test_events_follow_a_job_to_its_end(service, dataset):
    with held(service) as children:
        job_id = service.submit(dataset, **PLAIN)
        assert service.job(job_id, wait=0.2)["status"] in ("queued", "running")
        with service.http.stream("GET", f"/v1/jobs/{job_id}/events") as stream:
            assert stream.headers["Content-Type"].startswith("text/event-stream")
            lines = (line for line in stream.iter_lines() if line.startswith("data: "))
            events = (json.loads(line.removeprefix("data: ")) for line in lines)
            assert next(events)["model_id"] is None
            for child in children:
                child.resume()
            assert list(events)[-1] == service.job(job_id)


def test_cancelling_kills_the_fit_and_frees_its_slot(service, dataset):
    with held(service) as children:
        running, other = occupy(service, dataset)
        dropped, waiting = (service.submit(dataset, **PLAIN) for _ in range(2))
        for job_id in (dropped, running, running):
            assert service.call("POST", f"/v1/jobs/{job_id}/cancel")["status"] == "cancelled"
        service.model_of(waiting)
        assert sorted(map(is_gone, children)) == [False, True]
    service.model_of(other)
    assert service.job(running)["model_id"] is service.job(dropped)["started_at"] is None
    assert service.http.post(f"/v1/jobs/{other}/cancel").json()["code"] == "job_ended"


def test_a_fit_that_fails_gives_its_reason_and_the_worker_goes_on(service, dataset):
    with service.db.transaction() as session:
        blob_id = session.get(DatasetRow, dataset).blob_id
        chunk = session.get(blobs.Chunk, (blob_id, 0))
        session.execute(
            update(blobs.Chunk).filter_by(blob_id=blob_id).values(data=bytes(len(chunk.data)))
        )
    job = service.job(service.submit(dataset, **PLAIN), wait=100)
    assert (job["status"], job["error_code"], job["retries"]) == ("failed", "unreadable_format", 0)
    assert "not a whole" in job["error"]
    assert service.train(service.upload(tasks()), **PLAIN)


def test_deleting_a_data_set_spares_its_jobs_and_then_frees_its_rows(service, dataset):
    with service.db.session() as session:
        blob_id = session.get(DatasetRow, dataset).blob_id
    with held(service):
        job_id = service.submit(dataset, **PLAIN)
        service.call("DELETE", f"/v1/datasets/{dataset}")
    assert predictions(service, service.model_of(job_id), "t0")

    def freed():
        with service.db.session() as session:
            return session.get(blobs.Blob, blob_id) is None

    wait_until(freed, "the rows to be deleted")


def test_additions_apply_in_order_and_change_nothing_else(service, dataset, name):
    first = service.train(dataset, name=name, **PLAIN)
    service.call("PUT", f"/v1/models/{name}/aliases/live", json={"version": 1})
    stored = service.upload(tasks(3, n_tasks=1, prefix="c"))
    datasets = service.call("GET", "/v1/datasets?limit=1")
    with held(service):
        jobs = [
            add(service, name, tasks=tasks(1, n_tasks=1, prefix="a")),
            add(service, name, tasks=tasks(2, n_tasks=1, prefix="b")),
            add(service, name, dataset_id=stored),
        ]
    models = [service.call("GET", f"/v1/models/{service.model_of(job)}") for job in jobs]
    assert [model["version"] for model in models] == [2, 3, 4]
    assert models[-1]["tasks"] == ["t0", "t1", "t2", "t3", "a0", "b0", "c0"]
    assert predictions(service, f"{name}@4", "t1") == predictions(service, first, "t1")
    assert predictions(service, f"{name}@4", "a0") == predictions(service, f"{name}@2", "a0")
    assert service.call("GET", f"/v1/models/{name}@live")["id"] == first
    assert service.call("GET", "/v1/datasets?limit=1") == datasets


def test_an_addition_is_checked_when_it_is_submitted(service, dataset):
    model = service.train(dataset, **PLAIN)
    again, ragged = tasks(1, n_tasks=1), [{"name": "n", "X": [[1], [1, 2]], "y": [1, 2]}]
    for body, status in [
        ({"tasks": again}, 409),
        ({"tasks": ragged}, 422),
        ({"tasks": tasks(n_tasks=1, n_features=9, prefix="wide")}, 422),
        ({"tasks": 7}, 422),
        ({}, 422),
        ({"tasks": again, "dataset_id": dataset}, 422),
        ({"dataset_id": dataset, "sparse_records": True}, 422),
        ({"dataset_id": "absent"}, 404),
    ]:
        reply = service.http.post(f"/v1/models/{model}/tasks", json=body)
        assert reply.status_code == status, reply.text
    replaced = service.model_of(add(service, model, tasks=again, replace=True))
    assert predictions(service, replaced, "t0") != predictions(service, model, "t0")


def test_an_addition_does_not_bring_a_deleted_model_back(service, dataset, name):
    service.train(dataset, name=name, **PLAIN)
    with held(service):
        job_id = add(service, name, tasks=tasks(n_tasks=1, prefix="new"))
        service.call("DELETE", f"/v1/models/{name}")
    job = service.job(job_id, wait=100)
    assert (job["status"], job["error_code"]) == ("failed", "model_deleted")


def test_a_workers_log_names_the_job_and_its_request(service, dataset, name):
    body = {"dataset_id": dataset, **PLAIN}
    job_id = service.call("POST", "/v1/jobs", json=body, headers={"X-Request-ID": name})["id"]
    service.model_of(job_id)
    records = [json.loads(line) for line in service.fitters[0].output().splitlines()]
    (ended,) = (r for r in records if (r.get("job_id"), r["message"]) == (job_id, "Job succeeded."))
    assert ended["request_id"] == name
