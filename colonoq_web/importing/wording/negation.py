"""Which findings of a diagnosis's sentence are denied, and of which that cannot be told.

A negation reaches its own object, and further ones that "or" joins to it. What follows a comma or
"and" may be another such object or a new statement, so most of that is left in doubt.
"""

from colonoq_web.importing.wording.phrases import (
    BRACKET,
    COLON,
    COMMA,
    LINE,
    NUMBER,
    PAUSES,
    SLASH,
    Term,
)

DENIED, DOUBTED = "denied", "doubted"
# After a negation and a comma, as in "no high-grade dysplasia, tubular adenoma".
AFTER_COMMA = "after comma"

# The role of a diagnosis that is made only outside the colon, such as gastritis.
FOUND_OUTSIDE = "found outside"
NAMED = frozenset({"adenoma", "serrated", "adenoma_and_serrated"})
ADENOMAS = frozenset({"adenoma", "some_adenoma"})
COUNTING = NAMED | {"some_adenoma", "carcinoma"}
BENIGN = frozenset({"other", "hyperplastic", "tissue", FOUND_OUTSIDE})
UNCLEAR = frozenset({"dysplasia", "some_serrated", "serration", "suspicious"})
FINDINGS = COUNTING | BENIGN | UNCLEAR
NEGATIONS = frozenset({"no", "without", "non", "absent"})
_ENDS = NEGATIONS | {"but"}
_OBJECTS = FINDINGS | {"detail", "margin", "abnormality"}
_POLYPS = NAMED | {"hyperplastic"}
_JOINTS = frozenset({"or", "and", SLASH, COMMA})
_CLAUSE_OPENERS = frozenset({COMMA, LINE, "with", "and", "but"})
# Words that no clause ends with.
_LINKS = frozenset({"for", "of", "or", "nor", "a", "an", "any", "the"})
_GRAVE = UNCLEAR | {"carcinoma"}
_PASSED_OVER = frozenset({"filler", "yes", "hedge", "suggests", "colon"})


def mark_negations(terms: list[Term], marks: dict[int, str]) -> bool:
    """Marks terms by position. False if some negation has nothing that it could deny."""
    understood = True
    for at, (role, word) in enumerate(terms):
        if role not in NEGATIONS:
            continue
        target = None if role == "absent" else _object_of(terms, at)
        before = terms[at - 1][0] if at else COMMA
        if before == LINE and word == "not":
            before = ""  # the line may be wrapped before "not assessable"
        if target is None:
            understood &= _deny_backwards(terms, at, marks, DENIED)
        elif role == "non":
            marks[target] = DENIED
        elif role == "without" or before in _CLAUSE_OPENERS or (before, word) == (BRACKET, "no"):
            _deny_forwards(terms, at, marks, DENIED)
        elif _ends_its_line(terms, at, target) and (word != "no" or before in PAUSES):
            # "Adenoma: no" or "CMV negative", unless the line was only wrapped there.
            _deny_backwards(terms, at, marks, DENIED if before == COLON else DOUBTED)
            _deny_forwards(terms, at, marks, DOUBTED)
        else:
            is_suffix = word.startswith("neg") and terms[at + 1][1] != "for" and "for" not in word
            _deny_forwards(terms, at, marks, DOUBTED if is_suffix else DENIED)
            # "Adenoma is not a component", or a form's "Adenoma: no Carcinoma: no".
            in_form = before == COLON and terms[target + 1 : target + 2] == [(COLON, COLON)]
            if in_form or terms[target][0] not in _OBJECTS:
                _deny_backwards(terms, at, marks, DOUBTED)
    return understood


def _object_of(terms: list[Term], at: int) -> int | None:
    target = None
    for after in range(at + 1, len(terms)):
        role = terms[after][0]
        if role in _ENDS or role in (COMMA, BRACKET, "and"):
            break
        if role not in _PASSED_OVER and role not in PAUSES:
            if role != "degree" or terms[at][0] == "non":
                return after
            target = after
    return target


