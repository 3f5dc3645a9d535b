"""Where a withdrawal's time went: each moment of it falls in exactly one of five parts."""

from collections.abc import Iterable, Iterator
from dataclasses import dataclass

import numpy as np
from numpy.typing import NDArray

from inference.features import Validity
from inference.quality.moments import CLEAR_Q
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
    frozen = by_starter.in_body & (by_starter.validity == Validity.FROZEN)
    # Poor views are all alike, so a long one would pass for parked.
    poor = by_starter.counted & (by_starter.q_frame < CLEAR_Q)
    parked = (by_starter.parked & ~poor) | frozen
    return Breakdown(
        clear_s=float(seconds[by_starter.counted & ~poor & ~parked].sum()),
        poor_s=float(seconds[poor].sum()),
        parked_s=float(seconds[parked].sum()),
        polyp_time_s=max(round(withdrawal.duration_s - float(seconds.sum()), 6), 0.0),
        outside_s=float(seconds[~by_starter.counted & ~frozen].sum()),
    )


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
