"""Why a colonoscopy was done. A cell is split into parts, and each is read by itself.

In a part, a subject such as "polyps" or "Crohn's" takes its meaning from a context such as "family
history of" or "rule out". One unknown word leaves the whole part unread.
"""

import re
from collections.abc import Iterator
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
    plain_words,
)
from colonoq_web.importing.wording.topics import NOTHING

ORDER = (
    "emergency",
    "therapeutic",
    "genetic",
    "ibd",
    "positive_test",
    "diagnostic",
    "surveillance",
    "screening",
    "",
)
_SEPARATOR = re.compile(r"([;|\r\n,]|(?<=\w{5})\.\s|(?<=[\d)])\.\s)")
_CODE = re.compile(r"([a-z]\d\d)\.?(\d*)")
_CONTEXTS = frozenset({"no", "family", "suspected", "past", "follow_up", "incidental"})
_SUBJECTS = frozenset(
    {*ORDER, "lesion", "stool_test", "colitis", "programme", "operation", "imaging"}
)
_BREAKS = PAUSES | {STOP, SLASH, "and", "plus"}
_POSITIVE_FIT = 10  # micrograms per gram: NICE's threshold for referral

# What a subject may mean in a context, if not its own meaning. Two meanings leave it unread.
_ALONE = {
    "lesion": "therapeutic surveillance",
    "stool_test": "positive_test ",
    "colitis": "ibd diagnostic",
    "programme": "positive_test",
    "operation": "diagnostic ",
    "imaging": "diagnostic ",
}
_AFTERWARDS = {
    "lesion": "surveillance",
    "therapeutic": "surveillance",
    "emergency": "emergency diagnostic",
}
_IN_CONTEXT = {
    "family": {
        "lesion": "screening",
        "genetic": "genetic screening",
        "ibd": "",
        "colitis": "",
        "therapeutic": "therapeutic screening",
        "emergency": "emergency ",
    },
    "suspected": {
        "lesion": "diagnostic",
        "ibd": "diagnostic",
        "colitis": "diagnostic",
        "genetic": "genetic diagnostic",
        "therapeutic": "therapeutic diagnostic",
        "emergency": "emergency diagnostic",
    },
    "past": _AFTERWARDS | {"programme": "positive_test "},
    "follow_up": _AFTERWARDS | {"operation": "surveillance"},
    "no": dict.fromkeys(_SUBJECTS, ""),
    "incidental": dict.fromkeys(("diagnostic", "lesion"), "diagnostic "),
}


@dataclass(frozen=True)
class Indicated:
    value: str | None
    unread: tuple[str, ...]  # if there are any, the value must not be used


@dataclass
class Part:
    text: str
    sure: set[str] = field(default_factory=set)
    possible: set[str] = field(default_factory=set)

    @property
    def meaning(self) -> str | None:
        best = _first(self.sure)
        return None if self.could_outrank(best) else best

    def could_outrank(self, meaning: str) -> bool:
        return ORDER.index(_first(self.possible)) < ORDER.index(meaning)

    def add(self, meanings: set[str]) -> None:
        if len(meanings) > 1:
            self.possible |= meanings
        self.sure.add(max(meanings, key=ORDER.index))


def _first(meanings: set[str]) -> str:
    return min(meanings, key=ORDER.index, default="")


def indicated(parts: list[Part]) -> Indicated:
    best = _first({meaning for part in parts for meaning in part.sure})
    unread = dict.fromkeys(part.text for part in parts if part.could_outrank(best))
    understood = _first({meaning for part in parts if (meaning := part.meaning)})
    return Indicated((understood if unread else best) or None, tuple(unread))


def read_parts(text: str, lexicon: Lexicon) -> list[Part]:
    if role := lexicon.added_role(plain_words(text)):
        return [Part(text.strip(), {"" if role == NOTHING else role})]
    parts, carried = [], ""
    pieces = _SEPARATOR.split(text)
    for piece, separator in zip(pieces[::2], [*pieces[1::2], ""], strict=True):
        words = plain_words(piece)
        if not _BREAKS.issuperset(words):
            parts.append(part := Part(piece.strip()))
            if role := lexicon.added_role(words):
                part.add({"" if role == NOTHING else role})
            else:
                terms = [_coded(term, lexicon) for term in lexicon.terms(words)]
                carried = _read(part, terms, carried, is_first=len(parts) == 1)
        if separator != ",":
            carried = ""
    return parts


def _coded(term: Term, lexicon: Lexicon) -> Term:
    """An ICD-10 code means what its longest listed beginning does."""
    if term[0] != NUMBER or term[1][0].isdigit() or term[1][0] == "x":
        return term
    if code := _CODE.fullmatch(term[1]):
        for length in range(min(len(code[2]), 4), -1, -1):
            [listed] = lexicon.terms([f"{code[1]}.{code[2][:length]}".rstrip(".")])
            if listed[0] != NUMBER:
                return listed
    return UNKNOWN, term[1]