def _ends_its_line(terms: list[Term], negation: int, target: int) -> bool:
    return any(
        terms[at][0] in PAUSES and _LINKS.isdisjoint((terms[at - 1][1], terms[at + 1][1]))
        for at in range(negation + 1, target)
    )


def _is_mid_phrase(terms: list[Term], pause: int) -> bool:
    """As in "negative for: adenoma", or a line that is wrapped after "no" or "or"."""
    before, word = terms[pause - 1]
    if before in NEGATIONS or before in PAUSES or word in _LINKS:
        return True
    after = terms[pause + 1][1] if pause + 1 < len(terms) else ""
    return terms[pause][0] == LINE and (before in ("degree", "and", SLASH) or after in _LINKS)


def _deny_forwards(terms: list[Term], at: int, marks: dict[int, str], mark: str) -> None:
    # What follows "a polyp without dysplasia and" is another polyp.
    of_a_polyp = terms[at][0] == "without" and any(
        role in _POLYPS for role, _ in terms[max(at - 3, 0) : at]
    )
    end = BRACKET if at and terms[at - 1][0] == BRACKET else "but"
    joint, last = "or", ""  # what stands since the last object, and that object
    listed: list[int] = []  # after commas: denied if the list turns out to be one
    for after in range(at + 1, len(terms)):
        role = terms[after][0]
        if role in _ENDS or role == "hedge" or (role == end and last):
            break
        if role in ("or", "and", "with", SLASH):
            joint = role
        elif role in PAUSES:
            if joint in ("", "with") or not _is_mid_phrase(terms, after):
                joint = COMMA
        elif role in _PASSED_OVER:
            if role == "suggests" and (joint == "or" or (not joint and last not in FINDINGS)):
                marks[after] = mark  # "nothing to suggest"
        elif role != "degree":
            if joint == COMMA:
                listed.append(after)
                if role not in BENIGN and not (of_a_polyp and role in NAMED):
                    is_new = role in NAMED and last and last not in COUNTING - {"carcinoma"}
                    marks[after] = AFTER_COMMA if is_new else DOUBTED
            elif _is_joined(terms, at, after, joint) or (
                not joint and marks.get(after - 1) == mark and _is_one_name(last, role)
            ):
                marks[after] = mark
                if joint == "or" or (joint == "and" and role in FINDINGS - BENIGN):
                    marks |= {e: mark for e in listed if joint == "or" or terms[e][0] not in NAMED}
                    listed = []
            elif role in FINDINGS and not (of_a_polyp and joint == "and" and role in NAMED):
                marks[after] = DOUBTED
            if role in (NUMBER, "margin") or joint == "with":
                listed = []
            joint, last = "", role


def _is_joined(terms: list[Term], negation: int, at: int, joint: str) -> bool:
    """Whether the word that joins a term to a denied one is sure to carry the negation on."""
    role = terms[at][0]
    if joint == "or":
        return role != NUMBER
    if joint not in ("and", SLASH) or role in NAMED:
        return False
    if role not in COUNTING:
        return True
    if terms[negation][0] == "without" or terms[at - 1][0] not in (joint, "suspicious"):
        return False  # "no colitis and one adenoma"
    return role == "carcinoma" or joint == SLASH or terms[negation][1] == "negative"


def _is_one_name(first: str, second: str) -> bool:
    """Of two terms side by side, as in "invasive carcinoma"."""
    return (first == second and first not in COUNTING) or (
        first == "suspicious" and second == "carcinoma"
    )


def _deny_backwards(terms: list[Term], at: int, marks: dict[int, str], mark: str) -> bool:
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
            elif role != LINE or not (joint or terms[before - 1][0] in _JOINTS):
                break
        elif role not in _PASSED_OVER and role != "degree":
            sure = joint == "or" or (terms[before + 1][0] == last and _is_one_name(role, last))
            sure |= bool(joint) and role in _GRAVE
            sure &= role not in NAMED or terms[at][0] == "absent"  # "TA: negative", but for what?
            if role in FINDINGS and marks.get(before) != DENIED and (sure or role not in BENIGN):
                marks[before] = mark if sure else DOUBTED
            joint, last = "", role
    return bool(last)
