"""Which stretches inside the body show something other than a colon: a gastroscopy, or surgery.

One picture says little, so each only votes, and a change of organ has to outweigh a cost. The cost
is low where the scope has been outside the body, as it must be to get from one organ to another.
"""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from functools import cache
from typing import Any

import numpy as np
from numpy.typing import NDArray

from inference.encoder_id import EncoderId
from inference.features import Features, runs
from inference.storage import SHIPPED, load_head

COLON_HEAD = SHIPPED / "colon-1"
_CUES = {"redness", "yellowness", "sharpness"}

# Looks are in standard deviations of the colon's pictures. Beyond these, a sample votes "other".
_UPPER_GUT_FROM, _SURGERY_FROM = 1.2, 2.0
# The colon is yellower than the upper gut, and never violet as serosa and muscle can be. But a
# white balance moves colours too, so they count for only so much.
_MOST_COLOUR, _PER_COLOUR = 0.2, 6.0
# Tissue that is less red than this is dyed or in narrow-band light, and its pallor says nothing.
_LEAST_REDNESS = 0.12
# Surgery is also far from every picture of the colon, whose typical distance is 1.
_FAR, _PER_DISTANCE = 1.3, 4.0
# Between these a view goes from clear to lost. A lost one could be anywhere, and only leans towards
# the colon: a blurred colon is as smooth as a stomach.
_LOST_LOOK, _LOST_SHARPNESS = (0.5, 1.5), (-0.8, -0.6)
_LOST_VOTE = -0.1
_STRONGEST_VOTE = 2.0

# In votes: to be no colon at all, and to change organ with and without a break in the recording.
_START_COST, _COST_AT_A_BREAK, _COST = 1.5, 5.0, 10.0
_BREAK_SAMPLES = 3
# Nearly every withdrawal ends on the rectum in retroflexion and the anal canal, whose lining is
# like the oesophagus's. So a stretch that follows the colon with no break must last longer.
_LONGEST_RECTUM = 45
# Samples this alike and this near are one view, which a longer look does not make much surer.
_SAME_VIEW, _SAME_VIEW_WITHIN, _REPEAT_DISCOUNT = 0.95, 30, 0.6
# Beside another organ, the colon's mean vote must be this low. A stomach's may be just below 0.
_SURELY_COLON = -0.9

_Column = NDArray[np.float64]
_Flags = NDArray[np.bool_]


@dataclass(frozen=True, eq=False)
class ColonHead:
    name: str
    encoder: EncoderId
    fitted_on: dict[str, Any]
    mean: NDArray[np.float32]  # (d,) of the colon's pictures
    looks: NDArray[np.float32]  # (d, 4) oesophagus, stomach, surgery and lost view
    whitening: NDArray[np.float32]  # (d, d) scaled so that the colon's typical distance is 1

    def votes(self, embedding: NDArray[np.floating], cues: Mapping[str, NDArray[Any]]) -> _Column:
        """(n,) for (n, d) embeddings: from -2, the colon, to 2, another organ."""
        centred = embedding.astype(np.float32) - self.mean
        oesophagus, stomach, surgery, lost = (centred @ self.looks).T.astype(np.float64)
        yellowness = np.where(cues["redness"] < _LEAST_REDNESS, _MOST_COLOUR, cues["yellowness"])
        upper_gut = np.maximum(oesophagus, stomach) - _PER_COLOUR * yellowness.clip(0, _MOST_COLOUR)
        # The distance is the costly part, and most samples are too unlike surgery to need it.
        maybe = surgery > 0
        distance = np.linalg.norm(centred[maybe] @ self.whitening, axis=1)
        surgery[maybe] += _PER_DISTANCE * (distance - _FAR)
        surgery += _PER_COLOUR * (-yellowness).clip(0, _MOST_COLOUR)
        votes = np.maximum(upper_gut - _UPPER_GUT_FROM, surgery - _SURGERY_FROM)
        votes = np.clip(votes, -_STRONGEST_VOTE, _STRONGEST_VOTE)
        clear = np.interp(lost, _LOST_LOOK, (1, 0)) * np.interp(
            cues["sharpness"], _LOST_SHARPNESS, (0, 1)
        )
        return np.asarray(clear * votes + (1 - clear) * _LOST_VOTE)


