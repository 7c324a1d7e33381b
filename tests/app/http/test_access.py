import json
import re
import subprocess

import pytest
from fastapi.routing import iter_route_contexts

from jointfit.errors import InputError
from jointfit_app.access.guards import check_bind
from jointfit_app.main import create_app
from tests.support.api import ROW, make_key, own_api, problem, store_model, until_noticed
from tests.support.deployment import JOINTFIT, environment

PUBLIC = re.compile(r"/|/console/.*|/docs.*|/openapi\.json|/favicon\.ico|(/v2)?/health/\w+")
PREDICTING = {
    "GET /v1/methods",
    "POST /v1/models/{ref}/explain",
    "POST /v1/models/{ref}/forecast",
    "POST /v1/models/{ref}/predict",
    "POST /v1/models/{ref}/tasks/{task}/explain",
    "POST /v1/models/{ref}/tasks/{task}/predict",
    "POST /v1/models/{ref}/tasks/{task}/transform",
    "GET /v2",
    "GET /v2/models/{ref}",
    "GET /v2/models/{ref}/ready",
    "POST /v2/models/{ref}/infer",
    "GET /v2/models/{ref}/versions/{version}",
    "GET /v2/models/{ref}/versions/{version}/ready",
    "POST /v2/models/{ref}/versions/{version}/infer",
}


@pytest.mark.parametrize("filling", ["x", "predict", "x%2Ftasks%2Fx%2Fpredict"])
def test_every_route_needs_the_key_it_should(api, filling):
    callers = [
        {},
        {"Authorization": "Bearer jf_wrong"},
        make_key(api.db, predict_only=True),
        make_key(api.db, metrics_only=True),
        make_key(api.db),
    ]
    walked = set()
    for route in iter_route_contexts(create_app(api.settings).routes):
        for method in route.methods or ["GET"]:
            walked.add(operation := f"{method} {route.path_format}")
            path = re.sub(r"\{\w+\}", filling, route.path_format)
            replies = [api.http.request(method, path, headers=headers) for headers in callers]
            found = [r.status_code if r.status_code in (401, 403) else "in" for r in replies]
            if PUBLIC.fullmatch(route.path_format):
                assert method in ("GET", "HEAD")
                assert found == ["in"] * 5, operation
            else:
                predicts = "in" if operation in PREDICTING else 403
                scrapes = "in" if operation == "GET /metrics" else 403
                assert found == [401, 401, predicts, scrapes, "in"], operation
    assert walked > PREDICTING | {"POST /v1/jobs", "DELETE /v1/datasets/{dataset_id}"}


def test_keys_are_made_listed_and_revoked_by_command(sqlite):
    def keys(*words):
        env = environment(data_dir=sqlite.data_dir)
        return subprocess.run([*JOINTFIT, "keys", *words], env=env, capture_output=True, text=True)

    with own_api(sqlite) as api:
        path, body = f"/v1/models/{store_model(api.db).id}/tasks/a/predict", {"X": [ROW]}
        api.call("POST", path, json=body)
        secret = keys("create", "shop", "--predict-only").stdout.strip()
        key = {"Authorization": f"bearer {secret}"}
        refused = api.http.post(path, json=body)
        problem(refused, 401, "key_required")
        assert refused.headers["www-authenticate"] == "Bearer"
        api.call("POST", path, json=body, headers=key)
        problem(api.http.get("/v1/models", headers=key), 403, "key_not_allowed")

        assert keys("revoke", "shop").returncode == 0
        assert secret not in problem(
            api.http.post(path, json=body, headers=key), 401, "invalid_key"
        )
        problem(api.http.post(path, json=body), 401, "key_required")
        api.call("GET", "/v1/models", headers={"Authorization": f"Bearer {api.local_key}"})

    listing = keys("list", "--json").stdout
    (listed,) = json.loads(listing)
    assert (listed["name"], listed["predict_only"], bool(listed["revoked_at"])) == ("shop", 1, 1)
    stored = b"".join(file.read_bytes() for file in sqlite.data_dir.glob("jointfit.db*"))
    assert listed["id"].encode() in stored
    assert secret[-32:].encode() not in stored + listing.encode()


@pytest.mark.parametrize(
    ("host", "answered"),
    [
        *[(host, True) for host in ["localhost", "LOCALHOST:80", "127.0.0.1:9", "[::1]:8000"]],
        *[(host, False) for host in ["evil.example", "localhost.evil.example", "192.0.2.7", "["]],
        ("127.0.0.1.evil.example", False),
    ],
)
@pytest.mark.parametrize("path", ["/v1/models", "/health/live"])
def test_without_a_key_a_foreign_host_is_refused(embedded, path, host, answered):
    reply = embedded.http.get(path, headers={"Host": host})
    assert reply.is_success is answered
    assert answered or "JOINTFIT_ALLOWED_HOSTS" in problem(reply, 403, "foreign_host")


@pytest.mark.parametrize(
    ("headers", "refused"),
    [
        ({}, False),
        ({"Origin": "http://localhost:8000"}, False),
        ({"Sec-Fetch-Site": "same-origin"}, False),
        ({"Origin": "http://localhost:3000"}, True),
        ({"Origin": "https://evil.example"}, True),
        ({"Origin": "null"}, True),
        ({"Sec-Fetch-Site": "cross-site"}, True),
        ({"Sec-Fetch-Site": "same-site"}, True),
    ],
)
def test_without_a_key_other_sites_cannot_write(embedded, headers, refused):
    headers = headers | {"Host": "localhost:8000"}
    reply = embedded.http.post("/v1/jobs/none/cancel", headers=headers)
    problem(reply, *((403, "cross_site") if refused else (404,)))
    assert embedded.http.get("/health/live", headers=headers).is_success


@pytest.mark.parametrize("header", ["X-Forwarded-For", "Forwarded", "X-Real-IP", "Via"])
def test_without_a_key_a_proxy_that_rewrites_the_host_is_refused(embedded, header):
    reply = embedded.http.get("/v1/models", headers={header: "192.0.2.7"})
    assert "through a proxy" in problem(reply, 403, "foreign_host")


def test_settings_or_a_key_admit_other_hosts(sqlite):
    with own_api(sqlite, allowed_hosts="api, ML.example", allow_remote_without_key=True) as api:
        for host, status in [("ml.example:80", 200), ("192.0.2.7", 200), ("evil.example", 403)]:
            assert api.http.get("/v1/models", headers={"Host": host}).status_code == status
        foreign = make_key(api.db) | {"Host": "other.example", "Origin": "https://app.example"}
        until_noticed()
        problem(api.http.post("/v1/jobs/none/cancel", headers=foreign), 404)
        api.call("GET", "/health/live", headers={"Host": "other.example"})


def test_binding_beyond_loopback_needs_a_key_or_the_setting(store, db):
    for host in ("127.0.0.1", "::1", "localhost"):
        check_bind(store, host)
    for host in ("0.0.0.0", "::", "", "192.0.2.7"):
        with pytest.raises(InputError, match="JOINTFIT_ALLOW_REMOTE_WITHOUT_KEY"):
            check_bind(store, host)
    check_bind(store.model_copy(update={"allow_remote_without_key": True}), "0.0.0.0")
    make_key(db)
    check_bind(store, "0.0.0.0")
