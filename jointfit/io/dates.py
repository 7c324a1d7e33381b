"""Dates as people and spreadsheets write them, as seconds since 1970. No zone means UTC."""

import re
from datetime import date, datetime, time
from functools import cache
from typing import NamedTuple

_TIME = (
    r"(?:,?[ T_:]+(?:at )?(?P<time>\d\d?:\d\d(?::\d\d(?:[.,]\d+)?)?(?: ?[ap]\.?m\.?)?"
    r" ?(?:Z|UTC|GMT|[-+]\d\d(?::?\d\d)?)?))?"
)
_WEEKDAY = r"(?:(?:mon|tue|wed|thu|fri|sat|sun)[a-z]*\.?,? )?"
_DAY, _YEAR = r"(?P<d>\d\d?)(?:st|nd|rd|th)?", r"(?P<y>\d{4}|\d\d)"
_NAME, _GAP = r"(?P<m>[^\W\d_]{3,10})", r"[-/., ]{0,2}"
_FORMS = [
    re.compile(_WEEKDAY + form + _TIME, re.IGNORECASE)
    for form in (
        r"(?P<y>\d{4})[-/.年](?P<m>\d\d?)[-/.月](?P<d>\d\d?)日?",
        # With points the day is always first. 1.2.10 is a version.
        r"(?P<d>\d\d?)\. ?(?P<m>\d\d?)\. ?(?P<y>\d{4})",
        r"(?P<d>\d\d)\.(?P<m>\d\d)\.(?P<y>\d\d)",
        rf"(?P<either>\d\d?)[-/](?P<other>\d\d?)[-/]{_YEAR}",
        rf"{_DAY}{_GAP}{_NAME}{_GAP}{_YEAR}",
        rf"{_NAME}{_GAP}{_DAY}[-/., ]{{1,2}}{_YEAR}",
        rf"(?P<y>\d{{4}})[-/ ]{_NAME}(?:[-/ ]{_DAY})?",
        rf"{_NAME}{_GAP}(?P<y>\d{{4}})",
        r"(?P<y>(?:19|20)\d\d)[-/M](?P<m>\d\d)",
        r"(?P<m>\d\d?)/(?P<y>(?:19|20)\d\d)",
        r"(?P<y>\d{4})[- ]?Q(?P<quarter>[1-4])",
        r"Q(?P<quarter>[1-4])[-/ ](?P<y>\d{4})",
    )
]
#: Times as Oracle, JavaScript and C write them, put in the usual way.
_RESPELLED = {
    re.compile(r"(?<= )(\d\d)\.(\d\d)\.(\d\d)(?=(\.\d+)? [AP]M$)"): r"\1:\2:\3",
    re.compile(r"(?:GMT|UTC)([-+]\d\d:?\d\d)(?: \(.*\))?$"): r"\1",
    re.compile(r"( \d\d:\d\d:\d\d(?: UTC| GMT| [-+]\d{4})?)( \d{4})$"): r"\2\1",
}
_ISO = re.compile(r"\d{4}-(\d\d-\d\d($|[T ])|W\d\d)")
_DIGIT = re.compile(r"\d")
_LONGEST = 80
LANGUAGES = ("en", "de", "fr", "es", "it", "pt", "nl")
#: As in POSIX, 69 is 1969 and 68 is 2068. A pivot that moved with today would change a model.
_PIVOT = 69
_EPOCH = datetime(1970, 1, 1)


class Moment(NamedTuple):
    """A cell's value if the day is first, and if the month is. None where it cannot be.

    `utc_offset` is how many seconds the clock as written is ahead of UTC.
    """

    dmy: float | None
    mdy: float | None
    utc_offset: float = 0.0

    @property
    def order(self) -> str | None:
        """The order that this cell proves."""
        return "dmy" if self.mdy is None else "mdy" if self.dmy is None else None

    def value(self, order: str | None) -> float:
        """In the given order, unless the cell proves the other."""
        value = self.mdy if (self.order or order) == "mdy" else self.dmy
        assert value is not None
        return value


def parse_moment(value: object) -> Moment | None:
    if isinstance(value, date):
        return _moment(value if isinstance(value, datetime) else datetime.combine(value, time()))
    if not isinstance(value, str) or len(value) > _LONGEST or not _DIGIT.search(value):
        return None
    text = " ".join(value.split())
    if _ISO.match(text):
        try:
            return _moment(datetime.fromisoformat(text))
        except ValueError:
            pass
    for form, new in _RESPELLED.items():
        text = form.sub(new, text)
    for form in _FORMS:
        if found := form.fullmatch(text):
            return _from_fields(found.groupdict())
    return None


@cache
def _months() -> dict[str, int]:
    from babel.dates import get_month_names

    widths = (
        get_month_names(w, locale=language)
        for language in LANGUAGES
        for w in ("wide", "abbreviated")
    )
    names = {name.lower().rstrip("."): k for by_number in widths for k, name in by_number.items()}
    # Excel writes März as Mrz, and jui could be June or July.
    return {name[:3]: k for name, k in names.items()} | names | {"mrz": 3, "jui": 0}


def _from_fields(fields: dict[str, str]) -> Moment | None:
    year, clock = int(fields["y"]), fields["time"]
    if len(fields["y"]) == 2:
        year += 1900 if year >= _PIVOT else 2000
    if "either" in fields:
        a, b = int(fields["either"]), int(fields["other"])
        dmy, mdy = _at(year, b, a, clock), _at(year, a, b, clock)
        if (either := dmy or mdy) is None:
            return None
        return Moment(dmy.dmy if dmy else None, mdy.mdy if mdy else None, either.utc_offset)
    if "quarter" in fields:
        month = 3 * int(fields["quarter"]) - 2
    else:
        month = int(m) if (m := fields["m"]).isdecimal() else _months().get(m.lower(), 0)
    return _at(year, month, int(fields.get("d") or 1), clock)


def _at(year: int, month: int, day: int, clock: str | None) -> Moment | None:
    try:
        moment = datetime(year, month, day)
        if clock:
            from dateutil.parser import parse

            moment = parse(clock, default=moment)
        return _moment(moment)
    except ValueError:
        return None


def _moment(moment: datetime) -> Moment:
    if (offset := moment.utcoffset()) is None:
        return Moment(seconds := (moment - _EPOCH).total_seconds(), seconds)
    return Moment(seconds := moment.timestamp(), seconds, offset.total_seconds())
