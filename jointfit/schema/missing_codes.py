"""Values that stand for "missing": those that the user names, and those that look the part."""

import re
from collections.abc import Iterable, Iterator
from dataclasses import replace
from datetime import date
from typing import Any

import numpy as np
from scipy import sparse

from jointfit.data.frame import Frame, dense_columns
from jointfit.errors import InputError
from jointfit.io.cells import cell_name, cell_numeral
from jointfit.types import Floats, Label

#: As instruments and surveys write them: 99, -999.9, 9998, -7777, -200, or an integer type's limit.
_CODE = re.compile(
    r"-?9{2,}|-?9{2,}[6-8]|-?(7{3,}|8{3,})|-(9+\.9+|7{2,}|8{2,}|9[78]?|\d0{2,})|9{3,}\.9+"
    r"|-?(3276[78]|6553[45]|214748364[78]|429496729[45])|-?[\d.]+e\+[23]\d|-1"
)
#: The dates that databases and spreadsheets write for none, as seconds since 1970.
_DATE_CODES = {
    (date.fromisoformat(day) - date(1970, 1, 1)).total_seconds(): day
    for day in (
        "0001-01-01",
        "1753-01-01",
        "1899-12-30",
        "1899-12-31",
        "1900-01-01",
        "1970-01-01",
        "2099-12-31",
        "2999-12-31",
        "9999-01-01",
        "9999-09-09",
        "9999-12-31",
    )
}
#: How many times the range of the other values a code must lie from them.
_FAR, _FAR_FOR_NINES = 3, 0.5
_NINES = re.compile(r"-9{3,}(\.9+)?|9{4,}")
_WIDEST = 1000
_FEWEST_OTHERS = 5


class MissingCodes:
    """The option `missing_values`. Numbers match by value, and words in any letter case."""

    def __init__(self, codes: Iterable[Label]) -> None:
        self.words = {cell_name(code).casefold() for code in codes}
        plain = (cell_numeral(word) for word in self.words if any(map(str.isdigit, word)))
        self.numbers = [own.value(None) for own in plain if own and not own.unit]
        #: As labels, 0 and ±1 are too often real.
        self.labels = [number for number in self.numbers if number not in (-1, 0, 1)]

    def __contains__(self, cell: Any) -> bool:
        """A number such as 9.999, which the decimal mark decides, is left to `masked`."""
        if (text := cell_name(cell).casefold()) in self.words:
            return True
        own = cell_numeral(text) if self.numbers and text[-1:].isdigit() else None
        if own is None or not (own.mark or own.point == own.comma):
            return False
        return own.value(None) in self.numbers

    def masked(self, values: Floats) -> Floats:
        return np.where(np.isin(values, self.numbers), np.nan, values)

    def in_frame(self, frame: Frame, spared: list[int]) -> Frame:
        """With NaN for the codes among its numbers, but for the `spared` columns."""
        X = frame.numbers
        if not self.numbers:
            return frame
        if not sparse.issparse(X):
            (masked := self.masked(X))[:, spared] = X[:, spared]
            return replace(frame, numbers=masked)
        if 0 in self.numbers:
            raise InputError("With 0 in `missing_values`, rows must be dense: send every value.")
        data = np.where(np.isin(X.indices, spared), X.data, self.masked(X.data))
        return replace(frame, numbers=sparse.csr_array((data, X.indices, X.indptr), X.shape))


def coded_columns(frame: Frame) -> Iterator[tuple[str, list[str]]]:
    """Each column of numbers or dates that seems to hold codes for "missing", and those codes."""
    X = frame.numbers
    if not len(frame) or not 0 < X.shape[1] <= _WIDEST:
        return
    if sparse.issparse(X):
        ends = X.nanmin(axis=0).toarray(), X.nanmax(axis=0).toarray()
    else:
        ends = np.fmin.reduce(X), np.fmax.reduce(X)
    for j, own in enumerate(np.column_stack(ends).tolist()):
        name = str(j + 1) if frame.names is None else frame.names[j]
        if frame.kinds.get(name) == "date":
            ends_coded = sorted(_DATE_CODES.keys() & own)
            codes = _date_codes(dense_columns(X, [j])[:, 0], ends_coded) if ends_coded else []
        elif name not in frame.kinds and any(map(_is_code, own)):
            codes = likely_codes(dense_columns(X, [j])[:, 0])
        else:
            continue
        if codes:
            yield name, codes


def _date_codes(seconds: Floats, suspects: list[float]) -> list[str]:
    others = seconds[~np.isnan(seconds) & ~np.isin(seconds, suspects)]
    enough = len(others) >= _FEWEST_OTHERS
    return [_DATE_CODES[code] for code in suspects if enough and _is_far(code, others)]


def likely_codes(values: Floats) -> list[str]:
    """The extreme values that are written like codes, and lie apart from all the others."""
    distinct = np.unique(values[~np.isnan(values)])
    found: list[float] = []
    for sign in (-1, 1):
        # The extreme comes last. A column may have a few codes, such as 9998 and 9999.
        ordered = distinct[::sign]
        for k in range(1, min(4, len(ordered) - 1)):
            if not _is_code(ordered[-k]):
                break
            others = values[(sign * values < sign * ordered[-k]) & ~np.isin(values, found)]
            repeated = bool(np.count_nonzero(values == ordered[-k]) > 1)
            if len(others) >= _FEWEST_OTHERS and _lies_apart(ordered[-k], others, repeated):
                found += ordered[-k:].tolist()
        distinct = distinct[~np.isin(distinct, found)]
    return [_written(code) for code in sorted(set(found))]


def _lies_apart(code: float, others: Floats, repeated: bool) -> bool:
    low, tenth, high = np.quantile(others, [0, 0.1, 1])
    # Below values that are never negative, a code need not be as far as their range is wide.
    below = code < 0 <= low and low - code > tenth - low
    if code == -1:  # It is too often the neighbour of 0, or the opposite of 1.
        return bool(below and high > low > 1)
    # A real value is seldom all nines, and less often twice.
    far = _FAR_FOR_NINES if repeated and _NINES.fullmatch(_written(code)) else _FAR
    return bool(high > low and below) or _is_far(code, others, far)


def _is_far(code: float, others: Floats, far: float = _FAR) -> bool:
    low, high = others.min(), others.max()
    return bool(high > low and max(low - code, code - high) > far * (high - low))


def _is_code(number: float) -> bool:
    return _CODE.fullmatch(_written(number)) is not None


def _written(number: float) -> str:
    return repr(float(number)).removesuffix(".0")
