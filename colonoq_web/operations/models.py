"""Heartbeats, what retention has deleted, and what other systems have been told."""

import uuid
from typing import Self

from django.db import models
from django.utils import timezone

from colonoq_web.procedures.models import Procedure, Video


class Service(models.TextChoices):
    WORKER = "worker"
    SWEEP = "sweep"


class HeartbeatQuerySet(models.QuerySet["Heartbeat"]):
    def alive(self) -> Self:
        return self.filter(alive_until__gt=timezone.now())


class Heartbeat(models.Model):
    """A process that says it is running. Only people read this: jobs go by their own leases."""

    service = models.CharField(max_length=10, choices=Service)
    name = models.CharField(max_length=255)  # host:pid, as in Job.worker
    queues = models.JSONField(default=list)
    version = models.CharField(max_length=50)
    seen_at = models.DateTimeField()
    alive_until = models.DateTimeField()

    objects = HeartbeatQuerySet.as_manager()

    class Meta:
        ordering = ["-service", "name"]
        constraints = [models.UniqueConstraint(fields=["service", "name"], name="one_heartbeat")]

    def __str__(self) -> str:
        return f"{self.service} {self.name}"

    @property
    def is_alive(self) -> bool:
        return self.alive_until > timezone.now()


class Expiry(models.Model):
    """When retention deleted a video's files."""

    video = models.OneToOneField(Video, models.CASCADE, primary_key=True, related_name="expiry")
    original_at = models.DateTimeField(null=True)
    pictures_at = models.DateTimeField(null=True)

    def __str__(self) -> str:
        return f"expiry of video {self.video_id}"


class Installation(models.Model):
    """One row, whose key tells this installation from others. A backup carries it along."""

    key = models.UUIDField(default=uuid.uuid4)

    def __str__(self) -> str:
        return f"installation {self.key}"


class PublishedMeasure(models.Model):
    """One measure of a score, as it was last given out through FHIR."""

    procedure = models.ForeignKey(Procedure, models.CASCADE, related_name="+", db_index=False)
    name = models.CharField(max_length=30)  # the score's field
    value = models.FloatField(null=True)
    context = models.JSONField(default=dict)  # the date, model and so on; empty once taken back
    issued_at = models.DateTimeField()
    was_final = models.BooleanField(default=False)  # now or ever before
    amended = models.BooleanField(default=False)

    class Meta:
        constraints = [
            models.UniqueConstraint(fields=["procedure", "name"], name="one_published_measure")
        ]

    def __str__(self) -> str:
        return f"published {self.name} of procedure {self.procedure_id}"
