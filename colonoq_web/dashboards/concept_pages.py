"""The mucosa's concepts: their sets, the buttons that change them, and the shares seen of each.

The shares are shown on the pages of a physician, a site and a procedure.
"""

from collections.abc import Callable, Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np
from django.contrib import messages
from django.core.exceptions import ValidationError
from django.http import Http404, HttpResponse, HttpResponseBase
from django.shortcuts import redirect, render
from django.urls import reverse

from colonoq_web.accounts.roles import Right
from colonoq_web.analysis.jobs import queue
from colonoq_web.analysis.models import ConceptActivation, JobKind
from colonoq_web.analysis.mucosa import concept_sets as sets
from colonoq_web.analysis.mucosa import discovery
from colonoq_web.analysis.mucosa.concept_sets import Concept
from colonoq_web.audit.figures import Row
from colonoq_web.audit.mucosa import MucosaSums, shares_of
from colonoq_web.audit.selection import Selection
from colonoq_web.audit.statistics.intervals import Estimate
from colonoq_web.dashboards.common.access import SignedInRequest, attempt, page, page_of_procedures
from colonoq_web.dashboards.common.filters import (
    FilteredRequest,
    filtered,
    link,
    narrowed,
    with_physician_filter,
)
from colonoq_web.dashboards.common.tables import Cell, Table, simple_table
from colonoq_web.environment import frames_per_withdrawal

_NAMED_IN_A_SENTENCE = 3


@page(Right.MANAGE)
def concept_sets(request: SignedInRequest) -> HttpResponse:
    discovering = queue.task_of(JobKind.DISCOVER_CONCEPTS)
    activating = queue.task_of(JobKind.ACTIVATE_CONCEPTS)
    context = {
        "active": sets.active_set(),
        "sets": sets.every_set(),
        "previous": sets.previous_name(),
        "history": ConceptActivation.objects.select_related("made_by")[:10],
        "may_activate": discovery.may_activate(request.user),
        "frames": discovery.segmented_frames(request.user).count(),
        "turned_on": bool(frames_per_withdrawal()),
        "counts": discovery.CONCEPT_COUNTS,
        "usual_count": discovery.USUAL_COUNT,
        "discovery": discovering,
        "activation": activating,
        "busy": any(task and task.under_way for task in (discovering, activating)),
    }
    return render(request, "mucosa/sets.html", context)


@page(Right.MANAGE)
def concept_set(request: SignedInRequest, set_name: str) -> HttpResponse:
    named = _set_or_404(set_name)
    context = {
        "set": named,
        "is_active": named.name == sets.activated_names()[0],
        "may_activate": discovery.may_activate(request.user),
        "concepts": discovery.illustrate(request.user, named) if named.is_readable else [],
        "longest_name": sets.LONGEST_NAME,
    }
    return render(request, "mucosa/set.html", context)


@page(Right.MANAGE, "POST")
def discover(request: SignedInRequest) -> HttpResponseBase:
    return attempt(
        request,
        lambda: discovery.request_discovery(user=request.user, count=_number(request, "count")),
        done="The discovery has been queued. No share changes until the new set is activated.",
        then="concepts",
    )


@page(Right.MANAGE, "POST")
def activate(request: SignedInRequest, set_name: str) -> HttpResponseBase:
    named = _set_or_404(set_name)
    return attempt(
        request,
        lambda: discovery.request_activation(user=request.user, named=named),
        done="The activation has been queued. Every page switches over when it is complete.",
        then="concepts",
    )


@page(Right.MANAGE, "POST")
def edit(request: SignedInRequest, set_name: str, concept_id: int) -> HttpResponseBase:
    which: dict[str, Any] = {
        "user": request.user,
        "named": _set_or_404(set_name),
        "concept_id": concept_id,
    }
    changes: dict[str, Callable[[], None]] = {
        "rename": lambda: sets.rename(**which, name=request.POST.get("name", "")),
        "merge": lambda: sets.merge(**which, into_id=_number(request, "into")),
        "split": lambda: sets.split(**which),
        "hide": lambda: sets.set_hidden(**which, hidden=True),
        "show": lambda: sets.set_hidden(**which, hidden=False),
    }
    address = reverse("concept-set", args=[set_name])
    try:
        changes.get(request.POST.get("change", ""), changes["rename"])()
    except ValidationError as error:
        messages.error(request, " ".join(error.messages))
        return redirect(address)
    # Back to the same place in a long page, where the change shows for itself.
    now = next(each for each in _set_or_404(set_name).concepts if concept_id - 1 in each.clusters)
    return redirect(f"{address}#concept-{now.id}")


def _set_or_404(name: str) -> sets.NamedSet:
    if (named := sets.set_named(name)) is None:
        raise Http404("There is no such concept set.")
    return named


def _number(request: SignedInRequest, field: str) -> int:
    """0, which is neither a count of concepts nor the id of one, if it is no number."""
    try:
        return int(request.POST.get(field, ""))
    except ValueError:
        return 0


@dataclass(frozen=True)
class LegendRow:
    """A concept's share, as a row of a legend with bars."""

    concept: Concept
    share: float
    interval: str = ""
    url: str = ""

    @property
    def text(self) -> str:
        return "<1%" if 0 < self.share < 0.005 else f"{self.share:.0%}"


def largest_shares(rows: Sequence[LegendRow]) -> str:
    """Give at least one row, largest first."""
    *others, last = (f"“{row.concept.name}” ({row.text})" for row in rows[:_NAMED_IN_A_SENTENCE])
    return f"{', '.join(others)} and {last}" if others else last


def sums_section(selection: Selection, physicians: list[Row]) -> tuple[dict[str, Any], list[Table]]:
    """What mucosa/parts/sums.html shows of a physician or a site, and its two tables."""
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
    by_concept = simple_table(
        "mucosa",
        "Mucosa seen",
        ("Concept", "Share", "Low", "High", "Procedures", "Concept set"),
        [
            (concept.name, mean.value, mean.low, mean.high, mean.n, named.name)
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
    by_physician = simple_table(
        "mucosa_by_physician", "Mucosa seen, by physician", labels, physician_rows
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
    named = _set_or_404(set_name)
    concept = next((each for each in named.shown if each.id == concept_id), None)
    if concept is None:
        raise Http404("There is no such concept. It may have been merged or hidden.")
    selection = with_physician_filter(request)
    procedures, [shares] = shares_of(selection, named, [concept])
    ranked = procedures["pk"][np.argsort(-shares, kind="stable")]
    shown = page_of_procedures(request, ranked)
    for procedure in shown:
        procedure.share = float(shares[np.searchsorted(procedures["pk"], procedure.pk)])
    context = {
        "concept": concept,
        "concept_set": named,
        "physician": selection.physician,
        "page": shown,
    }
    return render(request, "mucosa/procedures.html", context)
