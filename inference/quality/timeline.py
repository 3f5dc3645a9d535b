"""Q(t) for a procedure, over all its parts on one clock."""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np
from numpy.typing import NDArray

from inference.clock import format_clock
from inference.errors import RefusedInputError
from inference.features import (
    Features,
    Validity,
    check_embedded_by,
    part_starts_s,
    runs,
    sample_edges_s,
)
from inference.heads.colon import not_colon
from inference.quality.model import QualityModel
from inference.quality.parked import parked_samples

# Part lengths add up with rounding, which must not move a sample into or out of a window.
_CLOCK_TOLERANCE_S = 1e-6
UNFAMILIAR = (
    "This recording looks unlike those that the model was fitted to, so its Q may mislead. "
    "If the equipment or its settings have changed, mark some such procedures and fit again."
)

NOT_A_COLONOSCOPY = (
    "This recording does not look like a colonoscopy. It may show a gastroscopy or surgery, "
    "so the score is left out of comparisons."
)


@dataclass(frozen=True, eq=False)
class Timeline:
    """One row for each sample. Where `counted` is false, both kinds of Q are 0.

    Where the scope is parked, `q` is 0, and `q_frame` still rates the picture.
    """

    t_s: NDArray[np.float64]
    until_s: NDArray[np.float64]  # where the time that each sample stands for ends
    q: NDArray[np.float64]
    q_frame: NDArray[np.float64]
    cluster: NDArray[np.int64]  # -1 where the picture is missing
    in_body: NDArray[np.bool_]
    validity: NDArray[np.uint8]
    counted: NDArray[np.bool_]  # valid, inside the body and in no other organ
    other_organ: NDArray[np.bool_]  # still counted, if the recording shows nothing else
    parked: NDArray[np.bool_]  # counted, but the view has gone nowhere for a while
    parts: tuple[Features, ...]  # by the default encoder
    warnings: tuple[str, ...] = ()
    doubtful: bool = False
    detection_chance: NDArray[np.float64] | None = None  # None if the model cannot say

    @property
    def duration_s(self) -> float:
        return float(self.until_s[-1])

    @property
    def exit_s(self) -> float:
        """The end of the last moving picture of the colon."""
        return float(self.until_s[self.counted][-1])

    @property
    def colonoscopy_s(self) -> tuple[float, float]:
        """The recording's start and end, without any other examination before or after."""
        first, last = np.flatnonzero(self.counted)[[0, -1]]
        return (
            float(self.t_s[first]) if self.other_organ[:first].any() else 0.0,
            self.exit_s if self.other_organ[last + 1 :].any() else self.duration_s,
        )

    def seconds_within(self, start_s: float, end_s: float) -> NDArray[np.float64]:
        """How much of each sample's time lies between two moments."""
        overlap_s = np.minimum(self.until_s, end_s) - np.maximum(self.t_s, start_s)
        return np.asarray(np.maximum(overlap_s, 0.0))

    def as_json(self) -> dict[str, list[Any]]:
        chance = np.full(len(self.t_s), None)
        if self.detection_chance is not None:
            earning = self.counted & ~self.parked
            chance[earning] = self.detection_chance[earning].round(3).tolist()
        return {
            "t_s": self.t_s.round(3).tolist(),
            "q": self.q.round(5).tolist(),
            "q_frame": self.q_frame.round(5).tolist(),
            "detection_chance": chance.tolist(),
            "cluster": [None if number < 0 else number for number in self.cluster.tolist()],
            "in_body": self.in_body.tolist(),
            "other_organ": self.other_organ.tolist(),
            "parked": self.parked.tolist(),
            "validity": [Validity(code).name.lower() for code in self.validity.tolist()],
        }


