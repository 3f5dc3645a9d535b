"""Which of a room's recordings shows which of its procedures, on one day. A pure function.

Every way to explain the day is weighed by how likely it is: each error of the recorder's clock,
each habit of recording, and each division of the files, in order, among the procedures. A file
may also show an examination that is not listed, or be a test clip. The sum over all divisions is
the forward-backward algorithm (Rabiner 1989), run for all clocks and habits at once.

Times are minutes on any one axis. `odds.py` holds what is assumed about units and recorders.
"""

import itertools
from collections.abc import Iterator, Sequence
from dataclasses import dataclass, field, replace

import numpy as np
from numpy.typing import NDArray

from colonoq_web.procedures.matching import odds
from colonoq_web.procedures.matching.odds import Floats, Habits, Reading

# To match a recording, and to keep a match. The gap spares people matches that come and go.
CLEAR, STILL_CLEAR = 0.99, 0.9

_MOST_FILES = 80  # More are not one room's day, and their weights would overflow.
_MOST_PARTS = 12
_LONGEST_PAUSE = 20
_OVERLAP = 1.5  # Names that give no seconds make neighbours overlap by up to a minute.
_SAME_EXAMINATION = 2
_CATCHING_UP = 180
_PER_FILE = 200  # Cancels out. It keeps a product of densities near 1.


@dataclass(frozen=True)
class Listed:
    """A procedure, as the report has it."""

    id: int
    start: float
    end: float | None = None
    withdrawal: float | None = None


@dataclass(frozen=True)
class Recording:
    id: int
    start: float  # by the recorder's clock
    length: float
    source: str = "name"  # of that time: a key of odds.READINGS
    zone_error: tuple[float, float] = (0, 0)  # of `start`, if a tag holds UTC, and if local time
    belongs_to: int | None = None  # by its reference or a person's choice
    not_of: int | None = None

    def read_as(self, reading: Reading) -> "Recording":
        error = self.zone_error[reading.is_local] + self.length * reading.is_the_end
        return replace(self, start=self.start - error)


@dataclass(frozen=True)
class Setting:
    """What is known apart from the day itself."""

    same_room: bool = True  # False if the recordings may be another room's, or another day's
    usual_error: float | None = None  # of this recorder's clock, on the days around
    right_hour: bool = False  # Its clock is known not to be hours out.
    records_whole: bool = False  # On the days around, it made more than short clips.


@dataclass
class Answer:
    start: float  # on the report's clock, by the likeliest explanation
    chances: dict[int, float] = field(default_factory=dict)  # by procedure
    # The same, without the explanations that need a clock which nothing shows to be so wrong.
    credible: dict[int, float] = field(default_factory=dict)

    def clear(self, kept: int | None = None) -> int | None:
        """Its procedure, if that is beyond doubt. `kept` is the one that it was given earlier."""
        for procedure, chance in self.chances.items():
            needed = STILL_CLEAR if procedure == kept else CLEAR
            if chance >= needed and self.credible.get(procedure, 0) > chance / 2:
                return procedure
        return None


def align(
    procedures: Sequence[Listed], recordings: Sequence[Recording], setting: Setting | None = None
) -> dict[int, Answer]:
    """An answer for each recording, by its id."""
    setting = setting or Setting()
    answers = {each.id: Answer(each.start) for each in recordings}
    if not procedures or not 0 < len(recordings) <= _MOST_FILES:
        return answers
    listed = sorted(procedures, key=lambda each: (each.start, each.id))
    clips = not setting.records_whole and max(each.length for each in recordings) < odds.CLIPS
    habits = odds.habits(clips=clips, on_the_grid=all(each.start % 5 == 0 for each in listed))
    row = {each.id: number for number, each in enumerate(recordings)}
    weights = np.zeros((2, len(recordings), len(listed)))
    total, best = 0.0, 0.0
    for prior, timed in _readings(recordings, setting):
        files, overlapping = _apart(timed)
        untimed = len(recordings) - len(timed)
        prior *= (odds.OVERLAPPING * _PER_FILE) ** overlapping * odds.at_any_time(untimed)
        prior *= float(_PER_FILE) ** untimed
        kept = {each.id for each in files}
        prior *= np.prod([habits.any_length(r.length) for r in recordings if r.id not in kept])
        if not files:
            total += prior
            continue
        day = _Day(listed, files, habits, setting)
        of_clocks, of_pairs = day.weigh()
        total += prior * of_clocks.sum()
        weights[:, [row[each.id] for each in files]] += prior * of_pairs
        if prior * of_clocks.sum() > best:
            best, error = prior * of_clocks.sum(), day.errors[of_clocks.argmax()]
            for each in timed:
                answers[each.id].start = each.start - float(error)
    if 0 < total < np.inf:
        for each in recordings:
            every, credible = (
                {one.id: share for one, share in zip(listed, its, strict=True) if share > 0.001}
                for its in (weights[:, row[each.id]] / total).tolist()
            )
            answers[each.id].chances, answers[each.id].credible = every, credible
    return answers


