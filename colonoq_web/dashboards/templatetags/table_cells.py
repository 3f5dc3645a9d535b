"""A table's cells as HTML. The template language takes over a second for a large unit's."""

from html import escape

from django import template
from django.utils.safestring import SafeString

from colonoq_web.audit.verdicts import Figure, Verdict
from colonoq_web.dashboards.tables import Cell, Table

register = template.Library()


@register.simple_tag
def table_rows(table: Table) -> SafeString:
    return SafeString(
        "\n".join(
            f"<tr>{_cell(first, heads_row=True)}{''.join(map(_cell, others))}</tr>"
            for first, *others in table.rows
        )
    )


def _cell(cell: Cell, *, heads_row: bool = False) -> str:
    figure, content, order = cell.figure, escape(cell.text), escape(cell.order)
    if cell.url and not (figure and figure.n == 0):
        content = f'<a href="{escape(cell.url)}">{content}</a>'
    if figure:
        content = f"{content} {figure_details(figure)}"
    if heads_row:
        return f'<th scope="row" data-order="{order}">{content}</th>'
    below = ' class="is-below"' if figure and figure.is_below else ""
    return f'<td data-order="{order}"{below}>{content}</td>'


@register.simple_tag
def figure_details(figure: Figure) -> SafeString:
    details = figure.remarks
    if figure.verdict != Verdict.NOT_RECORDED:
        details = [figure.spread_text, f"n = {figure.n_text}", *details]
    spans = [f'<span class="detail">{escape(detail)}</span>' for detail in details]
    if figure.verdict and figure.shows_verdict:
        verdict, words = escape(figure.verdict), escape(figure.verdict_text)
        spans.append(f'<span class="verdict {verdict}">{words}</span>')
    return SafeString(" ".join(spans))
