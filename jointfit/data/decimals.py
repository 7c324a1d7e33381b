"""Floats that were written with few digits, stored exactly as small integers.

A decimal k / 10^p is parsed to the float nearest to it, and dividing k by 10^p gives the same one.
So counts, indicators and rounded measurements need an eighth to a half of the space of floats.
"""

from collections.abc import Mapping

import numpy as np

from jointfit.archive import prefixed
from jointfit.types import Array, Floats

_FINEST = 1e9
#: The least value of each marks NaN.
_TYPES = (np.int8, np.int16, np.int32)
#: Cells handled at a time, to stay within the cache. Fewer in all are not worth packing.
_BATCH = 2**14


def pack(name: str, values: Floats) -> dict[str, Array]:
    """A vector or matrix as arrays for `unpack`. Only the sign of a zero may be lost."""
    if values.size < _BATCH:
        return {name: values}
    step = _BATCH // values[0].size + 1
    batches = [slice(start, start + step) for start in range(0, len(values), step)]
    # What is whole at one power of ten is whole at the next, so earlier rows need no second look.
    scale, peak = np.ones(values.shape[1:]), np.zeros(values.shape[1:])
    for batch in batches:
        part = values[batch]
        peak = np.fmax(peak, np.fmax.reduce(np.abs(part)))
        while (peak <= (2**31 - 1) / scale).all() and (scale <= _FINEST).all():
            inexact = np.abs(np.rint(part * scale) / scale - part) > 0
            if not inexact.any():
                break
            scale = np.where(inexact.any(axis=0), 10 * scale, scale)
        else:
            return {name: values}
    dtype = next(t for t in _TYPES if np.rint(peak * scale).max() <= np.iinfo(t).max)
    digits = np.empty(values.shape, dtype)
    for batch in batches:
        digits[batch] = np.fmax(np.rint(values[batch] * scale), np.iinfo(dtype).min)
    return prefixed(name, {"digits": digits, "scale": scale})


def unpack(name: str, arrays: Mapping[str, Array]) -> Floats:
    if name in arrays:
        return arrays[name]
    digits = arrays[f"{name}.digits"]
    values = digits / arrays[f"{name}.scale"]
    values[digits == np.iinfo(digits.dtype).min] = np.nan
    return values
