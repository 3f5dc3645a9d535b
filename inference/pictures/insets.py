"""Blacking out a second picture that lies over the tissue, such as a room camera's.

Whatever it shows, an inset is an upright rectangle whose sides keep to one column or row of
pixels. A fold may do so for a while, but two folds hardly meet at a right angle. Much of an inset
can lie beyond the endoscope's view, so one such corner is enough.
"""

import math
from collections import deque
from collections.abc import Iterable, Iterator
from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray
from PIL import Image

from inference.video.scaling import Picture, Timed

_Floats = NDArray[np.float32]
_Flags = NDArray[np.bool_]

# Every picture is judged at one size, and its columns and rows in pieces of a few pixels.
_LONG_SIDE, _PIECE = 480, 4
# In pixels: how far a sharp edge spreads, and what covers an inset's border.
_REACH, _MARGIN = 5, 7
# In levels, summed over the three colours: black, noise, and the step between a codec's blocks.
_BLACK, _NOISE, _BLOCK_STEP = 24, 6, 8
_BLOCK_WEIGHT = 20
# A step counts from the first of these multiples of the steps beside it, and fully at the second.
_FAINT, _SHARP = 0.8, 4.0
_TIE = 16  # An edge lies on both of two lines whose steps differ by less than one part in this.
# A piece earns 1 if it is a sharp edge, and loses this if it is none.
_GAP, _GAP_IN_A_KNOWN_INSET = 0.6, 0.3
# What a corner's two arms must earn: their geometric mean, and the shorter one.
_SURE, _SHORTEST_ARM = 5.7, 3.5
# What is already blacked out has corners too, so a black border must be longer to count.
_BLACK_INSIDE = 0.7
_MOST_LINES, _MOST_CORNERS = 10, 6
_NARROWEST = 3  # pieces
# A far side that earns less than this share of its length may really lie further off.
_PLAIN_SIDE, _FURTHER = 0.4, 0.5
_SETTLED = 1.1  # An inset is settled if that would add hardly any picture to it.
# The share of it that is lit. Bars over text are no inset, but scraps between bars may be one.
_ALL_BLACK, _MOSTLY_BLACK = 0.05, 0.25

# An inset keeps its place while tissue moves, so the pictures before and after are witnesses.
_WITNESS_S, _MOST_WITNESSES = 4.5, 40
_CONFIRMED = 3.5  # what a witness's corner must earn here
_FADE_S = 0.2


def blank_insets(picture: Picture) -> Picture:
    """For a picture on its own."""
    edges = _Edges(picture)
    return _blanked(picture, edges.covered(edges.insets.values()))


class InsetBlanker:
    """For the pictures of one video, in order. Each comes back some pictures later."""

    def __init__(self) -> None:
        self._waiting: deque[tuple[float, Picture | None, _Edges | None]] = deque()
        self._before: dict[_Corner, _Witness] = {}

    def add(self, t_s: float, picture: Picture | None) -> Iterator[Timed]:
        waiting = self._waiting
        waiting.append((t_s, picture, None if picture is None else _Edges(picture)))
        while len(waiting) > _MOST_WITNESSES or t_s - waiting[0][0] > _WITNESS_S:
            yield self._release()

    def finish(self) -> Iterator[Timed]:
        while self._waiting:
            yield self._release()

    def _release(self) -> Timed:
        t_s, picture, edges = self._waiting.popleft()
        if picture is None or edges is None:
            return t_s, None
        before = {at: each for at, each in self._before.items() if t_s - each.t_s <= _WITNESS_S}
        after = {
            corner: _Witness(later_s, inset)
            for later_s, _, later in reversed(self._waiting)
            if later and later_s - t_s <= _WITNESS_S
            for corner, inset in later.insets.items()
        }
        known = [*before.values(), *after.values()]
        confirmed = [inset for _, inset in known if edges.confirm(inset)]
        fading = [inset for seen_s, inset in known if abs(seen_s - t_s) <= _FADE_S]
        present = [*confirmed, *edges.insets.values()]
        self._before = before | {inset.corner: _Witness(t_s, inset) for inset in present}
        if not known and not present:
            return t_s, picture
        earlier, later = (edges.covered(w.inset for w in each.values()) for each in (before, after))
        return t_s, _blanked(picture, edges.covered([*present, *fading]) | (earlier & later))


def _blanked(picture: Picture, covered: _Flags) -> Picture:
    if not covered.any():
        return picture
    blanked = picture.copy()
    blanked[covered] = 0
    return blanked


class _Corner(NamedTuple):
    x: int
    y: int
    rightwards: bool
    downwards: bool


class _Inset(NamedTuple):
    """In pixels of the picture as it is judged. It may reach beyond that."""

    corner: _Corner
    width: int
    height: int

    def spans(self, margin: int = 0) -> tuple[slice, slice]:
        """Its rows and its columns."""
        x, y, rightwards, downwards = self.corner
        top, left = y - self.height * (not downwards), x - self.width * (not rightwards)
        return (
            slice(max(top - margin, 0), top + self.height + margin),
            slice(max(left - margin, 0), left + self.width + margin),
        )

    def holds(self, corner: _Corner) -> bool:
        rows, columns = self.spans(_MARGIN)
        return bool(rows.start <= corner.y < rows.stop and columns.start <= corner.x < columns.stop)


