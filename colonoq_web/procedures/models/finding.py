"""Findings, and what is kept while the laboratory's jars find their procedures and diagnoses."""

from typing import Self

from django.core.validators import MaxValueValidator, MinValueValidator
from django.db import models
from django.utils import timezone

from colonoq_web.accounts.models import Site, User
from colonoq_web.accounts.roles import Right
from colonoq_web.procedures.models.procedure import Procedure, validate_finite


class Histology(models.TextChoices):
    ADENOMA = "adenoma"
    SERRATED = "serrated", "Serrated lesion"
    BOTH = "adenoma_and_serrated", "Adenoma and serrated lesion"
    CARCINOMA = "carcinoma"
    OTHER = "other", "Neither adenoma nor serrated lesion"
    OUTSIDE = "outside", "Left out: not from this colonoscopy"


class Place(models.TextChoices):
    CECUM = "cecum"
    ASCENDING = "ascending", "Ascending colon"
    HEPATIC_FLEXURE = "hepatic_flexure", "Hepatic flexure"
    TRANSVERSE = "transverse", "Transverse colon"
    SPLENIC_FLEXURE = "splenic_flexure", "Splenic flexure"
    DESCENDING = "descending", "Descending colon"
    SIGMOID = "sigmoid", "Sigmoid colon"
    RECTUM = "rectum"
    RIGHT = "right", "Right colon"
    LEFT = "left", "Left colon"


class FindingKind(models.TextChoices):
    POLYP = "polyp"  # as the endoscopist reported it
    JAR = "jar"  # as the laboratory did


class ReportStatus(models.TextChoices):
    FINAL = "final"
    AMENDED = "amended"
    CANCELLED = "cancelled"


def _managed_by(user: User) -> models.Q:
    sites = Site.objects.visible_to(user) if Right.MANAGE in user.rights else Site.objects.none()
    return models.Q(site__in=sites)


class WordingQuerySet(models.QuerySet["Wording"]):
    def visible_to(self, user: User) -> Self:
        return self.filter(_managed_by(user))

    def waiting(self) -> Self:
        return self.filter(histology="")


class Wording(models.Model):
    """A diagnosis that the rules do not understand. It may name a patient, so only its keyed hash
    stays once a person has classified it."""

    key = models.CharField(primary_key=True, max_length=60)  # the hash, a dash and the site's id
    site = models.ForeignKey(Site, models.CASCADE, related_name="+")
    place = models.TextField(blank=True)  # if that is in doubt too
    text = models.TextField(blank=True)
    histology = models.CharField(max_length=20, choices=Histology, blank=True, db_index=True)

    objects = WordingQuerySet.as_manager()

    def __str__(self) -> str:
        return "a diagnosis"


class LabReportQuerySet(models.QuerySet["LabReport"]):
    def visible_to(self, user: User) -> Self:
        return self.filter(_managed_by(user))

    def waiting(self) -> Self:
        return self.filter(procedure=None, by_hand=False)


class LabReport(models.Model):
    """The jars of one examination, unless a reference led straight to their procedure.

    It waits, or remembers where they went: to a procedure, or by hand to none.
    """

    site = models.ForeignKey(Site, models.CASCADE, related_name="+")
    reference = models.CharField(max_length=100, blank=True)
    patient = models.CharField(max_length=32, blank=True)  # a keyed hash, for a limited time
    day = models.DateField(null=True)  # of collection or receipt
    case = models.CharField(max_length=50, blank=True)
    procedure = models.ForeignKey(Procedure, models.CASCADE, null=True, related_name="+")
    by_hand = models.BooleanField(default=False)
    candidates = models.ManyToManyField(Procedure, related_name="offered_reports")
    received_at = models.DateTimeField(default=timezone.now, db_index=True)

    objects = LabReportQuerySet.as_manager()

    def __str__(self) -> str:
        return f"laboratory report {self.pk}"


class Finding(models.Model):
    """One polyp or jar. It belongs to a procedure, or to a report that waits for one."""

    procedure = models.ForeignKey(Procedure, models.CASCADE, null=True, related_name="findings")
    report = models.ForeignKey(LabReport, models.CASCADE, null=True, related_name="jars")
    kind = models.CharField(max_length=5, choices=FindingKind)
    case = models.CharField(max_length=50, blank=True)  # the laboratory's own number
    label = models.CharField(max_length=20, blank=True)
    place = models.CharField(max_length=20, choices=Place, blank=True)
    size_mm = models.FloatField(
        "size (mm)",
        null=True,
        blank=True,
        validators=[validate_finite, MinValueValidator(0), MaxValueValidator(300)],
    )
    histology = models.CharField(max_length=20, choices=Histology, blank=True)  # empty is pending
    wording = models.ForeignKey(Wording, models.SET_NULL, null=True, related_name="findings")
    # Keyed hashes of what its source said last, and before. Empty if a person added it.
    version = models.CharField(max_length=16, blank=True)
    superseded = models.TextField(blank=True)
    reported_on = models.DateField(null=True)
    from_file = models.BooleanField(default=False)  # the laboratory's, and not the API
    status = models.CharField(max_length=10, choices=ReportStatus, blank=True)
    corrected = models.BooleanField(default=False)

    class Meta:
        ordering = ["pk"]

    def __str__(self) -> str:
        return f"finding {self.pk}"


class PatientKey(models.Model):
    """A keyed hash of an examination's patient number, at a site that has opted in."""

    site = models.ForeignKey(Site, models.CASCADE, related_name="+")
    digest = models.CharField(max_length=32)
    procedure = models.OneToOneField(
        Procedure, models.CASCADE, null=True, related_name="patient_key"
    )
    day = models.DateField(null=True)  # of an `OtherExamination`, which has no procedure
    received_at = models.DateTimeField(default=timezone.now, db_index=True)

    def __str__(self) -> str:
        return f"patient key {self.pk}"


class OtherExamination(models.Model):
    """A sigmoidoscopy or the like that an import left out, so that its jars are left out too."""

    site = models.ForeignKey(Site, models.CASCADE, related_name="+")
    reference = models.TextField()

    class Meta:
        constraints = [
            models.UniqueConstraint(fields=["site", "reference"], name="one_other_examination")
        ]

    def __str__(self) -> str:
        return f"other examination {self.pk}"


class Completeness(models.Model):
    """The days for which a manager has declared that every jar has been imported."""

    site = models.OneToOneField(Site, models.CASCADE, related_name="completeness")
    first = models.DateField()
    last = models.DateField()

    def __str__(self) -> str:
        return f"complete from {self.first} to {self.last}"
