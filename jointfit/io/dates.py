"""Dates and periods as people and spreadsheets write them, as seconds since 1970.

Patterns find a date's fields, and `datetime` and dateutil's clock parser do the rest. Given a whole
cell, dateutil would guess: to it, 32/01/19 is in 2032, and 1.2.10 is a date.
"""

import math
import re
from collections.abc import Collection, Sequence
from datetime import date, datetime, time, timedelta
from functools import cache
from itertools import pairwise
from typing import Any, NamedTuple

from jointfit.data.reading import ColumnFormat

_TIME = (
    r"(?:,?[ T_:]+(?:at )?(?P<time>(?:\d\d?(?::\d\d(?::\d\d(?:[.,]\d+)?)?|(?= ?[ap]\.?m)))"
    r"(?: ?[ap]\.?m\.?)? ?(?:Z|UTC|GMT|[-+]\d\d(?::?\d\d)?)?))?"
)
_WEEKDAY = r"(?:(?:mon|tue|wed|thu|fri|sat|sun)[a-z]*\.?,? )?"
_DAY, _YEAR = r"(?P<d>\d\d?)(?:st|nd|rd|th)?", r"(?P<y>\d{4}|\d\d)"
_FULL_YEAR, _NAME = r"(?P<y>(?:18|19|20|21)\d\d)", r"(?P<m>[^\W\d_]{3,10})"
_GAP = r"(?: (?:of|de) |[-/.,_'’ ]{0,2})"
_WEEK, _QUARTER = r"(?:W|[KC]W|wk|week)[-. ]?(?P<week>\d\d?)", r"(?:Q|qtr ?)(?P<quarter>[1-4])"
#: A year and a number, which only the whole column shows to be a month, a week or a quarter.
_PAIRS = (rf"{_FULL_YEAR}[-/_ ](?P<part>\d\d?)", rf"(?P<part>\d\d?)[-/]{_FULL_YEAR}")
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
        *(rf"{_YEAR}{_GAP}{period}" for period in (_WEEK, _QUARTER, "H(?P<half>[12])")),
        *(rf"{period}[-/.,_'’ ]{{1,2}}{_YEAR}" for period in (_WEEK, _QUARTER, "H(?P<half>[12])")),
        rf"(?P<quarter>[1-4])Q{_GAP}{_YEAR}",
        rf"(?P<y>\d{{4}}){_GAP}{_NAME}(?:[-/ ]{_DAY})?",
        rf"{_NAME}{_GAP}{_YEAR}",
        rf"(?P<y>\d\d)-{_NAME}",
        rf"{_FULL_YEAR}(?:[- ]?M|年)(?P<m>\d\d?)月?",
        *_PAIRS,
    )
]
#: Times as Oracle, JavaScript and C write them, and pandas' weeks, put in the usual way.
_RESPELLED = {
    re.compile(r"(?<= )(\d\d)\.(\d\d)\.(\d\d)(?=(\.\d+)? [AP]M$)"): r"\1:\2:\3",
    re.compile(r"(?:GMT|UTC)([-+]\d\d:?\d\d)(?: \(.*\))?$"): r"\1",
    re.compile(r"( \d\d:\d\d:\d\d(?: UTC| GMT| [-+]\d{4})?)( \d{4})$"): r"\2\1",
    re.compile(r"^(\d{4}-\d\d-\d\d)/\d{4}-\d\d-\d\d$"): r"\1",
}
_ISO = re.compile(r"\d{4}-(\d\d-\d\d($|[T ])|W\d\d)|\d{8}T")
_NAME_AND_NUMBER = re.compile(r"[^\W\d]+\W*(\d\d?)|(\d\d?)-[^\W\d]+")
_DIGIT = re.compile(r"\d")
_LONGEST = 80
LANGUAGES = ("en", "de", "fr", "es", "it", "pt", "nl")
EPOCH = datetime(1970, 1, 1)
#: The months in each of the periods that a year is counted in.
MONTHS_IN = {"month": 1, "quarter": 3, "half": 6, "year": 12}
#: The names of columns that hold a part of a time, in `LANGUAGES`.
_UNIT_NAMES = {
    "year": "year|yr|yyyy|jahr|ann[eé]e|a[nñ]o|anno|jaar",
    "quarter": "quarter|qtr|quartal|trimestre|kwartaal",
    "month": "month|mo|mon|mnth|mth|monat|mois|m[eê]s|mese|maand",
    "week": "week|wk|kw|woche|semaine|semana|settimana",
    "day": "day|dy|tag|jour|d[ií]a|giorno|dag",
    "hour": "hour|hr|time|stunde|uhrzeit|heure|hora|ora|uur",
    "minute": "minute|minuto|minuut",
}


