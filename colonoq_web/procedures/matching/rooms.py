"""Telling that "Rm_01", "endo1" and a folder "1" are the report's "Room 1".

A folder may be named after a patient. So its name is stored only where it plainly names a room,
and otherwise as a keyed hash, which a room that is imported later can still be compared with.
"""

import re
from calendar import month_abbr, month_name
from collections.abc import Iterable, Sequence
from functools import lru_cache

from django.utils.crypto import salted_hmac

from colonoq_web.procedures.file_names import caseless, words

LONGEST = 50

RoomKey = tuple[str, ...]  # Empty for an unknown room.

_SPELLINGS = {
    "rm": "room",
    "r": "room",
    "endoscopy": "endo",
    "theater": "theatre",
    "th": "theatre",
    "ste": "suite",
    "proc": "procedure",
    "sala": "saal",
    "salle": "saal",
    "raum": "room",
} | {
    word: str(number)
    for counting in ("one two three four five six seven eight nine ten", "- ii iii iv")
    for number, word in enumerate(counting.split(), 1)
}
_ROOM_WORDS = {"room", "endo", "theatre", "suite", "or", "ot", "saal"}
_FILLERS = {*_ROOM_WORDS, "procedure", "treatment", "exam", "gi", "lab", "bay", "unit", "no", "nr"}
_IN_TEXT = re.compile(
    r"(?<![^\W\d_])(?:endo(?:scopy)?[-_. ]*)?"
    r"(?:(?:room|rm|suite|theatre|theater|saal|sala|salle|raum|endoscopy|endo)"
    r"[-_.# ]*(?:no[-_. ]*)?"
    r"|o[rt][-_ ]?|(?<![^\W_])r)"
    r"(?:\d{1,3}(?:[a-z](?![a-z]))?(?!\d)"
    r"|(?<=[-_ ])(?:[a-h]|one|two|three|four|five|six|seven|eight|nine|ten)(?![^\W_]))"
)
_MONTHS = "|".join([*month_name[1:], *month_abbr[1:]]).lower()
_YEAR = re.compile(r"(?:19|20)\d\d")
_MONTH = re.compile(rf"20\d\d[-_. ]?[01]\d|[01]?\d[-_. ]20\d\d|[\d\W_]*(?:{_MONTHS})[\d\W_]*")
_SMALL_NUMBER = re.compile(r"\d{1,2}")


@lru_cache(maxsize=1000)
def room_key(name: str) -> RoomKey:
    """The same for all spellings of one name."""
    pieces = re.findall(r"[0-9]+|[^\W\d_]+", caseless(name))
    return tuple(
        (each.lstrip("0") or "0") if each.isdigit() else _SPELLINGS.get(each, each)
        for each in pieces
    )


def _distinctive(key: RoomKey) -> RoomKey:
    return tuple(each for each in key if each not in _FILLERS)


def _numbers(key: RoomKey) -> list[str]:
    return [each for each in key if each.isdigit() or len(each) == 1]


def room_in(text: str) -> str:
    """The piece that plainly names a room, such as "Room 2", unless there are several."""
    found = {_distinctive(room_key(each)): each for each in _IN_TEXT.findall(caseless(text))}
    if len(found) != 1:
        return ""
    return re.sub(r"[-_.# ]+", " ", found.popitem()[1]).capitalize()[:LONGEST]


def is_a_room(text: str) -> bool:
    return bool(_IN_TEXT.fullmatch(caseless(text).strip()))


def without_dates(folders: Sequence[str]) -> list[str]:
    """Leaves out those that are a year, a month or a day, as in 2026/03/02 and 02/03/2026."""
    kept: list[str] = []
    numbers_due = 0
    path = re.sub(r"(?<![^/])\d\d?/\d\d?/(?=20\d\d(?!/\d\d?(?:/|$)))", "", "/".join(folders))
    for folder in filter(None, caseless(path).split("/")):
        if _YEAR.fullmatch(folder):
            numbers_due = 2
        elif _MONTH.fullmatch(folder):
            numbers_due = 1
        elif numbers_due and _SMALL_NUMBER.fullmatch(folder):
            numbers_due -= 1
        else:
            kept.append(folder)
            numbers_due = 0
    return kept


def numbered_room(folders: Sequence[str]) -> str:
    """The outermost folder that is only a small number. Deeper ones are more often cases."""
    return next((each for each in folders if _SMALL_NUMBER.fullmatch(each)), "")


def hashed(name: str) -> str:
    """Alike for "Blue" and "Blue Room", but not for "Exam 2" and "Room 2"."""
    key = room_key(name)
    if not all(map(str.isdigit, _distinctive(key))):
        key = _distinctive(key)
    return salted_hmac("room", " ".join(key), algorithm="sha256").hexdigest()[:8]


class Rooms:
    """The rooms that a site's report names."""

    def __init__(self, names: Iterable[str]) -> None:
        self.names = {key: name for name in sorted(names) if (key := room_key(name))}
        self._hashes = {key: hashed(name) for key, name in self.names.items()}
        self._named = lru_cache(self._find)

    def place(self, room: str, hashes: str, file_name: str) -> tuple[RoomKey, bool]:
        """A video's room, and whether it surely is that one of the report's."""
        named = self._named(room) if room else []
        in_folders = [key for key, its in self._hashes.items() if its in hashes]
        if room and not room.isdigit():
            found = [key for key in named if key in in_folders] or named
        else:
            found = in_folders or named or self._in_name(file_name)
        if len(found) == 1:
            return found[0], True
        key = room_key(room)
        if len(self.names) == 1 and not (_numbers(key) and _numbers(min(self.names))):
            # The only room that is reported may be known to its recorder by another name.
            return (min(self.names) if not room or _numbers(key) else key), False
        return (() if found else _distinctive(key)), False

    def _find(self, name: str) -> list[RoomKey]:
        """Those that it may mean: by all its words, or else by those that matter."""
        key = room_key(name)
        if key in self.names:
            return [key]
        if alike := [each for each in self.names if _distinctive(each) == _distinctive(key)]:
            return [each for each in alike if set(key) & set(each) & _ROOM_WORDS] or alike
        return [each for each in self.names if _one_holds_the_other(each, key)]

    def _in_name(self, name: str) -> list[RoomKey]:
        """Those without a number, such as "Blue Room", whose words are in a file's name."""
        worded = [key for key in self.names if _distinctive(key) and not _numbers(key)]
        return [key for key in worded if set(_distinctive(key)) <= set(words(name))]


def _one_holds_the_other(one: RoomKey, other: RoomKey) -> bool:
    """As "North Endoscopy Room 2" does "Room 2"."""
    shorter, longer = sorted((set(_distinctive(one)), set(_distinctive(other))), key=len)
    return bool(shorter) and shorter <= longer and _numbers(one) == _numbers(other)
