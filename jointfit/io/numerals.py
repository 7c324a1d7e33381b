"""Numbers as people and spreadsheets write them: 1,234.5 and 1.234,5, (12), 7%, € 3."""

import math
import re
from typing import NamedTuple

_CURRENCY = (
    r"[A-Z]{0,2}\$|[€£¥₹₩₽₺₪₫฿]|USD|EUR|GBP|CHF|JPY|CNY|INR|CAD|AUD|SEK|NOK|DKK|PLN|kr\.?|zł"
)
_MEASURE = r"%|[kcm]?m[²³23]?|[km]?g|ml|lbs?|ft|km/h|mph|°[CF]?|kWh?|ms|min|sec|hrs?|days|years"
_WITH_SIGN_AND_UNIT = re.compile(
    rf"(?P<sign>[-+]?) ?(?P<before>{_CURRENCY})? ?(?P<inner>[-+(]?)"
    r"(?P<digits>[.,]?\d(?:[\d.,' ]*\d)?\.?)(?:[eE](?P<power>[-+]?\d{1,4}))?(?P<close>[-)]?)"
    rf" ?(?P<after>{_CURRENCY}|{_MEASURE})?",
    re.ASCII,
)
_CLOCK = re.compile(
    r"(?:(\d{1,6}) days?,? )?(\d{1,3}):([0-5]\d)(?::([0-5]\d(?:\.\d+)?))?(?: ?([ap])m)?",
    re.ASCII | re.I,
)
_LOOKALIKES = str.maketrans("−–’\u00a0\u202f\u2009", "--'   ")
_LOOKALIKES |= {code + 0xFEE0: code for code in b"0123456789+-.,%"}  # Full-width forms.
_POINT = re.compile(  # The last form is India's: 12,34,567.
    r"(\d*|[1-9]\d{0,2}((,\d{3})+|([' ]\d{3})+)|[1-9]\d?(,\d\d)+,\d{3})(\.\d*)?"
)
_COMMA = re.compile(r"(\d*|[1-9]\d{0,2}((\.\d{3})+|([' ]\d{3})+))(,\d+)?")
_AS_POINT = str.maketrans("", "", ",' ")
_AS_COMMA = str.maketrans(",", ".", ".' ")

#: A number whose one mark may be the decimal mark, or may separate thousands.
TWO_WAYS = re.compile(r"[-+]?[1-9]\d{0,2}[.,]\d{3}")
#: The unit of a time of day or a duration, which is read as hours.
CLOCK = "h:mm"


class Numeral(NamedTuple):
    """A cell's value with a decimal point, and with a decimal comma. None where it cannot be."""

    point: float | None
    comma: float | None
    unit: str = ""

    @property
    def mark(self) -> str | None:
        """The decimal mark that this cell proves."""
        return "." if self.comma is None else "," if self.point is None else None

    def value(self, mark: str | None) -> float:
        """Under the given mark, unless the cell proves the other."""
        value = self.comma if (self.mark or mark) == "," else self.point
        assert value is not None
        return value


def parse_numeral(text: str) -> Numeral | None:
    """None unless the text is a finite number. A percentage is its fraction, as in a workbook."""
    text = text.translate(_LOOKALIKES).strip()
    bracketed = text[:1] == "(" and text[-1:] == ")"
    found = _WITH_SIGN_AND_UNIT.fullmatch(text[1:-1].strip() if bracketed else text)
    if found is None:
        return _clock(text)
    sign, before, inner, digits, power, close, after = found.groups("")
    signs = sign + inner + close + "()" * bracketed
    if signs not in ("", "+", "-", "()") or (before and after):
        return None
    start = "-" if signs in ("-", "()") else ""
    end = f"e{int(power or 0) - 2 * (after == '%')}"
    point = comma = None
    if _POINT.fullmatch(digits):
        point = float(start + digits.translate(_AS_POINT) + end)
    if _COMMA.fullmatch(digits) and not (power and "." in digits):
        comma = float(start + digits.translate(_AS_COMMA) + end)
    if (point is None and comma is None) or math.isinf(point or comma or 0):
        return None
    return Numeral(point, comma, before or after)


def _clock(text: str) -> Numeral | None:
    if (found := _CLOCK.fullmatch(text)) is None:
        return None
    days, hour, minute, second, half = found.groups()
    hours = int(hour) % 12 + 12 * (half.lower() == "p") if half else int(hour)
    value = 24 * int(days or 0) + hours + int(minute) / 60 + float(second or 0) / 3600
    return Numeral(value, value, CLOCK)
