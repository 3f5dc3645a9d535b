"""Where a jar is from, by its own cell and by what its diagnosis says."""

from dataclasses import dataclass
from itertools import groupby

from colonoq_web.importing.wording.negation import COUNTING, DENIED, FOUND_OUTSIDE, mark_negations
from colonoq_web.importing.wording.phrases import (
    BRACKET,
    COLON,
    DASH,
    NUMBER,
    SLASH,
    STOP,
    UNKNOWN,
    Lookalikes,
    Term,
)
from colonoq_web.importing.wording.topics import TOPICS

_SIDES = {
    "right": {"cecum", "ascending", "hepatic_flexure", "transverse"},
    "left": {"splenic_flexure", "descending", "sigmoid", "rectum"},
}
_SEGMENTS = frozenset({*_SIDES, *_SIDES["right"], *_SIDES["left"]})
_COLON = _SEGMENTS | {"colon"}
# Before an unknown word, these need not be about the colon.
_ADJECTIVES = frozenset({"right", "left", "ascending", "transverse", "descending"})
_PLACES = _COLON | {"outside", "borderline"}
# Signs that a text may cover a jar from the colon too, though it names no such place.
_SEVERAL_JARS, _SECOND_FINDING = "several jars", "second finding"
_LATER_JARS = frozenset("bcd234")
_ELSEWHERE = Lookalikes(TOPICS["place"].roles["outside"])


@dataclass(frozen=True, slots=True)
class Place:
    segment: str
    outside: bool  # as far as is known
    in_doubt: bool


def places_in_cell(terms: list[Term]) -> frozenset[str]:
    """With UNKNOWN among them if a word could name another place."""
    roles = {role for role, _ in terms}
    named = roles & _PLACES
    if unknown := [word for role, word in terms if role == UNKNOWN]:
        is_list = not roles.isdisjoint(("and", "or", SLASH))
        may_be_outside = any(len(word) < 4 or word in _ELSEWHERE for word in unknown)
        if named <= _ADJECTIVES or is_list or (may_be_outside and named & _COLON):
            named.add(UNKNOWN)
    return frozenset(named)


def places_in_diagnosis(terms: list[Term]) -> frozenset[str]:
    roles = {role for role, _ in terms}
    named = roles & _PLACES
    if FOUND_OUTSIDE in roles:
        named.add("outside")
    if not roles.isdisjoint(COUNTING):
        if "outside" in named and _has_second_finding(terms):
            named.add(_SECOND_FINDING)
        if _numbers_its_jars(terms):
            named.add(_SEVERAL_JARS)
    return frozenset(named)


def _has_second_finding(terms: list[Term]) -> bool:
    """Or a lesion in a sentence that does not itself say where it is from."""
    if any(role in (FOUND_OUTSIDE, "other", "hyperplastic") for role, _ in terms):
        return True
    for _, group in groupby(terms, key=lambda term: term[0] == STOP):
        sentence = list(group)
        marks: dict[int, str] = {}
        mark_negations(sentence, marks)
        roles = {role for at, (role, _) in enumerate(sentence) if marks.get(at) != DENIED}
        if roles & COUNTING and "outside" not in roles:
            return True
    return False


def _numbers_its_jars(terms: list[Term]) -> bool:
    return any(
        terms[at][1] in _LATER_JARS
        and terms[at + 1][0] in (STOP, COLON, BRACKET, DASH)
        and not (terms[at][0] == NUMBER and terms[at - 1][1] in (BRACKET, "x", "part"))
        for at in range(3, len(terms) - 2)
    )


def locate(cell: frozenset[str], diagnosis: frozenset[str]) -> Place:
    named = cell | diagnosis
    if "outside" in named:
        in_doubt = not named.isdisjoint(_COLON) or UNKNOWN in cell or _SEVERAL_JARS in named
        in_doubt |= _SECOND_FINDING in named and "outside" not in cell
        return Place("", outside=(cell or diagnosis).isdisjoint(_COLON), in_doubt=in_doubt)
    ours, theirs = cell & _SEGMENTS, diagnosis & _SEGMENTS
    if ours and theirs and not (_widened(ours) & theirs or _widened(theirs) & ours):
        return Place("", outside=False, in_doubt=True)
    in_doubt = UNKNOWN in cell or ("borderline" in named and named.isdisjoint(_SEGMENTS))
    return Place("" if in_doubt else _only(ours or theirs), outside=False, in_doubt=in_doubt)


def _widened(segments: frozenset[str]) -> frozenset[str]:
    return segments.union(*(_SIDES[side] for side in segments & _SIDES.keys()))


def _only(segments: frozenset[str]) -> str:
    """Of "right colon, cecum", the cecum."""
    exact = [each for each in segments if segments.isdisjoint(_SIDES.get(each, ()))]
    return exact[0] if len(exact) == 1 else ""
