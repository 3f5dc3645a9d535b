"""Names that may be one person's, or one site's. A cause to ask the user, never a decision."""

import re
import unicodedata
from collections.abc import Iterable
from functools import lru_cache

from colonoq_web.accounts.names import loose_key
from colonoq_web.procedures.file_names import words

_TITLES = frozenset("dr dra doctor prof professor mr mrs ms miss md med phd".split())  # noqa: SIM905
_SHORTEST_FOR_TYPOS = 4


def lookalikes(name: str, others: Iterable[str]) -> list[str]:
    own = _bare_words(name)
    return [other for other in others if other != name and _are_alike(own, _bare_words(other))]


@lru_cache(maxsize=4096)
def _bare_words(name: str) -> tuple[str, ...]:
    plain = re.sub(r"\bsaint\b", "st", loose_key(name)).replace("'", "")
    letters = unicodedata.normalize("NFKD", plain)
    unaccented = words("".join(each for each in letters if not unicodedata.combining(each)))
    return tuple(word for word in unaccented if word not in _TITLES) or unaccented


def _are_alike(one: tuple[str, ...], other: tuple[str, ...]) -> bool:
    """Each word of the shorter name is in the longer, if perhaps mistyped or cut short."""
    short, long = sorted((one, other), key=len)
    initials = "".join(word[0] for word in long)
    if sorted(short) == sorted(long) or "".join(short) == "".join(long):
        return True
    if long[1:] and short == (initials,):
        return True
    left, shares_a_word = list(long), False
    for word in sorted(short, key=lambda each: (each not in long, -len(each))):
        twin = word if word in left else next((w for w in left if _could_mean(word, w)), None)
        if twin is None:
            return False
        left.remove(twin)
        shares_a_word |= min(len(word), len(twin)) > 2
    return shares_a_word


def _could_mean(one: str, other: str) -> bool:
    start = _shared_start(one, other)
    end = _shared_start(one[start:][::-1], other[start:][::-1])
    a, b = one[start : len(one) - end], other[start : len(other) - end]
    if any(map(str.isdigit, a + b)):
        return False
    is_one_slip = max(len(a), len(b)) == 1 or (len(a) == 2 and a == b[::-1])
    is_long = max(len(one), len(other)) >= _SHORTEST_FOR_TYPOS
    return start == min(len(one), len(other)) or (is_one_slip and is_long)


def _shared_start(one: str, other: str) -> int:
    differing = (index for index, (a, b) in enumerate(zip(one, other, strict=False)) if a != b)
    return next(differing, min(len(one), len(other)))
