"""Replies whose bytes are ready, in memory or in a file."""

import io
from collections.abc import Iterator
from typing import IO

from starlette.requests import Request
from starlette.responses import Response, StreamingResponse

BINARY = "application/octet-stream"
CSV = "text/csv"
PARQUET = "application/vnd.apache.parquet"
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


def preferred_type(request: Request, *offered: str) -> str:
    """The one that `Accept` ranks highest, the earlier of two equals; or else the first offered."""
    ranked = []
    for choice in request.headers.get("accept", "").lower().replace(" ", "").split(","):
        kind, *parameters = choice.split(";")
        # Parquet went by other names before it was registered.
        kind = PARQUET if kind.endswith("parquet") else kind
        # Qualities are written 0, 0.5 or 1, so they sort as text once their zeros are dropped.
        quality = next((p[2:] for p in parameters if p.startswith("q=")), "1").rstrip("0.")
        if kind in offered and quality:
            ranked.append((quality, kind))
    return max(ranked, key=lambda choice: choice[0], default=("", offered[0]))[1]
