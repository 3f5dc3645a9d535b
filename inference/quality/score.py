"""Q_offline and its companions."""

from collections.abc import Callable, Iterable, Iterator
from dataclasses import dataclass

from inference.clock import format_clock
from inference.features import Validity
from inference.quality.length_doubts import LengthDoubt, length_doubts
from inference.quality.timeline import Timeline
from inference.quality.withdrawal import Withdrawal, WithdrawalSource, choose_withdrawal

# Missing time earns no Q, and a recorder's fault must not be held against a physician.
_MOST_MISSING_TO_COMPARE = 0.1
# Looser, because physicians do freeze the picture to take a still.
_MOST_UNCOUNTED_TO_COMPARE = 0.25
_EARLY_END_S = 60.0
# By whether a reviewer found the withdrawal's length right.
_VERDICTS = {
    None: "The withdrawal's length is in doubt, so the score is left out of comparisons "
    "until a reviewer decides.",
    True: "A reviewer found that the withdrawal's length is right.",
    False: "A reviewer found that the withdrawal's length is wrong, "
    "so the score is left out of comparisons.",
}


@dataclass(frozen=True)
class ProcedureScore:
    q_offline: float  # Q-minutes
    inspection_q_offline: float | None  # Q-minutes; None until the marks are complete
    mean_q: float
    withdrawal: Withdrawal
    comparable: bool  # whether it may be used to compare physicians
    warnings: tuple[str, ...]
    length_doubts: tuple[LengthDoubt, ...]


def q_minutes(timeline: Timeline, start_s: float, end_s: float) -> float:
    """Kligvasser et al., Eq. 5, as an integral, so that it does not grow with the frame rate."""
    return float(timeline.q @ timeline.seconds_within(start_s, end_s)) / 60


def score_procedure(
    timeline: Timeline,
    withdrawal: Withdrawal | None = None,
    *,
    polyps_and_treatments: Iterable[tuple[float, float]] | None = None,
    length_is_right: Callable[[tuple[LengthDoubt, ...]], bool | None] = lambda _: None,
) -> ProcedureScore:
    """Give `polyps_and_treatments` (start and end of each) only when all of them are known.

    `length_is_right` gives a reviewer's answer to any doubts, or None while there is none.
    """
    withdrawal = withdrawal or choose_withdrawal(timeline)
    q_offline = q_minutes(timeline, withdrawal.start_s, withdrawal.end_s)
    inspection = None
    if polyps_and_treatments is not None:
        stretches = _between(polyps_and_treatments, withdrawal)
        inspection = sum((q_minutes(timeline, *stretch) for stretch in stretches), 0.0)

    seconds = timeline.seconds_within(withdrawal.start_s, withdrawal.end_s)
    missing = float(seconds[timeline.validity == Validity.MISSING].sum()) / withdrawal.duration_s
    uncounted = float(seconds[~timeline.counted].sum()) / withdrawal.duration_s
    timed = withdrawal.source != WithdrawalSource.WHOLE_RECORDING
    faults = []
    if missing > _MOST_MISSING_TO_COMPARE:
        faults.append(f"{missing:.0%} of the withdrawal is missing from the recording")
    elif timed and uncounted > _MOST_UNCOUNTED_TO_COMPARE:
        faults.append(f"{uncounted:.0%} of the withdrawal is frozen, missing or outside the body")
    warnings = [f"{fault}, so the score is left out of comparisons." for fault in faults]
    doubts = length_doubts(timeline, withdrawal) if timed else ()
    length_holds = not doubts or length_is_right(doubts)
    if doubts:
        warnings.append(" ".join([*(doubt.cause for doubt in doubts), _VERDICTS[length_holds]]))
    if (unscored_s := timeline.exit_s - withdrawal.end_s) > _EARLY_END_S:
        warnings.append(
            f"The withdrawal ends {format_clock(unscored_s)} before the last picture "
            "inside the body. Check its end."
        )
    return ProcedureScore(
        q_offline=q_offline,
        inspection_q_offline=inspection,
        mean_q=q_offline / (withdrawal.duration_s / 60),
        withdrawal=withdrawal,
        comparable=timed and bool(length_holds) and not faults and not timeline.doubtful,
        warnings=(*timeline.warnings, *withdrawal.warnings, *warnings),
        length_doubts=doubts,
    )


def _between(
    marks: Iterable[tuple[float, float]], withdrawal: Withdrawal
) -> Iterator[tuple[float, float]]:
    """The stretches of the withdrawal that no mark covers. Marks may overlap."""
    reached_s = withdrawal.start_s
    for start_s, end_s in sorted(marks):
        if start_s > reached_s:
            yield reached_s, min(start_s, withdrawal.end_s)
        reached_s = max(reached_s, end_s)
    yield reached_s, withdrawal.end_s
