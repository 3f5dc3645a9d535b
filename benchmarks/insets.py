"""How many insets of the room are blacked out, and how much tissue with them.

Each of `--rooms`, a photograph, is laid over frames of the clips and compressed with them, as a
recorder would. The pictures are those of a review copy, before any is blank for showing the room.
"""

import argparse
import itertools
import tempfile
import time
from collections import Counter
from collections.abc import Iterable, Iterator, Sequence
from pathlib import Path
from typing import NamedTuple

import av
import numpy as np
from numpy.typing import NDArray
from PIL import Image, ImageFilter, ImageOps

from inference.features import FieldOfView
from inference.pictures.blanking import OverlayBlanker, blank_overlays
from inference.pictures.insets import InsetBlanker, blank_insets
from inference.pictures.printed_text import blank_text
from inference.pictures.review_copies import REVIEW_LONG_SIDE, decode_jpeg, encode_jpeg
from inference.video.recording import Recording, examine
from inference.video.samples import layout_cropper
from inference.video.scaling import Picture, Timed
from inference.video.source import DEFAULT_LIMITS, Progress

_WIDTHS = (0.15, 0.2, 0.3, 0.4, 0.5)  # of the endoscope's picture
_PLACES = ("in a corner", "near a corner", "at a side", "anywhere")
_LOOKS = ("as it is", "soft", "dim", "skin-coloured", "like the colon")
_BORDERS = (None, None, None, "white", "black", "grey")
_SKIN = (225, 170, 140)
_SECONDS, _RECORDING_S = (3, 8, 14, 20), 20
_LEAK = 0.1  # of the part of an inset that lies within the endoscope's view
_SLIVER = 0.005  # of a picture
_DARK = 12
_PRINTED_SIDE = 0.4  # of a still: its left, with the processor's text and the position inset


class Trial(NamedTuple):
    picture: Picture  # before anything is looked for
    room: NDArray[np.bool_]  # where it has the inset
    kinds: tuple[str, ...]

    def leaks(self, blanked: Picture | None) -> bool:
        assert blanked is not None
        left = np.sum(self.room & (blanked.max(axis=2) > _DARK))
        return bool(left > _LEAK * max(self.room.sum(), _SLIVER * self.room.size))


class Inset:
    """One of a random size, place, look and border."""

    def __init__(
        self, rooms: Sequence[Image.Image], view: FieldOfView, rng: np.random.Generator
    ) -> None:
        share, place = float(rng.choice(_WIDTHS)), str(rng.choice(_PLACES))
        self._look, self._border = str(rng.choice(_LOOKS)), _BORDERS[rng.integers(len(_BORDERS))]
        self._room, self._bleed = rooms[int(rng.integers(len(rooms)))], rng.uniform(0, 0.3)
        self._line = max(round(rng.uniform(0.002, 0.01) * view.width), 1)
        width = round(share * view.width)
        self._size = width, round(width * rng.choice([9 / 16, 3 / 4]))
        self._free, self._view = np.array([view.width, view.height]) - self._size, view
        self.shares = rng.random(2)  # of the room that it has to move in
        if place != "anywhere":
            ends = slice(None) if "corner" in place else rng.integers(2)
            gap = rng.uniform(0.02, 0.06) * view.width / self._free * (place == "near a corner")
            self.shares[ends] = np.abs(self.shares.round() - gap)[ends]
        self.kinds = f"{share:.0%} wide", place, self._look, f"border: {self._border}"

    def lay_over(self, screen: Image.Image, pan: NDArray[np.float64]) -> Image.Image:
        """Returns its mask."""
        room = ImageOps.fit(self._room, self._size, bleed=self._bleed, centering=(pan[0], pan[1]))
        room = _looking(room, self._look, screen)
        if self._border:
            room = ImageOps.expand(ImageOps.crop(room, self._line), self._line, self._border)
        x, y = map(round, self.shares * self._free + (self._view.x, self._view.y))
        screen.paste(room, (x, y))
        mask = Image.new("1", screen.size)
        mask.paste(1, (x, y, x + room.width, y + room.height))
        return mask


