"""Where withdrawals went, in minutes: one procedure's parts, and their means over many."""

from dataclasses import dataclass

from colonoq_web.analysis.models import Score
from colonoq_web.audit.indicators import Indicator
from colonoq_web.audit.mirror.columns import Columns, Numbers

# The columns of a score, in the order in which they are shown.
PARTS = {
    "clear_s": "Clear inspection",
    "poor_s": "Poor view",
    "parked_s": "Parked",
    "polyp_time_s": "Polyps and treatment",
    "outside_s": "Outside",
}


@dataclass(frozen=True)
class WithdrawalParts:
    minutes: dict[str, float]  # by the keys of PARTS
    n: int = 1  # of the procedures behind it; for peers, of the physicians

    @property
    def clear(self) -> float:
        return self.minutes["clear_s"]

    @property
    def whole(self) -> float:
        return sum(self.minutes.values())


def parts_of(score: Score) -> WithdrawalParts | None:
    """None for a score of a rule that did not measure them."""
    if score.clear_s is None:
        return None
    return WithdrawalParts({part: getattr(score, part) / 60 for part in PARTS})


def minutes_of(part: str, procedures: Columns) -> Numbers:
    return procedures[f"score__{part}"] / 60


def mean_parts(procedures: Columns, q_offline: Indicator) -> WithdrawalParts | None:
    """Over the very procedures that count for Q_offline, so that the two can be read together."""
    counted = q_offline.counts(procedures)
    if not counted.any():
        return None
    means = {part: float(minutes_of(part, procedures)[counted].mean()) for part in PARTS}
    return WithdrawalParts(means, int(counted.sum()))
