"""The period, site and guideline filters at the top of a page, and links that keep them."""

from dataclasses import replace
from functools import lru_cache, wraps
from typing import Any
from urllib.parse import quote_plus, urlencode

from django.http import Http404, HttpRequest, HttpResponseBase
from django.shortcuts import get_object_or_404, render
from django.urls import get_script_prefix, reverse

from colonoq_web.accounts import access_log
from colonoq_web.accounts.models import Site
from colonoq_web.analysis.scoring.active_model import active_model
from colonoq_web.audit.selection import WITHOUT_TRAINEES, Selection, SelectionForm
from colonoq_web.dashboards.common.access import PageView, SignedInRequest
from colonoq_web.procedures.models import Physician

NOUNS = ("physician", "site")  # what a page's rows or points are, by ?by=
FILTERS = ("from", "to", "site", "profile", "trainees")

# A large unit's page has thousands of links, so their parts are cached.
_quoted = lru_cache(maxsize=1024)(quote_plus)


class FilteredRequest(SignedInRequest):
    filters: SelectionForm
    selection: Selection
    filter_query: str  # as a link ends, or empty


def filtered(view: PageView) -> PageView:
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


def filters_in(request: HttpRequest) -> str:
    """A page that has no filters of its own still hands on those that it was opened with."""
    if hasattr(request, "filter_query"):
        return str(request.filter_query)
    if hasattr(request, "filters"):
        return ""  # They could not be read.
    given = {name: request.GET[name] for name in FILTERS if request.GET.get(name)}
    return f"?{urlencode(given)}" if given else ""


def _note_figures_of(selection: Selection, in_address: dict[str, Any]) -> None:
    site_id, physician_id = in_address.get("site_id"), in_address.get("physician_id")
    site = Site(pk=site_id) if site_id else selection.site
    physician = Physician(pk=physician_id) if physician_id else selection.physician
    access_log.note_figures_of(replace(selection, site=site, physician=physician).columns["pk"])


def of_physician(request: FilteredRequest, physician_id: int) -> Selection:
    physician = get_object_or_404(Physician.objects.visible_to(request.user), pk=physician_id)
    return replace(request.selection, physician=physician)


def of_site(request: FilteredRequest, site_id: int) -> Selection:
    site = get_object_or_404(Site.objects.visible_to(request.user), pk=site_id)
    return replace(request.selection, site=site)


def with_physician_filter(request: FilteredRequest) -> Selection:
    """Lists of procedures also take ?physician=ID."""
    if not (given := request.GET.get("physician")):
        return request.selection
    if not (given.isdecimal() and len(given) < 19):
        raise Http404("There is no such physician.")
    return of_physician(request, int(given))


def choice(request: SignedInRequest, name: str, options: tuple[str, ...]) -> str:
    """One of the options, by default the first. The page's selector shows which it is."""
    chosen = request.GET.get(name, "")
    return chosen if chosen in options else options[0]


def model_in_use() -> dict[str, str]:
    """What parts/model_note.html shows."""
    return {"name": active_model().name, "kind": active_model().kind}


def link(selection: Selection, view: str, *args: Any, **changes: Any) -> str:
    """The address of a view, with the selection's filters. A change of None drops that filter."""
    query = {
        "from": selection.first_day,
        "to": selection.last_day,
        "site": selection.site and selection.site.name,
        "profile": None if selection.profile.is_default else selection.profile.name,
        "trainees": WITHOUT_TRAINEES if selection.without_trainees else None,
        **changes,
    }
    address = _path(get_script_prefix(), view, args)
    for name, value in query.items():
        if value is not None:
            address = narrowed(address, name, value)
    return address


def procedures_link(selection: Selection, **changes: Any) -> str:
    physician = selection.physician and selection.physician.pk
    return link(selection, "procedures", **{"physician": physician, **changes})


def narrowed(address: str, name: str, value: object) -> str:
    """The address, with one more filter."""
    return f"{address}{'&' if '?' in address else '?'}{name}={_quoted(str(value))}"


@lru_cache(maxsize=4096)
def _path(_prefix: str, view: str, args: tuple[Any, ...]) -> str:
    """The prefix is only part of the cache's key."""
    return reverse(view, args=args)
