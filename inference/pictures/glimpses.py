"""Keeping a glimpse of the room, however short, out of the pictures that people see.

For the score, a sample that is in doubt goes by its neighbours. To be shown, a picture must pass
on its own: it is plainly the colon, or a red-out, or looks like the colon of the seconds around it.
"""

import math
from collections import deque
from collections.abc import Iterable, Iterator, Mapping
from dataclasses import dataclass

import numpy as np
from numpy.typing import NDArray
from PIL import Image

from inference.encoders.protocols import Encoder
from inference.features import Features, Validity
from inference.heads.in_body import SMOOTHING_RADIUS, load_in_body_head
from inference.video.cues import measure_cues
from inference.video.scaling import Picture, Timed

IN_BODY_SCORE = "in_body_score"

_Cues = Mapping[str, NDArray[np.float32]]

# In-body scores. Other wet tissue, seen through an endoscope's outline, reaches 1.5.
_PLAINLY_INSIDE, _INSIDE, _OUTSIDE = 2.0, 1.0, -1.0
_ALIKE = 0.6  # the cosine of two embeddings
# Cues. Skin has a redness of about 0.3, and a blurred photograph a coarse detail of about -4.3.
_RED, _LITTLE_DETAIL, _NO_DETAIL = 0.7, -4.8, -5.5

_THUMBNAIL = (16, 16)
# The mean change of a thumbnail, in levels. A cut to a scene of the very same colour makes 20.
_CHANGED = 10.0
_LOOK_EVERY_S = 0.24
# The room fades in before it can be told. The less like the colon, the more is blank around it.
_MARGIN_SCORES, _MARGINS_S = (-2.0, -1.0), (0.4, 0.13)


def shown_samples(features: Features) -> NDArray[np.bool_]:
    """(n,) those that the review copy shows."""
    inside = features.in_body & (features.validity != Validity.MISSING)
    if IN_BODY_SCORE not in features.extras:  # Simulated features have none.
        return np.asarray(inside)
    scores = features.extras[IN_BODY_SCORE]
    return np.asarray(inside & vouched_for(scores, features.embedding, features.cues))


def vouched_for(
    scores: NDArray[np.floating], embedding: NDArray[np.floating], cues: _Cues
) -> NDArray[np.bool_]:
    """(n,) `_may_show` for consecutive samples, each by those within SMOOTHING_RADIUS of it."""
    rows, inside = embedding.astype(np.float32), scores >= _INSIDE
    likeness = np.zeros(len(rows), np.float32)
    for apart in range(1, SMOOTHING_RADIUS + 1):
        cosines = (rows[apart:] * rows[:-apart]).sum(axis=1)
        likeness[apart:] = np.maximum(likeness[apart:], cosines * inside[:-apart])
        likeness[:-apart] = np.maximum(likeness[:-apart], cosines * inside[apart:])
    return _may_show(scores, likeness, cues)


def without_glimpses(
    frames: Iterable[Timed], features: Features, encoder: Encoder
) -> Iterator[Timed]:
    """The frames, in order of time, with None in place of each that may show the room.

    Embedding every frame would cost 25 analyses. So a frame is looked at if it differs from the
    last one that was, or if that is a while ago, or if it lies next to one in doubt.
    """
    judge = _Judge(features, encoder)
    held: deque[_Frame] = deque()
    passed_over: list[_Frame] = []
    last: _Frame | None = None
    blank_until_s = -math.inf

    def look_at(frame: _Frame) -> None:
        nonlocal blank_until_s
        frame.margin_s = judge.margin_s(frame)
        if frame.margin_s:
            blank_until_s = max(blank_until_s, frame.t_s + frame.margin_s)
            for other in held:
                other.blank |= abs(other.t_s - frame.t_s) <= frame.margin_s

    for t_s, picture in frames:
        held.append(frame := _Frame.of(t_s, picture, blank=t_s <= blank_until_s))
        if picture is not None and last and not last.margin_s and frame.repeats(last):
            passed_over.append(frame)
        elif picture is not None:
            look_at(frame)
            if frame.margin_s:
                for between in passed_over:
                    look_at(between)
            last, passed_over = frame, []
        while held[0].t_s < t_s - _LOOK_EVERY_S - max(_MARGINS_S):
            yield held.popleft().shown()
    yield from (frame.shown() for frame in held)


def _may_show(
    scores: NDArray[np.floating], likeness: NDArray[np.floating], cues: _Cues
) -> NDArray[np.bool_]:
    """(n,) from each picture's in-body score, and its largest cosine with a nearby one inside."""
    unclear = scores > _OUTSIDE
    plain = cues["coarse_detail"] < np.where(unclear, _LITTLE_DETAIL, _NO_DETAIL)
    red_out = plain & (cues["redness"] > _RED)
    return np.asarray((scores >= _PLAINLY_INSIDE) | (unclear & (likeness >= _ALIKE)) | red_out)


@dataclass
class _Frame:
    t_s: float
    picture: Picture | None
    thumbnail: NDArray[np.int16]
    blank: bool
    margin_s: float = 0.0  # if it was looked at and is in doubt

    @classmethod
    def of(cls, t_s: float, picture: Picture | None, *, blank: bool) -> "_Frame":
        if picture is None:
            return cls(t_s, None, np.zeros(0, np.int16), True)
        small = Image.fromarray(picture[::3, ::3]).resize(_THUMBNAIL, Image.Resampling.BOX)
        return cls(t_s, picture, np.asarray(small, np.int16), blank)

    def repeats(self, earlier: "_Frame") -> bool:
        change = np.abs(self.thumbnail - earlier.thumbnail).mean()
        return bool(self.t_s - earlier.t_s < _LOOK_EVERY_S and change < _CHANGED)

    def shown(self) -> Timed:
        return self.t_s, None if self.blank else self.picture


class _Judge:
    def __init__(self, features: Features, encoder: Encoder) -> None:
        self._encoder, self._head = encoder, load_in_body_head()
        inside = shown_samples(features) & (features.extras.get(IN_BODY_SCORE, _INSIDE) >= _INSIDE)
        self._inside_s, self._inside = features.t_s[inside], features.embedding[inside]

    def margin_s(self, frame: _Frame) -> float:
        """How much to blank on either side of it. 0 if it may be shown."""
        assert frame.picture is not None
        size = self._encoder.size, self._encoder.size
        pictures = np.asarray(Image.fromarray(frame.picture).resize(size))[None]
        embedding, cues = self._encoder.embed(pictures), measure_cues(pictures)
        scores = self._head.score(embedding, cues)
        near = self._inside[np.abs(self._inside_s - frame.t_s) <= SMOOTHING_RADIUS]
        likeness = (embedding @ near.astype(np.float32).T).max(axis=1, initial=0)
        if _may_show(scores, likeness, cues)[0]:
            return 0.0
        return float(np.interp(scores[0], _MARGIN_SCORES, _MARGINS_S))
