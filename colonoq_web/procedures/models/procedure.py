"""A procedure, who may see it, and what imports remember.

Migrations import the validators from here.
"""

import math
from collections.abc import Mapping
from datetime import date, timedelta
from typing import Any, Self

from django.core.exceptions import ValidationError
from django.core.validators import MaxValueValidator, MinValueValidator
from django.db import models, transaction
from django.urls import reverse
from django.utils import timezone

from colonoq_web.accounts.models import Site, User
from colonoq_web.accounts.names import names_nothing
from colonoq_web.accounts.roles import Role
from colonoq_web.procedures.models.physician import Physician
from colonoq_web.procedures.references import reference_key
from colonoq_web.procedures.transactions import stamp

# The Boston bowel preparation score (BBPS) is a total, and three segments that add up to it.
SEGMENTS = ("bbps_right", "bbps_transverse", "bbps_left")
BEST_SEGMENT = 3

TIMES = ("started_at", "ended_at")
_LONGEST_PROCEDURE_H = 24

# Of procedures from a public data set, which gives none.
PLACEHOLDER_DATE = date(2000, 1, 1)
_EARLIEST_DATE = date(1990, 1, 1)


class Indication(models.TextChoices):
    SCREENING = "screening"
    SURVEILLANCE = "surveillance"
    DIAGNOSTIC = "diagnostic"
    POSITIVE_TEST = "positive_test", "Positive stool test"
    IBD = "ibd", "Inflammatory bowel disease"
    GENETIC = "genetic", "Genetic syndrome"
    THERAPEUTIC = "therapeutic"
    EMERGENCY = "emergency"


class Sex(models.TextChoices):
    FEMALE = "female"
    MALE = "male"
    OTHER = "other"


class CountsFrom(models.TextChoices):
    """Where a procedure's adenomas and serrated lesions come from, unless they were entered."""

    FINDINGS = "findings"
    NO_JAR = "no_jar"  # The laboratory's file is complete, and has no jar for it.


class Status(models.TextChoices):
    NO_VIDEO = "no_video", "No video"
    QUEUED = "queued", "Waiting"
    RUNNING = "running", "Analysing"
    SCORED = "scored"
    FAILED = "failed"


def validate_finite(value: float) -> None:
    if not math.isfinite(value):
        raise ValidationError("Enter a number.")


def validate_half_points(value: float) -> None:
    if value * 2 % 1:
        raise ValidationError("Enter whole or half points.")


def validate_performed_on(value: date) -> None:
    # A day's grace, for a server in another time zone than the unit.
    if value > timezone.localdate() + timedelta(days=1):
        raise ValidationError("This date is in the future.")
    if value < _EARLIEST_DATE:
        raise ValidationError(f"This date is before {_EARLIEST_DATE.year}. Check the year.")


def _count(
    label: str, most: int = 500
) -> "models.PositiveSmallIntegerField[int | None, int | None]":
    return models.PositiveSmallIntegerField(
        label, null=True, blank=True, validators=[MaxValueValidator(most)]
    )


def _measure(label: str, most: float) -> "models.FloatField[float | None, float | None]":
    validators = [validate_finite, MinValueValidator(0), MaxValueValidator(most)]
    return models.FloatField(label, null=True, blank=True, validators=validators)  # type: ignore[arg-type]


def visibility(user: User) -> models.Q:
    """The procedures that a user may see, as a condition for a query or for the audit's mirror."""
    if user.role == Role.ADMIN:
        return models.Q()
    at_own_sites = models.Q(site__in=user.sites.all())
    if user.role == Role.PHYSICIAN:
        return at_own_sites & models.Q(physician__in=Physician.objects.filter(user=user))
    return at_own_sites


class ProcedureQuerySet(models.QuerySet["Procedure"]):
    def visible_to(self, user: User) -> Self:
        return self.filter(visibility(user))

    def with_reference(self, reference: str) -> Self:
        """Whatever its letter case, as no site has two references that differ in that alone."""
        alike = self.filter(reference_key=reference_key(reference)).values_list("pk", "reference")
        return self.filter(
            pk__in=[pk for pk, its in alike if its.casefold() == reference.casefold()]
        )

    def touch(self) -> int:
        """Stamp them as changed, which also holds them until the transaction ends."""
        with transaction.atomic(savepoint=False):
            return self.update(updated_at=stamp())


