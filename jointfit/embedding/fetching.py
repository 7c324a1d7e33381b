"""Reading a text encoder from a folder, or from the Hugging Face hub. Nothing else downloads."""

import json
import os
import re
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from functools import partial
from pathlib import Path
from typing import Any, TypeAlias, get_args

import numpy as np

from jointfit.api_types import Pooling, TextEncoderInfo
from jointfit.embedding.runtime import EncoderFiles, extra_module, shared_runtime
from jointfit.embedding.text_encoder import TextEncoder
from jointfit.errors import InputError, JointfitError
from jointfit.types import TEXT_FORMS
from jointfit.wording import quoted

#: Finds one of the encoder's files by its path in the hub's layout.
Finder: TypeAlias = Callable[[str], Path | None]

_GRAPHS = ("onnx/model.onnx", "model.onnx")
_HUB_NAME = re.compile(r"\w[\w.-]*/[\w.-]+", re.ASCII)
_NAME = re.compile(r"\w[\w.-]{0,99}", re.ASCII)
#: The default length, where the configuration allows more: attention's cost grows as its square.
_USUAL_TOKENS = 512
_FEWEST_TOKENS, _MOST_TOKENS = 8, 2048
#: sentence-transformers has written the pooling both as flags and as a word.
_POOLING_WORDS = {"mean_tokens": "mean", "max_tokens": "max", "cls_token": "cls"}
_EXPORT = "`optimum-cli export onnx --model NAME FOLDER` converts a model that has none."


def fetch_encoder(
    source: str | os.PathLike[str],
    *,
    name: str | None = None,
    prefix: str | None = None,
    max_tokens: int | None = None,
) -> TextEncoder:
    """An ONNX sentence encoder from a folder or, given `owner/model`, from the Hugging Face hub.

    Args:
        name: by default the last part of `source`.
        prefix: put before every text, such as E5's "query: ".
        max_tokens: a text is cut to so many. By default the encoder's own length, up to 512.
    """
    given, folder = os.fspath(source), Path(source).expanduser()
    if folder.is_dir():
        find: Finder = partial(_in_folder, folder)
    elif isinstance(source, str) and _HUB_NAME.fullmatch(source) and not folder.exists():
        find = _on_hub(source)
    else:
        raise InputError(
            f"{quoted(given)} is neither a folder nor a name on the hub, such as "
            "intfloat/e5-small-v2."
        )
    name = _checked(re.sub(r"[^\w.-]+", "-", folder.resolve().name) if name is None else name)
    if max_tokens is not None and not _FEWEST_TOKENS <= max_tokens <= _MOST_TOKENS:
        raise InputError(f"`max_tokens` must be from {_FEWEST_TOKENS} to {_MOST_TOKENS:,}.")
    extra_module("onnxruntime")  # Its absence should not cost a download.
    graph = next(filter(None, map(find, _GRAPHS)), None)
    tokenizer = graph and find("tokenizer.json")
    if graph is None or tokenizer is None:
        lacking = "ONNX file (onnx/model.onnx or model.onnx)" if graph is None else "tokenizer.json"
        raise InputError(f"{given} has no {lacking}. {_EXPORT}", code="invalid_encoder")
    files = EncoderFiles(np.fromfile(graph, np.uint8), np.fromfile(tokenizer, np.uint8))
    runtime = shared_runtime(sha256 := files.sha256(), lambda: files)
    try:
        settings = _settings(partial(_json, find), runtime.pools)
    except InputError:
        raise
    except (AttributeError, KeyError, TypeError, ValueError) as error:
        raise InputError(
            f"The configuration of {given} cannot be read: {error}.", code="invalid_encoder"
        ) from error
    settings |= {"max_tokens": max_tokens} if max_tokens else {}
    settings |= {} if prefix is None else {"prefix": prefix}
    length, pooling = settings["max_tokens"], settings["pooling"]
    dimension = runtime.run(runtime.tokens("a", length)[None], pooling).shape[1]
    try:
        runtime.run(runtime.tokens("a " * length, length)[None], pooling)
    except InputError as error:
        message = f"The encoder cannot take {length:,} tokens. Give a smaller `max_tokens`."
        raise InputError(message, code="invalid_encoder") from error
    info = TextEncoderInfo(
        name=name,
        source=folder.resolve().name if folder.is_dir() else given,
        sha256=sha256,
        size=files.size,
        dimension=dimension,
        **settings,
    )
    return TextEncoder(info, {sha256: files}.__getitem__)


