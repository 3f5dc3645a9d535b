"""What `alignment.py` assumes about units and recorders. Times are minutes.

The numbers are judgements, checked on simulated days (`benchmarks/room_matching.py`) and on no
real unit's. Every distribution has heavy tails, so that a surprise causes doubt and not a match.
"""

import math
from dataclasses import dataclass
from functools import cache
from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

Floats = NDArray[np.float64]

CLIPS = 3  # A recorder whose files are all shorter keeps clips, whose lengths say nothing.
TEST_CLIP = 1
SMALL_ERROR = 15
LARGEST_ERROR = 20  # of a clock, unless a known match shows more

# Densities of a file's start, for each minute.
_ANY_TIME = 1 / 600
OVERLAPPING = 1 / 20_000
_TEST_CLIPS = 1 / 300

MISASSIGNED = 0.001
# That the recordings have nothing to do with these procedures, by whether the room is known.
ELSEWHERE = {False: 0.3, True: 0.002}
_STILL_ARRIVING = 0.3
_SPLIT = 0.2


class Reading(NamedTuple):
    is_the_end: bool = False
    is_local: bool = False  # though a tag should hold UTC


# What a time may mean, by its source. None is nothing, as when it is that of an export or a copy.
READINGS: dict[str, dict[Reading | None, float]] = {
    "given": {Reading(): 1},
    "name": {Reading(): 0.985, Reading(is_the_end=True): 0.01, None: 0.005},
    "dicom": {Reading(): 0.97, Reading(is_the_end=True): 0.02, None: 0.01},
    "tag": {
        Reading(): 0.45,
        Reading(is_local=True): 0.35,
        Reading(is_the_end=True): 0.08,
        Reading(is_the_end=True, is_local=True): 0.07,
        None: 0.05,
    },
    "file": {Reading(): 0.85, None: 0.15},
}


class _Timing(NamedTuple):
    """How a recording lies against the reported times: a centre and a spread for each."""

    share: float
    late: tuple[float, float]  # its start, after the reported start
    longer: tuple[float, float] = (0, 1)  # than the reported length
    unrelated: float = 0.05  # the share of lengths that the report says nothing about
    held_up: float = 0  # the share that begin much later, behind one that overran its slot


_WHOLE = (
    _Timing(0.5, (-0.7, 0.9), (1.2, 1.3)),
    _Timing(0.35, (-1, 2.2), (1.5, 3)),
    _Timing(0.1, (6, 3.5), (-7, 4)),  # the withdrawal alone, or a report of the time in the room
)
_WHOLE_BY_SLOT = (
    _Timing(0.5, (3, 3.5), (1, 2.5), 0.3, held_up=0.04),
    _Timing(0.2, (5, 7), (1, 2.5), 0.3, held_up=0.2),
)
_CLIPS = (_Timing(0.75, (-0.5, 1.2)), _Timing(0.25, (0, 3)))
_CLIPS_BY_SLOT = (_Timing(0.1, (4, 5), held_up=0.2),)
_BY_SLOT_OFF_THE_GRID = 0.02


class _Mix(NamedTuple):
    share: float
    recorded: float  # of the procedures
    unlisted: float  # recorded examinations that are not in the list, for each free minute


_MIXES = (_Mix(0.7, 0.9, 1 / 1500), _Mix(0.23, 0.88, 1 / 60), _Mix(0.07, 0.45, 1 / 300))
_NOT_YET_ENTERED = 1 / 150  # examinations for each minute after the list's last


def _student(x: Floats, centre: Floats | float, spread: Floats | float) -> Floats:
    """The density of Student's t with five degrees of freedom."""
    base = 1 + ((x - centre) / spread) ** 2 / 5
    return 0.3796 / spread / (base * base * base)


def _log_normal(x: float, median: float, sigma: float) -> float:
    x = max(x, 0.01)
    return math.exp(-((math.log(x / median) / sigma) ** 2) / 2) / (x * sigma * 2.5066)


def _colonoscopy(length: float) -> float:
    return 0.9 * _log_normal(length, 20, 0.42) + 0.1 * _log_normal(length, 14, 0.9)


def _other_examination(length: float) -> float:
    return 0.6 * _log_normal(length, 8, 0.55) + 0.4 * _colonoscopy(length)


def _outlasts(minutes: float, median: float) -> float:
    return math.erfc(math.log(max(minutes, 0.01) / median) / 0.6) / 2


def at_any_time(count: int) -> float:
    """The density of so many files whose times have nothing to do with the list."""
    return 0.1 * math.factorial(count) * _ANY_TIME**count if count else 1


