"""Reading an image column, whose cells name files, hold bytes, or hold those in base64."""

import base64
from typing import Any

import numpy as np

from jointfit.data.images import ImageCell, Spool, decode, is_image
from jointfit.errors import InputError
from jointfit.io.cells import cell_name, cell_text
from jointfit.io.column import Column
from jointfit.io.table import Table
from jointfit.schema.convert import Pieces
from jointfit.types import Array

#: How JPEG, PNG and WebP files start in base64, and how a data URL does.
_BASE64_STARTS = ("/9j/", "iVBORw0KGg", "UklGR", "data:image/")


def holds_image(cell: Any) -> bool:
    if isinstance(cell, bytes):
        return is_image(cell[:12])
    return isinstance(cell, str) and len(cell) > 40 and cell.startswith(_BASE64_STARTS)


def read_images(pieces: Pieces) -> tuple[list[Array], list[str]]:
    """Each piece's codes, -1 for no image, and the `ImageCell`s. Decoding checks each image."""
    spool, images = Spool(), dict[str, int]()
    coded = []
    for table, column in pieces:
        codes, cells = table.distinct(column)
        read: list[ImageCell | None] = []
        for code, cell in enumerate(cells):
            if isinstance(cell, ImageCell) or _is_missing(cell):
                read.append(cell if isinstance(cell, ImageCell) else None)
                continue
            data = _bytes_of(table, column, code)
            try:
                decode(data, draft=True)
            except InputError as error:
                refusal = table.refusal(column, code, str(error).removeprefix("The image "))
                refusal.code = error.code
                raise refusal from error
            # The files of an upload may be far larger than the memory.
            read.append(ImageCell.of(data, spool if table.images else None))
        places = [-1 if image is None else images.setdefault(image, len(images)) for image in read]
        coded.append(np.array(places, np.int32)[codes])
    return coded, list(images)


def _is_missing(cell: Any) -> bool:
    return not cell if isinstance(cell, bytes) else cell_text(cell) is None


def _bytes_of(table: Table, column: Column, code: int) -> bytes:
    cell = column.distinct[1][code]
    if isinstance(cell, bytes):
        return cell
    if holds_image(cell):
        try:
            return base64.b64decode(cell.rpartition("base64,")[2] + "==", "-_")
        except ValueError:
            raise table.refusal(column, code, "is not whole base64.") from None
    found = table.images.find(cell_name(cell), table.file) if table.images else []
    if len(found) > 1:
        raise table.refusal(column, code, f"names {len(found)} files. Give its folder too.")
    if not found:
        raise table.refusal(
            column,
            code,
            "is no image file of this upload, and no JPEG, PNG or WebP in base64. Send the table "
            "and its images in one zip or folder, or put each image's bytes in its cell.",
        )
    return found[0].path.read_bytes()
