"""The kinds of feature column: how each is recognised, and how its cells are read.

To add a kind, write a `ColumnKind` and list it in `KINDS`. Its name also goes in `Kind`, and the
option that names its columns in `ReadOptions` and `KIND_OPTIONS`.
"""

import re
from collections import Counter
from collections.abc import Sequence
from dataclasses import dataclass
from functools import cached_property
from itertools import compress
from typing import Any, ClassVar, Literal, NamedTuple

import numpy as np

from jointfit.data.frame import Kind
from jointfit.data.reading import ColumnFormat
from jointfit.io.cells import TRUTH, cell_name, cell_numeral, cell_text, lacks_number
from jointfit.io.column import Column
from jointfit.io.context import Context
from jointfit.io.dates import lack_years, parse_moments
from jointfit.io.table import Table
from jointfit.schema.convert import Pieces, cell_counts, convert, plain_floats, strings
from jointfit.schema.ids import are_distinct_names, is_named_as_id
from jointfit.schema.image_cells import holds_image, read_images
from jointfit.types import Array

_PADDED_CODE = re.compile(r"0\d{2,}")
_UNSPACED_SCRIPT = re.compile("[\u0e00-\u0e7f\u3040-\u30ff\u4e00-\u9fff]")
_WORD = re.compile(r"\b[^\W\d_]{3,}\b")
_FEW_VALUES = 20
#: The distinct cells that are looked at. Reading the column then checks every cell.
_SAMPLE = 5000


class Verdict(NamedTuple):
    """The kind of a column. `doubt` says why one that looks like numbers is not."""

    kind: Kind | Literal["id", "empty"]
    doubt: str = ""


class ParsedColumn(NamedTuple):
    """One array for each piece of a column: its numbers, or else its codes into `values`."""

    cells: Sequence[Array]
    values: list[str] | None
    format: ColumnFormat


@dataclass
class Sample:
    """How many rows hold each of some distinct cells of a column, none of them missing."""

    name: str
    counts: dict[Any, int]

    @cached_property
    def n_rows(self) -> int:
        return sum(self.counts.values())

    def mostly(self, cells: set[Any]) -> bool:
        return 2 * sum(self.counts[cell] for cell in cells) >= self.n_rows


class ColumnKind:
    """A kind whose cells are strings. A `Frame` holds them as codes into their distinct values."""

    name: ClassVar[Kind]

    def recognise(self, sample: Sample, context: Context) -> Verdict | None:
        """None if the column is not of this kind."""
        raise NotImplementedError

    def read(self, pieces: Pieces, context: Context, advice: str = "") -> ParsedColumn:
        """In training and for new rows alike. `advice` ends the message that refuses a cell."""
        return ParsedColumn(*strings(pieces, self.name), {})


class NumericKind(ColumnKind):
    """A kind that a `Frame` holds among its `numbers`."""

    def read(self, pieces: Pieces, context: Context, advice: str = "") -> ParsedColumn:
        cells, written = convert(pieces, self.name, context, advice)
        return ParsedColumn(cells, None, written)


class BooleanKind(NumericKind):
    name = "boolean"

    def recognise(self, sample: Sample, context: Context) -> Verdict | None:
        words = {cell_name(cell).casefold() for cell in sample.counts}
        truths = words & TRUTH.keys()
        # F alone is more likely to be female than false.
        clear = len(words) > 1 or len(min(words)) > 1
        return Verdict("boolean") if truths and words <= truths | {"0", "1"} and clear else None


class NumberKind(NumericKind):
    """A column that is mostly numbers is numbers, so that a mistyped cell is refused."""

    name = "number"

    def recognise(self, sample: Sample, context: Context) -> Verdict | None:
        cells = (cell for cell in sample.counts if cell_name(cell).casefold() not in TRUTH)
        if not sample.mostly(numbers := set(filter(cell_numeral, cells))):
            return None
        doubt = self._why_codes(numbers, sample)
        return Verdict("category", doubt) if doubt else Verdict("number")

    def _why_codes(self, numbers: set[Any], sample: Sample) -> str:
        """Whole numbers are codes beside values such as 4+ or A17, or if written as 00501."""
        if not all(cell_name(cell).lstrip("-").isdigit() for cell in numbers):
            return ""
        strays = {cell: count for cell, count in sample.counts.items() if cell not in numbers}
        if not strays:
            return "Codes with leading zeros." * any(map(_is_padded, numbers))
        levels = len(numbers) <= _FEW_VALUES and min(strays.values()) > 1
        codes = sum(any(map(str.isalpha, cell_name(cell))) for cell in strays) >= 5
        common = 20 * sum(strays.values()) >= sample.n_rows
        return "Whole numbers mixed with other values." * ((levels or codes) and common)


