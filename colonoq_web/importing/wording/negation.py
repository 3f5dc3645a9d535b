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
    for after in range(at + 1, len(terms)):
        role = terms[after][0]
        if role in _ENDS or role in (COMMA, BRACKET, "and") or (answers and role in PAUSES):
            break
        if role not in _PASSED_OVER and role not in PAUSES:
            return after
        answers &= role != "filler"
    return None


def _may_look_back(terms: list[Term], at: int, target: int) -> bool:
    """As in "adenoma is not a component", or a form's "Adenoma: no Carcinoma: no"."""
    before = terms[at - 1][0] if at else COMMA
    if terms[target][0] in _OBJECTS:
        return before == COLON and target + 1 < len(terms) and terms[target + 1][0] == COLON
    return before not in (COMMA, BRACKET, LINE, "with", "and", "but")


def _deny_forwards(terms: list[Term], at: int, marks: dict[int, str]) -> None:
    attached = terms[at][0] == "without"  # to what came before, so it seldom opens a list
    joint, last = "or", ""  # what stands since the last object, and that object
    listed: list[int] = []  # after commas: denied if an "or" follows
    for after in range(at + 1, len(terms)):
        role = terms[after][0]
        if role in _ENDS:
            break
        if role in ("or", SLASH):
            marks.update(dict.fromkeys(listed, DENIED))
            joint, listed = "or", []
        elif role in PAUSES:
            if joint != "or" and (role != LINE or joint != "and"):
                joint = COMMA
        elif role in ("and", "with"):
            if role == "and":
                marks.update({each: DENIED for each in listed if terms[each][0] not in NAMED})
            joint, listed = role, []
        elif role in _PASSED_OVER:
            if role == "hedge" and joint == "or":
                marks[after] = DENIED  # "nothing to suggest"
        else:
            if (
                joint == "or"
                or (not joint and role == last and marks.get(after - 1) == DENIED)
                or (joint == "and" and role not in NAMED and not (attached and role in COUNTING))
            ):
                marks[after] = DENIED
            elif joint == COMMA:
                listed.append(after)
                if role not in BENIGN and not (attached and role in NAMED):
                    marks[after] = AFTER_COMMA if role in NAMED else DOUBTED
            elif role in FINDINGS:
                marks[after] = DOUBTED
            # A word such as "focal" leaves the negation open for the noun after it.
            if role != "degree":
                joint, last = "", role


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
            sure = joint == "or" or (not joint and role == last and role in FINDINGS)
            sure |= bool(joint) and (role in UNCLEAR or role == "carcinoma")
            if role in FINDINGS and marks.get(before) != DENIED and (sure or role not in BENIGN):
                marks[before] = mark if sure else DOUBTED
            joint, last = "", role
    return bool(last)
