"""The list of procedures, which every point and row of the audit pages leads to."""

from dataclasses import dataclass, field
from typing import Any

import numpy as np
from django.db.models import Q
from django.http import Http404, HttpResponse
from django.shortcuts import render

from colonoq_web.accounts.models import Site
from colonoq_web.accounts.roles import Right
from colonoq_web.audit.comparison import in_fifth
from colonoq_web.audit.gaps import gaps
from colonoq_web.audit.indicators import Indicator
from colonoq_web.audit.mirror.columns import Columns, Numbers
from colonoq_web.audit.selection import Selection, counted_in
from colonoq_web.audit.tallies import distinct
from colonoq_web.audit.verdicts import Figure
from colonoq_web.dashboards.common.access import Ids, page, page_of_procedures
from colonoq_web.dashboards.common.filters import (
    FilteredRequest,
    filtered,
    model_in_use,
    with_physician_filter,
)
from colonoq_web.dashboards.common.tables import wanted_format
from colonoq_web.dashboards.procedure_pages import behind
from colonoq_web.dashboards.procedure_pages.behind import Share
from colonoq_web.dashboards.procedure_pages.export import exported
from colonoq_web.dashboards.trainee_pages import of_trainee
from colonoq_web.procedures.models import Physician, Status

_OF_AN_INDICATOR = ("counted_in", "unknown_in", "left_out_of")
_SORTS = {
    "reference": ("Reference", "reference"),
    "date": ("Date", "performed_on"),
    "site": ("Site", "site"),
    "physician": ("Physician", "physician"),
    "polyps": ("Polyps", "polyps"),
    "q_offline": ("Q_offline (Q-minutes)", "score__q_offline"),
    "withdrawal": ("Withdrawal", "score__withdrawal_s"),
    "status": ("Status", "status"),
}


@page(Right.VIEW)
@filtered
def procedures(request: FilteredRequest) -> HttpResponse:
    selection = with_physician_filter(request)
    chosen = _chosen(request, selection)
    sort = request.GET.get("sort") or "-date"
    ids = _ids_in_order(selection, chosen, sort, request.GET.get("reference", "").strip())
    if file_format := wanted_format(request):
        return exported(selection, ids, file_format)
    shown = page_of_procedures(request, ids)
    parts = [behind.parts_in(selection, each, [*shown]) for each in chosen.indicators]
    labels = {key: label for key, (label, _) in _SORTS.items()}
    if chosen.indicators:
        labels = {key: labels[key] for key in ("reference", "date", "site", "physician", "polyps")}
        labels["part"] = f"Part in {chosen.indicators[0].label}"
    context = {
        "page": shown,
        "rows": [(each, [of.get(each.pk) for of in parts]) for each in shown],
        "whose": selection.physician,
        "chosen": chosen,
        "shares": [
            {
                "label": each.label,
                "count": int(each.among.sum()),
                "url": _narrowed_to(request, each.parameters),
                "current": each is chosen.share,
            }
            for each in chosen.shares
        ],
        "fix": _fix(request),
        "statuses": Status.choices,
        "model": model_in_use(),
        "headings": [
            {
                "label": label,
                "next": f"-{key}" if sort == key else key,
                "sorted": {key: "ascending", f"-{key}": "descending"}.get(sort),
            }
            for key, label in labels.items()
        ],
    }
    return render(request, "procedures/list.html", context)


@dataclass
class _Chosen:
    """The procedures that the address asks for, and the figures that they are behind."""

    procedures: Columns
    words: list[str] = field(default_factory=list)
    indicators: list[Indicator] = field(default_factory=list)
    figures: list[Figure] = field(default_factory=list)
    shares: list[Share] = field(default_factory=list)
    share: Share | None = None


