"""The results of the blind reviews."""

from collections import Counter
from collections.abc import Sequence
from typing import Any

from django.core.paginator import Paginator
from django.http import Http404, HttpResponse
from django.shortcuts import get_object_or_404

from colonoq_web.accounts import access_log
from colonoq_web.accounts.roles import Right
from colonoq_web.audit.attention import counted
from colonoq_web.audit.checks.results import Comparison, OnsetAgreement, Results
from colonoq_web.audit.checks.standing import Standing
from colonoq_web.audit.models import Sample, WithdrawalMethod
from colonoq_web.audit.statistics.agreement import FEWEST_FOR_LIMITS, Agreement
from colonoq_web.dashboards.check_pages.wording import (
    Tile,
    estimate_cells,
    in_minutes,
    interval_text,
    minutes_cell,
    number_cell,
    signed,
    tile,
)
from colonoq_web.dashboards.common import charts
from colonoq_web.dashboards.common.access import SignedInRequest, page
from colonoq_web.dashboards.common.filters import FilteredRequest, filtered
from colonoq_web.dashboards.common.tables import (
    Cell,
    Table,
    render_with_tables,
    simple_table,
    wanted_format,
)
from colonoq_web.procedures.models import Procedure

# Below this, even full agreement leaves the share's interval reaching under 85%.
_FEW = 20
_PAGE_SIZE = 50
_MOST_CHARTED = 500
_CANNOT_TELL = "Cannot tell"
_STATES = {Standing.COUNTED: "Blind", Standing.NOT_BLIND: "Not blind", Standing.VOID: "Void"}


@page(Right.VIEW)
@filtered
def results(request: FilteredRequest) -> HttpResponse:
    sample = _chosen_sample(request)
    found = Results(request.selection, sample)
    machine, report, onsets = found.machine(), found.report(), found.onsets()
    shown = Paginator(found.answered[::-1], _PAGE_SIZE).get_page(request.GET.get("page"))
    listed = found.answered[::-1] if wanted_format(request) else list(shown)
    context: dict[str, Any] = {
        "sample": sample,
        "drawn": found.drawn,
        "counted": len(found.counted),
        "waiting": found.standings[Standing.WAITING],
        "answer": _answer(found, machine, report),
        "machine_tiles": _withdrawal_tiles(machine, "ColonoQ's"),
        "report_tiles": _withdrawal_tiles(report, "The report's"),
        "onset_answer": _onset_answer(found, onsets),
        "onset_tiles": _onset_tiles(onsets),
        "chart": _chart(found.timed[-_MOST_CHARTED:]),
        "most_charted": _MOST_CHARTED if len(found.timed) > _MOST_CHARTED else None,
        "account": _account(found),
        "page": shown,
    }
    access_log.note_figures_of(each.review.procedure_id for each in found.answered)
    tables = [_agreement_table(found, machine, report), _reviews_table(listed)]
    return render_with_tables(request, "checks/results.html", context, tables)


def _chosen_sample(request: SignedInRequest) -> Sample | None:
    if not (given := request.GET.get("sample")):
        return None
    if not (given.isdecimal() and len(given) < 19):
        raise Http404("There is no such sample.")
    return get_object_or_404(Sample.objects.visible_to(request.user), pk=int(given))


def _answer(found: Results, machine: Agreement, report: Agreement) -> str:
    def within(who: str, of: Agreement) -> str:
        close = round((of.close.value or 0) * of.close.n)
        return (
            f"{who} was within a minute of the reviewer's in {close:,} of "
            f"{counted(of.close.n, 'procedure')} ({interval_text(of.close, share=True)})."
        )

    said = [
        within("ColonoQ's withdrawal time", machine)
        if machine.close.n
        else "No withdrawal time of ColonoQ's can be compared with a reviewer's yet."
    ]
    if silent := sum(each.review.method == WithdrawalMethod.NONE for each in found.timed):
        said.append(f"It gave no answer for {counted(silent, 'procedure')} that a reviewer timed.")
    if report.close.n:
        said.append(within("The reported time", report))
    if 0 < max(machine.close.n, report.close.n) < _FEW:
        said.append("That is too few to rely on.")
    if uncounted := found.drawn - len(found.timed):
        said.append(
            f"Of the {found.drawn:,} drawn, {uncounted:,} {'has' if uncounted == 1 else 'have'} "
            "no blind reviewer's time, and could change this."
        )
    return " ".join(said)


def _withdrawal_tiles(of: Agreement, whose: str) -> list[Tile]:
    limits = Tile("Limits of agreement", "\N{EN DASH}", "", f"It takes {FEWEST_FOR_LIMITS}.", "")
    if of.limits:
        between = " to ".join(signed(each / 60) for each in of.limits)
        meaning = "95% of single differences should lie between these."
        limits = Tile(limits.label, between, "minutes", f"n = {of.mean.n:,}", meaning)
    meaning = f"{whose} time less the reviewer's. Above 0 is longer."
    return [
        tile("Within a minute", of.close, "", "Share of procedures in which the two agree."),
        tile("Mean difference", in_minutes(of.mean), "minutes", meaning),
        limits,
    ]


