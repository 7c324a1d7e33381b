"""The client behind a proxy that loses replies and is sometimes busy."""

import threading
from http.server import BaseHTTPRequestHandler, HTTPServer

import pytest

from jointfit import Client
from jointfit.client import ServiceError, UnreachableError
from jointfit.errors import InputError
from tests.support.commands import saved, table, unique


class Unreliable(BaseHTTPRequestHandler):
    """Meets each request with the server's next fault: "lose" the reply, a status, or None."""

    def relay(self):
        body = self.rfile.read(int(self.headers.get("Content-Length", 0)))
        fault = self.server.faults.pop(0) if self.server.faults else None
        if isinstance(fault, int):
            self.answer(fault, {"Retry-After": "7"}, b"<html>busy</html>")
            return
        headers = {name: value for name, value in self.headers.items() if name != "Host"}
        reply = self.server.service.request(self.command, self.path, content=body, headers=headers)
        if fault != "lose":
            self.answer(reply.status_code, reply.headers, reply.content)

    def answer(self, status, headers, content):
        self.send_response_only(status)
        for header in headers.items():
            self.send_header(*header)
        self.end_headers()
        self.wfile.write(content)

    do_GET = do_POST = do_DELETE = relay


@pytest.fixture
def proxy(embedded):
    with HTTPServer(("127.0.0.1", 0), Unreliable) as server:
        server.service, server.faults = embedded.http, []
        threading.Thread(target=server.serve_forever, args=[0.01], daemon=True).start()
        yield server
        server.shutdown()


@pytest.fixture
def pauses(monkeypatch):
    taken = []
    monkeypatch.setattr("jointfit.client.transport.sleep", taken.append)
    return taken


@pytest.fixture
def client(proxy, pauses):
    with Client(f"127.0.0.1:{proxy.server_port}", retries=2) as connected:
        yield connected


def test_lost_replies_create_and_delete_once(client, proxy, tmp_path):
    name = unique("once")
    proxy.faults = ["lose", "lose"]
    dataset = client.upload(saved(table(), tmp_path / "data.csv"), name=name)
    assert [entry.id for entry in client.datasets() if entry.name == name] == [dataset.id]

    for _ in range(2):
        proxy.faults = ["lose", "lose"]
        client.train(dataset, method="pooled", name=name, report=False)
    assert len([job for job in client.jobs() if job.name == name]) == 2

    proxy.faults = [None, "lose"]
    client.delete_model(name)
    assert [model.version for model in client.models(name=name)] == [1]


def test_a_busy_service_is_given_the_time_it_asks_for(client, proxy, pauses):
    proxy.faults = [503, 429]
    assert client.methods()
    assert pauses == [7, 7]


def test_by_default_a_service_that_has_answered_may_be_away_for_a_minute(proxy, pauses):
    with Client(f"127.0.0.1:{proxy.server_port}") as client:
        proxy.faults = ["lose"] * 5
        with pytest.raises(UnreachableError):
            client.methods()
        client.methods()
        proxy.faults = ["lose"] * 15
        assert client.methods()
        pauses.clear()
        proxy.faults = ["lose"] * 100
        with pytest.raises(UnreachableError):
            client.methods()
        assert 30 < sum(pauses) <= 60


def test_waiting_outlasts_the_retries(client, proxy):
    job = client.submit(client.upload(table()), method="pooled", report=False)
    proxy.faults = ["lose", "lose", "lose", 502, 502, 502]
    assert client.wait(job).job_id == job.id


@pytest.mark.parametrize(
    ("faults", "error", "cause"),
    [
        (["lose"] * 3, UnreachableError, "Cannot reach"),
        ([503] * 3, ServiceError, "503"),
        ([500], ServiceError, "500"),
        ([200], ServiceError, "jointfit service"),
    ],
)
def test_retries_end(client, proxy, faults, error, cause):
    proxy.faults = list(faults)
    with pytest.raises(error, match=cause):
        client.methods()


def test_secrets_stay_out_of_messages():
    with pytest.raises(InputError) as raised:
        Client(api_key="jf_sec\nret")
    assert "jf_sec" not in str(raised.value)
    with Client("http://me:secret@127.0.0.1:8000/prefix/") as client:
        assert client.url == "http://127.0.0.1:8000/prefix"
