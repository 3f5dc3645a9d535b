"""The polyps of a procedure that nobody has marked, as the spotter and the report place them."""

from collections.abc import Sequence

from colonoq_web.analysis.models import Dismissal, MarkKind
from colonoq_web.analysis.scoring.clock import ProcedureClock, TimedMark
from inference.features import Features
from inference.heads.episodes import Episode, find_episodes
from inference.quality.withdrawal import Withdrawal


def episodes_beside(
    marks: list[TimedMark], clock: ProcedureClock, parts: Sequence[Features], withdrawal: Withdrawal
) -> tuple[Episode, ...] | None:
    """Those that complete the marks. None if the count is unknown or cannot be reconciled."""
    if clock.procedure.marks_confirmed:
        return ()
    dismissals = Dismissal.objects.filter(video__in=clock.parts)
    dismissed = dismissals.values_list("video", "start_offset_s", "end_offset_s")
    return find_episodes(
        parts,
        (withdrawal.start_s, withdrawal.end_s),
        clock.procedure.polyps,
        polyps=[(m.start_s, m.end_s) for m in marks if m.kind == MarkKind.POLYP],
        treatments=[(m.start_s, m.end_s) for m in marks if m.kind == MarkKind.TREATMENT],
        dismissed=[(clock.start_of[pk] + a, clock.start_of[pk] + b) for pk, a, b in dismissed],
    )


def spotted_onsets(
    count: int | None, parts: Sequence[Features], withdrawal: Withdrawal
) -> list[float] | None:
    """Blind to all that a reviewer said of polyps, so that the two can be compared."""
    found = find_episodes(parts, (withdrawal.start_s, withdrawal.end_s), count)
    return None if found is None else [episode.start_s for episode in found]
