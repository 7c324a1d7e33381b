"""Train many small related prediction tasks jointly."""

from importlib import import_module
from typing import TYPE_CHECKING, Any

if TYPE_CHECKING:
    from jointfit.client import Client
    from jointfit.embedding.fetching import fetch_encoder
    from jointfit.errors import InputError, JointfitError, JointfitWarning
    from jointfit.estimators import (
        JointClassifier,
        JointRegressor,
        MTFLClassifier,
        MTFLRegressor,
        MTNMFClassifier,
    )
    from jointfit.model.model import Model, load

__all__ = [
    "Client",
    "InputError",
    "JointClassifier",
    "JointRegressor",
    "JointfitError",
    "JointfitWarning",
    "MTFLClassifier",
    "MTFLRegressor",
    "MTNMFClassifier",
    "Model",
    "fetch_encoder",
    "load",
]

# Names load on first use: scikit-learn alone takes over a second to import.
_MODULES = {
    "Client": "client",
    "InputError": "errors",
    "JointClassifier": "estimators",
    "JointRegressor": "estimators",
    "JointfitError": "errors",
    "JointfitWarning": "errors",
    "MTFLClassifier": "estimators",
    "MTFLRegressor": "estimators",
    "MTNMFClassifier": "estimators",
    "Model": "model.model",
    "fetch_encoder": "embedding.fetching",
    "load": "model.model",
}


def __getattr__(name: str) -> Any:
    if name not in _MODULES:
        raise AttributeError(f"module 'jointfit' has no attribute {name!r}")
    return getattr(import_module(f"jointfit.{_MODULES[name]}"), name)


def __dir__() -> list[str]:
    return sorted({*globals(), *__all__})
