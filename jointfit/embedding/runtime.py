"""Running an encoder's ONNX graph and tokenizer. Neither file can hold code."""

import hashlib
import importlib
import os
import tempfile
import threading
from collections.abc import Callable, Iterator, Sequence
from pathlib import Path
from types import ModuleType
from typing import NamedTuple
from weakref import WeakValueDictionary

import numpy as np
from cachetools import LRUCache

from jointfit.api_types import Pooling, TextEncoderInfo
from jointfit.data.tasks import groups_of
from jointfit.errors import InputError, JointfitError
from jointfit.interruption import checkpoint
from jointfit.types import Array, Progress

#: Tokens in one run of the graph. More are no faster, and attention's memory grows with them.
_BATCH_TOKENS = 1024
#: So many texts are held as tokens at a time.
_BLOCK_TEXTS = 4096
#: A text is cut to so many characters for each token wanted, before it is tokenized.
_CHARACTERS_A_TOKEN = 32
#: Numbers in the latest embeddings, kept so that a model's members embed a request's texts once.
_RECENT_CELLS = 2**22
#: The output of a graph that goes from the tokens' vectors to the text's by itself.
POOLED_OUTPUT = "sentence_embedding"
_POOLINGS: dict[Pooling, Callable[[Array], Array]] = {
    "mean": lambda states: states.mean(axis=1),
    "max": lambda states: states.max(axis=1),
    "cls": lambda states: states[:, 0],
    "lasttoken": lambda states: states[:, -1],
}


class EncoderFiles(NamedTuple):
    """The bytes of `model.onnx` and `tokenizer.json`, as arrays."""

    onnx: Array
    tokenizer: Array

    @property
    def size(self) -> int:
        return self.onnx.size + self.tokenizer.size

    def sha256(self) -> str:
        digest = hashlib.sha256(self.onnx.data)
        digest.update(self.tokenizer.data)
        return digest.hexdigest()


def extra_module(name: str) -> ModuleType:
    """One of the packages of the extra `text`."""
    # Otherwise ONNX Runtime reports to its maker over the network, from the moment it is imported.
    os.environ["ORT_DISABLE_TELEMETRY"] = "1"
    try:
        return importlib.import_module(name)
    except ModuleNotFoundError as error:
        raise JointfitError(
            f"Text encoders need the package {error.name}, of the extra `text`. In jointfit's "
            "checkout, run `pip install '.[text]'`.",
            code="missing_extra",
        ) from None


