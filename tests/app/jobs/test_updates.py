"""Updates through HTTP, in both deployments."""

import uuid
from concurrent.futures import ThreadPoolExecutor

import pytest
from sqlalchemy import select

from jointfit_app.datasets.store import DatasetRow
from jointfit_app.storage.blobs import Blob
from jointfit_app.storage.blobs import sizes as blob_sizes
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
        jobs = list(pool.map(lambda rows: submit(service, name, rows), newer))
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
    model = service.call("GET", f"/v1/models/{service.model_of(job_id)}")
    assert sizes(service, model["id"]) == [40] * 4
    service.http.delete(f"/v1/datasets/{model['dataset_id']}").raise_for_status()
    wait_until(lambda: not uploaded & blob_ids(service), "the rows to go")


def test_an_update_builds_on_exactly_the_version_alias_or_id_that_it_names(service, name):
    service.call("PUT", f"/v1/models/{name}/aliases/live", json={"version": 1})
    original = service.call("GET", f"/v1/models/{name}")
    bad, good = service.upload(tasks(1, n_rows=7)), service.upload(tasks(2, n_rows=3))

    def updated(ref, dataset):
        model = service.call("GET", f"/v1/models/{service.model_of(submit(service, ref, dataset))}")
        assert service.job(model["job_id"])["warnings"] == model["warnings"]
        lacking = [text for text in model["warnings"] if "lacks the rows" in text]
        return model["parent_version"], sizes(service, model["id"])[0], lacking

    assert updated(f"{name}@live", bad) == (1, 27, [])
    assert updated(f"{name}@live", bad) == (1, 27, [])
    for ref in (f"{name}@live", f"{name}@1", original["id"]):
        parent, n_rows, (warning,) = updated(ref, good)
        assert (parent, n_rows) == (1, 23)
        assert [k for k in range(1, 7) if f"{name}@{k}" in warning] == [1, 2, 3]
    assert updated(name, service.upload(tasks(3, n_rows=2))) == (6, 25, [])

    added = {"tasks": tasks(5, n_tasks=1, prefix="added")}
    job = service.call("POST", f"/v1/models/{name}@live/tasks", json=added)
    model = service.call("GET", f"/v1/models/{service.model_of(job['id'])}")
    assert (model["parent_id"], original["parent_id"]) == (original["id"], None)
    assert "lacks the rows" in model["warnings"][0]


@pytest.mark.parametrize("ahead", ["tasks", "update", "training"])
def test_a_waiting_update_keeps_the_rows_of_the_job_ahead_of_it(service, ahead):
    before, name = blob_ids(service), uuid.uuid4().hex
    first, newer = service.upload(tasks()), service.upload(tasks(1, n_rows=5))
    other = service.upload(tasks(2, n_tasks=1, prefix="other"))
    uploaded = blob_ids(service) - before
    service.train(first, name=name, **PLAIN)
    with held(service):
        if ahead == "training":
            job_id = service.submit(other, name=name, **PLAIN)
        else:
            body = {"dataset_id": other}
            job_id = service.call("POST", f"/v1/models/{name}/{ahead}", json=body)["id"]
        update_id = submit(service, name, newer)
        for dataset in first, newer, other:
            service.http.delete(f"/v1/datasets/{dataset}").raise_for_status()
    models = [service.call("GET", f"/v1/models/{service.model_of(j)}") for j in (job_id, update_id)]
    if ahead != "training":  # A training does not take turns, so either may end first.
        assert sizes(service, name) == [25, 25, 25, 25, 20]
    for model in models:
        service.http.delete(f"/v1/datasets/{model['dataset_id']}")
    wait_until(lambda: not uploaded & blob_ids(service), "the rows to go")


def test_updates_store_only_what_is_new_and_outlive_the_earlier_data_sets(service):
    first, name = service.upload(tasks(n_tasks=20, n_rows=500)), uuid.uuid4().hex
    service.train(first, name=name, method="pooled", params={"ridge": 1}, report=False)
    dataset_id = first
    for week in range(1, 4):
        service.model_of(submit(service, name, service.upload(tasks(week, n_tasks=20, n_rows=1))))
        service.http.delete(f"/v1/datasets/{dataset_id}").raise_for_status()
        dataset_id = service.call("GET", f"/v1/models/{name}")["dataset_id"]
        with service.db.session() as session:
            blob = session.get(Blob, session.get(DatasetRow, dataset_id).blob_id)
            assert blob.size < 4000 < 150_000 < blob_sizes(session, [blob.id])[blob.id]
    assert sizes(service, name) == [503] * 20
    scores = service.call("POST", f"/v1/models/{name}/evaluate", json={"dataset_id": dataset_id})
    assert [task["n"] for task in scores["tasks"]] == [503] * 20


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
