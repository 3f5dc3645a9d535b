"""Whether a poor view or a parked scope takes up much of a physician's recorded withdrawals.

Neither has a target, so neither flags anybody. They can only be suggested.
"""

from dataclasses import dataclass

import numpy as np
from django.db.models import Q

from colonoq_web.audit.mirror.columns import Columns, Numbers
from colonoq_web.audit.selection import Selection, counted_in
from colonoq_web.audit.statistics.disclosure import FEWEST_PROCEDURES
from colonoq_web.audit.statistics.intervals import Sums, mean_interval
from colonoq_web.audit.withdrawal_parts import WithdrawalParts

# The parts of a withdrawal in which the physician is looking for polyps.
_INSPECTION = ("clear_s", "poor_s", "parked_s")
# The shares that stand out by themselves, where peers' cannot be shown.
_WITHOUT_PEERS = {"poor_s": 1 / 2, "parked_s": 1 / 3}
# Peers' minutes may be off by this much from rounding, and their share by the margin from chance.
_ROUNDING_MIN, _MARGIN = 0.25, 0.1
_POLYPS_ARE_PLACED = Q(polyps=0) | ~Q(score__inspection_q_offline=None)


@dataclass(frozen=True)
class Habit:
    part: str
    n: int
    share: float  # of the inspection
    peers_share: float | None
    excess: float  # over the peers' share, or else over the share that stands out


def habits_of(selection: Selection, peers: WithdrawalParts | None) -> list[Habit]:
    """Those whose whole 95% interval is above what stands out."""
    inspection = sum(peers.minutes[part] for part in _INSPECTION) if peers else 0
    habits = []
    for part, level in _WITHOUT_PEERS.items():
        theirs = None
        if peers and inspection:
            theirs = peers.minutes[part] / inspection
            level = theirs + _ROUNDING_MIN / inspection + _MARGIN
        own = withdrawals_for(selection, part)
        if len(own) < FEWEST_PROCEDURES:
            continue
        lost, whole = own[f"score__{part}"], inspection_s(own)
        # Fieller's test of a ratio of totals, so that long withdrawals weigh as in the share.
        over = lost - level * whole
        least = mean_interval(Sums(len(over), float(over.sum()), float(over @ over))).low
        if least is not None and least > 0:
            share = float(lost.sum() / whole.sum())
            usual = level if theirs is None else theirs
            habits.append(Habit(part, len(own), share, theirs, share - usual))
    return habits


def withdrawals_for(selection: Selection, part: str) -> Columns:
    """Without those in which the physician is not the likely cause."""
    scored = counted_in(selection.columns, selection.indicators["q_offline"])
    if part == "parked_s":  # Removing a polyp that nobody has marked looks like parking.
        return scored.where(_POLYPS_ARE_PLACED)
    preparation = selection.indicators["adequate_preparation"]
    return scored.where(~preparation.counts(scored) | (preparation.measure(scored) > 0))


def inspection_s(withdrawals: Columns) -> Numbers:
    seconds: Numbers = np.sum([withdrawals[f"score__{part}"] for part in _INSPECTION], axis=0)
    return seconds
