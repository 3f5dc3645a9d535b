"""The simulated lists: each case's reference, patient number, room and times."""

from collections import defaultdict
from dataclasses import dataclass, replace
from datetime import date, datetime, time, timedelta

import numpy as np
from django.utils import timezone

from colonoq_web.cli.simulation import unit
from colonoq_web.cli.simulation.footage import OUTSIDE_S, recording_s
from colonoq_web.cli.simulation.unit import Case, working_day

ROOMS = ("Room 1", "Room 2")
# On the last day these two alone work at North, and all that they do is in the recorders' files.
_LAST_LISTS = {"A": 7, "E": 5}
# Each site's trainee, who began so many days ago.
_TRAINEES = {
    unit.NORTH: ("Trainee U", 640),
    unit.SOUTH: ("Trainee V", 400),
    unit.WEST: ("Trainee W", 120),
}
_WITH_TRAINEE_SHARE, _DAYS_TO_LEARN = 0.09, 450
_FIRST_START = time(8)
_TURNOVER_MIN = (9, 28)
_DAY = timedelta(days=1)


@dataclass(frozen=True)
class Visit:
    case: Case
    reference: str
    patient: str
    trainee: str
    room: str
    started_at: datetime
    ended_at: datetime


def with_last_lists(cases: list[Case], recorded: list[bool], last_day: date) -> list[Case]:
    """The same cases, some of them moved to make two full lists of North's last day."""
    day, moved = working_day(last_day), set()
    latest_first = sorted(range(len(cases)), key=lambda index: cases[index].days_ago)
    for letter, length in _LAST_LISTS.items():
        own = [i for i in latest_first if cases[i].physician.letter == letter and not recorded[i]]
        moved.update(own[:length])

    def day_of(index: int, case: Case) -> date:
        in_the_way = (case.site, case.performed_on) == (unit.NORTH, day)
        return (
            day if index in moved else working_day(day - _DAY) if in_the_way else case.performed_on
        )

    return [replace(case, performed_on=day_of(index, case)) for index, case in enumerate(cases)]


def schedule(cases: list[Case], random: np.random.Generator) -> list[Visit]:
    """A site's physicians take its rooms in turn each day, and work through their lists."""
    at_work: dict[tuple[str, date], list[str]] = defaultdict(list)
    free_at: dict[tuple[str, date, str], datetime] = {}
    visits = []
    for number, case in enumerate(cases, 1):
        letter, place = case.physician.letter, (case.site, case.performed_on)
        if letter not in at_work[place]:
            at_work[place].append(letter)
        room = ROOMS[at_work[place].index(letter) % len(ROOMS)]
        opens = timezone.make_aware(datetime.combine(case.performed_on, _FIRST_START))
        turnover = timedelta(minutes=int(random.integers(*_TURNOVER_MIN)))
        start = free_at.get((*place, room), opens) + turnover
        length = timedelta(minutes=round((recording_s(case.withdrawal_s) - 2 * OUTSIDE_S) / 60))
        end = free_at[*place, room] = start + length
        trainee = _trainee_at(case, random.random())
        visits.append(
            Visit(case, f"SIM-{number:05}", f"SIMP{7_000_000 + number}", trainee, room, start, end)
        )
    return visits


def _trainee_at(case: Case, draw: float) -> str:
    """A beginner is given more of the cases that went badly, so no planted result moves."""
    name, began = _TRAINEES[case.site]
    to_learn = max(1 - (began - case.days_ago) / _DAYS_TO_LEARN, 0)
    share = _WITH_TRAINEE_SHARE
    if case.reported.get("cecum_reached") is False:
        share += (1 - share) * to_learn**2
    elif case.reported.get("polyps"):
        share *= 1 - 0.6 * to_learn
    return name if case.days_ago < began and draw < share else ""
