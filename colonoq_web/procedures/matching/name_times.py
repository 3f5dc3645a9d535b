"""The date and time that a recorder has written into a file's or a folder's name."""

import re
import unicodedata
from calendar import month_abbr, month_name
from contextlib import suppress
from dataclasses import dataclass, replace
from datetime import date, time, timedelta

# An earlier date is a birth date, or that of a clock which was never set.
_OLDEST = timedelta(days=10 * 365)
_FURTHEST_AHEAD = timedelta(days=2)

_MONTHS = {
    name.lower(): number
    for names in (month_name, month_abbr)
    for number, name in enumerate(names)
    if name
} | {"sept": 9}
_MONTH = "(?<![a-z])(?P<m>" + "|".join(sorted(_MONTHS, key=len, reverse=True)) + ")"
_GAP = r"[-_.,/ ]{0,2}"
_YEAR = r"(?P<y>(?:19|20)\d\d)"
_DAY = r"(?P<d>\d\d?)(?:st|nd|rd|th)?"
# Each with the orders that it may be in. A month in words, or a year in front, leaves no doubt.
_DATES = [
    (re.compile(rf"(?<!\d){pattern}"), orders)
    for pattern, orders in (
        (rf"{_YEAR}(?P<gap>[-_./ ])(?P<m>\d\d?)(?P=gap)(?P<d>\d\d?)", [""]),
        (rf"{_YEAR}[年y](?P<m>\d\d?)[月m](?P<d>\d\d?)[日d]?", [""]),
        (rf"{_YEAR}-(?P<m>\d\d)/(?P<d>\d\d)", [""]),
        (rf"{_YEAR}/?(?P<m>\d\d)/?(?P<d>\d\d)", [""]),
        (rf"{_YEAR}{_GAP}{_MONTH}{_GAP}{_DAY}(?!\d)", [""]),
        (rf"{_DAY}{_GAP}{_MONTH}{_GAP}(?P<y>20\d\d|\d\d(?!\d))", [""]),
        (rf"{_MONTH}{_GAP}{_DAY}[-_., ]{{1,2}}{_YEAR}", [""]),
        (r"(\d\d?)(?P<gap>[-_./ ])(\d\d?)(?P=gap)((?:19|20)\d\d)", ["dmy", "mdy"]),
        (r"(\d\d)(\d\d)(20\d\d)", ["dmy", "mdy"]),
        (r"(\d\d?)(?P<gap>[-_.])(\d\d?)(?P=gap)(\d\d)(?!\d)", ["ymd", "dmy", "mdy"]),
        (r"(\d\d)(\d\d)(\d\d)", ["ymd", "dmy", "mdy"]),
    )
]
_HALF = r"(?:[-_ ]?(?P<half>[ap])\.?m(?![a-z]))"
_TIMES = [
    re.compile(pattern)
    for pattern in (
        r"(?P<h>\d\d?)(?P<gap>[-_.:; \u2236\ua789])(?P<m>\d\d)"  # Windows forbids a true colon.
        rf"(?:(?P=gap)(?P<s>\d\d)(?:[-_.]\d{{1,3}}(?=[-_ ]?[ap]m))?)?(?!\d){_HALF}?",
        rf"(?P<h>\d\d?)[h時时][-_ ]?(?P<m>\d\d)(?:(?:min|[m分])[-_ ]?(?P<s>\d\d)?)?(?!\d){_HALF}?",
        rf"(?P<h>\d\d)(?P<m>\d\d)(?:(?P<s>\d\d)(?:\d{{2,3}})?)?(?!\d){_HALF}?",
        rf"(?P<h>\d)(?P<m>\d\d)(?P<s>\d\d)?{_HALF}",
    )
]
_BETWEEN = re.compile(r"[-_.,@()\[\] ]*(?:(?:at|um|t)[-_ ]?)?(?:(?P<half>[ap])m[-_ ]?)?")
_YEAR_FIRST = re.compile(r"20\d\d([-_. ]?)(?:0[1-9]|1[0-2])\1[0-3]\d")
_UTC = re.compile(r"z(?![a-z])|[-_ ]?(?:utc|gmt)(?![-+a-z])")
_WORD = re.compile(r"\d+|[a-z]+")
_NUMBER = re.compile(r"(?<!\d)\d")
_COUNTED = re.compile(r"(?<![a-z])(?:vid|video|mov|movie|img|clip|part|file|seq|id|mrn)[-_ ]?$")
_WORKING_HOURS = range(6, 21)


