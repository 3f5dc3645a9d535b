"""Q for each sample as it arrives: the offline timeline, one sample at a time."""

from collections import deque
from collections.abc import Iterable, Iterator
from dataclasses import dataclass
from math import ceil

import numpy as np
from numpy.typing import NDArray

from inference.encoders.protocols import Encoder
from inference.errors import ModelError
from inference.features import Validity
from inference.heads.in_body import SMOOTHING_RADIUS, InBodyHead, smooth_in_body
from inference.live.sources import LiveSample
from inference.quality.model import QualityModel
from inference.quality.parked import MEMORY_SAMPLES, parked_samples
from inference.quality.timeline import window_means
from inference.video.cues import measure_cues
from inference.video.samples import SHORTEST_FREEZE_SAMPLES, FreezeDetector
from inference.video.scaling import Picture


@dataclass(frozen=True)
class Reading:
    """As in the offline timeline, both kinds of Q are 0 unless it is valid and inside the body.

    Where the scope is parked, `q` is 0, and `q_frame` still rates the picture.
    """

    t_s: float
    q: float
    q_frame: float
    cluster: int | None
    in_body: bool
    parked: bool
    validity: Validity
    detection: float | None  # None for a sample that can earn no Q, or a model that cannot tell
    dropped: int  # the samples dropped before this one


@dataclass(eq=False)
class _Row:
    second: int
    dropped: int
    assignment: NDArray[np.float64]  # (k,)
    embedding: NDArray[np.float16] | None = None  # (1, d) by the default encoder
    in_body_score: float = 0.0
    validity: Validity = Validity.MISSING
    counted: bool = False


def score_live(
    samples: Iterable[LiveSample],
    encoder: Encoder,
    head: InBodyHead,
    model: QualityModel,
    own_encoder: Encoder | None = None,
) -> Iterator[Reading]:
    """A reading for each sample, equal to `build_timeline`'s with dropped samples as missing.

    Offline analysis looks a few seconds ahead to tell a freeze or an unclear picture. So a reading
    is given as soon as nothing that follows could change it: nearly always, at once.
    With an `own_encoder`, `encoder` only tells whether the scope is inside the body, or parked.
    """
    scorer = _Scorer(encoder, head, model, own_encoder)
    for sample in samples:
        scorer.add(sample)
        yield from scorer.settled(ended=False)
    yield from scorer.settled(ended=True)


class _Scorer:
    def __init__(
        self, encoder: Encoder, head: InBodyHead, model: QualityModel, own_encoder: Encoder | None
    ) -> None:
        if (for_q := (own_encoder or encoder).id) != model.encoder:
            raise ModelError(f"The model reads {model.encoder}, not {for_q}.")
        self._own_encoder = own_encoder
        self._encoder, self._head, self._model = encoder, head, model
        self._freezes = FreezeDetector()
        self._told: deque[_Row] = deque(maxlen=ceil(model.window_s) + SMOOTHING_RADIUS)
        self._waiting: deque[_Row] = deque()
        self._counted: deque[NDArray[np.float16]] = deque(maxlen=MEMORY_SAMPLES + 1)
        self._latest, self._dropped, self._repeats = -1, 0, 0

    def add(self, sample: LiveSample) -> None:
        if dropped := sample.second - self._latest - 1:
            self._dropped += dropped
            self._note_motion(None)
        self._latest = sample.second
        row = _Row(sample.second, self._dropped, np.zeros(len(self._model.weights)))
        if sample.picture is not None:
            # Through half precision, as stored features are.
            row.embedding = embedding = self._encoder.embed(sample.picture[None]).astype(np.float16)
            cues = measure_cues(sample.picture[None])
            row.in_body_score = self._head.score(embedding.astype(np.float32), cues)[0]
            if self._own_encoder:
                assert sample.for_own_encoder is not None
                embedding = self._own_encoder.embed(sample.for_own_encoder[None]).astype(np.float16)
            row.assignment = self._model.assign(embedding, cues)[0]
            row.validity = Validity.VALID
        self._waiting.append(row)
        self._note_motion(sample.picture)
        if self._repeats >= SHORTEST_FREEZE_SAMPLES:
            for waiting in self._waiting:
                if self._repeats_now(waiting):
                    waiting.validity = Validity.FROZEN

    def _note_motion(self, picture: Picture | None) -> None:
        self._freezes.add(picture)
        self._repeats = self._repeats + 1 if self._freezes.repeating else 0

    def _repeats_now(self, row: _Row) -> bool:
        return row.second > self._latest - self._repeats

    def settled(self, *, ended: bool) -> Iterator[Reading]:
        while self._waiting:
            row = self._waiting[0]
            may_freeze = self._repeats_now(row) and row.validity != Validity.FROZEN
            # A vote only ever pulls its own way, so the two extremes cover every future.
            futures = (0,) if ended else (-1, 1)
            verdicts = {self._in_body(row, vote) for vote in futures}
            if len(verdicts) > 1 or (may_freeze and not ended):
                return
            self._told.append(self._waiting.popleft())
            yield self._reading(row, verdicts.pop())

    def _in_body(self, row: _Row, future_vote: int) -> bool:
        seconds = row.second + np.arange(-SMOOTHING_RADIUS, SMOOTHING_RADIUS + 1)
        usable = seconds > self._latest
        scores = np.where(usable, future_vote, 0).astype(np.float32)
        for other in (*self._told, *self._waiting):
            at = seconds == other.second
            scores[at], usable[at] = other.in_body_score, other.validity != Validity.MISSING
        return bool(smooth_in_body(scores, usable)[SMOOTHING_RADIUS])

    def _reading(self, row: _Row, in_body: bool) -> Reading:
        row.counted = in_body and row.validity == Validity.VALID
        q, q_frame, detection = 0.0, 0.0, None
        parked = row.counted and self._is_parked(row)
        if row.counted:
            window = window_means(
                np.array([each.second for each in self._told], np.float64),
                np.array([each.assignment for each in self._told]),
                np.array([each.counted for each in self._told]),
                self._model.window_s,
            )[-1]
            q, q_frame = self._model.q(np.array([window, row.assignment])).tolist()
            if parked:
                q = 0.0
            elif (chances := self._model.detection_chance(np.array([q]))) is not None:
                detection = float(chances[0])
        cluster = None if row.validity == Validity.MISSING else int(row.assignment.argmax())
        t_s = float(row.second)
        return Reading(
            t_s, q, q_frame, cluster, in_body, parked, row.validity, detection, row.dropped
        )

    def _is_parked(self, row: _Row) -> bool:
        assert row.embedding is not None
        self._counted.append(row.embedding)
        latest = np.concatenate(self._counted)
        return bool(parked_samples(latest, np.ones(len(latest), bool))[-1])