def _checked(name: str) -> str:
    if not _NAME.fullmatch(name) or name in (*TEXT_FORMS, "auto"):
        raise InputError(
            f"An encoder cannot be named {quoted(name)}. Give a `name` of up to 100 letters, "
            f"digits and - _ . other than auto, {', '.join(TEXT_FORMS)}."
        )
    return name


def _settings(read: Callable[[str], Any], graph_pools: bool) -> dict[str, Any]:
    """The pooling, length, case and prefix, from the files that sentence-transformers reads."""
    own, prompts = read("sentence_bert_config.json"), read("config_sentence_transformers.json")
    lengths = [
        own.get("max_seq_length") or read("tokenizer_config.json").get("model_max_length"),
        read("config.json").get("max_position_embeddings"),
        _USUAL_TOKENS,
    ]
    return {
        "pooling": "mean" if graph_pools else _pooling(read),
        "max_tokens": int(min(filter(None, lengths))),
        "lowercase": bool(own.get("do_lower_case")),
        "prefix": str((prompts.get("prompts") or {}).get(prompts.get("default_prompt_name"), "")),
    }


def _pooling(read: Callable[[str], Any]) -> str:
    modules = {module["type"].rpartition(".")[2] for module in read("modules.json")}
    if others := modules - {"Transformer", "Pooling", "Normalize"}:
        raise InputError(
            f"The encoder has a {min(others)} layer that its ONNX file leaves out. Convert it "
            "whole, with `optimum-cli export onnx --library-name sentence_transformers`.",
            code="invalid_encoder",
        )
    config = read("1_Pooling/config.json")
    flags = [key.removeprefix("pooling_mode_") for key, on in config.items() if on is True]
    modes = [_POOLING_WORDS.get(flag, flag) for flag in flags if flag != "include_prompt"]
    mode = "+".join(np.atleast_1d(config.get("pooling_mode") or modes or "mean"))
    if mode not in get_args(Pooling):
        raise InputError(
            f"The encoder's pooling is {quoted(mode)}. Choose an encoder whose pooling is one of "
            f"{', '.join(get_args(Pooling))}.",
            code="invalid_encoder",
        )
    return mode


def _json(find: Finder, name: str) -> Any:
    return {} if (path := find(name)) is None else json.loads(path.read_bytes())


def _in_folder(folder: Path, name: str) -> Path | None:
    return folder / name if (folder / name).is_file() else None


def _on_hub(repository: str) -> Finder:
    """The hub's client shows a progress bar, and keeps the files in its own cache."""
    hub = extra_module("huggingface_hub")
    with _hub_errors(repository):
        present = hub.list_repo_files(repository)

    def find(name: str) -> Path | None:
        with _hub_errors(repository):
            return Path(hub.hf_hub_download(repository, name)) if name in present else None

    return find


@contextmanager
def _hub_errors(repository: str) -> Iterator[None]:
    try:
        yield
    except Exception as error:  # The client lets its HTTP library's own errors through.
        status = getattr(getattr(error, "response", None), "status_code", None)
        if status in (401, 403, 404):
            raise InputError(
                f"There is no folder {repository}, and the hub has no such model that you may "
                "read. Check the name, or set HF_TOKEN for a private one.",
                code="invalid_encoder",
            ) from error
        raise JointfitError(
            f"The hub did not give {repository} ({type(error).__name__}). Check the network, or "
            "download the model elsewhere and add its folder.",
            code="hub_unreachable",
        ) from error
