"""Guidelines and their targets, signed-off audits and their follow-ups, and blind reviews."""

from typing import Self

from django.core.exceptions import ValidationError
from django.core.validators import MaxValueValidator, MinValueValidator
from django.db import models
from django.urls import reverse
from django.utils import timezone

from colonoq_web.accounts.models import Site, User
from colonoq_web.accounts.roles import Right, Role
from colonoq_web.procedures.models.physician import Physician
from colonoq_web.procedures.models.procedure import Procedure, validate_finite


class TargetKind(models.TextChoices):
    ADR = "adr", "Adenoma detection rate (%)"
    ADR_POSITIVE_TEST = "adr_positive_test", "ADR after a positive stool test (%)"
    SERRATED = "serrated_rate", "Serrated lesion rate (%)"
    APC = "apc", "Adenomas per colonoscopy"
    CECUM = "cecal_intubation", "Cecal intubation (%)"
    PREPARATION = "adequate_preparation", "Adequate preparation (%)"
    WITHDRAWAL = "withdrawal", "Mean withdrawal (minutes)"


_AMOUNTS = (TargetKind.APC, TargetKind.WITHDRAWAL)


class Profile(models.Model):
    """A guideline's targets, and which procedures its detection rates count."""

    name = models.CharField(max_length=100, unique=True)
    source = models.TextField(help_text="The publication that the figures come from.")
    is_default = models.BooleanField(default=False, editable=False)
    youngest_age = models.PositiveSmallIntegerField(
        null=True,
        blank=True,
        validators=[MaxValueValidator(120)],
        help_text="Younger patients are left out of adenoma and serrated lesion figures.",
    )
    excluded_indications = models.JSONField(default=list, blank=True)
    fewest_for_verdict = models.PositiveSmallIntegerField(
        "fewest procedures for a verdict", default=100, validators=[MinValueValidator(10)]
    )
    fewest_for_firm_verdict = models.PositiveSmallIntegerField(
        "fewest procedures for a verdict that is not provisional", default=250
    )

    class Meta:
        ordering = ["-is_default", "name"]

    def __str__(self) -> str:
        return self.name


class Target(models.Model):
    """As the guideline prints it: rates are percentages."""

    profile = models.ForeignKey(Profile, models.CASCADE, related_name="targets")
    kind = models.CharField("indicator", max_length=30, choices=TargetKind)
    minimum = models.FloatField(
        null=True, blank=True, validators=[validate_finite, MinValueValidator(0)]
    )
    target = models.FloatField(validators=[validate_finite, MinValueValidator(0)])
    checked = models.BooleanField("checked against the guideline's text", default=False)

    class Meta:
        ordering = ["pk"]
        constraints = [models.UniqueConstraint(fields=["profile", "kind"], name="one_target")]

    def __str__(self) -> str:
        return f"{self.profile}: {self.kind}"

    def clean(self) -> None:
        target: float | None = self.target
        if target is None:
            return
        if self.minimum is not None and self.minimum > target:
            raise ValidationError({"minimum": "The minimum cannot be above the target."})
        if self.kind not in _AMOUNTS and not 1 <= target <= 100:
            raise ValidationError({"target": "Give a percentage from 1 to 100, such as 35."})

    def in_indicator_units(self) -> tuple[float | None, float]:
        """The minimum and the target, with rates as fractions."""
        divisor = 1 if self.kind in _AMOUNTS else 100
        return (None if self.minimum is None else self.minimum / divisor), self.target / divisor


class FrozenAuditQuerySet(models.QuerySet["FrozenAudit"]):
    def visible_to(self, user: User) -> Self:
        """An audit pools its sites, so it takes all of them to see it."""
        if user.role == Role.ADMIN:
            return self
        if Right.COMPARE not in user.rights:
            return self.none()
        return self.exclude(sites__in=Site.objects.exclude(users=user))


class FrozenAudit(models.Model):
    """A period's figures as they stood when a manager signed them off."""

    title = models.CharField(max_length=200)
    sites = models.ManyToManyField(Site, related_name="frozen_audits")
    first_day = models.DateField()
    last_day = models.DateField()
    content = models.JSONField()  # written and read by audit.signoffs, with its format version
    # From the content, which is too large to read for a list.
    site_names = models.JSONField(default=list)
    signed_by = models.CharField(max_length=100)
    signed_at = models.DateTimeField(auto_now_add=True)

    objects = FrozenAuditQuerySet.as_manager()

    class Meta:
        ordering = ["-signed_at"]

    def __str__(self) -> str:
        return self.title

    def get_absolute_url(self) -> str:
        return reverse("audit", args=[self.pk])


class Outcome(models.TextChoices):
    IMPROVED = "improved", "Improved"
    NOT_IMPROVED = "not_improved", "Not improved"
    CARRIED_OUT = "carried_out", "Done as agreed; effect not yet known"
    WRONG_DATA = "wrong_data", "The data were wrong"
    NO_ACTION = "no_action", "No action was needed"
    LEFT = "left", "The physician has left"


class SignedFlagQuerySet(models.QuerySet["SignedFlag"]):
    def visible_to(self, user: User) -> Self:
        return self.filter(audit__in=FrozenAudit.objects.visible_to(user).values("pk"))

    def at(self, site: Site | None) -> Self:
        """Of an audit of several sites, the flags of those who have worked at this one."""
        if site is None:
            return self
        worked = Procedure.objects.filter(site=site, physician=models.OuterRef("physician"))
        return self.filter(models.Exists(worked) | models.Q(physician=None), audit__sites=site)

    def with_subjects(self) -> Self:
        return self.select_related("audit", "physician", "owner").defer("audit__content")


