"""Replies whose bytes are ready, in memory or in a file."""

import io
from collections.abc import Iterator
from typing import IO

from starlette.responses import Response, StreamingResponse

BINARY = "application/octet-stream"
#: OpenAPI's description of such a body.
BYTES = {"schema": {"type": "string", "format": "binary"}}
_CHUNK_BYTES = 2**20


class JsonBytes(Response):
    """JSON that is already encoded. It skips Starlette's general handling of headers."""

    status_code, background = 200, None

    def __init__(self, body: bytes) -> None:
        self.body = body
        self.raw_headers = [
            (b"content-length", b"%d" % len(body)),
            (b"content-type", b"application/json"),
        ]


def file_response(file: IO[bytes], media_type: str, headers: dict[str, str]) -> StreamingResponse:
    """Send the whole of `file` and close it. The stated length lets a client notice a cut."""
    size = file.seek(0, io.SEEK_END)
    file.seek(0)

    def chunks() -> Iterator[bytes]:
        with file:
            while chunk := file.read(_CHUNK_BYTES):
                yield chunk

    return StreamingResponse(
        chunks(), media_type=media_type, headers=headers | {"Content-Length": str(size)}
    )
