"""Updates through HTTP, in both deployments."""

import uuid
from concurrent.futures import ThreadPoolExecutor

import pytest
from sqlalchemy import select

from jointfit_app.storage.blobs import Blob
from tests.support.api import problem
from tests.support.faults import fit_children, held, steps
from tests.support.servers import wait_until
from tests.support.workloads import PLAIN, tasks


@pytest.fixture
def first(service):
    return service.upload(tasks())


@pytest.fixture
def name(service, first):
    """Of a model of four tasks of 20 rows."""
    service.train(first, name=(name := f"model-{uuid.uuid4().hex}"), **PLAIN)
    return name


def post(service, ref, dataset, **options):
    return service.http.post(f"/v1/models/{ref}/update", json={"dataset_id": dataset}, **options)


def submit(service, ref, dataset, **options):
    return post(service, ref, dataset, **options).raise_for_status().json()["id"]


def sizes(service, ref):
    dataset_id = service.call("GET", f"/v1/models/{ref}")["dataset_id"]
    return [task["n_rows"] for task in service.call("GET", f"/v1/datasets/{dataset_id}")["tasks"]]


def blob_ids(service):
    with service.db.session() as session:
        return set(session.scalars(select(Blob.id)))


def test_an_update_makes_a_version_a_data_set_and_a_report(service, name):
    service.call("PUT", f"/v1/models/{name}/aliases/live", json={"version": 1})
    newer, key = service.upload(tasks(1, n_tasks=5, n_rows=7)), {"Idempotency-Key": name}
    job_id = submit(service, name, newer, headers=key)
    model = service.call("GET", f"/v1/models/{service.model_of(job_id)}")
    assert submit(service, name, newer, headers=key) == job_id
    before = service.call("GET", f"/v1/models/{name}@live")
    assert (model["version"], before["version"], model["params"]) == (2, 1, before["params"])
    job = service.job(job_id)
    assert (job["kind"], job["parent_id"], job["dataset_id"]) == ("update", before["id"], newer)
    assert sizes(service, name) == [27, 27, 27, 27, 7]
    change = service.call("GET", f"/v1/models/{name}/report")["update"]
    scores = service.call("POST", f"/v1/models/{name}@1/evaluate", json={"dataset_id": newer})
    assert (change["n_new"], change["new_tasks"]) == (35, ["t4"])
    assert change["previous"]["overall"] == pytest.approx(scores["overall"])


def test_evaluating_on_rows_that_a_version_learned_from_is_warned_of(service, first, name):
    def flattered(ref, dataset, **more):
        body = {"dataset_id": dataset, **more}
        warnings = service.call("POST", f"/v1/models/{ref}/evaluate", json=body)["warnings"]
        return [text.partition(" was trained on")[0] for text in warnings]

    old, newer = f"{name}@1", service.upload(tasks(1))
    service.model_of(submit(service, name, newer))
    assert flattered(name, first, versus=old) == ["The model", "`versus`"]
    assert flattered(name, service.upload(tasks(1)), versus=old) == ["The model"]
    assert flattered(name, service.upload(tasks(2)), versus=old) == []
    added = tasks(5, n_tasks=1, prefix="added")
    service.model_of(service.call("POST", f"/v1/models/{name}/tasks", json={"tasks": added})["id"])
    assert flattered(name, service.upload(added)) == ["The model"]
    service.http.delete(f"/v1/datasets/{first}").raise_for_status()
    assert flattered(old, newer) == []


def test_concurrent_updates_and_additions_lose_no_rows_when_a_fit_is_killed(service, name):
    newer = [service.upload(tasks(seed, n_rows=seed)) for seed in (1, 2, 3, 4)]
    with held(service), ThreadPoolExecutor(4) as pool:
        refs = [name, f"{name}@1"] * 2
        jobs = list(pool.map(lambda ref, rows: submit(service, ref, rows), refs, newer))
        added = {"tasks": tasks(5, n_tasks=1, n_rows=9, prefix="added")}
        jobs.append(service.call("POST", f"/v1/models/{name}/tasks", json=added)["id"])
        jobs.append(submit(service, name, newer[0]))
        wait_until(lambda: steps(service, status="running"), "a running step")
        for worker in service.fitters:
            for child in fit_children(worker):
                child.kill()
    assert len({service.model_of(job) for job in jobs}) == 6
    assert sum(service.job(job)["retries"] for job in jobs) == 1
    assert sizes(service, f"{name}@7") == [30, 30, 30, 30, 9]


def test_an_accepted_update_outlives_its_data_sets_and_then_frees_them(service):
    before = blob_ids(service)
    first, newer = service.upload(tasks()), service.upload(tasks(1))
    uploaded, model_id = blob_ids(service) - before, service.train(first, **PLAIN)
    with held(service):
        job_id = submit(service, model_id, newer)
        for dataset in first, newer:
            service.http.delete(f"/v1/datasets/{dataset}").raise_for_status()
    assert sizes(service, service.model_of(job_id)) == [40] * 4
    wait_until(lambda: not uploaded & blob_ids(service), "the rows to go")


def test_what_cannot_work_is_refused_and_stores_nothing(service, first, name):
    narrow, newer = service.upload(tasks(n_features=3)), service.upload(tasks(1))
    words = service.upload([task | {"y": ["yes", "no"] * 10} for task in tasks()])
    jobs = service.call("GET", "/v1/jobs?limit=1")["items"]
    assert "needs 5" in problem(post(service, name, narrow), 422, "wrong_width")
    assert "not numbers" in problem(post(service, name, words), 422)
    problem(post(service, name, "none"), 404)
    problem(post(service, "none", newer), 404)
    service.http.delete(f"/v1/datasets/{first}").raise_for_status()
    assert first in problem(post(service, name, newer), 409, "dataset_deleted")
    assert service.call("GET", "/v1/jobs?limit=1")["items"] == jobs
