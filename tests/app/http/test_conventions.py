import json
import logging
from concurrent.futures import ThreadPoolExecutor
from urllib.parse import quote

import httpx
import pytest
from sqlalchemy import func, select

from jointfit_app.logs import Formatter
from jointfit_app.storage.blobs import Blob
from tests.support.api import QUICK, ROW, own_api, problem, store_model, tasks

JSON = {"Content-Type": "application/json"}
ODD_NAMES = [
    *["007", "7", "NA", "north/east", "Zürich", "..", ".", "%", "100%25", "%2F", "a/predict"],
    *["/", "a b", "a+b", "a?b#c", "x/tasks/y", "a\\b", "東京", "<b>", "a\nb"],
]


def test_unknown_paths_and_methods_are_problems(embedded):
    assert "/v1/nothing" in problem(embedded.http.get("/v1/nothing"), 404, "not_found")
    reply = embedded.http.patch("/v1/methods")
    problem(reply, 405, "method_not_allowed")
    assert "GET" in reply.headers["allow"]


@pytest.mark.parametrize("kind", ["datasets", "models", "jobs"])
@pytest.mark.parametrize("ref", ["nope", "%00", "%FF", "a@%00", "a@99999999999999999999", "a@²"])
def test_an_unknown_id_is_404(service, kind, ref):
    problem(service.http.get(f"/v1/{kind}/{ref}"), 404, "not_found")


@pytest.mark.parametrize(
    "body",
    [
        b"",
        b"{",
        b"null",
        b"[]",
        b"\xff\xfe",
        b"[" * 100_000,
        b'{"dataset_id": NaN, "version": NaN, "X": [[NaN]], "tasks": 1e999}',
        b'{"dataset_id": "\\ud800", "\\ud800": 1}',
        b'{"dataset_id": "\\u0000"}',
        b'{"version": ' + b"9" * 5000 + b"}",
    ],
    ids=range(10),
)
def test_no_body_is_a_500(service, name, body):
    store_model(service.db, name)
    model = f"/v1/models/{name}"
    for method, path in [
        ("POST", "/v1/datasets"),
        ("POST", "/v1/jobs"),
        ("POST", f"{model}/tasks"),
        ("POST", f"{model}/tasks/a/predict"),
        ("POST", f"{model}/tasks/a/transform"),
        ("POST", f"{model}/predict"),
        ("POST", f"{model}/evaluate"),
        ("PUT", f"{model}/aliases/production"),
        ("POST", f"/v2/models/{name}/infer"),
    ]:
        reply = service.http.request(method, path, content=body, headers=JSON)
        assert reply.status_code in (400, 404, 413, 422), (path, reply.text)
        problem(reply, reply.status_code)


@pytest.mark.parametrize(
    ("body", "cause"),
    [
        (b"[" * 100_000, "nested too deeply"),
        (b'{"name": "Z\xfcrich"}', "0xfc in position 11"),
        (b'{"dataset_id": "x",}', "at character"),
        (b'{"dataset_id": "x", "report": "x"}', "`report`: Input should be 'auto' or a valid bool"),
        (b'{"dataset_id": "x", "int": 1}', "`int`: unknown field"),
    ],
    ids=range(5),
)
def test_a_refused_body_has_its_cause_named(embedded, body, cause):
    assert cause in problem(embedded.http.post("/v1/jobs", content=body, headers=JSON), 422)


def test_an_unknown_field_is_named(embedded, name):
    store_model(embedded.db, name)
    for path, body in [
        ("/v1/datasets", {"tasks": tasks()}),
        (f"/v1/models/{name}/tasks/a/predict", {"X": [ROW]}),
        (f"/v1/models/{name}/evaluate", {"dataset_id": "x"}),
    ]:
        assert "colour" in problem(embedded.http.post(path, json=body | {"colour": 1}), 422)


def test_an_option_in_the_query_is_refused_and_not_ignored(embedded, name):
    store_model(embedded.db, name)
    for path, body in [
        ("/v1/datasets", {"tasks": tasks()}),
        (f"/v1/models/{name}/tasks/a/predict", {"X": [ROW]}),
        (f"/v2/models/{name}/infer", {}),
    ]:
        assert "`problem`" in problem(embedded.http.post(f"{path}?problem=x", json=body), 422)
    embedded.call("GET", "/v1/models?_=1")


