import uuid
from pathlib import Path

from django.conf import settings
from django.db import models

from colonoq_web.accounts.models import User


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
