"""A video, and who may see it."""

import uuid
from pathlib import Path
from typing import Self

from django.conf import settings
from django.db import models

from colonoq_web.accounts.models import Site, User
from colonoq_web.accounts.roles import Right
from colonoq_web.procedures.models.procedure import Procedure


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

    objects = VideoQuerySet.as_manager()

    class Meta:
        ordering = ["position", "pk"]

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
