"""The list of procedures, which every point and row of the audit pages leads to."""

from collections.abc import Iterator
from typing import Any

import numpy as np
from django.db.models import Q
from django.http import Http404, HttpResponse
from django.shortcuts import render
from django.utils import timezone

from colonoq_web.accounts import access_log
from colonoq_web.accounts.models import Site
from colonoq_web.accounts.roles import Right
from colonoq_web.audit.comparison import in_fifth
from colonoq_web.audit.gaps import gaps
from colonoq_web.audit.mirror.columns import Columns, Numbers
from colonoq_web.audit.selection import Selection, counted_in
from colonoq_web.audit.tallies import distinct
from colonoq_web.audit.withdrawal_parts import PARTS
from colonoq_web.dashboards.common.access import Ids, page, page_of_procedures
from colonoq_web.dashboards.common.filters import (
    FilteredRequest,
    filtered,
    model_in_use,
    with_physician_filter,
)
from colonoq_web.dashboards.common.tables import spreadsheet, wanted_format
from colonoq_web.procedures.models import Physician, Procedure, Status
from colonoq_web.procedures.models.procedure import SEGMENTS, TIMES

_BEHIND_A_FIGURE = ("counted_in", "unknown_in", "fifth", "gap")
_KEPT_IN_THE_FILTER_FORM = ("physician", *_BEHIND_A_FIGURE, "sort")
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
# They include the columns of an import, so that an export can be edited and imported again.
_EXPORTED_FIELDS = [
    "reference",
    "site__name",
    "physician__name",
    "performed_on",
    "polyps",
    "adenomas",
    "serrated_lesions",
    "age",
    "sex",
    "indication",
    "cecum_reached",
    "bbps",
    "withdrawal_min",
    "status",
    "score__q_offline",
    "score__inspection_q_offline",
    "score__mean_q",
    "score__withdrawal_s",
    "score__withdrawal_source",
    "score__comparable",
    "score__model",
    "score__model_kind",
    *SEGMENTS,
    "room",
    *TIMES,
    "trainee",
    "score__rule",
    *(f"score__{part}" for part in PARTS),
]
_TIME_COLUMNS = [_EXPORTED_FIELDS.index(name) for name in TIMES]
_EXPORTED_AT_ONCE = 2000


@page(Right.VIEW)
@filtered
def procedures(request: FilteredRequest) -> HttpResponse:
    selection = with_physician_filter(request)
    chosen, words = _chosen(request, selection)
    sort = request.GET.get("sort") or "-date"
    ids = _ids_in_order(selection, chosen, sort, request.GET.get("reference", "").strip())
    if file_format := wanted_format(request):
        header = [name.removeprefix("score__").removesuffix("__name") for name in _EXPORTED_FIELDS]
        return spreadsheet("procedures", file_format, header, _exported_rows(selection, ids))
    context = {
        "page": page_of_procedures(request, ids),
        "words": [*([selection.physician.name] if selection.physician else []), *words],
        "kept": {
            name: request.GET[name] for name in _KEPT_IN_THE_FILTER_FORM if request.GET.get(name)
        },
        "fix": _fix(request),
        "statuses": Status.choices,
        "model": model_in_use(),
        "headings": [
            {
                "label": label,
                "next": f"-{key}" if sort == key else key,
                "sorted": {key: "ascending", f"-{key}": "descending"}.get(sort),
            }
            for key, (label, _) in _SORTS.items()
        ],
    }
    return render(request, "procedures/list.html", context)


def _chosen(request: FilteredRequest, selection: Selection) -> tuple[Columns, list[str]]:
    """The procedures that the address asks for, and its filters in words."""
    query, words = request.GET, []
    procedures = selection.columns if any(map(query.get, _BEHIND_A_FIGURE)) else selection.listed
    if fifth := query.get("fifth"):
        procedures = in_fifth(selection, _one_of({str(n): n for n in range(1, 6)}, fifth))
        words.append(f"Fifth {fifth} of 5 by Q_offline")
    if keys := query.get("counted_in"):
        indicators = [_one_of(selection.indicators, key) for key in keys.split(",")[:5]]
        procedures = counted_in(procedures, *indicators)
        words.append("Counted in " + " and ".join(each.label for each in indicators))
    if key := query.get("unknown_in"):
        indicator = _one_of(selection.indicators, key)
        procedures = procedures.where(indicator.of(procedures).unknown)
        words.append(f"Eligible for {indicator.label}, with no known outcome")
    if key := query.get("gap"):
        gap = _one_of(gaps(selection), key)
        procedures = procedures.where(gap.condition)
        words.append(gap.label)
    if status := query.get("status"):
        procedures = procedures.where(Q(status=status))
    return procedures, words


def _fix(request: FilteredRequest) -> tuple[str, bool] | None:
    """What to do with each procedure in a list of gaps, and whether that is done in its form."""
    if key := request.GET.get("gap"):
        gap = gaps(request.selection)[key]
        return gap.fix, gap.in_the_form
    return ("Complete", True) if request.GET.get("unknown_in") else None


def _ids_in_order(selection: Selection, chosen: Columns, sort: str, search: str) -> Ids:
    """Unknown values come last either way, and among equals the last entered comes first."""
    name, descending = _one_of(_SORTS, sort.removeprefix("-"))[1], sort.startswith("-")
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
    values = _sortable(chosen, name)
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


def _exported_rows(selection: Selection, in_order: Ids) -> Iterator[list[Any]]:
    ids, exported = np.fromiter(in_order, int), list[int]()
    for start in range(0, len(ids), _EXPORTED_AT_ONCE):
        some = ids[start : start + _EXPORTED_AT_ONCE].tolist()
        visible = Procedure.objects.visible_to(selection.user).filter(pk__in=some)
        rows = {pk: row for pk, *row in visible.values_list("pk", *_EXPORTED_FIELDS)}
        yield from (_with_local_times(rows[pk]) for pk in some if pk in rows)
        exported += rows
    access_log.note_procedures(exported)


def _with_local_times(row: list[Any]) -> list[Any]:
    for index in _TIME_COLUMNS:
        if row[index]:
            row[index] = timezone.localtime(row[index]).isoformat(timespec="seconds")
    return row
