"""Finding the endoscope's picture on the screen, and what is printed over it.

A `Survey` tells how each pixel behaves between pairs of frames a second apart. `find_layout` reads
the field of view off it, and `write_layout_picture` draws a diagram on which to check the crop.
"""

import math
from collections.abc import Callable
from contextlib import closing
from dataclasses import dataclass
from pathlib import Path
from typing import NamedTuple

import numpy as np
import scipy
from av import VideoFrame
from numpy.typing import NDArray
from PIL import Image, ImageDraw

from inference.errors import RefusedInputError
from inference.features import FieldOfView, runs
from inference.storage import written_by_rename
from inference.video.decoding import NO_PACKET, Findings, Numbers, fetch, plan
from inference.video.index import NO_PICTURES, Index
from inference.video.scaling import Cropper, Picture, Size, display_size
from inference.video.source import Source, Tick, VideoInfo
from inference.video.threads import in_order

_Share = NDArray[np.float32]  # (height, width), from 0 to 1
_Mask = NDArray[np.bool_]
_Span = tuple[float, float]  # seconds: from the start of one frame to the end of another

_SURVEY_LONG_SIDE = 960
_FEWEST_PAIRS, _MOST_PAIRS, _SECONDS_FOR_A_PAIR = 24, 240, 60
# Far enough apart for tissue to move, near enough for a thumbnail to stay the same.
_PAIR_S = 1.0
_ENOUGH_MOVING_PAIRS = 8
_SMALLEST_MOVING_SHARE = 0.004
# Levels out of 255.
_CHANGE, _LIT, _WARM, _FAINT_EDGE, _SHARP_EDGE = 5, 24, 8, 7, 36


@dataclass(frozen=True, eq=False)
class Survey:
    """For each pixel, the share of moments with motion on screen at which it was so."""

    changed: _Share  # different a second later
    lit: _Share
    warm: _Share  # redder than blue, as tissue is
    edge: _Share  # unlike its neighbour
    steady_edge: _Share  # unlike its neighbour, and in the same direction
    sharp_edge: _Share  # very unlike its neighbour, and in the same direction


def survey_recording(source: Source, index: Index, tick: Tick) -> Survey | None:
    """None if nothing on the screen moves."""
    tally = _tally_enough(source, index, [(0.0, index.duration_s)], tick)
    if not tally.saw_picture:
        raise RefusedInputError(NO_PICTURES)
    return tally.survey() if tally.pairs else None


def survey_samples(
    source: Source, index: Index, planned: Numbers, chosen: NDArray[np.bool_], tick: Tick
) -> Survey | None:
    """Of the chosen samples, and the frames between each two of them that follow one another."""
    spans = [
        (float(index.t_s[planned[start]]), float(index.t_s[planned[end - 1]]) + index.step_s)
        for start, end in runs(chosen & (planned != NO_PACKET))
        if end - start > 1
    ]
    tally = _tally_enough(source, index, spans, tick) if spans else None
    return tally.survey() if tally and tally.pairs else None


def survey_size(info: VideoInfo) -> Size:
    scale = min(1.0, _SURVEY_LONG_SIDE / max(info.width, info.height))
    return max(round(info.width * scale), 8), max(round(info.height * scale), 8)


class Look(NamedTuple):
    blurred: NDArray[np.int16]  # (3, height, width)
    slopes: NDArray[np.int16]


def look_at(picture: Picture) -> Look:
    planes = np.moveaxis(picture, 2, 0).astype(np.int16, order="C")
    # Blurred, so that an analogue source's noise in the black border is no change.
    return Look(_blur(_blur(planes.swapaxes(1, 2)).swapaxes(1, 2)), _slopes(planes[:2]))


class Tally:
    """A survey in the making: counts for each pixel, over the pairs that show motion."""

    def __init__(self, width: int, height: int) -> None:
        self.saw_picture = False
        self.pairs = 0
        self._changed, self._lit, self._warm, self._edge = np.zeros((4, height, width), np.uint16)
        self._steady, self._sharp = np.zeros((2, 4, height, width), np.uint16)

    def add(self, first: Look, second: Look) -> None:
        (red, green, blue), later = first.blurred, second.blurred
        lit = np.maximum(np.maximum(red, green), blue) > _LIT
        difference = np.maximum(np.abs(later[0] - red), np.abs(later[1] - green))
        changed = (difference > _CHANGE) & (lit | (later[0] > _LIT))
        if changed.mean() < _SMALLEST_MOVING_SHARE:
            return
        self.pairs += 1
        self._changed += changed
        self._lit += lit
        self._warm += lit & (red > blue + _WARM)
        for slopes in (first.slopes, second.slopes):
            self._edge += (slopes > _FAINT_EDGE).any(axis=0)
            self._steady += slopes > _FAINT_EDGE
            self._sharp += slopes > _SHARP_EDGE

    def survey(self) -> Survey:
        def share(count: NDArray[np.uint16], each_pair: int = 1) -> _Share:
            return (count / (each_pair * self.pairs)).astype(np.float32)

        return Survey(
            changed=share(self._changed),
            lit=share(self._lit),
            warm=share(self._warm),
            edge=share(self._edge, 2),
            steady_edge=share(self._steady.max(axis=0), 2),
            sharp_edge=share(self._sharp.max(axis=0), 2),
        )


