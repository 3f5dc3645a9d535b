"""Simulated features of whole procedures, whose phases are known."""

import numpy as np

from inference.encoder_id import EncoderId
from inference.features import Features, FieldOfView, Validity
from inference.heads.timing import TimingExample

ENCODER = EncoderId("simulated", "0" * 64, 1)
_WIDTH = 16
_TISSUE, _PHASE, _CECUM, _ROOM = np.eye(_WIDTH)[:4]


def features_from(embedding, encoder=ENCODER, *, in_body=None, validity=None, duration_s=None):
    count = len(embedding)
    return Features(
        encoder=encoder,
        field_of_view=FieldOfView(0, 0, 640, 480),
        duration_s=duration_s or float(count),
        t_s=np.arange(count, dtype=float),
        embedding=np.asarray(embedding, np.float16),
        cues={},
        validity=np.zeros(count, np.uint8) if validity is None else np.uint8(validity),
        in_body=np.ones(count, bool) if in_body is None else np.asarray(in_body),
    )


def simulate(seed, *, phase=1.0, cecum=0.0, before_s=None, insertion_s=None, after_s=None):
    """Features, and the withdrawal's start and end.

    `phase` is how far a withdrawal looks from an insertion, and `cecum` how far the seconds at the
    turn look from both, in units of a picture's noise. Each patient has a look of their own too.
    """
    rng = np.random.default_rng(seed)
    drawn = rng.integers((5, 100, 200, 5), (40, 500, 500, 40))
    given = (before_s, insertion_s, None, after_s)
    lengths = [own if length is None else length for own, length in zip(drawn, given, strict=True)]
    _, start, end, count = np.cumsum(lengths)
    phases = np.repeat(np.arange(4), lengths)
    in_body = np.isin(phases, (1, 2))
    drift = rng.normal(size=(count // 5 + 1, _WIDTH)).repeat(5, axis=0)[:count]
    points = 0.8 * rng.normal(size=(count, _WIDTH)) + 0.6 * drift + 0.2 * rng.normal(size=_WIDTH)
    points += np.where(in_body[:, None], 6 * _TISSUE, 6 * _ROOM)
    points[phases == 2] += phase * _PHASE
    points[max(start - 8, lengths[0]) : start + 8] += cecum * _CECUM
    points /= np.linalg.norm(points, axis=1, keepdims=True)
    validity = np.where(rng.random(count) < 0.03, Validity.FROZEN, Validity.VALID)
    return features_from(points, in_body=in_body, validity=validity), float(start), float(end)


def example_of(features, start_s, end_s):
    return TimingExample(lambda: [features], start_s, end_s)
