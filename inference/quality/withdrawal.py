"""Which stretch of a recording is the withdrawal, and how that is known."""

from collections.abc import Callable
from dataclasses import dataclass, replace
from enum import StrEnum

from inference.clock import format_clock
from inference.errors import RefusedInputError
from inference.quality.timeline import Timeline

SHORTEST_WITHDRAWAL_S = 1.0
# Players round a recording's length, so an end typed from one may lie a little beyond it.
END_TOLERANCE_S = 1.0
# Reports give whole minutes.
_REPORT_ROUNDING_S = 30.0


class WithdrawalSource(StrEnum):
    """In order of trust."""

    MARK = "mark"
    TYPED = "typed"
    REPORTED = "reported"
    ESTIMATED = "estimated"
    WHOLE_RECORDING = "whole_recording"


@dataclass(frozen=True)
class Withdrawal:
    start_s: float
    end_s: float
    source: WithdrawalSource
    warnings: tuple[str, ...] = ()

    @property
    def duration_s(self) -> float:
        return self.end_s - self.start_s


def withdrawal_between(
    timeline: Timeline, start_s: float, end_s: float, source: WithdrawalSource
) -> Withdrawal:
    last_s = min(end_s, timeline.duration_s)
    inside = start_s >= 0 and end_s <= timeline.duration_s + END_TOLERANCE_S
    if not (inside and last_s - start_s >= SHORTEST_WITHDRAWAL_S):
        raise RefusedInputError(
            "The withdrawal must last at least a second and lie within the recording, "
            f"which is {timeline.duration_s:.1f} s long."
        )
    return Withdrawal(start_s, last_s, source)


def choose_withdrawal(
    timeline: Timeline,
    *,
    marked: tuple[float, float] | None = None,
    typed_start_s: float | None = None,
    reported_min: float | None = None,
    estimate: Callable[[], tuple[float, float] | None] = lambda: None,
) -> Withdrawal:
    """The most trusted source that was given.

    If that one does not fit the recording, the procedure needs a person's look, so the answer is
    the whole recording with a warning rather than a less trusted source. Only a mark reaches into
    another examination that comes before or after the colonoscopy.
    """
    exit_s = timeline.exit_s
    first_s, last_s = timeline.colonoscopy_s
    whole = Withdrawal(first_s, last_s, WithdrawalSource.WHOLE_RECORDING)
    if marked is not None:
        start_s, end_s, source = *marked, WithdrawalSource.MARK
        misfit = "The withdrawal mark does not fit the parts in their present order."
    elif typed_start_s is not None:
        start_s, end_s, source = typed_start_s, exit_s, WithdrawalSource.TYPED
        if 0 <= start_s < first_s:
            start_s = first_s
        misfit = (
            f"The withdrawal start ({format_clock(typed_start_s)}) is not before "
            f"the last picture inside the body ({format_clock(exit_s)})."
        )
    elif reported_min is not None:
        start_s, end_s, source = exit_s - 60 * reported_min, exit_s, WithdrawalSource.REPORTED
        misfit = (
            f"The reported withdrawal ({reported_min:g} min) does not fit the "
            f"{'colonoscopy' if first_s else 'recording'} ({format_clock(exit_s - first_s)})."
        )
        if start_s < first_s - _REPORT_ROUNDING_S:
            return _instead(whole, misfit)
        start_s = max(start_s, first_s)
    elif estimated := estimate():
        start_s, end_s = max(estimated[0], first_s), min(estimated[1], last_s)
        source = WithdrawalSource.ESTIMATED
        misfit = "No withdrawal could be found automatically."
    else:
        return whole
    try:
        return withdrawal_between(timeline, start_s, end_s, source)
    except RefusedInputError:
        return _instead(whole, misfit)


def _instead(whole: Withdrawal, misfit: str) -> Withdrawal:
    warning = f"{misfit} The whole recording is scored until that is corrected."
    return replace(whole, warnings=(warning,))