def _tally_enough(source: Source, index: Index, spans: list[_Span], tick: Tick) -> Tally:
    length_s = sum(end_s - start_s for start_s, end_s in spans)

    def tally_of(count: int) -> Tally:
        partners: dict[int, int] = {}
        for start_s, end_s in spans:
            share = max(round(count * (end_s - start_s) / length_s), 1)
            partners |= _choose_pairs(index, start_s, end_s, share)
        return _tally(source, index, partners, tick)

    pairs = int(np.clip(length_s / _SECONDS_FOR_A_PAIR, _FEWEST_PAIRS, _MOST_PAIRS))
    tally = tally_of(pairs)
    # A procedure may fill only a small part of a recording that was left running.
    closer = min(int(length_s / (2 * _PAIR_S)), _MOST_PAIRS)
    return tally_of(closer) if tally.pairs < _ENOUGH_MOVING_PAIRS and closer > pairs else tally


def _tally(source: Source, index: Index, partners: dict[int, int], tick: Tick) -> Tally:
    info = source.header.info
    size = survey_size(info)
    numbers = np.array(sorted({*partners, *partners.values()}, key=lambda n: index.t_s[n]), np.intp)

    def looking() -> Callable[[VideoFrame | None], Look | None]:
        crop = Cropper(info, FieldOfView(0, 0, info.width, info.height), size)
        return lambda frame: look_at(crop(frame)[0]) if frame else None

    tally, firsts = Tally(*size), set(partners.values())
    waiting: dict[int, Look] = {}
    with (
        closing(fetch(source, index, numbers, tick, Findings())) as frames,
        closing(in_order(looking, frames)) as looks,
    ):
        for number, look in zip(numbers.tolist(), looks, strict=True):
            first = waiting.pop(partners.get(number, NO_PACKET), None)
            if look is None:
                continue
            tally.saw_picture = True
            if first is not None:
                tally.add(first, look)
            if number in firsts:
                waiting[number] = look
            tick()
    return tally


def _choose_pairs(index: Index, start_s: float, end_s: float, count: int) -> dict[int, int]:
    """The packet of each pair's first picture, by that of its second."""
    apart_s = max(min(_PAIR_S, (end_s - start_s) / 3), index.step_s)
    span_s = max(end_s - start_s - index.step_s - apart_s, 0.0)
    times_s = start_s + np.linspace(0, span_s, count)
    firsts = plan(index, times_s, keyframe_within_s=span_s / count / 2)
    firsts = firsts[firsts != NO_PACKET]
    seconds = plan(index, index.t_s[firsts] + apart_s, keyframe_within_s=apart_s / 3)
    # A keyframe nearby may belong to another layout.
    within = (index.t_s >= start_s) & (index.t_s + index.step_s / 2 < end_s)
    return {
        second if second != NO_PACKET else first: first
        for first, second in zip(firsts.tolist(), seconds.tolist(), strict=True)
        if within[first] and (second == NO_PACKET or within[second])
    }


def _blur(planes: NDArray[np.int16]) -> NDArray[np.int16]:
    """The rounded mean of each row and its two neighbours."""
    total = planes + 1
    total[:, 1:] += planes[:, :-1]
    total[:, :-1] += planes[:, 1:]
    total[:, [0, -1]] += planes[:, [0, -1]]
    return total // 3


def _slopes(planes: NDArray[np.int16]) -> NDArray[np.int16]:
    """(4, height, width): the steepest rise of red or green to the right, left, down and up."""
    slopes = np.zeros((4, *planes.shape[1:]), np.int16)
    across, down = planes[:, :, 2:] - planes[:, :, :-2], planes[:, 2:] - planes[:, :-2]
    slopes[0, :, 1:-1], slopes[1, :, 1:-1] = across.max(axis=0), -across.min(axis=0)
    slopes[2, 1:-1], slopes[3, 1:-1] = down.max(axis=0), -down.min(axis=0)
    return slopes