def _read(part: Part, terms: list[Term], carried: str, *, is_first: bool) -> str:
    """Fills in the part, and returns the context that may run on into the next."""
    roles = list(_with_test_results(terms))
    present = set(roles)
    if UNKNOWN in present or (present - _BREAKS == {NUMBER}):
        part.possible.add(ORDER[0])
        return ""
    if present.isdisjoint(_SUBJECTS):
        _read_bare_context(part, present, is_first=is_first)
        return "family" if "family" in present else carried
    subjects, carried = _bind(roles, carried)
    for subject in subjects:
        part.add(_meanings(subject, present))
    if "watching" in present:
        is_of_family = "family" in present and "surveillance" not in part.sure
        part.add({"surveillance", "screening"} if is_of_family else {"surveillance"})
    if "family" in present and not any("family" in each.contexts for each in subjects):
        part.add({"screening"})
    return carried


def _read_bare_context(part: Part, present: set[str], *, is_first: bool) -> None:
    """With no subject, "suspected" or "negative" may be about a neighbouring part."""
    if "watching" in present and "no" not in present:
        part.add({"surveillance", "screening"} if "family" in present else {"surveillance"})
    elif "family" in present:
        part.add({"" if "no" in present else "screening"})
    elif "suspected" in present or (present - _BREAKS == {"no"} and not is_first):
        part.possible.add(ORDER[0])
    elif "follow_up" in present or "positive" in present:
        part.add({"positive_test" if "positive" in present else "surveillance", ""})


def _with_test_results(terms: list[Term]) -> Iterator[str]:
    """The terms' roles, with each stool test and its result as one."""
    roles = [role for role, _ in terms]
    for at, role in enumerate(roles):
        if role == "stool_test":
            roles[at] = _result_of_test(terms, roles, at)
    for role in roles:
        if role == "watching":
            yield "follow_up"
        yield "no" if role == "negative" else role


def _result_of_test(terms: list[Term], roles: list[str], at: int) -> str:
    after = _neighbour(roles, at, 1)
    for near in sorted((after, _neighbour(roles, at, -1)), key=lambda near: abs(near - at)):
        if near != at and roles[near] in ("positive", "plus", "negative"):
            result, roles[near] = roles[near], NOTHING
            return "" if result == "negative" else "positive_test"
    bound = roles[after] if roles[after] in ("above", "below") else ""
    value = _neighbour(roles, after, 1) if bound else after
    if roles[value] != NUMBER or not terms[value][1][0].isdigit():
        return "stool_test"
    number, unit = float(terms[value][1]), roles[value + 1 : value + 3]
    if unit[:1] in (["time"], [SLASH], [NUMBER]) or 1900 < number < 2100:
        return "stool_test"
    if bound == "below":
        return "" if number <= _POSITIVE_FIT else "stool_test"
    return "positive_test" if number >= _POSITIVE_FIT else "stool_test"


def _neighbour(roles: list[str], at: int, step: int) -> int:
    """The nearest term in that direction that says something; `at` if there is none nearby."""
    for near in range(at + step, at + 7 * step, step):
        if not 0 <= near < len(roles):
            break
        if roles[near] != NOTHING and roles[near] not in PAUSES:
            return near
    return at


@dataclass
class _Subject:
    role: str
    contexts: set[str]
    perhaps: str  # a context that may or may not reach this far


def _bind(roles: list[str], carried: str) -> tuple[list[_Subject], str]:
    """A context belongs to the next subject in its clause, or failing that to the last one."""
    subjects: list[_Subject] = []
    waiting: set[str] = set()
    previous, joined = "", False
    for role in [*roles, STOP]:
        if role in _CONTEXTS:
            waiting.add(role)
        elif role in _SUBJECTS:
            if waiting:
                carried = next((c for c in _IN_CONTEXT if c in waiting), "")
                carried = "no" if "no" in waiting else carried
            elif joined and carried:
                waiting.add(carried)
            subjects.append(_Subject(role, waiting, "" if waiting else carried))
            waiting, joined = set(), False
        elif role == "or":
            joined = True
        elif role in _BREAKS and role not in (COLON, SLASH) and waiting and subjects:
            last = subjects[-1]
            is_last_word = previous in _CONTEXTS or previous == "watching"
            for context in waiting & {"family", "suspected", "no"}:
                last.perhaps = context
                if last.role == "lesion" or (context == "suspected" and is_last_word):
                    last.contexts.add(context)
            last.contexts |= waiting & {"past", "follow_up", "incidental"}
            waiting = set()
        previous = role
    return subjects, carried


def _meanings(subject: _Subject, present: set[str]) -> set[str]:
    role, contexts = subject.role, subject.contexts
    if role == "programme" and "watching" in present:
        return {"surveillance"}
    if role == "ibd" and "suspected" in contexts and "known_ibd" in present:
        return {"ibd", "diagnostic"}
    if role == "lesion" and not contexts and subject.perhaps not in ("family", "no"):
        if "therapeutic" in present:
            return {""}
        if "imaging" in present:
            return {"diagnostic"}
        if "screening" in present and not subject.perhaps:
            return {"surveillance", "screening"}
    own = _in_context(role, contexts)
    if not subject.perhaps:
        return own
    reached = _in_context(role, contexts | {subject.perhaps})
    return reached if role == "lesion" and not contexts else own | reached


def _in_context(role: str, contexts: set[str]) -> set[str]:
    for context in ("no", *_IN_CONTEXT):
        if context in contexts and role in _IN_CONTEXT[context]:
            return set(_IN_CONTEXT[context][role].split(" "))
    return set(_ALONE.get(role, role).split(" "))
