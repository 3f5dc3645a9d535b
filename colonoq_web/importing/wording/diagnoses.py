"""What a jar holds, from the terms of its diagnosis.

Each finding is stated, denied or in doubt. The stated ones give the answer, which stands only if
the doubtful ones and the unknown words could not change it.
"""

from collections.abc import Iterator
from dataclasses import dataclass, field

from colonoq_web.importing.wording.negation import (
    AFTER_COMMA,
    BENIGN,
    COUNTING,
    DENIED,
    DOUBTED,
    FINDINGS,
    NEGATIONS,
    mark_negations,
)
from colonoq_web.importing.wording.phrases import (
    COLON,
    DASH,
    LINE,
    NUMBER,
    PAUSES,
    SLASH,
    STOP,
    UNKNOWN,
    Lookalikes,
    Term,
)
from colonoq_web.importing.wording.topics import TOPICS

_LOOKALIKES = Lookalikes(TOPICS["diagnosis"].roles["misspelt"])
_ADENOMAS = frozenset({"adenoma", "some_adenoma"})
_CASTS_DOUBT = frozenset({"hedge", "either", "history", "or", SLASH, "with"})
_DETAILS = frozenset({"detail", "margin", "dysplasia"})
_LONGEST_CLAUSE = 20  # terms on either side of a hedge
_NEXT_TO = 3  # terms between an unknown word and a finding that it may qualify
_LONGEST_ABBREVIATION = 4
_KNOWN_FOR_EACH_UNKNOWN = 3  # in a clause that is taken for description
_LONGEST_SIGNATURE = 8  # unknown words


@dataclass(slots=True)
class _Evidence:
    stated: set[str] = field(default_factory=set)
    denied: set[str] = field(default_factory=set)
    doubted: set[str] = field(default_factory=set)
    after_comma: set[str] = field(default_factory=set)
    loose_doubt: bool = False  # a hedge in a sentence of its own
    unexplained: bool = False  # something that could mean anything


def histology(terms: list[Term]) -> str:
    """One of the meanings of a diagnosis, whatever the place; "" if it is not understood."""
    roles = {role for role, _ in terms}
    if "signed" in roles:
        terms = list(_without_signatures(terms))
        roles = {role for role, _ in terms}
    found = _Evidence()
    aside = False
    for sentence in _sentences(terms):
        aside = _weigh(sentence, found, aside)
    answer = _decide(found)
    if "pending" in roles and answer != "carcinoma":
        return ""
    if found.loose_doubt and answer != "other":
        return ""
    if "amended" in roles and _disagree(found):
        return ""
    # "Colonic mucosa" is an answer only if that is all there is to say.
    if found.stated == {"tissue"} and not roles.isdisjoint((UNKNOWN, "see_comment")):
        return ""
    return answer


def is_pending(terms: list[Term]) -> bool:
    roles = {role for role, _ in terms} - PAUSES - {STOP, SLASH}
    return not roles or (
        "pending" in roles and roles <= {"pending", "filler", "heading", "amended"}
    )


def _without_signatures(terms: list[Term]) -> Iterator[Term]:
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


def _sentences(terms: list[Term]) -> Iterator[list[Term]]:
    start, previous = 0, ""
    for at, (role, _) in enumerate(terms):
        if role == STOP or (role == DASH and previous == LINE):
            yield terms[start:at]
            start = at + 1
        elif (
            role == "heading" and previous in PAUSES and terms[at + 1 : at + 2] == [(COLON, COLON)]
        ):
            yield terms[start:at]
            start = at
        previous = role
    if start < len(terms):
        yield terms[start:]


