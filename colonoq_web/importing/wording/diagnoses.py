"""What a jar holds, from the terms of its diagnosis.

Each finding is stated, denied or in doubt. The stated ones give the answer, which stands only if
the doubtful ones and the unknown words could not change it.
"""

from collections.abc import Iterator
from dataclasses import dataclass, field

from colonoq_web.importing.wording import doubts
from colonoq_web.importing.wording.negation import (
    ADENOMAS,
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
    COMMA,
    DASH,
    LINE,
    PAUSES,
    SLASH,
    STOP,
    UNKNOWN,
    Term,
)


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
        terms = list(doubts.without_signatures(terms))
        roles = {role for role, _ in terms}
    if "other" in roles:
        terms = list(_with_their_negations(terms))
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


def _with_their_negations(terms: list[Term]) -> Iterator[Term]:
    """The finding "no polyp" has a negation that may go on: "or adenoma"."""
    for term in terms:
        yield term
        if term[0] == "other" and term[1].startswith("no "):
            yield from ((COMMA, COMMA), ("no", "no"), ("detail", ""))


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
    aside = aside and roles[:2] != ["heading", COLON]
    if not present.isdisjoint(NEGATIONS) and not mark_negations(terms, marks):
        found.unexplained = True
    doubt = None if present.isdisjoint(doubts.MAY_CAST_DOUBT) else doubts.first_doubt(roles, marks)
    if doubt is not None and present.isdisjoint(FINDINGS) and "history" not in present:
        found.unexplained |= "either" in present
        found.loose_doubt = True
    if UNKNOWN in present and not doubts.only_describes(terms, marks):
        found.unexplained = True
    for at, role in enumerate(roles):
        if role not in FINDINGS:
            if role == "abnormality" and marks.get(at) == DENIED and doubt is None and not aside:
                found.stated.add("other")
            continue
        mark = marks.get(at)
        if mark == DENIED:
            if role in COUNTING and not aside:
                _weigh_denial(role, found, present, is_hedged=doubt is not None)
        elif (
            aside
            or mark == DOUBTED
            or (doubt is not None and _is_reached(roles, at, doubt))
            or (role in COUNTING and doubts.is_a_topic(terms, at))
        ):
            found.doubted.add(role)
        else:
            (found.after_comma if mark == AFTER_COMMA else found.stated).add(role)
    return aside or ((COLON in present or LINE in present) and doubts.opens_an_aside(roles))


def _weigh_denial(role: str, found: _Evidence, present: set[str], *, is_hedged: bool) -> None:
    if is_hedged and not present.isdisjoint(("hedge", "either")):
        found.doubted.add(role)  # "probably no adenoma"
    elif "margin" not in present:
        found.denied.add(role)
    elif role != "carcinoma":
        found.doubted.add(role)  # "no adenoma at the margin" implies one elsewhere


def _is_reached(roles: list[str], at: int, doubt: int) -> bool:
    """Whether a doubt matters. It does not in "colitis, probably infectious"."""
    if roles[at] not in ("other", "tissue"):
        return True
    return at > doubt and (roles[at], roles[doubt]) != ("other", "suggests")


def _decide(found: _Evidence) -> str:
    stated, doubted = found.stated, found.doubted
    if stated or doubted or len(found.after_comma) > 1:
        doubted |= found.after_comma
    else:
        stated |= found.after_comma
    if "adenoma_and_serrated" in stated:
        stated |= {"adenoma", "serrated"}
    is_adenoma, is_serrated = not stated.isdisjoint(ADENOMAS), "serrated" in stated
    is_carcinoma = "carcinoma" in stated
    explained = set(BENIGN)
    contradicted: set[str] = set()
    if is_adenoma:
        explained |= {*ADENOMAS, "dysplasia"}
        contradicted |= ADENOMAS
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
    return "other" if stated or (found.denied & ADENOMAS and not doubted) else ""


def _disagree(found: _Evidence) -> bool:
    kinds = {
        "adenoma" if role in ADENOMAS else "other" if role in BENIGN else role
        for role in found.stated | found.doubted
        if role in COUNTING or role in BENIGN
    }
    return len(kinds) > 1
