"""The worker's steps that open a video. No other process of the server loads an encoder.

Analysis extracts a video's features and its review copy. An own encoder adds a second set of
features, in the same job if the active model reads them, and otherwise in a job of its own.
"""

from collections.abc import Callable
from dataclasses import asdict
from functools import cache, lru_cache
from pathlib import Path

from django.db.models import QuerySet

from colonoq_web import environment
from colonoq_web.analysis.jobs import queue
from colonoq_web.analysis.jobs.lease import Lease
from colonoq_web.analysis.models import Embedding, Extraction, Job, JobKind, SiteCrop, StoredEncoder
from colonoq_web.analysis.scoring.active_model import active_model, own_encoder_of, serves_q
from colonoq_web.analysis.scoring.rescoring import rescore
from colonoq_web.analysis.videos.picture_checks import check_full_rate
from colonoq_web.analysis.videos.probing import LIMITS
from colonoq_web.procedures.models import Video
from inference.encoder_id import EncoderId
from inference.encoders.loading import load_encoder
from inference.encoders.protocols import Encoder
from inference.errors import ModelError, RefusedInputError
from inference.extract import embed_again, extract_features
from inference.features import FieldOfView, load_features, save_features
from inference.pictures import CHECK_VERSION
from inference.pictures.review_copies import write_full_rate_copy


def analyse(job: Job, lease: Lease) -> Callable[[], None]:
    video = job.video
    assert video is not None
    saved = SiteCrop.objects.filter(site=video.site_id, width=video.width, height=video.height)
    crop = job.crop or saved.values_list("field_of_view", flat=True).first()
    extraction = Extraction(
        video=video, folder_name=job.folder.name, pictures_version=CHECK_VERSION
    )
    own = own_encoder_of(active_model())
    lease.begin_pass(0, of=2 if own else 1)
    features = extract_features(
        video.original,
        _default_encoder(lease),
        field_of_view=FieldOfView(**crop) if crop else None,
        review_copy=extraction.review_copy,
        layout_picture=extraction.layout_picture,
        limits=LIMITS,
        on_progress=lease.report,
    )
    save_features(features, extraction.features)
    extraction.field_of_view = asdict(features.field_of_view)
    if own:  # In the same job, so that the first score is by the active model.
        lease.begin_pass(1, of=2)
        _write_own_features(extraction, own, extraction.folder, lease)

    def record() -> None:
        Extraction.objects.filter(video=video).delete()
        extraction.save()
        _record_embeddings(extraction, [own] if own else [])
        Video.objects.filter(pk=video.pk).update(duration_s=features.duration_s)

    return record


def copy_at_full_rate(job: Job, lease: Lease) -> Callable[[], None]:
    video = job.video
    assert video is not None
    features = load_features(video.extraction.features)
    write_full_rate_copy(
        video.original,
        features,
        job.full_rate_copy,
        encoder=_default_encoder(lease),
        limits=LIMITS,
        on_progress=lease.report,
    )

    def record() -> None:
        Extraction.objects.filter(video=video).update(full_rate_version=CHECK_VERSION)

    return record


def check_full_rate_copy(job: Job, lease: Lease) -> Callable[[], None]:
    """Here, and not with the other checks, since pages import those and this needs the encoder."""
    check_full_rate(job, lease, _default_encoder(lease))
    return lambda: None


def embed_video(job: Job, lease: Lease) -> Callable[[], None]:
    """With each own encoder that has yet to, once the video has been analysed."""
    extraction = Extraction.objects.select_related("video").filter(video=job.video_id).first()
    if extraction is None:
        return lambda: None  # It is being analysed again, which will queue this job anew.
    owed = list(_encoders_owed(extraction))
    if owed and not extraction.video.original.exists():
        raise RefusedInputError("The original video is no longer stored, and this job needs it.")
    for number, encoder in enumerate(owed):
        lease.begin_pass(number, of=len(owed))
        _write_own_features(extraction, encoder, job.folder, lease)

    def record() -> None:
        for encoder in owed:
            target = extraction.features_by(encoder.identity)
            (job.folder / target.name).replace(target)
        _record_embeddings(extraction, owed)
        if any(map(serves_q, owed)):
            owner = Video.objects.values_list("procedure", flat=True).get(pk=extraction.video_id)
            rescore(owner)

    return record


def _write_own_features(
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


def _record_embeddings(extraction: Extraction, encoders: list[StoredEncoder]) -> None:
    """Any other encoder that is not stopped follows in the background."""
    for encoder in encoders:
        Embedding.objects.get_or_create(extraction=extraction, encoder=encoder)
    if _encoders_owed(extraction).exists():
        queue.enqueue(extraction.video, JobKind.EMBED)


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


def _encoders_owed(extraction: Extraction) -> QuerySet[StoredEncoder]:
    return StoredEncoder.objects.filter(stopped=False).exclude(embeddings__extraction=extraction)


@cache
def _loaded_default() -> Encoder:
    return load_encoder(weights_dir=environment.WEIGHTS_DIR)


def _default_encoder(lease: Lease) -> Encoder:
    with lease.unhurried():
        return _loaded_default()
