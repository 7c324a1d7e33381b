"""Type names shared across the library."""

from collections.abc import Callable
from typing import Any, Literal, TypeAlias

import numpy as np
from numpy.typing import NDArray

Array: TypeAlias = NDArray[Any]
Floats: TypeAlias = NDArray[np.float64]
Ints: TypeAlias = NDArray[np.int64]
Bools: TypeAlias = NDArray[np.bool_]
#: Rows × features in float64: a NumPy array or a `scipy.sparse.csr_array`.
Matrix: TypeAlias = Any

Label: TypeAlias = bool | int | float | str
Problem: TypeAlias = Literal["regression", "classification"]
Effort: TypeAlias = Literal["normal", "high"]
FeatureSpace: TypeAlias = Literal["shared", "per_task"]
LabelScale: TypeAlias = Literal["auto", "shared", "per_task"]
Preprocess: TypeAlias = Literal["auto", "none"]
#: Called with the share of the work done so far, from 0 to 1.
Progress: TypeAlias = Callable[[float], None]

#: The forms that a text column can take, besides an encoder's embeddings, which go by its name.
TEXT_FORMS = WORDS, CHARACTERS, NO_TEXT = "words", "characters", "none"


def no_progress(fraction: float) -> None:
    """The `Progress` of a caller who is not watching."""


def within(progress: Progress, start: float, share: float, total: float = 1.0) -> Progress:
    """The progress of a piece of work that begins at `start` and takes `share`, out of `total`."""
    return lambda fraction: progress((start + share * fraction) / total)
