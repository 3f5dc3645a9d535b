"""Only colonoscopies count. A report export holds a unit's other examinations too."""

import re

from colonoq_web.procedures.file_names import words

COLONOSCOPY, OTHER = "colonoscopy", "other examination"

_NOT_OPTICAL = re.compile(r"\b(ct|virtual|capsule) colon\w*|\bcolon capsule")
_COLONOSCOPY = re.compile(r"[ck]olo(no)?s[ck]op|^(col|colo|colon)$")
_SHORT_OF_A_COLONOSCOPY = re.compile(
    r"(sigmoido?|procto|re[ck]to|\bano|poucho?)s[ck]op|\bflexi? sig|^f ?s$"
)
_ELSEWHERE = re.compile(
    r"(gastro|duodeno|o?esophago|entero|ileo|broncho|cysto)s[ck]op|\bupper (gi|endoscop|gastro)"
    r"|\b(egd|ogd|ögd|ercp|eus|peg|capsule|colonography|other examination)\b"
)
_NOT_PLAIN = re.compile(
    r"\b(no|not|non|without|cancell?ed|postponed|rebooked|dna|declined|refused|planned|booked)\b"
)


def kind_named_in(text: str) -> str | None:
    """None unless it is plain. A colonoscopy that ended as a sigmoidoscopy must still count."""
    said = _NOT_OPTICAL.sub("colonography", " ".join(words(text)))
    shorter = _SHORT_OF_A_COLONOSCOPY.search(said)
    if _COLONOSCOPY.search(said):
        return None if shorter or _NOT_PLAIN.search(said) else COLONOSCOPY
    if re.search(r"\b(col|colon|lower)\b", said):
        return None
    return OTHER if shorter or _ELSEWHERE.search(said) else None
