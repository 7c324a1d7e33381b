"""An image encoder's preprocessing and graph."""

from collections.abc import Iterator, Mapping, Sequence
from typing import TYPE_CHECKING, Any, cast

import numpy as np

from jointfit.api_types import TextEncoderInfo
from jointfit.data.images import ImageCell, decode
from jointfit.embedding.image_config import ImageConfig
from jointfit.embedding.runtime import EncoderFiles, Runtime, unit_rows, unusable
from jointfit.extras import extra_module
from jointfit.types import Array

if TYPE_CHECKING:
    from PIL.Image import Image

#: The outputs that hold an embedding, the pooled ones first.
_EMBEDDING_OUTPUTS = ("image_embeds", "pooler_output", "last_hidden_state")


class ImageRuntime(Runtime):
    def __init__(self, files: EncoderFiles) -> None:
        self._config = ImageConfig.parse(files.preprocessor.tobytes())
        super().__init__(files)

    def settings(self, source: str, config: Mapping[str, Any]) -> dict[str, Any]:
        """Its fields of `TextEncoderInfo`."""
        output = self.embedding_output(_EMBEDDING_OUTPUTS, source, config)
        is_tokens = self._states(self._blank(), output).ndim == 3
        pooling = "cls" if is_tokens else "mean"
        return {"modality": "image", "output": output, "pooling": pooling, "max_tokens": 0}

    def try_out(self, info: TextEncoderInfo) -> int:
        return int(self._run(self._blank(), info).shape[1])

    def _batches(
        self, cells: Sequence[str], info: TextEncoderInfo
    ) -> Iterator[tuple[Array, Array]]:
        """One at a time: an image is a large enough batch, and some graphs take no more."""
        for k, cell in enumerate(cells):
            yield np.array([k]), self._run(decode(cast(ImageCell, cell).read()), info)

    def _blank(self) -> "Image":
        return extra_module("PIL.Image").new("RGB", self._config.size)

    def _states(self, image: "Image", output: str) -> Array:
        if len(self.inputs) != 1:
            raise unusable(f"it takes {', '.join(self.inputs)}, and not the pixels alone")
        return self._evaluate(output, dict.fromkeys(self.inputs, self._config.pixels(image)[None]))

    def _run(self, image: "Image", info: TextEncoderInfo) -> Array:
        """The pooled output; else a transformer's first token, or a convolution's mean."""
        states = self._states(image, str(info.output)).astype(np.float64)
        if states.ndim not in (2, 3, 4):
            raise unusable(f"its output {info.output!r} is not a vector for each image")
        if states.ndim == 3:
            return unit_rows(states[:, 0])
        return unit_rows(states.reshape(*states.shape[:2], -1).mean(axis=2))