def _chosen(request: FilteredRequest, selection: Selection) -> _Chosen:
    query = request.GET
    of_a_figure = any(map(query.get, ("fifth", "gap", *_OF_AN_INDICATOR)))
    chosen = _Chosen(selection.columns if of_a_figure else selection.listed)
    judged_by: Selection | None = selection
    if query.get("trainee"):
        chosen.procedures, words = of_trainee(request, chosen.procedures)
        chosen.words.append(words)
        judged_by = None
    keys = query.get("counted_in", "").split(",")[:5] if query.get("counted_in") else []
    if fifth := query.get("fifth"):
        chosen.procedures = in_fifth(selection, _one_of({str(n): n for n in range(1, 6)}, fifth))
        chosen.words.append(f"Fifth {fifth} of 5 by Q_offline")
        keys = keys or ["ppc", "q_offline"]
    if len(keys) > 1:  # No guideline speaks of the procedures that two figures share.
        chosen.indicators = [_one_of(selection.indicators, key) for key in keys]
        chosen.procedures = counted_in(chosen.procedures, *chosen.indicators)
        chosen.figures = [behind.figure_over(e, chosen.procedures, None) for e in chosen.indicators]
        chosen.words.append("Counted in both" if len(keys) == 2 else "Counted in each")
    elif name := next(filter(query.get, _OF_AN_INDICATOR), None):
        indicator = _one_of(selection.indicators, query[name])
        asked = {name: indicator.key}
        if outcome := query.get("outcome"):
            asked["outcome"] = outcome
        chosen.indicators = [indicator]
        chosen.figures = [behind.figure_over(indicator, chosen.procedures, judged_by)]
        chosen.shares = behind.shares_of(indicator, chosen.procedures)
        chosen.share = next((each for each in chosen.shares if each.parameters == asked), None)
        if chosen.share is None:
            raise Http404("There is no such filter.")
        chosen.procedures = chosen.procedures.where(chosen.share.among)
        chosen.words.append(chosen.share.label)
    if key := query.get("gap"):
        gap = _one_of(gaps(selection), key)
        chosen.procedures = chosen.procedures.where(gap.condition)
        chosen.words.append(gap.label)
    if status := query.get("status"):
        chosen.procedures = chosen.procedures.where(Q(status=status))
    return chosen


def _narrowed_to(request: FilteredRequest, parameters: dict[str, str]) -> str:
    query = request.GET.copy()
    for name in (*_OF_AN_INDICATOR, "outcome", "page"):
        query.pop(name, None)
    query.update(parameters)
    return f"?{query.urlencode()}"


def _fix(request: FilteredRequest) -> tuple[str, bool] | None:
    """What to do with each procedure in a list of gaps, and whether that is done in its form."""
    if key := request.GET.get("gap"):
        gap = gaps(request.selection)[key]
        return gap.fix, gap.in_the_form
    return ("Complete", True) if request.GET.get("unknown_in") else None


def _ids_in_order(selection: Selection, asked: _Chosen, sort: str, search: str) -> Ids:
    """Unknown values come last either way, and among equals the last entered comes first."""
    chosen, key, descending = asked.procedures, sort.removeprefix("-"), sort.startswith("-")
    name = key if key == "part" and asked.indicators else _one_of(_SORTS, key)[1]
    # References are not mirrored, and text is searched and sorted by the database's rules.
    found = selection.procedures().values_list("pk", flat=True)
    if search:
        found = found.filter(reference__icontains=search)
    if name == "reference":
        if len(chosen) == len(selection.listed):
            return found.order_by(sort, "-pk")  # Then only a page of them need be fetched.
        ids = np.fromiter(found.order_by(sort, "-pk"), int)
        return ids[np.isin(ids, chosen["pk"].astype(int))].astype(float)
    if search:
        chosen = chosen.where(np.isin(chosen["pk"].astype(int), np.fromiter(found, int)))
    values = asked.indicators[0].measure(chosen) if name == "part" else _sortable(chosen, name)
    return chosen["pk"][np.lexsort((-chosen["pk"], -values if descending else values))]


def _sortable(procedures: Columns, name: str) -> Numbers:
    if name == "status":
        return procedures.labels(name)[1].astype(float)
    if name in ("site", "physician"):
        named = (Site if name == "site" else Physician).objects.values_list("pk", flat=True)
        ranks = {pk: rank for rank, pk in enumerate(named)}
        ids, places = distinct(procedures[name])
        return np.array([ranks.get(pk) for pk in ids], float)[places]
    return procedures[name]


def _one_of(options: Any, key: str) -> Any:
    if key not in options:
        raise Http404("There is no such filter.")
    return options[key]
