"""What casts doubt on a diagnosis's findings: hedges, histories, choices and unknown words."""

from collections.abc import Iterator
from itertools import pairwise

from colonoq_web.importing.wording.negation import (
    ADENOMAS,
    COUNTING,
    DENIED,
    DOUBTED,
    FINDINGS,
    NEGATIONS,
)
from colonoq_web.importing.wording.phrases import (
    COLON,
    LINE,
    NUMBER,
    PAUSES,
    SLASH,
    UNKNOWN,
    Lookalikes,
    Term,
)
from colonoq_web.importing.wording.topics import TOPICS

MAY_CAST_DOUBT = frozenset({"hedge", "suggests", "either", "history", "or", SLASH, "with"})
_DETAILS = frozenset({"detail", "margin", "dysplasia"})
_LOOKALIKES = Lookalikes(TOPICS["diagnosis"].roles["misspelt"])
_LONGEST_CLAUSE = 20  # terms on either side of a hedge
_NEXT_TO = 3  # how many terms past its own clause an unknown word may reach
_LONGEST_ABBREVIATION = 4
_KNOWN_FOR_EACH_UNKNOWN = 3  # in a clause that is taken for description
_LONGEST_SIGNATURE = 8  # unknown words


def first_doubt(roles: list[str], marks: dict[int, str]) -> int | None:
    """Where a hedge, a history or a choice begins to cast doubt on the sentence."""
    last, joint = "", ""  # the last finding that is not denied, and a word that ties it to the next
    for at, role in enumerate(roles):
        if role in ("either", "history"):
            return at
        if role in ("hedge", "suggests"):
            if marks.get(at) != DENIED and not _hedges_a_detail(roles, at, marks):
                return at
        elif role in ("or", SLASH, "with"):
            joint = role
        elif role in FINDINGS and marks.get(at) != DENIED:
            if joint and last and _are_rivals(last, joint, role):
                return at
            last, joint = role, ""
        elif role in NEGATIONS or role == NUMBER or (joint == "with" and role in PAUSES):
            joint = ""
    return None


def _are_rivals(first: str, joint: str, second: str) -> bool:
    """As in "adenoma or reactive change", and "hyperplastic polyp with features of an SSL"."""
    pair = {first, second}
    if len(pair) == 1 or pair <= {*ADENOMAS, "dysplasia"}:
        return False
    if joint == "with":
        return first in ("hyperplastic", "some_serrated", "serrated") and second in COUNTING
    return not pair.isdisjoint(COUNTING)


def _hedges_a_detail(roles: list[str], at: int, marks: dict[int, str]) -> bool:
    """As in "adenoma, probably completely excised" or "with possible high-grade dysplasia"."""
    clause = []
    for step in (-1, 1):
        for near in range(at + step, at + step * _LONGEST_CLAUSE, step):
            if not 0 <= near < len(roles) or roles[near] in PAUSES:
                break
            if step < 0 and roles[near] in ("with", "but"):
                break
            clause.append(near)
        else:
            return False
    said = {roles[near] for near in clause}
    if said.isdisjoint(_DETAILS) or not FINDINGS.isdisjoint(said - _DETAILS):
        return False
    marks |= {near: DOUBTED for near in clause if near not in marks}
    return True


def is_a_topic(terms: list[Term], at: int) -> bool:
    """As in "examined for adenoma", "was: adenoma", or "Adenoma:" with no clear answer."""
    before = [word for _, word in terms[max(at - 3, 0) : at] if word not in (COLON, LINE)]
    if before and before[-1] in ("for", "was"):
        return True
    if at + 1 == len(terms) or terms[at + 1][0] != COLON:
        return False
    answer = [role for role, _ in terms[at + 2 : at + 8] if role != "filler"]
    if answer[:1] in (["no"], ["without"]):
        return _DETAILS.isdisjoint(answer[1:3])
    return not answer or answer[0] not in (*_DETAILS, "yes", "degree", NUMBER)


def opens_an_aside(roles: list[str]) -> bool:
    """A history, or a list under "Negative for:", may run over many sentences."""
    opener = ""
    for at, role in enumerate(roles):
        if opener and (role == COLON or (role == LINE and opener == "history")):
            return True
        if role == "history" or (role == "no" and roles[at + 1 : at + 2] == ["filler"]):
            opener = role
        elif role != "filler":
            opener = ""
    return False


def only_describes(terms: list[Term], marks: dict[int, str]) -> bool:
    """Whether the unknown words are a few in known prose. Even so, they put a lesion in doubt."""
    ends = [at for at, (role, _) in enumerate(terms) if role in PAUSES and role != LINE]
    for start, end in pairwise([-1, *ends, len(terms)]):
        unknown = [at for at in range(start + 1, end) if terms[at][0] == UNKNOWN]
        if not unknown:
            continue
        known = sum(words.count(" ") + 1 for _, words in terms[start + 1 : end]) - len(unknown)
        if known < _KNOWN_FOR_EACH_UNKNOWN * len(unknown):
            return False
        if any(_may_matter(terms[at][1]) for at in unknown):
            return False
        first, last = min(start, unknown[0] - _NEXT_TO), max(end, unknown[-1] + _NEXT_TO)
        for near in range(max(first, 0), min(last + 1, len(terms))):
            if terms[near][0] in COUNTING:
                marks[near] = DOUBTED
    return True


def _may_matter(word: str) -> bool:
    return len(word) <= _LONGEST_ABBREVIATION or word.endswith("oma") or word in _LOOKALIKES


def without_signatures(terms: list[Term]) -> Iterator[Term]:
    names_left = 0
    for term in terms:
        if term[0] == "signed":
            names_left = _LONGEST_SIGNATURE
        elif term[0] in FINDINGS:
            names_left = 0
        elif names_left and term[0] == UNKNOWN and term[1] not in _LOOKALIKES:
            names_left -= 1
            continue
        yield term
