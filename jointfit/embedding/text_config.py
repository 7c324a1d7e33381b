"""How a sentence encoder wants its texts, as sentence-transformers' JSON files state it."""

import json
import re
import warnings
from pathlib import Path
from typing import Any, get_args

import numpy as np

from jointfit.api_types import Pooling, TextEncoderInfo
from jointfit.embedding.runtime import Runtime, invalid_encoder, not_an_encoder
from jointfit.embedding.text_runtime import POOLED_OUTPUT
from jointfit.wording import quoted

#: The default length, where the configuration allows more: attention's cost grows as its square.
_USUAL_TOKENS = 512
#: Other names for our poolings. A sum over √length is the mean once it has unit length.
_POOLING_WORDS = {
    "mean_tokens": "mean",
    "mean_sqrt_len_tokens": "mean",
    "max_tokens": "max",
    "cls_token": "cls",
}
_EMBEDDING_OUTPUTS = (POOLED_OUTPUT, "last_hidden_state", "token_embeddings")
#: The E5 models were trained with a prefix that only their model cards mention.
_E5_NAME = re.compile(r"(?<![a-z0-9])e5(?![a-z0-9])(?!.*instruct)", re.IGNORECASE)
_E5_PREFIX = "query: "


class TextConfig:
    """The configuration files in an encoder's folder. Malformed ones raise built-in errors.

    Attributes:
        transformer: the folder of the graph and the tokenizer.
    """

    def __init__(self, folder: Path, source: str) -> None:
        self._folder, self._source = folder, source
        self._modules = [
            (module["type"].rpartition(".")[2], folder / module.get("path", ""))
            for module in read_json(folder / "modules.json")
        ]
        # A converter may leave the tokenizer at the top, wherever the original's was.
        listed = dict(self._modules).get("Transformer", folder)
        self.transformer = listed if (listed / "tokenizer.json").is_file() else folder
        self._model = read_json(self.transformer / "config.json")

    def settings(
        self,
        runtime: Runtime,
        pooling: str | None,
        prefix: str | None,
        max_tokens: int | None,
    ) -> dict[str, Any]:
        """Fields of `TextEncoderInfo`, where what is given overrides the files."""
        sentence_bert = read_json(self.transformer / "sentence_bert_config.json")
        tokenizer = read_json(self.transformer / "tokenizer_config.json")
        lengths = [
            sentence_bert.get("max_seq_length") or tokenizer.get("model_max_length"),
            self._model.get("max_position_embeddings"),
            _USUAL_TOKENS,
        ]
        output = runtime.embedding_output(_EMBEDDING_OUTPUTS, self._source, self._model)
        stated = self._pooling_config()
        prefix = self._prefix() if prefix is None else prefix
        include_prompt = bool((stated or {}).get("include_prompt", True))
        if output != POOLED_OUTPUT:
            self._check_modules()
        elif pooling or (prefix and not include_prompt):
            asked = "`pooling` cannot apply" if pooling else "it cannot leave out the prefix"
            raise invalid_encoder(
                f"The ONNX file of {self._source} pools by itself, so {asked}. Convert it with "
                "`optimum-cli export onnx --library-name transformers --task feature-extraction`."
            )
        return {
            "output": output,
            "pooling": "mean" if output == POOLED_OUTPUT else self._pooling(pooling, stated),
            "max_tokens": max_tokens or int(min(filter(None, lengths))),
            "lowercase": bool(sentence_bert.get("do_lower_case")),
            "prefix": prefix,
            "include_prompt": include_prompt,
        }

    def check_dimension(self, info: TextEncoderInfo) -> None:
        """An output of another width than the model's hidden states has been through a head."""
        hidden_size = self._model.get("hidden_size", info.dimension)
        if info.output not in _EMBEDDING_OUTPUTS and info.dimension != hidden_size:
            raise not_an_encoder(self._source, str(info.output))

    def _prefix(self) -> str:
        config = read_json(self._folder / "config_sentence_transformers.json")
        if prompt := (config.get("prompts") or {}).get(config.get("default_prompt_name")):
            return str(prompt)
        names = self._source, self._model.get("_name_or_path") or ""
        return _E5_PREFIX if any(_E5_NAME.search(Path(name).name) for name in names) else ""

    def _check_modules(self) -> None:
        """Only a transformer, a pooling and a normalisation, in that order, can be followed."""
        expected = iter(("Transformer", "Pooling", "Normalize"))
        for kind, _ in self._modules:
            if kind not in expected:
                raise invalid_encoder(
                    f"The encoder has a {kind} layer that its ONNX file leaves out. Convert it "
                    "whole, with `optimum-cli export onnx --library-name sentence_transformers`."
                )

    def _pooling_config(self) -> dict[str, Any] | None:
        folder = dict(self._modules).get("Pooling") if self._modules else self._folder / "1_Pooling"
        if folder is None or not (folder / "config.json").is_file():
            return None
        return dict(read_json(folder / "config.json"))

    def _pooling(self, given: str | None, stated: dict[str, Any] | None) -> str:
        choices = ", ".join(get_args(Pooling))
        remedy = f"give `pooling` (`--pooling` on the command line), one of {choices}"
        if given is not None:
            modes = [given]
        elif stated is not None:
            flags = [key for key, on in stated.items() if key.startswith("pooling_mode_") and on]
            modes = np.atleast_1d(stated.get("pooling_mode") or flags).tolist()
        elif self._modules:
            raise invalid_encoder(
                f"The modules.json of {self._source} leads to no pooling's config.json. Add that "
                f"file, or {remedy}."
            )
        else:
            warnings.warn(
                f"{self._source} has no modules.json to say how it pools, so the mean of its "
                f"tokens is taken. If its model card says otherwise, {remedy}.",
                stacklevel=4,
            )
            return "mean"
        words = [mode.removeprefix("pooling_mode_") for mode in modes]
        pooling = "+".join(_POOLING_WORDS.get(word, word) for word in words)
        if pooling not in get_args(Pooling):
            raise invalid_encoder(
                f"The pooling {quoted(pooling or 'none')} is not one of {choices}."
            )
        return pooling


def read_json(path: Path) -> Any:
    return json.loads(path.read_bytes()) if path.is_file() else {}
