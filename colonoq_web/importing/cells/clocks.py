"""A time of day as people and report writers write it, alone or after a date."""

import re
from datetime import date
from functools import lru_cache
from typing import NamedTuple

from colonoq_web.importing.cells import dates

HOUR_S, HALF_DAY_S, DAY_S = 3600, 12 * 3600, 24 * 3600

_CLOCK = re.compile(
    r"(?:(\d\d?)(?:[:.h](\d\d)(?:[:.](\d\d)(?:[.,]\d+)?)?)?|(\d\d?)(\d\d)|(\d\d|[6-9])(\d\d)(\d\d))"
    r" ?(?:(?P<half>[ap])\.? ?(?:m\.?)?|(?P<whole>o'clock)|h|hrs?|hours)?"
    r" ?(?P<utc>z|utc|gmt)?(?:(?P<sign>[+-])(?P<hours>\d\d)(?::?(?P<minutes>\d\d))?)?",
    re.ASCII,
)
_PART_OF_A_DAY = re.compile(r"0?[.,](\d+)", re.ASCII)
_YEAR_FIRST = re.compile(r"\d{4}")
_FIRST_REAL_DAY = date(1971, 1, 1)  # Databases put 1899, 1900 or 1970 before a time without one.


class Clock(NamedTuple):
    seconds: int  # since midnight
    lacks_half: bool = False  # like 1:05, which a 12-hour clock shows twice a day
    padded: bool = False  # like 01:05
    has_half: bool = False  # like 1:05 PM
    utc_offset_s: int | None = None
    days: frozenset[date] = frozenset()  # what the date before it may mean


def parse_clock(text: str) -> Clock | None:
    """None unless it holds a time."""
    day, time = dates.split_time(text)
    if not (time and (days := dates.possible_days(day))):
        return _time_of_day(" ".join(text.lower().split()))
    if clock := _time_of_day(time):
        lacks_half = clock.lacks_half and not _YEAR_FIRST.match(day)
        real = days if max(days) >= _FIRST_REAL_DAY else frozenset()
        return Clock(clock.seconds, lacks_half, *clock[2:5], real)
    return None


@lru_cache(maxsize=4096)
def _time_of_day(text: str) -> Clock | None:
    if fraction := _PART_OF_A_DAY.fullmatch(text):
        return Clock(round(float(f"0.{fraction[1]}") * DAY_S) % DAY_S)
    if not (found := _CLOCK.fullmatch(text)):
        return None
    parts, half = [each for each in found.groups()[:8] if each], found["half"]
    hour, minute, second = (*map(int, parts), 0, 0)[:3]
    if not (half or parts[1:]) or minute > 59 or second > 59 or (hour, minute, second) > (24, 0, 0):
        return None
    if half and hour > 12 and half == "a":
        return None
    if half:
        hour = hour % 12 + 12 * (half == "p")
    offset = 0 if found["utc"] else None
    if found["sign"]:
        size = int(found["hours"]) * HOUR_S + int(found["minutes"] or 0) * 60
        offset = -size if found["sign"] == "-" else size
    lacks_half = 1 <= hour <= 12 and not (half or found["whole"]) and offset is None
    seconds = (hour * HOUR_S + minute * 60 + second) % DAY_S
    return Clock(seconds, lacks_half, text[0] == "0", bool(half), offset)


def follows_within(earlier: Clock, later: Clock, most_s: int) -> bool:
    """By the clock's face alone."""
    turn = HALF_DAY_S if earlier.lacks_half and later.lacks_half else DAY_S
    return (later.seconds - earlier.seconds) % turn <= most_s
