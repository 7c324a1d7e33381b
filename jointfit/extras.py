"""Importing the packages that only pretrained encoders and images need."""

import importlib
import os
from types import ModuleType

from jointfit.errors import JointfitError


def extra_module(name: str) -> ModuleType:
    """One of the packages of the extra `text`."""
    # Otherwise ONNX Runtime reports to its maker over the network, from the moment it is imported.
    os.environ["ORT_DISABLE_TELEMETRY"] = "1"
    try:
        return importlib.import_module(name)
    except ModuleNotFoundError as error:
        raise JointfitError(
            f"Encoders and images need the package {error.name}, of the extra `text`. In "
            "jointfit's checkout, run `pip install '.[text]'`.",
            code="missing_extra",
        ) from None
