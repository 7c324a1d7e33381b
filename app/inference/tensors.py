"""Tensors to arrays and back, as JSON and in the binary tensor extension's layout."""

import math
import struct
from collections.abc import Sequence
from functools import cache
from itertools import chain
from typing import Any

import numpy as np

from jointfit.errors import InputError
from jointfit.types import Floats, Label
from jointfit_app.inference.schemas import Datatype, InputTensor

#: Binary tensors are little-endian, in row order. Each BYTES element follows its length.
_LENGTH = struct.Struct("<I")
_FLOAT = np.dtype(np.float64)


@cache
def _dtype(datatype: Datatype) -> np.dtype[Any]:
    name = datatype.lower().replace("fp", "float")
    return np.dtype(name).newbyteorder("<")


def read_numbers(tensor: InputTensor, raw: memoryview | None) -> Floats:
    if tensor.datatype == "BYTES" or len(tensor.shape) != 2:
        raise InputError(f"`{tensor.name}` must be numbers, with the shape [rows, features].")
    if 0 in (shape := tensor.shape):
        raise InputError(f"`{tensor.name}` is empty.")
    if raw is not None:
        dtype = _dtype(tensor.datatype)
        _check_size(tensor, len(raw), math.prod(shape) * dtype.itemsize, "bytes")
        return np.frombuffer(raw, dtype).astype(np.float64).reshape(shape)
    cells = _from_json(tensor)
    try:
        values: Floats = np.ndarray(shape, _FLOAT, struct.pack(f"{len(cells)}d", *cells))
    except struct.error:
        message = f"`{tensor.name}` must hold only numbers, in rows of equal length."
        raise InputError(message) from None
    if tensor.datatype in ("FP16", "FP32"):
        with np.errstate(over="ignore"):  # The model refuses what becomes infinite.
            return values.astype(_dtype(tensor.datatype)).astype(np.float64)
    return values


def read_texts(tensor: InputTensor, raw: memoryview | None) -> list[str]:
    if tensor.datatype != "BYTES":
        raise InputError(f"`{tensor.name}` must have the datatype BYTES.")
    if raw is None:
        for text in (texts := _from_json(tensor)):
            if type(text) is not str:
                raise InputError(f"`{tensor.name}` must hold only strings.")
        return texts
    texts, end = [], 0
    try:
        while end < len(raw):
            start = end + _LENGTH.size
            end = start + _LENGTH.unpack_from(raw, end)[0]
            texts.append(str(raw[start:end], "utf-8"))
    except (struct.error, UnicodeDecodeError) as error:
        raise InputError(f"`{tensor.name}` is not a BYTES tensor of UTF-8: {error}.") from None
    if end > len(raw):
        raise InputError(f"`{tensor.name}` ends in the middle of a value.")
    _check_size(tensor, len(texts), math.prod(tensor.shape), "values")
    return texts


def _from_json(tensor: InputTensor) -> list[Any]:
    """The values in row order, whatever their types."""
    if (values := tensor.data) is None:
        raise InputError(f"`{tensor.name}` has neither `data` nor `binary_data_size`.")
    while values and type(first := values[0]) is list:
        if not all(type(row) is list and len(row) == len(first) for row in values):
            break
        values = list(chain.from_iterable(values))
    _check_size(tensor, len(values), math.prod(tensor.shape), "values")
    return values


def _check_size(tensor: InputTensor, found: int, expected: int, unit: str) -> None:
    if found != expected:
        raise InputError(
            f"`{tensor.name}` has {found} {unit}, and its shape {tensor.shape} needs {expected}."
        )


def label_datatype(classes: Sequence[Label] | None) -> Datatype:
    """The datatype that holds each of a model's predictions exactly."""
    if classes is None:
        return "FP64"
    types = set(map(type, classes))
    if types == {bool}:
        return "BOOL"
    if types == {int} and all(abs(int(label)) < 2**63 for label in classes):
        return "INT64"
    if types <= {int, float} and all(float(label) == label for label in classes):
        return "FP64"
    return "BYTES"


def as_json(values: Any, datatype: Datatype) -> Any:
    if datatype == "BYTES":
        return [str(value) for value in values]
    return values.ravel() if isinstance(values, np.ndarray) else values


def as_binary(values: Any, datatype: Datatype) -> bytes:
    if datatype != "BYTES":
        return np.asarray(values, _dtype(datatype)).tobytes()
    encoded = (str(value).encode() for value in values)
    return b"".join(_LENGTH.pack(len(value)) + value for value in encoded)
