"""A procedure's marks and score, and the learned timing of withdrawals."""

from dataclasses import fields
from pathlib import Path

from django.conf import settings
from django.db import models

from colonoq_web.accounts.models import User
from colonoq_web.procedures.models import Procedure, Video
from inference.quality.breakdown import Breakdown
from inference.quality.score import SCORING_RULE

BREAKDOWN_FIELDS = tuple(field.name for field in fields(Breakdown))
WITHDRAWAL_SOURCES = {
    "mark": "marked by a reviewer",
    "typed": "from the start time that was entered",
    "reported": "reported minutes, counted back from the exit",
    "estimated": "estimated automatically, and not yet confirmed",
    "whole_recording": "the whole recording, as the withdrawal is not known",
}


class MarkKind(models.TextChoices):
    WITHDRAWAL = "withdrawal"
    POLYP = "polyp"
    TREATMENT = "treatment"


class Mark(models.Model):
    """Each end is an offset into a part, so that reordering the parts moves the mark with them."""

    procedure = models.ForeignKey(Procedure, models.CASCADE, related_name="marks")
    kind = models.CharField(max_length=20, choices=MarkKind)
    start_video = models.ForeignKey(Video, models.CASCADE, related_name="+")
    start_offset_s = models.FloatField()
    end_video = models.ForeignKey(Video, models.CASCADE, related_name="+")
    end_offset_s = models.FloatField()
    made_by = models.ForeignKey(User, models.SET_NULL, null=True, related_name="+")
    made_at = models.DateTimeField(auto_now_add=True)

    class Meta:
        constraints = [
            models.UniqueConstraint(
                fields=["procedure"], condition=models.Q(kind="withdrawal"), name="one_withdrawal"
            )
        ]

    def __str__(self) -> str:
        return f"{self.kind} mark {self.pk}"


class WithdrawalLength(models.TextChoices):
    """Where a pause or an overlap may have changed it. The last two are a reviewer's answers."""

    IN_DOUBT = "in_doubt"
    RIGHT = "right"
    WRONG = "wrong"


class Score(models.Model):
    """A procedure's score. It exists only while every part has been analysed."""

    procedure = models.OneToOneField(
        Procedure, models.CASCADE, primary_key=True, related_name="score"
    )
    model = models.CharField(max_length=100)
    model_kind = models.CharField(max_length=10, choices={"starter": "Starter", "fitted": "Fitted"})
    rule = models.PositiveSmallIntegerField(default=SCORING_RULE)
    marks = models.JSONField()  # as they were when this was computed: kind, start_s, end_s
    q_offline = models.FloatField()
    inspection_q_offline = models.FloatField(null=True)
    mean_q = models.FloatField()
    withdrawal_start_s = models.FloatField()
    withdrawal_end_s = models.FloatField()
    withdrawal_s = models.FloatField()
    withdrawal_source = models.CharField(max_length=20, choices=WITHDRAWAL_SOURCES)
    withdrawal_length = models.CharField(max_length=10, choices=WithdrawalLength, default="")
    length_doubts = models.JSONField(default=list)  # as LengthDecision.doubts
    poor_preparation_share = models.FloatField(null=True)  # of the withdrawal; an estimate
    # Where the withdrawal went: see inference.quality.breakdown. Null under rule 1, like the next.
    clear_s = models.FloatField(null=True)
    poor_s = models.FloatField(null=True)
    parked_s = models.FloatField(null=True)
    polyp_time_s = models.FloatField(null=True)
    outside_s = models.FloatField(null=True)
    inside_s = models.FloatField(null=True)  # from the first picture in the colon to the exit
    # The length that the video gives without the report's minutes. Null if none is beyond doubt.
    video_withdrawal_s = models.FloatField(null=True)
    # Both are null where the spotter's bursts cannot be reconciled with the polyp count.
    episodes = models.JSONField(null=True)  # those that complete the marks: start_s, end_s
    spotted_onsets = models.JSONField(null=True)  # in seconds, as found without any polyp mark
    comparable = models.BooleanField()
    warnings = models.JSONField()
    scored_at = models.DateTimeField(auto_now=True)

    def __str__(self) -> str:
        return f"score of procedure {self.procedure_id}"

    @property
    def by_an_earlier_rule(self) -> bool:
        return self.rule < SCORING_RULE


class LengthDecision(models.Model):
    """Whether a withdrawal's length is right. It answers the doubts that it lists, and no other."""

    procedure = models.OneToOneField(Procedure, models.CASCADE, primary_key=True, related_name="+")
    doubts = models.JSONField()  # for each: its video's id, its second there, and its seconds
    is_right = models.BooleanField()
    made_by = models.ForeignKey(User, models.SET_NULL, null=True, related_name="+")
    made_at = models.DateTimeField(auto_now=True)

    def __str__(self) -> str:
        return f"decision on the withdrawal of procedure {self.procedure_id}"


class OwedScore(models.Model):
    """Left by a write too large to rescore within its transaction, in case its process dies."""

    procedure = models.OneToOneField(Procedure, models.CASCADE, primary_key=True, related_name="+")

    def __str__(self) -> str:
        return f"rescoring owed to procedure {self.procedure_id}"


class Timing(models.Model):
    """A learned model of where withdrawals start and end. The newest is the one in use."""

    procedures = models.PositiveIntegerField()
    procedures_with_insertion = models.PositiveIntegerField()
    median_error_s = models.FloatField()
    p90_error_s = models.FloatField()
    # The limit that was in force, so that changing the setting cannot strand stored scores.
    limit_s = models.FloatField()
    folder_name = models.CharField(max_length=64)
    learned_at = models.DateTimeField(auto_now_add=True)

    class Meta:
        ordering = ["-pk"]

    def __str__(self) -> str:
        return f"timing {self.pk}"

    @property
    def folder(self) -> Path:
        return Path(settings.DATA_DIR, "timing", self.folder_name)

    @property
    def saw_insertions(self) -> bool:
        """Recordings that start at the cecum are timed perfectly, and teach nothing about it."""
        return 2 * self.procedures_with_insertion >= self.procedures

    @property
    def is_trusted(self) -> bool:
        return self.saw_insertions and self.p90_error_s < self.limit_s
