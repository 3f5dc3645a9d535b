from django import template

from colonoq_web.analysis.active_model import active_model
from colonoq_web.analysis.catalog import entry_named
from colonoq_web.dashboards.model_pages.sentences import caveat

register = template.Library()


@register.simple_tag
def model_caveat(name: str) -> str:
    entry = entry_named(name)
    return caveat(entry) if entry else ""


@register.simple_tag
def active_model_name() -> str:
    return active_model().name
