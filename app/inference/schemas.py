"""The messages of the Open Inference Protocol."""

from typing import Annotated, Any, Literal

from pydantic import BaseModel, ConfigDict, Field

from jointfit.validation import Checked
from jointfit_app.models.schemas import UnknownTask

Datatype = Literal[
    "BOOL",
    "UINT8",
    "UINT16",
    "UINT32",
    "UINT64",
    "INT8",
    "INT16",
    "INT32",
    "INT64",
    "FP16",
    "FP32",
    "FP64",
    "BYTES",
]
_Size = Annotated[int, Field(ge=0, lt=2**31, strict=True)]


class InputParameters(BaseModel):
    """Other servers' parameters, here and below, are ignored."""

    binary_data_size: _Size | None = Field(None, description="In place of `data`.")


class InputTensor(Checked):
    name: Literal["X", "task"]
    shape: list[_Size] = Field(max_length=2)
    datatype: Datatype
    parameters: InputParameters | None = None
    data: list[Any] | None = Field(None, description="Flat in row order, or nested.")


class OutputParameters(BaseModel):
    binary_data: bool | None = None
    classification: Literal[0] = Field(0, description="This extension is not served.")


class RequestedOutput(Checked):
    name: Literal["predictions", "probabilities"]
    parameters: OutputParameters | None = None


class RequestParameters(BaseModel):
    binary_data_output: bool = False
    unknown_task: UnknownTask = "error"
    threshold: float | None = None


_EXAMPLE: dict[str, Any] = {
    "inputs": [
        {"name": "X", "shape": [2, 2], "datatype": "FP64", "data": [60, 2, 35.5, 1]},
        {"name": "task", "shape": [1], "datatype": "BYTES", "data": ["york"]},
    ]
}


class InferenceRequest(Checked):
    model_config = ConfigDict(json_schema_extra={"examples": [_EXAMPLE]})

    id: str | None = None
    model_name: str | None = Field(None, description="KServe's client sends it. The path decides.")
    model_version: str | None = Field(None, description="Likewise.")
    parameters: RequestParameters | None = None
    inputs: list[InputTensor] = Field(max_length=2)
    outputs: list[RequestedOutput] | None = Field(None, max_length=2)


class TensorMetadata(BaseModel):
    name: str
    datatype: Datatype
    shape: list[int]


class OutputTensor(TensorMetadata):
    parameters: dict[str, int] | None = None
    data: list[Any] | None = None


class InferenceResponse(BaseModel):
    model_name: str
    model_version: str | None = None
    id: str | None = None
    parameters: dict[str, str] = Field(
        description="`model_id`; and `classes` and `warnings`, each a list written as JSON."
    )
    outputs: list[OutputTensor]


class ServerMetadata(BaseModel):
    name: str
    version: str
    extensions: list[str]


class ModelMetadata(BaseModel):
    name: str
    versions: list[str]
    platform: str
    inputs: list[TensorMetadata]
    outputs: list[TensorMetadata]