class DateKind(NumericKind):
    name = "date"

    def recognise(self, sample: Sample, context: Context) -> Verdict | None:
        cells = list(sample.counts)
        dates = set(compress(cells, parse_moments(cells, sample.name, {})))
        return Verdict("date") if sample.mostly(dates) and not lack_years(dates) else None


class TextKind(ColumnKind):
    name = "text"

    def recognise(self, sample: Sample, context: Context) -> Verdict | None:
        texts = [cell_name(cell) for cell in sample.counts]
        words = np.mean([len(t.split()) + len(_UNSPACED_SCRIPT.findall(t)) / 2 for t in texts])
        varied = 2 * len(texts) > sample.n_rows or len(texts) > 10 * _FEW_VALUES
        prose = (words >= 3 and varied) or (words >= 6 and len(texts) > _FEW_VALUES)
        # A few names, each beside a number that changes, as on a bank statement.
        names = [" ".join(found) for text in texts if (found := _WORD.findall(text))]
        lines = 2 * len(names) > sample.n_rows and 1 < len(set(names)) <= len(names) / 3
        lines &= not is_named_as_id(sample.name)
        return Verdict("text") if prose or lines else None


class ImageKind(ColumnKind):
    """A column of file names gets this kind earlier, when the upload's images are at hand."""

    name = "image"

    def recognise(self, sample: Sample, context: Context) -> Verdict | None:
        return Verdict("image") if sample.mostly(set(filter(holds_image, sample.counts))) else None

    def read(self, pieces: Pieces, context: Context, advice: str = "") -> ParsedColumn:
        return ParsedColumn(*read_images(pieces), {})


class CategoryKind(ColumnKind):
    name = "category"

    def recognise(self, sample: Sample, context: Context) -> Verdict | None:
        return Verdict("category")


#: In the order in which they are tried. The last takes any column.
KINDS: dict[str, ColumnKind] = {
    kind.name: kind
    for kind in (ImageKind(), BooleanKind(), NumberKind(), DateKind(), TextKind(), CategoryKind())
}


def infer_kind(pieces: Pieces, context: Context) -> Verdict:
    first = next((column for _, column in pieces if len(column)), pieces[0][1])
    if not any(column.is_text for _, column in pieces):
        if any(type(cell) in (int, float) and cell == cell for cell in first.head()):
            return Verdict("number")
    elif all(_plainly_numbers(*piece, context) for piece in pieces):
        return Verdict("number")
    return _judged(first.name, cell_counts(pieces), context)


def _judged(name: str, counts: Counter[Any], context: Context) -> Verdict:
    if not (filled := [cell for cell in counts if not lacks_number(cell)]):
        return Verdict("category" if any(map(cell_text, counts)) else "empty")
    sample = Sample(name, {cell: counts[cell] for cell in filled[:: len(filled) // _SAMPLE + 1]})
    verdict = next(filter(None, (kind.recognise(sample, context) for kind in KINDS.values())))
    if verdict.kind == "category" and are_distinct_names(name, sample.n_rows, len(sample.counts)):
        return Verdict("id")
    return verdict


def _plainly_numbers(table: Table, column: Column, context: Context) -> bool:
    """A quick test, which spares most columns of numbers a look at each distinct cell."""
    head = column.head()
    if all(map(lacks_number, head)) or any(map(_is_padded, head)):
        return False
    if not isinstance(column.cells, list) and len(column) > _SAMPLE:
        column = column.take(np.arange(0, len(column), len(column) // _SAMPLE))
    return plain_floats(table, column, context) is not None


def _is_padded(cell: Any) -> bool:
    return isinstance(cell, str) and cell[:1] == "0" and _PADDED_CODE.fullmatch(cell) is not None
