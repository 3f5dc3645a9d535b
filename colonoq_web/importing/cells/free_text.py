"""Free text can name a patient, so an answer about it is kept under a keyed hash of its words."""

import re
from collections.abc import Mapping

from colonoq_web.accounts.names import name_key
from colonoq_web.procedures.patients import keyed_hash

FREE_TEXT = ("indication", "extent", "cecum_reached", "finding_type")

_HASHED = re.compile(r"#[0-9a-f]{32}")
_SHORT_CODE = re.compile(r".{0,4}|[a-z]\d\d\.?\d{1,3}")  # such as 2, FIT or Z12.11
_MONTH = r"(jan|feb|mar|apr|may|jun|jul|aug|sep|oct|nov|dec)[a-z]*\.?"
_DATE_OR_LONG_NUMBER = re.compile(
    rf"\d{{1,4}}[-/.]\d\d?[-/.]\d{{2,4}}|\d\d?(st|nd|rd|th)?[- ]?{_MONTH}[-, ]*\d{{2,4}}"
    rf"|\b{_MONTH} \d\d?(st|nd|rd|th)?\b|\b(19|20)\d\d\b(?![- ]?\d)|\d([- ]?\d){{5,}}",
    re.IGNORECASE,
)


def answer_key(field: str, text: str) -> str:
    """What an answer about this text is kept under. A key gives itself."""
    key = name_key(text)
    if field not in FREE_TEXT or _SHORT_CODE.fullmatch(key) or is_hashed(key):
        return key
    return f"#{keyed_hash(f'answer {key}')}"


def is_hashed(key: str) -> bool:
    return bool(_HASHED.fullmatch(key))


def rekeyed(field: str, answers: Mapping[str, str], *, just_given: bool = False) -> dict[str, str]:
    """A key in clear is the newer of two if it was just given, and else an earlier release's."""
    if field not in FREE_TEXT:
        return dict(answers)
    newer_last = sorted(answers, key=is_hashed, reverse=just_given)
    return {answer_key(field, key): answers[key] for key in newer_last}


def masked(text: str) -> str:
    """Without dates and long numbers, which say nothing of the colon and may be a patient's."""
    return _DATE_OR_LONG_NUMBER.sub("[...]", text)
