"""The Open Inference Protocol's routes. A model's name there is any reference to a model."""

from functools import partial
from typing import Annotated

from fastapi import APIRouter, Depends, Path, Request, Response
from pydantic import BaseModel
from starlette.types import Receive, Scope

from jointfit_app.http import status
from jointfit_app.http.downloads import BINARY, BYTES
from jointfit_app.http.errors import problems
from jointfit_app.http.openapi import request_body
from jointfit_app.http.uploads import JSON, read_body
from jointfit_app.inference.infer import infer
from jointfit_app.inference.schemas import (
    InferenceRequest,
    InferenceResponse,
    ModelMetadata,
    ServerMetadata,
    TensorMetadata,
)
from jointfit_app.inference.tensors import label_datatype
from jointfit_app.models.answering import compute
from jointfit_app.models.cache import Loaded
from jointfit_app.models.schemas import Ref
from jointfit_app.service import Service, ServiceDep

router = APIRouter(prefix="/v2", tags=["Open Inference Protocol"])


class Live(BaseModel):
    live: bool


class Ready(BaseModel):
    ready: bool


class ModelReady(Ready):
    name: str


@router.get("")
async def v2_server_metadata(request: Request) -> ServerMetadata:
    """The server's name, its version and the protocol's extensions that it serves."""
    version = request.app.version
    return ServerMetadata(name="jointfit", version=version, extensions=["binary_tensor_data"])


@router.head("/health/live", include_in_schema=False)
@router.get("/health/live")
async def v2_live() -> Live:
    """As `/health/live`."""
    return Live(live=True)


@router.head("/health/ready", dependencies=[Depends(status.ready)], include_in_schema=False)
@router.get("/health/ready", dependencies=[Depends(status.ready)])
async def v2_ready() -> Ready:
    """As `/health/ready`."""
    return Ready(ready=True)


async def answer(service: Service, loaded: Loaded, scope: Scope, receive: Receive) -> Response:
    settings, headers = service.settings, dict(scope["headers"])
    body = await read_body(receive, settings.max_json_bytes)
    size = settings.max_json_bytes if b"content-encoding" in headers else len(body)
    return await compute(service, loaded, size, partial(infer, loaded, headers, body, service))


async def _by_ref(ref: Ref, service: ServiceDep) -> Loaded:
    return await service.models.get(ref)


async def _by_version(
    ref: Annotated[str, Path(description="A model's name.", examples=["rent"])],
    version: Annotated[str, Path(description="A version or an alias.", examples=["1"])],
    service: ServiceDep,
) -> Loaded:
    return await service.models.get(f"{ref}@{version}")


def _add_model_routes(path: str, name: str, find: object) -> None:
    """The protocol has each of these with and without a version."""

    @router.get(path, name=f"{name}_metadata")
    async def metadata(loaded: Annotated[Loaded, find]) -> ModelMetadata:
        """A model's input and output tensors. -1 stands for any size."""
        return _metadata(loaded)

    @router.get(f"{path}/ready", name=f"{name}_ready")
    async def ready(loaded: Annotated[Loaded, find]) -> ModelReady:
        """Load the model, and answer 200 if it can predict."""
        return ModelReady(name=loaded.name or loaded.id, ready=True)

    @router.post(
        f"{path}/infer",
        name=f"{name}_infer",
        response_model=InferenceResponse,
        responses={200: {"content": {BINARY: BYTES}}, **problems(409, 415)},
        openapi_extra=request_body({JSON: InferenceRequest}),
    )
    async def run(
        loaded: Annotated[Loaded, find], request: Request, service: ServiceDep
    ) -> Response:
        """Predict from `X` (rows × features) and `task` (one value, or one a row).

        Tensors travel as JSON, or after it as in the binary tensor extension.
        """
        return await answer(service, loaded, request.scope, request.receive)


_add_model_routes("/models/{ref}", "v2_model", Depends(_by_ref))
_add_model_routes("/models/{ref}/versions/{version}", "v2_version", Depends(_by_version))


def _metadata(loaded: Loaded) -> ModelMetadata:
    info, schema = loaded.model.info, loaded.model.schema
    first = next(iter(schema.tasks.numbers.values()))
    width = schema.input_width(first) if info.feature_space == "shared" else None
    outputs = [
        TensorMetadata(name="predictions", datatype=label_datatype(info.classes), shape=[-1])
    ]
    if info.classes is not None:
        shape = [-1, len(info.classes)]
        outputs.append(TensorMetadata(name="probabilities", datatype="FP64", shape=shape))
    return ModelMetadata(
        name=loaded.name or loaded.id,
        versions=[] if loaded.version is None else [str(loaded.version)],
        platform="jointfit",
        inputs=[
            TensorMetadata(name="X", datatype="FP64", shape=[-1, width or -1]),
            TensorMetadata(name="task", datatype="BYTES", shape=[-1]),
        ],
        outputs=outputs,
    )
