"""Whether the crop follows a screen that changes its layout, and stays put on one that does not.

Each clip is looked through as it is. Then its picture is put on a screen that changes in several
ways, at several times, and every frame of that is right, blank or cropped wrongly.
"""

import argparse
import tempfile
from collections import Counter
from collections.abc import Iterator
from contextlib import closing
from pathlib import Path

import av
import numpy as np
from PIL import Image, ImageDraw, ImageFont

from inference.features import FieldOfView
from inference.video.decoding import Findings, decode
from inference.video.layout_changes import look_through
from inference.video.recording import Recording, examine
from inference.video.samples import sample_cropper
from inference.video.source import DEFAULT_LIMITS, Progress

_SCREEN, _RATE, _SECONDS = (640, 360), 3, 14
_USUAL = FieldOfView(200, 10, 420, 340)
# Where the picture goes, and the colour of the rest of the screen.
_CHANGES = {
    "half the size": (FieldOfView(400, 90, 210, 170), "black"),
    "a tenth smaller": (FieldOfView(242, 28, 378, 306), "#141e5a"),
    "moved": (FieldOfView(60, 10, 420, 340), "grey"),
    "on a beige desktop": (FieldOfView(320, 60, 300, 244), "#e1cdaa"),
    "to the other side": (FieldOfView(6, 100, 186, 150), "black"),
    "whole screen": (FieldOfView(0, 0, *_SCREEN), "black"),
}
_TIMES_S = {
    "first 3 s": (0, 2.5),
    "between samples": (6.2, 6.9),
    "one sample": (7.5, 8.5),
    "4 s and back": (4.5, 8.5),
    "second half": (6.5, _SECONDS),
    "last 2 s": (11.5, _SECONDS),
}
_RIGHT = 0.85  # intersection over union


def _looked_through(path: Path) -> Recording:
    progress = Progress(None)
    return look_through(examine(path, None, DEFAULT_LIMITS, None, progress), None, progress)


def _frames(recording: Recording) -> Iterator[tuple[float, av.VideoFrame]]:
    every = np.arange(len(recording.index.t_s))
    with closing(
        decode(recording.source, recording.index, every, lambda: None, Findings())
    ) as each:
        yield from each


def _as_it_is(clip: Path) -> list[Image.Image]:
    recording = _looked_through(clip)
    crop, box = sample_cropper(recording, 32), recording.layout.field_of_view
    pictures, blank = list[Image.Image](), 0
    for t_s, frame in _frames(recording):
        blank += crop(frame).picture is None
        if t_s >= len(pictures) / _RATE:
            whole = Image.fromarray(frame.to_ndarray(format="rgb24"))
            corners = (box.x, box.y, box.x + box.width, box.y + box.height)
            pictures.append(whole.resize((_USUAL.width, _USUAL.height), box=corners))
    frames = len(recording.index.t_s)
    print(f"{clip.name}: {len(recording.stretches)} stretches, {blank} of {frames} frames blank")
    return pictures


def _write(
    path: Path, pictures: list[Image.Image], change: str, times_s: tuple[float, float]
) -> None:
    with av.open(str(path), "w") as out:
        stream = out.add_stream("libx264", _RATE, {"preset": "ultrafast", "g": str(_RATE)})
        stream.width, stream.height = _SCREEN
        for number, picture in enumerate(pictures):
            changed = times_s[0] <= number / _RATE < times_s[1]
            box, colour = _CHANGES[change] if changed else (_USUAL, "black")
            screen = Image.new("RGB", _SCREEN, colour)
            place, font = (210, 160) if changed else (4, 20), ImageFont.load_default(14)
            ImageDraw.Draw(screen).text(place, "TEST PATIENT\n1950-01-01", "white", font)
            screen.paste(picture.resize((box.width, box.height)), (box.x, box.y))
            out.mux(stream.encode(av.VideoFrame.from_ndarray(np.asarray(screen), "rgb24")))
        out.mux(stream.encode(None))


def _outcomes(path: Path, change: str, times_s: tuple[float, float]) -> Iterator[str]:
    recording = _looked_through(path)
    crop = sample_cropper(recording, 32)
    for t_s, frame in _frames(recording):
        truth = _CHANGES[change][0] if times_s[0] <= t_s < times_s[1] else _USUAL
        kind, layout = "samples" if frame.pts in recording.planned else "others", None
        if crop(frame).picture is not None:
            layout = recording.layout_of(frame)
        right = layout and layout.field_of_view.likeness(truth) > _RIGHT
        yield f"{kind} {'right' if right else 'WRONG' if layout else 'blank'}"


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("clips", type=Path, nargs="+", help="real footage in one layout")
    parser.add_argument(
        "--every", type=int, default=1, help="try only every Nth change; 0 for none"
    )
    arguments = parser.parse_args()
    cases = [(change, when) for change in _CHANGES for when in _TIMES_S]
    total: Counter[str] = Counter()
    with tempfile.TemporaryDirectory() as folder:
        for number, clip in enumerate(arguments.clips):
            pictures = _as_it_is(clip)
            pictures = ((pictures + pictures[::-1]) * _SECONDS)[: _SECONDS * _RATE]
            step = arguments.every
            for change, when in cases[number % step :: step] if step else []:
                _write(path := Path(folder, "screen.mp4"), pictures, change, _TIMES_S[when])
                counts = Counter(_outcomes(path, change, _TIMES_S[when]))
                total += counts + Counter(recordings=1)
                print(f"  {change}, {when}: {dict(sorted(counts.items()))}", flush=True)
    print(dict(sorted(total.items())))


if __name__ == "__main__":
    main()
