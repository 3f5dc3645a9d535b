"""Real footage, embedded once by the default encoder and its spotter, to splice procedures from.

A shot is some pictures of one scene, a second apart: a still under a moving crop, or a video.
"""

import csv
from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from itertools import islice
from pathlib import Path

import av
import numpy as np
from numpy.typing import NDArray
from PIL import Image, ImageFilter

from inference.encoders.protocols import PICTURE_SIZE, Encoder
from inference.heads.polyps import spotting_pass
from inference.video.cues import CUE_NAMES, measure_cues

# One row for each picture: its embedding, its cues, and last the spotter's score.
Shot = NDArray[np.float32]

VIEWS_OF_A_POLYP, APPROACH_S = 5, 5
_VIEWS = 3
_EVERY_FRAMES = 5


@dataclass(frozen=True)
class Footage:
    clear: list[Shot]
    blurred: list[Shot]
    polyps: list[Shot]
    approaches: list[Shot]  # the first few polyps, sliding or fading into view


def embed_footage(
    encoder: Encoder,
    *,
    normal: Sequence[Path],
    polyps: Sequence[Path],
    approaches: int,
    seed: int = 0,
) -> Footage:
    rng = np.random.default_rng(seed)

    def views(path: Path, count: int, blur: float = 0) -> list[Image.Image]:
        with Image.open(path) as still:
            moved = [_moved(still.convert("RGB"), rng) for _ in range(count)]
        return [each.filter(ImageFilter.GaussianBlur(blur)) for each in moved]

    def approach(path: Path, fading: bool) -> Iterator[Image.Image]:
        before = views(normal[int(rng.integers(len(normal)))], APPROACH_S)
        for step, (wall, polyp) in enumerate(zip(before, views(path, APPROACH_S), strict=True), 1):
            share = step / (APPROACH_S + 1)
            if fading:
                yield Image.blend(wall, polyp, share)
            else:
                wall.paste(polyp, (round((1 - share) * PICTURE_SIZE), 0))
                yield wall

    return Footage(
        clear=[embed(encoder, views(path, _VIEWS)) for path in normal],
        blurred=[embed(encoder, views(path, 1, rng.uniform(3, 7))) for path in normal],
        polyps=[embed(encoder, views(path, VIEWS_OF_A_POLYP)) for path in polyps],
        approaches=[
            embed(encoder, list(approach(path, fading=number % 2 == 1)))
            for number, path in enumerate(polyps[:approaches])
        ],
    )


def video_shot(encoder: Encoder, path: Path, every: int) -> Shot:
    """Every so many frames, cut to the middle of the screen."""
    with av.open(str(path)) as container:
        frames = islice(container.decode(video=0), 0, None, every)
        pictures = (Image.fromarray(frame.to_ndarray(format="rgb24")) for frame in frames)
        return embed(encoder, [_cut(picture, 0.8, 0.5, 0.5) for picture in pictures])


def labelled_shots(encoder: Encoder, labels: Path) -> dict[str, list[Shot]]:
    """By view, for a table of clip, start_s, end_s and view that lies beside its clips.

    Each stretch gives several shots, which begin a fraction of a second apart.
    """
    shots: dict[str, list[Shot]] = {}
    with labels.open(encoding="utf-8") as table:
        for row in csv.DictReader(table):
            clip = labels.with_name(row["clip"])
            with av.open(str(clip)) as container:
                each_s = round((container.streams.video[0].average_rate or 0) / _EVERY_FRAMES)
            first, end = (round(float(row[key]) * each_s) for key in ("start_s", "end_s"))
            rows = video_shot(encoder, clip, _EVERY_FRAMES)[first:end]
            shots.setdefault(row["view"], []).extend(rows[at::each_s] for at in range(each_s))
    return shots


def embed(encoder: Encoder, pictures: Sequence[Image.Image]) -> Shot:
    spot = spotting_pass(encoder)
    assert spot is not None
    rows = []
    for start in range(0, len(pictures), encoder.batch_size):
        batch = np.array(pictures[start : start + encoder.batch_size], np.uint8)
        (embedding, score), cues = spot(batch), measure_cues(batch)
        rows.append(np.column_stack([embedding, *(cues[name] for name in CUE_NAMES), score]))
    return np.concatenate(rows).astype(np.float32)


def _moved(still: Image.Image, rng: np.random.Generator) -> Image.Image:
    return _cut(still, rng.uniform(0.72, 0.88), *rng.uniform(0.2, 0.8, 2))


def _cut(picture: Image.Image, share: float, across: float, down: float) -> Image.Image:
    width, height = picture.size
    left, top = (1 - share) * width * across, (1 - share) * height * down
    box = left, top, left + share * width, top + share * height
    return picture.resize((PICTURE_SIZE, PICTURE_SIZE), Image.Resampling.BICUBIC, box)