def _readings(
    recordings: Sequence[Recording], setting: Setting
) -> Iterator[tuple[float, list[Recording]]]:
    """Each way to read the times, with its prior, and the recordings whose times then count."""
    sources = sorted({each.source for each in recordings})
    elsewhere = odds.ELSEWHERE[setting.same_room]
    anchored = any(each.belongs_to for each in recordings)
    found: dict[tuple[Recording, ...], float] = {(): 0 if anchored else elsewhere}
    for chosen in itertools.product(*(odds.READINGS[source].items() for source in sources)):
        read = {source: reading for source, (reading, _) in zip(sources, chosen, strict=True)}
        timed = tuple(each.read_as(how) for each in recordings if (how := read[each.source]))
        prior = (1 - elsewhere) * float(np.prod([share for _, share in chosen]))
        found[timed] = found.get(timed, 0) + prior
    return ((prior, list(timed)) for timed, prior in found.items())


def _apart(recordings: list[Recording]) -> tuple[list[Recording], int]:
    """In order, without those that overlap, as one recorder's cannot. And how many those were."""
    ordered = sorted(recordings, key=lambda each: (each.start, each.id))
    clashing = set()
    for one, other in itertools.combinations(ordered, 2):
        if min(one.start + one.length - other.start, other.length) > _OVERLAP:
            clashing |= {each.id for each in (one, other) if each.belongs_to is None}
    return [each for each in ordered if each.id not in clashing], len(clashing)


@dataclass(frozen=True)
class _Take:
    """Files that follow each other, as one examination. Arrays end in (habits, clock errors)."""

    first: int
    after: int
    listed: Floats  # (procedures, habits, 1), apart from how well its start fits
    unlisted: Floats


