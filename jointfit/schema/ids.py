"""Columns that only tell rows apart, and so are no features."""

import re
from typing import Any

import numpy as np

from jointfit.types import Floats

_ID_NAME = re.compile(
    r"(.*[\W_])?(?i:id|uuid|guid|key)|.*[a-z](Id|ID)|(?i:id[\W_].*|index|idx|#|no\.?|nr\.?)"
    r"|(?i:(row|record|case|serial|obs|s|sr|sl)[\W_]*(id|no|nr|num|number|names?)\.?|row|obs)"
    r"|(?i:(user|customer|order|patient|item|product|sample|subject)id)"
)
_TIME_NAME = re.compile(
    r"time|dat[eu]|day|week|month|year|hour|period|when|fecha|yy|^(ds|dt|ts|ym)$", re.I
)
#: These count upwards too, and mean something.
_AXIS_NAME = re.compile(r"[a-z]_?\d*|.*(step|age|trend).*", re.I)
#: Fewer rows than this may all differ by chance.
_ENOUGH_ROWS = 10


def is_named_as_id(name: str) -> bool:
    return _ID_NAME.fullmatch(name.strip()) is not None


def is_named_as_time(name: str) -> bool:
    return _TIME_NAME.search(name) is not None


def are_distinct_names(name: str, n_rows: int, n_distinct: int) -> bool:
    """Whether a column of words differs on every row, and on too many for chance."""
    enough = 2 if is_named_as_id(name) else _ENOUGH_ROWS
    return enough <= n_distinct == n_rows


def looks_like_id(name: str, values: list[Floats], tasks: list[Any], alone: bool) -> bool:
    """Whether a column of numbers only tells rows apart. `tasks` holds each row's task."""
    head = values[0][: 2 * _ENOUGH_ROWS]
    named = is_named_as_id(name)
    counting = len(head) == 2 * _ENOUGH_ROWS and bool((np.diff(head) == 1).all())
    if alone or not (
        named or (counting and not (_AXIS_NAME.fullmatch(name) or is_named_as_time(name)))
    ):
        return False
    numbers = np.concatenate(values)
    if len(numbers) < 2 or (numbers != numbers.round()).any():
        return False
    if not named:
        return all((np.diff(piece) == 1).all() for piece in values)
    pairs = numbers + 1j * np.concatenate(tasks)
    return len(np.unique(pairs)) == len(pairs)