_SMALLEST_CROP = 32
# Shares of the surveyed pairs.
_BORDER, _PRINT, _PASSING_PRINT, _LIVE = 0.7, 0.65, 0.3, 0.1
# Shares of the picture's size.
_THINNEST_PART, _RIM, _PRINT_MARGIN, _WIDEST_BANNER = 0.08, 0.015, 0.012, 0.15


@dataclass(frozen=True, eq=False)
class Layout:
    """The masks cover the whole frame, at the survey's size."""

    info: VideoInfo
    field_of_view: FieldOfView
    outline: _Mask  # the endoscope's octagon, circle or rectangle
    showable: _Mask  # the outline, less insets and printed text
    found: FieldOfView  # the same as `field_of_view`, unless that was given

    def outline_at(self, size: Size) -> _Mask:
        return self._coverage(self.outline, size) > 0

    def showable_at(self, size: Size) -> _Mask:
        return self._coverage(self.showable, size) > 250

    def _coverage(self, mask: _Mask, size: Size) -> NDArray[np.uint8]:
        box, (rows, columns) = self.field_of_view, mask.shape
        corners = (
            box.x * columns / self.info.width,
            box.y * rows / self.info.height,
            (box.x + box.width) * columns / self.info.width,
            (box.y + box.height) * rows / self.info.height,
        )
        image = Image.fromarray(mask.astype(np.uint8) * 255)
        return np.asarray(image.resize(size, Image.Resampling.BILINEAR, corners))


def find_layout(survey: Survey | None, info: VideoInfo, given: FieldOfView | None) -> Layout:
    """A given field of view is kept, and only searched within. No picture means empty masks."""
    whole = FieldOfView(0, 0, info.width, info.height)
    region = _find_picture(survey, _as_mask(given or whole, info, survey)) if survey else None
    if survey is None or region is None:
        nothing = np.zeros((1, 1), bool)
        return Layout(info, given or whole, nothing, nothing, whole)
    found = find_layout(survey, info, None).found if given else _bounding_box(region, info)
    printed = (survey.steady_edge > _PRINT) | (survey.sharp_edge > _PASSING_PRINT)
    margin = max(2, round(_PRINT_MARGIN * _side(region)))
    # Closed into solid bars, or the gaps would spell the letters.
    printed = _shrink(_grow(printed, 3 * margin), 2 * margin)
    return Layout(info, given or found, _hull(region), region & ~printed, found)


def is_live(layout: Layout, survey: Survey | None) -> bool:
    """Whether what was found moves. With nothing else on the screen, a thumbnail is found too."""
    return bool(survey and layout.outline.any() and survey.changed[layout.outline].mean() > _LIVE)


def check_fits(box: FieldOfView, info: VideoInfo) -> None:
    inside = 0 <= box.x <= info.width - box.width and 0 <= box.y <= info.height - box.height
    if not inside or min(box.width, box.height) < _SMALLEST_CROP:
        raise RefusedInputError(
            f"The crop ({box.width} x {box.height} at {box.x}, {box.y}) is too small or does not "
            f"fit this {info.width} x {info.height} video. Correct it, or have it found for you."
        )


def _as_mask(box: FieldOfView, info: VideoInfo, survey: Survey) -> _Mask:
    rows, columns = survey.changed.shape
    mask = np.zeros((rows, columns), bool)
    top, bottom = (round(y * rows / info.height) for y in (box.y, box.y + box.height))
    left, right = (round(x * columns / info.width) for x in (box.x, box.x + box.width))
    mask[top:bottom, left:right] = True
    return mask


def _find_picture(survey: Survey, within: _Mask) -> _Mask | None:
    changing = survey.changed[within & (survey.changed > 0)]
    if not len(changing):
        return None
    live = within & (survey.changed > 0.25 * np.quantile(changing, 0.9))
    # A border that is always there parts the picture from a live inset that touches it.
    region = _best_part(live & (survey.edge < _BORDER), survey)
    if region is not None and region.sum() > 0.25 * live.sum():
        return region | (_grow(region, max(2, round(_RIM * _side(region)))) & live)
    # A scene that hardly moves changes only along its outlines, so go by what is lit.
    return _best_part(within & (survey.lit > 0.5), survey)


