"""The disputes that other pages show, so that their views need know nothing of them."""

from django import template
from django.db.models.functions import Coalesce

from colonoq_web.accounts.models import User
from colonoq_web.feedback.models import Dispute
from colonoq_web.procedures.models import Physician, Procedure

_FEW = 3

register = template.Library()


@register.simple_tag
def disputes_of_procedure(user: User, procedure: Procedure) -> list[Dispute]:
    visible = Dispute.objects.visible_to(user).filter(procedure=procedure)
    return list(visible.select_related("procedure__site", "physician").open_first())


@register.simple_tag
def latest_disputes_by(user: User, physician: Physician) -> list[Dispute]:
    visible = Dispute.objects.visible_to(user).filter(physician=physician)
    latest = visible.order_by(Coalesce("closed_at", "raised_at").desc())
    return list(latest.select_related("procedure__site", "physician")[:_FEW])
