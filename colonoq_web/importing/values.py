"""One cell's text as a value. Each parser raises ValueError with a sentence for the user.

Reported withdrawal times. The unit of plain numbers is settled for a whole column.

The sites and physicians that a file names.
"""

import re
from collections import Counter
from collections.abc import Callable
from dataclasses import dataclass, field
from statistics import median
from typing import Any, NamedTuple

from django.core.exceptions import ValidationError

from colonoq_web.accounts.models import Site, User
from colonoq_web.accounts.names import (
    Spellings,
    loose_key,
    name_key,
    names_nothing,
    without_invisibles,
)
from colonoq_web.accounts.roles import Right
from colonoq_web.importing.columns import COLONOSCOPY, EXAMINATION, OTHER, kind_named_in
from colonoq_web.importing.sheet import quoted
from colonoq_web.procedures.directory import site_spellings
from colonoq_web.procedures.file_names import words
from colonoq_web.procedures.models import Indication, Physician, Sex
from colonoq_web.procedures.models.procedure import SEGMENTS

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


@dataclass(frozen=True, slots=True)
class Name:
    """A site or physician. One without an id has yet to be created."""

    name: str
    id: int | None = None

    def __str__(self) -> str:
        return self.name


@dataclass
class Directory:
    """Resolves each spelling of a name to one Name."""

    known: Spellings[Name]
    visible: list[str]  # The names that this user may be shown.
    may_create: bool
    mapped: dict[str, str]
    new: Spellings[Name] = field(default_factory=Spellings)
    # New names that wait for a choice, with those that they resemble.
    doubtful: dict[Name, list[str]] = field(default_factory=dict)

    def find(self, text: str) -> Name | None:
        """A mapping never overrides a known name: that is what merging is for."""
        name, followed = text, set()
        while (key := name_key(name)) in self.mapped and not self.stored(name):
            if loose_key(name) == loose_key(self.mapped[key]):
                break
            if key in followed:
                raise ValueError(f"{quoted(text)} is mapped in a circle. Keep one spelling.")
            followed.add(key)
            name = self.mapped[key]
        return None if names_nothing(name) else self.stored(name) or self.added(parse_name(name))

    def stored(self, name: str) -> Name | None:
        fitting = set() if names_nothing(name) else self.known.fitting(name)
        if len(fitting) > 1:
            raise ValueError(f"{quoted(name)} fits several names. Merge them, or write it exactly.")
        return next(iter(fitting), None)

    def added(self, name: str) -> Name:
        if not self.may_create:
            raise ValueError(f"None of your sites is called {quoted(name)}. Choose one of them.")
        if not self.new.fitting(name):
            try:
                Site._meta.get_field("name").clean(name, None)
            except ValidationError as error:
                raise ValueError(" ".join(error.messages)) from error
            self.new.add(name, Name(name))
        return next(iter(self.new.fitting(name)))

    def is_confirmed(self, new: Name) -> bool:
        """A name that is mapped to itself is one that the user has said to be new."""
        return loose_key(self.mapped.get(name_key(new.name), "")) == loose_key(new.name)


def site_directory(user: User, mapped: dict[str, str]) -> Directory:
    sites = Site.objects.visible_to(user)
    known = Spellings((text, Name(each.name, each.pk)) for text, each in site_spellings(sites))
    return Directory(known, [site.name for site in sites], Right.ADMINISTER in user.rights, mapped)


def physician_directory(user: User) -> Directory:
    """Any physician can be named: they may have begun at another site."""
    spelled = Physician.objects.spellings()
    known = Spellings((text, Name(each.name, each.pk)) for text, each in spelled)
    visible = [physician.name for physician in Physician.objects.visible_to(user)]
    return Directory(known, visible, True, {})
