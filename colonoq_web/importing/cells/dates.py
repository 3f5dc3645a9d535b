"""Dates as people write them. The order of day and month is settled for a whole column."""

import calendar
import re
from collections.abc import Collection, Iterable
from contextlib import suppress
from datetime import date, datetime, timedelta
from functools import lru_cache

from django.utils import timezone

from colonoq_web.accounts.names import name_key, without_invisibles
from colonoq_web.importing.sheet import quoted

ORDERS = {"dmy": "day first", "mdy": "month first", "ymd": "year first"}

_WEEKDAY = re.compile(r"^(mon|tue|wed|thu|fri|sat|sun)[a-z]*\.?,? ")
_TIME = re.compile(
    r"(?:,? (?:at )?|t|(?<=\d{4}):)"
    r"((?:\d\d?:|(?<=\d )\d\d?\.)\d\d(?:[:.]\d\d(?:[.,]\d+)?)?"
    r" ?(?:[ap]\.? ?m\.?)? ?(?:z|utc|gmt)?(?:[+-]\d\d(?::?\d\d)?)?)$"
)
# As in 20250331T0830, in 31/03/2025 0830, and after a spreadsheet's number for a day.
_TIME_IN_DIGITS = re.compile(
    r"(\d{8})[t ]?(\d{4}(?:\d\d)?z?)|(\d+[-/.]\w+[-/.]\d+) (\d{4})|(\d{5})([.,]\d+)", re.ASCII
)
_NUMERIC = re.compile(r"(\d{1,4}) ?[-/. 年] ?(\d\d?) ?[-/. 月] ?(\d{1,4})[.日]?", re.ASCII)
_DASHED = re.compile(r"\D*\d+-\d+-")
_COMPACT = re.compile(r"((?:19|20)\d\d)(0\d|1[0-2])(\d\d)", re.ASCII)
_COMPACT_YEAR_LAST = re.compile(r"(\d\d)(\d\d)((?:19|20)\d\d)", re.ASCII)
_IN_UTC = re.compile(r"\d{4}-\d\d-\d\d[t ](?!00:00(:00[.0]*)?[z+])[\d:.]+(z|\+00(:?00)?)", re.ASCII)
_SERIAL = re.compile(r"[345]\d{4}", re.ASCII)
_SERIAL_OF_A_BIRTH = re.compile(r"[3-9]\d{3}|[1-5]\d{4}", re.ASCII)  # 1950 is a year.
_SERIAL_ZERO = date(1899, 12, 30)


class AmbiguousDatesError(ValueError):
    def __init__(self, message: str, text: str) -> None:
        super().__init__(message)
        self.text = text


def parse_date(text: str, order: str) -> date:
    readings = _readings(text)
    if found := readings.get("") or readings.get(order):
        return found
    if not order and "dmy" in readings and readings["dmy"] == readings.get("mdy"):
        return readings["dmy"]
    how = f" when read {ORDERS[order]}" if readings and order else ""
    raise ValueError(f"{quoted(text)} is not a date{how}. Write it like 2025-03-31.")


def settle_order(texts: Iterable[str], beside: Iterable[str] = ()) -> str:
    """The one order that fits all these dates; "" if none of them depends on an order.

    Where they fit several, the file's other dates (`beside`) may tell. No message quotes those.
    """
    every = {text: each for text in texts if (each := _readings(text))}
    open_dates = {text: each for text, each in every.items() if "" not in each}
    if not open_dates:
        return ""
    if _look_half_converted(list(every.values())):
        message = (
            "Only the dates after the 12th are written as text, so a spreadsheet may have swapped "
            "day and month in the others. Check them, and then choose the date order."
        )
        raise AmbiguousDatesError(message, next(iter(open_dates)))
    fitting = [order for order in ORDERS if order != "ymd" or _may_start_with_years(open_dates)]
    for text, readings in open_dates.items():
        if not (left := [order for order in fitting if order in readings]):
            message = f"{quoted(text)} is no date when read {ORDERS[fitting[0]]}, like the rest."
            raise AmbiguousDatesError(f"{message} Correct it, or choose the date order.", text)
        fitting = left
    if fitting[1:]:
        shown = orders_fitting(beside)
        fitting = [order for order in fitting if order in shown] or fitting
    for text, readings in open_dates.items():
        if len(meant := sorted({readings[order] for order in fitting})) > 1:
            message = (
                f"{quoted(text)} is ambiguous: it could be {' or '.join(map(spelled, meant))}."
            )
            raise AmbiguousDatesError(f"{message} Choose the date order.", text)
    # 1/1/2025 shows no order, and a source would remember one.
    return "" if {"dmy", "mdy"} <= set(fitting) else fitting[0]


def orders_fitting(texts: Iterable[str]) -> set[str]:
    """Those under which all of these are dates, if they are dates under any."""
    fitting = set(ORDERS)
    for readings in map(_readings, texts):
        if readings and "" not in readings:
            fitting &= readings.keys()
    return fitting


