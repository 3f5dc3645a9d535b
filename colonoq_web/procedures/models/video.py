"""A video, and who may see it."""

import uuid
from pathlib import Path
from typing import Self

from django.conf import settings
from django.db import models

from colonoq_web.accounts.models import Site, User
from colonoq_web.accounts.roles import Right
from colonoq_web.procedures.models.procedure import Procedure


class TimeSource(models.TextChoices):
    NONE = "none"
    GIVEN = "given", "its sender"
    NAME = "name", "its name"
    DICOM = "dicom", "its DICOM tags"
    TAG = "tag", "its tags"
    LOCAL_TAG = "local_tag", "its tags, read as local time"
    FILE = "file", "the time at which the file was last changed"


class TimeMatch(models.TextChoices):
    """Of a video that found its procedure by room and time, and that nobody has confirmed."""

    CLEAR = "clear"
    DOUBTFUL = "doubtful"  # It would wait again, but that would remove a reviewer's marks.


class VideoQuerySet(models.QuerySet["Video"]):
    def visible_to(self, user: User) -> Self:
        if Right.RECORD in user.rights:
            return self.filter(site__in=Site.objects.visible_to(user))
        return self.filter(procedure__in=Procedure.objects.visible_to(user))


class Video(models.Model):
    """One uploaded file. Once it is assigned, it is one part of its procedure."""

    site = models.ForeignKey(Site, models.PROTECT, related_name="videos")
    procedure = models.ForeignKey(Procedure, models.CASCADE, null=True, related_name="videos")
    position = models.PositiveIntegerField(default=0)
    placed_by_hand = models.BooleanField(default=False)
    all_colon = models.BooleanField(default=False)  # a reviewer's word that it shows no other organ
    # For matching and ordering. It may name a patient: never put it in a path, a log or the API.
    name = models.CharField(max_length=255)
    key = models.UUIDField(default=uuid.uuid4, unique=True)
    size = models.BigIntegerField()
    fingerprint = models.CharField(max_length=64, db_index=True)
    width = models.PositiveIntegerField()
    height = models.PositiveIntegerField()
    # The header's claim, if it makes one, until the analysis has measured it.
    duration_s = models.FloatField(null=True)
    received_at = models.DateTimeField(auto_now_add=True)

    # As its folder, name, tags or sender has it, which need not be the report's spelling.
    room = models.CharField(max_length=50, blank=True, default="")
    room_hashes = models.TextField(blank=True, default="")  # of folders that may be rooms
    recorded_at = models.DateTimeField(null=True)  # its start, by the recorder's clock
    # Empty until it has been looked for.
    time_source = models.CharField(max_length=10, choices=TimeSource, blank=True, default="")
    # A name such as 13-02-2026 shows the recorder's order. 03-02-2026 has a start for each order.
    date_order = models.CharField(max_length=3, blank=True, default="")
    date_readings = models.JSONField(null=True, default=None)
    time_match = models.CharField(max_length=10, choices=TimeMatch, blank=True, default="")
    unassigned_from = models.ForeignKey(Procedure, models.SET_NULL, null=True, related_name="+")

    objects = VideoQuerySet.as_manager()

    class Meta:
        ordering = ["position", "pk"]
        indexes = [
            models.Index(fields=["site", "recorded_at"], name="videos_by_time"),
            models.Index(
                fields=["site"], name="videos_in_doubt", condition=models.Q(time_match="doubtful")
            ),
            models.Index(
                fields=["site", "procedure"],
                name="videos_waiting",
                condition=models.Q(procedure=None),
            ),
            models.Index(
                fields=["site"],
                name="videos_of_two_dates",
                condition=models.Q(date_readings__isnull=False),
            ),
        ]

    def __str__(self) -> str:
        return f"video {self.pk}"

    @property
    def folder(self) -> Path:
        """Holds the original and everything made from it."""
        return Path(settings.DATA_DIR, "videos", self.key.hex)

    @property
    def middle_second(self) -> int:
        return int((self.duration_s or 0) / 2)

    @property
    def original(self) -> Path:
        return self.folder / "original"


class MatchingProgress(models.Model):
    """Up to when a site's changes have been considered for matching."""

    site = models.OneToOneField(Site, models.CASCADE, primary_key=True, related_name="+")
    checked_at = models.DateTimeField()
    # The sweep's own, before which no change can still be uncommitted.
    settled_at = models.DateTimeField(null=True)

    def __str__(self) -> str:
        return f"matching at site {self.pk}"


class WeighedDay(models.Model):
    """A day's procedures as they were last weighed, so that it is not done again in vain."""

    site = models.ForeignKey(Site, models.CASCADE, related_name="+")
    day = models.DateField()
    digest = models.CharField(max_length=32)
    likeliest = models.JSONField(default=dict)  # a procedure's id, by each waiting video's

    class Meta:
        constraints = [models.UniqueConstraint(fields=["site", "day"], name="weighed_once")]

    def __str__(self) -> str:
        return f"weighed day {self.pk}"
