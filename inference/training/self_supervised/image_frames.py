"""Images as frames for training: cropped to the field of view, and judged one by one."""

from pathlib import Path

import numpy as np
from PIL import Image

from inference.encoders import Encoder
from inference.errors import RefusedInputError
from inference.quality.cues import measure_cues
from inference.quality.in_body import load_in_body_head
from inference.segmentation.image_files import read_image
from inference.segmentation.scene import find_scene
from inference.segmentation.spotting import spotting_pass
from inference.training.self_supervised.footage import ImageFootage
from inference.training.self_supervised.frame_cache import FRAME_SIDE, Frame, encode
from inference.training.self_supervised.video_frames import poor_views, spread_evenly
from inference.video.scaling import Picture

# A video's suggestion needs this score twice; an image has no neighbour to confirm it.
_POLYP_SCORE = 0.8


def image_frames(images: ImageFootage, most: int, judge: Encoder | None) -> tuple[list[Frame], int]:
    """The frames, and the number of images that are unreadable, blank or outside the body.

    `judge` is the default encoder. Without it, every image counts as a clear view of the colon.
    """
    chosen = spread_evenly(np.arange(len(images.paths)), most)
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
    inside, poor_view = load_in_body_head().score(embedding, cues) > 0, poor_views(embedding, cues)
    return [
        Frame(encode(views[at]), polyp_score[at] >= _POLYP_SCORE, poor_view[at])
        for at in np.flatnonzero(inside)
    ]
