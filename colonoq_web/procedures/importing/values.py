"""One cell's text as a value. Each parser raises ValueError with a sentence for the user."""

import re
from collections.abc import Callable
from typing import Any, NamedTuple

from colonoq_web.accounts.names import name_key
from colonoq_web.procedures.file_names import words
from colonoq_web.procedures.importing.problems import quoted
from colonoq_web.procedures.models import Indication, Sex
from colonoq_web.procedures.preparation import SEGMENTS

# Not "none": of polyps it means 0, and from a program it means unknown.
_UNKNOWN = {"", "na", "n a", "nan", "null", "unknown", "not known", "not recorded", "pending"}
_NO_NAME = {"", "n a", "nan", "null"}
_SPREADSHEET_ERROR = re.compile(r"#(N/A|NULL!|DIV/0!|VALUE!|REF!|NAME\?|NUM!|SPILL!|#+)")
_ROUNDED = re.compile(r"\d[.,]\d+E\+\d+", re.IGNORECASE)
_CONTROL = re.compile(r"[\x00-\x08\x0e-\x1b\x7f]")
_INVISIBLE = "\u200b\u200e\u200f\ufeff "

_NUMBER = r"[+-]?(?:\d{1,9}(?:[.,]\d{0,20})?|[.,]\d{1,20})(?:e[+-]\d\d)?"
_MINUTES = re.compile(rf"({_NUMBER}) ?(?:m|mins?\.?|minutes?|')?", re.ASCII)
_WITH_SECONDS = re.compile(
    r"(?:(\d{1,3}) ?(?:m|mins?|') ?)?(\d{1,5}) ?(?:s|secs?|seconds|\"|'')", re.ASCII
)
_CLOCK = re.compile(r"(?:(\d{1,3}):)?(\d{1,3}):([0-5]\d(?:[.,]\d{1,6})?)(?: ?min)?", re.ASCII)
_SEGMENTS = re.compile(
    r"(?:(?P<before>\d)(?:/9)?[=(])?"
    r"r?(?P<right>[0-3])[-+/,;]t?(?P<transverse>[0-3])[-+/,;]l?(?P<left>[0-3])"
    r"\)?(?:[=(](?P<after>\d)(?:/9)?\)?)?"
)
_LONGEST_WITHDRAWAL_HOURS = 4
_SHORTEST_WITHDRAWAL_MIN = 0.05

_WORDS: dict[str, dict[Any, str]] = {
    "cecum_reached": {
        True: "yes, y, true, t, 1, 1 0, reached, complete, ja, j, oui, si, sí, sim, wahr, vrai",
        False: "no, n, false, f, 0, 0 0, not reached, incomplete, nein, nee, non, falsch, faux",
    },
    "sex": {
        Sex.FEMALE.value: "female, f, w, woman, weiblich",
        Sex.MALE.value: "male, m, man, männlich",
        Sex.OTHER.value: "other, diverse, non binary",
    },
    "indication": {
        Indication.SCREENING.value: "screening, screen",
        Indication.SURVEILLANCE.value: "surveillance, polyp surveillance",
        Indication.DIAGNOSTIC.value: "diagnostic, symptoms, symptomatic",
        Indication.POSITIVE_TEST.value: "positive test, positive stool test, positive fit, "
        "fit positive, positive fobt, fobt positive",
        Indication.IBD.value: "ibd, inflammatory bowel disease",
        Indication.GENETIC.value: "genetic, genetic syndrome",
        Indication.THERAPEUTIC.value: "therapeutic",
        Indication.EMERGENCY.value: "emergency",
    },
}
# What a user can map a value to: the text that is read in its place, and its label.
OPTIONS: dict[str, dict[str, str]] = {
    "cecum_reached": {"yes": "Yes", "no": "No"},
    "sex": {value: str(label) for value, label in Sex.choices},
    "indication": {value: str(label) for value, label in Indication.choices},
}


class Segments(NamedTuple):
    """A bowel preparation score that was written as its three parts."""

    bbps_right: int
    bbps_transverse: int
    bbps_left: int


def means_unknown(text: str) -> bool:
    """Dashes and question marks do; a tick or a plus sign says something."""
    if named := words(text):
        return " ".join(named) in _UNKNOWN
    return not text.strip("-\N{EN DASH}\N{EM DASH}?." + _INVISIBLE)


