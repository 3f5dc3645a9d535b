"""The mucosa seen by a physician or at a site, and the procedures behind each share."""

from dataclasses import replace
from typing import Any

import numpy as np
from django.http import Http404, HttpResponse
from django.shortcuts import get_object_or_404, render

from colonoq_web.accounts.roles import Right
from colonoq_web.analysis.mucosa.concept_sets import Concept
from colonoq_web.audit.figures import Row
from colonoq_web.audit.mucosa import MucosaSums, shares_of
from colonoq_web.audit.selection import Selection
from colonoq_web.audit.statistics.intervals import Estimate
from colonoq_web.dashboards.access import page
from colonoq_web.dashboards.filtering import FilteredRequest, filtered
from colonoq_web.dashboards.links import link, narrowed
from colonoq_web.dashboards.mucosa_pages.concepts import set_or_404
from colonoq_web.dashboards.mucosa_pages.legend import LegendRow, largest_shares
from colonoq_web.dashboards.paging import page_of_procedures
from colonoq_web.dashboards.tables import Cell, Column, Table
from colonoq_web.procedures.models import Physician


def sums_section(selection: Selection, physicians: list[Row]) -> tuple[dict[str, Any], list[Table]]:
    sums = MucosaSums(selection)
    overall, named = sums.of_all(), sums.concept_set

    lists = {
        each.id: link(selection, "concept-procedures", named.name, each.id) for each in named.shown
    }

    def behind(concept: Concept, physician_id: int | None) -> str:
        address = lists[concept.id]
        return narrowed(address, "physician", physician_id) if physician_id else address

    shares = sorted(overall.shares, key=lambda pair: -(pair[1].value or 0))
    own = selection.physician.pk if selection.physician else None
    rows = [
        LegendRow(concept, mean.value or 0, _interval(mean), behind(concept, own))
        for concept, mean in shares
    ]
    by_concept = Table(
        "mucosa",
        "Mucosa seen",
        [*map(Column, ("Concept", "Share", "Low", "High", "Procedures", "Concept set"))],
        [
            [*map(Cell, (concept.name, mean.value, mean.low, mean.high, mean.n, named.name))]
            for concept, mean in shares
        ],
    )
    physician_rows = []
    for physician in physicians:
        if (means := sums.of_physician(physician.id)).procedures:
            of = dict(means.shares)
            physician_rows.append(
                [
                    Cell(physician.name, link(selection, "physician", physician.id)),
                    Cell(means.procedures),
                    *(
                        Cell(of[each].value, behind(each, physician.id), f"{of[each].value:.0%}")
                        for each, _ in shares
                    ),
                ]
            )
    labels = ("Physician", "Procedures", *(concept.name for concept, _ in shares))
    by_physician = Table(
        "mucosa_by_physician", "Mucosa seen, by physician", [*map(Column, labels)], physician_rows
    )
    context = {
        "concept_set": named,
        "procedures": overall.procedures,
        "rows": rows,
        "largest": largest_shares(rows) if rows else "",
    }
    return context, [by_concept, by_physician]


def _interval(mean: Estimate) -> str:
    return "" if mean.low is None else f"{mean.low:.1%} to {mean.high:.1%}"


@page(Right.AUDIT)
@filtered
def procedures_behind(request: FilteredRequest, set_name: str, concept_id: int) -> HttpResponse:
    named, selection = set_or_404(set_name), request.selection
    concept = next((each for each in named.shown if each.id == concept_id), None)
    if concept is None:
        raise Http404("There is no such concept. It may have been merged or hidden.")
    if physician_id := request.GET.get("physician"):
        if not (physician_id.isascii() and physician_id.isdigit() and len(physician_id) < 19):
            raise Http404("There is no such physician.")
        physician = get_object_or_404(Physician.objects.visible_to(request.user), pk=physician_id)
        selection = replace(selection, physician=physician)
    procedures, [shares] = shares_of(selection, named, [concept])
    ranked = procedures["pk"][np.argsort(-shares, kind="stable")]
    shown = page_of_procedures(request, ranked)
    for procedure in shown:
        procedure.share = float(shares[np.searchsorted(procedures["pk"], procedure.pk)])
    context = {
        "concept": concept,
        "concept_set": named,
        "physician": selection.physician,
        "kept": {"physician": physician_id} if physician_id else {},
        "page": shown,
    }
    return render(request, "mucosa/procedures.html", context)
