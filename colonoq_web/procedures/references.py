"""When two references are the same, and when they only look so."""

import re

from colonoq_web.accounts.names import name_key, without_invisibles
from colonoq_web.procedures.file_names import words

# Zeros before a number, and after its point.
_LOST_IN_SPREADSHEETS = re.compile(r"^0+(?=\d)|(?<=\d)[.,]0+$")


def folded(reference: str) -> str:
    return name_key(without_invisibles(reference))


def as_a_number(reference: str) -> str:
    """What is left of it after a spreadsheet has taken it for a number."""
    return _LOST_IN_SPREADSHEETS.sub("", folded(reference))


def reference_key(reference: str) -> str:
    """As a procedure stores it, to be found in a file's name."""
    return " ".join(words(reference))