class _Witness(NamedTuple):
    t_s: float
    inset: _Inset


class _Edges:
    """The straight edges of one picture, and the insets that they outline."""

    def __init__(self, picture: Picture) -> None:
        self._shape = picture.shape[:2]
        image = Image.fromarray(picture)
        scale = _LONG_SIDE / max(image.size)
        width, height = (max(round(side * scale), 1) for side in image.size)
        across, down = math.ceil(width / _PIECE), math.ceil(height / _PIECE)
        piece = max(round(_PIECE / scale), 1)
        # Reducing is several times faster than resizing, which a review copy then does not need.
        columns = image.reduce((1, piece)).resize((width, down), Image.Resampling.BILINEAR)
        rows = image.reduce((piece, 1)).resize((across, height), Image.Resampling.BILINEAR)
        self._columns = _Lines(np.asarray(columns).transpose(2, 1, 0))
        self._rows = _Lines(np.asarray(rows).transpose(2, 0, 1))
        self.insets = {inset.corner: inset for inset in self._find()}

    def confirm(self, inset: _Inset) -> bool:
        """Whether there is a trace here of what another picture shows plainly."""
        rows, columns = inset.spans()
        upright = self._columns.best_run(inset.corner.x, rows)
        return upright + self._rows.best_run(inset.corner.y, columns) >= _CONFIRMED

    def covered(self, insets: Iterable[_Inset]) -> _Flags:
        """(height, width) of the picture."""
        covered = np.zeros(self._shape, bool)
        scales = np.divide(self._shape, (len(self._rows.edge), len(self._columns.edge)))
        for inset in insets:
            spans = zip(inset.spans(_MARGIN), scales, strict=True)
            covered[*(slice(round(s.start * by), round(s.stop * by)) for s, by in spans)] = True
        return covered

    def _find(self) -> Iterator[_Inset]:
        settled: list[_Inset] = []
        for corner in self._corners():
            # What a settled inset shows has corners too, and they would reach over the tissue.
            if any(each.holds(corner) for each in settled):
                continue
            least, most = self._insets_at(corner)
            lit, seen = self._lit_and_seen(least)
            if lit > _MOSTLY_BLACK * seen:
                if self._lit_and_seen(most)[0] <= _SETTLED * lit:
                    settled.append(least)
                yield most
            elif lit > _ALL_BLACK * seen:
                yield least

    def _lit_and_seen(self, inset: _Inset) -> tuple[int, int]:
        rows, columns = inset.spans(-2)
        within = rows, _in_pieces(columns)
        return int(self._rows.lit[within].sum()), int(self._rows.seen[within].sum())

    def _corners(self) -> Iterator[_Corner]:
        """The plainest first."""
        (xs, upright), (ys, level) = self._columns.arms(), self._rows.arms()
        # Both (downwards, rightwards, column, row): the arms of every corner that the lines make.
        upright = upright[..., _pieces(ys)]
        level = level[..., _pieces(xs)].transpose(1, 0, 3, 2)
        merit = np.sqrt(upright * level) * (np.minimum(upright, level) >= _SHORTEST_ARM)
        sure = np.argwhere(merit >= _SURE)
        for down, right, column, row in sure[np.argsort(-merit[*sure.T])[:_MOST_CORNERS]]:
            yield _Corner(int(xs[column]), int(ys[row]), bool(right), bool(down))

    def _insets_at(self, corner: _Corner) -> tuple[_Inset, _Inset]:
        """The one whose four sides earn the most, and the largest that it may really be."""
        x, y, rightwards, downwards = corner
        near_x, far_x = self._columns.sides(x, rightwards, y, downwards)
        near_y, far_y = self._rows.sides(y, downwards, x, rightwards)
        total = near_x + far_x + (near_y + far_y).T
        across, down = np.unravel_index(total.argmax(), total.shape)
        # A straight edge in the room must not pass for a far side.
        across, down = max(across, near_y.argmax()), max(down, near_x.argmax())
        inset = _Inset(corner, _PIECE * int(across), _PIECE * int(down))
        further = round(_FURTHER * min(inset.width, inset.height))
        return inset, inset._replace(
            width=inset.width + further * bool(far_x[across, down] < _PLAIN_SIDE * down),
            height=inset.height + further * bool(far_y[down, across] < _PLAIN_SIDE * across),
        )


