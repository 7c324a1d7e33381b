"""A pretrained encoder of texts or images, which loads its files when it first has one to embed."""

from collections.abc import Callable, Mapping, Sequence
from functools import cached_property
from typing import TypeAlias

import numpy as np

from jointfit.api_types import TextEncoderInfo
from jointfit.archive import File, read_archive, write_archive
from jointfit.embedding.image_runtime import ImageRuntime
from jointfit.embedding.runtime import EncoderFiles, Runtime, shared_runtime
from jointfit.embedding.text_runtime import TextRuntime
from jointfit.errors import FormatError
from jointfit.types import Array, Progress, no_progress
from jointfit.wording import quoted

FORMAT = "jointfit text encoder"
FORMAT_VERSION = 1

#: Gives the files that have this hash.
EncoderStore: TypeAlias = Callable[[str], EncoderFiles]


class TextEncoder:
    """Turns texts, or images, into vectors that lie close together where they mean the same.

    Attributes:
        store: where its files are. A model's is set when the model is opened.
        known: vectors that a job has computed, by their texts or `ImageCell`s.
    """

    def __init__(self, info: TextEncoderInfo, store: EncoderStore | None = None) -> None:
        # Validated again, as an `info` from an earlier release's pickle lacks the later fields.
        self.info, self.store = TextEncoderInfo(**vars(info)), store
        self.known: dict[str, Array] = {}

    def __repr__(self) -> str:
        return f"TextEncoder({self.info.name!r})"

    def __reduce__(self) -> tuple[object, ...]:
        return type(self), (self.info, {self.info.sha256: self.files()}.get)

    def __deepcopy__(self, memo: object) -> "TextEncoder":
        """The copy shares the files, which never change."""
        copy = TextEncoder(self.info, self.store)
        copy.known.update(self.known)
        return copy

    def files(self) -> EncoderFiles:
        if self.store is None:
            raise FormatError(
                f"This file lacks the encoder {quoted(self.info.name)}, which its model "
                "needs. Export the model again."
            )
        return self.store(self.info.sha256)

    def embed(self, cells: Sequence[str], progress: Progress = no_progress) -> Array:
        """(cells, dimension) in float32, each row of unit length, for texts or `ImageCell`s."""
        found = {cell: self.known.get(cell) for cell in cells}
        if new := [cell for cell, vector in found.items() if vector is None]:
            found.update(zip(new, self._runtime.embed(new, self.info, progress), strict=True))
        vectors = np.array([found[cell] for cell in cells], np.float32)
        return vectors.reshape(len(cells), self.info.dimension)

    def arrays(self) -> dict[str, Array]:
        """Its files, by the names that they have in an archive."""
        return dict(zip(_names(self.info.sha256), self.files(), strict=True))

    def save_files(self, file: File) -> None:
        write_archive(file, FORMAT, FORMAT_VERSION, {}, self.arrays())

    @cached_property
    def _runtime(self) -> Runtime:
        kind: type[Runtime] = ImageRuntime if self.info.modality == "image" else TextRuntime
        return shared_runtime(kind, self.info.sha256, self.files)


def files_among(arrays: Mapping[str, Array], sha256: str) -> EncoderFiles | None:
    """The files with this hash, if an archive's arrays hold them."""
    onnx, preprocessor = map(arrays.get, _names(sha256))
    if onnx is None or preprocessor is None:
        return None
    # A process shares one runtime among all models that state this hash.
    if (files := EncoderFiles(onnx, preprocessor)).sha256() != sha256:
        raise FormatError("The encoder in this file is damaged.")
    return files


def read_files(file: File, sha256: str) -> EncoderFiles:
    """What `TextEncoder.save_files` wrote."""
    files = files_among(read_archive(file, FORMAT, FORMAT_VERSION)[1], sha256)
    assert files is not None
    return files


def _names(sha256: str) -> list[str]:
    """Part of the stored format, in which an image encoder's files have these names too."""
    return [f"text_encoder.{sha256[:16]}.{name}" for name in ("onnx", "tokenizer")]