@lru_cache(maxsize=4096)
def possible_days(day: str) -> frozenset[date]:
    """Under any order, of a date as `split_time` gives it."""
    return frozenset(_readings_of_day(day).values())


def possible_births(text: str, orders: Collection[str]) -> tuple[set[date], bool]:
    """What a date of birth may mean under these orders, and whether it lacks its century."""
    day = split_time(text)[0]
    if _SERIAL_OF_A_BIRTH.fullmatch(day):
        return {_SERIAL_ZERO + timedelta(days=int(day))}, False
    days = {each for order, each in _readings_of_day(day).items() if not order or order in orders}
    return days, not re.search(r"\d{4}", day)


def split_time(text: str) -> tuple[str, str]:
    """A date and the time after it, in lower case. Without a time, the second is empty."""
    text = name_key(without_invisibles(text))
    if _IN_UTC.fullmatch(text):  # The unit's day may be another.
        with suppress(ValueError, OverflowError):
            text = timezone.localtime(datetime.fromisoformat(text.upper())).isoformat(" ")
    if time := _TIME.search(text):
        return text[: time.start()], time[1]
    if both := _TIME_IN_DIGITS.fullmatch(text):
        day, digits = filter(None, both.groups())
        return day, digits
    return text, ""


def depends_on_order(text: str) -> bool:
    return bool(_readings(text).keys() - {""})


def example_of(order: str, texts: Iterable[str]) -> str:
    """A date that shows how this order reads; "" if none depends on it."""
    return next((text for text in texts if (order or "dmy") in _readings(text)), "")


def _may_start_with_years(open_dates: dict[str, dict[str, date]]) -> bool:
    """By custom a short year comes last, but not in 25-03-14, nor if that makes the dates older."""
    if all(_DASHED.match(text) for text in open_dates):
        return True
    readings, today = open_dates.values(), timezone.localdate()
    if not all("ymd" in each and each["ymd"] <= today for each in readings):
        return False
    oldest = (min(each.get(order, date.min) for each in readings) for order in ORDERS)
    day_first, month_first, year_first = oldest
    return year_first > max(day_first, month_first)


def _look_half_converted(found: list[dict[str, date]]) -> bool:
    """A spreadsheet set to the other order swaps the dates it can, and leaves the rest as text."""
    converted = [each[""] for each in found if "" in each]
    left = [each for each in found if "" not in each]
    swappable = bool(converted) and all(day.day <= 12 for day in converted)
    return swappable and bool(left) and not any({"dmy", "mdy"} <= each.keys() for each in left)


def spelled(day: date) -> str:
    return f"{day.day} {calendar.month_name[day.month]} {day.year}"


def _readings(text: str) -> dict[str, date]:
    """The date under each order that gives one, or under "" if it is the same under all."""
    return _readings_of_day(split_time(text)[0])


@lru_cache(maxsize=4096)  # A day recurs with many times.
def _readings_of_day(text: str) -> dict[str, date]:
    text = _WEEKDAY.sub("", text)
    if _SERIAL.fullmatch(text):
        return {"": _SERIAL_ZERO + timedelta(days=int(text))}
    if compact := _COMPACT.fullmatch(text):
        return _valid({"": (compact[1], compact[2], compact[3])})
    if numeric := _NUMERIC.fullmatch(text) or _COMPACT_YEAR_LAST.fullmatch(text):
        first, second, third = numeric.groups()
        if len(first) == 4:
            return _valid({"": (first, second, third)})
        orders = {"dmy": (third, second, first), "mdy": (third, first, second)}
        return _valid(orders | {"ymd": (first, second, third)})
    return _with_month_name(text)


def _with_month_name(text: str) -> dict[str, date]:
    plain = re.sub(r"(?<=\d)(st|nd|rd|th)\b|\bof\b", "", text)
    names, numbers = re.findall(r"[^\W\d]+", plain), re.findall(r"[0-9]+", plain)
    if len(names) != 1 or len(names[0]) < 3 or len(numbers) != 2:
        return {}
    day, year = numbers[::-1] if len(numbers[0]) == 4 else numbers
    for month, name in enumerate(calendar.month_name):
        if not name.lower().startswith(names[0]):
            continue
        year_last = (year, str(month), day)
        if len(year) == 4 or plain.strip().startswith(names[0]):
            return _valid({"": year_last})
        return _valid({"dmy": year_last, "mdy": year_last, "ymd": year_last[::-1]})
    return {}


def _valid(candidates: dict[str, tuple[str, str, str]]) -> dict[str, date]:
    found = {}
    for order, (year, month, day) in candidates.items():
        if len(year) in (2, 4) and len(day) <= 2:
            century = 0 if len(year) == 4 else 1900 if int(year) >= 69 else 2000  # as POSIX has it
            with suppress(ValueError):
                found[order] = date(century + int(year), int(month), int(day))
    return found
