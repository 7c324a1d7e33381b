"""An image as a cell of a table, and decoding it as phones and scanners save it."""

import hashlib
import io
from typing import TYPE_CHECKING, Self

import numpy as np

from jointfit.errors import InputError
from jointfit.extras import extra_module

if TYPE_CHECKING:
    from PIL.Image import Image

#: Above a 64-megapixel camera's. Decoded, so many take 320 MB.
MAX_PIXELS = 80_000_000
IMAGE_SUFFIXES = (".jpg", ".jpeg", ".jpe", ".jfif", ".png", ".webp")
_FORMATS = ("JPEG", "PNG", "WEBP")


class ImageCell(str):
    """An image file's bytes. As a string it is their hash, so that equal images are equal cells.

    Image columns are thereby coded, joined and searched for copies as columns of strings are.
    """

    __slots__ = ("data",)
    data: bytes | memoryview

    def __new__(cls, data: bytes | memoryview, digest: str | None = None) -> Self:
        cell = super().__new__(cls, digest or f"image:{hashlib.sha256(data).hexdigest()[:32]}")
        cell.data = data
        return cell

    def __reduce__(self) -> tuple[object, ...]:
        return type(self), (bytes(self.data), str(self))


def is_image(start: bytes) -> bool:
    """Whether a file that starts with these twelve bytes claims to be a JPEG, PNG or WebP."""
    is_webp = start[:4] == b"RIFF" and start[8:12] == b"WEBP"
    return is_webp or start.startswith((b"\xff\xd8\xff", b"\x89PNG\r\n\x1a\n"))


def checked_image(data: bytes, name: str) -> ImageCell:
    """The cell for a file that decodes. `name` says in a message which one does not."""
    decode(data, name, draft=True)
    return ImageCell(data)


def decode(data: bytes | memoryview, name: str = "", draft: bool = False) -> "Image":
    """The picture in 8-bit RGB, upright, and on white where it is transparent.

    With `draft`, a JPEG is read whole but decoded at an eighth of its size.
    """
    pillow, operations = extra_module("PIL.Image"), extra_module("PIL.ImageOps")
    subject = f"The image {name}".strip()
    too_large = InputError(
        f"{subject} has more than {MAX_PIXELS:,} pixels. Scale it down.", code="image_too_large"
    )
    try:
        # Opening reads only the header.
        image: Image = pillow.open(io.BytesIO(data), formats=_FORMATS)
        if image.width * image.height > MAX_PIXELS:
            raise too_large
        if draft:
            image.draft(None, (1, 1))
        image.load()
        operations.exif_transpose(image, in_place=True)
    except (InputError, MemoryError):
        raise
    except (pillow.DecompressionBombError, pillow.DecompressionBombWarning):
        raise too_large from None
    except Exception as error:  # Pillow's decoders raise many kinds.
        unknown = isinstance(error, pillow.UnidentifiedImageError)
        cause = "it is no JPEG, PNG or WebP file" if unknown else str(error).rstrip(".")
        raise InputError(
            f"{subject} cannot be read: {cause}. Save it again, or leave it out.",
            code="invalid_image",
        ) from error
    if image.mode.startswith("I"):
        # Pillow would clip 16-bit grey at 255, and so turn nearly all of it white.
        image = pillow.fromarray((np.asarray(image) >> 8).astype(np.uint8))
    if image.has_transparency_data:
        white = pillow.new("RGBA", image.size, "white")
        image = pillow.alpha_composite(white, image.convert("RGBA"))
    return image if image.mode == "RGB" else image.convert("RGB")
