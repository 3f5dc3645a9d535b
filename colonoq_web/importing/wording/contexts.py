"""The grammar of an indication: which of "no", "family history of" and the like go with what."""

import re
from dataclasses import dataclass, field

from colonoq_web.importing.wording.phrases import (
    COLON,
    NUMBER,
    PAUSES,
    SLASH,
    STOP,
    UNKNOWN,
    Lexicon,
    Term,
)
from colonoq_web.importing.wording.topics import NOTHING, TOPICS

SUBJECTS = frozenset(TOPICS["indication"].meanings) - {NOTHING} | {
    *("lesion", "resection", "bleeding", "abnormal", "grave", "obstruction", "colitis"),
    *("stool_test", "programme", "bowel_screening", "imaging", "chance", "operation"),
}
BREAKS = PAUSES | {STOP, SLASH, "and", "plus", "but"}
_CONTEXTS = {
    **{role: {role} for role in ("no", "family", "suspected", "past", "planned", "incidental")},
    "?": {"suspected"},
    "relative": {"family"},
    "personal": {"personal", "past"},
    "follow_up": {"follow_up"},
    "watching": {"follow_up", "watching"},
}
_SYMPTOMS = frozenset({"diagnostic", "bleeding"})
_ENDS_NEGATION = BREAKS | {"detail", "with", "known_ibd"}
_RELATIVE_WITH = ("with", "relative")
_WITHIN_A_PHRASE = frozenset({"in", "time", NOTHING, NUMBER})
_CHANGED_AFTERWARDS = ("resection", "programme")
_BEFORE_A_TEST = frozenset({NOTHING, COLON, "screening"})
_AFTER_A_TEST = _BEFORE_A_TEST | PAUSES | {STOP, "detail"}
_CODE = re.compile(r"([a-z]\d\d)\.?(\d*)")
_YEAR = re.compile(r"(19|20)\d\d")
_POSITIVE_FIT = 10  # micrograms per gram: the usual threshold for a patient with symptoms


@dataclass
class Subject:
    role: str
    contexts: set[str] = field(default_factory=set)
    perhaps: set[str] = field(default_factory=set)  # contexts that may or may not reach it
    follows_on: bool = False  # those come from before it


def roles_of(words: list[str], lexicon: Lexicon) -> list[str]:
    """With each stool test and its result as one."""
    terms = [_of_number(term, lexicon) for term in lexicon.terms(words)]
    roles = ["?" if term == ("suspected", "?") else term[0] for term in terms]
    for at, role in enumerate(roles):
        if role == "stool_test":
            roles[at] = _result_of_test(terms, roles, at)
        elif role == "watching" and roles[_neighbour(roles, at, -1)] == "no":
            roles[at] = "detail" if roles[at - 1] in ("no", NOTHING) else role
    if len(roles) == 1 and terms[0][1].isdigit():
        return [NUMBER]
    return ["no" if role == "negative" else role for role in roles]


def _of_number(term: Term, lexicon: Lexicon) -> Term:
    """A year is in the past. An ICD-10 code means what its longest listed beginning does."""
    role, word = term
    if role != NUMBER or word[0] == "x":
        return term
    if word[0].isdigit():
        return ("past", word) if _YEAR.fullmatch(word) else term
    if code := _CODE.fullmatch(word):
        for length in range(min(len(code[2]), 4), -1, -1):
            [listed] = lexicon.terms([f"{code[1]}.{code[2][:length]}".rstrip(".")])
            if listed[0] != NUMBER:
                return listed
    return UNKNOWN, word


def _result_of_test(terms: list[Term], roles: list[str], at: int) -> str:
    before, after = _neighbour(roles, at, -1), _neighbour(roles, at, 1)
    results = ("positive", "abnormal", "negative")
    if stated := [near for near in (before, after) if roles[near] in results]:
        near = min(stated, key=lambda near: abs(near - at))
        result, roles[near] = roles[near], NOTHING
        return NOTHING if result == "negative" else "positive_test"
    bound = roles[after] if roles[after] in ("above", "below") else ""
    value = _neighbour(roles, after, 1) if bound else after
    if roles[value] == NUMBER and terms[value][1][0].isdigit():
        if roles[value + 1 : value + 2] in (["time"], [SLASH], [NUMBER]):
            return "stool_test"  # a date or an age
        number = float(terms[value][1])
        if bound == "below":
            return NOTHING if number <= _POSITIVE_FIT else "stool_test"
        return "positive_test" if number >= _POSITIVE_FIT else "stool_test"
    # A plus sign between two things may be "and".
    if roles[after] == "plus" and roles[after + 1 : after + 2] != ["stool_test"]:
        return "positive_test"
    if roles[before] == "plus" and roles[_neighbour(roles, before, -1)] not in SUBJECTS:
        return "positive_test"
    return "stool_test"


