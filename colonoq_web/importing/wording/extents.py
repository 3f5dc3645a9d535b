"""Whether the extent of an examination, in words, is the cecum or beyond."""

from collections.abc import Iterator

from colonoq_web.importing.wording.phrases import (
    BRACKET,
    COMMA,
    DASH,
    LINE,
    STOP,
    UNKNOWN,
    Term,
)

_CLAUSE_ENDS = frozenset({STOP, COMMA, DASH, BRACKET, LINE, "but"})
_REACHED = frozenset({"reached", "beyond"})
_PLACES = _REACHED | {"not_reached"}


def cecum_reached(terms: list[Term]) -> bool | None:
    stated: set[str] = set()
    denied: set[str] = set()
    last: set[str] = set()  # the places of the clause before
    for roles in _clauses(terms):
        present = set(roles)
        places = present & _PLACES
        if present & {UNKNOWN, "doubt"}:
            return None
        if "intended" in present:
            if len(places) != 1:
                return None
        elif "no" not in present:
            if places & _REACHED and "to" in present and _last_place(roles) in _REACHED:
                places -= {"not_reached"}  # "from the rectum to the cecum"
            stated |= places | (present & {"stopped"})
        elif "reached" in places and present & {"record", "obstacle", "past"}:
            return None  # "cecum with no difficulty"
        elif len(places) > 1 and places != _REACHED:
            return None
        elif places == _REACHED and "or" not in present:
            return None  # "cecum reached and ileum not intubated"
        elif places:
            denied |= places
        elif last & _REACHED:
            return None  # "cecum, not reached"
        else:
            stated.add("stopped")
        last = places
    if stated & _REACHED:
        if stated - _REACHED or denied - {"beyond"} or (denied and "reached" not in stated):
            return None
        return True
    return False if stated or denied - {"beyond"} else None


def _last_place(roles: list[str]) -> str:
    return next(role for role in reversed(roles) if role in _PLACES)


def _clauses(terms: list[Term]) -> Iterator[list[str]]:
    """Without the reasons: in "due to a tight stricture", only the cecum could matter."""
    roles: list[str] = []
    in_reason = False
    for role, _ in terms:
        if role in _CLAUSE_ENDS:
            if roles:
                yield roles
            roles, in_reason = [], False
        elif role == "because":
            in_reason = True
        elif not in_reason:
            roles.append(role)
        elif role in _REACHED:
            roles.append("doubt")
    if roles:
        yield roles
