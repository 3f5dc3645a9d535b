"""Filling a frame cache from videos and images. Processes that share the cache share the work.

A frame is inside the body, cropped to the field of view, and without printed text.
"""

import math
from collections import Counter
from collections.abc import Callable, Sequence
from contextlib import closing
from functools import cache
from pathlib import Path

import numpy as np
from filelock import Timeout
from numpy.typing import NDArray
from PIL import Image

from inference.encoders.protocols import Encoder
from inference.errors import ModelError, RefusedInputError
from inference.extract import extract_features
from inference.features import Features, Validity, load_features
from inference.heads.episodes import samples_touching
from inference.heads.in_body import load_in_body_head
from inference.heads.polyps import CLEAR_SCORE, spotting_pass, suggest_polyps
from inference.pictures.glimpses import shown_samples
from inference.quality.model import load_model
from inference.quality.moments import CLEAR_Q
from inference.segmentation.scene import find_scene, read_image
from inference.training.self_supervised.footage import Footage, ImageFootage, VideoFootage
from inference.training.self_supervised.frame_cache import FRAME_SIDE, CacheWriter, Frame, encode
from inference.video.cues import measure_cues
from inference.video.decoding import NO_PACKET, Findings, Numbers, fetch
from inference.video.index import Index
from inference.video.recording import Recording, examine_again, probe
from inference.video.samples import sample_cropper
from inference.video.scaling import Picture
from inference.video.source import Limits, Progress

_POOR_IMAGE = "The image is unreadable, blank, or unlike the colon (--keep-all keeps those)."
_NO_COLON = "The video shows no moving picture of the colon."

_NEARBY_S = 0.2  # Yao et al., C.1


def gather_frames(
    footage: Sequence[Footage],
    writer: CacheWriter,
    load_default_encoder: Callable[[], Encoder],
    limits: Limits,
    on_progress: Callable[[int, int], None],
) -> Counter[str]:
    """Finishes the cache. Returns the number of files that this process passed over, by cause."""
    options = writer.options
    most = math.ceil(options.most_frames / max(len(footage), 1))
    default_encoder, passed_over = cache(load_default_encoder), Counter[str]()

    def frames_of(item: Footage) -> list[Frame]:
        if isinstance(item, ImageFootage):
            judge = default_encoder() if options.images_judged else None
            frames, unfit = _image_frames(item, most, judge)
            passed_over[_POOR_IMAGE] += unfit
            return frames
        try:
            if item.features:
                features = _stored(item.features)
            else:
                probe(item.path, limits)  # so that a stray file does not load the encoder
                features = extract_features(item.path, default_encoder(), limits=limits)
            frames = video_frames(item, features, most, options.nearby_views, limits)
        except RefusedInputError as error:
            passed_over[str(error)] += 1
            return []
        passed_over[_NO_COLON] += not frames
        return frames

    waiting = list(footage)
    # First what no other process is at; then wait for the rest, and do it if that process died.
    for timeout in (0, -1):
        taken = []
        for done, item in enumerate(waiting, len(footage) - len(waiting) + 1):
            try:
                with writer.lock(item.key).acquire(timeout):
                    if not writer.has(item.key):
                        writer.write(item.key, frames_of(item))
                        on_progress(done, len(footage))
            except Timeout:
                taken.append(item)
        waiting = taken
    writer.finish([item.key for item in footage])
    return +passed_over


def _stored(path: Path) -> Features:
    """Lost features cost one video, where a missing encoder must stop everything."""
    try:
        return load_features(path)
    except ModelError as error:
        raise RefusedInputError(str(error)) from error


def video_frames(
    video: VideoFootage, features: Features, most: int, nearby_views: bool, limits: Limits
) -> list[Frame]:
    """Up to `most` of the very samples that `features` vouch for, spread evenly."""
    counted = shown_samples(features) & (features.validity == Validity.VALID)
    seconds = _spread_evenly(np.flatnonzero(counted), most)
    if not len(seconds):
        return []
    recording = examine_again(video.path, features, limits, None, Progress(None))
    packets = recording.planned[seconds]
    nearby = np.full(len(seconds), NO_PACKET)
    if nearby_views:
        # Only on the way to another sample inside the body.
        followed = np.append(counted[1:], False)[seconds]
        nearby[followed] = _last_within_reach(recording.index, packets[followed])
    jpegs = _read(recording, np.append(packets, nearby))
    polyp, poor_view = (
        polyp_seconds(video, features),
        _poor_views(features.embedding, features.cues),
    )
    return [
        Frame(jpegs[packet], polyp[second], poor_view[second], jpegs.get(other, b""))
        for second, packet, other in zip(seconds, packets, nearby, strict=True)
        if packet in jpegs
    ]