def _best_part(mask: _Mask, survey: Survey) -> _Mask | None:
    """The large, solid part that is most like moving tissue."""
    mask = scipy.ndimage.binary_fill_holes(mask)
    radius = max(3, round(_THINNEST_PART * _side(mask) / 2))
    labels, count = scipy.ndimage.label(_grow(_shrink(mask, radius), radius) & mask)
    if not count:
        return None
    merit = (0.1 + survey.warm) * (0.1 + survey.changed)
    best = int(np.bincount(labels.ravel(), merit.ravel())[1:].argmax())
    boxes = scipy.ndimage.find_objects(labels)
    parts = [n + 1 for n, box in enumerate(boxes) if n == best or _continues(boxes[best], box)]
    return np.isin(labels, parts)


def _continues(main: tuple[slice, slice], other: tuple[slice, slice]) -> bool:
    """Whether `other` is the rest of a picture that a line of text has cut in two."""
    (rows, columns), (other_rows, other_columns) = main, other
    width = columns.stop - columns.start
    gap = max(other_rows.start - rows.stop, rows.start - other_rows.stop)
    indents = other_columns.start - columns.start, columns.stop - other_columns.stop
    return bool(
        gap < _WIDEST_BANNER * (rows.stop - rows.start)
        and abs(indents[0] - indents[1]) < 0.05 * width
        and all(-0.02 * width < indent < 0.2 * width for indent in indents)
    )


def _side(mask: _Mask) -> float:
    return math.sqrt(mask.sum())


def _grow(mask: _Mask, radius: int) -> _Mask:
    grown: _Mask = scipy.ndimage.maximum_filter(mask, 2 * radius + 1, mode="nearest")
    return grown


def _shrink(mask: _Mask, radius: int) -> _Mask:
    return ~_grow(~mask, radius)


def _hull(region: _Mask) -> _Mask:
    rim = region & ~scipy.ndimage.binary_erosion(region)
    points = np.argwhere(rim)[:, ::-1]
    # Joggled, so that points which all lie on one line are no error.
    corners = (
        points[scipy.spatial.ConvexHull(points, qhull_options="QJ").vertices]
        if len(points) > 3
        else points
    )
    image = Image.fromarray(region.astype(np.uint8))
    if len(corners) > 1:
        ImageDraw.Draw(image).polygon(corners.ravel().tolist(), fill=1)
    return np.asarray(image) > 0


def _bounding_box(region: _Mask, info: VideoInfo) -> FieldOfView:
    def span(occupied: _Mask, stored: int) -> tuple[int, int]:
        places = np.flatnonzero(occupied)
        first, end = int(places[0]), int(places[-1]) + 1
        # The survey's blur spreads the picture by a pixel.
        first, end = first + (first > 0), end - (end < len(occupied))
        # Even, so that colour, which is stored for pairs of pixels, stays in register.
        start, stop = (2 * round(edge * stored / len(occupied) / 2) for edge in (first, end))
        length = min(max(stop - start, _SMALLEST_CROP), stored)
        return min(start, stored - length), length

    x, width = span(np.asarray(region.any(axis=0)), info.width)
    y, height = span(np.asarray(region.any(axis=1)), info.height)
    return FieldOfView(x, y, width, height)


_DIAGRAM_LONG_SIDE = 960
_DIAGRAM_BLOCKS = 24
_LIT_COLOUR, _MOVING_COLOUR, _TISSUE_COLOUR = (90, 96, 104), (150, 110, 104), (214, 128, 112)


def write_layout_picture(layout: Layout, survey: Survey | None, path: Path) -> None:
    """The endoscope's picture as a flat shape and the rest as coarse blocks: nothing recorded."""
    whole = FieldOfView(0, 0, layout.info.width, layout.info.height)
    size = display_size(whole, 1.0, _DIAGRAM_LONG_SIDE)
    picture = Image.new("RGB", size)

    def paint(colour: tuple[int, int, int], mask: Image.Image) -> None:
        picture.paste(colour, mask=mask.resize(size, Image.Resampling.NEAREST))

    def blocks(share: _Share, least: float) -> Image.Image:
        beside = share * ~layout.outline
        coarse = Image.fromarray(beside).resize(
            display_size(whole, 1.0, _DIAGRAM_BLOCKS), Image.Resampling.BOX
        )
        return Image.fromarray(np.asarray(coarse) > least)

    if survey:
        paint(_LIT_COLOUR, blocks(survey.lit, 0.06))
        paint(_MOVING_COLOUR, blocks(survey.changed, 0.2))
        paint(_TISSUE_COLOUR, Image.fromarray(layout.outline))
    with written_by_rename(path) as scratch:
        picture.save(scratch)
