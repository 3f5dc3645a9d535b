"""One cell's text as a value. Each parser raises ValueError with a sentence for the user.

Withdrawal times come last. The unit of their plain numbers is settled for a whole column.
"""

import re
from collections import Counter
from statistics import median
from typing import NamedTuple

from colonoq_web.accounts.names import name_key, names_nothing, without_invisibles
from colonoq_web.importing.sheet import quoted
from colonoq_web.procedures.file_names import words
from colonoq_web.procedures.models.physician import Physician, identifier_key

_SPREADSHEET_ERROR = re.compile(r"#(N/A|NULL!|DIV/0!|VALUE!|REF!|NAME\?|NUM!|SPILL!|#+)")
_ROUNDED = re.compile(r"\d[.,]\d+E\+\d+", re.IGNORECASE)
_CONTROL = re.compile(r"[\x00-\x08\x0e-\x1b\x7f]")
_NO_ONE = re.compile(
    r"(no|none|nil)( (trainee|fellow|resident|supervisor))?( present)?|n|false|0|nobody"
)
_NO_IDENTIFIER = re.compile(r"\D*(0*|9{5,}[89])")

_NUMBER = r"[+-]?(?:\d{1,9}(?:[.,]\d{0,20})?|[.,]\d{1,20})(?:e[+-]\d\d)?"
_SIZE = re.compile(rf"({_NUMBER}(?: ?[x\u00d7] ?{_NUMBER}){{0,2}}) ?(mm|cm)?")
# What report writers put after a score, as in "2 - Minor residual staining" or "8 (good)".
_SCORE_IN_WORDS = re.compile(r"(?<=^\d) ?[-\u2013:=(] ?[^\W\d]{4}\D*$")
_SEGMENTS = re.compile(
    r"(?:(?P<before>\d)(?:/9)?[=(])?"
    r"r?(?P<right>[0-3])[-+/,;]t?(?P<transverse>[0-3])[-+/,;]l?(?P<left>[0-3])"
    r"\)?(?:[=(](?P<after>\d)(?:/9)?\)?)?"
)

