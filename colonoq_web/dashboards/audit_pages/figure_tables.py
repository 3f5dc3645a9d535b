"""The tables of the audit pages, and the list of physicians who are flagged or not judged."""

from collections.abc import Callable, Sequence
from typing import Any

from colonoq_web.audit.attention import Assessment, State
from colonoq_web.audit.comparison import Comparison, Fifth, Point
from colonoq_web.audit.figures import Row, Trend
from colonoq_web.audit.funnels import Funnel
from colonoq_web.audit.indicators import DISPLAY_ORDER, Indicator
from colonoq_web.audit.peers import Peers
from colonoq_web.audit.selection import Selection
from colonoq_web.audit.verdicts import Figure
from colonoq_web.dashboards.audit_pages.charts import month_link
from colonoq_web.dashboards.common.filters import link, narrowed, procedures_link
from colonoq_web.dashboards.common.tables import Cell, Column, Table, simple_table
from colonoq_web.procedures.models import Procedure


def indicator_table(noun: str, rows: Sequence[Row], selection: Selection | None) -> Table:
    """A row for each physician or site. A signed-off audit has no selection, and so no links."""
    figures = rows[0].figures if rows else {}
    keys = [key for key in DISPLAY_ORDER if key in figures]
    columns = [Column(noun.capitalize()), Column("Procedures")]
    for key in keys:
        target = figures[key].target_text
        columns.append(_column(figures[key], target and f"Target {target}"))

    def cells(row: Row) -> list[Cell]:
        if selection is None:
            return [Cell(row.name), Cell(row.procedures), *(Cell(row.figures[k]) for k in keys)]
        behind = _link_behind(selection, noun, row)
        return [
            Cell(row.name, link(selection, noun, row.id) if row.id else ""),
            Cell(row.procedures, behind),
            *(Cell(row.figures[k], narrowed(behind, "counted_in", k)) for k in keys),
        ]

    return Table(f"{noun}s", f"Indicators by {noun}", columns, [*map(cells, rows)])


def point_table(
    selection: Selection, noun: str, points: list[Point], comparison: Comparison
) -> Table:
    x, y = comparison.x, comparison.y
    stands_in = any(point.stand_in for point in points)
    columns = [
        Column(noun.capitalize()),
        _column(x),
        _column(y),
        Column("Video coverage", "Share of their procedures with a comparable score"),
    ]
    if stands_in:
        columns.append(_column(selection.indicators["q_offline"], "Stands in, removal included"))

    def cell(point: Point, figure: Figure) -> Cell:
        keys = f"{x.key},{y.key}" if comparison.is_the_papers else figure.key
        return Cell(figure, _link_behind(selection, noun, point, counted_in=keys))

    def cells(point: Point) -> list[Cell]:
        stand_in = cell(point, point.stand_in) if point.stand_in else Cell(None)
        return [
            Cell(point.name, link(selection, noun, point.id)),
            cell(point, point.x),
            cell(point, point.y),
            Cell(point.coverage, shown=f"{point.coverage:.0%}"),
            *[stand_in] * stands_in,
        ]

    return Table(f"{noun}s", f"{x.label} and {y.label} by {noun}", columns, [*map(cells, points)])


def fifths_table(selection: Selection, fifths: list[Fifth]) -> Table:
    columns = [Column(label) for label in ("Fifth", "Lowest Q_offline", "Highest Q_offline")]
    rows = [
        [
            Cell(fifth.number),
            Cell(fifth.lowest_q),
            Cell(fifth.highest_q),
            Cell(fifth.ppc, procedures_link(selection, fifth=fifth.number)),
        ]
        for fifth in fifths
    ]
    columns.append(_column(selection.indicators["ppc"]))
    return Table("fifths", "PPC by fifths of Q_offline", columns, rows)


def funnel_table(funnel: Funnel, url_of: Callable[[int], str]) -> Table:
    labels = ["Physician", "Procedures", "Found", "Expected", "Found over expected"]
    labels += ["Lower 99.8% limit", "Lower 95% limit", "Upper 95% limit", "Upper 99.8% limit"]
    with_unknown = any(point.unknown is not None for point in funnel.points)
    rows = [
        [
            Cell(point.name, url_of(point.id)),
            Cell(point.n),
            Cell(round(point.observed)),
            Cell(point.expected, shown=f"{point.expected:,.1f}"),
            *map(Cell, (point.ratio, point.limits_998[0], *point.limits_95, point.limits_998[1])),
            Cell(point.position),
            *[Cell(point.unknown)] * with_unknown,
        ]
        for point in funnel.points
    ]
    columns = [*map(Column, [*labels, "Position", *["Unknown"] * with_unknown])]
    return Table(f"funnel_{funnel.key}", f"{funnel.label} adjusted for case mix", columns, rows)


