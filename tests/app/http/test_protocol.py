import json
import shutil
import socket
import subprocess

import pytest

from jointfit_app.http.protocol import MAX_HEADER_BYTES
from tests.support import deployment
from tests.support.api import QUICK, ROW, store_model, tasks
from tests.support.faults import held
from tests.support.needs import need
from tests.support.servers import wait_until


def test_a_client_that_waits_for_100_continue_gets_it(embedded):
    port = int(embedded.url.rpartition(":")[2])
    with (
        socket.create_connection(("127.0.0.1", port), 60) as client,
        client.makefile("rb") as lines,
    ):
        client.sendall(
            b"POST /v1/jobs HTTP/1.1\r\nHost: localhost\r\nContent-Type: application/json\r\n"
            b"Content-Length: 2\r\nExpect: 100-continue\r\nConnection: close\r\n\r\n"
        )
        assert lines.readline() == b"HTTP/1.1 100 Continue\r\n"
        client.sendall(b"{}")
        assert b"`dataset_id`" in lines.read()


@pytest.mark.parametrize("framing", [[], ["--header", "Transfer-Encoding: chunked"]])
def test_an_offer_of_http2_is_ignored_and_the_request_answered(embedded, framing):
    need(shutil.which("curl"), "curl is not installed")
    path, body = f"/v1/models/{store_model(embedded.db).id}/tasks/a/predict", {"X": [ROW]}
    curl = ["curl", "--silent", "--noproxy", "*", "--http2", *framing, "--data", json.dumps(body)]
    twice = subprocess.check_output([*curl, *[embedded.url + path] * 2])
    assert twice == 2 * embedded.http.post(path, json=body).content
    assert "upgrade" not in embedded.logs()


def test_an_offered_upgrade_keeps_a_late_body_and_the_requests_behind_it(embedded):
    path = f"/v1/models/{store_model(embedded.db).id}/tasks/a/predict"
    body = json.dumps({"X": [ROW]})
    head = f"POST {path} HTTP/1.1\nHost: localhost\nContent-Length: {len(body)}\n"
    offer = "Connection: Upgrade, HTTP2-Settings\nUpgrade: h2c\nHTTP2-Settings: AAEAAEAA\n\n"
    with sent(embedded, head + offer) as client, client.makefile("rb") as replies:
        embedded.call("GET", "/health/live")  # By now the server has read the headers alone.
        rest = f"{body}{head}{offer}{body}{head}Connection: close\n\n{body}"
        client.sendall(rest.replace("\n", "\r\n").encode())
        assert replies.read().count(embedded.http.post(path, content=body).content) == 3


def test_large_cookies_are_taken_and_endless_headers_are_not(embedded):
    embedded.call("GET", "/v1/models", headers={"Cookie": "a=" + "x" * 60_000})
    endless = "GET /v1/models HTTP/1.1\nHost: localhost\nCookie: a=".ljust(MAX_HEADER_BYTES, "x")
    for request in (endless, "CONNECT localhost:80 HTTP/1.1\nHost: localhost\n\n"):
        with sent(embedded, request) as client, client.makefile("rb") as reply:
            assert reply.readline().startswith(b"HTTP/1.1 400")


@pytest.fixture(scope="module")
def impatient(tmp_path_factory):
    settings = {"body_timeout_seconds": 0.5, "keep_alive_seconds": 1, "worker_concurrency": 1}
    with deployment.embedded(tmp_path_factory.mktemp("impatient"), **settings) as service:
        yield service


def sent(service, text):
    client = socket.create_connection(("127.0.0.1", int(service.url.rpartition(":")[2])), 30)
    client.sendall(text.replace("\n", "\r\n").encode())
    return client


@pytest.mark.parametrize("path", ["/v1/datasets", "/v1/jobs", "/v1/models/m/tasks/a/predict"])
def test_a_body_that_stalls_is_timed_out_and_leaves_nothing(impatient, path):
    request = f"POST {path} HTTP/1.1\nHost: localhost\nContent-Length: 100\n\n{{"
    with sent(impatient, request) as client, client.makefile("rb") as reply:
        assert reply.readline().startswith(b"HTTP/1.1 408")
        assert b"JOINTFIT_BODY_TIMEOUT_SECONDS" in reply.read()
    wait_until(lambda: not [*impatient.folder.glob("*/jointfit-request-*")], "its files to go")


def test_an_idle_connection_is_closed_by_its_setting_and_a_waiting_one_is_not(impatient):
    with held(impatient):
        job_id = impatient.submit(impatient.upload(tasks()), **QUICK)
        request = f"GET /v1/jobs/{job_id}?wait=1.2 HTTP/1.1\nHost: localhost\n\n"
        with sent(impatient, request) as client, client.makefile("rb") as reply:
            assert reply.readline().startswith(b"HTTP/1.1 200")
            assert (
                job_id.encode() in reply.read()
            )  # By default this would outlast the socket's 30 s.
