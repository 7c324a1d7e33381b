"""An image as a cell of a table, and decoding it as phones and scanners save it."""

import hashlib
import io
import tempfile
import threading
import weakref
from collections.abc import Callable
from functools import cached_property, partial
from typing import IO, TYPE_CHECKING, Self

import numpy as np

from jointfit.errors import InputError
from jointfit.extras import extra_module
from jointfit.types import Array

if TYPE_CHECKING:
    from PIL.Image import Image

#: Above a 64-megapixel camera's. Decoded, so many take 320 MB.
MAX_PIXELS = 80_000_000
#: Those after WebP's are listed so that they are refused as images, and not as tables.
IMAGE_SUFFIXES = (
    *(".jpg", ".jpeg", ".jfif", ".png", ".webp"),
    *(".avif", ".bmp", ".gif", ".heic", ".tif", ".tiff"),
)
_FORMATS = ("JPEG", "PNG", "WEBP")


class Spool:
    """A temporary file of images' bytes, which lasts as long as any of its cells."""

    def __init__(self) -> None:
        self._lock = threading.Lock()

    def add(self, data: bytes) -> Callable[[], bytes]:
        """Returns a function that reads them back."""
        with self._lock:
            start = self._file.seek(0, io.SEEK_END)
            return partial(self._read, start, self._file.write(data))

    def _read(self, start: int, size: int) -> bytes:
        with self._lock:
            self._file.seek(start)
            return self._file.read(size)

    @cached_property
    def _file(self) -> IO[bytes]:
        file = tempfile.TemporaryFile()  # noqa: SIM115
        weakref.finalize(self, file.close)
        return file


class ImageCell(str):
    """An image file. As a string it is the file's hash, so that equal images are equal cells.

    Image columns are thereby coded, joined and searched for copies as columns of strings are.
    """

    __slots__ = ("read",)
    read: Callable[[], bytes]

    @classmethod
    def of(cls, data: bytes, spool: Spool | None = None) -> Self:
        """The bytes are kept in `spool`, or else in memory."""
        cell = cls(f"image_{hashlib.sha256(data).hexdigest()[:32]}")
        cell.read = partial(bytes, data) if spool is None else spool.add(data)
        return cell

    def __reduce__(self) -> tuple[object, ...]:
        return self.of, (self.read(),)


class StoredImage:
    """An image's bytes as an array that is read only when it is written to an archive."""

    def __init__(self, cell: ImageCell) -> None:
        self._cell = cell

    def __array__(self, dtype: object = None, copy: object = None) -> Array:
        return np.frombuffer(self._cell.read(), np.uint8)


def is_image(start: bytes) -> bool:
    """Whether a file that starts with these twelve bytes claims to be a JPEG, PNG or WebP."""
    is_webp = start[:4] == b"RIFF" and start[8:12] == b"WEBP"
    return is_webp or start.startswith((b"\xff\xd8\xff", b"\x89PNG\r\n\x1a\n"))


def decode(data: bytes, draft: bool = False) -> "Image":
    """The picture in 8-bit RGB, upright, and on white where it is transparent.

    With `draft`, a JPEG is read whole but decoded at an eighth of its size.
    """
    pillow, operations = extra_module("PIL.Image"), extra_module("PIL.ImageOps")
    too_large = InputError(
        f"The image has more than {MAX_PIXELS:,} pixels. Scale it down.", code="image_too_large"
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
            f"The image cannot be read: {cause}. Save it again, or leave it out.",
            code="invalid_image",
        ) from error
    if image.mode.startswith("I"):
        # Pillow would clip 16-bit grey at 255, and so turn nearly all of it white.
        image = pillow.fromarray((np.asarray(image) >> 8).astype(np.uint8))
    if image.has_transparency_data:
        white = pillow.new("RGBA", image.size, "white")
        image = pillow.alpha_composite(white, image.convert("RGBA"))
    return image if image.mode == "RGB" else image.convert("RGB")
