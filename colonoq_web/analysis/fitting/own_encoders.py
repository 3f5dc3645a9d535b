"""Adopting a hospital's own encoder for Q.

Its folder is copied into the data folder, where every worker finds it. A job then embeds each
video whose original is still stored, and a task that waits behind those jobs fits a model.
"""

import shutil
from dataclasses import asdict, dataclass, field

from django.core.exceptions import ValidationError
from django.db import transaction
from django.db.migrations.state import ProjectState
from django.db.models import Exists, OuterRef

from colonoq_web.accounts.models import User
from colonoq_web.accounts.roles import Right
from colonoq_web.analysis.fitting.material import placed_polyps_once_embedded, still_needed
from colonoq_web.analysis.jobs import queue
from colonoq_web.analysis.jobs.lease import LeaseLostError
from colonoq_web.analysis.models import Embedding, Job, JobKind, JobState, StoredEncoder
from colonoq_web.analysis.models.video import own_features_name
from colonoq_web.analysis.scoring.active_model import serves_q
from colonoq_web.analysis.videos.intake import reporting_full_disk
from colonoq_web.analysis.videos.parts import has_footage
from colonoq_web.procedures.models import Video
from inference.encoder_id import EncoderId
from inference.encoders.folder import ENCODER_FILES, EncoderFolder, read_encoder_folder
from inference.errors import ModelError
from inference.features import is_whole
from inference.storage import written_by_rename

ENCODER_STOPPED = "An admin stopped its encoder."


@dataclass
class Coverage:
    """Which videos an encoder has embedded, which it still can, and which it never will."""

    embedded: int
    waiting: list[int] = field(default_factory=list)  # videos, the newest first
    failed: list[int] = field(default_factory=list)  # videos
    gone: set[int] = field(default_factory=set)  # procedures of which it can never embed a part

    @property
    def videos(self) -> int:
        return self.embedded + len(self.waiting) + len(self.failed)


def coverage_of(encoder: EncoderId) -> Coverage:
    """Of the analysed videos. The encoder need not have been stored yet."""
    embeddings = Embedding.objects.filter(encoder__in=StoredEncoder.objects.known_as(encoder))
    lacking = Video.objects.filter(
        ~Exists(embeddings.filter(extraction__video=OuterRef("pk"))), extraction__isnull=False
    )
    lacking = lacking.select_related("extraction").only(
        "key", "procedure_id", "extraction__folder_name"
    )
    failures = Job.objects.filter(kind=JobKind.EMBED, state=JobState.FAILED)
    failed, found = set(failures.values_list("video", flat=True)), Coverage(embeddings.count())
    for video in lacking.order_by("-pk"):
        if has_footage(video):
            (found.failed if video.pk in failed else found.waiting).append(video.pk)
        elif video.procedure_id:
            found.gone.add(video.procedure_id)
    return found


def store_encoder(source: EncoderFolder) -> StoredEncoder:
    """Storing it again mends a copy that has been damaged."""
    encoder = StoredEncoder(**asdict(source.id), width=source.width)
    if not has_its_files(encoder):
        with reporting_full_disk():
            encoder.folder.mkdir(parents=True, exist_ok=True)
            for name in ENCODER_FILES:
                with written_by_rename(encoder.folder / name) as scratch:
                    shutil.copyfile(source.path / name, scratch)
        if not has_its_files(encoder):
            shutil.rmtree(encoder.folder)
            raise ModelError("The encoder changed while it was copied. Let its training end first.")
    defaults = {"width": source.width, "stopped": True}
    return StoredEncoder.objects.get_or_create(**asdict(source.id), defaults=defaults)[0]


def task_options(encoder: StoredEncoder | None) -> dict[str, object]:
    """For a task that reads this encoder's features."""
    return {"encoder": encoder.pk, queue.AFTER_EMBEDDING: True} if encoder else {}


@transaction.atomic
def _resume(encoder: StoredEncoder) -> None:
    """Videos that failed, or whose features have been lost, get another try."""
    StoredEncoder.objects.filter(pk=encoder.pk).update(stopped=False)
    for embedding in lost_embeddings(encoder):
        embedding.delete()
    coverage = coverage_of(encoder.identity)
    queue.enqueue_many([*coverage.waiting, *coverage.failed], JobKind.EMBED)