def _looking(room: Image.Image, look: str, screen: Image.Image) -> Image.Image:
    if look in ("soft", "like the colon"):
        room = room.filter(ImageFilter.GaussianBlur(room.width / 80))
    if look in ("as it is", "soft", "dim"):
        return room.point(lambda level: level // 3) if look == "dim" else room
    pixels = np.asarray(screen.reduce(8))
    colour = _SKIN if look == "skin-coloured" else pixels[pixels.max(axis=2) > 24].mean(axis=0)
    grey = np.asarray(room.convert("L"), float)[..., None]
    tinted = (0.45 + 0.55 * grey / grey.mean()) * colour
    return Image.fromarray(np.clip(tinted, 0, 255).astype(np.uint8))


def _examined(path: Path) -> Recording:
    return examine(path, None, DEFAULT_LIMITS, None, Progress(None))


def _frames(path: Path) -> Iterator[av.VideoFrame]:
    with av.open(str(path)) as container:
        yield from container.decode(video=0)


def _screens(clip: Path, count: int) -> list[Image.Image]:
    wanted = Counter(np.linspace(0, len(_examined(clip).index.t_s) - 1, count).astype(int).tolist())
    frames = (frame for at, frame in enumerate(_frames(clip)) for _ in range(wanted[at]))
    return [Image.fromarray(frame.to_ndarray(format="rgb24")) for frame in frames]


def _recorded(
    screens: Sequence[Image.Image],
    masks: Sequence[Image.Image],
    kinds: Iterable[tuple[str, ...]],
    like: Recording | None = None,
) -> Iterator[Trial]:
    """Played at one a second, and cropped `like` another recording or by their own layout."""
    with tempfile.TemporaryDirectory() as folder:
        with av.open(str(path := Path(folder) / "insets.mp4"), "w") as container:
            stream = container.add_stream("libx264", 1, {"preset": "superfast", "qp": "28"})
            stream.width, stream.height = screens[0].size
            for frame in [*map(av.VideoFrame.from_image, screens), None]:
                container.mux(stream.encode(frame))
        recording = like or _examined(path)
        layout, size = recording.layout, recording.copy_size(REVIEW_LONG_SIDE)
        crop, view = layout_cropper(layout, None, size), layout.field_of_view
        box = view.x, view.y, view.x + view.width, view.y + view.height
        for frame, mask, kind in zip(_frames(path), masks, kinds, strict=False):
            picture = crop(frame).shown
            assert picture is not None
            room = np.asarray(mask.resize(size, box=box)) & layout.outline_at(size)
            yield Trial(picture, room, kind)


def single_pictures(
    clip: Path, rooms: Sequence[Image.Image], count: int, rng: np.random.Generator
) -> Iterator[Trial]:
    """Each has an inset of its own, as a thumbnail or a single second does."""
    screens, recording = _screens(clip, count), _examined(clip)
    insets = [Inset(rooms, recording.layout.field_of_view, rng) for _ in screens]
    masks = [each.lay_over(on, rng.random(2)) for each, on in zip(insets, screens, strict=True)]
    trials = _recorded(screens, masks, (each.kinds for each in insets), recording)
    return (trial for trial in trials if trial.room.mean() > _SLIVER)


def lasting(
    clip: Path, rooms: Sequence[Image.Image], rng: np.random.Generator
) -> Iterator[list[Trial]]:
    """Recordings with one inset each, which may stay long enough to change their layout."""
    clean, view = _screens(clip, _RECORDING_S), _examined(clip).layout.field_of_view
    for seconds, course in itertools.product(_SECONDS, ("still", "panning", "wandering")):
        inset, pan = Inset(rooms, view, rng), rng.random(2)
        screens = [screen.copy() for screen in clean]
        masks = [Image.new("1", screen.size) for screen in screens]
        for at in rng.integers(_RECORDING_S - seconds + 1) + np.arange(seconds):
            masks[at] = inset.lay_over(screens[at], pan if course == "still" else rng.random(2))
            if course == "wandering":
                inset.shares = np.clip(inset.shares + rng.normal(0, 0.05, 2), 0, 1)
        yield [*_recorded(screens, masks, itertools.repeat((f"{seconds} s", course)))]


def through(blanker: InsetBlanker | OverlayBlanker, timed: Iterable[Timed]) -> list[Picture | None]:
    ready = [each for t_s, picture in timed for each in blanker.add(t_s, picture)]
    return [picture for _, picture in [*ready, *blanker.finish()]]


def _report(title: str, outcomes: Iterable[tuple[tuple[str, ...], bool]]) -> None:
    tried, leaked = Counter[str](), Counter[str]()
    for kinds, leaks in outcomes:
        tried.update(("", *kinds))
        leaked.update(("", *kinds) * leaks)
    print(f"{title}: {tried[''] - leaked['']} of {tried['']} hidden", flush=True)
    for kind in sorted(tried)[1:]:
        print(f"  {kind:18}{tried[kind] - leaked[kind]:5} of {tried[kind]}")


def measure_insets(clips: Sequence[Path], rooms: Sequence[Image.Image], count: int) -> None:
    rng = np.random.default_rng(0)
    trials = [trial for clip in clips for trial in single_pictures(clip, rooms, count, rng)]
    _report("On their own", ((t.kinds, t.leaks(blank_overlays(t.picture))) for t in trials))
    earlier = [t._replace(picture=decode_jpeg(encode_jpeg(blank_text(t.picture)))) for t in trials]
    _report("By the text finder alone", (((), t.leaks(t.picture)) for t in earlier))
    _report("Those checked again", (((), t.leaks(blank_overlays(t.picture))) for t in earlier))
    outcomes = []
    for recording in (each for clip in clips for each in lasting(clip, rooms, rng)):
        shown = through(OverlayBlanker(), enumerate(trial.picture for trial in recording))
        pairs = zip(recording, shown, strict=True)
        outcomes += [(t.kinds, t.leaks(each)) for t, each in pairs if t.room.mean() > _SLIVER]
    _report("Pictures of insets that last", outcomes)


def tissue_lost(path: Path, every: int = 1) -> list[float]:
    """The share of each frame of a video that is taken for an inset."""
    recording = _examined(path)
    crop = layout_cropper(recording.layout, None, recording.copy_size(REVIEW_LONG_SIDE))
    frames = itertools.islice(_frames(path), 0, None, every)
    timed = [(frame.time, crop(frame).shown) for frame in frames]
    shown = through(InsetBlanker(), timed)
    return [_lost(picture, each) for (_, picture), each in zip(timed, shown, strict=True)]


def _lost(picture: Picture | None, blanked: Picture | None) -> float:
    assert picture is not None
    assert blanked is not None
    return float(np.mean((picture[..., 0] > _DARK) & (blanked[..., 0] == 0)))


def measure_tissue(paths: Sequence[Path], every: int) -> None:
    print("Taken for an inset with nothing added (a position inset counts too):")
    for path in paths:
        if path.is_file():
            _report_lost(path.name, tissue_lost(path, every))
            continue
        files = sorted(path.glob("*.jpg"))[::every]
        stills = [decode_jpeg(each.read_bytes()).copy() for each in files]
        _report_lost(path.name, [_lost(still, blank_insets(still)) for still in stills])
        for still in stills:
            still[:, : round(_PRINTED_SIDE * still.shape[1])] = 0
        _report_lost("  without the left side", [_lost(s, blank_insets(s)) for s in stills])


def _report_lost(name: str, shares: Sequence[float]) -> None:
    pictures = f"{np.count_nonzero(shares)} of {len(shares)} pictures"
    print(f"  {name:24}{np.mean(shares):7.2%}, in {pictures}", flush=True)


def measure_speed(clip: Path) -> None:
    recording = _examined(clip)
    crop = layout_cropper(recording.layout, None, recording.copy_size(REVIEW_LONG_SIDE))
    pictures = [crop(frame).shown for frame in itertools.islice(_frames(clip), 200)]
    started = time.process_time()
    through(InsetBlanker(), enumerate(pictures))
    print(f"{1000 * (time.process_time() - started) / len(pictures):.1f} ms of CPU a picture")


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("footage", type=Path, nargs="+", help="real clips, or folders of stills")
    parser.add_argument("--rooms", type=Path, nargs="*", default=[])
    parser.add_argument("--count", type=int, default=100, help="single pictures for each clip")
    parser.add_argument("--every", type=int, default=1, help="measure tissue on fewer frames")
    arguments = parser.parse_args()
    clips = [path for path in arguments.footage if path.is_file()]
    measure_tissue(arguments.footage, arguments.every)
    if clips:
        measure_speed(clips[0])
    if rooms := [Image.open(path).convert("RGB") for path in arguments.rooms]:
        measure_insets(clips, rooms, arguments.count)


if __name__ == "__main__":
    main()