def is_of_several_rooms(starts: Floats | list[float]) -> bool:
    """Whether two of these starts, in order, are too close for one room."""
    return bool((np.diff(starts) < 8).any())


def turnover(idle: float) -> float:
    """How possible it is that the next patient's examination begins so soon."""
    return 0.003 if idle < 0.2 else 0.15 + 0.85 / (1 + (3 / idle) ** 3)


def _pause_density(gap: float) -> float:
    """Recorders cut a file at a size, and staff stop and start. Names may lack the seconds."""
    seamless = 0.4 * math.exp(-abs(gap) / 0.05) / 0.1 + 0.15 * math.exp(-abs(gap) / 0.5)
    return seamless + (0.45 * math.exp(-gap / 2) / 2 if gap > 0 else 0)


@dataclass(frozen=True)
class Habits:
    """Every way in which a unit may record and report. Each array is (habits, 1)."""

    clips: bool
    share: Floats
    late: Floats
    late_spread: Floats
    longer: Floats
    longer_spread: Floats
    unrelated: Floats
    held_up: Floats
    recorded: Floats
    unlisted: Floats

    @property
    def recorded_odds(self) -> Floats:
        return self.recorded / (1 - self.recorded)

    def start_density(self, late: Floats, behind: NDArray[np.bool_]) -> Floats:
        """`behind` is true of the files that follow an examination which overran."""
        held_up = np.where(behind[:, None, None, None] & (self.held_up > 0), 0.85, self.held_up)
        delay = np.where(late > 0, np.exp(-abs(late) / 30) / 30, 0)
        each = slice(None, None, len(_MIXES))  # It is the same for every mix.
        on_time = _student(late, self.late[each], self.late_spread[each])
        held_up = held_up[:, :, each]
        return np.repeat((1 - held_up) * on_time + held_up * delay, len(_MIXES), axis=2)

    def fits_before_next(self, span: float, until_next: Floats) -> Floats:
        """An examination ends before the room's next begins, unless those starts are slots."""
        over = np.maximum(span - until_next[:, None, None], 0)
        return np.where(self.held_up > 0, 1, 0.01 + 0.99 / (1 + (over / self.late_spread) ** 4))

    def any_length(self, length: float) -> float:
        if self.clips:
            return 1
        return 0.9 * _colonoscopy(length) + 0.1 * self.test_clip_density(length) / _TEST_CLIPS

    def test_clip_density(self, length: float) -> float:
        return 0 if self.clips else _TEST_CLIPS * (math.exp(-length / 0.6) / 0.6 + 0.0002)

    def shape_density(
        self, starts: Floats, lengths: Floats, reported: Floats, withdrawals: Floats
    ) -> tuple[Floats, float]:
        """Of these files as the parts of each procedure, and of an examination that is unlisted."""
        reported, withdrawals = reported[:, None, None], withdrawals[:, None, None]
        if self.clips:
            listed, unlisted = np.ones((len(reported), *self.share.shape)), 1.0
            for start in starts[1:]:
                within = 1 / (1 + np.exp(np.minimum(start - reported - 1, 50))) / reported
                listed *= _SPLIT * np.where(np.isnan(within), _outlasts(start, 18) / 18, within)
                unlisted *= _SPLIT * _outlasts(start, 10) / 10
            return listed, unlisted
        span, gaps = starts[-1] + lengths[-1], np.diff(starts) - lengths[:-1]
        cuts = 1.0
        for number, gap in enumerate(gaps.tolist()):
            cuts *= (0.5 if number else _SPLIT) * _pause_density(gap) * (number + 1) / span
        for edge in (0, -1):
            # A test clip beside a procedure is no part of it. The rest of a file that was cut is.
            if lengths[edge] < TEST_CLIP and not (len(gaps) and gaps[edge] < 0.1):
                cuts = 0
        usual = _colonoscopy(span)
        by_ends = _student(span - reported, self.longer, self.longer_spread)
        by_withdrawal = (usual + _student(span - withdrawals, self.longer + 7, 5)) / 2
        fitting = np.where(np.isnan(by_ends), np.nan_to_num(by_withdrawal, nan=usual), by_ends)
        # A recording may be stopped early, or its later parts may have yet to arrive.
        shorter = np.where(span < reported, 0.04 / reported, 0)
        listed = (1 - self.unrelated) * fitting + self.unrelated * usual + shorter
        return listed * cuts, _other_examination(span) * cuts

    def weight_of_ending(self, count: int) -> Floats:
        """By the last procedure with a recording. Later ones have none, or none yet."""
        last = np.arange(count + 1)[:, None, None]
        missed = 1 - self.recorded
        arriving = _STILL_ARRIVING / count * missed**last
        ending: Floats = self.share * ((1 - _STILL_ARRIVING) * missed**count + arriving)
        return ending


