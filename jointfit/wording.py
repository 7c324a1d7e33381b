"""Users' names, and numbers, inside messages."""

import math
from collections.abc import Iterable, Sequence
from contextvars import ContextVar
from typing import Self

#: The command that stores the text encoder which serves the most users.
ADD_ENCODER = "jointfit encoders add sentence-transformers/paraphrase-multilingual-MiniLM-L12-v2"
ADD_IMAGE_ENCODER = "jointfit encoders add Xenova/dinov2-small"

_SHOWN = 5
_LONGEST = 60
#: True while answering a caller who may predict, but not learn about the training data.
withholding = ContextVar("withholding", default=False)


class Alert(str):
    """A warning that rows to predict are unlike those of training, in one `column`.

    Monitoring counts its `kind`. While `withholding`, no message gives a range of training.
    """

    __slots__ = ("column", "kind")
    kind: str
    column: str

    def __new__(cls, message: str, kind: str = "", column: str = "") -> Self:
        if kind == "out_of_range" and withholding.get():
            message = (
                f"Column {quoted(column)} holds values far from those of training. Do not trust "
                "the prediction for such a row: check the value and its unit."
            )
        alert = super().__new__(cls, message)
        alert.kind, alert.column = kind, column
        return alert


def confidential(text: str, otherwise: str = "") -> str:
    """A part of a message that tells of the training data, such as its tasks' names.

    Every error and warning that predicting can give passes such parts through here.
    """
    return otherwise if withholding.get() else text


def alert_kinds(warnings: Iterable[str]) -> list[str]:
    return sorted({text.kind for text in warnings if isinstance(text, Alert)})


def distinct(warnings: Iterable[str]) -> list[str]:
    """Each once. Of the alerts of one kind about one column, the first stands for all."""
    first: dict[object, str] = {}
    for text in warnings:
        first.setdefault((text.kind, text.column) if isinstance(text, Alert) else text, text)
    return list(first.values())


def listed(names: Sequence[object], noun: str) -> str:
    """Such as "task 'a'" or "tasks 'a', 'b' and 3 more"."""
    shown = [quoted(name) for name in names[:_SHOWN]]
    if len(names) == 1:
        return f"{noun} {shown[0]}"
    last = f"{len(names) - _SHOWN:,} more" if len(names) > _SHOWN else shown.pop()
    return f"{noun}{'es' if noun.endswith('s') else 's'} {', '.join(shown)} and {last}"


def some(items: Sequence[object], most: int = 8) -> str:
    """Such as "a, b and 3 more"."""
    more = f" and {len(items) - most:,} more" if len(items) > most else ""
    return ", ".join(map(str, items[:most])) + more


def quoted(name: object) -> str:
    """Escaped, and cut short if it is long."""
    text = repr(name)
    return text if len(text) <= _LONGEST else text[:_LONGEST] + "…"


def figure(number: float, digits: int = 4) -> str:
    """To so many significant digits, as people write it: 1,300 and 0.000052, with no exponent."""
    if not 1e-12 < abs(number) < 1e18:
        return f"{number:.{digits}g}"
    decimals = digits - 1 - math.floor(math.log10(abs(number)))
    text = f"{round(number, decimals):,.{max(decimals, 0)}f}"
    return text.rstrip("0").rstrip(".") if "." in text else text


def megabytes(size: int) -> str:
    return f"{figure(size / 1e6, 3)} MB"
