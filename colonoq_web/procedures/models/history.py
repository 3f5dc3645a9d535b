"""Who or what changed a procedure, and which of its values people have corrected.

Values are stored as `values.plain` gives them. People and sources are named in text, so that an
entry outlives them.
"""

from typing import Self

from django.db import models
from django.utils import timezone

from colonoq_web.accounts.models import Site, User
from colonoq_web.procedures.models.procedure import Procedure


class Via(models.TextChoices):
    HAND = "hand", "By hand"
    DISPUTE = "dispute", "Accepted dispute"
    API = "api", "API"
    IMPORT = "import", "Import"
    WATCHED_IMPORT = "watched_import", "Import from a watched folder"
    LABORATORY = "laboratory", "Laboratory's file"
    WATCHED_LABORATORY = "watched_laboratory", "Laboratory's file from a watched folder"
    ASSIGNMENT = "assignment", "Decision on waiting jars"
    CLASSIFICATION = "classification", "Diagnosis classified"
    COMPLETENESS = "completeness", "Declaration that the jars are complete"
    MERGE = "merge", "Merge of physicians"
    AUTOMATIC = "automatic", "ColonoQ"


class Event(models.TextChoices):
    CREATED = "created", "Added"
    CHANGED = "changed"
    CORRECTED = "corrected"
    COUNTED = "counted", "Counted from the findings"
    # In these, no value changes.
    WITHHELD = "withheld", "Sent, but the correction stays"
    DECLINED = "declined", "Declined, and the correction stays"
    RELEASED = "released", "Correction released"


class HistoryEntry(models.Model):
    procedure = models.ForeignKey(Procedure, models.CASCADE, related_name="history")
    at = models.DateTimeField(default=timezone.now)
    event = models.CharField(max_length=10, choices=Event)
    via = models.CharField(max_length=20, choices=Via)
    user = models.CharField(max_length=100, blank=True)  # none for a command or a watched folder
    source = models.CharField(max_length=100, blank=True)
    reason = models.TextField(blank=True)
    changes = models.JSONField(default=list)  # each a name, its value before, and its value after

    class Meta:
        verbose_name_plural = "history entries"

    def __str__(self) -> str:
        return f"history entry {self.pk}"


class CorrectionQuerySet(models.QuerySet["Correction"]):
    def visible_to(self, user: User) -> Self:
        """Looked up from the few corrections, since every page counts those that wait."""
        own = Procedure.objects.visible_to(user).filter(pk=models.OuterRef("procedure"))
        return self.filter(models.Exists(own))

    def waiting(self) -> Self:
        """Those for which a source has sent a further value, on which nobody has decided."""
        return self.filter(waits_since__isnull=False)


class Correction(models.Model):
    """A value of a procedure that imports and the API leave as a person has set it."""

    procedure = models.ForeignKey(Procedure, models.CASCADE, related_name="corrections")
    name = models.CharField(max_length=70)  # a field's, or a local measure's key
    by_dispute = models.BooleanField(default=False)
    # Both are by name, since they also cover the values that depend on this one.
    replaced = models.JSONField(default=dict)  # lists of those that are known to be outdated
    offered = models.JSONField(default=dict)  # what a source has sent since
    waits_since = models.DateTimeField(null=True, db_index=True)

    objects = CorrectionQuerySet.as_manager()

    class Meta:
        ordering = ["pk"]
        constraints = [
            models.UniqueConstraint(fields=["procedure", "name"], name="one_correction_a_value")
        ]

    def __str__(self) -> str:
        return f"correction of {self.name}"


class FormerReference(models.Model):
    """How a source goes on naming a procedure whose site or reference has been corrected."""

    procedure = models.ForeignKey(Procedure, models.CASCADE, related_name="former_references")
    site = models.ForeignKey(Site, models.CASCADE, related_name="+")
    reference = models.CharField(max_length=100)
    performed_on = models.DateField()

    def __str__(self) -> str:
        return f"former reference of procedure {self.procedure_id}"
