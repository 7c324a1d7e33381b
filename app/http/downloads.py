"""Replies that are streamed from a file."""

import io
from collections.abc import Iterator
from typing import IO

from starlette.responses import StreamingResponse

BINARY = "application/octet-stream"
#: OpenAPI's description of such a body.
BYTES = {"schema": {"type": "string", "format": "binary"}}
_CHUNK_BYTES = 2**20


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
