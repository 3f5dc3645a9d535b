"""Filling a frame cache from footage. Processes that share the cache share the work."""

import math
from collections import Counter
from collections.abc import Callable, Sequence
from functools import cache
from pathlib import Path

from filelock import Timeout

from inference.encoders import Encoder
from inference.errors import ModelError, RefusedInputError
from inference.extract import extract_features
from inference.features import Features, load_features
from inference.training.self_supervised.footage import Footage, ImageFootage
from inference.training.self_supervised.frame_cache import CacheWriter, Frame
from inference.training.self_supervised.image_frames import image_frames
from inference.training.self_supervised.video_frames import video_frames
from inference.video import Limits, probe

_POOR_IMAGE = "The image is unreadable, blank, or unlike the colon (--keep-all keeps those)."
_NO_COLON = "The video shows no moving picture of the colon."


def gather_frames(
    footage: Sequence[Footage],
    writer: CacheWriter,
    load_default_encoder: Callable[[], Encoder],
    limits: Limits,
    on_progress: Callable[[int, int], None],
) -> Counter[str]:
    """Finishes the cache. Returns the number of files that this process passed over, by cause."""
    sampling = writer.sampling
    most = math.ceil(sampling.most_frames / max(len(footage), 1))
    default_encoder, passed_over = cache(load_default_encoder), Counter[str]()

    def frames_of(item: Footage) -> list[Frame]:
        if isinstance(item, ImageFootage):
            judge = default_encoder() if sampling.images_judged else None
            frames, unfit = image_frames(item, most, judge)
            passed_over[_POOR_IMAGE] += unfit
            return frames
        try:
            if item.features:
                features = _stored(item.features)
            else:
                probe(item.path, limits)  # so that a stray file does not load the encoder
                features = extract_features(item.path, default_encoder(), limits=limits)
            frames = video_frames(item, features, most, sampling.nearby_views, limits)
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
