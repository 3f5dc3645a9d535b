"""Where a jar is from, by its own cell and by what its diagnosis says."""

from dataclasses import dataclass

from colonoq_web.importing.wording.phrases import SLASH, UNKNOWN, Lookalikes, Term
from colonoq_web.importing.wording.topics import TOPICS

_SIDES = {
    "right": {"cecum", "ascending", "hepatic_flexure", "transverse"},
    "left": {"splenic_flexure", "descending", "sigmoid", "rectum"},
}
_SEGMENTS = frozenset({*_SIDES, *_SIDES["right"], *_SIDES["left"]})
_COLON = _SEGMENTS | {"colon"}
_PLACES = _COLON | {"outside", "borderline"}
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
        if (
            not named
            or is_list
            or (named & _COLON and any(len(word) < 4 or word in _ELSEWHERE for word in unknown))
        ):
            named.add(UNKNOWN)
    return frozenset(named)


def places_in_diagnosis(terms: list[Term]) -> frozenset[str]:
    return _PLACES.intersection([role for role, _ in terms])


def locate(cell: frozenset[str], diagnosis: frozenset[str]) -> Place:
    named = cell | diagnosis
    if "outside" in named:
        in_doubt = not named.isdisjoint(_COLON) or UNKNOWN in cell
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
