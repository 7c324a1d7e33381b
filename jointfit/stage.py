"""What every piece of a stored model can do: turn into JSON and arrays, and back."""

from collections.abc import Mapping
from dataclasses import fields
from typing import Any, ClassVar, Self

import numpy as np

from jointfit.errors import FormatError
from jointfit.types import Array, Ints
from jointfit.wording import quoted


class Stage:
    """A dataclass of arrays and JSON values, stored under its `kind`.

    A kind and its field names are part of the model format, and never change once released.
    """

    kind: ClassVar[str]
    kinds: ClassVar[dict[str, type["Stage"]]] = {}

    def __init_subclass__(cls) -> None:
        if "kind" in vars(cls):
            Stage.kinds[cls.kind] = cls

    @staticmethod
    def named(kind: str) -> type["Stage"]:
        if kind not in Stage.kinds:
            raise FormatError.newer(f"model's part {quoted(kind)}")
        return Stage.kinds[kind]

    def dump(self) -> tuple[dict[str, Any], dict[str, Array]]:
        """The JSON values and the arrays, each by the name that it has in an export."""
        values = {f.name: getattr(self, f.name) for f in fields(self)}  # type: ignore[arg-type]
        arrays = {name: value for name, value in values.items() if isinstance(value, np.ndarray)}
        return {name: value for name, value in values.items() if name not in arrays}, arrays

    @classmethod
    def restore(cls, settings: Mapping[str, Any], arrays: Mapping[str, Array]) -> Self:
        return cls(**settings, **arrays)

    def take_tasks(self, order: Ints) -> Self:
        """This stage for the tasks `order`, renumbered from 0. Override it to hold task data."""
        return self