class Runtime:
    """One encoder's files, loaded. Any number of threads may use it at once."""

    def __init__(self, files: EncoderFiles) -> None:
        onnxruntime, self._tokenizers = extra_module("onnxruntime"), extra_module("tokenizers")
        options = onnxruntime.SessionOptions()
        options.intra_op_num_threads = _n_threads()
        options.add_session_config_entry("session.force_spinning_stop", "1")
        options.log_severity_level = 4
        # From a folder of its own: a graph may name files beside it, and bytes would be held twice.
        with tempfile.TemporaryDirectory(prefix="jointfit-encoder-") as folder:
            (path := Path(folder, "model.onnx")).write_bytes(files.onnx.data)
            try:
                self._session = onnxruntime.InferenceSession(
                    path, options, providers=["CPUExecutionProvider"]
                )
                tokenizer = self._tokenizers.Tokenizer.from_str(files.tokenizer.tobytes().decode())
                self._tokenizer = tokenizer.compile()
            except Exception as error:  # These libraries' errors have no narrower common class.
                raise _unusable(error) from error
        self.size = files.size
        self.outputs = [output.name for output in self._session.get_outputs()]
        self._inputs = {each.name: each.type for each in self._session.get_inputs()}
        self._recent, self._lock = LRUCache[bytes, Array](_RECENT_CELLS, len), threading.Lock()

    def embed(self, texts: Sequence[str], info: TextEncoderInfo, progress: Progress) -> Array:
        """(texts, dimension) in float32, each row of unit length."""
        vectors = np.empty((len(texts), info.dimension), np.float32)
        keys = [_key(text, info) for text in texts]
        with self._lock:
            found = [self._recent.get(key) for key in keys]
        wanted = [k for k, vector in enumerate(found) if vector is None]
        for k, vector in enumerate(found):
            if vector is not None:
                vectors[k] = vector
        sizes = np.array([1 + min(len(text), 4 * info.max_tokens) for text in texts])
        done, total = 0, sizes[wanted].sum()
        for rows, ids in self._batches(texts, wanted, info):
            checkpoint()
            vectors[rows] = self.run(ids, info)
            with self._lock:
                self._recent.update((keys[k], vectors[k].copy()) for k in rows)
            done += sizes[rows].sum()
            progress(float(done / total))
        return vectors

    def tokens(self, text: str, max_tokens: int) -> Array:
        cut = self._tokenizers.Truncation(max_tokens)
        ids = self._tokenizer.encode(text, padding=None, truncation=cut).ids
        return np.array(ids or [0], np.int32)

    def run(self, ids: Array, info: TextEncoderInfo) -> Array:
        """Unit vectors for the (texts, tokens) `ids`, which hold no padding."""
        given = {
            "input_ids": ids,
            "attention_mask": np.ones_like(ids),
            "token_type_ids": np.zeros_like(ids),
            "position_ids": np.broadcast_to(np.arange(ids.shape[1]), ids.shape),
        }
        feed = {
            name: given[name].astype(np.int32 if "int32" in kind else np.int64)
            for name, kind in self._inputs.items()
            if name in given
        }
        output = info.output or (
            POOLED_OUTPUT if POOLED_OUTPUT in self.outputs else self.outputs[0]
        )
        try:
            (states,) = self._session.run([output], feed)
        except Exception as error:
            raise _unusable(error) from error
        if states.ndim != (2 if output == POOLED_OUTPUT else 3) or not np.isfinite(states).all():
            raise _unusable(f"its output {output!r} is not a finite vector for each token")
        vectors = states
        if states.ndim == 3:
            first = min(self._unpooled_tokens(info), states.shape[1] - 1)
            vectors = _POOLINGS[info.pooling](states[:, first:].astype(np.float64))
        return vectors / np.maximum(np.linalg.norm(vectors, axis=1, keepdims=True), 1e-12)

    def _unpooled_tokens(self, info: TextEncoderInfo) -> int:
        """How many leading tokens belong to a prefix that the pooling leaves out."""
        if info.include_prompt or not info.prefix:
            return 0
        prefix = _prepared("", info)
        ids = self.tokens(prefix, info.max_tokens)
        # A closing token such as [SEP] follows the text, not the prefix.
        return len(ids) - int(ids[-1] == self.tokens(prefix + " a", info.max_tokens)[-1])

    def _batches(
        self, texts: Sequence[str], wanted: Sequence[int], info: TextEncoderInfo
    ) -> Iterator[tuple[Array, Array]]:
        """Texts of one length at a time: no work goes to padding, and none sways another."""
        for start in range(0, len(wanted), _BLOCK_TEXTS):
            block = np.array(wanted[start : start + _BLOCK_TEXTS])
            ids = [self.tokens(_prepared(texts[k], info), info.max_tokens) for k in block]
            for group in groups_of(np.array([len(own) for own in ids])):
                step = max(_BATCH_TOKENS // len(ids[group[0]]), 1)
                for batch in np.split(group, range(step, len(group), step)):
                    yield block[batch], np.stack([ids[k] for k in batch])


_loaded = WeakValueDictionary[str, Runtime]()
#: Holds the latest ones, for a process that opens a model anew for each piece of work.
_latest = LRUCache[str, Runtime](2)
_loading = threading.Lock()


def shared_runtime(sha256: str, files: Callable[[], EncoderFiles]) -> Runtime:
    """The process's one runtime for these files, which lasts while any model holds it."""
    with _loading:
        if (runtime := _loaded.get(sha256)) is None:
            runtime = _loaded[sha256] = Runtime(files())
        _latest[sha256] = runtime
        return runtime


def loaded_size() -> int:
    """The bytes in the files of all the runtimes that this process holds."""
    return sum(runtime.size for runtime in _loaded.values())


def _n_threads() -> int:
    """The cores that a worker gives each slot, or 0 for all. OpenMP lists a count a level."""
    outermost = os.environ.get("OMP_NUM_THREADS", "").partition(",")[0].strip()
    return int(outermost) if outermost.isdecimal() else 0


def _prepared(text: str, info: TextEncoderInfo) -> str:
    text = info.prefix + text.strip()[: _CHARACTERS_A_TOKEN * info.max_tokens]
    # JSON can carry half of a surrogate pair, which the tokenizer refuses.
    return (text.lower() if info.lowercase else text).encode(errors="replace").decode()


def _key(text: str, info: TextEncoderInfo) -> bytes:
    whole = repr((info.output, info.pooling, info.max_tokens, info.include_prompt, info.prefix))
    whole += _prepared(text, info)
    return hashlib.blake2b(whole.encode(), digest_size=16).digest()


def _unusable(cause: object) -> InputError:
    return InputError(
        f"The encoder cannot be run: {str(cause)[:400].strip().rstrip('.')}. It must be a sentence "
        "encoder in one ONNX file, with its tokenizer.json.",
        code="invalid_encoder",
    )
