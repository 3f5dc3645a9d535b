"""Addresses that carry the reader's filters with them."""

from functools import lru_cache
from typing import Any
from urllib.parse import quote_plus

from django.urls import get_script_prefix, reverse

from colonoq_web.audit.selection import Selection

_quoted = lru_cache(maxsize=1024)(quote_plus)


def link(selection: Selection, view: str, *args: Any, **changes: Any) -> str:
    """A change of None drops that filter."""
    query = {
        "from": selection.first_day,
        "to": selection.last_day,
        "site": selection.site and selection.site.name,
        "profile": None if selection.profile.is_default else selection.profile.name,
        **changes,
    }
    address = _path(get_script_prefix(), view, args)
    for name, value in query.items():
        if value is not None:
            address = narrowed(address, name, value)
    return address


@lru_cache(maxsize=4096)
def _path(_prefix: str, view: str, args: tuple[Any, ...]) -> str:
    """A large unit's page has thousands of links."""
    return reverse(view, args=args)


def narrowed(address: str, name: str, value: object) -> str:
    """With one more filter."""
    return f"{address}{'&' if '?' in address else '?'}{name}={_quoted(str(value))}"


def procedures_link(selection: Selection, **changes: Any) -> str:
    physician = selection.physician and selection.physician.pk
    return link(selection, "procedures", **{"physician": physician, **changes})
