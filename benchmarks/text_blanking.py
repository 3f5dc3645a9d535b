"""How much made-up text on real footage is blacked out, and how much tissue with it.

The pictures are those of a review copy. Text is printed at twice their size and compressed as a
recorder would. Give fonts that the finder was not fitted on.
"""

import argparse
import itertools
import time
from collections import Counter
from collections.abc import Iterator, Sequence
from pathlib import Path

import av
import numpy as np
from numpy.typing import NDArray
from PIL import Image, ImageColor, ImageDraw, ImageFont

from inference.pictures.printed_text import TextBlanker
from inference.pictures.review_copies import REVIEW_LONG_SIDE
from inference.video.recording import examine
from inference.video.samples import read_samples
from inference.video.scaling import Picture
from inference.video.source import DEFAULT_LIMITS, Progress

_LINES = ["MUSTERMANN, ERIKA 1950-01-01", "Doe, Jane  ID 4711-0815", "TEST PATIENT 12.03.1961"]
_COLOURS = {
    **{name: name for name in ("white", "black", "yellow", "lime", "cyan", "blue", "red", "grey")},
    "orange": "darkorange",
    "pink": "pink",
    "half-clear white": "#ffffff80",
    "half-clear black": "#00000080",
}
_SIZES = (8, 11, 16, 24, 40, 64)  # pixels of the copy
_SECONDS = (1, 3, 8)
_STRETCH = 10
# Of a line's ink: about two letters.
_LEAK = 0.1


def review_pictures(clip: Path) -> list[Picture]:
    recording = examine(clip, None, DEFAULT_LIMITS, None, Progress(None))
    size = recording.copy_size(REVIEW_LONG_SIDE)
    samples = read_samples(recording, 32, lambda: None, review_size=size, ahead=1)
    return [sample.shown for sample in samples if sample.shown is not None]


def blacked_out(pictures: Sequence[Picture]) -> list[NDArray[np.bool_]]:
    blanker = TextBlanker()
    # Lifted off black, so that black means blacked out.
    lifted = (np.maximum(each, 1) for each in pictures)
    timed = [out for t_s, each in enumerate(lifted) for out in blanker.add(t_s, each)]
    return [np.asarray(each).max(axis=2) == 0 for _, each in [*timed, *blanker.finish()]]


def _ink(picture: Picture, font: Path, size: int, rng: np.random.Generator) -> Image.Image:
    ink = Image.new("L", (2 * picture.shape[1], 2 * picture.shape[0]))
    face, line = ImageFont.truetype(font, 2 * size), _LINES[rng.integers(len(_LINES))]
    while face.getlength(line) > 0.9 * ink.width:
        line = line[:-1]
    room = ink.width - face.getlength(line), ink.height - 3 * size
    ImageDraw.Draw(ink).text(tuple(rng.uniform(0, room)), line, 255, face)
    return ink.reduce(2)


def _printed(picture: Picture, ink: Image.Image, colour: str) -> Picture:
    *rgb, opacity = np.array(ImageColor.getcolor(colour, "RGBA"))
    share = np.asarray(ink)[..., None] / 255 * opacity / 255
    return np.asarray(picture * (1 - share) + share * rgb, np.uint8)


def _compressed(pictures: Sequence[Picture]) -> Iterator[Picture]:
    encoder = av.VideoCodecContext.create("libx264", "w")
    encoder.height, encoder.width = pictures[0].shape[:2]
    encoder.pix_fmt, encoder.options = "yuv420p", {"preset": "superfast", "qp": "25"}
    decoder = av.VideoCodecContext.create("h264", "r")
    frames = [av.VideoFrame.from_ndarray(each, "rgb24") for each in pictures]
    packets = [packet for frame in [*frames, None] for packet in encoder.encode(frame)]
    for packet in [*packets, None]:
        for frame in decoder.decode(packet):
            yield np.asarray(frame.to_ndarray(format="rgb24"), np.uint8)


def measure_text(clips: list[list[Picture]], fonts: list[Path], rounds: int) -> None:
    rng = np.random.default_rng(0)
    shown, leaked = Counter[str](), Counter[str]()
    long_enough = [clip for clip in clips if len(clip) >= _STRETCH]
    for _, colour, size, seconds in itertools.product(range(rounds), _COLOURS, _SIZES, _SECONDS):
        clip = long_enough[rng.integers(len(long_enough))]
        start, first = rng.integers(len(clip) - _STRETCH + 1), rng.integers(_STRETCH - seconds + 1)
        pictures, with_text = clip[start : start + _STRETCH], range(first, first + seconds)
        ink = _ink(clip[0], fonts[rng.integers(len(fonts))], size, rng)
        for at in with_text:
            pictures[at] = _printed(pictures[at], ink, _COLOURS[colour])
        hidden, weight = blacked_out([*_compressed(pictures)]), np.asarray(ink, float)
        leaks = sum(weight[~hidden[at]].sum() > _LEAK * weight.sum() for at in with_text)
        for group in ("all", colour, f"{size} pixels", f"{seconds} s"):
            shown[group] += seconds
            leaked[group] += leaks
    print(f"Pictures in which over {_LEAK:.0%} of the line is left:")
    for group in [
        "all",
        *_COLOURS,
        *(f"{n} pixels" for n in _SIZES),
        *(f"{n} s" for n in _SECONDS),
    ]:
        print(f"  {group:18}{leaked[group] / shown[group]:7.1%} of {shown[group]}")


def measure_tissue(clips: dict[str, list[Picture]]) -> None:
    print("Blacked out with nothing added (a clip's own text counts too):")
    every, started = [], time.process_time()
    for name, pictures in clips.items():
        lit = (each.max(axis=2) > 16 for each in pictures)
        shares = [hidden[at].mean() for hidden, at in zip(blacked_out(pictures), lit, strict=True)]
        print(f"  {name:24}{np.mean(shares):7.2%}, at most {max(shares):.1%} of a picture")
        every += shares
    print(
        f"  {np.mean(every):.2%} in all, in {np.count_nonzero(every)} of {len(every)} pictures; "
        f"{1000 * (time.process_time() - started) / len(every):.0f} ms of CPU a picture"
    )


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("clips", type=Path, nargs="+", help="real footage of the colon")
    parser.add_argument("--fonts", type=Path, nargs="+", required=True)
    parser.add_argument("--rounds", type=int, default=3)
    arguments = parser.parse_args()
    clips = {clip.name: review_pictures(clip) for clip in arguments.clips}
    measure_tissue(clips)
    measure_text([*clips.values()], arguments.fonts, arguments.rounds)


if __name__ == "__main__":
    main()
