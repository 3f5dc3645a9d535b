"""What each kind of message says. It is worded as it is sent, and never stored.

Mail is read on private phones and forwarded. So a message holds links, counts and general advice:
nothing of a patient, no figure or verdict of a physician, and no name but a new user's own.
"""

from collections.abc import Callable
from datetime import date
from typing import Any, NamedTuple

from django.conf import settings
from django.template.loader import render_to_string
from django.urls import reverse

from colonoq_web.accounts.models import User
from colonoq_web.accounts.roles import Right, Role
from colonoq_web.accounts.sign_in import current_password_path
from colonoq_web.audit.advice.suggestion import suggestion_for
from colonoq_web.audit.periods import Period, months_ending
from colonoq_web.audit.selection import Selection
from colonoq_web.audit.signoffs.follow_ups import overdue_follow_ups
from colonoq_web.feedback.backlog import Backlog
from colonoq_web.feedback.models import Dispute, DisputeState, Message, MessageKind
from colonoq_web.procedures.models import Physician, Procedure

_MONTHS_REPORTED = 12  # One month is too few procedures to suggest anything from.


class Letter(NamedTuple):
    subject: str
    body: str


class NoLongerDueError(Exception):
    """The message tells the admin why."""


def letter_for(message: Message, links_start: str) -> Letter:
    """By what is true of its user now, who may have lost a right since it was queued."""
    user, is_regular = message.user, message.kind in (MessageKind.MONTHLY, MessageKind.DIGEST)
    if not user.is_active:
        raise NoLongerDueError("The user is inactive.")
    if not message.address:
        raise NoLongerDueError("The user has no address.")
    if is_regular and not user.wants_regular_mail:
        raise NoLongerDueError("The user has turned these messages off.")
    subject, context = _WORDING[message.kind](message)
    context |= {"start": links_start}
    return Letter(subject, render_to_string(f"mail/{message.kind}.txt", context).strip() + "\n")


def reported_period(month: date) -> Period:
    return months_ending(month, _MONTHS_REPORTED)


def has_results(user: User, period: Period) -> bool:
    own = Procedure.objects.visible_to(user).filter(performed_on__range=period)
    return user.role == Role.PHYSICIAN and own.exists()


def has_work_waiting(user: User) -> bool:
    if Right.MANAGE not in user.rights:
        return False
    return overdue_follow_ups(user).exists() or Backlog(user).total > 0


def awaits_first_sign_in(user: User) -> bool:
    return user.role != Role.INTEGRATION and user.last_login is None


def _monthly(message: Message) -> tuple[str, dict[str, Any]]:
    assert message.period is not None
    user, period = message.user, reported_period(message.period)
    if not has_results(user, period):
        raise NoLongerDueError("The user has no procedures of their own in its period.")
    physician = Physician.objects.get(user=user)
    suggestion = suggestion_for(Selection(user, *period, physician=physician))
    page = reverse("physician", args=[physician.pk])
    decided = Dispute.objects.visible_to(user).filter(
        state__in=(DisputeState.ACCEPTED, DisputeState.DECLINED),
        closed_at__date__gte=message.period,
    )
    return f"Your colonoscopy feedback for {message.period:%B %Y}", {
        "period": str(period),
        "action": suggestion.action if suggestion.asks_for_a_change else "",
        "page": f"{page}?from={period.first_day}&to={period.last_day}",
        "decided": decided.count(),
    }


def _digest(message: Message) -> tuple[str, dict[str, Any]]:
    user = message.user
    if not has_work_waiting(user):
        raise NoLongerDueError("Nothing waits for this user any more.")
    context = {"waiting": Backlog(user).in_words, "overdue": overdue_follow_ups(user).count()}
    return "What is waiting for you in ColonoQ", context


def _welcome(message: Message) -> tuple[str, dict[str, Any]]:
    user = message.user
    if not awaits_first_sign_in(user):
        raise NoLongerDueError("The user has signed in already, or does not sign in.")
    needs_password = not (settings.OIDC_ISSUER or user.has_usable_password())
    return "Your ColonoQ account", {
        "name": " ".join(user.username.split()),
        "password_page": needs_password and current_password_path(user),
        "by_hospital_account": bool(settings.OIDC_ISSUER),
    }


_WORDING: dict[str, Callable[[Message], tuple[str, dict[str, Any]]]] = {
    MessageKind.MONTHLY: _monthly,
    MessageKind.DIGEST: _digest,
    MessageKind.WELCOME: _welcome,
    MessageKind.TEST: lambda _: ("A test from ColonoQ", {}),
}
