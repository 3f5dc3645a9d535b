"""Sources, and the files that arrive in their folders."""

import uuid
from datetime import datetime, timedelta
from pathlib import Path
from typing import Self

from django.conf import settings
from django.core.validators import MaxValueValidator, MinValueValidator
from django.db import models
from django.urls import reverse
from django.utils import timezone

from colonoq_web.accounts.models import Site, User
from colonoq_web.accounts.names import Named
from colonoq_web.accounts.roles import Right, Role


class SourceQuerySet(models.QuerySet["Source"]):
    def visible_to(self, user: User) -> Self:
        """Those that a user may import with."""
        if user.role == Role.ADMIN:
            return self
        sites = user.sites.all() if Right.MANAGE in user.rights else Site.objects.none()
        return self.filter(pk__in=Source.objects.filter(sites__in=sites).values("pk"))

    def managed_by(self, user: User) -> Self:
        """It takes all of a source's sites to change it, or to see the files that it delivers."""
        elsewhere = Site.objects.exclude(pk__in=Site.objects.visible_to(user).values("pk"))
        return self.visible_to(user).exclude(sites__in=elsewhere)


class Source(Named):
    """One system's export at one or more sites, and how it is read."""

    sites = models.ManyToManyField(Site, related_name="sources")
    choices = models.JSONField(default=dict, editable=False)  # fields of `columns.Choices`
    joins_by_patient = models.BooleanField("Join jars by patient number and date", default=False)
    folder = models.CharField("watched folder", max_length=500, blank=True)
    quiet_after_days = models.PositiveSmallIntegerField(
        "days before it counts as quiet",
        default=4,
        validators=[MinValueValidator(1), MaxValueValidator(400)],
    )
    folder_error = models.TextField(blank=True, editable=False)
    # When its folder was set, or last had a new file.
    heard_at = models.DateTimeField(default=timezone.now, editable=False)

    objects = SourceQuerySet.as_manager()

    def get_absolute_url(self) -> str:
        return reverse("source", args=[self.pk])

    @property
    def is_quiet(self) -> bool:
        due: datetime = self.heard_at + timedelta(days=self.quiet_after_days)
        return bool(self.folder) and (bool(self.folder_error) or due < timezone.now())


def source_name(source_id: int | None) -> str:
    """Empty for a file without a source."""
    return Source.objects.filter(pk=source_id or 0).values_list("name", flat=True).first() or ""


def sites_joining_by_patient() -> set[int]:
    """Both the report and the laboratory's file take part, so it holds for a whole site."""
    opted_in = Site.objects.filter(sources__joins_by_patient=True)
    return set(opted_in.values_list("pk", flat=True))


class DeliveryState(models.TextChoices):
    QUEUED = "queued", "In line"
    WAITING = "waiting", "Needs a decision"
    IMPORTED = "imported"
    DISCARDED = "discarded"


class DeliveryQuerySet(models.QuerySet["Delivery"]):
    def visible_to(self, user: User) -> Self:
        return self.filter(source__in=Source.objects.managed_by(user))

    def waiting(self) -> Self:
        """Those that need a decision. Later ones of their source stay in line behind them."""
        return self.filter(state=DeliveryState.WAITING)

    def unsettled(self) -> Self:
        return self.filter(state__in=[DeliveryState.QUEUED, DeliveryState.WAITING])


class Delivery(models.Model):
    """A file from a source's folder. Its copy is kept until it is imported or discarded."""

    source = models.ForeignKey(Source, models.CASCADE, related_name="deliveries")
    key = models.UUIDField(default=uuid.uuid4, unique=True)
    name = models.CharField(max_length=255, blank=True)  # only until it is settled
    seen_as = models.CharField(max_length=64, db_index=True)  # a hash of its path, size and time
    digest = models.CharField(max_length=64)  # of its content
    state = models.CharField(max_length=10, choices=DeliveryState, default=DeliveryState.QUEUED)
    outcome = models.TextField(blank=True)  # never quotes the file
    received_at = models.DateTimeField(default=timezone.now)

    objects = DeliveryQuerySet.as_manager()

    class Meta:
        ordering = ["pk"]

    def __str__(self) -> str:
        return f"delivery {self.pk}"

    def get_absolute_url(self) -> str:
        return reverse("delivery", args=[self.pk])

    @property
    def copy(self) -> Path:
        return Path(settings.DATA_DIR, "deliveries", self.key.hex)
