"""Marked procedures with a known truth, to fit models to."""

from dataclasses import replace

import numpy as np

from inference.encoder_id import EncoderId
from inference.features import Features, FieldOfView
from inference.quality.marked import MarkedProcedure
from inference.quality.model import load_model
from tests.made_features import never_parked

TOY_ENCODER = EncoderId("toy", "0" * 64, 1)
GOOD, POOR, INSTRUMENT = 0, 1, 2

_STARTER = load_model()


def features_from(embedding, cues, encoder):
    seconds = len(embedding)
    return Features(
        encoder=encoder,
        field_of_view=FieldOfView(0, 0, 640, 480),
        duration_s=float(seconds),
        t_s=np.arange(seconds, dtype=float),
        embedding=embedding.astype(np.float16),
        cues=cues,
        validity=np.zeros(seconds, np.uint8),
        in_body=np.ones(seconds, bool),
    )


def toy_features(looks, rng, shift=0.0):
    """Each look is a corner of a small space. An instrument looks like the best of good views."""
    corners = np.array([[1.0, 0, 0, 0], [0, 1, 0, 0], [1, 0, 0.2, 0]])
    embedding = corners[looks] + rng.normal(0, 0.1, (len(looks), 4)) + [0, 0, 0, shift]
    cues = {
        name: np.full(len(looks), mean, np.float32)
        for name, mean in zip(_STARTER.cue_names, _STARTER.cue_mean, strict=True)
    }
    return features_from(embedding, cues, TOY_ENCODER)


def marked(key, features, polyps, withdrawal=None):
    withdrawal = withdrawal or (0.0, features.duration_s)
    made = MarkedProcedure(key, lambda: [features], tuple(polyps), (), len(polyps), withdrawal)
    by_default = never_parked([features]) if features.encoder == TOY_ENCODER else [features]
    return replace(made, load_by_default=lambda: by_default)


def planted_looks(rng, leading, polyps=3, stretches=12):
    """A look for each second, in stretches of 14 s, and polyps that follow only the leading one."""
    order = rng.permutation(np.arange(stretches) % 2)
    followed = rng.choice(np.flatnonzero(order == leading), polyps, replace=False)
    looks, marks = [], []
    for index, look in enumerate(order):
        looks += [look] * 14
        if index in followed:
            marks.append((float(len(looks)), len(looks) + 4.0))
            looks += [INSTRUMENT] * 4
    return np.array(looks), marks


def shuffled(rng, marks, duration_s):
    starts = rng.choice(np.arange(12, int(duration_s) - 5, 6), len(marks), replace=False)
    return [(float(start), start + 4.0) for start in sorted(starts)]


def simulated_unit(seed, procedures, *, view_matters, polyps_follow_good_views=True):
    """Procedures differ in their share of good view, and each removal adds a minute.

    Unless the view matters, the number of polyps is drawn with no regard to either, so treatment
    time is all that links it to Q_offline. Polyps may still be first seen after a good view.
    """
    rng = np.random.default_rng(seed)
    unit = []
    for key in range(procedures):
        share = rng.uniform(0.2, 0.8)
        stretches = np.where(rng.random(rng.integers(14, 22)) < share, GOOD, POOR)
        expected = 1.2 * (2 * np.mean(stretches == GOOD)) ** 2 if view_matters else 1.2
        count = min(rng.poisson(expected * rng.gamma(4, 1 / 4)), len(stretches))
        followed = rng.choice(len(stretches), count, replace=False)
        looks, marks = [], []
        for index, look in enumerate(stretches):
            looks += [look] * 12
            if index in followed:
                looks += [GOOD] * 10 * polyps_follow_good_views
                marks.append((float(len(looks)), len(looks) + 60.0))
                looks += [INSTRUMENT] * 60
        unit.append(marked(key, toy_features(np.array(looks), rng), marks))
    return unit
