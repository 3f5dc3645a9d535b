"""Segmented frames, their concepts and shares, and dismissed polyp suggestions."""

import uuid
from pathlib import Path
from typing import Self

from django.conf import settings
from django.db import models

from colonoq_web.accounts.models import User
from colonoq_web.analysis.models.video import Extraction
from colonoq_web.procedures.models import Procedure, Video

SHARE_FIELDS = tuple(f"share_{cluster}" for cluster in range(30))


def concept_folder(key: uuid.UUID) -> Path:
    return Path(settings.DATA_DIR, "concepts", key.hex)


class StoredConceptSet(models.Model):
    """What people have made of a set's clusters. The starter has a row once it has been edited."""

    name = models.CharField(max_length=100, unique=True)
    key = models.UUIDField(null=True, unique=True)  # None for the starter, which has no folder here
    cluster_names = models.JSONField()  # clusters of one name are one concept
    hidden_names = models.JSONField(default=list)
    # Each as it was before its first merge, so that a split can bring it back.
    merged_concepts = models.JSONField(default=list)
    added_at = models.DateTimeField(auto_now_add=True)

    def __str__(self) -> str:
        return self.name


class ConceptActivation(models.Model):
    """The newest names the concept set in use. With none, that is the starter."""

    name = models.CharField(max_length=100)
    made_by = models.ForeignKey(User, models.SET_NULL, null=True, related_name="+")
    made_at = models.DateTimeField(auto_now_add=True)

    class Meta:
        ordering = ["-pk"]

    def __str__(self) -> str:
        return f"concept activation {self.pk}"


class FrameState(models.TextChoices):
    WAITING = "waiting"
    DONE = "done"
    FAILED = "failed"


class FrameQuerySet(models.QuerySet["Frame"]):
    def visible_to(self, user: User) -> Self:
        return self.filter(extraction__video__procedure__in=Procedure.objects.visible_to(user))

    def of_procedure(self, procedure_id: int) -> Self:
        own = self.filter(extraction__video__procedure=procedure_id)
        return own.select_related("extraction__video")


class Frame(models.Model):
    """One second of a video, segmented. It goes with its extraction, so a new crop removes it."""

    extraction = models.ForeignKey(Extraction, models.CASCADE, related_name="frames")
    second = models.PositiveIntegerField()
    requested = models.BooleanField(default=False)  # by a reviewer
    chosen = models.BooleanField(default=False)  # automatically, for this withdrawal or an earlier
    # Chosen for this withdrawal. No other frame counts towards shares: reviewers pick the unusual.
    counts = models.BooleanField(default=False)
    state = models.CharField(max_length=10, choices=FrameState, default=FrameState.WAITING)
    error = models.TextField(blank=True)
    shows_polyp = models.BooleanField(default=False)

    objects = FrameQuerySet.as_manager()

    class Meta:
        constraints = [
            models.UniqueConstraint(fields=["extraction", "second"], name="one_frame_a_second")
        ]

    def __str__(self) -> str:
        return f"frame {self.pk}"

    @property
    def picture(self) -> Path:
        """It may have been deleted with the video's other pictures."""
        return self.extraction.folder / f"frame-{self.pk}.jpg"

    @property
    def segments(self) -> Path:
        return self.extraction.folder / f"frame-{self.pk}.safetensors"


class SamplingState(models.TextChoices):
    DUE = "due"  # its frames have yet to be chosen
    SEGMENTING = "segmenting"
    SETTLED = "settled"


class Sampling(models.Model):
    """The frame selection of one withdrawal. When that moves, a new row replaces this one."""

    procedure = models.OneToOneField(Procedure, models.CASCADE, related_name="sampling")
    basis = models.TextField()  # the parts and the withdrawal
    state = models.CharField(
        max_length=10, choices=SamplingState, default=SamplingState.DUE, db_index=True
    )
    error = models.TextField(blank=True)  # why no frames could be chosen

    def __str__(self) -> str:
        return f"frame selection of procedure {self.procedure_id}"


class ConceptShares(models.Model):
    """Each cluster's mean share of a selection's frames, by one concept set.

    A column for each cluster lets one pass of SQL merge clusters within each procedure and then
    take means and variances across procedures.
    """

    sampling = models.ForeignKey(Sampling, models.CASCADE, related_name="shares")
    concept_set = models.CharField(max_length=100)
    frames = models.PositiveSmallIntegerField()  # with none, every share is 0

    class Meta:
        constraints = [
            models.UniqueConstraint(fields=["sampling", "concept_set"], name="one_row_a_set")
        ]

    def __str__(self) -> str:
        return f"shares {self.pk}"

    @property
    def by_cluster(self) -> list[float]:
        return [getattr(self, name) for name in SHARE_FIELDS]


for _name in SHARE_FIELDS:
    models.FloatField(default=0.0).contribute_to_class(ConceptShares, _name)


class Dismissal(models.Model):
    """A suggested stretch in which a reviewer saw no polyp. It outlasts a new crop."""

    video = models.ForeignKey(Video, models.CASCADE, related_name="+")
    start_offset_s = models.FloatField()
    end_offset_s = models.FloatField()
    made_by = models.ForeignKey(User, models.SET_NULL, null=True, related_name="+")
    made_at = models.DateTimeField(auto_now_add=True)

    def __str__(self) -> str:
        return f"dismissal {self.pk}"
