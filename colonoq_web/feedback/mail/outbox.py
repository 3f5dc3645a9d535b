"""Sending each message at most once. This alone moves a `Message` from state to state.

    queued -> connecting -> sending -> sent, failed, unsure, or queued again

Each step is one conditional UPDATE, and no transaction is open while the server is spoken to.
A message whose process dies while it is `connecting` has not gone, and is queued again. One that
is `sending` may have gone, so it becomes `unsure`, and only an admin sends it again.
"""

import logging
from datetime import timedelta
from typing import Any

from django.conf import settings
from django.core.exceptions import ValidationError
from django.db.models import F, Value
from django.db.models.functions import Greatest
from django.utils import timezone

from colonoq_web import environment
from colonoq_web.accounts import access_log
from colonoq_web.accounts.models import User
from colonoq_web.accounts.roles import Right
from colonoq_web.feedback.mail import smtp
from colonoq_web.feedback.mail.contents import NoLongerDueError, letter_for
from colonoq_web.feedback.mail.smtp import Fault, NotSentError
from colonoq_web.feedback.models import Message, MessageKind, MessageQuerySet
from colonoq_web.feedback.models import MessageState as State

logger = logging.getLogger(__name__)

WORTH_TRYING_FOR = timedelta(days=3)  # unless it is of a month or a week

_LEASE = timedelta(seconds=4 * environment.JOB_LEASE_S)
_FIRST_WAIT_S, _LONGEST_WAIT_S = environment.JOB_LEASE_S, 3600


class _TakenOverError(Exception):
    pass


def send_due_mail() -> None:
    _recover_lapsed()
    _give_up_the_outdated()
    while message := _due().order_by("due_at", "pk").first():
        send(message)


def _due() -> MessageQuerySet:
    now = timezone.now()
    return Message.objects.filter(state=State.QUEUED, due_at__lte=now, expires_at__gt=now)


def send(message: Message) -> None:
    """One attempt, unless another process has been first. `message` then says how it went."""
    as_read = _due().filter(pk=message.pk, attempts=message.attempts)
    if _move(as_read, State.CONNECTING, attempts=message.attempts + 1):
        # Counting attempts keeps a process that was taken for dead from touching a later one.
        own = Message.objects.filter(pk=message.pk, attempts=message.attempts + 1)
        try:
            _attempt(message, own)
        except _TakenOverError:
            pass
        except NoLongerDueError as reason:
            _move(own, State.DROPPED, cause=str(reason))
        except NotSentError as error:
            _record_failure(message, own, error)
        else:
            _move(own, State.SENT, cause="")
    message.refresh_from_db()


def _attempt(message: Message, own: MessageQuerySet) -> None:
    message.user = User.objects.get(pk=message.user_id)
    if message.kind != MessageKind.TEST:
        message.address = message.user.email
        own.update(address=message.address)

    def pass_the_point_of_no_return() -> None:
        if not _move(own.filter(state=State.CONNECTING), State.SENDING):
            raise _TakenOverError

    server = mail_server()
    subject, body = letter_for(message, server.links_start)
    smtp.deliver(
        server,
        to=message.address,
        subject=subject,
        body=body,
        last_check=pass_the_point_of_no_return,
    )


def _record_failure(message: Message, own: MessageQuerySet, error: NotSentError) -> None:
    # Without the cause, which may quote an address.
    logger.warning("Mail %s was not sent. The admin's Mail page says why.", message.pk)
    if error.fault == Fault.UNKNOWN:
        _move(own, State.UNSURE, cause=str(error))
    elif error.fault == Fault.FOR_GOOD or message.kind == MessageKind.TEST:
        _move(own, State.FAILED, cause=str(error))
    else:
        wait_s = min(_FIRST_WAIT_S * 2 ** min(message.attempts, 20), _LONGEST_WAIT_S)
        later = {"due_at": timezone.now() + timedelta(seconds=wait_s), "cause": str(error)}
        _move(own, State.QUEUED, **later)
        if error.fault == Fault.SERVER:  # A wrong password, tried for each, would lock the account.
            _due().exclude(kind=MessageKind.TEST).update(**later)


def _move(messages: MessageQuerySet, state: State, **changes: Any) -> int:
    return messages.update(state=state, changed_at=timezone.now(), **changes)


def _move_any(messages: MessageQuerySet, state: State, **changes: Any) -> None:
    """For what is asked every few seconds, as even an UPDATE of nothing waits for SQLite's lock."""
    if messages.exists():
        _move(messages, state, **changes)


def _recover_lapsed() -> None:
    lapsed = Message.objects.filter(changed_at__lt=timezone.now() - _LEASE)
    cause = "ColonoQ stopped before it had handed the message over."
    _move_any(lapsed.filter(state=State.CONNECTING), State.QUEUED, cause=cause)
    cause = "ColonoQ stopped before the server had said whether it took the message."
    _move_any(lapsed.filter(state=State.SENDING), State.UNSURE, cause=cause)


def _give_up_the_outdated() -> None:
    outdated = Message.objects.filter(state=State.QUEUED, expires_at__lte=timezone.now())
    _move_any(outdated.filter(cause=""), State.DROPPED, cause="It was out of date.")
    _move_any(outdated.exclude(cause=""), State.FAILED)


def hold_back(messages: MessageQuerySet, cause: str) -> None:
    unsettled = messages.filter(state__in=(State.QUEUED, State.CONNECTING, State.SENDING))
    _move(unsettled, State.DROPPED, cause=cause, attempts=F("attempts") + 1)


def mail_server() -> environment.MailSettings:
    if not settings.MAIL:
        raise ValidationError("Mail is off, because EMAIL_URL is not set.")
    return settings.MAIL


def send_again(*, user: User, messages: MessageQuerySet) -> None:
    """Also brings forward one that waits for its next try."""
    user.require(Right.ADMINISTER)
    mail_server()
    now, unsent = timezone.now(), messages.filter(state__in=Message.CAN_BE_SENT_AGAIN)
    until = Greatest("expires_at", Value(now + WORTH_TRYING_FOR))
    queued = _move(unsent, State.QUEUED, due_at=now, expires_at=until, cause="", dismissed=False)
    if not queued:
        raise ValidationError("There is nothing to send again.")
    access_log.note(f"queued {queued} again")


def dismiss(*, user: User, messages: MessageQuerySet) -> None:
    user.require(Right.ADMINISTER)
    messages.filter(state__in=(State.FAILED, State.UNSURE)).update(dismissed=True)
