import asyncio
import socket

from jointfit_app.http.protocol import PairedWrites


class Transport:
    def __init__(self):
        self.calls = []

    def write(self, data):
        self.calls.append(data)

    def close(self):
        self.calls.append("closed")

    def is_closing(self):
        return "closed" in self.calls


def test_writes_go_in_pairs_and_none_is_lost_or_late():
    async def scenario():
        paired = PairedWrites(real := Transport())
        for data in (b"head", b"body", b"event"):
            paired.write(data)
        assert real.calls == [b"headbody"]
        await asyncio.sleep(0)
        assert real.calls == [b"headbody", b"event"]
        paired.write(b"last")
        paired.close()
        paired.write(b"too late")
        await asyncio.sleep(0)
        assert real.calls[2:] == [b"last", "closed"]

    asyncio.run(scenario())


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