def test_any_text_is_a_task_name_in_a_path(service):
    model_id = service.train(service.upload(tasks(ODD_NAMES)), **QUICK)
    base = f"/v1/models/{model_id}"
    together = {"X": [ROW] * len(ODD_NAMES), "task": ODD_NAMES}
    expected = service.call("POST", f"{base}/predict", json=together)["predictions"]
    assert len(set(expected)) == len(ODD_NAMES)
    for task, prediction in zip(ODD_NAMES, expected, strict=True):
        path = f"{base}/tasks/{quote(task, safe='').replace('.', '%2E')}"
        # With a query string the request goes through FastAPI, and without one it does not.
        for route in ("predict", "predict?unknown_task=error"):
            reply = service.call("POST", f"{path}/{route}", json={"X": [ROW]})
            assert (reply["task"], reply["predictions"]) == (task, [pytest.approx(prediction)])
        assert service.call("POST", f"{path}/transform", json={"X": [ROW]})["task"] == task
        assert service.call("GET", f"{path}/coefficients")["task"] == task
    bare = service.call("POST", f"{base}/tasks/north/east/predict", json={"X": [ROW]})
    assert bare["task"] == "north/east"


def test_pages_are_stable_while_the_list_changes(api):
    ids = [store_model(api.db).id for _ in range(5)][::-1]
    first = api.call("GET", "/v1/models", params={"limit": 2})
    api.call("DELETE", f"/v1/models/{ids[1]}")
    store_model(api.db)
    rest = api.call("GET", "/v1/models", params={"limit": 3, "after": first["next"]})
    assert [item["id"] for item in first["items"] + rest["items"]] == ids
    assert rest["next"] is None
    for params in ({"limit": 0}, {"limit": 1001}, {"after": "\0"}):
        assert next(iter(params)) in problem(api.http.get("/v1/models", params=params), 422)


def test_methods_are_listed_in_pages(embedded):
    everything = embedded.call("GET", "/v1/methods")
    assert {"auto", "mtfl", "mtnmf"} <= {method["name"] for method in everything["items"]}
    first = embedded.call("GET", "/v1/methods", params={"limit": 2})
    rest = embedded.call("GET", "/v1/methods", params={"after": first["next"]})
    assert first["items"] + rest["items"] == everything["items"]
    assert rest["next"] is None


def test_concurrent_repeats_store_one_data_set(api):
    def send(_):
        # A client of its own, so each form has another boundary.
        files = {"files": ("a.csv", b"x,y\n1,2.5\n2,3.5\n3,5\n")}
        return httpx.post(f"{api.url}/v1/datasets", files=files, headers=key, timeout=60)

    key = {"Idempotency-Key": "once"}
    with ThreadPoolExecutor(6) as pool:
        replies = list(pool.map(send, range(6)))
    assert {(reply.status_code, reply.text) for reply in replies} == {(201, replies[0].text)}
    assert len(api.call("GET", "/v1/datasets")["items"]) == 1
    with api.db.session() as session:
        assert session.scalar(select(func.count()).select_from(Blob)) == 1

    other = {"files": ("a.csv", b"x,y\n1,2.5\n2,3.5\n3,6\n")}
    problem(api.http.post("/v1/datasets", files=other, headers=key), 422, "idempotency_key_reused")
    api.call("DELETE", replies[0].headers["location"])
    assert api.http.post("/v1/datasets", files=other, headers=key).status_code == 201


def test_of_concurrent_bodies_under_one_key_one_wins(service, name):
    def send(seed):
        body = {"tasks": tasks(seed=seed)}
        return service.http.post("/v1/datasets", json=body, headers={"Idempotency-Key": name})

    with ThreadPoolExecutor(4) as pool:
        assert sorted(reply.status_code for reply in pool.map(send, range(4))) == [201] + [422] * 3


def test_a_refused_request_leaves_its_key_free(service, name):
    key = {"Idempotency-Key": name}
    problem(service.http.post("/v1/datasets", json={"tasks": []}, headers=key), 422)
    assert service.call("POST", "/v1/datasets", json={"tasks": tasks()}, headers=key)["id"]


def test_a_request_has_its_id_in_the_reply_and_the_log(sqlite, caplog):
    caplog.set_level(logging.INFO, "jointfit_app.http.gate")
    caplog.handler.setFormatter(Formatter(as_json=True))
    with own_api(sqlite) as api:
        given = api.http.get("/v1/models/x", headers={"X-Request-ID": "trace-1"})
        odd = api.http.get("/v1/models/x", headers={"X-Request-ID": "<not an id>"})
    assert given.json()["request_id"] == "trace-1"
    assert odd.headers["x-request-id"].isalnum()
    lines = [json.loads(line) for line in caplog.text.splitlines()]
    assert [line["request_id"] for line in lines] == ["trace-1", odd.headers["x-request-id"]]