class _Day:
    def __init__(
        self, listed: list[Listed], files: list[Recording], habits: Habits, setting: Setting
    ) -> None:
        self._listed, self._files, self._habits = listed, files, habits
        starts = np.array([each.start for each in listed])
        self._ids = np.array([each.id for each in listed])
        self._lengths = np.array([(each.end or np.nan) - each.start for each in listed])
        self._withdrawals = np.array([each.withdrawal or np.nan for each in listed])
        self._until_next = np.diff(starts, append=np.inf)
        if odds.is_of_several_rooms(starts):
            self._until_next[:] = np.inf
        begins = np.array([each.start for each in files])
        late = begins[:, None] - starts
        # A known match whose time is from another source may not share the recorder's clock.
        sources = {each.source for each in files if each.belongs_to is None}
        known = [
            error
            for number, each in enumerate(files)
            for error in late[number, self._ids == each.belongs_to].tolist()
            if each.source in sources and abs(error) > odds.SMALL_ERROR
        ]
        self.errors, self._prior, self._credible = odds.clock_errors(
            late,
            known if setting.usual_error is None else [*known, setting.usual_error],
            right_hour=setting.right_hour,
            hourly=len(listed) > 1 and not (np.diff(starts) % 60).any(),
        )
        # (files, procedures, habits, clock errors)
        self._fit = habits.start_density(
            late[:, :, None, None] - self.errors, self._behind(starts, begins)
        )
        self._room = odds.Occupancy(starts, self._lengths, habits)
        self._takes = [take for first in range(len(files)) for take in self._takes_from(first)]

    def _behind(self, starts: Floats, begins: Floats) -> NDArray[np.bool_]:
        """Which files follow soon after an examination that took longer than its slot."""
        overruns = starts[self._lengths > self._until_next].tolist()
        slot = np.median(self._until_next)
        began = ended = -np.inf
        for each in self._files:
            began = began if each.start - ended < _SAME_EXAMINATION else each.start
            ended = each.start + each.length
            if ended - began > slot:
                overruns.append(began)
        since = begins[:, None] - np.array(overruns)
        return np.asarray(((since > odds.LARGEST_ERROR) & (since < _CATCHING_UP)).any(axis=1))

    def _takes_from(self, first: int) -> Iterator[_Take]:
        files, habits = self._files, self._habits
        earlier = [each for each in files[:first] if each.length >= odds.TEST_CLIP]
        idle = files[first].start - earlier[-1].start - earlier[-1].length if earlier else np.inf
        for after in range(first + 1, min(first + _MOST_PARTS, len(files)) + 1):
            parts = files[first:after]
            starts = np.array([each.start for each in parts]) - parts[0].start
            lengths = np.array([each.length for each in parts])
            if (
                after > first + 1
                and starts[-1] - starts[-2] - lengths[-2] > _LONGEST_PAUSE + 20 * habits.clips
            ):
                return
            listed, as_unlisted = habits.shape_density(
                starts, lengths, self._lengths, self._withdrawals
            )
            if not listed.any() and after > first + 1:
                continue
            span = starts[-1] + lengths[-1]
            listed = listed * habits.fits_before_next(span + 4 * habits.clips, self._until_next)
            unlisted = as_unlisted * self._room.unlisted_rate(parts[0].start - self.errors, span)
            scale = _PER_FILE ** len(parts) * (1 if habits.clips else odds.turnover(idle))
            listed, unlisted = listed * scale * habits.recorded_odds, unlisted * scale
            if len(parts) == 1:
                unlisted = unlisted + habits.test_clip_density(parts[0].length) * _PER_FILE
            for each in parts:
                listed[self._ids == each.not_of] = 0
                if each.belongs_to is not None:
                    listed[self._ids != each.belongs_to] = 0
                    unlisted = unlisted * odds.MISASSIGNED
            yield _Take(first, after, listed, unlisted)

    def weigh(self) -> tuple[Floats, Floats]:
        """The weight of each clock error; and of each pair, by all errors and the credible ones."""
        count, habits = len(self._listed), self._habits
        # By the files that are explained, and the last procedure that was given any (0 for none).
        shape = (len(self._files) + 1, count + 1, *self._fit.shape[2:])
        forward, backward = np.zeros(shape), np.zeros(shape)
        forward[0, 0] = 1
        backward[-1] = habits.weight_of_ending(count) * self._room.none_unlisted * self._prior
        reaching = {}
        for take in self._takes:
            if take.first not in reaching:
                before = np.cumsum(forward[take.first, :-1], axis=0)
                reaching[take.first] = before * self._fit[take.first]
            forward[take.after] += forward[take.first] * take.unlisted
            forward[take.after, 1:] += reaching[take.first] * take.listed
        pairs = np.zeros((len(self._files), count, len(self.errors)))
        for first, takes in itertools.groupby(reversed(self._takes), lambda take: take.first):
            onwards = np.zeros(self._fit.shape[1:])
            for take in takes:
                rest = backward[take.after, 1:] * take.listed
                pairs[first : take.after] += np.einsum("phe,phe->pe", reaching[first], rest)
                backward[first] += backward[take.after] * take.unlisted
                onwards += rest
            backward[first, :-1] += np.cumsum((onwards * self._fit[first])[::-1], axis=0)[::-1]
        by_pair = np.stack([pairs.sum(axis=2), pairs[:, :, self._credible].sum(axis=2)])
        return backward[0, 0].sum(axis=0), by_pair
