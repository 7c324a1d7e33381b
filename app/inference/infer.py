"""One inference request, from its bytes to its reply."""

import json
import zlib
from collections.abc import Mapping
from typing import Any

from starlette.responses import Response

from jointfit.errors import InputError
from jointfit.model.predictor import Answer
from jointfit_app.http.downloads import BINARY, JsonBytes
from jointfit_app.http.errors import ApiError
from jointfit_app.http.forms import validated
from jointfit_app.http.uploads import too_large
from jointfit_app.inference import tensors
from jointfit_app.inference.schemas import (
    Datatype,
    InferenceRequest,
    InputTensor,
    RequestedOutput,
    RequestParameters,
)
from jointfit_app.models.answering import parse_json
from jointfit_app.models.cache import Loaded
from jointfit_app.models.rendering import dumps
from jointfit_app.models.reply_size import check_reply
from jointfit_app.service import Service

#: The length of the JSON that precedes the binary tensors, in a request and in a reply.
JSON_LENGTH = "Inference-Header-Content-Length"
_JSON_LENGTH_KEY = JSON_LENGTH.lower().encode()
_GZIP_OR_DEFLATE = 32 + zlib.MAX_WBITS
_NO_BYTES = memoryview(b"")
_USUAL = RequestParameters()
_EVERY_OUTPUT = [RequestedOutput(name="predictions"), RequestedOutput(name="probabilities")]


def infer(
    loaded: Loaded, headers: Mapping[bytes, bytes], body: bytes, service: Service
) -> Response:
    settings = service.settings
    if (encoding := headers.get(b"content-encoding", b"identity")) != b"identity":
        body = _decompressed(body, encoding.decode("latin-1"), settings.max_json_bytes)
    head, binary = _parts(body, headers.get(_JSON_LENGTH_KEY))
    request = validated(InferenceRequest, parse_json(head))
    inputs = _inputs(request, binary)
    X, tasks = tensors.read_numbers(*inputs["X"]), tensors.read_texts(*inputs["task"])
    check_reply(len(X), loaded.row_bytes, settings.max_reply_bytes)
    parameters = request.parameters or _USUAL
    if len(tasks) not in (1, len(X)):
        raise InputError(
            f"`task` has {len(tasks)} values for {len(X)} rows. Give one, or one a row."
        )
    predictor, task = loaded.model.predictor, tasks[0] if len(tasks) == 1 else tasks
    batch = predictor.intake.rows(X, task, parameters.unknown_task)
    answer = predictor.answer(batch, threshold=parameters.threshold)
    service.monitor.observe(loaded, answer)
    return _reply(loaded, request, answer, parameters.binary_data_output)


def _parts(body: bytes, length: bytes | None) -> tuple[bytes | memoryview, memoryview]:
    """The JSON, of the `length` that a header gives, and the binary tensors after it."""
    if length is None:
        return body, _NO_BYTES
    if not (length.isdigit() and len(length) < 19 and int(length) <= len(body)):
        raise InputError(f"{JSON_LENGTH} must be a length within the body's {len(body)} bytes.")
    return memoryview(body)[: int(length)], memoryview(body)[int(length) :]


def _decompressed(body: bytes, encoding: str, limit: int) -> bytes:
    if encoding not in ("gzip", "deflate"):
        raise ApiError(415, "unsupported_media_type", "Content-Encoding may be gzip or deflate.")
    stream = zlib.decompressobj(_GZIP_OR_DEFLATE)
    try:
        data = stream.decompress(body, limit + 1)
    except zlib.error as error:
        raise InputError(f"The body is not {encoding}: {error}.") from None
    if len(data) > limit:
        raise too_large("The decompressed body", limit, "max_json_bytes")
    if not stream.eof:
        raise InputError(f"The body's {encoding} stream is cut off.")
    return data


def _inputs(
    request: InferenceRequest, binary: memoryview
) -> dict[str, tuple[InputTensor, memoryview | None]]:
    """Each input with its share of the binary data, which follows in the inputs' order."""
    inputs: dict[str, tuple[InputTensor, memoryview | None]] = {}
    used = 0
    for tensor in request.inputs:
        size = tensor.parameters.binary_data_size if tensor.parameters else None
        inputs[tensor.name] = (tensor, None if size is None else binary[used : used + size])
        used += size or 0
    if len(inputs) < 2:
        raise InputError(f"The input `{'task' if 'X' in inputs else 'X'}` is required.")
    if used != len(binary):
        raise InputError(f"The inputs declare {used} binary bytes, and {len(binary)} follow.")
    return inputs


def _reply(loaded: Loaded, request: InferenceRequest, answer: Answer, binary: bool) -> Response:
    if answer.targets:
        raise InputError("This protocol answers one label column at a time. Name it in `task`.")
    classes, rows = answer.classes, len(answer.predictions)
    available: dict[str, tuple[Any, Datatype, list[int]]] = {
        "predictions": (answer.predictions, tensors.label_datatype(classes), [rows])
    }
    parameters = {"model_id": loaded.id}
    if classes is not None:
        available["probabilities"] = (answer.probabilities, "FP64", [rows, len(classes)])
        parameters["classes"] = json.dumps(classes)
    if answer.warnings:
        parameters["warnings"] = json.dumps(answer.warnings)

    outputs, parts = [], []
    for wanted in request.outputs or _EVERY_OUTPUT[: len(available)]:
        if wanted.name not in available:
            raise InputError(f"A regression model has no output `{wanted.name}`.")
        values, datatype, shape = available[wanted.name]
        output: dict[str, Any] = {"name": wanted.name, "datatype": datatype, "shape": shape}
        own_choice = wanted.parameters.binary_data if wanted.parameters else None
        if binary if own_choice is None else own_choice:
            parts.append(tensors.as_binary(values, datatype))
            output["parameters"] = {"binary_data_size": len(parts[-1])}
        else:
            output["data"] = tensors.as_json(values, datatype)
        outputs.append(output)

    reply: dict[str, Any] = {"model_name": loaded.name or loaded.id}
    if loaded.version:
        reply["model_version"] = str(loaded.version)
    if request.id is not None:
        reply["id"] = request.id
    reply["parameters"], reply["outputs"] = parameters, outputs
    head = dumps(reply)
    if not parts:
        return JsonBytes(head)
    headers = {JSON_LENGTH: str(len(head))}
    return Response(b"".join([head, *parts]), 200, headers, BINARY)
