"""Request bodies, streamed to temporary files."""

import hashlib
import json
import re
from collections.abc import AsyncIterator, Iterable
from contextlib import asynccontextmanager
from dataclasses import dataclass, field
from pathlib import Path
from urllib.parse import unquote

from multipart import MultipartError, MultipartSegment, PushMultipartParser, parse_options_header
from starlette.concurrency import run_in_threadpool
from starlette.requests import ClientDisconnect, Request
from starlette.types import Receive

from jointfit.errors import InputError, LimitError
from jointfit_app.http.errors import ApiError
from jointfit_app.http.scratch import scratch_directory
from jointfit_app.settings import Settings

JSON = "application/json"
FORM = "multipart/form-data"
#: What one upload holds in memory at most, until it is written.
_EXACT_NAME = re.compile(r""";\s*filename\*="?(utf-8|iso-8859-1)'[\w-]*'([^;"\s]+)""", re.I)
_BATCH_BYTES = 2**19


@dataclass
class Upload:
    """A body on disk. A JSON body is one file without a name."""

    directory: Path
    files: list[tuple[str, Path]] = field(default_factory=list)
    fields: dict[str, list[str]] = field(default_factory=dict)

    def sources(self) -> list[list[str]]:
        """Each file's name and path, as a child process takes them."""
        return [[name, str(path)] for name, path in self.files]

    def size(self) -> int:
        return sum(path.stat().st_size for _, path in self.files)

    def fingerprint(self) -> str:
        """Equal for equal uploads, whichever boundary their forms used."""
        digests = []
        for name, path in self.files:
            with path.open("rb") as file:
                digests.append((name, hashlib.file_digest(file, "sha256").hexdigest()))
        return json.dumps([digests, self.fields], sort_keys=True)


def too_large(what: str, limit: int, setting: str) -> ApiError:
    return ApiError(
        413,
        LimitError.code,
        f"{what} is larger than the limit of {limit:,} bytes (JOINTFIT_{setting.upper()}).",
        # Or the server would go on reading the rest.
        {"Connection": "close"},
    )


def is_form(request: Request) -> bool:
    """Whether the body is multipart. If not, it is taken for JSON unless it says otherwise."""
    kind = request.headers.get("content-type", JSON).partition(";")[0].strip().lower()
    if kind not in (JSON, FORM):
        raise ApiError(
            415,
            "unsupported_media_type",
            f"Send JSON with Content-Type: {JSON}, or files as {FORM} (curl -F files=@FILE), "
            f"not {kind}.",
        )
    return kind == FORM


async def read_body(receive: Receive, limit: int) -> bytes:
    """A body that is to be held in memory. It costs less than Starlette's `Request.body`."""
    parts, size = [], 0
    while (message := await receive())["type"] == "http.request":
        parts.append(message.get("body", b""))
        if (size := size + len(parts[-1])) > limit:
            raise too_large("The body", limit, "max_json_bytes")
        if not message.get("more_body"):
            return b"".join(parts)
    raise ClientDisconnect


@asynccontextmanager
async def receive(request: Request, settings: Settings) -> AsyncIterator[Upload]:
    """Write the request's body to a directory that lasts as long as the context."""
    form = is_form(request)
    async with scratch_directory() as directory:
        upload = Upload(directory)
        if form:
            await _receive_form(request, _FormWriter(upload, settings))
            if not upload.files:
                raise InputError("The form holds no file. Send one or more, each as `files`.")
        else:
            upload.files.append(("", directory / "body"))
            with upload.files[0][1].open("wb") as file:
                async for batch in _batches(request):
                    await run_in_threadpool(file.write, batch)
        yield upload


async def _batches(request: Request) -> AsyncIterator[bytearray]:
    batch = bytearray()
    async for chunk in request.stream():
        batch += chunk
        if len(batch) >= _BATCH_BYTES or (batch and not chunk):  # An empty chunk is the last.
            yield batch
            batch = bytearray()


class _FormWriter:
    """Starlette's own form keeps files without a path, which a child process could not open."""

    def __init__(self, upload: Upload, settings: Settings) -> None:
        self._upload, self._settings = upload, settings
        self._part: MultipartSegment
        self._text, self._text_bytes = bytearray(), 0

    def write(self, events: Iterable[MultipartSegment | bytes | None]) -> None:
        """Take each part's head, then its bytes, then None."""
        for event in events:
            if isinstance(event, MultipartSegment):
                self._begin(event)
            elif self._part.filename is not None:
                self._append(event or b"")
            elif event:
                self._count_text(len(event))
                self._text += event
            else:
                self._upload.fields.setdefault(self._part.name, []).append(self._text.decode())
                self._text.clear()

    def _begin(self, part: MultipartSegment) -> None:
        self._part, files = part, self._upload.files
        self._count_text(sum(len(name) + len(value) for name, value in part.headerlist))
        if part.filename is None:
            if part.name == "files":
                raise InputError("`files` must hold a file, not text (curl -F files=@FILE).")
            return
        if part.name != "files":
            raise InputError(f"Send each file as `files`, not as {part.name!r}.")
        if len(files) == (most := self._settings.max_upload_files):
            raise LimitError(f"An upload holds at most {most:,} files (JOINTFIT_MAX_UPLOAD_FILES).")
        name = part.filename.encode("latin-1").decode(errors="replace")
        # .NET sends a name that is not ASCII twice, and only `filename*` is meant to be read.
        if exact := _EXACT_NAME.search(part.header("Content-Disposition")):
            name = unquote(exact[2], exact[1])
        # The sender's name for the file never reaches the file system.
        files.append((name, self._upload.directory / f"file{len(files)}"))

    def _append(self, data: bytes) -> None:
        name, path = self._upload.files[-1]
        if self._part.bytes_received > (limit := self._settings.max_file_bytes):
            raise too_large(f"The file {name!r}", limit, "max_file_bytes")
        with path.open("ab") as file:
            file.write(data)

    def _count_text(self, size: int) -> None:
        self._text_bytes += size
        if self._text_bytes > (limit := self._settings.max_json_bytes):
            raise too_large("The text in the form", limit, "max_json_bytes")


async def _receive_form(request: Request, writer: _FormWriter) -> None:
    boundary = parse_options_header(request.headers["content-type"])[1].get("boundary", "")
    try:
        # As Latin-1, so that a file's name need not be valid UTF-8.
        with PushMultipartParser(boundary, header_charset="latin-1") as parser:
            async for batch in _batches(request):
                await run_in_threadpool(writer.write, parser.parse(batch))
    except (MultipartError, UnicodeError) as error:
        detail = f"The multipart body cannot be read: {error}."
        raise ApiError(400, "invalid_form", detail) from error
