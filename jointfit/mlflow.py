"""Logging a model to MLflow, and loading it back. MLflow itself is the caller's to install.

What is logged is the model's export, which holds no pickle and opens in every later release.
"""

import os
import tempfile
from importlib import metadata
from pathlib import Path
from typing import Any

import mlflow
from packaging.requirements import Requirement

from jointfit.errors import InputError, warn_of
from jointfit.model.model import Model, load

_EXPORT = "model.npz"


def log_model(model: Any, name: str = "model", **options: Any) -> Any:
    """Log a fitted estimator, a `jointfit.Model` or an exported file, and return its `ModelInfo`.

    `options` are those of `mlflow.pyfunc.log_model`, such as `registered_model_name`.
    """
    if isinstance(model, (str, os.PathLike)):
        model = load(Path(model))
    model = getattr(model, "model_", getattr(model, "_model", model))
    if not isinstance(model, Model):
        raise InputError(
            f"Give a fitted jointfit estimator, a jointfit.Model or an exported file. This "
            f"{type(model).__name__} is not fitted, or is none of them."
        )
    # jointfit is not on PyPI, so its code goes with the model instead of into the requirements.
    options["code_paths"] = [str(Path(__file__).parent), *options.get("code_paths", ())]
    if not options.keys() & {"pip_requirements", "conda_env"}:
        options["pip_requirements"] = _dependencies() + options.pop("extra_pip_requirements", [])
    with tempfile.TemporaryDirectory() as folder:
        model.save(export := Path(folder, _EXPORT))
        return mlflow.pyfunc.log_model(
            name=name, loader_module=__name__, data_path=str(export), **options
        )


def load_model(model_uri: str) -> Model:
    """The model that `log_model` logged, opened by the installed jointfit."""
    with tempfile.TemporaryDirectory() as folder:
        logged = mlflow.artifacts.download_artifacts(model_uri, dst_path=folder)
        if not (export := Path(logged, "data", _EXPORT)).is_file():
            raise InputError(f"{model_uri} was not logged by jointfit.mlflow.log_model.")
        return load(export)


class _PythonFunction:
    """What `mlflow.pyfunc.load_model` and `mlflow models serve` call."""

    def __init__(self, model: Model) -> None:
        self._model = model

    def predict(self, rows: Any, params: dict[str, Any] | None = None) -> Any:
        """A data frame in the columns of `jointfit predict`. `params` are `Model.answer`'s."""
        answer = self._model.answer(rows, **params or {})
        warn_of(answer.warnings)
        return answer.to_frame()


def _load_pyfunc(path: str) -> _PythonFunction:
    """MLflow looks for a function of this name."""
    return _PythonFunction(load(Path(path)))


def _dependencies() -> list[str]:
    """jointfit's requirements, with those of its extras that are installed, at their versions."""
    installed = {package.name.lower().replace("_", "-") for package in metadata.distributions()}
    names = {Requirement(line).name for line in metadata.requires("jointfit") or ()}
    return [f"{name}=={metadata.version(name)}" for name in sorted(names & installed)]
