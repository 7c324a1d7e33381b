"""From a picture to an image encoder's input, as its preprocessor_config.json says."""

import json
import re
from dataclasses import dataclass
from typing import TYPE_CHECKING, Any, Self

import numpy as np

from jointfit.types import Array

if TYPE_CHECKING:
    from PIL.Image import Image

_STEPS = {"resize", "center_crop", "rescale", "normalize", "convert_rgb", "flip_channel_order"}
#: The processors that take a bare `size` for the shorter side. The others take it for both.
_KEEPS_ASPECT = re.compile("(Chinese)?CLIP|Bit|ConvNe[xX][tT]|Mobile(Net|ViT)")
#: From this size ConvNeXt's processor, which ResNets use too, stretches and does not crop.
_STRETCHED_FROM = 384
_BILINEAR, _LONGEST_SIDE = 2, 2048


@dataclass(frozen=True)
class ImageConfig:
    """The steps of transformers' image processors. Sizes are (width, height).

    Attributes:
        resized: the size after resizing, or the length of the shorter side.
        size: of the input, which is cut from the middle of the resized picture.
        scale, offset: (3,) a channel's input is its byte × scale + offset.
        bgr: blue comes first.
    """

    resized: int | tuple[int, int]
    size: tuple[int, int]
    resample: int
    scale: Array
    offset: Array
    bgr: bool

    @classmethod
    def parse(cls, text: bytes) -> Self:
        """Raises `ValueError` for what cannot be done, and other built-in errors if malformed."""
        config = json.loads(text)
        asked = {key[3:] for key, on in config.items() if key.startswith("do_") and on}
        asked |= {key for key in ("include_top", "rescale_offset") if config.get(key)}
        if unknown := asked - _STEPS:
            raise ValueError(f"it asks for `{min(unknown)}`, which jointfit cannot do")
        scale = config.get("rescale_factor", 1 / 255) if config.get("do_rescale", True) else 1
        mean, deviation = 0, 1
        if config.get("do_normalize", "image_mean" in config):
            mean, deviation = config["image_mean"], config["image_std"]
        inverse = 1 / np.broadcast_to(np.array(deviation, np.float32), 3)
        resample = int(config.get("resample", _BILINEAR))
        offset = -np.array(mean, np.float32) * inverse
        return cls(
            *_sizes(config), resample, scale * inverse, offset, "flip_channel_order" in asked
        )

    def pixels(self, image: "Image") -> Array:
        """(3, height, width) in float32, for an RGB picture."""
        given, size = np.array(image.size), np.array(self.size)
        resized = np.array(self.resized)
        if isinstance(self.resized, int):
            resized = resized * given // given.min()
        # Only the part that is kept is resized: a long strip would otherwise fill the memory.
        corner = (resized - size) // 2
        left, top, right, bottom = np.ravel([corner, corner + size] * given / resized).tolist()
        cut = image.resize(self.size, self.resample, (left, top, right, bottom))
        values = np.asarray(cut, np.float32) * self.scale + self.offset
        return values[..., :: -1 if self.bgr else 1].transpose(2, 0, 1)


def _sizes(config: dict[str, Any]) -> tuple[int | tuple[int, int], tuple[int, int]]:
    size, crop = config["size"], config.get("crop_size") if config.get("do_center_crop") else None
    kind = config.get("image_processor_type") or config.get("feature_extractor_type") or ""
    resized: int | tuple[int, int]
    if isinstance(size, int) and (_KEEPS_ASPECT.match(kind) or config.get("crop_pct")):
        resized = size
    elif isinstance(size, dict) and size.get("shortest_edge") and not size.get("longest_edge"):
        resized = int(size["shortest_edge"])
    else:
        resized = _width_and_height(size)
    if isinstance(resized, int) and config.get("crop_pct") and crop is None:
        crop = resized
        resized = int(crop / config["crop_pct"]) if crop < _STRETCHED_FROM else (crop, crop)
    if not config.get("do_resize", True) or (crop is None and isinstance(resized, int)):
        raise ValueError("it does not bring all images to one size")
    kept = _width_and_height(resized if crop is None else crop)
    if not np.all((np.array(kept) > 0) & (np.array(kept) <= np.minimum(resized, _LONGEST_SIDE))):
        raise ValueError(f"its input must fit in the resized image, and in {_LONGEST_SIDE} pixels")
    return resized, kept


def _width_and_height(size: Any) -> tuple[int, int]:
    if isinstance(size, dict):
        if not size.get("width"):
            raise ValueError("it does not bring all images to one size")
        return int(size["width"]), int(size["height"])
    return size if isinstance(size, tuple) else (int(size), int(size))
