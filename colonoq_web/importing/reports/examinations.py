"""Telling colonoscopies, which count, from the other examinations in a unit's report export."""

import re
from collections import Counter
from functools import cache

from colonoq_web.importing.columns import Choices, Column
from colonoq_web.importing.reader import Table
from colonoq_web.importing.sheet import Problem, Remedy, Row, quoted
from colonoq_web.procedures.file_names import words

EXAMINATION = "examination"
COLONOSCOPY, OTHER = "colonoscopy", "other examination"

# These may head anything, so it takes their values to tell.
_MAY_HEAD_EXAMINATIONS = {
    "procedure",
    "procedures",
    "exam",
    "examination",
    "type",
    "test",
    "study",
    "investigation",
}
_TEXTS_COMPARED = 50
_BETWEEN_TWO = re.compile(r"[+&/,;]|\band\b", re.IGNORECASE)
_NOT_OPTICAL = re.compile(r"\b(ct|virtual|capsule) colon\w*|\bcolon capsule")
_COLONOSCOPY = re.compile(r"[ck]olo(no)?s[ck]op|^(col|colo|colon)$")
_SHORT_OF_A_COLONOSCOPY = re.compile(
    r"(sigmoido?|procto|re[ck]to|\bano|poucho?)s[ck]op|\bflexi? ?sig|^f ?s$"
)
_ELSEWHERE = re.compile(
    r"(gastro|duodeno|o?esophago|entero|ileo|broncho|cysto)s[ck]op|\bupper (gi|endoscop|gastro)"
    r"|\b(egd|ogd|ögd|ercp|eus|peg|capsule|colonography|other examination)\b"
)
_DONE_IN_ANY = re.compile(
    r"(with |w )?(biops(y|ies)|bx|polypectomy|dilat(at)?ion|banding|stent|diagnostic|therapeutic"
    r"|flexible|transoral|single|multiple)"
)
_NOT_PLAIN = re.compile(
    r"\b(no|not|non|without|cancell?ed|postponed|rebooked|dna|declined|refused|planned|booked"
    r"|ct|virtual|capsule)\b"
)


def parse_examination(text: str) -> str:
    if kind := examination_named_in(text):
        return kind
    raise ValueError(f"{quoted(text)} may or may not be a colonoscopy. Choose what it means.")


def find_examinations(table: Table, choices: Choices) -> None:
    """By their values. Under another heading, which may be "Next test", it is a question."""
    unread = [each for each in table.columns if not each.field and each.key not in choices.columns]
    for column in (each for each in unread if each.key in _MAY_HEAD_EXAMINATIONS):
        if EXAMINATION not in table.by_field and _count_examinations(column, table.rows).keys() - {
            None
        }:
            column.recognised = column.field = EXAMINATION
    counting = table.rows
    if main := table.by_field.get(EXAMINATION):
        kind_of = cache(examination_named_in)
        counting = [row for row in counting if kind_of(row[1][main.index]) != OTHER]
    for column in (each for each in unread if not each.field):
        kinds = _count_examinations(column, counting)
        if kinds[OTHER] and kinds[OTHER] + kinds[COLONOSCOPY] > kinds[None]:
            column.in_doubt = True
            message = (
                f"{quoted(column.heading)} names examinations other than colonoscopy. Choose it "
                f"as the {EXAMINATION} so that their rows do not count, or leave the column out."
            )
            table.problems.append(Problem(message, remedy=Remedy.COLUMN))


def _count_examinations(column: Column, rows: list[Row]) -> Counter[str | None]:
    texts = Counter(filter(None, (cells[column.index] for _, cells in rows)))
    kinds = Counter[str | None]({None: texts.total()})
    for text, count in texts.most_common(_TEXTS_COMPARED):
        kinds[None] -= count
        kinds[examination_named_in(text)] += count
    return kinds


def examination_named_in(text: str) -> str | None:
    """COLONOSCOPY, OTHER, or None if in doubt: one that ended as a sigmoidoscopy still counts."""
    parts = [
        _NOT_OPTICAL.sub("colonography", " ".join(words(each))) for each in _BETWEEN_TWO.split(text)
    ]
    if _COLONOSCOPY.search(said := " ".join(parts)):
        in_doubt = _SHORT_OF_A_COLONOSCOPY.search(said) or _NOT_PLAIN.search(said)
        return None if in_doubt else COLONOSCOPY
    named = [each for each in parts if not _DONE_IN_ANY.fullmatch(each)]
    return OTHER if named and all(map(_is_another_examination, named)) else None


def is_combined(text: str) -> bool:
    """Whether a colonoscopy shares its row with another endoscopy, as in "EGD and colonoscopy"."""
    return bool(_ELSEWHERE.search(re.sub(r"\bileoscop", "", " ".join(words(text)))))


def may_be_lower(text: str) -> bool:
    """Of another examination: whether its jars may be from the colon."""
    said = " ".join(words(text))
    return bool(_SHORT_OF_A_COLONOSCOPY.search(said)) or not _ELSEWHERE.search(said)


def _is_another_examination(said: str) -> bool:
    may_be_the_colon = re.search(r"\b([ck]ol(?!onography)|lower)", said)
    return not may_be_the_colon and bool(
        _SHORT_OF_A_COLONOSCOPY.search(said) or _ELSEWHERE.search(said)
    )