def await_embedding(task: Job, encoder: StoredEncoder) -> None:
    """Sends the task back to the queue, behind any video that has come since it was asked for."""
    with transaction.atomic():
        # Holding the task keeps a cancelled one from starting the encoder again.
        if not queue.renew(task, None):
            raise LeaseLostError
        StoredEncoder.objects.filter(pk=encoder.pk).update(stopped=False)
        if waiting := coverage_of(encoder.identity).waiting:
            queue.enqueue_many(waiting, JobKind.EMBED)
            queue.note(task, options=task.options | task_options(encoder))
    if waiting:
        raise queue.GivingWayError


def obstacle_to(encoder: EncoderId, coverage: Coverage, *, fit: bool) -> str | None:
    """What would make an adoption fail, found before hours have gone into embedding."""
    task = queue.task_of(JobKind.ADOPT)
    same = StoredEncoder.objects.known_as(encoder)
    if task and task.under_way and not same.filter(pk=task.options["encoder"]).exists():
        return "Another encoder is being adopted. Wait for it, or stop it under Models."
    if fit and (needed := still_needed(placed_polyps_once_embedded(coverage.gone))):
        return needed + (" Those whose video is gone do not count." if coverage.gone else "")
    return None


@transaction.atomic
def start_adoption(
    encoder: StoredEncoder, *, fit: bool = True, activate: bool = False, seed: int = 0
) -> Job:
    """Asking again resumes it: only the videos that are still lacking are embedded."""
    if obstacle := obstacle_to(encoder.identity, coverage_of(encoder.identity), fit=fit):
        raise ValidationError(obstacle)
    options = {**task_options(encoder), "fit": fit, "activate": activate, "seed": seed}
    task = queue.enqueue_task(JobKind.ADOPT, options, replace=True)
    _resume(encoder)
    return task


def request_adoption(*, user: User, encoder: StoredEncoder, fit: bool) -> None:
    user.require(Right.ADMINISTER)
    start_adoption(encoder, fit=fit)


@transaction.atomic
def stop_encoder(*, user: User, encoder: StoredEncoder) -> None:
    """It embeds no further video. What it has embedded is kept."""
    user.require(Right.ADMINISTER)
    queue.cancel(Job.objects.filter(video=None, options__encoder=encoder.pk), ENCODER_STOPPED)
    if serves_q(encoder):
        raise ValidationError("The active model reads this encoder. Activate another model first.")
    StoredEncoder.objects.filter(pk=encoder.pk).update(stopped=True)
    # One job serves every encoder that owes its video features.
    queue.discard(Job.objects.filter(kind=JobKind.EMBED).exclude(state=JobState.DONE))
    for other in StoredEncoder.objects.filter(stopped=False):
        _resume(other)


def after_cancelling(*, user: User, task: Job) -> None:
    """Cancelling an adoption stops its embedding too, unless the scores in use depend on that."""
    encoder = StoredEncoder.objects.get(pk=task.options["encoder"])
    if not serves_q(encoder):
        stop_encoder(user=user, encoder=encoder)


def has_its_files(encoder: StoredEncoder) -> bool:
    try:
        return read_encoder_folder(encoder.folder).id == encoder.identity
    except ModelError:
        return False


def lost_embeddings(encoder: StoredEncoder) -> list[Embedding]:
    stored = encoder.embeddings.select_related("extraction__video")
    return [each for each in stored if not is_whole(each.extraction.features_by(encoder.identity))]


def files_of_own_encoders(state: ProjectState) -> set[str]:
    """As paths in the data folder, by the tables of a release that may know no own encoder."""
    files: set[str] = set()
    if ("analysis", "storedencoder") not in state.models:
        return files
    for encoder in state.apps.get_model("analysis.StoredEncoder").objects.all():
        key = EncoderId(encoder.name, encoder.weights_sha256, encoder.preprocessing).key
        files.update(f"encoders/{key}/{name}" for name in ENCODER_FILES)
        places = encoder.embeddings.values_list("extraction__video__key", "extraction__folder_name")
        for video_key, folder in places:
            files.add(f"videos/{video_key.hex}/{folder}/{own_features_name(key)}")
    return files