class _Lines:
    """For each piece of each column, or of each row, whether an edge runs along that very line."""

    def __init__(self, strips: NDArray[np.uint8]) -> None:
        """`strips` is (3, lines, pieces)."""
        lines, pieces = strips.shape[1:]
        padded = np.empty((3, lines + 2 * _REACH, pieces), np.int16)
        padded[:, _REACH:-_REACH] = strips
        padded[:, :_REACH], padded[:, -_REACH:] = strips[:, :1], strips[:, -1:]

        # The view's outline is no inset's side. A black border, with more beyond it, may be one.
        self.lit = padded[:, _REACH:-_REACH].sum(axis=0, dtype=np.int16) > _BLACK
        first = np.where(self.lit.any(axis=0), self.lit.argmax(axis=0), lines).astype(np.int16)
        last = (lines - 1 - self.lit[::-1].argmax(axis=0)).astype(np.int16)
        line = np.arange(lines, dtype=np.int16)[:, None]
        self.seen = (line >= first + _REACH) & (line <= last - _REACH)

        # In whole numbers and in place where that can be, since new arrays take most of the time.
        steps = np.zeros((lines + 2 * _REACH - 2, pieces), np.int16)
        for plane in padded:
            steps += np.abs(plane[2:] - plane[:-2])
        step, higher = steps[4:-4], np.maximum(steps[3:-5], steps[5:-3])
        step = step * (self.seen & (step >= higher - higher // _TIE))
        # Three and four lines off, on the calmer side, since the inset may be full of edges.
        pairs = steps[:-1] + steps[1:]
        beside = np.minimum(pairs[:-7], pairs[7:]) // 2
        # Heavy compression makes small lone steps all over the picture.
        beside += round(_NOISE + _BLOCK_WEIGHT * np.clip(step - 3 * beside, 0, _BLOCK_STEP).mean())
        self.edge: _Floats = np.divide(step, beside, dtype=np.float32)
        np.clip(self.edge, _FAINT, _SHARP, out=self.edge)
        self.edge -= _FAINT
        self.edge /= _SHARP - _FAINT

    def arms(self) -> tuple[NDArray[np.intp], _Floats]:
        """The best lines, and the most that each earns from each place along it.

        (2, 2, lines, pieces + 1): back or onward, and for an inset before the line or beyond it.
        """
        lines = np.flatnonzero(self.edge.sum(axis=1) >= _SHORTEST_ARM)
        best = np.zeros(len(self.edge), np.float32)
        best[lines] = runs = _runs(self._earned(lines, _GAP)).max(axis=1)
        peaks = np.flatnonzero((runs >= best[lines - 1]) & (runs > best[lines + 1]))
        lines = lines[peaks[np.argsort(-runs[peaks])[:_MOST_LINES]]]
        # Tissue lies outside an inset. What has black there is the view, or is beside a bar.
        outside = self.lit[np.stack([lines + _REACH - 1, lines - _REACH + 1])]
        earned = self._earned(lines, _GAP, outside * np.where(outside[::-1], 1, _BLACK_INSIDE))
        return lines, np.stack([_runs(earned), _runs(-earned[..., ::-1])[..., ::-1]])

    def best_run(self, line: int, span: slice) -> float:
        earned = self._earned(np.array([line]), _GAP_IN_A_KNOWN_INSET)[0, _in_pieces(span)]
        return float(_runs(earned).max(initial=0))

    def sides(self, line: int, beyond: bool, start: int, onward: bool) -> tuple[_Floats, _Floats]:
        """What an inset's side on `line` would earn, and what the opposite one would.

        (lengths,) and (distances, lengths), in pieces from `start` and from `line`.
        """
        earned = self._earned(slice(None), _GAP_IN_A_KNOWN_INSET)
        earned = earned[:, _pieces(start) :: 1 if onward else -1]
        earned = (earned - earned[:, :1]) * (1 if onward else -1)
        # A far side costs nothing if it cannot be seen.
        far = np.zeros(
            (_PIECE * (math.ceil(len(earned) / _PIECE) + 1), earned.shape[1]), np.float32
        )
        np.maximum(earned, 0, out=far[_PIECE // 2 :][: len(earned)])
        far = far.reshape(-1, _PIECE, far.shape[1]).max(axis=1)
        far = far[_pieces(line) :: 1 if beyond else -1]
        far[:_NARROWEST] = 0
        # Where nothing tells, as in the dark, the longer one wins.
        return earned[line] + 0.02 * np.arange(earned.shape[1], dtype=np.float32), far

    def _earned(
        self,
        lines: slice | NDArray[np.intp],
        gap: float,
        weights: NDArray[np.floating] | float = 1.0,
    ) -> _Floats:
        """(..., lines, pieces + 1) from the start of each. Beyond the view, nothing tells."""
        edge = self.edge[lines] * weights
        earned = np.zeros((*edge.shape[:-1], edge.shape[-1] + 1), np.float32)
        np.cumsum(edge - gap * (1 - edge) * self.seen[lines], axis=-1, out=earned[..., 1:])
        return earned


def _runs(earned: _Floats) -> _Floats:
    """The most that a run earns which ends at each place."""
    return earned - np.minimum.accumulate(earned, axis=-1)


def _pieces(pixels: int | NDArray[np.intp]) -> NDArray[np.intp]:
    return np.asarray((pixels + _PIECE // 2) // _PIECE)


def _in_pieces(span: slice) -> slice:
    return slice(_pieces(span.start), _pieces(span.stop))
