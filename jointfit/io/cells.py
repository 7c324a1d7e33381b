"""Single values, by the one set of rules for files, records and data frames."""

import math
import re
import unicodedata
from collections.abc import Iterable
from datetime import datetime, time
from typing import Any

import numpy as np

from jointfit.data.keys import KeyedName
from jointfit.io.numerals import Numeral, parse_numeral

#: Missing in any column, as R, pandas, Excel, SPSS, Weka and databases write it.
MISSING = frozenset(
    {"", "na", "n/a", "nan", "null", "<na>", "nat", "?", "\\n", "(null)", "[null]"}
    | {"#n/a", "#null!", "#div/0!", "#value!", "#num!", "#ref!", "#name?", "#nv"}
)
#: Missing among numbers, dates and booleans. As a category, each of these is a value.
NO_NUMBER = MISSING | {"none", "nil", "missing", "unknown", "n.a.", "n.d.", "-nan", ".", ".."}
NO_NUMBER |= {"-", "--", "–", "—", "$-", "$ -", "0000-00-00", "0000-00-00 00:00:00"}
TRUTH = {
    **dict.fromkeys(("true", "yes", "t", "y", "wahr", "ja", "vrai", "oui", "verdadero", "sí"), 1.0),
    **dict.fromkeys(("false", "no", "f", "n", "falsch", "nein", "faux", "non", "falso"), 0.0),
}

_WHOLE = re.compile(r"-?\d+\.0")
_REAL = (int, float, np.integer, np.floating, np.bool_)


def cell_name(value: Any) -> str:
    """A cell as a name, such as a task's. Only a blank cell gives no name."""
    if isinstance(value, str):
        text = value.strip()
        if text[:2] == '="' and text[-1] == '"' and text.count('"') == 2:
            # How an export stops Excel from reading 007 as 7.
            text = text[2:-1]
        # macOS writes é as two characters.
        return text if text.isascii() else unicodedata.normalize("NFC", text)
    if value is None or value != value:
        return ""
    if isinstance(value, bool | np.bool_):
        return "true" if value else "false"
    if isinstance(value, float | np.floating) and float(value).is_integer():
        return str(int(value))
    if isinstance(value, datetime) and value.time() == time():
        return str(value.date())
    return str(value)


def keyed_name(cells: Iterable[Any]) -> str:
    """The name of the task that has these values in its key columns, or "" if one is blank."""
    values = [cell_name(cell).replace("\u00a0", " ") for cell in cells]
    return KeyedName.of(values) if all(values) else ""


def cell_text(value: Any) -> str | None:
    """A category or text cell, or None where it is missing."""
    text = cell_name(value)
    if text.casefold() in MISSING:
        return None
    # pandas writes the code 3 as 3.0 in a column that has gaps.
    return text[:-2] if text.endswith(".0") and _WHOLE.fullmatch(text) else text


def cell_numeral(value: Any) -> Numeral | None:
    """None unless the cell is a finite number, or true or false."""
    if isinstance(value, _REAL):
        too_big = isinstance(value, int) and value.bit_length() > 1023
        if too_big or not math.isfinite(value):
            return None
        return Numeral(float(value), float(value))
    text = str(value).strip()
    if (truth := TRUTH.get(text.casefold())) is not None:
        return Numeral(truth, truth)
    return parse_numeral(text)


def lacks_number(value: Any) -> bool:
    if isinstance(value, str):
        return value.strip().casefold() in NO_NUMBER
    return value is None or bool(value != value)


def is_plain(cell: Any) -> bool:
    """Whether it is a number that needs no parsing."""
    return type(cell) in (float, int) and abs(cell) < 1e300


def is_blank(cell: Any) -> bool:
    if isinstance(cell, str):
        return not cell.strip()
    return cell is None or (isinstance(cell, float) and cell != cell)