def _onset_answer(found: Results, onsets: OnsetAgreement) -> str:
    said = ["No procedure has both ColonoQ's polyp onsets and a reviewer's yet."]
    if onsets.procedures:
        hits = round((onsets.found.value or 0) * onsets.found.n)
        said = [
            f"In {counted(onsets.procedures, 'procedure')}, reviewers saw "
            f"{counted(onsets.found.n, 'polyp')}. ColonoQ found {hits:,} of them, and had "
            f"{counted(onsets.extra.n - hits, 'extra onset')}."
        ]
    looked_at = [each.review for each in found.counted if each.review.onsets is not None]
    if silent := [each for each in looked_at if each.automatic_onsets is None]:
        polyps = sum(len(each.onsets or ()) for each in silent)
        said.append(
            f"It gave no answer for {counted(len(silent), 'procedure')}, in which reviewers saw "
            f"{counted(polyps, 'polyp')}."
        )
    return " ".join(said)


def _onset_tiles(onsets: OnsetAgreement) -> list[Tile]:
    lag = "ColonoQ's first sight less the reviewer's, on average. Above 0 is later."
    return [
        tile("Found", onsets.found, "", "Share of the reviewers' polyps that ColonoQ has too."),
        tile("Extra", onsets.extra, "", "Share of ColonoQ's onsets that match no such polyp."),
        tile("Time difference", onsets.difference_s, "seconds", lag),
    ]


def _account(found: Results) -> list[tuple[str, int]]:
    """Every drawn procedure, and why it is missing from a figure."""
    reviews, timed = [each.review for each in found.counted], found.timed
    methods = Counter(each.review.method for each in timed)
    counts = {
        "Drawn": found.drawn,
        **{each.label: found.standings[each] for each in Standing},
        "The reviewer could not tell the withdrawal": len(reviews) - len(timed),
        "The reviewer could not tell the polyps": sum(each.onsets is None for each in reviews),
        "ColonoQ gave no withdrawal": methods[WithdrawalMethod.NONE],
        "ColonoQ's withdrawal is left out, as it may have learned from this one": sum(
            each.was_learned_from for each in timed
        ),
        "The report gave no time": sum(each.review.reported_s is None for each in timed),
        "The report is left out, as the recording's length is in doubt": sum(
            each.length_is_unsound and each.review.reported_s is not None for each in timed
        ),
    }
    return [(label, count) for label, count in counts.items() if count]


def _agreement_table(found: Results, machine: Agreement, report: Agreement) -> Table:
    compared = {
        "ColonoQ": machine,
        "ColonoQ, by learned timing": found.machine(WithdrawalMethod.TIMING),
        "ColonoQ, by the first cecum suggestion": found.machine(WithdrawalMethod.CECUM),
        "The report": report,
        "The report, where the reviewer saw no polyp": found.report(polyp_free=True),
    }
    rows = [
        [
            label,
            of.mean.n,
            *estimate_cells(in_minutes(of.mean)),
            *(number_cell(each and each / 60) for each in of.limits or (None, None)),
            *estimate_cells(of.close, share=True),
        ]
        for label, of in compared.items()
        if of.mean.n
    ]
    labels = (
        *("Against the reviewer", "n", "Mean difference (minutes)", "Mean, low", "Mean, high"),
        *("Lower limit", "Upper limit", "Within a minute", "Share, low", "Share, high"),
    )
    return simple_table("agreement", "Agreement on withdrawal times", labels, rows)


def _reviews_table(listed: Sequence[Comparison]) -> Table:
    procedures = Procedure.objects.in_bulk([each.review.procedure_id for each in listed])
    rows = []
    for each in listed:
        review = each.review
        if not (procedure := procedures.get(review.procedure_id)):
            continue
        rows.append(
            [
                Cell(procedure.reference, review.get_absolute_url()),
                procedure.performed_on,
                minutes_cell(review.withdrawal_s, _CANNOT_TELL),
                minutes_cell(review.automatic_s),
                review.get_method_display(),
                minutes_cell(review.reported_s),
                _CANNOT_TELL if review.onsets is None else len(review.onsets),
                "No answer" if review.automatic_onsets is None else len(review.automatic_onsets),
                None if each.pairs is None else len(each.pairs),
                review.answered_by,
                _STATES[each.standing],
            ]
        )
    labels = (
        *("Reference", "Date", "Reviewer's minutes", "ColonoQ's minutes", "ColonoQ's method"),
        *("Reported minutes", "Reviewer's polyps", "ColonoQ's onsets", "In both", "Reviewer"),
        "State",
    )
    return simple_table("reviews", "Reviewed procedures", labels, rows)


def _chart(timed: list[Comparison]) -> charts.Json | None:
    series = {
        "ColonoQ": [(each.review, each.machine_difference_s) for each in timed],
        "The report": [(each.review, each.report_difference_s) for each in timed],
    }
    traces = []
    for number, (name, pairs) in enumerate(series.items(), 1):
        if points := [(review, s) for review, s in pairs if s is not None]:
            traces.append(
                {
                    "type": "scatter",
                    "mode": "markers",
                    "name": name,
                    "x": [(review.withdrawal_s or 0) / 60 for review, _ in points],
                    "y": [seconds / 60 for _, seconds in points],
                    "customdata": [review.get_absolute_url() for review, _ in points],
                    "hovertemplate": "%{y:+.1f} minutes, of %{x:.1f}",
                    "marker": {**charts.marker_of(number), "size": 9, "opacity": 0.8},
                }
            )
    band = {"type": "rect", "xref": "paper", "x0": 0, "x1": 1, "y0": -1, "y1": 1, "layer": "below"}
    band |= {"fillcolor": charts.translucent(charts.GREY, 0.12), "line": {"width": 0}}
    layout = {
        "xaxis": charts.axis("The reviewer's withdrawal (minutes)"),
        "yaxis": charts.axis("Difference (minutes)", zeroline=True, zerolinecolor=charts.GREY),
    }
    return charts.figure(traces, shapes=[band], showlegend=True, **layout) if traces else None
