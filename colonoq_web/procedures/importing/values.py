"""One cell's text as a value. Each parser raises ValueError with a sentence for the user."""

import re
from collections.abc import Callable
from typing import Any, NamedTuple

from colonoq_web.accounts.names import name_key, without_invisibles
from colonoq_web.procedures.importing.columns import EXAMINATION
from colonoq_web.procedures.importing.examinations import COLONOSCOPY, OTHER, kind_named_in
from colonoq_web.procedures.importing.problems import quoted
from colonoq_web.procedures.models import Indication, Sex
from colonoq_web.procedures.preparation import SEGMENTS

_SPREADSHEET_ERROR = re.compile(r"#(N/A|NULL!|DIV/0!|VALUE!|REF!|NAME\?|NUM!|SPILL!|#+)")
_ROUNDED = re.compile(r"\d[.,]\d+E\+\d+", re.IGNORECASE)
_CONTROL = re.compile(r"[\x00-\x08\x0e-\x1b\x7f]")

NUMBER = r"[+-]?(?:\d{1,9}(?:[.,]\d{0,20})?|[.,]\d{1,20})(?:e[+-]\d\d)?"
_SEGMENTS = re.compile(
    r"(?:(?P<before>\d)(?:/9)?[=(])?"
    r"r?(?P<right>[0-3])[-+/,;]t?(?P<transverse>[0-3])[-+/,;]l?(?P<left>[0-3])"
    r"\)?(?:[=(](?P<after>\d)(?:/9)?\)?)?"
)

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
    EXAMINATION: {COLONOSCOPY: "A colonoscopy", OTHER: "Another examination"},
    "cecum_reached": {"yes": "Yes", "no": "No"},
    "sex": {value: str(label) for value, label in Sex.choices},
    "indication": {value: str(label) for value, label in Indication.choices},
}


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


def _plain(text: str) -> str:
    if _CONTROL.search(text):
        raise ValueError(f"{quoted(text)} holds a control character.")
    return without_invisibles(text)


def parse_number(text: str) -> float:
    """No field reaches 1,000, so a comma or point is never a thousands separator."""
    if not re.fullmatch(NUMBER, plain := name_key(text), re.ASCII):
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
    if not re.fullmatch(rf"{NUMBER}(/9)?", plain):
        raise ValueError(f"{quoted(text)} is not a number, or segments such as 3+2+3.")
    return parse_number(re.sub(r"(?<=\d) ?/ ?9$", "", text))


def parse_examination(text: str) -> str:
    if kind := kind_named_in(text):
        return kind
    raise ValueError(f"{quoted(text)} may or may not be a colonoscopy. Choose what it means.")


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
    "polyps": parse_count,
    "adenomas": parse_count,
    "serrated_lesions": parse_count,
    "age": parse_age,
    "bbps": parse_bbps,
    **dict.fromkeys(SEGMENTS, parse_count),
    EXAMINATION: parse_examination,
    **{field: _word_parser(field) for field in _WORDS},
}
