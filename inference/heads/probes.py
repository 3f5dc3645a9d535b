"""Two shipped linear probes on stored embeddings: the cecum, and poor bowel preparation."""

from collections.abc import Sequence
from dataclasses import dataclass
from functools import cache
from pathlib import Path
from typing import Any

import numpy as np
from numpy.typing import NDArray

from inference.encoder_id import EncoderId
from inference.features import Features, Validity, check_embedded_by, sample_edges_s
from inference.heads.colon import not_colon
from inference.storage import SHIPPED, load_head

CECUM_PROBE = SHIPPED / "cecum-2"
PREPARATION_PROBE = SHIPPED / "preparation-2"

_MOST_SUGGESTIONS = 3
_APART_S = 60.0
# Softer pictures than the stills all score lower, so the probe's threshold follows a recording's
# upper quartile some way down.
_LOWEST_LEVEL = -2.0
# A sample's vote is its logit within these bounds, so that a lost view does not end a visit.
_VOTES, _VOTE_WITHOUT_A_PICTURE = (-1.0, 3.0), -0.5
# A visit's evidence is the sum of its votes over the root of its length, for the best of these.
# Longer ones would favour a scope that rests on one misleading view.
_VISIT_SAMPLES, _LEAST_EVIDENCE = (4, 8, 16, 32), 2.5
# What a visit loses by the share of the time in the colon that has passed. A recording may start at
# the cecum, but few insertions are very short, and the withdrawal is still to come.
_SHARE_PASSED, _UNLIKELY_BY = (0, 0.03, 0.15, 0.6, 0.8, 1), (0, 1, 0, 0, 2, 12)

# Stool stays in view, so each sample is judged with this many on either side.
_STOOL_RADIUS = 2
# Below this sharpness, murky water cannot be told from stool.
_BLURRED = -0.7


@dataclass(frozen=True, eq=False)
class Probe:
    name: str
    encoder: EncoderId
    fitted_on: dict[str, Any]
    held_out: dict[str, float]  # by cross-validation over groups of like stills
    weights: NDArray[np.float64]  # (d,)
    bias: float

    def logits(self, embedding: NDArray[np.floating]) -> NDArray[np.float64]:
        """(n,) for (n, d) embeddings. The probe says yes from 0 upwards."""
        return embedding @ self.weights + self.bias


@dataclass(frozen=True)
class CecumSuggestion:
    t_s: float  # on the procedure's clock
    evidence: float  # only for ranking


@cache
def load_probe(folder: Path) -> Probe:
    return load_head(Probe, folder)


def suggest_cecum(parts: Sequence[Features]) -> list[CecumSuggestion]:
    """The first moments of up to three likely visits to the cecum, best first, a minute apart."""
    if not parts:
        return []
    probe = load_probe(CECUM_PROBE)
    samples = join_parts(parts, probe.encoder)
    t_s, counted = samples.edges_s[:-1], samples.counted
    if not counted.any():
        return []
    logits = probe.logits(samples.embedding)
    logits -= np.clip(np.quantile(logits[counted], 0.75), _LOWEST_LEVEL, 0)
    votes = np.where(counted, logits.clip(*_VOTES), _VOTE_WITHOUT_A_PICTURE)
    evidence = np.max([sums_around(votes, 0, n) / np.sqrt(n) for n in _VISIT_SAMPLES], axis=0)
    # The reviewer is shown this very picture, so it must look like the cecum itself.
    free = (evidence >= _LEAST_EVIDENCE) & (votes > 0)
    passed = (np.cumsum(counted) - 1) / counted.sum()
    evidence -= np.interp(passed, _SHARE_PASSED, _UNLIKELY_BY)
    free &= evidence > 0
    suggestions: list[CecumSuggestion] = []
    while free.any() and len(suggestions) < _MOST_SUGGESTIONS:
        best = int(np.where(free, evidence, 0).argmax())
        # The visit began where the votes up to its best stretch sum highest.
        arrival = best - int(np.cumsum(votes[best::-1]).argmax())
        if all(abs(t_s[arrival] - each.t_s) >= _APART_S for each in suggestions):
            suggestions.append(CecumSuggestion(float(t_s[arrival]), float(evidence[best])))
        free &= (t_s <= t_s[arrival] - _APART_S) | (t_s >= t_s[best] + _APART_S)
    return suggestions


def poor_preparation_share(parts: Sequence[Features], start_s: float, end_s: float) -> float | None:
    """The estimated share of the span's moving pictures of the colon that show poor preparation.

    None if the span has none. A lost view counts as time in which no stool was seen.
    """
    if not parts:
        return None
    probe = load_probe(PREPARATION_PROBE)
    samples = join_parts(parts, probe.encoder)
    seconds = np.diff(np.clip(samples.edges_s, start_s, end_s)) * samples.counted
    if not seconds.any():
        return None
    sharpness = [part.cues.get("sharpness", np.zeros(len(part.t_s))) for part in parts]
    seen = samples.counted & (np.concatenate(sharpness, dtype=np.float32) > _BLURRED)
    votes = np.tanh(probe.logits(samples.embedding) / 2) * seen
    poor = seen & (sums_around(votes, -_STOOL_RADIUS, _STOOL_RADIUS + 1) > 0)
    return float((seconds * poor).sum() / seconds.sum())


def cecum_probe_accuracy() -> float:
    """The mean of sensitivity and specificity on held-out stills. Video is harder."""
    return load_probe(CECUM_PROBE).held_out["balanced_accuracy"]


@dataclass(frozen=True, eq=False)
class Joined:
    """The samples of a procedure's parts, for heads that read the embedding alone."""

    edges_s: NDArray[np.float64]  # (n + 1,) sample i lasts from edges_s[i] to edges_s[i + 1]
    embedding: NDArray[np.float32]  # (n, d)
    in_body: NDArray[np.bool_]  # and not in another organ
    valid: NDArray[np.bool_]

    @property
    def counted(self) -> NDArray[np.bool_]:
        return self.in_body & self.valid


def join_parts(parts: Sequence[Features], encoder: EncoderId) -> Joined:
    """Give at least one part. All must have been embedded by `encoder`."""
    check_embedded_by(encoder, parts)
    return Joined(
        edges_s=sample_edges_s(parts),
        embedding=np.concatenate([part.embedding for part in parts], dtype=np.float32),
        in_body=np.concatenate([part.in_body for part in parts]) & ~not_colon(parts),
        valid=np.concatenate([part.validity for part in parts]) == Validity.VALID,
    )


def sums_around(values: NDArray[np.floating], first: int, beyond: int) -> NDArray[np.float64]:
    """For each i, the sum of values[i + first : i + beyond], as far as they reach."""
    totals = np.concatenate([[0.0], np.cumsum(values, dtype=np.float64)])
    index = np.arange(len(values))
    sums: NDArray[np.float64] = totals.take(index + beyond, mode="clip")
    sums -= totals.take(index + first, mode="clip")
    return sums
