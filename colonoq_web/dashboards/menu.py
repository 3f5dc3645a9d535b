"""The menu: a few tasks, of which only the current one shows its pages. Links keep the filters."""

from dataclasses import dataclass
from typing import Any

from django.urls import reverse

from colonoq_web.accounts.roles import Right
from colonoq_web.dashboards.common.access import SignedInRequest
from colonoq_web.dashboards.common.filters import filters_in


@dataclass(frozen=True)
class Page:
    route: str
    label: str
    right: Right
    below: tuple[str, ...] = ()  # how the addresses of its other pages begin
    has_own_filters: bool = False  # whose names mean something else there


_VIEW, _AUDIT, _COMPARE = Right.VIEW, Right.AUDIT, Right.COMPARE
_RECORD, _MANAGE, _ADMINISTER = Right.RECORD, Right.MANAGE, Right.ADMINISTER

TASKS = {
    "Results": (
        Page("home", "Overview", _AUDIT, ("/physicians/",)),
        Page("indicators", "Scorecard", _COMPARE, ("/physicians/", "/sites/")),
        Page("trends", "Trends", _COMPARE),
        Page("funnels", "Funnel plots", _COMPARE),
        Page("trainees", "Trainees", _COMPARE),
    ),
    "Sign-off": (Page("audits", "Audits", _COMPARE), Page("follow-ups", "Follow-ups", _COMPARE)),
    "Procedures": (
        Page("procedures", "All procedures", _VIEW),
        Page("disputes", "My disputes", Right.DISPUTE),
        Page("new-procedure", "Add a procedure", _RECORD),
        Page("import", "Import", _MANAGE, ("/marks/",)),
        Page("sources", "Sources", _MANAGE, ("/deliveries/",)),
        Page("rules", "Rules", _MANAGE),
    ),
    "Waiting": (
        Page("waiting", "Everything", _RECORD),
        Page("videos", "Videos", _RECORD),
        Page("room-day", "Rooms", _RECORD, has_own_filters=True),
        Page("disputes", "Disputes", _MANAGE),
        Page("waiting-corrections", "Corrections", _MANAGE),
        Page("waiting-jars", "Jars", _MANAGE),
        Page("waiting-diagnoses", "Diagnoses", _MANAGE),
        Page("withdrawals", "Withdrawals", _RECORD),
    ),
    "Checks": (
        Page("data-quality", "Data quality", _VIEW),
        Page("checks", "Against reviewers", _VIEW),
        Page("report-check", "Report against video", _AUDIT),
        Page("blind-review", "Blind review", _RECORD),
        Page("samples", "Samples", _MANAGE),
    ),
    "Models": (Page("models", "Models of Q", _MANAGE), Page("concepts", "Concepts", _MANAGE)),
    "Admin": (
        Page("users", "Users", _ADMINISTER),
        Page("sites", "Sites", _ADMINISTER),
        Page("physicians", "Physicians", _ADMINISTER),
        Page("profiles", "Guidelines", _ADMINISTER),
        Page("measures", "Local measures", _ADMINISTER),
        Page("tokens", "API tokens", _ADMINISTER),
        Page("mail", "Mail", _ADMINISTER),
        Page("jobs", "Jobs", _ADMINISTER),
        Page("access-log", "Access log", _ADMINISTER, has_own_filters=True),
    ),
}


def menu_for(request: SignedInRequest) -> list[dict[str, Any]]:
    """What parts/menu.html shows."""
    rights, here = request.user.rights, _page_at(request.path, request.user.rights)
    query = "" if here and here.has_own_filters else filters_in(request)

    def entry(page: Page) -> dict[str, Any]:
        url = reverse(page.route) + ("" if page.has_own_filters else query)
        return {"label": page.label, "url": url, "current": page == here}

    tasks = []
    for label, pages in TASKS.items():
        if allowed := [page for page in pages if page.right in rights]:
            own_only = label == "Results" and _COMPARE not in rights
            tasks.append(
                {
                    "label": "My results" if own_only else label,
                    "url": entry(allowed[0])["url"],
                    "current": here in pages,
                    "pages": [*map(entry, allowed)] if here in pages and allowed[1:] else [],
                    "counts": label == "Waiting",
                }
            )
    return tasks


def _page_at(path: str, rights: frozenset[Right]) -> Page | None:
    """The one whose address shares the most with this."""
    root = reverse("home")
    if path == root:
        return TASKS["Results"][0]
    starts = {
        start: page
        for pages in TASKS.values()
        for page in pages
        for start in (reverse(page.route), *(root + each[1:] for each in page.below))
        if page.right in rights and start != root and path.startswith(start)
    }
    return starts[max(starts, key=len)] if starts else None