class Moment(NamedTuple):
    """A cell's value if the day is first, and if the month is. None where it cannot be.

    `utc_offset` is how many seconds the clock as written is ahead of UTC. Without a zone it is NaN,
    and the value is that of the clock.
    """

    dmy: float | None
    mdy: float | None
    utc_offset: float = math.nan

    @property
    def order(self) -> str | None:
        """The order that this cell proves."""
        return "dmy" if self.mdy is None else "mdy" if self.dmy is None else None

    def value(self, order: str | None) -> float:
        """In the given order, unless the cell proves the other."""
        value = self.mdy if (self.order or order) == "mdy" else self.dmy
        assert value is not None
        return value


def parse_moment(cell: object) -> Moment | None:
    """One cell, with no column to show its century or period."""
    return _moment(_fields(cell), 2068, "month")


def parse_moments(cells: Sequence[Any], name: str, written: ColumnFormat) -> list[Moment | None]:
    """A column's distinct cells. What they show together fills the gaps in `written`."""
    found = list(map(_fields, cells))
    texts = [fields for fields in found if isinstance(fields, dict)]
    if "period" not in written and (pairs := [(f["y"], f["part"]) for f in texts if "part" in f]):
        written["period"] = _period(pairs, name)
    years = {int(f["y"]) for f in texts} | {f.year for f in found if isinstance(f, datetime)}
    if "last_year" not in written and years:
        written["last_year"] = _last_year(years)
    return [_moment(f, written.get("last_year", 0), written.get("period", "month")) for f in found]


def lack_years(cells: Collection[Any]) -> bool:
    """Whether cells such as Jan-19 run through the days of the month, and so name no year."""
    found = [_NAME_AND_NUMBER.fullmatch(str(cell).strip()) for cell in cells]
    numbers = [int(match[1] or match[2]) for match in found if match]
    return bool(numbers) and 1 <= min(numbers) <= 7 and 28 <= max(numbers) <= 31


def units_named(name: str) -> list[str]:
    """The units of time in a column's name, in order: week and year in `WeekOfYear`."""
    words = re.findall(r"[^\W\d_]+", re.sub(r"(?<=[a-z])(?=[A-Z])|(?<=year)", " ", name).lower())
    return [unit for w in words for unit, names in _UNIT_NAMES.items() if re.fullmatch(names, w)]


@cache
def month_numbers() -> dict[str, int]:
    """By each month's name and its short forms, in lower case."""
    from babel.dates import get_month_names

    widths = (
        get_month_names(w, locale=language)
        for language in LANGUAGES
        for w in ("wide", "abbreviated")
    )
    names = {name.lower().rstrip("."): k for by_number in widths for k, name in by_number.items()}
    # Excel writes März as Mrz, and jui could be June or July.
    return {name[:3]: k for name, k in names.items()} | names | {"mrz": 3, "jui": 0}


