"""A procedure's score: Q_offline and its companions, and whether it may be compared.

It is left out of comparisons if too much is missing, or while the withdrawal's length is in doubt,
as after a pause of the recorder or where parts overlap.
"""

from collections.abc import Callable, Iterable, Iterator
from dataclasses import dataclass

from inference.clock import format_clock, pause_between
from inference.features import Validity, part_starts_s
from inference.quality.breakdown import seconds_between_marks
from inference.quality.repeats import shown_before
from inference.quality.timeline import Timeline
from inference.quality.withdrawal import (
    END_TOLERANCE_S,
    Withdrawal,
    WithdrawalSource,
    choose_withdrawal,
)

# Raise it whenever stored features would score differently, as with a new starter. An installation
# then rescores them all, and its figures leave out the scores of any other rule.
SCORING_RULE = 2

# Missing time earns no Q, and a recorder's fault must not be held against a physician.
_MOST_MISSING_TO_COMPARE = 0.1
# Looser, because physicians do freeze the picture to take a still.
_MOST_UNCOUNTED_TO_COMPARE = 0.25
_EARLY_END_S = 60.0
# Beyond this, either the withdrawal or the verdict on the organ is wrong.
_MOST_OTHER_ORGAN_S = 10.0

# Whether a picture is inside the body is smoothed over its neighbours.
_NEAR_THE_EXIT_S = 3.0
# Some recorders start a file a few seconds before the last one ended.
_HARMLESS_OVERLAP_S = 10.0

# By whether a reviewer found the withdrawal's length right.
_VERDICTS = {
    None: "The withdrawal's length is in doubt, so the score is left out of comparisons "
    "until a reviewer decides.",
    True: "A reviewer found that the withdrawal's length is right.",
    False: "A reviewer found that the withdrawal's length is wrong, "
    "so the score is left out of comparisons.",
}


@dataclass(frozen=True)
class LengthDoubt:
    t_s: float
    seconds: float  # that may be lacking, or if negative, that are counted twice
    cause: str


@dataclass(frozen=True)
class ProcedureScore:
    q_offline: float  # Q-minutes
    inspection_q_offline: float | None  # Q-minutes; None until the marks are complete
    mean_q: float
    withdrawal: Withdrawal
    comparable: bool  # whether it may be used to compare physicians
    warnings: tuple[str, ...]
    length_doubts: tuple[LengthDoubt, ...]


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
        unmarked_s = seconds_between_marks(timeline, withdrawal, polyps_and_treatments)
        inspection = float(timeline.q @ unmarked_s) / 60

    seconds = timeline.seconds_within(withdrawal.start_s, withdrawal.end_s)
    missing = float(seconds[timeline.validity == Validity.MISSING].sum()) / withdrawal.duration_s
    uncounted = float(seconds[~timeline.counted].sum()) / withdrawal.duration_s
    timed = withdrawal.source != WithdrawalSource.WHOLE_RECORDING
    faults = []
    elsewhere_s = float(seconds[timeline.other_organ & ~timeline.counted].sum())
    if timed and not timeline.doubtful and elsewhere_s > _MOST_OTHER_ORGAN_S:
        faults.append(f"{format_clock(elsewhere_s)} of the withdrawal does not look like a colon")
    elif missing > _MOST_MISSING_TO_COMPARE:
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


def q_minutes(timeline: Timeline, start_s: float, end_s: float) -> float:
    """Kligvasser et al., Eq. 5, as an integral, so that it does not grow with the frame rate."""
    return float(timeline.q @ timeline.seconds_within(start_s, end_s)) / 60


def length_doubts(timeline: Timeline, withdrawal: Withdrawal) -> tuple[LengthDoubt, ...]:
    first_s, last_s = withdrawal.start_s + END_TOLERANCE_S, withdrawal.end_s - END_TOLERANCE_S
    ends_at_exit = abs(withdrawal.end_s - timeline.exit_s) <= END_TOLERANCE_S
    if ends_at_exit:
        # What looks like the exit may be where the recorder stopped.
        last_s = min(
            timeline.exit_s + _NEAR_THE_EXIT_S, timeline.colonoscopy_s[1] - END_TOLERANCE_S
        )
    pauses = [
        doubt for doubt, until_s in _pauses(timeline) if doubt.t_s < last_s and until_s > first_s
    ]
    hidden = _hidden_exit(timeline) if ends_at_exit else ()
    return (*pauses, *_overlap(timeline, withdrawal), *hidden)


def _pauses(timeline: Timeline) -> Iterator[tuple[LengthDoubt, float]]:
    """Each with the latest time at which it may lie."""
    parts = timeline.parts
    for index, (part, start_s) in enumerate(zip(parts, part_starts_s(parts), strict=False)):
        if index and (gap_s := pause_between(parts[index - 1].recorder_times, part.recorder_times)):
            cause = (
                f"By the recorder's clock, {format_clock(gap_s)} passed between parts {index} "
                f"and {index + 1}, at {format_clock(start_s)}."
            )
            yield LengthDoubt(start_s, gap_s, cause), start_s
        for pause in part.pauses:
            at_s = start_s + pause.at_s
            where = "at" if pause.until_s is None else "in several places from"
            cause = (
                f"The recorder may have been paused for {format_clock(pause.length_s)} "
                f"{where} {format_clock(at_s)}."
            )
            yield LengthDoubt(at_s, pause.length_s, cause), start_s + (pause.until_s or pause.at_s)


def _hidden_exit(timeline: Timeline) -> Iterator[LengthDoubt]:
    """The withdrawal may go on in a layout whose picture could not be found."""
    for part, start_s in zip(timeline.parts, part_starts_s(timeline.parts), strict=False):
        for stretch in part.stretches or ():
            at_s, seconds = start_s + stretch.start, stretch.end - stretch.start
            # A frozen picture may lie between, but no picture from outside the body.
            between = (timeline.t_s >= timeline.exit_s) & (timeline.t_s < at_s)
            follows = (
                at_s >= timeline.exit_s and (~timeline.in_body[between]).sum() <= _NEAR_THE_EXIT_S
            )
            if follows and not stretch.field_of_view and seconds > _NEAR_THE_EXIT_S:
                cause = (
                    f"The withdrawal may go on after {format_clock(at_s)}, where the endoscope's "
                    f"picture cannot be found for {format_clock(seconds)}."
                )
                yield LengthDoubt(at_s, seconds, cause)


def _overlap(timeline: Timeline, withdrawal: Withdrawal) -> Iterator[LengthDoubt]:
    if len(timeline.parts) < 2:
        return
    again = shown_before(timeline.parts) >= withdrawal.start_s
    again &= timeline.counted & (timeline.t_s < withdrawal.end_s)
    if (seconds := float(again.sum())) > _HARMLESS_OVERLAP_S:
        t_s = float(timeline.t_s[again][0])
        cause = (
            f"The parts overlap: from {format_clock(t_s)}, "
            f"{format_clock(seconds)} of the withdrawal is shown a second time."
        )
        yield LengthDoubt(t_s, -seconds, cause)