@cache
def load_colon_head() -> ColonHead:
    return load_head(ColonHead, COLON_HEAD)


def not_colon(parts: Sequence[Features]) -> _Flags:
    """(n,) over all the parts: the stretches that show another organ, with their pauses.

    None does if the parts are by another encoder than the head's, or lack its cues.
    """
    head = load_colon_head()
    counted = np.concatenate([part.counted for part in parts])
    found = np.zeros(len(counted), bool)
    if any(part.encoder != head.encoder or not part.cues.keys() >= _CUES for part in parts):
        return found
    judged = counted & np.concatenate([np.full(len(p.t_s), not p.all_colon) for p in parts])
    rows = np.flatnonzero(counted)
    embedding = np.concatenate([part.embedding for part in parts])[rows].astype(np.float32)
    cues = {name: np.concatenate([p.cues[name] for p in parts])[rows] for name in _CUES}
    votes = np.where(judged[rows], head.votes(embedding, cues), -_STRONGEST_VOTE)
    if _cheapest_path(votes, costs := _costs(parts, rows)).any():
        for start, end in runs(_other_organ(votes, _weights(embedding), costs) & judged[rows]):
            if start == 0 or costs[start] == _COST_AT_A_BREAK or end - start > _LONGEST_RECTUM:
                found[rows[start] : rows[end - 1] + 1] = True
    return found


def _costs(parts: Sequence[Features], rows: NDArray[np.intp]) -> _Column:
    """What it costs to change organ just before each of the rows."""
    part = np.repeat(np.arange(len(parts)), [len(each.t_s) for each in parts])[rows]
    outside = np.cumsum(np.concatenate([~each.in_body for each in parts]))[rows]
    at_a_break = np.diff(outside, prepend=outside[:1]) >= _BREAK_SAMPLES
    at_a_break |= np.diff(part, prepend=part[:1]) > 0
    return np.where(at_a_break, _COST_AT_A_BREAK, _COST)


def _weights(embedding: NDArray[np.float32]) -> _Column:
    repeats = np.ones(len(embedding))
    for lag in range(1, _SAME_VIEW_WITHIN + 1):
        same = np.einsum("nd,nd->n", embedding[lag:], embedding[:-lag]) >= _SAME_VIEW
        repeats[lag:] += same
        repeats[:-lag] += same
    return repeats**-_REPEAT_DISCOUNT


def _other_organ(votes: _Column, weights: _Column, costs: _Column) -> _Flags:
    other = _cheapest_path(votes * weights, costs)
    if not other.any() or other.all():
        return other
    stretches = runs(~other)
    start, end = min(stretches, key=lambda each: float((votes * weights)[slice(*each)].sum()))
    # Each by its strength, so that lost views do not water it down.
    usual = float(np.average(votes[start:end], weights=np.abs(votes * weights)[start:end] + 1e-9))
    if usual > _SURELY_COLON:
        return np.ones_like(other)
    # Now that there is another organ, what is unlike this patient's colon goes with it.
    wider = _cheapest_path((votes - usual / 2) * weights, costs)
    for first, beyond in runs(wider):
        other[first:beyond] |= other[first:beyond].any()
    # Between two stretches of a gastroscopy lies the duodenum, which passes for a colon.
    for first, beyond in runs(~other):
        if first > 0 and beyond < len(other) and (beyond <= start or first >= end):
            other[first:beyond] = True
    return other


def _cheapest_path(votes: _Column, costs: _Column) -> _Flags:
    """Viterbi for two states: the samples whose votes, less the costs of changing, sum highest."""
    # How far the best path that ends in "other" leads the best that ends in "colon".
    leads, lead = [], -_START_COST
    for vote, cost in zip(votes.tolist(), costs.tolist(), strict=True):
        lead = min(max(lead, -cost), cost) + vote
        leads.append(lead)
    other, state = np.zeros(len(votes), bool), lead > 0
    for row, cost in reversed(list(enumerate(costs.tolist()))):
        other[row] = state
        if abs(leads[row - 1]) > cost:
            state = leads[row - 1] > 0
    return other
