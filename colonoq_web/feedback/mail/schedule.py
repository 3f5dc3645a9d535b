"""Which messages are owed, to whom.

A regular message is only ever queued for the present month or week, under a key that the database
takes once. So two sweeps queue one, and no earlier month is caught up on.
"""

import uuid
from collections.abc import Iterator
from datetime import date, datetime, time, timedelta

from django.conf import settings
from django.db.models import QuerySet
from django.utils import timezone

from colonoq_web.accounts import access_log
from colonoq_web.accounts.models import User
from colonoq_web.accounts.roles import RIGHTS, Right, Role
from colonoq_web.audit.periods import months_ending
from colonoq_web.feedback.mail import contents, outbox
from colonoq_web.feedback.models import Message, MessageKind, MessageState

_KEPT_FOR = timedelta(days=400)
_DAY = timedelta(days=1)
_MANAGING = [role for role, rights in RIGHTS.items() if Right.MANAGE in rights]


def possible_readers() -> QuerySet[User]:
    """Those for whom there are regular messages."""
    return User.objects.filter(is_active=True, role__in=[Role.PHYSICIAN, *_MANAGING])


def queue_regular_mail() -> None:
    Message.objects.bulk_create(list(filter(_is_owed, _not_yet_queued())), ignore_conflicts=True)


def forget_old_mail() -> None:
    Message.objects.filter(expires_at__lt=timezone.now() - _KEPT_FOR).delete()


def _is_owed(message: Message) -> bool:
    assert message.period is not None
    if message.kind == MessageKind.MONTHLY:
        return contents.has_results(message.user, contents.reported_period(message.period))
    return contents.has_work_waiting(message.user)


def _not_yet_queued() -> Iterator[Message]:
    today = timezone.localdate()
    this_month, monday = months_ending(today, 1), today - today.weekday() * _DAY
    monthly = MessageKind.MONTHLY, this_month.before.first_day, this_month.last_day
    digest = MessageKind.DIGEST, monday, monday + 6 * _DAY
    recent = Message.objects.filter(period__gte=this_month.before.first_day)
    queued = set(recent.values_list("key", flat=True))
    for user in possible_readers().filter(wants_regular_mail=True).exclude(email=""):
        kind, period, last_day = monthly if user.role == Role.PHYSICIAN else digest
        if (key := f"{kind}:{period}:{user.pk}") not in queued:
            yield Message(
                key=key, kind=kind, user=user, period=period, expires_at=_end_of(last_day)
            )


def _end_of(day: date) -> datetime:
    return datetime.combine(day + _DAY, time(), timezone.get_current_timezone())


def hold_back_after_restore() -> None:
    """The installation that was backed up went on, and may have sent what is owed by now."""
    if settings.MAIL or Message.objects.exists():
        Message.objects.bulk_create(_not_yet_queued())
        cause = "It was held back by a restore, as it may have been sent after the backup was made."
        outbox.hold_back(Message.objects.all(), cause)


def can_be_welcomed(user: User) -> bool:
    reachable = settings.MAIL and user.is_active and user.email
    return bool(reachable) and contents.awaits_first_sign_in(user)


def welcome(user: User) -> Message | None:
    """Queues their link, if they can be sent one. Call it in the transaction that saves them."""
    if not can_be_welcomed(user):
        return None
    earlier = user.messages.filter(kind=MessageKind.WELCOME)
    outbox.hold_back(earlier.filter(state=MessageState.QUEUED), "A later one has replaced it.")
    earlier.update(dismissed=True)
    access_log.note("their link is mailed")
    return _queue_one(MessageKind.WELCOME, user)


def send_test(*, user: User, address: str) -> Message:
    """At once, so that the admin sees the server's answer."""
    user.require(Right.ADMINISTER)
    outbox.mail_server()
    outbox.send(message := _queue_one(MessageKind.TEST, user, address))
    return message


def _queue_one(kind: MessageKind, user: User, address: str = "") -> Message:
    return user.messages.create(
        key=f"{kind}:{uuid.uuid4().hex}",
        kind=kind,
        address=address,
        expires_at=timezone.now() + outbox.WORTH_TRYING_FOR,
    )