def polyp_seconds(video: VideoFootage, features: Features) -> NDArray[np.bool_]:
    """(n,) the samples that touch a mark, or a suggested polyp that nobody has dismissed."""
    suggested = [
        (found.start_s, found.end_s)
        for found in suggest_polyps(features)
        if not any(start_s <= found.peak_s < end_s for start_s, end_s in video.dismissed)
    ]
    return samples_touching([*video.marked, *suggested], features.t_s, features.duration_s)


def _last_within_reach(index: Index, packets: Numbers) -> Numbers:
    shown = np.flatnonzero(np.isfinite(index.t_s))
    shown = shown[np.argsort(index.t_s[shown], kind="stable")]
    # The margin is for the rounding of timestamps.
    last = shown[np.searchsorted(index.t_s[shown], index.t_s[packets] + _NEARBY_S + 1e-4) - 1]
    return np.where(last == packets, NO_PACKET, last)


def _read(recording: Recording, packets: Numbers) -> dict[int, bytes]:
    source, index = recording.source, recording.index
    wanted = np.unique(packets[packets != NO_PACKET])
    wanted = wanted[np.argsort(index.t_s[wanted], kind="stable")]
    crop = sample_cropper(recording, shown_size=(FRAME_SIDE, FRAME_SIDE))
    with closing(fetch(source, index, wanted, lambda: None, Findings())) as frames:
        return {
            packet: encode(picture)
            for packet, frame in zip(wanted.tolist(), frames, strict=False)
            if (picture := crop(frame).shown) is not None
        }


def _image_frames(
    images: ImageFootage, most: int, judge: Encoder | None
) -> tuple[list[Frame], int]:
    """The frames, and the number of images that are unreadable, blank or outside the body.

    `judge` is the default encoder. Without it, every image counts as a clear view of the colon.
    """
    chosen = _spread_evenly(np.arange(len(images.paths)), most)
    views = [view for at in chosen if (view := _field_of_view(images.paths[at])) is not None]
    frames = _judged(views, judge) if judge and views else [Frame(encode(view)) for view in views]
    return frames, len(chosen) - len(frames)


def _field_of_view(path: Path) -> Picture | None:
    try:
        scene = find_scene(read_image(path))
    except RefusedInputError:
        return None
    if scene is None:
        return None
    outline = Image.fromarray(scene.inside.astype(np.uint8) * 255)
    pixels, inside = (
        np.asarray(image.resize((FRAME_SIDE,) * 2, method, scene.box.in_pixels(image.size)))
        for image, method in (
            (scene.image, Image.Resampling.BICUBIC),
            (outline, Image.Resampling.BILINEAR),
        )
    )
    return np.asarray(pixels * (inside > 127)[..., None], np.uint8)


def _judged(views: list[Picture], judge: Encoder) -> list[Frame]:
    size = judge.size, judge.size
    resized = [Image.fromarray(view).resize(size, Image.Resampling.BICUBIC) for view in views]
    pictures = np.array(resized, np.uint8)
    embed_and_spot = spotting_pass(judge)
    assert embed_and_spot is not None
    (embedding, polyp_score), cues = embed_and_spot(pictures), measure_cues(pictures)
    inside, poor_view = load_in_body_head().score(embedding, cues) > 0, _poor_views(embedding, cues)
    # A video's suggestion needs a clear score twice; an image has no neighbour to confirm it.
    return [
        Frame(encode(views[at]), polyp_score[at] >= CLEAR_SCORE, poor_view[at])
        for at in np.flatnonzero(inside)
    ]


def _poor_views(
    embedding: NDArray[np.floating], cues: dict[str, NDArray[np.float32]]
) -> NDArray[np.bool_]:
    """(n,) by the starter, since a fitted model's Q measures something else than clarity."""
    starter = load_model()
    return starter.q(starter.assign(embedding, cues)) < CLEAR_Q


def _spread_evenly(numbers: Numbers, most: int) -> Numbers:
    if len(numbers) <= most:
        return numbers
    return numbers[(2 * np.arange(most) + 1) * len(numbers) // (2 * most)]
