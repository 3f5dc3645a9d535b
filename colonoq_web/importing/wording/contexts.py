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
# No context reaches these from an earlier clause.
_STAND_ALONE = ("screening", "positive_test", "programme")
_WITHIN_A_PHRASE = frozenset({"in", "time", NOTHING, NUMBER})
# "Follow-up" after a dash may be another indication, and would turn these into surveillance.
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
    binder = _Binder(carried=_over_a_comma(before_comma, roles), is_list="or" in roles)
    for role in [*roles, STOP]:
        binder.take(role)
    subjects = binder.subjects
    return subjects, Subject(subjects[-1].role if subjects else NOTHING, binder.carried)


@dataclass
class _Binder:
    carried: set[str]  # contexts that have had a subject, and may run on to more
    is_list: bool
    subjects: list[Subject] = field(default_factory=list)
    waiting: set[str] = field(default_factory=set)  # contexts that have had none
    since: set[str] = field(default_factory=set)  # the roles since the last subject
    previous: str = ""

    def take(self, role: str) -> None:
        if role in SUBJECTS:
            self.subjects.append(self._subject(role))
            self.waiting, self.since, self.previous = set(), set(), role
            return
        if role in _CONTEXTS:
            self._open_context(role)
        elif "no" in self.waiting and role in _ENDS_NEGATION:
            if (self.previous, role) != ("relative", "with"):
                self._end_negation(role)
        elif self.waiting and (role in BREAKS or role == "detail"):
            self._end_clause()
        self.since.add(role)
        self.previous = role

    def _subject(self, role: str) -> Subject:
        subject, since = Subject(role, self.waiting), self.since
        if self.waiting:
            self.carried = self.waiting
        elif "but" in since:
            self.carried = set()
        elif not self.subjects and "no" in self.carried and self.is_list:
            subject.contexts = {"no"}  # "no pain, bleeding or diarrhea"
        else:
            # "Suspected Crohn's or colitis", "previous polyp removal".
            if self.subjects and ("or" in since or (not since and "no" not in self.carried)):
                subject.contexts = self.carried & self.subjects[-1].contexts
            subject.perhaps, subject.follows_on = self.carried - subject.contexts, True
        if role in _STAND_ALONE and since - {NOTHING}:
            subject.contexts, subject.perhaps = subject.contexts - {"no"}, set()
        if self.subjects and since <= {NOTHING, "detail"}:
            _pair_with_screening(self.subjects[-1], subject)
        return subject

    def _open_context(self, role: str) -> None:
        self.waiting = self.waiting | _CONTEXTS[role]
        if role == "relative" and "in" in self.since and self.since <= _WITHIN_A_PHRASE:
            self._look_back({"family"}, is_sure=True)  # "cancer in mother"
        elif role == "?" and self.since <= {NOTHING}:
            self._look_back({"suspected"}, is_sure=False)

    def _end_negation(self, role: str) -> None:
        """In "without complications" or "no family history" it has had its object."""
        is_loose = role in BREAKS and self.waiting == {"no"}
        if is_loose:
            self._look_back({"no"}, is_sure=self.since - {NOTHING} == {COLON, "no"})
        self.carried, self.waiting = self.waiting if is_loose else set(), set()

    def _end_clause(self) -> None:
        is_sure = self.since.isdisjoint(("and", "plus", "with", "family", STOP))
        if self.subjects and self.subjects[-1].role in _CHANGED_AFTERWARDS:
            is_sure &= self.since.isdisjoint(BREAKS)
        if "suspected" in self.waiting:
            is_sure &= self.previous in ("suspected", "?")
        self._look_back(self.waiting, is_sure=is_sure)
        self.carried, self.waiting = self.waiting, set()

    def _look_back(self, contexts: set[str], *, is_sure: bool) -> None:
        if not self.subjects:
            return
        subject = self.subjects[-1]
        if "family" in contexts:
            is_sure &= subject.role == "lesion" and "follow_up" not in subject.contexts
            is_sure &= not subject.contexts or self.since.isdisjoint(BREAKS)
        if is_sure:
            subject.contexts = subject.contexts | contexts
        else:
            subject.perhaps, subject.follows_on = subject.perhaps | contexts, False


def _over_a_comma(before: Subject | None, roles: list[str]) -> set[str]:
    """A comma usually parts two indications. It may also be in a list of like things."""
    first = next((role for role in roles if role in SUBJECTS), None)
    if before is None or first in _STAND_ALONE:
        return set()
    alike = first in (None, before.role, "lesion", "resection") or {first, before.role} <= _SYMPTOMS
    return before.contexts if alike or "or" in roles else set()


def _pair_with_screening(first: Subject, second: Subject) -> None:
    """In "screening for polyps" and "cancer screening", nobody has either."""
    if first.role == "screening" and second.role in ("ibd", "genetic"):
        second.perhaps.add("suspected")
    elif {first.role, second.role} == {"screening", "lesion"}:
        lesion = first if first.role == "lesion" else second
        if not lesion.contexts:
            lesion.contexts, lesion.perhaps = {"screened_for"}, set()
