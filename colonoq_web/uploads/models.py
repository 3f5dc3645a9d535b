"""Resumable uploads, and the files that were seen in a watched folder."""

import time
import uuid
from datetime import datetime, timedelta
from pathlib import Path
from typing import Self

from django.conf import settings
from django.db import models
from django.urls import reverse
from django.utils import timezone

from colonoq_web.accounts.models import Site, User
from colonoq_web.accounts.roles import Right
from colonoq_web.procedures.models import Procedure, Video

SILENCE_S = 60


class UploadQuerySet(models.QuerySet["Upload"]):
    def visible_to(self, user: User) -> Self:
        """Colleagues see an unfinished upload and can discard it. Only its sender can go on."""
        sites = Site.objects.visible_to(user)
        # A procedure can move to another site while its video is on the way.
        here = models.Q(procedure=None, site__in=sites) | models.Q(procedure__site__in=sites)
        own_or_unfinished = models.Q(user=user) | models.Q(video=None)
        return self.filter(here, own_or_unfinished) if Right.RECORD in user.rights else self.none()


class Upload(models.Model):
    """A file on its way in. The bytes on disk, not a column, say how far it has come."""

    id = models.UUIDField(primary_key=True, default=uuid.uuid4)
    user = models.ForeignKey(User, models.CASCADE, related_name="+")
    site = models.ForeignKey(Site, models.CASCADE, related_name="+")
    procedure = models.ForeignKey(Procedure, models.CASCADE, null=True, related_name="uploads")
    name = models.CharField(max_length=255)
    # The client's own sign that it holds the same file, such as the time it was last changed.
    resume_key = models.CharField(max_length=100, blank=True)
    metadata = models.TextField(blank=True)  # the header as it was sent, which tus gives back
    length = models.BigIntegerField()
    # What its sender says of the recording.
    room = models.CharField(max_length=50, blank=True, default="")
    recorded_at = models.DateTimeField(null=True)
    modified_at = models.DateTimeField(null=True)
    video = models.ForeignKey(Video, models.CASCADE, null=True, related_name="+")
    was_known = models.BooleanField(default=False)  # the video had been received before
    started_at = models.DateTimeField(auto_now_add=True)

    objects = UploadQuerySet.as_manager()

    def __str__(self) -> str:
        return f"upload {self.pk}"

    def get_absolute_url(self) -> str:
        return reverse("api:upload", args=[self.pk])

    @property
    def path(self) -> Path:
        return Path(settings.FILE_UPLOAD_TEMP_DIR, f"{self.id.hex}.tus")

    @property
    def offset(self) -> int:
        if self.video_id is not None:
            return self.length
        try:
            return self.path.stat().st_size
        except FileNotFoundError:
            return 0

    @property
    def share(self) -> float:
        return self.offset / self.length

    @property
    def silent_s(self) -> float:
        """How long ago its sender was last heard from."""
        try:
            heard = self.path.stat().st_mtime
        except FileNotFoundError:
            heard = self.started_at.timestamp()
        return time.time() - heard

    @property
    def heard_at(self) -> datetime:
        return timezone.now() - timedelta(seconds=self.silent_s)

    @property
    def is_live(self) -> bool:
        return self.silent_s < SILENCE_S


class WatchedFile(models.Model):
    """A file that `colonoq watch` or the sweep dealt with while no user was there to be told."""

    site = models.ForeignKey(Site, models.CASCADE, related_name="+")
    path_hash = models.CharField(max_length=64)
    size = models.BigIntegerField()
    modified_ns = models.BigIntegerField()
    video = models.ForeignKey(Video, models.SET_NULL, null=True, related_name="+")
    # Kept for a refused file only, until someone has read the refusal.
    name = models.CharField(max_length=255, blank=True)
    refusal = models.TextField(blank=True)

    class Meta:
        constraints = [models.UniqueConstraint(fields=["site", "path_hash"], name="one_per_path")]
        # The menu of every page counts them.
        indexes = [models.Index(fields=["site"], condition=~models.Q(refusal=""), name="refusals")]

    def __str__(self) -> str:
        return f"watched file {self.pk}"
