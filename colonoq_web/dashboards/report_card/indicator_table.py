"""The indicators, a row each, with the chart of each beside its numbers."""

from typing import Any

from reportlab.platypus import Flowable, Table

from colonoq_web.audit.cards import Card
from colonoq_web.audit.peers import Peers
from colonoq_web.audit.verdicts import Figure, Verdict
from colonoq_web.dashboards.audit_pages.figure_tables import DISPLAY_ORDER
from colonoq_web.dashboards.report_card import style
from colonoq_web.dashboards.report_card.charts import interval_chart
from colonoq_web.dashboards.report_card.style import text

_PADDING = 3
_WIDTHS = {"Indicator": 109, "Result": 60, "n": 37, "Target": 44, "Verdict": 78}
_PEERS_WIDTH = 60


def indicator_table(card: Card) -> Table:
    widths: dict[str, float] = {
        **_WIDTHS,
        **({"Peers' median": _PEERS_WIDTH} if card.peers else {}),
    }
    chart_width = style.WIDTH - sum(widths.values())
    figures = [card.row.figures[key] for key in DISPLAY_ORDER]
    rows: list[list[Any]] = [[text(head, style.COLUMN_HEAD) for head in (*widths, "")]]
    for figure in figures:
        peers = card.peers.get(figure.key)
        rows.append(
            [
                *_own_cells(figure),
                *([_peers_cell(figure, peers)] if card.peers else []),
                interval_chart(figure, peers, chart_width - 2 * _PADDING),
            ]
        )
    rules: list[Any] = [
        ("VALIGN", (0, 0), (-1, -1), "MIDDLE"),
        ("LINEBELOW", (0, 0), (-1, -1), 0.4, style.LINE),
        ("LINEBELOW", (0, 0), (-1, 0), 0.7, style.MUTED),
    ]
    rules += [(f"{side}PADDING", (0, 0), (-1, -1), _PADDING) for side in ("LEFT", "RIGHT")]
    rules += [(f"{side}PADDING", (0, 0), (-1, -1), 2.5) for side in ("TOP", "BOTTOM")]
    rules += [
        ("BACKGROUND", (0, row), (-1, row), style.ALERT_TINT)
        for row, figure in enumerate(figures, 1)
        if figure.is_below
    ]
    return Table(rows, [*widths.values(), chart_width], style=rules, repeatRows=1)


def _own_cells(figure: Figure) -> list[list[Flowable]]:
    name: list[Flowable] = [text(figure.label, style.CELL)]
    if figure.unit not in ("", "%"):
        name.append(text(figure.unit, style.DETAIL))
    name += [text(remark, style.DETAIL) for remark in figure.remarks]
    n: list[Flowable] = [text(f"{figure.n:,}", style.CELL)]
    if figure.unknown:
        n.append(text(f"of {figure.eligible:,}", style.DETAIL))
    return [
        name,
        [text(figure.text, style.STRONG_CELL), text(figure.spread_text, style.DETAIL)],
        n,
        [text(figure.target_text, style.UNDECIDED)],
        [_verdict(figure)],
    ]


def _verdict(figure: Figure) -> Flowable:
    if figure.is_below:
        return text(f"▼ {figure.verdict_text}", style.BELOW)
    if figure.verdict in (Verdict.MEETS, Verdict.MEETS_MINIMUM):
        return text(f"✓ {figure.verdict_text}", style.MEETS)
    return text(figure.verdict_text if figure.shows_verdict else "", style.UNDECIDED)


def _peers_cell(figure: Figure, peers: Peers | None) -> list[Flowable]:
    if peers is None:
        return [text(figure.text_of(None), style.CELL)]
    quartiles = map(figure.number_text, (peers.lower_quartile, peers.upper_quartile))
    return [
        text(f"about {figure.number_text(peers.median)}", style.CELL),
        text(" to ".join(quartiles), style.DETAIL),
    ]
