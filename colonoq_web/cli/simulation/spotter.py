"""What the spotter might make of simulated polyps: late, in bursts, and with false alarms."""

from collections.abc import Iterable
from dataclasses import replace

import numpy as np

from inference.features import Features
from inference.heads.polyps import POLYP_SCORE

_MISSED_SHARE = 0.04
_MEAN_LAG_S = 2.0
_BURST_S, _OUT_OF_VIEW_S = (4, 20), (1, 8)
_OWN_LOOK = 0.6  # how far a polyp moves the embedding
_S_BETWEEN_FALSE_ALARMS, _FALSE_ALARM_S = 300, 2


def with_spotted_polyps(
    features: Features, polyps: Iterable[tuple[int, int]], random: np.random.Generator
) -> Features:
    count, width = features.embedding.shape
    scores, embedding = np.zeros(count, np.float32), features.embedding.copy()
    for second in random.integers(count, size=count // _S_BETWEEN_FALSE_ALARMS):
        scores[second : second + _FALSE_ALARM_S] = random.uniform(0.5, 0.9)
    for start_s, end_s in polyps:
        if random.random() < _MISSED_SHARE:
            continue
        look = _OWN_LOOK * random.standard_normal(width) / np.sqrt(width)
        second = start_s + int(random.exponential(_MEAN_LAG_S))
        while second < end_s:
            until = min(second + int(random.integers(*_BURST_S)), end_s)
            seen = second + np.flatnonzero(features.counted[second:until])
            moved = embedding[seen] + look
            embedding[seen] = moved / np.linalg.norm(moved, axis=1, keepdims=True)
            scores[seen] = random.uniform(0.98, 1, len(seen))
            second = until + int(random.integers(*_OUT_OF_VIEW_S))
    return replace(features, embedding=embedding, extras=features.extras | {POLYP_SCORE: scores})
