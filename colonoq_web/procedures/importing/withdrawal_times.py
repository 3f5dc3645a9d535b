"""Reported withdrawal times. The unit of plain numbers is settled for a whole column."""

import re
from collections import Counter
from statistics import median

from colonoq_web.accounts.names import name_key
from colonoq_web.procedures.file_names import words
from colonoq_web.procedures.importing.problems import quoted
from colonoq_web.procedures.importing.values import NUMBER, parse_number

UNITS = {
    "minutes": "Minutes (6.5 is 6:30)",
    "seconds": "Seconds (390 is 6:30)",
    "mm.ss": "Minutes.seconds (6.30 is 6:30)",
    "hours": "Hours (0.1 is 6:00)",
}

_MINUTES = re.compile(rf"({NUMBER}) ?(?:m|mins?\.?|minutes?|')", re.ASCII)
_WITH_SECONDS = re.compile(
    r"(?:(\d{1,3}) ?(?:m|mins?|') ?)?(\d{1,5}) ?(?:s|secs?|seconds|\"|'')", re.ASCII
)
_CLOCK = re.compile(r"(?:(\d{1,3}):)?(\d{1,3}):([0-5]\d(?:[.,]\d{1,6})?)(?: ?min)?", re.ASCII)
_UNDER_A_MINUTE = re.compile(r"0?0:(?!00)\d\d")
_ONE_DECIMAL = re.compile(r"\d+[.,][1-9]")
_LONGEST_HOURS = 4
_SHORTEST_MIN = 0.05
_USUAL_MIN = (1, 60)  # for a column's median
_RARELY_OVER_MIN = 120
# By chance, all of so many fractions lie under .60 in one column of 450.
_FRACTIONS_THAT_TELL = 12


def parse_minutes(text: str, unit: str = "minutes") -> float:
    plain = name_key(text)
    if clock := _CLOCK.fullmatch(plain):
        hours, minutes, seconds = int(clock[1] or 0), int(clock[2]), parse_number(clock[3])
        if not hours or seconds:
            return hours * 60 + minutes + seconds / 60
        # Excel turns a typed 8:30 into 08:30:00, and no withdrawal lasts as many hours.
        if hours * 60 + minutes > _LONGEST_HOURS * 60 and minutes < 60:
            return hours + minutes / 60
        raise ValueError(
            f"{quoted(text)} could be hours or minutes. Write the minutes as a number."
        )
    if spelled := _WITH_SECONDS.fullmatch(plain):
        return int(spelled[1] or 0) + int(spelled[2]) / 60
    if spelled := _MINUTES.fullmatch(plain):
        return parse_number(spelled[1])
    if not is_plain_number(text):
        raise ValueError(f"{quoted(text)} is not a time. Write minutes, like 8.5 or 8:30.")
    number = parse_number(text)
    if 0 < number < _SHORTEST_MIN and unit != "hours":
        raise ValueError(f"{quoted(text)} looks like a part of a day. Format the column as mm:ss.")
    if unit != "mm.ss":
        return number / 60 if unit == "seconds" else number * 60 if unit == "hours" else number
    if _hundredths(number) not in range(60):
        raise ValueError(f"{quoted(text)} is not minutes and seconds.")
    return number // 1 + _hundredths(number) / 60


def is_plain_number(text: str) -> bool:
    return bool(re.fullmatch(NUMBER, name_key(text), re.ASCII))


def unit_in(heading: str) -> str:
    said = set(words(heading))
    if {"mm", "ss"} <= said:
        return "mm.ss"
    in_seconds = said & {"s", "sec", "secs", "seconds"} and not said & {"m", "min", "minutes"}
    return "seconds" if in_seconds else "minutes"


def doubt_about(counts: Counter[str], unit: str) -> str:
    """Why these plain numbers are unlikely to be in this unit; "" if they are likely."""
    numbers = Counter[float]()
    for text in filter(is_plain_number, counts):
        if (number := parse_number(text)) >= _SHORTEST_MIN:
            numbers[number] += counts[text]
    if not numbers:
        return ""
    per_minute, middle = 60 if unit == "seconds" else 1, median(numbers.elements())
    if not _USUAL_MIN[0] <= middle / per_minute <= _USUAL_MIN[1]:
        return f"A usual withdrawal here would last {middle:g} {unit}."
    if max(numbers) / per_minute > _RARELY_OVER_MIN:
        return f"The longest withdrawal would last {max(numbers):g} {unit}."
    if unit == "mm.ss":
        short = next((text for text in counts if _ONE_DECIMAL.fullmatch(text)), None)
        return f"{quoted(short)} may be minutes, or minutes and seconds." if short else ""
    fractions = set(map(_hundredths, numbers))
    if len(fractions) > _FRACTIONS_THAT_TELL and fractions <= set(range(60)):
        return "No withdrawal ends in .60 or more, so 6.30 may mean 6:30."
    return ""


def hours_and_minutes(counts: Counter[str]) -> list[str]:
    """One withdrawal of 0:45 may be seconds. A column of nothing longer is hours and minutes."""
    short = [text for text in counts if _UNDER_A_MINUTE.fullmatch(text)]
    timed = sum(counts[text] for text in counts if ":" in text)
    return short if 2 * sum(counts[text] for text in short) > timed else []


def _hundredths(number: float) -> float:
    return round(number % 1 * 100, 6)
