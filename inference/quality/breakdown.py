"""Where a withdrawal's time went: each moment of it falls in exactly one of five parts."""

from collections.abc import Iterable, Iterator
from dataclasses import dataclass

import numpy as np
from numpy.typing import NDArray

from inference.features import Validity, runs
from inference.pictures.glimpses import shown_samples
from inference.quality.moments import CLEAR_Q, RatedStretch
from inference.quality.timeline import Timeline
from inference.quality.withdrawal import Withdrawal


@dataclass(frozen=True)
class Breakdown:
    """Seconds, which add up to the withdrawal's length."""

    clear_s: float
    poor_s: float
    parked_s: float  # a clear view that goes nowhere, or a frozen picture
    polyp_time_s: float  # polyps and treatment, whatever the picture shows meanwhile
    outside_s: float  # outside the colon, or with no picture


def break_down(
    by_starter: Timeline,
    withdrawal: Withdrawal,
    polyps_and_treatments: Iterable[tuple[float, float]],
) -> Breakdown:
    """The starter judges what is clear, since a fitted model's Q measures something else."""
    seconds = seconds_between_marks(by_starter, withdrawal, polyps_and_treatments)
    return Breakdown(
        **{part: float(seconds[flags].sum()) for part, flags in _views(by_starter).items()},
        polyp_time_s=max(round(withdrawal.duration_s - float(seconds.sum()), 6), 0.0),
    )


def longest_of(
    part: str,
    by_starter: Timeline,
    withdrawal: Withdrawal,
    polyps_and_treatments: Iterable[tuple[float, float]],
) -> RatedStretch | None:
    """The longest unbroken stretch of "clear_s", "poor_s" or "parked_s" that may be shown."""
    seconds = seconds_between_marks(by_starter, withdrawal, polyps_and_treatments)
    shown = np.concatenate([shown_samples(each) for each in by_starter.parts])
    stretches = [
        rows
        for rows in (slice(*ends) for ends in runs(_views(by_starter)[part] & (seconds > 0)))
        if shown[rows].any()
    ]
    if not stretches:
        return None
    rows = max(stretches, key=lambda each: seconds[each].sum())
    pictured_s = by_starter.t_s[rows][shown[rows]]
    return RatedStretch(
        start_s=max(float(by_starter.t_s[rows][0]), withdrawal.start_s),
        end_s=min(float(by_starter.until_s[rows][-1]), withdrawal.end_s),
        mean_q=float(by_starter.q_frame[rows].mean()),
        picture_s=float(pictured_s[len(pictured_s) // 2]),
    )


def _views(by_starter: Timeline) -> dict[str, NDArray[np.bool_]]:
    """The samples of each part, before any is set aside for polyps."""
    frozen = by_starter.in_body & (by_starter.validity == Validity.FROZEN)
    # Poor views are all alike, so a long one would pass for parked.
    poor = by_starter.counted & (by_starter.q_frame < CLEAR_Q)
    parked = (by_starter.parked & ~poor) | frozen
    return {
        "clear_s": by_starter.counted & ~poor & ~parked,
        "poor_s": poor,
        "parked_s": parked,
        "outside_s": ~by_starter.counted & ~frozen,
    }


def seconds_between_marks(
    timeline: Timeline, withdrawal: Withdrawal, marks: Iterable[tuple[float, float]]
) -> NDArray[np.float64]:
    """(n,) how much of each sample's time lies in the withdrawal and under no mark."""
    stretches = [timeline.seconds_within(*each) for each in _unmarked(marks, withdrawal)]
    return np.asarray(np.sum(stretches, axis=0))


def _unmarked(
    marks: Iterable[tuple[float, float]], withdrawal: Withdrawal
) -> Iterator[tuple[float, float]]:
    """Marks may overlap."""
    reached_s = withdrawal.start_s
    for start_s, end_s in sorted(marks):
        if start_s > reached_s:
            yield reached_s, min(start_s, withdrawal.end_s)
        reached_s = max(reached_s, end_s)
    yield reached_s, withdrawal.end_s
