"""Request bodies, streamed to temporary files."""

import hashlib
import json
from collections.abc import AsyncIterator, Callable
from contextlib import asynccontextmanager
from dataclasses import dataclass, field
from pathlib import Path
from typing import IO

from python_multipart.exceptions import FormParserError
from python_multipart.multipart import MultipartParser, parse_options_header
from starlette.concurrency import run_in_threadpool
from starlette.requests import Request

from jointfit.errors import InputError, LimitError
from jointfit_app.http.errors import ApiError
from jointfit_app.http.scratch import scratch_directory
from jointfit_app.settings import Settings

JSON = "application/json"
FORM = "multipart/form-data"
_BATCH_BYTES = 4 * 2**20


@dataclass
class Upload:
    """A body on disk. A JSON body is one file without a name."""

    directory: Path
    files: list[tuple[str, Path]] = field(default_factory=list)
    fields: dict[str, list[str]] = field(default_factory=dict)

    def sources(self) -> list[list[str]]:
        """Each file's name and path, as a child process takes them."""
        return [[name, str(path)] for name, path in self.files]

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


async def read_body(request: Request, limit: int) -> bytes:
    """The body of a route whose own limit is an upload's, where it is to be held in memory."""
    size = int(request.headers.get("content-length", 0))
    body = bytearray()
    if size <= limit:
        async for chunk in request.stream():
            body += chunk
            if (size := len(body)) > limit:
                break
    if size > limit:
        raise too_large("The body", limit, "max_json_bytes")
    return bytes(body)


@asynccontextmanager
async def receive(request: Request, settings: Settings) -> AsyncIterator[Upload]:
    """Write the request's body to a directory that lasts as long as the context."""
    form = is_form(request)
    async with scratch_directory() as directory:
        upload = Upload(directory)
        if form:
            reader = _FormReader(request.headers["content-type"], upload, settings)
            try:
                await _pump(request, reader.write)
            finally:
                reader.close_file()
            reader.check_whole()
        else:
            upload.files.append(("", directory / "body"))
            with upload.files[0][1].open("wb") as file:
                await _pump(request, file.write)
        yield upload


async def _pump(request: Request, write: Callable[[bytes], object]) -> None:
    batch: list[bytes] = []
    size = 0
    async for chunk in request.stream():
        batch.append(chunk)
        size += len(chunk)
        if size >= _BATCH_BYTES:
            await run_in_threadpool(write, b"".join(batch))
            batch, size = [], 0
    await run_in_threadpool(write, b"".join(batch))


def _bad_form(reason: str) -> ApiError:
    return ApiError(400, "invalid_form", f"The multipart body cannot be read: {reason}.")


class _FormReader:
    """Starlette's own keeps files without a path, which a child process could not open."""

    def __init__(self, content_type: str, upload: Upload, settings: Settings) -> None:
        self._upload = upload
        self._settings = settings
        self._header = bytearray()
        self._disposition = b""
        self._field = ""
        self._value = bytearray()
        self._file: IO[bytes] | None = None
        self._text_bytes = 0
        self._ended = False
        boundary = parse_options_header(content_type)[1].get(b"boundary")
        if not boundary:
            raise _bad_form("its Content-Type names no boundary")
        try:
            self._parser = MultipartParser(
                boundary,
                {
                    "on_header_field": self._on_header,
                    "on_header_value": self._on_text,
                    "on_header_end": self._on_header_end,
                    "on_headers_finished": self._on_headers_finished,
                    "on_part_data": self._on_data,
                    "on_part_end": self._on_part_end,
                    "on_end": self._on_end,
                },
            )
        except FormParserError as error:
            raise _bad_form(str(error)) from error

    def write(self, data: bytes) -> None:
        try:
            self._parser.write(data)
        except (FormParserError, UnicodeError) as error:
            raise _bad_form(str(error)) from error

    def close_file(self) -> None:
        file, self._file = self._file, None
        if file is not None:
            file.close()

    def check_whole(self) -> None:
        if not self._ended:
            raise _bad_form("it ends before its closing boundary")
        if not self._upload.files:
            raise InputError("The form holds no file. Send one or more, each as `files`.")

    def _count_text(self, size: int) -> None:
        self._text_bytes += size
        if self._text_bytes > (limit := self._settings.max_json_bytes):
            raise too_large("The text in the form", limit, "max_json_bytes")

    def _on_header(self, data: bytes, start: int, end: int) -> None:
        self._count_text(end - start)
        self._header += data[start:end]

    def _on_text(self, data: bytes, start: int, end: int) -> None:
        self._count_text(end - start)
        self._value += data[start:end]

    def _on_header_end(self) -> None:
        if self._header.lower() == b"content-disposition":
            self._disposition = bytes(self._value)
        self._header.clear()
        self._value.clear()

    def _on_headers_finished(self) -> None:
        options = parse_options_header(self._disposition)[1]
        self._disposition = b""
        if b"name" not in options:
            raise _bad_form("a part has no name")
        self._field = options[b"name"].decode()
        if b"filename" not in options:
            if self._field == "files":
                raise InputError("`files` must hold a file, not text (curl -F files=@FILE).")
            return
        if self._field != "files":
            raise InputError(f"Send each file as `files`, not as {self._field!r}.")
        files = self._upload.files
        if len(files) == (most := self._settings.max_upload_files):
            raise LimitError(f"An upload holds at most {most:,} files (JOINTFIT_MAX_UPLOAD_FILES).")
        # The sender's name for the file never reaches the file system.
        path = self._upload.directory / f"file{len(files)}"
        # Browsers, curl and httpx write a quotation mark in a name as %22.
        files.append((options[b"filename"].decode(errors="replace").replace("%22", '"'), path))
        self._file = path.open("wb")

    def _on_data(self, data: bytes, start: int, end: int) -> None:
        if self._file is None:
            self._on_text(data, start, end)
            return
        if self._file.tell() + end - start > (limit := self._settings.max_file_bytes):
            raise too_large(f"The file {self._upload.files[-1][0]!r}", limit, "max_file_bytes")
        self._file.write(memoryview(data)[start:end])

    def _on_part_end(self) -> None:
        if self._file is None:
            self._upload.fields.setdefault(self._field, []).append(self._value.decode())
            self._value.clear()
        self.close_file()

    def _on_end(self) -> None:
        self._ended = True
