from dataclasses import asdict
from pathlib import Path
from typing import Self

from django.conf import settings
from django.db import models

from colonoq_web.analysis.models.extraction import Extraction
from inference.encoder_id import EncoderId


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