class SignedFlag(models.Model):
    """One flag of a signed-off audit, and how its follow-up stands."""

    audit = models.ForeignKey(FrozenAudit, models.CASCADE, related_name="flags")
    number = models.PositiveIntegerField()  # its index among the flags of the audit's content
    # It follows a merge, which the content's id does not.
    physician = models.ForeignKey(
        Physician, models.SET_NULL, null=True, related_name="signed_flags"
    )
    # From the content.
    signed_name = models.TextField()
    indicator = models.TextField()
    label = models.TextField()
    sentence = models.TextField()

    begun = models.BooleanField(default=False)  # whether it has a note
    owner = models.ForeignKey(User, models.SET_NULL, null=True, related_name="+")
    due_on = models.DateField(null=True)
    outcome = models.CharField(max_length=20, choices=Outcome, blank=True)

    objects = SignedFlagQuerySet.as_manager()

    class Meta:
        ordering = ["audit_id", "number"]
        constraints = [models.UniqueConstraint(fields=["audit", "number"], name="one_signed_flag")]

    def __str__(self) -> str:
        return f"{self.physician_name}: {self.label}"

    def get_absolute_url(self) -> str:
        return reverse("follow-up", args=[self.audit_id, self.number])

    @property
    def physician_name(self) -> str:
        """As it is today."""
        return self.physician.name if self.physician else self.signed_name

    @property
    def days_overdue(self) -> int:
        if self.outcome or not self.due_on:
            return 0
        return max((timezone.localdate() - self.due_on).days, 0)


class FollowUpNote(models.Model):
    """One step of a follow-up, and how it stood after it. Notes are added, never changed."""

    flag = models.ForeignKey(SignedFlag, models.CASCADE, related_name="notes")
    note = models.TextField(max_length=5000, blank=True)
    owner_name = models.CharField(max_length=100, blank=True)
    due_on = models.DateField(null=True)
    outcome = models.CharField(max_length=20, choices=Outcome, blank=True)
    written_by = models.CharField(max_length=100)
    written_at = models.DateTimeField(auto_now_add=True)

    class Meta:
        ordering = ["pk"]

    def __str__(self) -> str:
        return f"follow-up note {self.pk}"


class SampleQuerySet(models.QuerySet["Sample"]):
    def visible_to(self, user: User) -> Self:
        """Its counts pool its sites, so it takes all of them to see it."""
        if user.role == Role.ADMIN:
            return self
        if Right.COMPARE not in user.rights:
            return self.none()
        return self.exclude(sites=None).exclude(sites__in=Site.objects.exclude(users=user))


class Sample(models.Model):
    """One random draw of procedures for blind review. It is never changed or deleted."""

    sites = models.ManyToManyField(Site, related_name="samples")
    first_day = models.DateField(null=True)
    last_day = models.DateField(null=True)
    asked = models.PositiveSmallIntegerField()
    size = models.PositiveSmallIntegerField()  # as drawn: a deleted procedure takes its review
    pool = models.PositiveIntegerField()  # the scored procedures that no earlier sample held
    drawn_by = models.CharField(max_length=100)
    drawn_at = models.DateTimeField(auto_now_add=True)

    objects = SampleQuerySet.as_manager()

    class Meta:
        ordering = ["-pk"]

    def __str__(self) -> str:
        return f"Sample {self.pk}"


class WithdrawalMethod(models.TextChoices):
    TIMING = "timing", "Learned timing"
    CECUM = "cecum", "First cecum suggestion"
    NONE = "none", "No answer"


class BlindReviewQuerySet(models.QuerySet["BlindReview"]):
    def of(self, procedures: models.QuerySet[Procedure]) -> Self:
        """There are few reviews and may be many procedures, so each review looks up its own."""
        return self.filter(models.Exists(procedures.filter(pk=models.OuterRef("procedure"))))

    def visible_to(self, user: User) -> Self:
        return self.of(Procedure.objects.visible_to(user))


class BlindReview(models.Model):
    """A drawn procedure: what ColonoQ and the report said at the draw, and a reviewer's answer.

    Reviews are numbered in the order of the draw. Times are on the clock that `parts` gives.
    """

    sample = models.ForeignKey(Sample, models.PROTECT, related_name="reviews")
    procedure = models.OneToOneField(Procedure, models.CASCADE, related_name="blind_review")
    parts = models.JSONField()  # for each, in order: its video's id, and its length in seconds
    was_marked = models.BooleanField()  # A person had marked or typed the withdrawal's start.

    method = models.CharField(max_length=10, choices=WithdrawalMethod)
    automatic_start_s = models.FloatField(null=True)
    automatic_end_s = models.FloatField(null=True)
    automatic_onsets = models.JSONField(null=True)  # as Score.spotted_onsets
    reported_s = models.FloatField(null=True)

    taken_by = models.ForeignKey(User, models.SET_NULL, null=True, related_name="+")
    taken_at = models.DateTimeField(null=True)

    answered_by = models.CharField(max_length=100, blank=True)
    answered_at = models.DateTimeField(null=True)
    was_blind = models.BooleanField(default=False)
    # In an answer, null is "cannot tell".
    start_s = models.FloatField(null=True)
    end_s = models.FloatField(null=True)
    onsets = models.JSONField(null=True)

    objects = BlindReviewQuerySet.as_manager()

    class Meta:
        ordering = ["pk"]

    def __str__(self) -> str:
        return f"blind review {self.pk}"

    def get_absolute_url(self) -> str:
        return reverse("procedure-check", args=[self.procedure_id])

    @property
    def withdrawal_s(self) -> float | None:
        return _length(self.start_s, self.end_s)

    @property
    def automatic_s(self) -> float | None:
        return _length(self.automatic_start_s, self.automatic_end_s)


def _length(start_s: float | None, end_s: float | None) -> float | None:
    return None if start_s is None or end_s is None else end_s - start_s
