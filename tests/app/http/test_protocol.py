import socket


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
