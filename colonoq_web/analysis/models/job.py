"""A job's row, and the table of job kinds. Only `jobs.queue` writes one."""

from dataclasses import dataclass
from pathlib import Path
from typing import Any, Self

from django.conf import settings
from django.db import models
from django.utils import timezone

from colonoq_web.procedures.models import Video


@dataclass(frozen=True)
class Rules:
    # The function that does the work, by its dotted path within `analysis`. See `worker.Step`.
    step: str
    queue: str = "cpu"  # or "gpu", which is a CPU on a machine without one
    after_scores: bool = False  # it starts only while no video waits for its first analysis
    needs_original: bool = False  # it cannot be tried again once retention has taken that
    locks_procedure: bool = False  # its results belong to the procedure that has its video
    delays_retention: bool = True  # its video's files are kept while it is under way
    checks_pictures: bool = False  # it yields to the check of a video that someone has opened
    # For a task that switches what all figures use: the page on which it is asked for. An admin
    # is sent there, instead of retrying an old one.
    switches_on_page: str = ""


class JobKind(models.TextChoices):
    """Each kind: its stored name, its rules, and a label if the member's name will not do."""

    rules: Rules

    def __new__(cls, name: str, rules: Rules | None = None) -> Self:
        assert rules is not None  # Optional only for the type checker, in `JobKind(name)`.
        kind = str.__new__(cls, name)
        kind._value_, kind.rules = name, rules
        return kind

    # Jobs on one video
    ANALYSE = (
        "analyse",
        Rules("videos.extraction.analyse", "gpu", needs_original=True, locks_procedure=True),
    )
    EMBED = (
        "embed",
        Rules(
            "videos.extraction.embed_video",
            "gpu",
            after_scores=True,
            needs_original=True,
            locks_procedure=True,
            delays_retention=False,  # It may wait for days, and retention keeps its original.
        ),
        "Embed with an own encoder",
    )
    FULL_RATE = (
        "full_rate",
        Rules(
            "videos.extraction.copy_at_full_rate",
            after_scores=True,
            needs_original=True,
            locks_procedure=True,
        ),
        "Full-rate copy",
    )
    SEGMENT = "segment", Rules("mucosa.segmenting.segment_frames", "gpu", after_scores=True)
    CHECK_PICTURES = (
        "check_pictures",
        Rules(
            "videos.picture_checks.check_pictures",
            after_scores=True,
            delays_retention=False,
            checks_pictures=True,
        ),
        "Check stored pictures",
    )
    CHECK_FULL_RATE = (
        "check_full_rate",
        Rules(
            "videos.extraction.check_full_rate_copy",
            after_scores=True,
            delays_retention=False,
            checks_pictures=True,
        ),
        "Check a stored full-rate copy",
    )

    # Tasks
    FIT = "fit", Rules("fitting.fit.fit")
    ADOPT = "adopt", Rules("fitting.fit.adopt"), "Adopt an encoder"
    ACTIVATE = "activate", Rules("fitting.activation.activate", switches_on_page="Models")
    TIMING = "timing", Rules("fitting.timing.learn_timing")
    DISCOVER_CONCEPTS = "discover_concepts", Rules("mucosa.discovery.discover")
    ACTIVATE_CONCEPTS = (
        "activate_concepts",
        Rules("mucosa.discovery.activate_concepts", switches_on_page="Concepts"),
    )


CHECKS = tuple(kind for kind in JobKind if kind.rules.checks_pictures)


def job_kinds() -> list[tuple[str, Any]]:
    """A function, so that a new kind needs no migration."""
    return JobKind.choices


class JobState(models.TextChoices):
    QUEUED = "queued", "Waiting"
    RUNNING = "running"
    DONE = "done"
    FAILED = "failed"


UNDER_WAY = (JobState.QUEUED, JobState.RUNNING)


class Job(models.Model):
    """Work on a video, or a task: work on the whole installation, one of each kind at a time."""

    video = models.ForeignKey(Video, models.CASCADE, null=True, related_name="jobs")
    kind = models.CharField(max_length=20, choices=job_kinds)
    state = models.CharField(max_length=10, choices=JobState, default=JobState.QUEUED)
    # A field of view that a manager chose, in place of the site's or the automatic one.
    crop = models.JSONField(null=True)
    options = models.JSONField(default=dict)  # what a task was asked to do
    result = models.JSONField(null=True)  # what its step had to say once it was done
    # Never reset: a worker's writes count only while this is the number that it claimed.
    attempt = models.PositiveIntegerField(default=0)
    lapses = models.PositiveIntegerField(default=0)
    # Tries that a fault of the data folder ended, though it seemed well again straight after.
    storage_faults = models.PositiveIntegerField(default=0)
    not_before = models.DateTimeField(null=True)  # after one of those
    worker = models.CharField(max_length=255, blank=True)
    lease_until = models.DateTimeField(null=True)
    progress = models.FloatField(null=True)  # 0 to 1; unknown while the video's length is
    error = models.TextField(blank=True)  # why it failed, or why it was put off
    urgent = models.BooleanField(default=False)  # someone is waiting, so it leads its kind
    queued_at = models.DateTimeField(default=timezone.now)

    class Meta:
        constraints = [
            models.UniqueConstraint(fields=["video", "kind"], name="one_job_of_a_kind"),
            models.UniqueConstraint(
                fields=["kind"], condition=models.Q(video=None), name="one_task_of_a_kind"
            ),
        ]
        indexes = [models.Index(fields=["state", "kind"], name="jobs_by_state")]

    def __str__(self) -> str:
        return f"job {self.pk} ({self.kind}, attempt {self.attempt})"

    def folder_of(self, attempt: int) -> Path:
        """Each attempt writes to its own folder, so a lapsed one cannot spoil its successor."""
        parent: Path = self.video.folder if self.video else settings.DATA_DIR / "tasks"
        return parent / f"{self.kind}-{self.pk}-{attempt}"

    @property
    def rules(self) -> Rules:
        return JobKind(self.kind).rules

    @property
    def under_way(self) -> bool:
        return self.state in UNDER_WAY

    @property
    def folder(self) -> Path:
        return self.folder_of(self.attempt)

    @property
    def full_rate_copy(self) -> Path:
        return self.folder / "full-rate.mp4"
