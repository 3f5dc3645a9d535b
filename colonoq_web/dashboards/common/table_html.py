"""A table's rows as HTML. The template language would take over a second for a large unit's."""

from collections.abc import Iterable, Sequence
from html import escape

from django.utils.safestring import SafeString

from colonoq_web.audit.tallies import MOST_UNKNOWN_SHARE
from colonoq_web.audit.verdicts import Figure, Verdict
from colonoq_web.dashboards.common.tables import Cell, Table

_MEETING = (Verdict.MEETS, Verdict.MEETS_MINIMUM)


def standing(figure: Figure) -> str:
    """The CSS class that gives a verdict its sign and colour."""
    if figure.verdict is None:
        return ""
    if figure.fails:
        return f"fails is-{figure.wrong_side}"
    if figure.is_judged:
        return "meets" if figure.verdict in _MEETING else "near"
    return "undecided" if figure.is_undecided else "withheld"


def table_body(table: Table) -> SafeString:
    def lines(rows: Iterable[Sequence[Cell]]) -> str:
        return "\n".join(
            f"<tr>{_heading(first)}{''.join(_cell(each, table.compact) for each in others)}</tr>"
            for first, *others in rows
        )

    if table.ends_with_total:
        body, total = lines(table.rows[:-1]), lines(table.rows[-1:])
        return SafeString(f"<tbody>{body}</tbody><tfoot>{total}</tfoot>")
    return SafeString(f"<tbody>{lines(table.rows)}</tbody>")


def _linked(cell: Cell) -> str:
    text = escape(cell.text)
    leads_nowhere = not cell.url or (cell.figure and not cell.figure.eligible)
    return text if leads_nowhere else f'<a href="{escape(cell.url)}">{text}</a>'


def _heading(cell: Cell) -> str:
    state = f' <span class="state {cell.state}">{cell.state.label}</span>' if cell.state else ""
    under = f' <span class="detail">{_linked(cell.under)}</span>' if cell.under else ""
    return f'<th scope="row" data-order="{escape(cell.order)}">{_linked(cell)}{under}{state}</th>'


def _cell(cell: Cell, compact: bool) -> str:
    if not (figure := cell.figure):
        return f'<td data-order="{escape(cell.order)}">{_linked(cell)}</td>'
    start = f'<td data-order="{cell.order}" class="{standing(figure)}"'
    if not compact:
        return f"{start}>{_linked(cell)} {figure_details(figure)}</td>"
    # A figure's text is numbers and our own words, and there are thousands to escape.
    value, words = figure.text, figure.verdict_text if figure.shows_verdict else ""
    if cell.url and figure.eligible:
        value = f'<a href="{escape(cell.url)}">{value}</a>'
    sign = words and f'<i class="sign" role="img" aria-label="{words}"></i>'
    details = "<br>".join(_in_brief(cell, figure))
    return (
        f'{start} title="{words}">{sign}{value}{"*" * figure.provisional} '
        f'<span class="detail">{details}</span></td>'
    )


def _in_brief(cell: Cell, figure: Figure) -> list[str]:
    if figure.verdict == Verdict.NOT_RECORDED:
        return ["not recorded"]
    ranged, eligible = figure.shown_range, figure.eligible
    much_unknown = ranged or eligible - figure.n > MOST_UNKNOWN_SHARE * eligible
    n = f"n {figure.n:,} of {eligible:,}" if much_unknown else f"n {figure.n:,}"
    lines = [figure.cell_spread_text, n] if eligible else []
    if ranged and figure.is_undecided:
        lines.append(f"{figure.unknown:,} unknown<br>would decide")
    if cell.low_in_funnel:
        lines.append('<strong class="funnel-flag">▼ far below<br>colleagues</strong>')
    if (change := cell.change) and (words := change.text.replace(" points", "")):
        lines.append(f"<strong>{words} (clear)</strong>" if change.is_beyond_chance else words)
    return [*filter(None, lines)]


def figure_details(figure: Figure) -> SafeString:
    details = figure.remarks
    if figure.verdict != Verdict.NOT_RECORDED:
        details = [figure.spread_text, f"n = {figure.n_text}", *details]
    spans = [f'<span class="detail">{escape(detail)}</span>' for detail in details]
    if figure.verdict and figure.shows_verdict:
        words = escape(figure.verdict_text)
        spans.append(f'<span class="verdict {standing(figure)}">{words}</span>')
    return SafeString(" ".join(spans))
