"""Running an encoder's ONNX graph, for texts and images alike. Its files can hold no code."""

import hashlib
import os
import re
import tempfile
import threading
from abc import ABC, abstractmethod
from collections.abc import Callable, Iterator, Mapping, Sequence
from pathlib import Path
from typing import Any, NamedTuple, TypeVar, cast
from weakref import WeakValueDictionary

import numpy as np
from cachetools import LRUCache

from jointfit.api_types import TextEncoderInfo
from jointfit.errors import InputError
from jointfit.extras import extra_module
from jointfit.interruption import checkpoint
from jointfit.types import Array, Progress
from jointfit.wording import quoted

#: Numbers in the latest embeddings, kept so that a model's members embed a request's cells once.
_RECENT_CELLS = 2**22
_DTYPES = {"tensor(int32)": np.int32, "tensor(int64)": np.int64, "tensor(float16)": np.float16}


class EncoderFiles(NamedTuple):
    """The bytes of model.onnx, and of tokenizer.json or preprocessor_config.json, as arrays."""

    onnx: Array
    preprocessor: Array

    @property
    def size(self) -> int:
        return self.onnx.size + self.preprocessor.size

    def sha256(self) -> str:
        digest = hashlib.sha256(self.onnx.data)
        digest.update(self.preprocessor.data)
        return digest.hexdigest()


class Runtime(ABC):
    """One encoder's files, loaded. Any number of threads may use it at once.

    A cell is a text, or an `ImageCell`.
    """

    def __init__(self, files: EncoderFiles) -> None:
        onnxruntime = extra_module("onnxruntime")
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
            except Exception as error:  # The library's errors have no narrower common class.
                raise unusable(error) from error
        self.size = files.size
        self.outputs = [output.name for output in self._session.get_outputs()]
        self.inputs = {each.name: each.type for each in self._session.get_inputs()}
        self._recent, self._lock = LRUCache[bytes, Array](_RECENT_CELLS, len), threading.Lock()

    def embed(self, cells: Sequence[str], info: TextEncoderInfo, progress: Progress) -> Array:
        """(cells, dimension) in float32, each row of unit length."""
        vectors = np.empty((len(cells), info.dimension), np.float32)
        settings = repr(
            (info.output, info.pooling, info.max_tokens, info.include_prompt, info.prefix)
        )
        keys = [_digest(settings + self._content(cell, info)) for cell in cells]
        with self._lock:
            found = [self._recent.get(key) for key in keys]
        for k, vector in enumerate(found):
            if vector is not None:
                vectors[k] = vector
        wanted = np.flatnonzero([vector is None for vector in found])
        new = [cells[k] for k in wanted.tolist()]
        done, costs = 0, np.array([self._cost(cell, info) for cell in new])
        for batch, embedded in self._batches(new, info):
            checkpoint()
            vectors[wanted[batch]] = embedded
            with self._lock:
                self._recent.update((keys[k], vectors[k].copy()) for k in wanted[batch])
            done += costs[batch].sum()
            progress(float(done / costs.sum()))
        return vectors

    def embedding_output(self, known: Sequence[str], source: str, config: Mapping[str, Any]) -> str:
        """The first of the `known` outputs that the graph has, or else its first.

        `config` is the model's config.json, which helps to tell a classifier.
        """
        if present := [name for name in known if name in self.outputs]:
            return present[0]
        first, architectures = self.outputs[0], " ".join(config.get("architectures") or ())
        if re.search("logit|score|prob", first, re.IGNORECASE) or "Classification" in architectures:
            raise not_an_encoder(source, first)
        return str(first)

    @abstractmethod
    def try_out(self, info: TextEncoderInfo) -> int:
        """Check that the graph takes what `info` says, and return the embeddings' dimension."""

    @abstractmethod
    def _batches(
        self, cells: Sequence[str], info: TextEncoderInfo
    ) -> Iterator[tuple[Array, Array]]:
        """Some cells' places and unit vectors at a time, until all are embedded."""

    def _content(self, cell: str, info: TextEncoderInfo) -> str:
        """All of the cell that its embedding depends on."""
        return cell

    def _cost(self, cell: str, info: TextEncoderInfo) -> int:
        """About how long the cell takes to embed, relative to others."""
        return 1

    def _evaluate(self, output: str, given: Mapping[str, Array]) -> Array:
        """One output of the graph, for those of the `given` inputs that it takes."""
        feed = {
            name: given[name].astype(_DTYPES.get(kind, np.float32))
            for name, kind in self.inputs.items()
            if name in given
        }
        try:
            (states,) = self._session.run([output], feed)
        except Exception as error:
            raise unusable(error) from error
        if not np.isfinite(states).all():
            raise unusable(f"its output {output!r} is not finite")
        return states


R = TypeVar("R", bound=Runtime)
_loaded = WeakValueDictionary[str, Runtime]()
#: Holds the latest ones, for a process that opens a model anew for each piece of work.
_latest = LRUCache[str, Runtime](2)
_loading = threading.Lock()


def shared_runtime(kind: type[R], sha256: str, files: Callable[[], EncoderFiles]) -> R:
    """The process's one runtime for these files, which lasts while any model holds it."""
    with _loading:
        if (runtime := _loaded.get(sha256)) is None:
            runtime = _loaded[sha256] = kind(files())
        _latest[sha256] = runtime
        return cast(R, runtime)


def loaded_size() -> int:
    """The bytes in the files of all the runtimes that this process holds."""
    return sum(runtime.size for runtime in _loaded.values())


def unit_rows(vectors: Array) -> Array:
    return vectors / np.maximum(np.linalg.norm(vectors, axis=1, keepdims=True), 1e-12)


def invalid_encoder(message: str) -> InputError:
    return InputError(message, code="invalid_encoder")


def unusable(cause: object) -> InputError:
    return invalid_encoder(
        f"The encoder cannot be run: {str(cause)[:400].strip().rstrip('.')}. It must be a text or "
        "image encoder in one ONNX file, with its tokenizer.json or preprocessor_config.json."
    )


def not_an_encoder(source: str, output: str) -> InputError:
    return invalid_encoder(
        f"{source} is a classifier, not an encoder: its output {quoted(output)} holds scores "
        "(logits), not embeddings. Convert it without its head, with `optimum-cli export onnx "
        "--task feature-extraction`."
    )


def _n_threads() -> int:
    """The cores that a worker gives each slot, or 0 for all. OpenMP lists a count a level."""
    outermost = os.environ.get("OMP_NUM_THREADS", "").partition(",")[0].strip()
    return int(outermost) if outermost.isdecimal() else 0


def _digest(text: str) -> bytes:
    return hashlib.blake2b(text.encode(), digest_size=16).digest()
