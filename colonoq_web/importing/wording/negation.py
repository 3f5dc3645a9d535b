"""Which findings of a diagnosis's sentence are denied, and of which that cannot be told.

A negation reaches its own object, and further ones that "or" joins to it. What follows a comma or
"and" may be another such object or a new statement, so most of that is left in doubt.
"""

from colonoq_web.importing.wording.phrases import (
    BRACKET,
    COLON,
    COMMA,
    DASH,
    LINE,
    NUMBER,
    PAUSES,
    SLASH,
    Term,
)

DENIED, DOUBTED = "denied", "doubted"
# After a negation and a comma, as in "no high-grade dysplasia, tubular adenoma".
AFTER_COMMA = "after comma"

NAMED = frozenset({"adenoma", "serrated", "adenoma_and_serrated"})
COUNTING = NAMED | {"some_adenoma", "carcinoma"}
BENIGN = frozenset({"other", "hyperplastic", "tissue"})
UNCLEAR = frozenset({"dysplasia", "some_serrated", "serration", "suspicious"})
FINDINGS = COUNTING | BENIGN | UNCLEAR
NEGATIONS = frozenset({"no", "without", "non", "absent"})
_ENDS = NEGATIONS | {"but"}
_OBJECTS = FINDINGS | {"detail", "margin"}
_GRAVE = UNCLEAR | {"carcinoma"}
_PASSED_OVER = frozenset({"filler", "hedge", "colon"})


def mark_negations(terms: list[Term], marks: dict[int, str]) -> bool:
    """Marks terms by position. False if some negation has nothing that it could deny."""
    understood = True
    for at, (role, _) in enumerate(terms):
        if role not in NEGATIONS:
            continue
        target = None if role == "absent" else _object_of(terms, at)
        if target is None:
            understood &= _deny_backwards(terms, at, marks)
        elif role == "non":
            marks[target] = DENIED
        else:
            _deny_forwards(terms, at, marks)
            if role == "no" and _may_look_back(terms, at, target):
                _deny_backwards(terms, at, marks, DOUBTED)
    return understood


def _object_of(terms: list[Term], at: int) -> int | None:
    answers = at > 0 and terms[at - 1][0] in (COLON, DASH)  # as in "Adenoma: no"
    target = None
    for after in range(at + 1, len(terms)):
        role = terms[after][0]
        if role in _ENDS or role in (COMMA, BRACKET, "and") or (answers and role in PAUSES):
            break
        if role not in _PASSED_OVER and role not in PAUSES:
            if role != "degree" or terms[at][0] == "non":
                return after
            target = after
        answers &= role != "filler"
    return target


def _may_look_back(terms: list[Term], at: int, target: int) -> bool:
    """As in "adenoma is not a component", or a form's "Adenoma: no Carcinoma: no"."""
    before = terms[at - 1][0] if at else COMMA
    if terms[target][0] in _OBJECTS:
        return before == COLON and target + 1 < len(terms) and terms[target + 1][0] == COLON
    return before not in (COMMA, BRACKET, LINE, "with", "and", "but")


def _deny_forwards(terms: list[Term], at: int, marks: dict[int, str]) -> None:
    attached = terms[at][0] == "without"  # to what came before, so it seldom opens a list
    joint, last = "or", ""  # what stands since the last object, and that object
    listed: list[int] = []  # after commas: denied if the list turns out to be one
    for after in range(at + 1, len(terms)):
        role = terms[after][0]
        if role in _ENDS:
            break
        if role in ("or", "and", "with", SLASH):
            joint = role
        elif role in PAUSES:
            is_open = joint in ("or", SLASH) and (role == LINE or terms[after - 1][0] != "degree")
            if not is_open and (role != LINE or joint != "and"):
                joint = COMMA
        elif role in _PASSED_OVER:
            if role == "hedge" and (joint == "or" or (not joint and last not in FINDINGS)):
                marks[after] = DENIED  # "nothing to suggest"
        elif role != "degree":
            if joint == COMMA:
                listed.append(after)
                if role not in BENIGN and not (attached and role in NAMED):
                    marks[after] = AFTER_COMMA if role in NAMED else DOUBTED
            elif _is_joined(role, joint, attached) or (
                not joint and marks.get(after - 1) == DENIED and _is_one_name(last, role)
            ):
                marks[after] = DENIED
                if joint == "or" or (joint == "and" and role in _GRAVE):
                    marks |= {
                        e: DENIED for e in listed if joint == "or" or terms[e][0] not in NAMED
                    }
                    listed = []
            elif role in FINDINGS:
                marks[after] = DOUBTED
            if role in (NUMBER, "margin") or joint == "with":
                listed = []
            joint, last = "", role


def _is_joined(role: str, joint: str, attached: bool) -> bool:
    """Before the full name of a lesion, only "or" is sure to carry a negation on."""
    if joint == "or":
        return role != NUMBER
    return joint in ("and", SLASH) and role not in NAMED and not (attached and role in COUNTING)


def _is_one_name(first: str, second: str) -> bool:
    """Of two terms side by side, as in "invasive carcinoma"."""
    return first == second or (first == "suspicious" and second == "carcinoma")


def _deny_backwards(terms: list[Term], at: int, marks: dict[int, str], mark: str = DENIED) -> bool:
    joint, last, is_list = "or", "", False
    for before in range(at - 1, -1, -1):
        role = terms[before][0]
        if role in _ENDS:
            break
        if role in ("or", SLASH, "and"):
            joint, is_list = "and" if role == "and" else "or", True
        elif role in PAUSES:
            if not last:
                mark = DOUBTED if role == COMMA else mark
            elif role == COMMA and is_list:
                joint = joint or COMMA
            elif role != LINE or not joint:
                break
        elif role not in _PASSED_OVER and role != "degree":
            sure = joint == "or" or (terms[before + 1][0] == last and _is_one_name(role, last))
            sure |= bool(joint) and role in _GRAVE
            sure &= role not in NAMED or terms[at][0] == "absent"  # "TA: negative", but for what?
            if role in FINDINGS and marks.get(before) != DENIED and (sure or role not in BENIGN):
                marks[before] = mark if sure else DOUBTED
            joint, last = "", role
    return bool(last)
