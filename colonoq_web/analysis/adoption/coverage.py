"""Which videos an own encoder has embedded, which it still can, and which it never will."""

from dataclasses import dataclass, field

from django.db.models import Exists, OuterRef

from colonoq_web.analysis.active_model import model_of
from colonoq_web.analysis.models import Embedding, Job, JobKind, JobState, StoredEncoder
from colonoq_web.analysis.mucosa.sampling import has_footage
from colonoq_web.procedures.models import Video
from inference.encoder_id import EncoderId
from inference.quality.model import QualityModel


@dataclass
class Coverage:
    embedded: int
    waiting: list[int] = field(default_factory=list)  # videos, the newest first
    failed: list[int] = field(default_factory=list)  # videos
    gone: set[int] = field(default_factory=set)  # procedures of which it can never embed a part

    @property
    def videos(self) -> int:
        return self.embedded + len(self.waiting) + len(self.failed)


def own_encoder_of(model: QualityModel) -> StoredEncoder | None:
    if model.encoder == model_of(None).encoder:
        return None
    return StoredEncoder.objects.known_as(model.encoder).first()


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
