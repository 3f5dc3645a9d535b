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
from inference.storage import SHIPPED, load_head

CECUM_PROBE = SHIPPED / "cecum-1"
PREPARATION_PROBE = SHIPPED / "preparation-1"
# At this probability or above, a probe says yes.
_THRESHOLD = 0.5

_MOST_SUGGESTIONS = 3
_APART_S = 60.0
_SMOOTHING_RADIUS = 2


@dataclass(frozen=True, eq=False)
class Probe:
    name: str
    encoder: EncoderId
    fitted_on: dict[str, Any]
    held_out: dict[str, float]  # by cross-validation over groups of like stills
    weights: NDArray[np.float64]  # (d,)
    bias: float

    def probability(self, embedding: NDArray[np.floating]) -> NDArray[np.float64]:
        """(n,) for (n, d) embeddings. It supposes that yes and no are equally common."""
        return 0.5 + 0.5 * np.tanh(0.5 * (embedding @ self.weights + self.bias))


@dataclass(frozen=True)
class CecumSuggestion:
    t_s: float  # on the procedure's clock
    probability: float  # the probe's mean over the seconds around it; only for ranking


@cache
def load_probe(folder: Path) -> Probe:
    return load_head(Probe, folder)


def suggest_cecum(parts: Sequence[Features]) -> list[CecumSuggestion]:
    """Up to three moments that look like the cecum, best first and at least a minute apart."""
    if not parts:
        return []
    probe = load_probe(CECUM_PROBE)
    samples = join_parts(parts, probe.encoder)
    t_s = samples.edges_s[:-1]
    probability = np.where(samples.counted, probe.probability(samples.embedding), 0.0)
    # Samples that do not count weigh as "no", so that one lucky picture makes no suggestion.
    smoothed = sums_around(probability, -_SMOOTHING_RADIUS, _SMOOTHING_RADIUS + 1)
    smoothed /= 2 * _SMOOTHING_RADIUS + 1
    # The reviewer is shown this very picture, so it must look like the cecum itself.
    free = (smoothed >= _THRESHOLD) & (probability >= _THRESHOLD)
    suggestions: list[CecumSuggestion] = []
    while free.any() and len(suggestions) < _MOST_SUGGESTIONS:
        best = np.where(free, smoothed, 0).argmax()
        suggestions.append(CecumSuggestion(float(t_s[best]), min(float(smoothed[best]), 1.0)))
        free &= np.abs(t_s - t_s[best]) >= _APART_S
    return suggestions


def poor_preparation_share(parts: Sequence[Features], start_s: float, end_s: float) -> float | None:
    """The estimated share of the span's valid in-body time that shows poor bowel preparation.

    None if the span has no such time. A lost view counts as time in which no stool was seen.
    """
    if not parts:
        return None
    probe = load_probe(PREPARATION_PROBE)
    samples = join_parts(parts, probe.encoder)
    seconds = np.diff(np.clip(samples.edges_s, start_s, end_s)) * samples.counted
    if not seconds.any():
        return None
    poor = probe.probability(samples.embedding) >= _THRESHOLD
    return float((seconds * poor).sum() / seconds.sum())


def cecum_probe_accuracy() -> float:
    """The mean of sensitivity and specificity on held-out stills. Video is harder."""
    return load_probe(CECUM_PROBE).held_out["balanced_accuracy"]


@dataclass(frozen=True, eq=False)
class Joined:
    """The samples of a procedure's parts, for heads that read the embedding alone."""

    edges_s: NDArray[np.float64]  # (n + 1,) sample i lasts from edges_s[i] to edges_s[i + 1]
    embedding: NDArray[np.float32]  # (n, d)
    in_body: NDArray[np.bool_]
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
        in_body=np.concatenate([part.in_body for part in parts]),
        valid=np.concatenate([part.validity for part in parts]) == Validity.VALID,
    )


def sums_around(values: NDArray[np.floating], first: int, beyond: int) -> NDArray[np.float64]:
    """For each i, the sum of values[i + first : i + beyond], as far as they reach."""
    totals = np.concatenate([[0.0], np.cumsum(values, dtype=np.float64)])
    index = np.arange(len(values))
    sums: NDArray[np.float64] = totals.take(index + beyond, mode="clip")
    sums -= totals.take(index + first, mode="clip")
    return sums
