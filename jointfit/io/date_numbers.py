"""Times that are written as numbers: 201904, 2019.25, 20190401, a spreadsheet's 43556, an epoch."""

from collections.abc import Callable, Sequence
from datetime import UTC, datetime, timedelta

from jointfit.data.reading import ColumnFormat
from jointfit.io.dates import EPOCH, parse_moments

#: A date, or text such as 2019-4 that the rest of the column gives its meaning.
DateCell = datetime | str | None

_SERIAL_OF_1970 = 25_569
#: The share of a column's numbers that a notation must fit. The others are then mistakes.
_MOST = 0.8


def _pair(year: float, part: float) -> str:
    return f"{round(year, 6):g}-{round(part, 6):g}"


def _by_months(year: float) -> DateCell:
    """2024.083 is February, and not the end of January."""
    months = round(12 * year)
    return datetime(months // 12, months % 12 + 1, 1) if abs(12 * year - months) < 0.07 else None


def _by_days(year: float) -> DateCell:
    start, end = datetime(int(year), 1, 1), datetime(int(year) + 1, 1, 1)
    return start + timedelta(round(year % 1 * (end - start).days))


def _digits(number: float) -> DateCell:
    """20190401, which the hour, the minute and the second may follow."""
    text = f"{number:.0f}"
    if number % 1 or len(text) % 2 or not 1900 <= int(text[:4]) < 2100:
        return None
    return f"{text[:4]}-{text[4:6]}-{text[6:8]} {text[8:10]:0<2}:{text[10:12]:0<2}:{text[12:]:0<2}"


#: In the order in which they are tried: the range of each one's numbers, and their meaning.
_NOTATIONS: dict[str, tuple[float, float, Callable[[float], DateCell]]] = {
    "year.p": (1800, 2200, lambda n: _pair(n // 1, n % 1 * 10) if 0 < n % 1 < 0.45 else None),
    "year.pp": (1800, 2200, lambda n: _pair(n // 1, n % 1 * 100) if n % 1 else None),
    "years": (1800, 2200, _by_months),
    "years by days": (1800, 2200, _by_days),
    "pp.year": (1, 54, lambda n: _pair(n % 1 * 10_000, n // 1)),
    "yearp": (18_000, 22_000, lambda n: _pair(*divmod(n, 10))),
    "yearpp": (180_000, 220_000, lambda n: _pair(*divmod(n, 100))),
    "digits": (1e7, 1e14, _digits),
    "serial": (
        _SERIAL_OF_1970,
        60_000,
        lambda n: EPOCH + timedelta(seconds=round((n - _SERIAL_OF_1970) * 86_400)),
    ),
    "epoch": (6e8, 4e9, lambda n: datetime.fromtimestamp(n, UTC)),
    "epoch in ms": (6e11, 4e12, lambda n: datetime.fromtimestamp(n / 1000, UTC)),
}
#: A number's size alone tells these apart.
_EVIDENT = [name for name, (low, _, _) in _NOTATIONS.items() if low > 2200]


def could_be_date(number: float) -> bool:
    """A quick test of one number, to pass over most columns."""
    return any(low <= number < high for low, high, _ in _NOTATIONS.values()) and (
        number >= 1800 or 0.18 <= number % 1 < 0.22
    )


def as_date_cell(number: float, notation: str | None) -> DateCell:
    """In the column's `notation`, or else in any that the number's size shows."""
    cells = (_in_notation(number, name) for name in (notation, *_EVIDENT) if name)
    return next(filter(None, cells), None)


def find_notation(numbers: Sequence[float], name: str) -> str | None:
    """The notation in which a column's distinct numbers are dates, if there is one."""
    numbers = numbers[:: len(numbers) // 1000 + 1]
    for notation in _NOTATIONS:
        cells = [_in_notation(number, notation) for number in numbers]
        read = sum(map(bool, parse_moments(cells, name, ColumnFormat())))
        if read and read >= _MOST * len(numbers):
            return notation
    return None


def _in_notation(number: float, notation: str) -> DateCell:
    low, high, meaning = _NOTATIONS[notation]
    return meaning(number) if low <= number < high else None
