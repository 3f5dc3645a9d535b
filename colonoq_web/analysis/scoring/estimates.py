"""What the learned timing and the probes say. None of it is allowed to cost a score."""

from collections.abc import Sequence
from contextlib import suppress
from dataclasses import dataclass
from functools import lru_cache

from colonoq_web.analysis.models import Timing
from colonoq_web.analysis.outages import ruling_out_an_outage
from inference.errors import ModelError
from inference.features import Features
from inference.heads.probes import poor_preparation_share, suggest_cecum
from inference.heads.timing import load_timing
from inference.quality.withdrawal import Withdrawal

_SAME_MOMENT_S = 10

_load = lru_cache(maxsize=1)(load_timing)


def estimated_withdrawal(
    parts: Sequence[Features], *, trusted_only: bool
) -> tuple[float, float] | None:
    timing = Timing.objects.first()
    if timing is None or (trusted_only and not timing.is_trusted):
        return None
    try:
        with ruling_out_an_outage():
            return _load(timing.folder).estimate(parts)
    except ModelError:
        return None  # The procedure then waits for a reviewer, as it would with no timing at all.


def poor_preparation(parts: Sequence[Features], withdrawal: Withdrawal) -> float | None:
    try:
        return poor_preparation_share(parts, withdrawal.start_s, withdrawal.end_s)
    except ModelError:
        return None


@dataclass(frozen=True)
class Suggestion:
    t_s: float
    why: str


def suggested_starts(parts: Sequence[Features]) -> list[Suggestion]:
    """Moments at which the withdrawal may start, for a reviewer to confirm."""
    learned = estimated_withdrawal(parts, trusted_only=False)
    suggestions = [Suggestion(learned[0], "by learned timing")] if learned else []
    with suppress(ModelError):
        for each in suggest_cecum(parts):
            if not learned or abs(each.t_s - learned[0]) > _SAME_MOMENT_S:
                suggestions.append(Suggestion(each.t_s, "like the cecum"))
    return suggestions
