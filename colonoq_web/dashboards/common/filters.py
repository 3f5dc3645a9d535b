"""Pages that have the period, site and guideline filters at their top.

Addresses that carry the reader's filters with them.
"""

from collections.abc import Callable
from dataclasses import replace
from functools import lru_cache, wraps
from typing import Any
from urllib.parse import quote_plus

from django.http import HttpResponseBase
from django.shortcuts import render
from django.urls import get_script_prefix, reverse

from colonoq_web.accounts import access_log
from colonoq_web.accounts.models import Site
from colonoq_web.analysis.scoring.active_model import active_model
from colonoq_web.audit.selection import Selection, SelectionForm
from colonoq_web.dashboards.common.access import SignedInRequest
from colonoq_web.procedures.models import Physician

_View = Callable[..., HttpResponseBase]

_quoted = lru_cache(maxsize=1024)(quote_plus)


class FilteredRequest(SignedInRequest):
    filters: SelectionForm
    selection: Selection
    filter_query: str


def filtered(view: _View) -> _View:
    """A filter that cannot be read shows its error, and no figures that might be taken for it."""

    @wraps(view)
    def with_selection(request: FilteredRequest, **arguments: Any) -> HttpResponseBase:
        request.filters = SelectionForm(request.user, request.GET)
        if not request.filters.is_valid():
            return render(request, "audit/bad_filter.html", status=400)
        request.selection = request.filters.selection()
        request.filter_query = link(request.selection, "home").removeprefix("/")
        response = view(request, **arguments)
        if response.get("Content-Disposition", "").startswith("attachment"):
            _note_figures_of(request.selection, arguments)
        return response

    return with_selection


def _note_figures_of(selection: Selection, in_address: dict[str, Any]) -> None:
    site_id, physician_id = in_address.get("site_id"), in_address.get("physician_id")
    site = Site(pk=site_id) if site_id else selection.site
    physician = Physician(pk=physician_id) if physician_id else selection.physician
    access_log.note_figures_of(replace(selection, site=site, physician=physician).columns["pk"])


def choice(request: SignedInRequest, name: str, options: tuple[str, ...]) -> str:
    """One of the options, by default the first. The page's selector shows which it is."""
    chosen = request.GET.get(name, "")
    return chosen if chosen in options else options[0]


def model_in_use() -> dict[str, str]:
    return {"name": active_model().name, "kind": active_model().kind}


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