# Of withdrawal times.
UNITS = {
    "minutes": "Minutes (6.5 is 6:30)",
    "seconds": "Seconds (390 is 6:30)",
    "mm.ss": "Minutes.seconds (6.30 is 6:30)",
    "hours": "Hours (0.1 is 6:00)",
}
_MINUTES = re.compile(rf"({_NUMBER}) ?(?:m|mins?\.?|minutes?|')", re.ASCII)
_WITH_SECONDS = re.compile(
    r"(?:(\d) ?(?:h|hrs?|hours?),? ?)?(?:(\d{1,3}) ?(?:m|mins?|minutes?|'),? ?)?"
    r"(\d{1,5}) ?(?:s|secs?|seconds?|\"|'')",
    re.ASCII,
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


class Segments(NamedTuple):
    """A bowel preparation score that was written as its three parts."""

    bbps_right: int
    bbps_transverse: int
    bbps_left: int


def parse_name(text: str) -> str:
    if _SPREADSHEET_ERROR.fullmatch(text):
        raise ValueError(f"{quoted(text)} is not a name.")
    return " ".join(_plain(text).split())


def parse_reference(text: str) -> str:
    if _SPREADSHEET_ERROR.fullmatch(text):
        raise ValueError(f"{quoted(text)} is a spreadsheet's error, not a reference.")
    if _ROUNDED.fullmatch(text):
        raise ValueError(f"A spreadsheet has rounded this to {text}. Store references as text.")
    return _plain(text)


def parse_trainee(text: str) -> str:
    """Empty where it says that there was none."""
    return "" if names_no_one(text) else parse_name(text)


def names_no_one(text: str) -> bool:
    """Of a trainee or a supervisor."""
    return names_nothing(text) or bool(_NO_ONE.fullmatch(" ".join(words(text))))


def parse_identifier(text: str) -> str:
    """A physician's. Empty for a stand-in, such as 9999999999 or the NHS's C9999998."""
    if _ROUNDED.fullmatch(text):
        raise ValueError(f"A spreadsheet has rounded this to {text}. Store identifiers as text.")
    key = identifier_key(re.sub(r"(?<=\d)[.,]0+$", "", _plain(text)))
    if len(key) > (Physician._meta.get_field("identifier").max_length or 0):
        raise ValueError(f"{quoted(text)} is too long for an identifier.")
    return "" if _NO_IDENTIFIER.fullmatch(key) else key


def parse_patient(text: str) -> str:
    """It refuses nothing, since a message would quote the number."""
    return "" if _ROUNDED.fullmatch(text) else text


def _plain(text: str) -> str:
    if _CONTROL.search(text):
        raise ValueError(f"{quoted(text)} holds a control character.")
    return without_invisibles(text)


def _parse_number(text: str) -> float:
    """No field reaches 1,000, so a comma or point is never a thousands separator."""
    if not re.fullmatch(_NUMBER, plain := name_key(text), re.ASCII):
        raise ValueError(f"{quoted(text)} is not a number.")
    return float(plain.replace(",", "."))


def parse_count(text: str) -> int:
    if (number := _parse_number(text)) % 1:
        raise ValueError(f"{quoted(text)} is not a whole number.")
    return int(number)


def parse_age(text: str) -> int:
    """In completed years."""
    return int(
        _parse_number(re.sub(r"(?i)(?<=\d) ?(y|yrs?|years?( old)?|y[./]?o\.?)$", "", text)) // 1
    )


def parse_size_mm(text: str, unit: str = "mm") -> float:
    """Of "12 x 8 mm", the longest side. A range or a bound is no size."""
    if not (found := _SIZE.fullmatch(name_key(text))):
        raise ValueError(f"{quoted(text)} is not a size.")
    longest = max(map(_parse_number, re.findall(_NUMBER, found[1])))
    return round(longest * (10 if (found[2] or unit) == "cm" else 1), 3)


def parse_segment(text: str) -> int:
    return parse_count(_SCORE_IN_WORDS.sub("", text))


def parse_bbps(text: str) -> float | Segments:
    text = _SCORE_IN_WORDS.sub("", text)
    if found := _SEGMENTS.fullmatch(plain := name_key(text).replace(" ", "")):
        segments = Segments(*map(int, found.group("right", "transverse", "left")))
        if {found["before"], found["after"]} - {None, str(sum(segments))}:
            raise ValueError(f"In {quoted(text)} the segments do not add up to the total.")
        return segments
    if not re.fullmatch(rf"{_NUMBER}(/9)?", plain):
        raise ValueError(f"{quoted(text)} is not a number, or segments such as 3+2+3.")
    return _parse_number(re.sub(r"(?<=\d) ?/ ?9$", "", text))


def parse_minutes(text: str, unit: str = "minutes") -> float:
    plain = name_key(text)
    if clock := _CLOCK.fullmatch(plain):
        hours, minutes, seconds = int(clock[1] or 0), int(clock[2]), _parse_number(clock[3])
        if not hours or seconds:
            return hours * 60 + minutes + seconds / 60
        # Excel turns a typed 8:30 into 08:30:00, and no withdrawal lasts as many hours.
        if hours * 60 + minutes > _LONGEST_HOURS * 60 and minutes < 60:
            return hours + minutes / 60
        raise ValueError(
            f"{quoted(text)} could be hours or minutes. Write the minutes as a number."
        )
    if spelled := _WITH_SECONDS.fullmatch(plain):
        return int(spelled[1] or 0) * 60 + int(spelled[2] or 0) + int(spelled[3]) / 60
    if spelled := _MINUTES.fullmatch(plain):
        return _parse_number(spelled[1])
    if not is_plain_number(text):
        raise ValueError(f"{quoted(text)} is not a time. Write minutes, like 8.5 or 8:30.")
    number = _parse_number(text)
    if 0 < number < _SHORTEST_MIN and unit != "hours":
        raise ValueError(f"{quoted(text)} looks like a part of a day. Format the column as mm:ss.")
    if unit != "mm.ss":
        return number / 60 if unit == "seconds" else number * 60 if unit == "hours" else number
    if _hundredths(number) not in range(60):
        raise ValueError(f"{quoted(text)} is not minutes and seconds.")
    return number // 1 + _hundredths(number) / 60


def is_plain_number(text: str) -> bool:
    return bool(re.fullmatch(_NUMBER, name_key(text), re.ASCII))


def unit_in(heading: str) -> str:
    said = set(words(heading))
    if {"mm", "ss"} <= said:
        return "mm.ss"
    in_seconds = said & {"s", "sec", "secs", "seconds"} and not said & {"m", "min", "minutes"}
    return "seconds" if in_seconds else "minutes"


def doubt_about_unit(counts: Counter[str], unit: str) -> str:
    """Why these plain numbers are unlikely to be in this unit; "" if they are likely."""
    numbers = Counter[float]()
    for text in filter(is_plain_number, counts):
        if (number := _parse_number(text)) >= _SHORTEST_MIN:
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