@dataclass(frozen=True)
class Stamp:
    days: dict[str, date]  # by the order that gives each; by "" where the order is plain
    time: time | None
    is_utc: bool = False
    rest: str = ""  # of the name


@dataclass(frozen=True)
class _Found:
    """A date, with the time that follows it."""

    start: int
    end: int
    days: dict[str, date]
    time: time | None
    has_full_year: bool


def stamp_in(name: str, today: date) -> Stamp:
    """A name with two different dates has none, unless only one of them has a time."""
    text = unicodedata.normalize("NFKC", name).casefold()
    found, rest = [], text
    for each in _dates_in(text):
        days = {order: day for order, day in each.days.items() if is_plausible(day, today)}
        if not (days or each.has_full_year) or "|" in rest[each.start : each.end]:
            continue
        rest = rest[: each.start] + "|" * (each.end - each.start) + rest[each.end :]
        if days:
            found.append(replace(each, days=days))
    found = [each for each in found if each.time] or found
    if not found:
        return Stamp({}, _lone_time(text) if rest == text else None, rest=rest)
    first = min(found, key=lambda each: each.start)  # A second time is the recording's end.
    if any(each.days != first.days for each in found):
        return Stamp({}, None, rest=rest)
    is_utc = bool(first.time and _UTC.match(text, first.end))
    return Stamp(first.days, first.time or _lone_time(rest), is_utc, rest)


def is_plausible(day: date, today: date) -> bool:
    return today - _OLDEST <= day <= today + _FURTHEST_AHEAD


def _dates_in(text: str) -> list[_Found]:
    """The likeliest first, for they overlap: "03.02.2026 09.15" also holds 2026 09.15."""
    dates = []
    for number in _WORD.finditer(text):
        for pattern, orders in _DATES:
            if not (found := pattern.match(text, number.start())):
                continue
            days = {order: day for order in orders if (day := _day(found, order))}
            between = _BETWEEN.match(text, found.end())
            assert between
            clock, end = _time_at(text, between.end(), between["half"]) or (None, found.end())
            # Six digits are a date only before a time.
            is_whole = not text[end : end + 1].isdigit() and end - found.start() > 6
            if days and is_whole:
                dates.append(_Found(found.start(), end, days, clock, len(orders) < 3))

    def rank(each: _Found) -> tuple[bool, bool, bool]:
        by_day = each.time is not None and each.time.hour in _WORKING_HOURS
        return not each.has_full_year, not by_day, "" not in each.days

    return sorted(dates, key=rank)


def _day(found: re.Match[str], order: str) -> date | None:
    numbers = [each for each in found.groups() if each.isdigit()]
    parts = dict(zip(order, numbers, strict=True)) if order else found.groupdict()
    try:
        year, month = int(parts["y"]), _MONTHS.get(parts["m"]) or int(parts["m"])
        return date(year if year > 99 else 2000 + year, month, int(parts["d"]))
    except ValueError:
        return None


def _time_at(text: str, position: int, half: str | None = None) -> tuple[time, int] | None:
    """And where it ends."""
    if _YEAR_FIRST.match(text, position):  # Not 20:26, but the date after a birth date.
        return None
    for pattern in _TIMES:
        if found := pattern.match(text, position):
            hour, half = int(found["h"]), found["half"] or half
            if half and hour <= 12:
                hour = hour % 12 + 12 * (half == "p")
            with suppress(ValueError):
                clock = time(hour, int(found["m"]), int(found["s"] or 0))
                # 0001 is far more often a recorder's count than a minute past midnight.
                return None if re.fullmatch(r"00\d\d|0000\d\d", found[0]) else (clock, found.end())
    return None


def _lone_time(text: str) -> time | None:
    """One that does not follow its date. It must be the only one, and in working hours."""
    found, end = [], 0
    for number in _NUMBER.finditer(text):
        if number.start() < end or _COUNTED.search(text, 0, number.start()):
            continue
        if (at := _time_at(text, number.start())) and at[0].hour in _WORKING_HOURS:
            found.append(at[0])
            end = at[1]
    return found[0] if len(found) == 1 else None
