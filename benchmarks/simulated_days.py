"""Simulated days of an endoscopy room, with the truth about each recording. Times are minutes."""

import random
from collections import Counter
from collections.abc import Iterator
from dataclasses import dataclass, replace

from colonoq_web.procedures.matching.alignment import Listed, Recording, align

Pair = tuple[float, float]


@dataclass(frozen=True)
class Kind:
    cases: tuple[int, int] = (6, 14)
    slot: float = 30
    length: Pair = (21, 0.3)  # the median, and the sigma of its logarithm
    turnover: Pair = (4, 12)
    unpunctual: float = 8
    clock: Pair = (-10, 10)
    lead: Pair = (-2, 1)  # of the recording's start against scope-in
    tail: Pair = (-0.5, 2)
    missing: float = 0.12
    split: float = 0.2
    pause: float = 2  # the longest between two parts. Half of the cuts have none.
    test_clips: float = 0.05
    unlisted: float = 0.0  # gastroscopies and sigmoidoscopies
    reported_to: float = 1
    booked: bool = False  # The report gives the slot and not scope-in.
    withdrawal_only: bool = False
    clip: float | None = None  # Every file is this short.
    shifts: tuple[float, ...] = (0,)  # of the clock, beyond its error
    stamped_at_end: bool = False
    source: str = "name"
    zone: float = 0  # The tag holds local time, and is read as UTC, in half of the rooms.


