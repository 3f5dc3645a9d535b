"""Physicians' disputes, and the state of each email."""

from typing import Self

from django.db import models
from django.urls import reverse
from django.utils import timezone

from colonoq_web.accounts.models import Site, User
from colonoq_web.accounts.roles import Right, Role
from colonoq_web.procedures.models import Physician, Procedure

LONGEST_TEXT = 1000


class DisputeState(models.TextChoices):
    OPEN = "open", "Waiting for a manager"
    ACCEPTED = "accepted"
    DECLINED = "declined"
    WITHDRAWN = "withdrawn"


class DisputeQuerySet(models.QuerySet["Dispute"]):
    def visible_to(self, user: User) -> Self:
        """A physician keeps their own, even once the procedure has gone to a colleague."""
        at_own_sites = self.filter(procedure__site__in=Site.objects.visible_to(user))
        if user.role == Role.PHYSICIAN:
            return at_own_sites.filter(physician__user=user)
        return at_own_sites if Right.MANAGE in user.rights else self.none()

    def open(self) -> Self:
        return self.filter(state=DisputeState.OPEN)

    def open_first(self) -> Self:
        """Those that have waited longest, and then those that were closed last."""
        return self.order_by(models.F("closed_at").desc(nulls_first=True), "pk")


class Dispute(models.Model):
    """It moves no figure until it is accepted."""

    procedure = models.ForeignKey(Procedure, models.CASCADE, related_name="disputes")
    physician = models.ForeignKey(Physician, models.CASCADE, related_name="disputes")
    raised_by = models.ForeignKey(User, models.SET_NULL, null=True, related_name="+")
    raised_at = models.DateTimeField(default=timezone.now)
    about = models.CharField(max_length=100)  # see `disputed_values`
    note = models.TextField(blank=True)
    proposed = models.JSONField(null=True)
    # In words, as the physician saw them, so that they outlast a local measure.
    subject = models.CharField(max_length=100)
    was_text = models.CharField(max_length=100, blank=True)
    proposed_text = models.CharField(max_length=100, blank=True)

    state = models.CharField(
        max_length=10, choices=DisputeState, default=DisputeState.OPEN, db_index=True
    )
    closed_by = models.ForeignKey(User, models.SET_NULL, null=True, related_name="+")
    closed_at = models.DateTimeField(null=True)
    reason = models.TextField(blank=True)
    corrected_text = models.CharField(max_length=100, blank=True)  # never a physician's name

    objects = DisputeQuerySet.as_manager()

    class Meta:
        constraints = [
            models.UniqueConstraint(
                fields=["procedure", "raised_by", "about"],
                condition=models.Q(state="open"),
                name="one_open_dispute_a_subject",
            )
        ]

    def __str__(self) -> str:
        return f"dispute {self.pk}"

    def get_absolute_url(self) -> str:
        return reverse("dispute", args=[self.pk])

    @property
    def is_open(self) -> bool:
        return self.state == DisputeState.OPEN


class MessageKind(models.TextChoices):
    MONTHLY = "monthly", "Monthly feedback"
    DIGEST = "digest", "Weekly digest"
    WELCOME = "welcome", "New user's link"
    TEST = "test"


class MessageState(models.TextChoices):
    QUEUED = "queued", "Waiting"
    CONNECTING = "connecting"
    SENDING = "sending"
    SENT = "sent"
    FAILED = "failed"
    UNSURE = "unsure", "May have been sent"
    DROPPED = "dropped", "Left out"


class MessageQuerySet(models.QuerySet["Message"]):
    def troubled(self) -> Self:
        """Those that an admin should look at. A test has told them already."""
        given_up = models.Q(state__in=(MessageState.FAILED, MessageState.UNSURE))
        put_off = models.Q(state=MessageState.QUEUED) & ~models.Q(cause="")
        return self.filter(given_up | put_off, dismissed=False).exclude(kind=MessageKind.TEST)


class Message(models.Model):
    """An email, without its text. See `mail.outbox`."""

    CAN_BE_SENT_AGAIN = (
        *(MessageState.QUEUED, MessageState.FAILED),
        *(MessageState.UNSURE, MessageState.DROPPED),
    )

    key = models.CharField(max_length=60, unique=True)
    kind = models.CharField(max_length=10, choices=MessageKind)
    user = models.ForeignKey(User, models.CASCADE, related_name="messages")
    period = models.DateField(null=True)  # the first day of the month or week that it is about
    address = models.EmailField(blank=True)  # of the last attempt
    state = models.CharField(
        max_length=10, choices=MessageState, default=MessageState.QUEUED, db_index=True
    )
    changed_at = models.DateTimeField(default=timezone.now)
    due_at = models.DateTimeField(default=timezone.now)
    expires_at = models.DateTimeField()
    attempts = models.PositiveIntegerField(default=0)
    cause = models.TextField(blank=True)
    dismissed = models.BooleanField(default=False)

    objects = MessageQuerySet.as_manager()

    def __str__(self) -> str:
        return f"message {self.pk}"
