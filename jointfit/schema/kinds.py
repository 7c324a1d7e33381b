"""What kind of column some cells make."""

import re
from collections import Counter
from typing import Any, Literal, NamedTuple

import numpy as np

from jointfit.data.frame import Kind
from jointfit.io.cells import TRUTH, cell_name, cell_numeral, cell_text, lacks_number
from jointfit.io.context import Context
from jointfit.io.dates import parse_moment
from jointfit.schema.convert import Pieces, cell_counts, plain_floats
from jointfit.types import Floats

_ID_NAME = re.compile(
    r"(.*[\W_])?(?i:id|uuid|guid|key)|.*[a-z](Id|ID)|(?i:id[\W_].*|index|idx|#|no\.?|nr\.?)"
    r"|(?i:(row|record|case|serial|obs|s|sr|sl)[\W_]*(id|no|nr|num|number|names?)\.?|row|obs)"
    r"|(?i:(user|customer|order|patient|item|product|sample|subject)id)"
)
#: These count upwards too, and mean something.
_AXIS_NAME = re.compile(
    r"[a-z]_?\d*|.*(time|date|day|week|month|year|hour|step|period|age|trend).*"
)
_PADDED_CODE = re.compile(r"0\d{2,}")
_UNSPACED_SCRIPT = re.compile("[\u0e00-\u0e7f\u3040-\u30ff\u4e00-\u9fff]")
#: Fewer rows than this may all differ by chance.
_ENOUGH_ROWS = 10
_FEW_VALUES = 20
#: The distinct cells that are looked at. Converting then checks every cell.
_SAMPLE = 5000


class Verdict(NamedTuple):
    kind: Kind | Literal["id", "empty"]
    note: str = ""
    #: Whether the note deserves a warning.
    doubtful: bool = False


def infer_kind(pieces: Pieces, context: Context) -> Verdict:
    """A column that is mostly numbers is numbers, so that a mistyped cell is refused."""
    first = next((column for _, column in pieces if len(column)), pieces[0][1])
    if not any(column.is_text for _, column in pieces):
        sample = first.head()
        if any(type(cell) in (int, float) and cell == cell for cell in sample):
            return Verdict("number")
    elif all(_plainly_numbers(piece, context) for piece in pieces):
        return Verdict("number")
    return _judge(first.name, cell_counts(pieces))


def is_named_as_id(name: str) -> bool:
    return _ID_NAME.fullmatch(name.strip()) is not None


def looks_like_id(name: str, values: list[Floats], tasks: list[Any], alone: bool) -> bool:
    """Whether a column of numbers only tells rows apart. `tasks` holds each row's task."""
    head = values[0][: 2 * _ENOUGH_ROWS]
    named = is_named_as_id(name)
    counting = len(head) == 2 * _ENOUGH_ROWS and bool((np.diff(head) == 1).all())
    if alone or not (named or (counting and not _AXIS_NAME.fullmatch(name.lower()))):
        return False
    numbers = np.concatenate(values)
    if len(numbers) < 2 or (numbers != numbers.round()).any():
        return False
    if not named:
        return all((np.diff(own) == 1).all() for own in values)
    pairs = numbers + 1j * np.concatenate(tasks)
    return len(np.unique(pairs)) == len(pairs)


def _plainly_numbers(piece: Any, context: Context) -> bool:
    table, column = piece
    head = column.head()
    if all(map(lacks_number, head)) or any(map(_is_padded, head)):
        return False
    if not isinstance(column.cells, list) and len(column) > _SAMPLE:
        column = column.take(np.arange(0, len(column), len(column) // _SAMPLE))
    return plain_floats(table, column, context) is not None


def _is_padded(cell: Any) -> bool:
    return isinstance(cell, str) and cell[:1] == "0" and _PADDED_CODE.fullmatch(cell) is not None


def _judge(name: str, counts: Counter[Any]) -> Verdict:
    filled = [cell for cell in counts if not lacks_number(cell)]
    if not filled:
        return Verdict("category" if any(map(cell_text, counts)) else "empty")
    sample = filled[:: len(filled) // _SAMPLE + 1]
    words = {cell_name(cell).casefold() for cell in sample}
    truths = words & TRUTH.keys()
    # F alone is more likely to be female than false.
    if truths and words <= truths | {"0", "1"} and (len(words) > 1 or len(min(words)) > 1):
        return Verdict("boolean")
    total = sum(counts[cell] for cell in sample)
    numbers = {c for c in sample if cell_name(c).casefold() not in truths and cell_numeral(c)}
    if 2 * sum(counts[cell] for cell in numbers) >= total:
        strays = {cell: counts[cell] for cell in sample if cell not in numbers}
        if not (verdict := _as_codes(numbers, strays, total)):
            return Verdict("number")
    elif 2 * sum(counts[cell] for cell in sample if parse_moment(cell)) >= total:
        return Verdict("date")
    elif _is_prose([cell_name(cell) for cell in sample], total):
        return Verdict("text")
    else:
        verdict = Verdict("category")
    enough = 2 if is_named_as_id(name) else _ENOUGH_ROWS
    return Verdict("id") if len(filled) >= enough and total == len(sample) else verdict


def _as_codes(numbers: set[Any], strays: dict[Any, int], total: int) -> Verdict | None:
    """Whole numbers are codes beside values such as 4+ or A17, or if written as 00501."""
    if not all(cell_name(cell).lstrip("-").isdigit() for cell in numbers):
        return None
    if not strays:
        padded = any(map(_is_padded, numbers))
        return Verdict("category", "Codes with leading zeros.", True) if padded else None
    levels = len(numbers) <= _FEW_VALUES and min(strays.values()) > 1
    codes = sum(any(map(str.isalpha, cell_name(cell))) for cell in strays) >= 5
    if (levels or codes) and 20 * sum(strays.values()) >= total:
        return Verdict("category", "Whole numbers mixed with other values.", True)
    return None


def _is_prose(texts: list[str], total: int) -> bool:
    words = np.mean([len(t.split()) + len(_UNSPACED_SCRIPT.findall(t)) / 2 for t in texts])
    varied = 2 * len(texts) > total or len(texts) > 10 * _FEW_VALUES
    return bool((words >= 3 and varied) or (words >= 6 and len(texts) > _FEW_VALUES))
