"""Reading an encoder from a folder, or from the Hugging Face hub. Nothing else downloads."""

import os
import re
from pathlib import Path
from typing import Any

import numpy as np

from jointfit.api_types import Pooling, TextEncoderInfo
from jointfit.embedding.image_runtime import ImageRuntime
from jointfit.embedding.runtime import EncoderFiles, Runtime, invalid_encoder, shared_runtime
from jointfit.embedding.text_config import TextConfig, read_json
from jointfit.embedding.text_encoder import TextEncoder
from jointfit.embedding.text_runtime import TextRuntime
from jointfit.errors import InputError, JointfitError
from jointfit.extras import extra_module
from jointfit.types import TEXT_FORMS
from jointfit.wording import quoted

_GRAPHS = ("onnx/model.onnx", "model.onnx")
_IMAGE_CONFIG = "preprocessor_config.json"
#: What is downloaded. sentence-transformers keeps a module in a folder such as `0_Transformer`.
_HUB_FILES = [
    *(folder + file for folder in ("", "0_*/") for file in (*_GRAPHS, "tokenizer.json")),
    "*config.json",
    "config_sentence_transformers.json",
    "modules.json",
]
_HUB_NAME = re.compile(r"\w[\w.-]*/[\w.-]+", re.ASCII)
_NAME = re.compile(r"\w[\w.-]{0,99}", re.ASCII)
_FEWEST_TOKENS, _MOST_TOKENS = 8, 2048
_EXPORT = "`optimum-cli export onnx --model NAME FOLDER` converts a model that has none."


def fetch_encoder(
    source: str | os.PathLike[str],
    *,
    name: str | None = None,
    prefix: str | None = None,
    max_tokens: int | None = None,
    pooling: Pooling | None = None,
) -> TextEncoder:
    """An ONNX encoder from a folder or, given `owner/model`, from the Hugging Face hub.

    One with a preprocessor_config.json takes images, and no argument but `name`.

    Args:
        name: by default the last part of `source`.
        prefix: put before every text. By default the encoder's default prompt, or E5's "query: ".
        max_tokens: a text is cut to so many. By default the encoder's own length, up to 512.
        pooling: `mean`, `max`, `cls` or `lasttoken`. By default what the encoder's files state.
    """
    if max_tokens is not None and not _FEWEST_TOKENS <= max_tokens <= _MOST_TOKENS:
        raise InputError(f"`max_tokens` must be from {_FEWEST_TOKENS} to {_MOST_TOKENS:,}.")
    origin, folder, revision = os.fspath(source), Path(source).expanduser(), None
    on_hub = isinstance(source, str) and _HUB_NAME.fullmatch(source) and not folder.exists()
    if not (on_hub or folder.is_dir()):
        raise InputError(
            f"{quoted(origin)} is neither a folder nor a name on the hub, such as "
            "intfloat/e5-small-v2."
        )
    name = _checked(re.sub(r"[^\w.-]+", "-", folder.resolve().name) if name is None else name)
    extra_module("onnxruntime")  # Its absence should not cost a download.
    if on_hub:
        folder = _download(origin)
        revision = folder.name
    else:
        origin = folder.resolve().name
    identity = {"name": name, "source": origin, "revision": revision}
    options = {"pooling": pooling, "prefix": prefix, "max_tokens": max_tokens}
    try:
        if (folder / _IMAGE_CONFIG).is_file():
            info, files = _image_encoder(folder, identity, options)
        else:
            info, files = _text_encoder(folder, identity, options)
    except InputError:
        raise
    except (AttributeError, KeyError, TypeError, ValueError) as error:
        raise invalid_encoder(f"The configuration of {origin} cannot be read: {error}.") from error
    return TextEncoder(info, {info.sha256: files}.__getitem__)


def _text_encoder(
    folder: Path, identity: dict[str, Any], options: dict[str, Any]
) -> tuple[TextEncoderInfo, EncoderFiles]:
    config = TextConfig(folder, identity["source"])
    files = _read_files(config.transformer, "tokenizer.json", identity["source"])
    runtime = shared_runtime(TextRuntime, sha256 := files.sha256(), lambda: files)
    info = _tried_out(runtime, identity | config.settings(runtime, **options), sha256)
    config.check_dimension(info)
    return info, files


def _image_encoder(
    folder: Path, identity: dict[str, Any], options: dict[str, Any]
) -> tuple[TextEncoderInfo, EncoderFiles]:
    source = identity["source"]
    if given := [name for name, value in options.items() if value is not None]:
        raise InputError(f"`{given[0]}` is for text encoders, and {source} takes images.")
    files = _read_files(folder, _IMAGE_CONFIG, source)
    runtime = shared_runtime(ImageRuntime, sha256 := files.sha256(), lambda: files)
    settings = runtime.settings(source, read_json(folder / "config.json"))
    return _tried_out(runtime, identity | settings, sha256), files


def _tried_out(runtime: Runtime, fields: dict[str, Any], sha256: str) -> TextEncoderInfo:
    info = TextEncoderInfo(**fields, sha256=sha256, size=runtime.size, dimension=0)
    info.dimension = runtime.try_out(info)
    return info


def _checked(name: str) -> str:
    if not _NAME.fullmatch(name) or name in (*TEXT_FORMS, "auto"):
        raise InputError(
            f"An encoder cannot be named {quoted(name)}. Give a `name` of up to 100 letters, "
            f"digits and - _ . other than auto, {', '.join(TEXT_FORMS)}."
        )
    return name


def _read_files(folder: Path, preprocessor: str, origin: str) -> EncoderFiles:
    graph = next((folder / name for name in _GRAPHS if (folder / name).is_file()), None)
    if graph is None:
        raise invalid_encoder(f"{origin} has no ONNX file ({' or '.join(_GRAPHS)}). {_EXPORT}")
    if not (folder / preprocessor).is_file():
        raise invalid_encoder(
            f"{origin} has no tokenizer.json, as a text encoder has, and no {_IMAGE_CONFIG}, as an "
            f"image encoder has. {_EXPORT}"
        )
    return EncoderFiles(np.fromfile(graph, np.uint8), np.fromfile(folder / preprocessor, np.uint8))


def _download(repository: str) -> Path:
    """The model's folder in the hub client's cache, which is named for its commit.

    Under `HF_HUB_OFFLINE=1`, or with no network, the client gives what it has cached.
    """
    hub = extra_module("huggingface_hub")
    try:
        return Path(hub.snapshot_download(repository, allow_patterns=_HUB_FILES))
    except Exception as error:  # The client lets its HTTP library's own errors through.
        status = getattr(getattr(error, "response", None), "status_code", None)
        if status in (401, 403, 404):
            raise invalid_encoder(
                f"There is no folder {repository}, and the hub has no such model that you may "
                "read. Check the name, or set HF_TOKEN for a private one."
            ) from error
        problem = f"The hub did not give {repository} ({type(error).__name__}). Check the network"
        if hub.constants.HF_HUB_OFFLINE:
            problem = (
                f"{repository} is not in the hub's cache on this machine. Unset HF_HUB_OFFLINE"
            )
        raise JointfitError(
            f"{problem}, or download the model elsewhere and add its folder.",
            code="hub_unreachable",
        ) from error
