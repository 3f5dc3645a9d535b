"""The templates' tags and filters."""

from html import escape

from django import template
from django.conf import settings
from django.db import Error as DatabaseError
from django.utils.safestring import SafeString

from colonoq_web.accounts.models import User
from colonoq_web.analysis.fitting.catalog import entry_named
from colonoq_web.analysis.scoring.active_model import active_model, awaits_rescoring
from colonoq_web.analysis.scoring.review import format_clock
from colonoq_web.analysis.videos.picture_checks import unchecked_pictures
from colonoq_web.audit.verdicts import Figure, Verdict
from colonoq_web.dashboards.common.access import SignedInRequest
from colonoq_web.dashboards.common.charts import map_style_id
from colonoq_web.dashboards.common.simulated import NOTICE
from colonoq_web.dashboards.common.tables import Cell, Table
from colonoq_web.dashboards.model_pages.sentences import caveat
from colonoq_web.dashboards.waiting_pages.backlog import Backlog
from colonoq_web.operations.retention import pictures_are_gone
from colonoq_web.procedures.models import Procedure, Video

_WAITING_PAGES = {
    "waiting",
    "videos",
    "room-day",
    "waiting-jars",
    "waiting-diagnoses",
    "withdrawals",
}

register = template.Library()
register.filter("clock", format_clock)
register.simple_tag(map_style_id)


@register.filter
def thousands(number: int) -> str:
    return f"{number:,}"


@register.filter
def percent(share: float) -> str:
    return f"{share:.0%}"


@register.simple_tag
def simulated_notice() -> str:
    """A tag, since Django renders some error pages without context processors."""
    return NOTICE if settings.SIMULATED else ""


@register.simple_tag
def model_caveat(name: str) -> str:
    entry = entry_named(name)
    return caveat(entry) if entry else ""


@register.simple_tag
def active_model_name() -> str:
    return active_model().name


register.simple_tag(awaits_rescoring)


# The menu.


@register.filter
def waiting_count(request: SignedInRequest) -> int | None:
    try:
        return Backlog.of(request).total
    except DatabaseError:
        return None  # The page may be one that explains an error, and must still be shown.


@register.filter
def is_a_waiting_page(request: SignedInRequest) -> bool:
    return bool(request.resolver_match and request.resolver_match.view_name in _WAITING_PAGES)


# Why a video is not shown. A procedure stands for any of its parts.


@register.filter
def original_gone(subject: Procedure | Video) -> bool:
    return not all(video.original.exists() for video in _videos(subject))


@register.filter
def pictures_gone(subject: Procedure | Video) -> bool:
    return any(map(pictures_are_gone, _videos(subject)))


@register.filter
def has_unchecked_pictures(user: User) -> bool:
    return unchecked_pictures().filter(video__in=Video.objects.visible_to(user)).exists()


def _videos(subject: Procedure | Video) -> list[Video]:
    return [subject] if isinstance(subject, Video) else list(subject.videos.all())


# Tables as HTML. The template language would take over a second for a large unit's.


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