def build_timeline(
    parts: Sequence[Features], model: QualityModel, *, by_default: Sequence[Features] | None = None
) -> Timeline:
    """Kligvasser et al., section 2.3. Windows run on across the joins between parts.

    If the model reads an own encoder, give the same parts by the default one as `by_default`.
    All but Q itself is judged on those, so that it is the same under every model.
    """
    check_embedded_by(model.encoder, parts)
    points = [model.points(part.embedding, part.cues) for part in parts]
    parts = by_default or parts
    edges_s = sample_edges_s(parts)
    t_s = edges_s[:-1]
    validity = np.concatenate([part.validity for part in parts])
    in_body = np.concatenate([part.in_body for part in parts])
    counted = in_body & (validity == Validity.VALID)
    if not counted.any():
        raise RefusedInputError(
            "No moving picture of a colon was found, so there is no score. "
            "Check that this is the recording of a colonoscopy."
        )
    other_organ = not_colon(parts)
    if shows_colon := bool((counted & ~other_organ).any()):
        counted &= ~other_organ
    remarks = _other_organs(other_organ, edges_s) if shows_colon else [NOT_A_COLONOSCOPY]
    by_part = np.split(counted, np.cumsum([len(part.t_s) for part in parts[:-1]], dtype=int))
    doubted = any(part.doubtful and own.any() for part, own in zip(parts, by_part, strict=True))
    parked = parked_samples(np.concatenate([part.embedding for part in parts]), counted)
    assignment = np.concatenate([model.assign_points(each) for each in points])
    windows = window_means(t_s, assignment, counted, model.window_s)
    q = np.where(counted & ~parked, model.q(windows), 0.0)
    unfamiliar = False
    if model.familiar_within is not None:
        distances = np.concatenate([model.distances(each) for each in points])
        unfamiliar = bool(np.median(distances[counted]) > model.familiar_within)
    return Timeline(
        t_s=t_s,
        until_s=edges_s[1:],
        q=q,
        q_frame=np.where(counted, model.q(assignment), 0.0),
        cluster=np.where(validity == Validity.MISSING, -1, assignment.argmax(1)),
        in_body=in_body,
        validity=validity,
        counted=counted,
        other_organ=other_organ,
        parked=parked,
        parts=tuple(parts),
        warnings=(*_warnings(parts), *remarks, *([UNFAMILIAR] if unfamiliar else [])),
        doubtful=doubted or not shows_colon,
        detection_chance=model.detection_chance(q),
    )


def window_means(
    t_s: NDArray[np.float64], rows: NDArray[np.float64], counted: NDArray[np.bool_], window_s: float
) -> NDArray[np.float64]:
    """For each sample, the mean of the counted (n, k) rows in (t - window_s, t]; zeros if none."""
    first = np.searchsorted(t_s, t_s - window_s + _CLOCK_TOLERANCE_S)
    totals = np.vstack([np.zeros(rows.shape[1]), np.cumsum(rows * counted[:, None], axis=0)])
    counts = np.concatenate([[0], np.cumsum(counted)])
    means: NDArray[np.float64] = totals[1:] - totals[first]
    means /= np.maximum(counts[1:] - counts[first], 1)[:, None]
    return means


def _other_organs(flags: NDArray[np.bool_], edges_s: NDArray[np.float64]) -> list[str]:
    return [
        f"From {format_clock(edges_s[start])} to {format_clock(edges_s[end])} the recording does "
        "not look like a colon. It may show a gastroscopy or surgery, and earns no Q."
        for start, end in runs(flags)
    ]


def _warnings(parts: Sequence[Features]) -> tuple[str, ...]:
    if len(parts) == 1:
        return parts[0].warnings
    starts_s = part_starts_s(parts)
    no_colon = (
        "It shows no colon. Its time still counts on the clock, so remove it if it is a stray."
    )
    return tuple(
        f"Part {index + 1} (its own clock starts at {format_clock(starts_s[index])}): {warning}"
        for index, part in enumerate(parts)
        for warning in (part.warnings if part.in_body.any() else [no_colon])
    )
