"""The scorecard: a row for each physician or site, and a choice of indicators as its columns."""

from collections.abc import Collection, Mapping, Sequence
from dataclasses import replace

from django.http import HttpResponse

from colonoq_web.accounts.roles import Right
from colonoq_web.audit.attention import (
    Assessment,
    State,
    assess,
    counted,
    flagging,
    flags_in,
    summary_of,
)
from colonoq_web.audit.figures import Row, figures_of
from colonoq_web.audit.funnels import funnels_of
from colonoq_web.audit.periods import Change, Period, during
from colonoq_web.audit.selection import Selection
from colonoq_web.audit.verdicts import in_display_order
from colonoq_web.dashboards.audit_pages import sentences
from colonoq_web.dashboards.audit_pages.assessments import assess_sites
from colonoq_web.dashboards.audit_pages.figure_tables import column_of, link_behind
from colonoq_web.dashboards.common.access import page
from colonoq_web.dashboards.common.filters import (
    NOUNS,
    FilteredRequest,
    choice,
    filtered,
    link,
    model_in_use,
    narrowed,
)
from colonoq_web.dashboards.common.tables import (
    Cell,
    Column,
    Table,
    render_with_tables,
    wanted_format,
)

_MOST_LOCAL_BY_DEFAULT = 3


@page(Right.COMPARE)
@filtered
def scorecard(request: FilteredRequest) -> HttpResponse:
    selection, noun = request.selection, choice(request, "by", NOUNS)
    if wanted_format(request):
        whole = figures_of(selection)
        tables = [
            scorecard_table("physician", whole.physicians, selection),
            scorecard_table("site", [*whole.sites, whole.total], selection),
        ]
        return render_with_tables(request, "audit/scorecard.html", {}, tables)
    asked = [key for key in selection.indicators if key in request.GET.getlist("column")]
    figures = figures_of(selection, {*(asked or usual_keys(selection)), *flagging(selection)})
    keys = asked or with_outcomes(figures.total, usual_keys(selection))
    if noun == "site":
        rows, assessments = figures.sites, assess_sites(selection, figures.sites)
    else:
        rows = figures.physicians
        assessments = assess(selection, rows, funnels_of(selection))
    first, last = selection.first_day, selection.last_day
    can_compare = bool(first and last and Period(first, last).has_a_before)
    before, earlier = None, {}
    if first and last and can_compare and request.GET.get("change"):
        before = Period(first, last).before
        then = figures_of(during(selection, before), keys)
        earlier = {
            r.id: r for r in (*(then.sites if noun == "site" else then.physicians), then.total)
        }
    table = scorecard_table(noun, [*rows, figures.total], selection, keys, assessments, earlier)
    context = {
        "noun": noun,
        "total": figures.total,
        "answer": summary_of(assessments, noun),
        "whole": sentences.whole_sentence(figures.total),
        "table": table,
        "choices": [(each, key in keys) for key, each in selection.indicators.items()],
        "can_compare": can_compare,
        "before": before,
        "model": model_in_use(),
    }
    return render_with_tables(request, "audit/scorecard.html", context, [table])


def usual_keys(selection: Selection) -> list[str]:
    """What a meeting discusses."""
    local = [key for key, each in selection.indicators.items() if each.local]
    return [*flagging(selection), "q_offline", *local[:_MOST_LOCAL_BY_DEFAULT]]


def with_outcomes(total: Row, keys: Collection[str]) -> list[str]:
    """Without the columns that would be empty. ADR stays, since its absence matters."""
    figures = total.figures
    return [
        key
        for key in in_display_order(figures)
        if key in keys and (key == "adr" or figures[key].n or figures[key].fails)
    ]


def scorecard_table(
    noun: str,
    rows: Sequence[Row],
    selection: Selection | None,
    keys: Collection[str] | None = None,
    assessments: Sequence[Assessment] = (),
    earlier: Mapping[int | None, Row] | None = None,
) -> Table:
    """Of every indicator, unless keys are given. A signed-off audit has no selection, so no links.

    With assessments, those who need attention come first. `earlier` has the period before's rows.
    """
    figures = rows[0].figures if rows else {}
    shown = [key for key in in_display_order(figures) if keys is None or key in keys]
    # On a page, the number of procedures stands under the name, to leave room for figures.
    columns = [Column(noun.capitalize()), *[Column("Procedures")] * (keys is None)]
    for key in shown:
        target = figures[key].target_text
        columns.append(column_of(figures[key], target and f"Target {target}"))
    states = {each.physician_id: State(each.state) for each in assessments}
    flags = {(flag.physician_id, flag.indicator) for flag in flags_in([*assessments])}
    ranks = {State.NEEDS_ATTENTION: 0, State.NOT_JUDGED: 1}

    def cells(row: Row) -> list[Cell]:
        own = link(selection, noun, row.id) if selection and row.id else ""
        behind = link_behind(selection, noun, row) if selection else ""
        made = [
            Cell(
                row.figures[key],
                behind and narrowed(behind, "counted_in", key),
                low_in_funnel=(row.id, key) in flags and not row.figures[key].fails,
            )
            for key in shown
        ]
        if earlier and (then := earlier.get(row.id)):
            changes = (Change(then.figures[key], row.figures[key]) for key in shown)
            made = [replace(cell, change=each) for cell, each in zip(made, changes, strict=True)]
        state = states.get(row.id or 0)
        name = Cell(row.name, own, state=state if state in ranks else None)
        if keys is None:
            return [name, Cell(row.procedures, behind), *made]
        return [replace(name, under=Cell(counted(row.procedures, "procedure"), behind)), *made]

    def rank(row: Row) -> int:
        return 3 if row.id is None else ranks.get(states.get(row.id, State.NO_CONCERN), 2)

    return Table(
        f"{noun}s",
        f"Indicators by {noun}",
        columns,
        [*map(cells, sorted(rows, key=rank))],
        compact=True,
        ends_with_total=bool(rows) and rows[-1].id is None,
    )