def _weigh(terms: list[Term], found: _Evidence, aside: bool) -> bool:
    """Adds a sentence's evidence. `aside` is true under a heading such as "Clinical history:"."""
    roles = [role for role, _ in terms]
    present = set(roles)
    marks: dict[int, str] = {}
    if aside and roles[:2] == ["heading", COLON]:
        aside = False
    if not present.isdisjoint(NEGATIONS) and not mark_negations(terms, marks):
        found.unexplained = True
    doubt_from = None
    if not present.isdisjoint(_CASTS_DOUBT):
        doubt_from = _first_doubt(roles, marks)
        if doubt_from is not None and present.isdisjoint(FINDINGS) and "history" not in present:
            found.unexplained |= "either" in present
            found.loose_doubt = True
    if UNKNOWN in present:
        found.unexplained |= not _only_describes(terms, marks)
    for at, role in enumerate(roles):
        if role not in FINDINGS:
            continue
        mark = marks.get(at)
        if mark == DENIED:
            if "margin" not in present:
                if not aside and doubt_from is None:
                    found.denied.add(role)
            elif role in COUNTING and role != "carcinoma":
                found.doubted.add(role)  # "no adenoma at the margin" implies one elsewhere
            continue
        # In "colitis, probably infectious" the first word is sure. Not so in "adenoma, probably".
        hedged = doubt_from is not None and (at > doubt_from or role not in ("other", "tissue"))
        if hedged or aside or mark == DOUBTED:
            found.doubted.add(role)
        else:
            (found.after_comma if mark == AFTER_COMMA else found.stated).add(role)
    return aside or ((COLON in present or LINE in present) and _opens_an_aside(roles))


def _opens_an_aside(roles: list[str]) -> bool:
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


def _first_doubt(roles: list[str], marks: dict[int, str]) -> int | None:
    """Where a hedge, a history or a choice begins to cast doubt on the sentence."""
    last, joint = "", ""  # the last finding that is not denied, and a word that ties it to the next
    for at, role in enumerate(roles):
        if role in ("either", "history"):
            return at
        if role == "hedge":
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
    if len(pair) == 1 or pair <= {*_ADENOMAS, "dysplasia"}:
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


def _only_describes(terms: list[Term], marks: dict[int, str]) -> bool:
    """Whether the unknown words are a few in known prose. Those next to a lesion cast doubt."""
    balance = 0
    for at, (role, word) in enumerate([*terms, (DASH, "")]):
        if role in PAUSES:
            if balance < 0:
                return False
            balance = 0
        elif role != UNKNOWN:
            balance += word.count(" ") + 1
        elif len(word) <= _LONGEST_ABBREVIATION or word.endswith("oma") or word in _LOOKALIKES:
            return False
        else:
            balance -= _KNOWN_FOR_EACH_UNKNOWN
            for near in range(max(at - _NEXT_TO, 0), min(at + _NEXT_TO + 1, len(terms))):
                if terms[near][0] in COUNTING:
                    marks[near] = DOUBTED
    return True


def _decide(found: _Evidence) -> str:
    stated, doubted = found.stated, found.doubted
    if stated or doubted or len(found.after_comma) > 1 or found.denied & BENIGN:
        doubted |= found.after_comma
    else:
        stated |= found.after_comma
    if "adenoma_and_serrated" in stated:
        stated |= {"adenoma", "serrated"}
    is_adenoma, is_serrated = not stated.isdisjoint(_ADENOMAS), "serrated" in stated
    is_carcinoma = "carcinoma" in stated
    explained = set(BENIGN)
    contradicted: set[str] = set()
    if is_adenoma:
        explained |= {*_ADENOMAS, "dysplasia"}
        contradicted |= _ADENOMAS
    if is_serrated:
        explained |= {"serrated", "some_serrated", "serration", "dysplasia"}
        contradicted.add("serrated")
    if is_carcinoma:
        explained |= {"carcinoma", "suspicious", "dysplasia"}
        contradicted.add("carcinoma")
    if "hyperplastic" in stated:
        explained.add("serration")
    if "adenoma_and_serrated" in stated:
        explained.add("adenoma_and_serrated")
    if found.unexplained or not stated | doubted <= explained or found.denied & contradicted:
        return ""
    if is_carcinoma:
        return "" if is_adenoma or is_serrated else "carcinoma"
    if is_adenoma and is_serrated:
        # A bare "adenoma" may be the sessile serrated one, mentioned again.
        return "adenoma_and_serrated" if "adenoma" in stated else ""
    if is_adenoma or is_serrated:
        return "adenoma" if is_adenoma else "serrated"
    return "other" if stated or (found.denied & _ADENOMAS and not doubted) else ""


def _disagree(found: _Evidence) -> bool:
    kinds = {
        "adenoma" if role in _ADENOMAS else "other" if role in BENIGN else role
        for role in found.stated | found.doubted
        if role in COUNTING or role in BENIGN
    }
    return len(kinds) > 1