def room_day(
    kind: Kind, chance: random.Random
) -> tuple[list[Listed], list[Recording], dict[int, int | None]]:
    """The listed procedures, the recordings, and each recording's procedure or None."""
    error = chance.uniform(*kind.clock) + chance.choice(kind.shifts)
    error += kind.zone * chance.randrange(2)
    listed: list[Listed] = []
    files: list[tuple[float, float, int | None]] = []
    free_at, booked = 0.0, 480.0
    cases = chance.randint(*kind.cases)
    for number in range(1, cases + 1):
        is_listed = chance.random() >= kind.unlisted
        median, sigma = (
            kind.length if is_listed else chance.choice([(7, 0.35), (7, 0.35), (12, 0.3)])
        )
        length = max(median * chance.lognormvariate(0, sigma), 3)
        start = max(booked + chance.uniform(0, kind.unpunctual), free_at)
        begins, ends = (
            start + chance.uniform(*kind.lead),
            start + length + chance.uniform(*kind.tail),
        )
        if kind.withdrawal_only:
            begins = start + length * chance.uniform(0.25, 0.55)
        if is_listed:
            told = [each // kind.reported_to * kind.reported_to for each in (start, start + length)]
            told = [booked, booked + told[1] - told[0]] if kind.booked else told
            listed.append(Listed(number, told[0], max(told[1], told[0] + 1)))
        last_end = files[-1][1] if files else 0
        begins = max(begins, last_end + 0.5)
        if chance.random() < kind.test_clips and (at := begins - chance.uniform(1, 6)) > last_end:
            files.append((at, at + chance.uniform(0.05, 0.7), None))
        if chance.random() >= kind.missing:
            owner = number if is_listed else None
            files += [(*part, owner) for part in _parts(begins, ends, kind, chance)]
        free_at = start + length + chance.uniform(*kind.turnover)
        booked += kind.slot if is_listed or kind.booked else kind.slot / 2
        if number == cases // 2 and cases > 7:
            booked = max(booked, free_at // kind.slot * kind.slot) + 60
    recordings = [
        Recording(
            number,
            (ends if kind.stamped_at_end else begins) + error,
            kind.clip or ends - begins,
            kind.source,
            (0, kind.zone),
        )
        for number, (begins, ends, _) in enumerate(files)
    ]
    return listed, recordings, {number: file[2] for number, file in enumerate(files)}


def _parts(begins: float, ends: float, kind: Kind, chance: random.Random) -> Iterator[Pair]:
    count = chance.choice([1, 1, 2]) if chance.random() < kind.split else 0
    for cut in sorted(chance.uniform(begins, ends) for _ in range(count)):
        pause = chance.choice([0.01, chance.uniform(0, kind.pause)])
        if begins + 1 < cut < ends - pause - 0.2:
            yield begins, cut
            begins = cut + pause
    yield begins, ends


def tally(
    kind: Kind, *, days: int, seed: int, with_ends: bool, arriving: str = "together"
) -> Counter[str]:
    """Counts over two rooms a day: `due` a match, `right`, `wrong`, and `taken back` on the way."""
    chance, counts = random.Random(seed), Counter[str]()
    for _ in range(2 * days):
        listed, recordings, truth = room_day(kind, chance)
        if not with_ends:
            listed = [replace(each, end=None) for each in listed]
        steps = {
            "together": [(listed, recordings)],
            "videos": [(listed, recordings[: n + 1]) for n in range(len(recordings))],
            "procedures": [(listed[: n + 1], recordings) for n in range(len(listed))],
        }[arriving]
        given: dict[int, int | None] = {}
        ever_wrong = set()
        for step in steps:
            answers = align(*step)
            given = {key: answer.clear(given.get(key)) for key, answer in answers.items()}
            ever_wrong |= {key for key, its in given.items() if its not in (None, truth[key])}
        wrong = {key for key, its in given.items() if its not in (None, truth[key])}
        counts["due"] += sum(each is not None for each in truth.values())
        counts["right"] += sum(its is not None and its == truth[key] for key, its in given.items())
        counts.update({"wrong": len(wrong), "taken back": len(ever_wrong - wrong)})
    return counts


# The assumptions in odds.py were adjusted on these.
KINDS = {
    "30-minute slots": Kind(),
    "hourly": Kind(slot=60, cases=(4, 8), unpunctual=15),
    "tight, 15 to 20 minutes": Kind(slot=15, length=(13, 0.2), turnover=(3, 6), unpunctual=3),
    "a third are gastroscopies": Kind(unlisted=0.33),
    "booked slots as starts": Kind(booked=True, length=(18, 0.3), turnover=(3, 8)),
    "short clips": Kind(clip=0.1, test_clips=0),
    "hourly, clock an hour out": Kind(slot=60, cases=(4, 8), unpunctual=15, shifts=(-60, 60)),
    "booked hourly, an hour out": Kind(slot=60, cases=(4, 8), booked=True, shifts=(-60, 60)),
    "booked hourly": Kind(slot=60, cases=(4, 8), booked=True),
    "tight, with gastroscopies": Kind(
        slot=20, length=(14, 0.25), turnover=(3, 6), unpunctual=3, unlisted=0.4, cases=(10, 20)
    ),
    "tags in UTC or local time": Kind(source="tag", zone=60),
}

# These were written afterwards, and nothing was adjusted on them.
UNSEEN_KINDS = {
    "sloppy starts and long pauses": Kind(lead=(-5, 4), tail=(-3, 5), pause=6, slot=40, split=0.35),
    "only half are recorded": Kind(missing=0.5),
    "times rounded to five minutes": Kind(reported_to=5, slot=25, length=(17, 0.35)),
    "only the withdrawal is recorded": Kind(withdrawal_only=True),
    "long therapeutic cases": Kind(slot=75, cases=(3, 6), length=(50, 0.45), split=0.6),
    "two or three cases": Kind(cases=(2, 3), slot=45),
    "many test clips": Kind(test_clips=0.5),
    "booked every 20 minutes": Kind(
        slot=20, booked=True, length=(13, 0.25), turnover=(3, 6), unpunctual=4
    ),
    "mostly gastroscopies": Kind(unlisted=0.65, cases=(10, 18), turnover=(5, 10)),
    "clock 10 to 17 minutes fast": Kind(clock=(10, 17)),
    "clock half an hour out": Kind(shifts=(-30, 30)),
    "names give the end": Kind(stamped_at_end=True),
    "tags give the end": Kind(source="tag", zone=-300, stamped_at_end=True),
    "files' own times": Kind(source="file"),
}
