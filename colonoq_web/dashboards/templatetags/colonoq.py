"""The templates' tags and filters."""

from typing import Any, cast

from django import template
from django.conf import settings
from django.db import Error as DatabaseError
from django.utils.html import format_html_join
from django.utils.safestring import SafeString

from colonoq_web.accounts.models import User
from colonoq_web.accounts.roles import Right
from colonoq_web.analysis.fitting.catalog import entry_named
from colonoq_web.analysis.scoring.active_model import active_model, awaits_rescoring
from colonoq_web.analysis.scoring.review import format_clock
from colonoq_web.analysis.videos.picture_checks import unchecked_pictures
from colonoq_web.audit.periods import Period, presets
from colonoq_web.audit.selection import Selection
from colonoq_web.dashboards.common import table_html
from colonoq_web.dashboards.common.access import SignedInRequest
from colonoq_web.dashboards.common.charts import map_style_id
from colonoq_web.dashboards.common.filters import filters_in
from colonoq_web.dashboards.common.simulated import NOTICE
from colonoq_web.dashboards.menu import menu_for
from colonoq_web.dashboards.model_pages.sentences import caveat
from colonoq_web.feedback.backlog import Backlog
from colonoq_web.operations.retention import pictures_are_gone
from colonoq_web.procedures.models import Procedure, Video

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


register.filter(table_html.standing)
register.simple_tag(table_html.table_body)
register.simple_tag(table_html.figure_details)


# The menu and the filters.


@register.simple_tag(takes_context=True)
def menu(context: template.RequestContext) -> list[dict[str, Any]]:
    return menu_for(cast(SignedInRequest, context.request))


register.filter(filters_in)


@register.filter
def gets_regular_mail(user: User) -> bool:
    return bool(settings.MAIL and user.rights & {Right.MANAGE, Right.DISPUTE})


@register.simple_tag(takes_context=True)
def other_parameters(context: template.RequestContext, *own: str) -> SafeString:
    """Hidden fields, so that a form changes only its own part of the address."""
    given = context.request.GET.lists()
    kept = ((n, v) for n, values in given if n not in (*own, "page") for v in values if v)
    return format_html_join("", '<input type="hidden" name="{}" value="{}">', kept)


@register.simple_tag(takes_context=True)
def period_choices(context: template.RequestContext) -> list[dict[str, Any]]:
    query, choices = context.request.GET.copy(), []
    chosen = [query.get("from", ""), query.get("to", "")]
    query.pop("page", None)
    for label, period in {**presets(), "All time": ("", "")}.items():
        days = [*map(str, period)]
        for name, day in zip(("from", "to"), days, strict=True):
            query.setlist(name, [day] if day else [])
        choices.append({"label": label, "url": f"?{query.urlencode()}", "current": days == chosen})
    return choices


@register.filter
def scope(selection: Selection) -> str:
    """The filters in words."""
    first, last = selection.first_day, selection.last_day
    period = f"From {first}" if first else f"Up to {last}" if last else "All time"
    said = [str(Period(first, last)) if first and last else period, selection.profile.name]
    return " · ".join(said + ["Without trainees' procedures"] * selection.without_trainees)


@register.filter
def waiting_count(request: SignedInRequest) -> int | None:
    try:
        return Backlog.of(request).total
    except DatabaseError:
        return None  # The page may be one that explains an error, and must still be shown.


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