def _neighbour(roles: list[str], at: int, step: int) -> int:
    """The nearest term in that direction that says something; `at` if there is none nearby."""
    passed_over = _BEFORE_A_TEST if step < 0 else _AFTER_A_TEST
    for near in range(at + step, at + 7 * step, step):
        if 0 <= near < len(roles) and roles[near] not in passed_over:
            return near
    return at


def bind(roles: list[str], before_comma: Subject | None) -> tuple[list[Subject], Subject]:
    """A context goes with the next subject of its clause, or failing that with the last one.

    Also returns what the next part may follow on from.
    """
    subjects: list[Subject] = []
    waiting: set[str] = set()
    carried = _over_a_comma(before_comma, roles)
    since: set[str] = set()  # the roles since the last subject
    previous = ""
    for role in [*roles, STOP]:
        if role in SUBJECTS:
            subject = Subject(role, waiting)
            if waiting:
                carried = waiting
            elif "but" in since:
                carried = set()
            elif subjects and _runs_on(carried, since):
                subject.contexts = carried & subjects[-1].contexts
                subject.perhaps, subject.follows_on = carried - subject.contexts, True
            elif not subjects and "no" in carried and "or" in roles:
                subject.contexts = {"no"}  # "no pain, bleeding or diarrhea"
            else:
                subject.perhaps, subject.follows_on = set(carried), True
            if role in ("screening", "positive_test", "programme") and since - {NOTHING}:
                subject.contexts, subject.perhaps = subject.contexts - {"no"}, set()
            if subjects and since <= {NOTHING, "detail"}:
                _pair_with_screening(subjects[-1], subject)
            subjects.append(subject)
            waiting, since, previous = set(), set(), role
            continue
        if role in _CONTEXTS:
            waiting = waiting | _CONTEXTS[role]
            if subjects and role == "relative" and "in" in since and since <= _WITHIN_A_PHRASE:
                _look_back(subjects[-1], {"family"}, is_sure=True)
            elif subjects and role == "?" and since <= {NOTHING}:
                _look_back(subjects[-1], {"suspected"}, is_sure=False)
        elif "no" in waiting and role in _ENDS_NEGATION and (role, previous) != _RELATIVE_WITH:
            # "Without complications", "no family history": the negation has had its object.
            if role in BREAKS and subjects and waiting == {"no"}:
                if since - {NOTHING} == {COLON, "no"}:
                    subjects[-1].contexts = {"no"}  # "Bleeding: no"
                else:
                    _look_back(subjects[-1], waiting, is_sure=False)
            carried = waiting if role in BREAKS and waiting == {"no"} else set()
            waiting = set()
        elif waiting and (role in BREAKS or role == "detail"):
            if subjects:
                is_sure = since.isdisjoint(("and", "plus", "with", "family", STOP))
                is_sure &= subjects[-1].role not in _CHANGED_AFTERWARDS or since.isdisjoint(BREAKS)
                is_sure &= "suspected" not in waiting or previous in ("suspected", "?")
                _look_back(subjects[-1], waiting, is_sure=is_sure)
            carried, waiting = waiting, set()
        since.add(role)
        previous = role
    role = subjects[-1].role if subjects else NOTHING
    return subjects, Subject(role, carried)


def _runs_on(carried: set[str], since: set[str]) -> bool:
    """As in "suspected Crohn's or colitis" and "previous polyp removal"."""
    return "or" in since or (not since and "no" not in carried)


def _over_a_comma(before: Subject | None, roles: list[str]) -> set[str]:
    """A comma usually parts two indications. It may also be in a list of like things."""
    first = next((role for role in roles if role in SUBJECTS), None)
    if before is None or first in ("screening", "positive_test", "programme"):
        return set()
    alike = first in (None, before.role, "lesion", "resection") or {first, before.role} <= _SYMPTOMS
    return before.contexts if alike or "or" in roles else set()


def _look_back(subject: Subject, contexts: set[str], *, is_sure: bool) -> None:
    if "family" in contexts:
        is_sure &= subject.role == "lesion" and "follow_up" not in subject.contexts
    if is_sure:
        subject.contexts = subject.contexts | contexts
    else:
        subject.perhaps, subject.follows_on = subject.perhaps | contexts, False


def _pair_with_screening(first: Subject, second: Subject) -> None:
    """In "screening for polyps" and "cancer screening", nobody has either."""
    if first.role == "screening" and second.role in ("ibd", "genetic"):
        second.perhaps.add("suspected")
    elif {first.role, second.role} == {"screening", "lesion"}:
        lesion = first if first.role == "lesion" else second
        if not lesion.contexts:
            lesion.contexts, lesion.perhaps = {"screened_for"}, set()
