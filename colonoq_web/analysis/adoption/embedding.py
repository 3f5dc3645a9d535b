"""The worker's pass over a video with an own encoder."""

from collections.abc import Callable
from functools import lru_cache
from pathlib import Path

from colonoq_web.analysis import jobs
from colonoq_web.analysis.adoption.backlog import encoders_owed
from colonoq_web.analysis.adoption.requests import serves_q
from colonoq_web.analysis.lease import Lease
from colonoq_web.analysis.limits import LIMITS
from colonoq_web.analysis.models import Embedding, Extraction, Job, JobKind, StoredEncoder
from colonoq_web.analysis.scoring import rescore
from colonoq_web.procedures.models import Video
from inference.embed_again import embed_again
from inference.encoder_id import EncoderId
from inference.encoders import Encoder, load_encoder
from inference.errors import ModelError, RefusedInputError
from inference.features import load_features, save_features


def embed_video(job: Job, lease: Lease) -> Callable[[], None]:
    """A worker's step, for a video that has been analysed."""
    extraction = Extraction.objects.select_related("video").filter(video=job.video_id).first()
    if extraction is None:
        return lambda: None  # It is being analysed again, which will queue this job anew.
    owed = list(encoders_owed(extraction))
    if owed and not extraction.video.original.exists():
        raise RefusedInputError("The original video is no longer stored, and this job needs it.")
    for number, encoder in enumerate(owed):
        lease.begin_pass(number, of=len(owed))
        write_own_features(extraction, encoder, job.folder, lease)

    def record() -> None:
        for encoder in owed:
            target = extraction.features_by(encoder.identity)
            (job.folder / target.name).replace(target)
        record_embeddings(extraction, owed)
        if any(map(serves_q, owed)):
            owner = Video.objects.values_list("procedure", flat=True).get(pk=extraction.video_id)
            rescore(owner)

    return record


def write_own_features(
    extraction: Extraction, encoder: StoredEncoder, folder: Path, lease: Lease
) -> None:
    with lease.unhurried():
        loaded = _loaded(encoder.folder, encoder.identity)
    features = embed_again(
        extraction.video.original,
        load_features(extraction.features),
        loaded,
        limits=LIMITS,
        on_progress=lease.report,
    )
    save_features(features, folder / extraction.features_by(encoder.identity).name)


def record_embeddings(extraction: Extraction, encoders: list[StoredEncoder]) -> None:
    """Any other encoder that is not stopped follows in the background."""
    for encoder in encoders:
        Embedding.objects.get_or_create(extraction=extraction, encoder=encoder)
    if encoders_owed(extraction).exists():
        jobs.enqueue(extraction.video, JobKind.EMBED)


@lru_cache(maxsize=2)
def _loaded(folder: Path, identity: EncoderId) -> Encoder:
    unusable = ModelError(
        f"The encoder {identity} is missing from the data folder, or damaged. "
        "An admin can mend it: `colonoq doctor` says how."
    )
    try:
        encoder = load_encoder(folder)
    except ModelError as error:
        raise unusable from error
    if encoder.id != identity:
        raise unusable
    return encoder