def _period(pairs: list[tuple[str, str]], name: str) -> str:
    """What the numbers beside the years count, in cells such as 2019-04."""
    parts = sorted({int(part) for _, part in pairs})
    for unit, most in (("week", 53), ("quarter", 4), ("month", 12)):
        if unit in units_named(name) and parts[-1] <= most:
            return unit
    if len(pairs) > 2 and all(int(part) == (int(year) + 1) % 100 for year, part in pairs):
        return "year"  # A financial or a school year.
    if parts[-1] <= 53 and any(a > 12 and b == a + 1 for a, b in pairwise(parts)):
        return "week"
    if len(dict(pairs)) > 1 and all(len(part) == 1 for _, part in pairs):
        return {(1, 2): "half", (1, 2, 3, 4): "quarter"}.get(tuple(parts), "month")
    return "month"


def _last_year(years: set[int]) -> int:
    """The last of the hundred years that two digits stand for, in a column of these years.

    None is in the future, unless that tears the column apart, as it would 25, 26 and 27 in 2026.
    """
    today = date.today().year
    full = sorted({year if year > 99 else today - (today - year) % 100 for year in years})
    gap, cut = max(((b - a, b) for a, b in pairwise(full)), default=(0, 0))
    if gap >= 50 and full[0] + 100 - full[-1] <= 10 and min(years) < 100:
        full = sorted(year + 100 * (year < cut) for year in full)
    latest = max(today, full[-1]) if max(years) < 100 else today
    # Later rows may go somewhat beyond these in either direction.
    return latest + max(0, min(10, (full[0] + 100 - latest) // 2))


def _fields(cell: object) -> datetime | dict[str, str] | None:
    if isinstance(cell, date):
        return cell if isinstance(cell, datetime) else datetime.combine(cell, time())
    if not isinstance(cell, str) or len(cell) > _LONGEST or not _DIGIT.search(cell):
        return None
    text = " ".join(cell.split())
    if _ISO.match(text):
        try:
            return datetime.fromisoformat(text)
        except ValueError:
            pass
    for form, new in _RESPELLED.items():
        text = form.sub(new, text)
    return next((found.groupdict() for form in _FORMS if (found := form.fullmatch(text))), None)


def _moment(fields: datetime | dict[str, str] | None, last_year: int, period: str) -> Moment | None:
    if fields is None:
        return None
    if isinstance(fields, datetime):
        if (offset := fields.utcoffset()) is None:
            return Moment(seconds := (fields - EPOCH).total_seconds(), seconds)
        return Moment(seconds := fields.timestamp(), seconds, offset.total_seconds())
    year, clock = int(fields["y"]), fields["time"]
    if len(fields["y"]) == 2:
        year = last_year - (last_year - year) % 100
    if "either" in fields:
        a, b = int(fields["either"]), int(fields["other"])
        dmy, mdy = _at(year, b, a, clock), _at(year, a, b, clock)
        if (either := dmy or mdy) is None:
            return None
        return Moment(dmy.dmy if dmy else None, mdy.mdy if mdy else None, either.utc_offset)
    if "m" in fields:
        month = int(m) if (m := fields["m"]).isdecimal() else month_numbers().get(m.lower(), 0)
        return _at(year, month, int(fields.get("d") or 1), clock)
    key = next(key for key in ("part", "week", "quarter", "half") if key in fields)
    unit, count = period if key == "part" else key, int(fields[key])
    if unit != "week":
        return _at(year, 1 if unit == "year" else MONTHS_IN[unit] * (count - 1) + 1, 1, clock)
    if count > 53 or not 1 < year < 9999:
        return None
    # Spreadsheets and strftime also count a week 0, or a week 53 that ISO 8601 does not have.
    return _at(
        *(date.fromisocalendar(year, 1, 1) + timedelta(weeks=count - 1)).timetuple()[:3], clock
    )


def _at(year: int, month: int, day: int, clock: str | None) -> Moment | None:
    try:
        moment = datetime(year, month, day)
        if clock:
            from dateutil.parser import parse

            if clock.startswith("24:"):  # The end of the day.
                moment, clock = moment + timedelta(days=1), f"00{clock[2:]}"
            moment = parse(clock, default=moment)
        return _moment(moment, 0, "")
    except (ValueError, OverflowError):
        return None
