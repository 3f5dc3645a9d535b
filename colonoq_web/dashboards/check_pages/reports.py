"""The reported withdrawals that disagree with the video, and each physician's mean difference."""

from collections.abc import Iterator
from typing import Any

import numpy as np
from django.core.paginator import Page, Paginator
from django.http import HttpResponse

from colonoq_web.accounts import access_log
from colonoq_web.accounts.roles import Right
from colonoq_web.audit.attention import counted
from colonoq_web.audit.checks.reports import (
    ROUNDING_MIN,
    Disagreement,
    MeanDifferences,
    ReportCheck,
)
from colonoq_web.audit.selection import Selection
from colonoq_web.dashboards.check_pages.wording import (
    estimate_cells,
    minutes_cell,
    number_cell,
    tile,
)
from colonoq_web.dashboards.common.access import page
from colonoq_web.dashboards.common.filters import (
    FilteredRequest,
    choice,
    filtered,
    link,
    with_physician_filter,
)
from colonoq_web.dashboards.common.tables import (
    Cell,
    Table,
    render_with_tables,
    simple_table,
    wanted_format,
)
from colonoq_web.procedures.models import Physician, Procedure

_PAGE_SIZE = 50
_READ_AT_ONCE = 2000
_MOST_NAMED = 5
_KINDS = {
    "": (None, "Any"),
    "longer": (Disagreement.LONGER, "Report is longer"),
    "shorter": (Disagreement.SHORTER, "Report is shorter"),
    "does_not_fit": (Disagreement.DOES_NOT_FIT, "Report does not fit"),
}
_LABELS = dict(_KINDS.values())
_VERDICTS = {
    None: "Too few to judge",
    Disagreement.NONE: "No clear difference",
    Disagreement.LONGER: "Reports run longer",
    Disagreement.SHORTER: "Reports run shorter",
}

_ByPhysician = list[tuple[Physician, MeanDifferences, int]]


@page(Right.AUDIT)
@filtered
def reports(request: FilteredRequest) -> HttpResponse:
    selection = with_physician_filter(request)
    check, kind = ReportCheck(selection), choice(request, "kind", tuple(_KINDS))
    places = check.listed(_KINDS[kind][0])
    shown: Page[Any] = Paginator(places, _PAGE_SIZE).get_page(request.GET.get("page"))
    exporting = wanted_format(request) and request.GET.get("table") == "disagreements"
    means = check.by_physician()
    physicians = [(each, *means[each.pk]) for each in Physician.objects.filter(pk__in=means)]
    overall, compared = check.overall(), int(check.compared.sum())
    longer = "The report less the video. Above 0, the report is longer."
    fair = "The same where there was no polyp, so that no report can have left one out."
    context = {
        "physician": selection.physician,
        "everyone_url": link(request.selection, "report-check"),
        "kinds": [(key, label, key == kind) for key, (_, label) in _KINDS.items()],
        "checked": len(check.procedures),
        "answer": _answer(check, physicians),
        "tiles": [
            tile("Mean difference", overall.of_every, "minutes", longer),
            tile("Without polyps", overall.of_polyp_free, "minutes", fair),
        ],
        "only_fitted": len(check.procedures) - compared,
        "unsound": check.with_both - len(check.procedures),
        "page": shown,
    }
    access_log.note_figures_of(check.procedures["pk"])
    tables = [
        _physicians_table(selection, physicians),
        _disagreements_table(selection, check, places if exporting else np.array([*shown], int)),
    ]
    return render_with_tables(request, "checks/reports.html", context, tables)


def _answer(check: ReportCheck, physicians: _ByPhysician) -> str:
    compared, listed = int(check.compared.sum()), check.kinds > 0
    said = ["No video gives a withdrawal of its own to compare a report with."]
    if compared:
        said = [
            f"Report and video disagree in {int((listed & check.compared).sum()):,} of the "
            f"{counted(compared, 'procedure')} that can be compared."
        ]
    if others := int((listed & ~check.compared).sum()):
        said.append(
            f"In {counted(others, 'further procedure' if compared else 'procedure')}, the "
            "reported time does not fit in the recording."
        )
    for kind, word in ((Disagreement.LONGER, "longer"), (Disagreement.SHORTER, "shorter")):
        if names := [each.name for each, means, _ in physicians if means.verdict == kind]:
            who = counted(len(names), "physician") if names[_MOST_NAMED:] else ", ".join(names)
            said.append(f"Reports run over a minute {word} than the video on average for {who}.")
    return " ".join(said)


def _physicians_table(selection: Selection, physicians: _ByPhysician) -> Table:
    rows = [
        [
            Cell(physician.name, link(selection, "report-check", physician=physician.pk)),
            _finding(means),
            listed,
            means.every.n,
            *estimate_cells(means.of_every),
            means.polyp_free.n,
            *estimate_cells(means.of_polyp_free),
        ]
        for physician, means, listed in sorted(physicians, key=lambda row: not row[1].verdict)
    ]
    labels = (
        *("Physician", "Finding", "Procedures that disagree"),
        *("n", "Mean difference (minutes)", "95% low", "95% high"),
        *("Without polyps, n", "Without polyps, mean", "Without polyps, low"),
        "Without polyps, high",
    )
    return simple_table("physicians", "Mean difference by physician", labels, rows)


def _finding(means: MeanDifferences) -> str:
    if means.verdict == Disagreement.NONE and (means.of_every.high or 0) < -ROUNDING_MIN:
        return "Polyps may explain it" if means.every.n > means.polyp_free.n else _VERDICTS[None]
    return _VERDICTS[means.verdict]


def _disagreements_table(selection: Selection, check: ReportCheck, places: np.ndarray) -> Table:
    labels = (
        *("Reference", "Date", "Site", "Physician", "Finding", "Reported minutes"),
        *("Video's minutes", "Difference", "Video's time is", "Polyps", "Minutes inside the body"),
    )
    rows = _rows(selection, check, places)
    return simple_table("disagreements", "Procedures that disagree", labels, rows)


def _rows(selection: Selection, check: ReportCheck, places: np.ndarray) -> Iterator[list[Any]]:
    visible = Procedure.objects.visible_to(selection.user).select_related("site", "physician")
    for start in range(0, len(places), _READ_AT_ONCE):
        some = places[start : start + _READ_AT_ONCE]
        ids = check.procedures["pk"][some].astype(int).tolist()
        found = visible.in_bulk(ids)
        for place, pk in zip(some, ids, strict=True):
            if procedure := found.get(pk):
                yield _row(procedure, check, place)


def _row(procedure: Procedure, check: ReportCheck, place: int) -> list[Any]:
    reported, compared = float(check.reported_min[place]), check.compared[place]
    source = "Estimated" if check.is_estimated[place] else "Confirmed"
    return [
        Cell(procedure.reference, procedure.get_absolute_url()),
        procedure.performed_on,
        procedure.site.name,
        procedure.physician.name,
        _LABELS[Disagreement(check.kinds[place])],
        Cell(reported, shown=f"{reported:g}"),
        minutes_cell(60 * check.video_min[place]),
        number_cell(float(check.difference_min[place]) if compared else None),
        source if compared else None,
        procedure.polyps,
        minutes_cell(60 * check.inside_min[place]),
    ]
