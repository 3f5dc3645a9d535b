"""Times as people read and type them, and the pauses that a recorder's clock reveals.

A pause is time that went by, and that the recording's timeline leaves out.
"""

import re
from collections.abc import Iterable
from dataclasses import dataclass

_CLOCK = re.compile(r"(?:(?:([0-9]{1,2}):)?([0-9]{1,3}):)?([0-9]{1,6}(?:[.,][0-9]+)?)")


def format_clock(seconds: float) -> str:
    """83.2 becomes 1:23, and 3683 becomes 1:01:23. static/js/clock.js must agree with this.

    The player sends marks in hundredths, so 2.496 is shown as the 2.5 that it will become.
    """
    minutes, second = divmod(int(seconds + 0.505), 60)
    hours, minute = divmod(minutes, 60)
    return f"{hours}:{minute:02}:{second:02}" if hours else f"{minute}:{second:02}"


def parse_clock(text: str) -> float:
    """Seconds from "83", "1:23" or "0:01:23"; ValueError for anything else."""
    if match := _CLOCK.fullmatch(text.strip()):
        hours, minutes = int(match[1] or 0), int(match[2] or 0)
        seconds = float(match[3].replace(",", "."))
        if (match[2] is None or seconds < 60) and (match[1] is None or minutes < 60):
            return hours * 3600 + minutes * 60 + seconds
    raise ValueError("Write a time as minutes:seconds, such as 6:30, or as seconds.")


# Within a file, a shorter gap stays on the timeline, as missing time.
LONGEST_KEPT_GAP_S = 60.0
# No examination is paused for an hour, so that is a clock being set, as for summer time.
LONGEST_PAUSE_S = 59 * 60.0

# A recorder takes a few seconds to close one file and open the next, and tags are rounded.
_CHANGE_OF_FILES_S = 10.0
_DAY_S = 24 * 3600
_JUMP_WARNING = re.compile(
    r"The timestamps jump forward by ([0-9:]+) (in [0-9]+ places, first )?at ([0-9:]+)\."
)


@dataclass(frozen=True)
class Pause:
    """A jump forward that was closed up. A clock that is set by some minutes looks the same."""

    at_s: float
    length_s: float
    # Where only the first of several is known: the time by which they have all happened.
    until_s: float | None = None


@dataclass(frozen=True)
class RecorderTimes:
    """What a file says of when it was recorded. The date is not kept."""

    first_stamp_s: float | None = None  # before the clock was moved to 0
    time_of_day_s: float | None = None  # from the file's tags
    span_s: float = 0.0  # its length with its pauses


def pause_between(earlier: RecorderTimes, later: RecorderTimes) -> float | None:
    """The seconds between two files, if their timestamps or tags show that there was a pause."""
    gaps_s = []
    if earlier.first_stamp_s is not None and later.first_stamp_s is not None:
        gap_s = later.first_stamp_s - earlier.first_stamp_s - earlier.span_s
        if gap_s > -1:  # Most recorders start each file's timestamps afresh.
            gaps_s.append(gap_s)
    if earlier.time_of_day_s is not None and later.time_of_day_s is not None:
        elapsed_s = (later.time_of_day_s - earlier.time_of_day_s) % _DAY_S
        # Some recorders tag a file with its start, and others with its end.
        gaps_s += [elapsed_s - earlier.span_s, elapsed_s - later.span_s]
    if any(abs(gap_s) <= _CHANGE_OF_FILES_S for gap_s in gaps_s):
        return None
    return next((gap_s for gap_s in gaps_s if 0 < gap_s < LONGEST_PAUSE_S), None)


def pauses_in_warnings(warnings: Iterable[str], duration_s: float) -> tuple[Pause, ...]:
    """Features of format 1 tell of their jumps in one sentence, and nowhere else."""
    for match in filter(None, map(_JUMP_WARNING.match, warnings)):
        length_s, several = parse_clock(match[1]), bool(match[2])
        if length_s > LONGEST_KEPT_GAP_S and (several or length_s < LONGEST_PAUSE_S):
            return (Pause(parse_clock(match[3]), length_s, duration_s if several else None),)
    return ()