def parse_name(text: str) -> str:
    if _SPREADSHEET_ERROR.fullmatch(text) or " ".join(words(text)) in _NO_NAME:
        raise ValueError(f"{quoted(text)} is not a name.")
    return " ".join(_plain(text).split())


def parse_reference(text: str) -> str:
    if _SPREADSHEET_ERROR.fullmatch(text):
        raise ValueError(f"{quoted(text)} is a spreadsheet's error, not a reference.")
    if _ROUNDED.fullmatch(text):
        raise ValueError(f"A spreadsheet has rounded this to {text}. Store references as text.")
    return _plain(text)


def _plain(text: str) -> str:
    if _CONTROL.search(text):
        raise ValueError(f"{quoted(text)} holds a control character.")
    return text.strip(_INVISIBLE)


def parse_number(text: str) -> float:
    """No field reaches 1,000, so a comma or point is never a thousands separator."""
    if not re.fullmatch(_NUMBER, plain := name_key(text), re.ASCII):
        raise ValueError(f"{quoted(text)} is not a number.")
    return float(plain.replace(",", "."))


def parse_count(text: str) -> int:
    if (number := parse_number(text)) % 1:
        raise ValueError(f"{quoted(text)} is not a whole number.")
    return int(number)


def parse_age(text: str) -> int:
    """In completed years."""
    return int(parse_number(re.sub(r"(?i)(?<=\d) ?(y|yrs?|years?)$", "", text)) // 1)


def parse_bbps(text: str) -> float | Segments:
    if found := _SEGMENTS.fullmatch(plain := name_key(text).replace(" ", "")):
        segments = Segments(*map(int, found.group("right", "transverse", "left")))
        if {found["before"], found["after"]} - {None, str(sum(segments))}:
            raise ValueError(f"In {quoted(text)} the segments do not add up to the total.")
        return segments
    if not re.fullmatch(rf"{_NUMBER}(/9)?", plain):
        raise ValueError(f"{quoted(text)} is not a number, or segments such as 3+2+3.")
    return parse_number(re.sub(r"(?<=\d) ?/ ?9$", "", text))


def parse_minutes(text: str) -> float:
    plain = name_key(text)
    if clock := _CLOCK.fullmatch(plain):
        hours, minutes, seconds = int(clock[1] or 0), int(clock[2]), parse_number(clock[3])
        if not hours or seconds:
            return hours * 60 + minutes + seconds / 60
        # Excel turns a typed 8:30 into 08:30:00, and no withdrawal lasts as many hours.
        if hours * 60 + minutes > _LONGEST_WITHDRAWAL_HOURS * 60 and minutes < 60:
            return hours + minutes / 60
        raise ValueError(
            f"{quoted(text)} could be hours or minutes. Write the minutes as a number."
        )
    if spelled := _WITH_SECONDS.fullmatch(plain):
        return int(spelled[1] or 0) + int(spelled[2]) / 60
    if not (number := _MINUTES.fullmatch(plain)):
        raise ValueError(f"{quoted(text)} is not a time. Write minutes, like 8.5 or 8:30.")
    if 0 < (value := parse_number(number[1])) < _SHORTEST_WITHDRAWAL_MIN:
        raise ValueError(f"{quoted(text)} looks like a part of a day. Format the column as mm:ss.")
    return value


def _word_parser(field: str) -> Callable[[str], Any]:
    meanings = {word: value for value, all_ in _WORDS[field].items() for word in all_.split(", ")}
    expected = ", ".join(OPTIONS[field])

    def parse(text: str) -> Any:
        # Other signs stay, since "-1" is not "1" and "yes?" is not "yes".
        key = re.sub(r"(?<=\w)[-_.,](?=\w)", " ", name_key(text)).removesuffix(".")
        if key not in meanings:
            raise ValueError(f"{quoted(text)} is not one of {expected}. Choose what it means.")
        return meanings[key]

    return parse


PARSERS: dict[str, Callable[[str], Any]] = {
    "reference": parse_reference,
    "site": parse_name,
    "physician": parse_name,
    "polyps": parse_count,
    "adenomas": parse_count,
    "serrated_lesions": parse_count,
    "age": parse_age,
    "bbps": parse_bbps,
    **dict.fromkeys(SEGMENTS, parse_count),
    "withdrawal_min": parse_minutes,
    **{field: _word_parser(field) for field in _WORDS},
}