class Procedure(models.Model):
    """An empty optional field is unknown, and unknown is never zero."""

    reference = models.CharField(max_length=100)
    reference_key = models.TextField(db_index=True, editable=False)  # to find it in a file name
    site = models.ForeignKey(Site, models.PROTECT, related_name="procedures")
    physician = models.ForeignKey(Physician, models.PROTECT, related_name="procedures")
    performed_on = models.DateField("date", db_index=True, validators=[validate_performed_on])
    room = models.CharField(max_length=50, blank=True, default="")
    started_at = models.DateTimeField("start", null=True, blank=True)
    ended_at = models.DateTimeField("end", null=True, blank=True)
    trainee = models.CharField(max_length=100, blank=True, default="")  # beside the physician

    polyps = _count("polyps")
    adenomas = _count("adenomas")
    serrated_lesions = _count("serrated lesions")
    counts_from = models.CharField(
        max_length=10, choices=CountsFrom, blank=True, default="", editable=False
    )
    age = _count("age", most=120)
    sex = models.CharField(max_length=10, choices=Sex, blank=True)
    indication = models.CharField(max_length=20, choices=Indication, blank=True)
    cecum_reached = models.BooleanField(null=True, blank=True)
    bbps = models.FloatField(
        "bowel preparation (BBPS)",
        null=True,
        blank=True,
        validators=[validate_half_points, MinValueValidator(0), MaxValueValidator(9)],
    )
    bbps_right = _count("BBPS, right colon", most=BEST_SEGMENT)
    bbps_transverse = _count("BBPS, transverse colon", most=BEST_SEGMENT)
    bbps_left = _count("BBPS, left colon", most=BEST_SEGMENT)
    withdrawal_min = _measure("reported withdrawal (minutes)", most=240)
    # True or False by a local measure's key. A key that is absent is unknown.
    measures = models.JSONField(default=dict, db_default={}, blank=True)
    withdrawal_start_s = _measure("withdrawal start", most=24 * 3600)
    marks_confirmed = models.BooleanField(default=False)

    # Kept in step with the jobs and the score by every rescore.
    status = models.CharField(
        max_length=10, choices=Status, default=Status.NO_VIDEO, editable=False
    )
    error = models.TextField(blank=True, editable=False)
    updated_at = models.DateTimeField(default=timezone.now, editable=False)  # for the change feed

    objects = ProcedureQuerySet.as_manager()

    class Meta:
        constraints = [
            models.UniqueConstraint(
                fields=["site", "reference"],
                name="one_reference_per_site",
                violation_error_message="This site already has a procedure with this reference.",
            )
        ]
        indexes = [
            models.Index(fields=["updated_at", "id"], name="procedures_by_change"),
            models.Index(fields=["site", "physician"], name="procedures_by_place"),
            models.Index(fields=["reference", "site"], name="procedures_by_reference"),
        ]

    def __str__(self) -> str:
        return f"procedure {self.pk}"  # The reference could identify a patient in a log.

    @transaction.atomic(savepoint=False)
    def save(self, *args: Any, **kwargs: Any) -> None:
        self.reference_key = reference_key(self.reference)
        self.updated_at = stamp()
        super().save(*args, **kwargs)

    def get_absolute_url(self) -> str:
        return reverse("procedure", args=[self.pk])

    @property
    def physician_identifier(self) -> str:
        return self.physician.identifier

    @property
    def bbps_segments(self) -> list[int | None]:
        return [getattr(self, name) for name in SEGMENTS]

    def clean(self) -> None:
        if self._state.adding and self.reference and names_nothing(self.reference):
            raise ValidationError({"reference": "This is a placeholder, not a reference."})
        if not _total_fits(self.bbps, self.bbps_segments):
            raise ValidationError({"bbps": "This is not the sum of its segments."})
        self._check_counts()
        self._check_times()

    def _check_times(self) -> None:
        day, start, end = self.performed_on, self.started_at, self.ended_at
        if day and start and timezone.localdate(start) != day:
            message = f"This is not on the procedure's date, {day}, in local time."
            raise ValidationError({"started_at": message})
        if start and end:
            # By timestamp, since two local times compare by the clock, which may be put back.
            if not 0 < end.timestamp() - start.timestamp() < _LONGEST_PROCEDURE_H * 3600:
                raise ValidationError({"ended_at": "The end must follow the start, within a day."})
        elif day and end and (timezone.localdate(end) - day).days not in (0, 1):
            message = f"This is not on the procedure's date, {day}, or the day after."
            raise ValidationError({"ended_at": message})

    def _check_counts(self) -> None:
        # A biopsy may hold an adenoma, and one polyp may fill two jars.
        if self.polyps is None or self.counts_from == CountsFrom.FINDINGS:
            return
        counts = {"adenomas": self.adenomas, "serrated_lesions": self.serrated_lesions}
        for field, count in counts.items():
            if count is not None and count > self.polyps:
                raise ValidationError({field: f"This is more than the {self.polyps} polyps found."})


def implied_times(given: Mapping[str, Any], stored: Mapping[str, Any]) -> dict[str, Any]:
    """The times that a new date erases. Moved to that day, they could attract another's video."""
    if given.get("performed_on") in (None, stored.get("performed_on")):
        return {}
    return {name: None for name in TIMES if name not in given and stored.get(name)}


def implied_preparation(given: Mapping[str, Any], stored: Mapping[str, Any]) -> dict[str, Any]:
    """The BBPS fields that a write must also change: most know only the total or only segments."""
    before = [stored.get(name) for name in SEGMENTS]
    segments = [given.get(name, stored.get(name)) for name in SEGMENTS]
    total = given.get("bbps", stored.get("bbps"))
    stated = segments != before or all(name in given for name in SEGMENTS)
    if stated and None not in segments and given.get("bbps") is None:
        return {"bbps": float(sum(segments))}
    new_total = segments == before and total != stored.get("bbps")
    # Three segments would leave an erased total known.
    outdated = new_total and (
        None not in segments if total is None else not _total_fits(total, segments)
    )
    return dict.fromkeys(SEGMENTS) if outdated else {}


def _total_fits(total: float | None, segments: list[int | None]) -> bool:
    if total is None:
        return True
    least = sum(filter(None, segments))
    return least <= total <= least + BEST_SEGMENT * segments.count(None)


class ImportMapping(models.Model):
    """How one user's imports have mapped columns and values. The command line has no user."""

    user = models.OneToOneField(User, models.CASCADE, null=True, related_name="+")
    # The latest, at whichever site.
    columns = models.JSONField(default=dict)
    values = models.JSONField(default=dict)
    # For a site's id, its "columns" and each field's values.
    by_site = models.JSONField(default=dict)

    def __str__(self) -> str:
        return f"import mapping {self.pk}"
