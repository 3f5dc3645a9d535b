"""What a single picture of the screen tells of where the endoscope's picture is.

A dark lumen hides a border, so a border that is not seen proves nothing. Only two things speak
against a crop: tissue that runs on across its side, and a straight border well within it.
"""

from collections.abc import Sequence
from typing import NamedTuple

import numpy as np
import scipy
from av import VideoFrame
from av.video.reformatter import VideoReformatter
from numpy.typing import NDArray

from inference.features import FieldOfView
from inference.video.scaling import Picture, Size
from inference.video.source import VideoInfo

Flags = NDArray[np.bool_]
_Sides = NDArray[np.float64]  # (..., 4): left, right, top, bottom; in pixels of the small screen
_Planes = NDArray[np.int16]  # (3, height, width)

_LONG_SIDE = 192
# Levels out of 255.
_LIT, _COLOURED, _FLAT, _EVEN, _EDGE = 24, 8, 1, 6, 14
# Pixels of the small screen.
_FLAT_AREA, _THINNEST, _SMALLEST, _BLUR = 5, 7, 16, 2
# Shares of a side's length. A circle runs straight for about a quarter of its width.
_STRAIGHT, _VERY_STRAIGHT, _PLAIN_BESIDE = 0.22, 0.45, 0.7
_SAME_PLACE = 0.02
_OUTWARDS = np.array([-1, 1, -1, 1])


class Sighting(NamedTuple):
    """The largest patch of tissue on the screen."""

    sides: _Sides
    straight: NDArray[np.float64]  # (4,) the share of each side that is a border
    plain: Flags  # (4,) whether one even colour lies beside it
    # The longest straight edge in each column and in each row, whatever it belongs to.
    columns: NDArray[np.uint8]
    rows: NDArray[np.uint8]


class Lookout:
    """From a frame to its sighting, or to None if it shows no tissue. For one thread."""

    def __init__(self, info: VideoInfo) -> None:
        self._info, self._size = info, _small_size(info)
        self._reformatter = VideoReformatter()

    def __call__(self, frame: VideoFrame) -> Sighting | None:
        small = self._reformatter.reformat(
            frame, *self._size, "rgb24", interpolation="AREA", threads=1
        )
        return _sight(np.asarray(small.to_ndarray(), np.uint8))

    def sees_another_layout(self, frame: VideoFrame, box: FieldOfView) -> bool:
        sighting = self(frame)
        return bool(sighting and Sightings(self._info, [sighting]).speak_against(box)[0])


class Sightings:
    """Several of one recording, weighed against crops. Each answer has a row for each."""

    def __init__(self, info: VideoInfo, sightings: Sequence[Sighting]) -> None:
        width, height = _small_size(info)
        self._scale = np.repeat([width / info.width, height / info.height], 2)
        self._sides, self._straight, self._plain, self._columns, self._rows = map(
            np.array, zip(*sightings, strict=True)
        )

    def clearest(self, among: Flags) -> tuple[int, FieldOfView]:
        """The one whose patch has the most borders, and the box around that patch."""
        merit = np.minimum(self._straight, _VERY_STRAIGHT).sum(axis=1)
        row = int(np.where(among, merit, -1).argmax())
        left, right, top, bottom = (round(side) for side in self._sides[row] / self._scale)
        return row, FieldOfView(left, top, right - left, bottom - top)

    def borders_shared(self, box: FieldOfView) -> NDArray[np.intp]:
        in_place = np.abs(self._beyond(box)) <= 1
        return np.asarray((in_place & (self._straight >= _STRAIGHT)).sum(axis=1))

    def speak_for(self, box: FieldOfView) -> Flags:
        """A picture that hardly shows a border fits any box that is large enough."""
        return np.asarray(~self.speak_against(box) & (self.borders_shared(box) >= 2))

    def overlap(self, box: FieldOfView) -> Flags:
        opposite = self._sides_of(box)[[1, 0, 3, 2]]
        return np.asarray(((self._sides - opposite) * _OUTWARDS > 0).all(axis=1))

    def speak_against(self, box: FieldOfView) -> Flags:
        beyond, seen = self._beyond(box), self._edges_along(box)
        # An inset that touches the picture makes the patch larger, but leaves the border in place.
        crossed = (beyond > 1) & ~seen
        border, sure = self._straight >= _STRAIGHT, self._straight >= _VERY_STRAIGHT
        # And one that lies over the picture has more of the picture beside it.
        moved = crossed | ((beyond < -1) & border & (self._plain | ~seen))
        # A fold against the dark can look like one border, but hardly like two.
        against = (moved.sum(axis=1) >= 2) | (moved & sure & ~seen).any(axis=1)
        # With the scope outside the body, a thumbnail is the largest patch.
        return np.asarray(against & (self.overlap(box) | (seen.sum(axis=1) < 2)))

    def _sides_of(self, box: FieldOfView) -> _Sides:
        return np.asarray([box.x, box.x + box.width, box.y, box.y + box.height] * self._scale)

    def _beyond(self, box: FieldOfView) -> _Sides:
        """How far each side of the patch lies outside the box: from -1 to 1 is the same place."""
        sides = self._sides_of(box)
        leeway = _BLUR + _SAME_PLACE * np.repeat(sides[1::2] - sides[::2], 2)
        return np.asarray((self._sides - sides) * _OUTWARDS / leeway)

    def _edges_along(self, box: FieldOfView) -> Flags:
        sides = self._sides_of(box)
        width, height = sides[1::2] - sides[::2]
        lines = [(self._columns, height)] * 2 + [(self._rows, width)] * 2
        seen = [
            runs[:, _around(round(side))].max(axis=1) >= _STRAIGHT * length
            for side, (runs, length) in zip(sides, lines, strict=True)
        ]
        return np.stack(seen, axis=1)


