"""Models of Q, the evidence of their fits, and own encoders."""

import uuid
from dataclasses import asdict
from pathlib import Path
from typing import Self

from django.conf import settings
from django.db import models

from colonoq_web.accounts.models import User
from colonoq_web.analysis.models.video import Extraction
from colonoq_web.procedures.models import Procedure, Video
from inference.encoder_id import EncoderId
from inference.quality.score import SCORING_RULE


def model_folder(key: uuid.UUID) -> Path:
    return Path(settings.DATA_DIR, "models", key.hex)


class StoredModel(models.Model):
    """A fitted or imported model. The starter comes with the program and has no row."""

    name = models.CharField(max_length=100, unique=True)
    key = models.UUIDField(default=uuid.uuid4, unique=True)
    # Here, because people change them and a model's folder never changes.
    cluster_names = models.JSONField()
    report = models.JSONField(null=True)  # inference.evaluation.fit_report.Report; None if imported
    added_at = models.DateTimeField(auto_now_add=True)

    def __str__(self) -> str:
        return self.name

    @property
    def folder(self) -> Path:
        return model_folder(self.key)


class Activation(models.Model):
    """The newest names the model in use. With none, or with no model, that is the starter."""

    model = models.ForeignKey(StoredModel, models.PROTECT, null=True, related_name="+")
    rule = models.PositiveSmallIntegerField(default=SCORING_RULE)  # by which it rescored
    made_by = models.ForeignKey(User, models.SET_NULL, null=True, related_name="+")
    made_at = models.DateTimeField(auto_now_add=True)

    class Meta:
        ordering = ["-pk"]

    def __str__(self) -> str:
        return f"activation {self.pk}"


class HeldOutScore(models.Model):
    """As things stood at the fit, and by the model that was fitted without this procedure.

    Like a cluster's pictures, it goes when its procedure goes, and is never exported.
    """

    model = models.ForeignKey(StoredModel, models.CASCADE, related_name="held_out_scores")
    procedure = models.ForeignKey(Procedure, models.CASCADE, related_name="+")
    polyps = models.PositiveIntegerField()
    polyp_min = models.FloatField()
    withdrawal_min = models.FloatField()
    q_offline = models.FloatField()
    inspection_q_offline = models.FloatField()
    mean_q = models.FloatField()

    def __str__(self) -> str:
        return f"held-out score of procedure {self.procedure_id}"


class ClusterPicture(models.Model):
    """Where in a review copy an example of a cluster is."""

    model = models.ForeignKey(StoredModel, models.CASCADE, related_name="pictures")
    cluster = models.PositiveSmallIntegerField()
    video = models.ForeignKey(Video, models.CASCADE, related_name="+")
    second = models.PositiveIntegerField()

    def __str__(self) -> str:
        return f"picture of cluster {self.cluster}"


class StoredEncoderQuerySet(models.QuerySet["StoredEncoder"]):
    def known_as(self, identity: EncoderId) -> Self:
        return self.filter(**asdict(identity))


class StoredEncoder(models.Model):
    """A hospital's own encoder. The default one comes with the program and has no row."""

    name = models.CharField(max_length=255)
    weights_sha256 = models.CharField(max_length=64)
    preprocessing = models.PositiveIntegerField()
    width = models.PositiveIntegerField()  # of an embedding
    stopped = models.BooleanField(default=False)  # or else it embeds every video, new ones too
    added_at = models.DateTimeField(auto_now_add=True)

    objects = StoredEncoderQuerySet.as_manager()

    class Meta:
        ordering = ["-pk"]
        constraints = [
            models.UniqueConstraint(fields=["weights_sha256", "preprocessing"], name="one_encoder")
        ]

    def __str__(self) -> str:
        return f"{self.name} ({self.weights_sha256[:8]})"

    @property
    def identity(self) -> EncoderId:
        return EncoderId(self.name, self.weights_sha256, self.preprocessing)

    @property
    def folder(self) -> Path:
        return Path(settings.DATA_DIR, "encoders", self.identity.key)


class Embedding(models.Model):
    """A video's features by an own encoder. It goes with its extraction, as in a new crop."""

    extraction = models.ForeignKey(Extraction, models.CASCADE, related_name="embeddings")
    encoder = models.ForeignKey(StoredEncoder, models.PROTECT, related_name="embeddings")

    class Meta:
        constraints = [
            models.UniqueConstraint(fields=["extraction", "encoder"], name="one_embedding_by_each")
        ]

    def __str__(self) -> str:
        return f"embedding {self.pk}"
