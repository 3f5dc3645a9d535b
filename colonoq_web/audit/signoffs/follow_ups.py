"""Following up a signed-off flag: who owns it, when it is due and what came of it."""

from collections.abc import Iterable
from datetime import date
from functools import cache

from django.core.exceptions import PermissionDenied, ValidationError
from django.db import transaction
from django.db.models import Q, QuerySet
from django.utils import timezone

from colonoq_web.accounts.models import Site, User
from colonoq_web.accounts.roles import Right, Role
from colonoq_web.audit.models import SignedFlag, SignedFlagQuerySet


def overdue_follow_ups(user: User, site: Site | None = None) -> SignedFlagQuerySet:
    """Those whose due date has passed without an outcome, the longest overdue first."""
    flags = SignedFlag.objects.visible_to(user).at(site).with_subjects()
    return flags.filter(outcome="", due_on__lt=timezone.localdate()).order_by("due_on", "pk")


def possible_owners(audit_id: int) -> QuerySet[User]:
    """Those who may see the audit, and record its follow-ups."""
    managers = User.objects.filter(role=Role.MANAGER)
    for site_id in Site.objects.filter(frozen_audits=audit_id).values_list("pk", flat=True):
        managers = managers.filter(sites=site_id)
    return User.objects.filter(Q(role=Role.ADMIN) | Q(pk__in=managers), is_active=True)


def ownerless(flags: Iterable[SignedFlag]) -> set[int]:
    """The ids of the open follow-ups that nobody has, or whose owner can no longer open them."""

    @cache
    def able(audit_id: int) -> set[int]:
        return set(possible_owners(audit_id).values_list("pk", flat=True))

    open_ones = (each for each in flags if each.begun and not each.outcome)
    return {each.pk for each in open_ones if each.owner_id not in able(each.audit_id)}


@transaction.atomic
def record_follow_up(
    *,
    user: User,
    flag: SignedFlag,
    note: str = "",
    owner: User | None = None,
    due_on: date | None = None,
    outcome: str | None = None,
    notes_seen: int | None = None,
) -> None:
    """None leaves a value as it is, and an empty outcome opens the follow-up again.

    `notes_seen` is how many notes the user had before them, so that nobody undoes another's unseen.
    """
    user.require(Right.MANAGE)
    if not SignedFlag.objects.visible_to(user).contains(flag):
        raise PermissionDenied("It takes all of an audit's sites to follow up its flags.")
    flag = SignedFlag.objects.select_for_update().get(pk=flag.pk)
    if notes_seen not in (None, flag.notes.count()):
        raise ValidationError(
            "Someone has changed this follow-up meanwhile. Read its record, and save again."
        )
    before = flag.owner, flag.due_on, flag.outcome
    if owner and owner != flag.owner and not possible_owners(flag.audit_id).contains(owner):
        raise ValidationError({"owner": "Choose an admin, or a manager of all the audit's sites."})
    if due_on and due_on != flag.due_on and due_on <= flag.audit.last_day:
        message = f"Choose a day after the audit's period, which ended on {flag.audit.last_day}."
        raise ValidationError({"due_on": message})
    flag.owner, flag.due_on = owner or flag.owner, due_on or flag.due_on
    flag.outcome = flag.outcome if outcome is None else outcome
    if not (note or flag.begun):
        raise ValidationError({"note": "Write what was agreed."})
    if not note and before == (flag.owner, flag.due_on, flag.outcome):
        raise ValidationError("Nothing has changed. Add a note, or change one of the fields.")
    if not flag.outcome and flag.owner and not flag.due_on:
        raise ValidationError({"due_on": "Say by when it is due."})
    if not flag.outcome and flag.due_on and not flag.owner:
        raise ValidationError({"owner": "Say who sees to it."})
    flag.begun = True
    flag.save(update_fields=["begun", "owner", "due_on", "outcome"])
    flag.notes.create(
        note=note,
        owner_name=flag.owner.username if flag.owner else "",
        due_on=flag.due_on,
        outcome=flag.outcome,
        written_by=user.username,
    )
