"""What a model tells the readers, so that they read its files as they read the training data."""

from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass
from typing import Any

from jointfit.data.frame import Kind
from jointfit.types import FeatureSpace


@dataclass(frozen=True)
class Trained:
    """`reading`, `spellings`, `index_base` and `sparse_records` are the training data set's.

    Attributes:
        columns: the feature columns that a task needs, by name and in training order; None where
            they have no names. Given None, or a task never seen, all the shared columns.
        width: how many feature columns that is.
    """

    task_names: Sequence[str]
    feature_space: FeatureSpace
    reading: Mapping[str, Any]
    spellings: Mapping[str, Any]
    index_base: int | None
    sparse_records: bool
    columns: Callable[[str | None], Mapping[str, Kind] | None]
    width: Callable[[str | None], int]