def _sight(screen: Picture) -> Sighting | None:
    planes = np.moveaxis(screen, 2, 0).astype(np.int16, order="C")
    padded = np.pad(planes, ((0, 0), (1, 1), (1, 1)), mode="edge")
    across = np.abs(padded[:, 1:-1, 2:] - padded[:, 1:-1, :-2]).max(axis=0)
    down = np.abs(padded[:, 2:, 1:-1] - padded[:, :-2, 1:-1]).max(axis=0)
    # Red, brown, yellow, or the green of narrow-band light; but not a panel of one such colour.
    strongest = np.maximum(planes[0], planes[1])
    coloured = (strongest > _LIT) & (strongest > planes[2] + _COLOURED)
    flat = _spread(_core(np.maximum(across, down) <= _FLAT, _FLAT_AREA), _FLAT_AREA + 2)
    labels, count = scipy.ndimage.label(_spread(_core(coloured & ~flat, _THINNEST), _THINNEST))
    if not count:
        return None
    largest = int(np.bincount(labels.ravel())[1:].argmax())
    rows, columns = scipy.ndimage.find_objects(labels)[largest]
    if min(rows.stop - rows.start, columns.stop - columns.start) < _SMALLEST:
        return None
    patch = labels == largest + 1
    upright, level = across > np.maximum(_EDGE, 3 * down), down > np.maximum(_EDGE, 3 * across)
    borders = [
        *_borders(planes[:, rows], patch[rows], upright[rows], columns),
        *_borders(planes.swapaxes(1, 2)[:, columns], patch.T[columns], level.T[columns], rows),
    ]
    straight, plain = map(np.array, zip(*borders, strict=True))
    sides = np.array([columns.start, columns.stop, rows.start, rows.stop], np.float64)
    return Sighting(sides, straight, plain, _longest_runs(upright), _longest_runs(level.T))


def _small_size(info: VideoInfo) -> Size:
    scale = min(1.0, _LONG_SIDE / max(info.width, info.height))
    width, height = (max(2 * round(side * scale / 2), 8) for side in (info.width, info.height))
    return width, height


def _borders(
    planes: _Planes, patch: Flags, edges: Flags, columns: slice
) -> list[tuple[float, bool]]:
    """For the patch's left side and its right: how straight it is, and whether plain beside."""
    mirrored = planes[..., ::-1], patch[:, ::-1], edges[:, ::-1], patch.shape[1] - columns.stop
    return [_left_border(planes, patch, edges, columns.start), _left_border(*mirrored)]


def _left_border(planes: _Planes, patch: Flags, edges: Flags, x: int) -> tuple[float, bool]:
    if x <= _BLUR:  # The screen ends here.
        return float(patch[:, x + _BLUR].mean()), False
    straight = float(edges[:, _around(x)].mean(axis=0).max())
    beside = planes[:, :, x - _BLUR - 1]
    usual = np.sort(beside, axis=1)[:, beside.shape[1] // 2, None]
    plain = (np.abs(beside - usual).max(axis=0) <= _EVEN).mean() >= _PLAIN_BESIDE
    return straight if plain or straight >= _VERY_STRAIGHT else 0.0, bool(plain)


def _around(place: int) -> slice:
    return slice(max(place - _BLUR, 0), place + _BLUR)


def _longest_runs(flags: Flags) -> NDArray[np.uint8]:
    """For each column, the most rows on end that are true."""
    counts = np.cumsum(flags, axis=0, dtype=np.uint8)
    return np.asarray((counts - np.maximum.accumulate(counts * ~flags)).max(axis=0), np.uint8)


def _spread(mask: Flags, width: int) -> Flags:
    """Grown by a square. Shifting is several times faster than SciPy's filters at this size."""
    grown = mask.copy()
    for view in (grown, grown.T):
        for _ in range(width // 2):
            view[1:] |= view[:-1]
            view[:-1] |= view[1:]
    return grown


def _core(mask: Flags, width: int) -> Flags:
    return ~_spread(~mask, width)
