"""From a request's bytes to a prediction's bytes, on the event loop when that is quicker."""

from collections.abc import Callable
from functools import partial
from time import perf_counter, thread_time
from typing import Any, TypeVar

import anyio
import orjson
from starlette.concurrency import run_in_threadpool

from jointfit.errors import InputError, LimitError
from jointfit.model.model import Model
from jointfit_app.http.caller import in_thread
from jointfit_app.http.errors import ApiError, invalid_json
from jointfit_app.http.forms import from_form
from jointfit_app.http.uploads import Upload
from jointfit_app.models.cache import Loaded
from jointfit_app.models.rendering import dumps, prediction_reply
from jointfit_app.models.reply_size import check_reply, interval_bytes, text_bytes
from jointfit_app.models.schemas import FileOptions, UnknownTask
from jointfit_app.service import Service

T = TypeVar("T")

_SMALL_BYTES = 16 * 2**10
_QUICK_SECONDS = 0.002
#: One slow request may only mean that the process was interrupted. This many in a row do not.
_CREDIT = 3
_FEW_ROWS = 1024
#: Files up to this size do not wait behind uploads.
_QUICK_BYTES = 2**20
BESIDE_ROWS = ("exposure", "time")


async def compute(service: Service, loaded: Loaded, size: int, work: Callable[[], T]) -> T:
    """Run `work` for a body of `size` bytes.

    Handing work to a thread costs more than predicting a row, but slow work on the event loop
    holds up every other request. So a small request runs in place while this model's have been
    quick, which leaves a model's first request, and all those of a slow model, to threads.
    Embedding always goes to one, as a few quick texts say nothing about the next.
    """
    if size > _SMALL_BYTES:
        return await in_thread(work, service.batch_turns)
    if not loaded.credit or loaded.model.text_encoders:
        # A thread's own clock leaves out its waits for the GIL, but takes a system call.
        return await anyio.to_thread.run_sync(
            _timed, loaded, work, thread_time, limiter=service.row_turns
        )
    return _timed(loaded, work, perf_counter)


def _timed(loaded: Loaded, work: Callable[[], T], clock: Callable[[], float]) -> T:
    started = clock()
    result = work()
    loaded.credit = _CREDIT if clock() - started < _QUICK_SECONDS else max(0, loaded.credit - 1)
    return result


async def predict(
    service: Service,
    ref: str,
    task: str,
    unknown_task: UnknownTask,
    body: bytes,
    interval: float | None = None,
    threshold: float | None = None,
) -> bytes:
    loaded, parsed = await service.models.get(ref), None
    model = loaded.model
    row_bytes = loaded.row_bytes if interval is None else interval_bytes(model.info)
    if loaded.coalescer and interval is None and threshold is None and len(body) <= _SMALL_BYTES:
        parsed = parse_rows(service, body, row_bytes)
        run = partial(compute, service, loaded, len(body))
        if len(parsed) == 1 and (shared := await loaded.coalescer.answer(parsed["X"], task, run)):
            service.monitor.observe(loaded, shared)
            return dumps(prediction_reply(shared, loaded.id, task))

    def work() -> bytes:
        rows = parsed or parse_rows(service, body, row_bytes)
        answer = model.answer(
            task=task, unknown_task=unknown_task, interval=interval, threshold=threshold, **rows
        )
        service.monitor.observe(loaded, answer)
        return dumps(prediction_reply(answer, loaded.id, task))

    return await compute(service, loaded, len(body), work)


async def on_files(
    service: Service,
    loaded: Loaded,
    upload: Upload,
    function: str,
    asked: dict[str, Any],
    form: type[FileOptions] = FileOptions,
    **arguments: Any,
) -> Any:
    """Apply the model to a form's files, by a function of `file_work`. `asked` is the query."""
    options = from_form(form, upload.fields).model_dump(exclude_none=True)
    path = upload.directory / "model.npz"
    # From memory, not from its blob: this too goes on while the database is down.
    await run_in_threadpool(loaded.model.save, path, text_encoders=False)
    return await service.in_child(
        function,
        quick=upload.size() <= _QUICK_BYTES,
        model_path=str(path),
        files=upload.sources(),
        limits=service.settings.limits(),
        options=options | asked,
        **arguments,
    )


def parse_json(body: bytes | memoryview) -> Any:
    try:
        return orjson.loads(body)
    except orjson.JSONDecodeError as error:
        near = error.doc[error.pos : error.pos + 12]
        raise invalid_json(f"{error.msg} at character {error.pos}, {near!r}") from None


def parse_rows(
    service: Service,
    body: bytes,
    row_bytes: int,
    fields: tuple[str, ...] = ("X",),
    optional: tuple[str, ...] = BESIDE_ROWS,
) -> dict[str, Any]:
    """A JSON object with these fields, and no others. The library checks what `X` holds.

    Args:
        row_bytes: what each row will add to the reply, besides the name of its task.
    """
    if body.startswith(b"--"):
        detail = "This route takes JSON. Send files to POST /v1/models/{ref}/predict."
        raise ApiError(415, "unsupported_media_type", detail)
    parsed = parse_json(body)
    if not isinstance(parsed, dict):
        raise InputError('The body must be an object, such as {"X": [[1.0, 2.0]]}.')
    for field in parsed:
        if field not in fields and field not in optional:
            raise InputError(f"`{field}`: unknown field. The body holds {' and '.join(fields)}.")
    for field in fields:
        if field not in parsed:
            raise InputError(f"`{field}` is required.")
    match parsed["X"]:
        case list(listed):
            rows = len(listed)
        case {"shape": [int(declared) | float(declared), _]}:
            # A few bytes of COO could otherwise ask for billions of predictions.
            if (rows := int(declared)) > max(len(body), _FEW_ROWS):
                raise LimitError(f"`X` declares {rows:,} rows in a body of {len(body):,} bytes.")
        case _:
            rows = 0
    for field in "task", "default_task":
        if isinstance(task := parsed.get(field), str):  # The reply repeats it for each row.
            row_bytes += text_bytes([task])
    if isinstance(kept := parsed.get("keep_columns"), list):  # Null where a record lacks one.
        row_bytes += len("null,") * len(kept)
    check_reply(rows, row_bytes, service.settings.max_reply_bytes)
    return parsed


def parse_rows_of_tasks(
    service: Service, model: Model, body: bytes, row_bytes: int, more: tuple[str, ...] = ()
) -> dict[str, Any]:
    """As `parse_rows`, for rows that come with their `task`, and perhaps with `more` fields."""
    optional = (*BESIDE_ROWS, "default_task", "keep_columns", *more)
    required = ("X",) if model.parts else ("X", "task")
    parsed = parse_rows(service, body, row_bytes, required, (*optional, "task"))
    task, default = parsed.setdefault("task", None), parsed.pop("default_task", None)
    if task is None and model.parts:  # All label columns, for the tasks that the rows name.
        return parsed | {"task": default}
    if default is not None and isinstance(task, list):
        task = parsed["task"] = [default if name in (None, "") else name for name in task]
    if not all(isinstance(name, str) for name in (task if isinstance(task, list) else [task])):
        raise InputError("`task` must be a task's name, or a list with one name a row.")
    return parsed