@cache
def habits(*, clips: bool, on_the_grid: bool) -> Habits:
    """Starts that all lie on the five minutes may be those of booked slots."""
    exact, by_slot = (_CLIPS, _CLIPS_BY_SLOT) if clips else (_WHOLE, _WHOLE_BY_SLOT)
    if not on_the_grid:
        by_slot = (by_slot[-1]._replace(share=_BY_SLOT_OFF_THE_GRID),)
    timings = (*exact, *by_slot)
    total = sum(each.share for each in timings)
    rows = [
        (timing.share / total * mix.share, *timing.late, *timing.longer, *timing[3:], *mix[1:])
        for timing in timings
        for mix in _MIXES
    ]
    return Habits(clips, *np.array(rows).T[:, :, None])


class Occupancy:
    """When the room was free for an examination that is not listed."""

    def __init__(self, starts: Floats, lengths: Floats, habits: Habits) -> None:
        self._habits = habits
        ends = starts + np.nan_to_num(lengths, nan=18 if habits.clips else 10) + 2
        ends = np.minimum(ends, np.r_[starts[1:], np.inf])
        self._edges = np.stack([starts, ends], axis=1).ravel()
        busy = np.cumsum(ends - starts)
        self._busy = np.stack([np.r_[0, busy[:-1]], busy], axis=1).ravel()
        usual_ends = starts + np.nan_to_num(lengths, nan=20)
        free = 90 + np.clip(starts[1:] - usual_ends[:-1] - 15, 0, 60).sum()
        self.none_unlisted: Floats = np.exp(-habits.unlisted * free)

    def unlisted_rate(self, begins: Floats, span: float) -> Floats:
        habits = self._habits
        begins = begins - habits.late
        ends = begins + (8 if habits.clips else span)
        clash = np.interp(ends, self._edges, self._busy) - np.interp(
            begins, self._edges, self._busy
        )
        free = 0.003 + 1 / (1 + (clash / (1 + habits.late_spread)) ** 4)
        later = np.maximum(habits.unlisted, _NOT_YET_ENTERED)
        rate: Floats = np.where(begins > self._edges[-1] + 5, later, habits.unlisted) * free
        return rate


_ERRORS = np.r_[
    -20:21,
    22:76:2,
    -74:-21:2,
    [hour * 60 + each for hour in range(-12, 13) if abs(hour) > 1 for each in range(-12, 13, 3)],
].astype(float)


def _around(errors: Floats) -> Floats:
    """Nearly even, within a dozen minutes."""
    return 1 / (1 + (errors / 13) ** 10) / 26.4


def clock_errors(
    late: Floats, known: list[float], *, right_hour: bool, hourly: bool
) -> tuple[Floats, Floats, NDArray[np.bool_]]:
    """The errors to try, their priors, and which of them may lead to a match.

    `late` is each recording's start after each procedure's, and `known` has the errors that
    known matches show.
    """
    far = [each for each in known if abs(each) > SMALL_ERROR]
    errors = np.r_[_ERRORS, *(round(each) + np.arange(-15.0, 16) for each in far)]
    meets_any = (errors > late.min() - 30) & (errors < late.max() + 30)
    is_possible = abs(errors) < 90 if right_hour and not far else True
    errors = np.unique(errors[(abs(errors) < 30) | meets_any & is_possible])
    # Summer time is often not followed, and a time zone may be wrong. On a list of full hours
    # that is hardest to see, so it has to be ruled out more firmly.
    one_hour = (0.2 if hourly else 0.02) * _around(abs(errors) - 60)
    other_hours = 0.0003 * _around((errors + 30) % 60 - 30) * (abs(errors) > 90)
    wrong = one_hour + other_hours + 0.005 * _student(errors, 0, 40)
    density = 0.92 * _around(errors) + (0.003 if right_hour else 1) * wrong
    credible = abs(errors) <= LARGEST_ERROR
    for each in known:
        density += 2 * _student(errors, each, 3.5) / len(known)
        credible |= abs(errors - each) <= SMALL_ERROR
    widths = np.minimum(np.gradient(errors), 3)
    return errors, density * widths / (1 + 2 * bool(known)), credible
