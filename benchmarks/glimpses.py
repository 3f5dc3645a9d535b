"""How many glimpses of the room the full-rate copy hides, how much colon with them, and the cost.

Each of `--rooms`, a picture or a video, is cut or faded into each clip between two samples.
"""

import argparse
import time
from collections import Counter
from collections.abc import Iterator
from pathlib import Path
from unittest.mock import patch

import av
import numpy as np
from PIL import Image, ImageFilter

from inference.encoders.loading import load_encoder
from inference.extract import extract_features
from inference.pictures.glimpses import shown_samples, without_glimpses
from inference.video.recording import examine
from inference.video.samples import sample_cropper
from inference.video.scaling import Picture
from inference.video.source import DEFAULT_LIMITS, Progress

_SKIN = (225, 170, 140)
# The room's share of each frame.
_COURSES = {
    **{f"cut, {length:2} frames": [1.0] * length for length in (1, 2, 5, 12, 20)},
    "fade, 11 frames": [1 - abs(step) / 6 for step in range(-5, 6)],
}
_VISIBLE = 0.3
_MOST_BEFORE, _AFTER = 7, 3  # frames of the colon


def _looks(room: Image.Image, colon: Picture) -> Iterator[tuple[str, Picture]]:
    room = room.convert("RGB").resize(colon.shape[1::-1])
    yield "as it is", np.asarray(room)
    lit = colon[colon.max(axis=2) > 0].mean(axis=0)
    blurred = room.filter(ImageFilter.GaussianBlur(room.width / 150))
    for name, source, colour in (("skin-coloured", room, _SKIN), ("like the colon", blurred, lit)):
        grey = np.asarray(source.convert("L"), float)[..., None]
        yield name, np.clip((0.45 + 0.55 * grey / grey.mean()) * colour, 0, 255).astype(np.uint8)


def _first_picture(path: Path) -> Image.Image:
    with av.open(str(path)) as container:
        return Image.fromarray(next(container.decode(video=0)).to_ndarray(format="rgb24"))


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("clips", type=Path, nargs="+", help="real footage of the colon")
    parser.add_argument("--rooms", type=Path, nargs="*", default=[])
    arguments = parser.parse_args()
    encoder, random = load_encoder(device="cpu"), np.random.default_rng(0)
    tried, missed = Counter[str](), Counter[str]()
    for clip in arguments.clips:
        features = extract_features(clip, encoder, spot_polyps=False)
        recording = examine(clip, None, DEFAULT_LIMITS, None, Progress(None))
        box, step_s = features.field_of_view, recording.index.step_s
        crop = sample_cropper(recording, None, recording.copy_size(min(720, box.width)))
        with av.open(str(clip)) as container:
            colon = [p for f in container.decode(video=0) if (p := crop(f).shown) is not None]
        timed = [(number * step_s, picture) for number, picture in enumerate(colon)]
        started = time.process_time()
        with patch.object(encoder, "embed", wraps=encoder.embed) as embed:
            blank = sum(each is None for _, each in without_glimpses(timed, features, encoder))
        print(
            f"{clip.name}: {blank} of {len(colon)} frames blank, {embed.call_count} embedded, "
            f"{1000 * (time.process_time() - started) / len(colon):.0f} ms of CPU a frame; "
            f"{(features.in_body & ~shown_samples(features)).sum()} of {len(features.t_s)} "
            "samples inside the body are blank",
            flush=True,
        )
        for room in arguments.rooms:
            first = int(random.integers(len(colon) - 30))
            for look, picture in _looks(_first_picture(room), colon[first]):
                for course, shares in _COURSES.items():
                    before = int(random.integers(_MOST_BEFORE)) + 1
                    padded = np.pad(np.array(shares), (before, _AFTER))
                    mixed = [
                        (t_s, ((1 - share) * own + share * picture * (own > 0)).astype(np.uint8))
                        for share, (t_s, own) in zip(padded, timed[first:], strict=False)
                    ]
                    out = [each for _, each in without_glimpses(mixed, features, encoder)]
                    seen = max(padded[[each is not None for each in out]], default=0)
                    tried.update((course, look))
                    if seen > _VISIBLE:
                        missed.update((course, look))
                        print(f"  {room.name}, {course}, {look}: shown at {seen:.0%}")
    for kind, count in sorted(tried.items()):
        print(f"{kind}: {count - missed[kind]} of {count} hidden")


if __name__ == "__main__":
    main()