def trend_table(selection: Selection, trend: Trend) -> Table:
    columns = [Column("Month"), _column(trend.whole)]
    columns += map(Column, ["Lower control limit", "Upper control limit", "Signal"])
    rows = [
        [
            Cell(f"{month.first_day:%Y-%m}"),
            Cell(month.figure, month_link(selection, month)),
            *(Cell(at, shown=trend.whole.text_of(at)) for at in month.limits or (None, None)),
            Cell(month.signal or None),
        ]
        for month in trend.months
    ]
    return Table("trend", f"{trend.whole.label} by month", columns, rows)


def card_table(selection: Selection, row: Row, peers: dict[str, Peers] | None) -> Table:
    """One physician's or site's indicators, a row each."""
    columns = [Column("Indicator"), Column("Result", of_figures=True), Column("Target")]
    if peers:
        quartiles = ("lower quartile", "median", "upper quartile")
        columns += [Column(f"Peers' {each} (rounded)") for each in quartiles]
    rows = []
    for key in DISPLAY_ORDER:
        figure = row.figures[key]
        cells = [
            Cell(_column(figure).label),
            Cell(figure, procedures_link(selection, counted_in=key)),
            Cell(figure.target_text or None),
        ]
        if peers:
            among = peers.get(key)
            spread = (among.lower_quartile, among.median, among.upper_quartile) if among else ()
            rounded = [Cell(at, shown=f"about {figure.number_text(at)}") for at in spread]
            cells += rounded or [Cell(None)] * 3
        rows.append([*cells, Cell(selection.indicators[key].meaning)])
    return Table("indicators", "Indicators", [*columns, Column("Meaning")], rows)


def review_table(picked: list[tuple[Procedure, str]]) -> Table:
    labels = ("Reference", "Date", "Site", "Q_offline (Q-minutes)", "Mean Q", "Polyps", "Why")
    rows = [
        [
            Cell(procedure.reference, procedure.get_absolute_url()),
            procedure.performed_on,
            procedure.site.name,
            procedure.score.q_offline,
            procedure.score.mean_q,
            procedure.polyps,
            reason,
        ]
        for procedure, reason in picked
    ]
    return simple_table("review", "Worth reviewing together", labels, rows)


def states_table(assessments: list[Assessment]) -> Table:
    rows = [
        [
            each.physician,
            each.state_text,
            " ".join(flag.sentence for flag in each.flags) or None,
            " ".join(reason.sentence for reason in each.unjudged) or None,
        ]
        for each in assessments
    ]
    labels = ("Physician", "State", "Flags", "What could not be judged")
    return simple_table("states", "Every physician's state", labels, rows)


def assessments_section(
    assessments: list[Assessment], selection: Selection | None
) -> dict[str, Any]:
    """What audit/_assessments.html shows. A signed-off audit has no selection, and so no links."""
    by_state: dict[str, list[dict[str, Any]]] = {state: [] for state in State.values}
    for each in assessments:
        if each.flags or each.unjudged:
            by_state[each.state].append(
                {
                    "name": each.physician,
                    "url": selection and link(selection, "physician", each.physician_id),
                    "state": each.state_text,
                    "flags": each.flags,
                    "unjudged": unjudged_with_links(each, selection),
                }
            )
    return {
        "flagged": by_state[State.NEEDS_ATTENTION],
        "unjudged": by_state[State.NOT_JUDGED] + by_state[State.NO_CONCERN],
    }


def unjudged_with_links(
    assessment: Assessment, selection: Selection | None
) -> list[tuple[str, str]]:
    who = assessment.physician_id
    return [
        (
            each.sentence,
            procedures_link(selection, physician=who, unknown_in=each.indicator)
            if selection and each.unknown
            else "",
        )
        for each in assessment.unjudged
    ]


def _column(of: Indicator | Figure, meaning: str = "") -> Column:
    unit = f" ({of.unit})" if of.unit not in ("", "%") else ""
    return Column(of.label + unit, meaning, of_figures=True)


def _link_behind(selection: Selection, noun: str, row: Row | Point, **filters: str) -> str:
    """The address of the procedures behind a physician's, a site's or the total's row."""
    if row.id is None:
        return procedures_link(selection, **filters)
    subject = {"physician": row.id} if noun == "physician" else {"site": row.name}
    return procedures_link(selection, **subject, **filters)
