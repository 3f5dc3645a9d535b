"""The tables of the audit pages."""

from collections.abc import Callable

from colonoq_web.audit.comparison import Comparison, Fifth, Point
from colonoq_web.audit.figures import Row
from colonoq_web.audit.funnels import Funnel
from colonoq_web.audit.indicators import Indicator
from colonoq_web.audit.peers import Peers
from colonoq_web.audit.selection import Selection
from colonoq_web.audit.verdicts import Figure
from colonoq_web.dashboards.common.filters import link, procedures_link
from colonoq_web.dashboards.common.tables import Cell, Column, Table


def point_table(
    selection: Selection, noun: str, points: list[Point], comparison: Comparison
) -> Table:
    x, y = comparison.x, comparison.y
    stands_in = any(point.stand_in for point in points)
    columns = [
        Column(noun.capitalize()),
        column_of(x),
        column_of(y),
        Column("Video coverage", "Share of their procedures with a comparable score"),
    ]
    if stands_in:
        columns.append(column_of(selection.indicators["q_offline"], "Stands in, removal included"))

    def cell(point: Point, figure: Figure) -> Cell:
        keys = f"{x.key},{y.key}" if comparison.is_the_papers else figure.key
        return Cell(figure, link_behind(selection, noun, point, counted_in=keys))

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
    columns.append(column_of(selection.indicators["ppc"]))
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


def card_table(selection: Selection, row: Row, peers: dict[str, Peers] | None) -> Table:
    """One physician's or site's indicators, a row each."""
    columns = [Column("Indicator"), Column("Result", of_figures=True), Column("Target")]
    if peers:
        quartiles = ("lower quartile", "median", "upper quartile")
        columns += [Column(f"Peers' {each} (rounded)") for each in quartiles]
    rows = []
    for key in selection.indicators:
        figure = row.figures[key]
        cells = [
            Cell(with_unit(figure)),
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


def with_unit(of: Indicator | Figure) -> str:
    return of.label + (f" ({of.unit})" if of.unit not in ("", "%") else "")


def column_of(of: Indicator | Figure, meaning: str = "") -> Column:
    return Column(with_unit(of), meaning, of_figures=True)


def link_behind(selection: Selection, noun: str, row: Row | Point, **filters: str) -> str:
    """The address of the procedures behind a physician's, a site's or the total's row."""
    if row.id is None:
        return procedures_link(selection, **filters)
    subject = {"physician": row.id} if noun == "physician" else {"site": row.name}
    return procedures_link(selection, **subject, **filters)
