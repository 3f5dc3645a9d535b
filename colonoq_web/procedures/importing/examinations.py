"""Only colonoscopies count. A report export holds a unit's other examinations too."""

import re

from colonoq_web.procedures.file_names import words

COLONOSCOPY, OTHER = "colonoscopy", "other examination"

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
_NOT_PLAIN = re.compile(
    r"\b(no|not|non|without|cancell?ed|postponed|rebooked|dna|declined|refused|planned|booked"
    r"|ct|virtual|capsule)\b"
)


def kind_named_in(text: str) -> str | None:
    """None unless it is plain. A colonoscopy that ended as a sigmoidoscopy must still count."""
    parts = [
        _NOT_OPTICAL.sub("colonography", " ".join(words(each))) for each in _BETWEEN_TWO.split(text)
    ]
    if _COLONOSCOPY.search(said := " ".join(parts)):
        in_doubt = _SHORT_OF_A_COLONOSCOPY.search(said) or _NOT_PLAIN.search(said)
        return None if in_doubt else COLONOSCOPY
    return OTHER if all(map(_is_another_examination, parts)) else None


def _is_another_examination(said: str) -> bool:
    may_be_the_colon = re.search(r"\b([ck]ol(?!onography)|lower)", said)
    return not may_be_the_colon and bool(
        _SHORT_OF_A_COLONOSCOPY.search(said) or _ELSEWHERE.search(said)
    )
