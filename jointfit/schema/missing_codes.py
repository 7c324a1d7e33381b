"""Numbers and dates that stand for a missing value, such as -9999: finding and masking them."""

import re
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import replace
from datetime import date

import numpy as np
from scipy import sparse

from jointfit.data.dataset import Dataset
from jointfit.data.findings import Finding
from jointfit.data.frame import Frame, dense_columns, name_key
from jointfit.data.labels import Labels
from jointfit.data.reading import ColumnFormat
from jointfit.errors import InputError
from jointfit.io.context import Context
from jointfit.io.missing_values import at_both_precisions
from jointfit.types import Floats
from jointfit.wording import quoted

#: As instruments and surveys write them: 99, -999.9, 9998, -7777, -200, or an integer type's limit.
_CODE = re.compile(
    r"-?9{2,}|-?9{2,}[6-8]|-?(7{3,}|8{3,})|-(9+\.9+|7{2,}|8{2,}|9[78]?|\d0{2,})|9{3,}\.9+"
    r"|-?(3276[78]|6553[45]|214748364[78]|429496729[45])|-?[\d.]+e\+[23]\d|-1"
)
#: Of those, the ones that are common as real values too: -1, -9, 99, -200, or just a huge number.
_OFTEN_REAL = re.compile(r"-\d|99|-\d0+|-?(?!(1|9\.9\d*|3\.40\d*)e\+3)[\d.]+e\+\d+")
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
_MOST_FRAMES = 1000


def masked(
    frame: Frame,
    by_column: Mapping[int, Sequence[float]],
    everywhere: Sequence[float] = (),
    spared: Sequence[int] = (),
) -> Frame:
    """With NaN for each column's codes, and for those that hold `everywhere` but in `spared`."""
    if not (by_column or everywhere):
        return frame
    X = frame.numbers
    if not sparse.issparse(X):
        (found := np.isin(X, everywhere))[:, spared] = False
        for j, codes in by_column.items():
            found[:, j] |= np.isin(X[:, j], codes)
        return replace(frame, numbers=np.where(found, np.nan, X))
    if 0 in everywhere:
        raise InputError("With 0 in `missing_values`, rows must be dense: send every value.")
    found = np.isin(X.data, everywhere) & ~np.isin(X.indices, spared)
    for j, codes in by_column.items():
        found |= (X.indices == j) & np.isin(X.data, codes)
    parts = np.where(found, np.nan, X.data), X.indices, X.indptr
    return replace(frame, numbers=sparse.csr_array(parts, X.shape))


def column_codes(
    names: Sequence[str] | None, width: int, formats: Mapping[str, ColumnFormat]
) -> dict[int, list[float]]:
    """The codes of each of `width` columns of numbers. Without names, they count from 1."""
    codes = {name_key(name): f["missing"] for name, f in formats.items() if "missing" in f}
    if names is None:
        numbered = {int(key) - 1: codes[key] for key in codes if key.isdecimal()}
        return {j: found for j, found in numbered.items() if 0 <= j < width}
    keys = map(name_key, names[:width] if codes else ())
    return {j: codes[key] for j, key in enumerate(keys) if key in codes}


def without_feature_codes(dataset: Dataset, context: Context) -> Dataset:
    """Make clear codes missing, record them in their columns' formats, and warn of any code."""
    formats = dict(dataset.column_formats)
    for frame in dataset.frames[:_MOST_FRAMES]:
        for name, values in _suspect_columns(frame):
            is_date = frame.kinds.get(name) == "date"
            codes = _date_codes(values) if is_date else likely_codes(values)
            if clear := _clear_codes(name, codes, values, context, is_date):
                known = formats.get(name, {})
                formats[name] = known | {"missing": sorted({*known.get("missing", ()), *clear})}
    frames = (
        masked(frame, column_codes(frame.names, frame.numbers.shape[1], formats))
        for frame in dataset.frames
    )
    return replace(dataset, frames=tuple(frames), column_formats=formats)


def without_label_codes(labels: Labels, name: str, context: Context) -> tuple[Labels, list[float]]:
    """The labels with none for a clear code, and those codes."""
    if labels.values is not None:
        return labels, []
    codes = likely_codes(labels.y)
    if context.options.problem == "classification":  # 99 or 999 is often the class "other".
        codes = [code for code in codes if code < 0]
    clear = _clear_codes(name, codes, labels.y, context)
    clear += context.expected.reading.get("label_codes", [])
    return Labels(np.where(np.isin(labels.y, clear), np.nan, labels.y)), sorted(set(clear))


def _clear_codes(
    name: str, codes: list[float], values: Floats, context: Context, is_date: bool = False
) -> list[float]:
    """Warn of the column's likely `codes`, and return those that are to be read as missing."""
    others = values[~np.isnan(values) & ~np.isin(values, codes)]

    def is_clear(code: float) -> bool:
        if is_date or not _OFTEN_REAL.fullmatch(_written(code)):
            return True
        return code < 0 and int(np.count_nonzero(values == code)) > 1 and _is_far(code, others)

    def warn(found: list[float], outcome: str, remedy: str) -> None:
        if found:
            shown = " and ".join(_DATE_CODES[c] if is_date else _written(c) for c in found)
            said = f"Column {quoted(name)} holds {shown}, far from its other values. {outcome}"
            context.warn(Finding(said, "missing_code", name, remedy))

    clear = [code for code in codes if context.options.detect_missing and is_clear(code)]
    warn(
        clear,
        "That was read as a code for a missing value. To keep it, set `detect_missing` to false.",
        "detect_missing",
    )
    warn(
        [code for code in codes if code not in clear and context.options.detect_missing],
        "If that is a code for a missing value, name it in `missing_values`.",
        "missing_values",
    )
    return clear if is_date else at_both_precisions(float(_written(code)) for code in clear)


def _suspect_columns(frame: Frame) -> Iterator[tuple[str, Floats]]:
    """The columns of numbers or dates whose least or greatest value is written like a code."""
    X = frame.numbers
    if not len(frame) or not 0 < X.shape[1] <= _WIDEST:
        return
    if sparse.issparse(X):
        extremes = X.nanmin(axis=0).toarray(), X.nanmax(axis=0).toarray()
    else:
        extremes = np.fmin.reduce(X), np.fmax.reduce(X)
    for j, ends in enumerate(np.column_stack(extremes).tolist()):
        kind = frame.kinds.get(name := str(j + 1) if frame.names is None else frame.names[j])
        if _DATE_CODES.keys() & ends if kind == "date" else not kind and any(map(_is_code, ends)):
            yield name, dense_columns(X, [j])[:, 0]


def _date_codes(seconds: Floats) -> list[float]:
    suspects = sorted(_DATE_CODES.keys() & {np.nanmin(seconds), np.nanmax(seconds)})
    others = seconds[~np.isnan(seconds) & ~np.isin(seconds, suspects)]
    return [
        float(code) for code in suspects if len(others) >= _FEWEST_OTHERS and _is_far(code, others)
    ]


def likely_codes(values: Floats) -> list[float]:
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
    return sorted(set(found))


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
    """A float32 holds -999.9 as -999.9000244…, and is written at its own precision."""
    narrow = 0 < abs(number) < 2**20 and float(np.float32(number)) == number
    return (str(np.float32(number)) if narrow else repr(float(number))).removesuffix(".0")
