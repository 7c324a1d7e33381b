"""Work for a request stops when its caller has gone, or the server is told to stop."""

import socket
import threading
import time
from contextlib import ExitStack, suppress

import httpx
import psutil
import pytest

from jointfit.interruption import checkpoint
from jointfit.model.model import Model
from tests.support import deployment
from tests.support.api import ROW, own_api, store_model, tasks
from tests.support.servers import is_gone, wait_until

#: Too large for the slots of small files.
LONG_FILE = b"task,age,size,visits\n" + b"a,0.5,-1.0,2.0\n" * 80_000


def started(service, path, **body):
    """The socket of a request that has been sent whole."""
    request = httpx.Request("POST", service.url + path, **body)
    head = "".join(f"{name}: {value}\r\n" for name, value in request.headers.items())
    client = socket.create_connection(("127.0.0.1", request.url.port), 60)
    client.sendall(f"POST {path} HTTP/1.1\r\n{head}\r\n".encode() + request.read())
    return client


@pytest.fixture
def stuck(tmp_path):
    """A service whose only slot for files is taken by a child that will never answer."""
    with deployment.embedded(tmp_path, parse_slots=1, worker_concurrency=1) as service:
        path = f"/v1/models/{store_model(service.db).id}/explain"
        service.upload(tasks())
        readers = [c for c in service.apis[0].children() if c.name().startswith("jointfit.io")]
        assert readers
        for reader in readers:
            reader.suspend()
        with started(service, path, files={"files": ("rows.csv", LONG_FILE)}) as client:
            wait_until(lambda: [*service.folder.glob("*/*/model.npz")], "the file's turn")
            time.sleep(1)  # Nothing outside shows that the child has been handed its work.
            yield service, path, client, lambda: any(map(is_gone, readers))
        for reader in readers:
            with suppress(psutil.NoSuchProcess):
                reader.kill()


def test_a_child_is_killed_and_a_waiting_request_dropped_when_their_callers_go(stuck):
    service, path, client, child_is_gone = stuck

    def requests_with_files():
        return len([*service.folder.glob("*/jointfit-request-*")])

    with started(service, path, files={"files": ("rows.csv", LONG_FILE)}):
        wait_until(lambda: requests_with_files() == 2, "the second request to arrive")
    wait_until(lambda: requests_with_files() == 1, "the second request to be dropped")
    assert not child_is_gone()
    client.close()
    wait_until(child_is_gone, "the child to be killed")
    assert service.upload(tasks())
    assert '"level": "error"' not in service.logs()


def test_sigterm_ends_the_server_in_the_middle_of_a_file(stuck):
    service, _, client, _ = stuck
    assert service.apis[0].stop() == 0
    assert client.recv(100).startswith(b"HTTP/1.1 503")


@pytest.mark.parametrize(
    ("route", "method"),
    [("explain", "explain"), ("tasks/a/explain", "explain"), ("tasks/a/predict", "answer")],
)
def test_rows_sent_as_json_are_abandoned_too(sqlite, monkeypatch, route, method):
    began, ended = threading.Event(), threading.Event()

    def endless(*_, **__):
        began.set()
        with ExitStack() as stack:
            stack.callback(ended.set)
            wait_until(checkpoint, "an interruption", timeout=120)

    monkeypatch.setattr(Model, method, endless)
    body = {"X": [ROW] * 2000} | ({} if "/" in route else {"task": "a"})
    with own_api(sqlite) as api:
        with started(api, f"/v1/models/{store_model(api.db).id}/{route}", json=body):
            assert began.wait(60)
            assert not ended.is_set()
        assert ended.wait(60)
