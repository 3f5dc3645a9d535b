import random
from datetime import date, datetime, time, timedelta

import pytest

from colonoq_web.procedures.matching.name_times import stamp_in

pytestmark = pytest.mark.one_database
TODAY = date(2026, 4, 20)
DAY = date(2026, 3, 17)


@pytest.mark.parametrize(
    ("name", "expected"),
    [
        ("2026-03-17_14-05-09", "14:05:09"),
        ("20260317140509", "14:05:09"),
        ("20260317140509123", "14:05:09"),
        ("202603171405", "14:05"),
        ("VID_20260317_140509_001", "14:05:09"),
        ("Room1_20260317T140509", "14:05:09"),
        ("OR-1 2026.03.17 14.05", "14:05"),
        ("2026_03_17_14_05_09_2", "14:05:09"),
        ("2026-03-17 14:05:09.250", "14:05:09"),
        ("2026-03-17_1405_part2", "14:05"),
        ("2026-03-17_14h05m09s", "14:05:09"),
        ("2026-03-17 14h05", "14:05"),
        ("2026年3月17日 14時05分09秒", "14:05:09"),
        ("Recording 2026-03-17 at 2.05.09\u202fPM", "14:05:09"),
        ("03-17-2026 2-05 pm", "14:05"),
        ("3-17-2026_205PM", "14:05"),
        ("2026-03-17 PM 02.05.09", "14:05:09"),
        ("2026-03-17 12.05 AM", "00:05"),
        ("2026-03-17 12.05 p.m.", "12:05"),
        ("2026-03-17 09.05 Amy", "09:05"),
        ("17.03.2026 14.05", "14:05"),
        ("17032026_140509", "14:05:09"),
        ("03172026140509", "14:05:09"),
        ("17Mar2026_1405", "14:05"),
        ("17-MAR-26 14-05", "14:05"),
        ("March 17th, 2026 2.05 PM", "14:05"),
        ("2026-Mar-17 14.05", "14:05"),
        ("260317_140509", "14:05:09"),
        ("03-17-26 14-05-09", "14:05:09"),
        ("14-05-09_2026-03-17", "14:05:09"),
        ("1405_20260317", "14:05"),
        ("20260317_Room2_1405", "14:05"),
        ("Smith_19580312_20260317_1405", "14:05"),
        ("Smith_1958-03-12_2026-03-17_14-05", "14:05"),
        ("Smith 12.03.1958 00712345 2026-03-17 14.05", "14:05"),
        ("2026-03-17_14-05-09_to_2026-03-17_14-25-00", "14:05:09"),
        ("2026-03-17", None),
        ("20260317_0001", None),
        ("20260317_001", None),
        ("20260317_000002", None),
        ("2026-03-17 VID_1405", None),
        ("2026-03-17_2561", None),
        ("2026-03-17 case 0931 or 1405", None),
    ],
)
def test_the_ways_in_which_recorders_spell_a_moment(name, expected):
    stamp = stamp_in(name, TODAY)
    assert DAY in stamp.days.values()
    assert stamp.time == (expected and time.fromisoformat(expected))


@pytest.mark.parametrize(
    "name",
    [
        "19700101_001203",
        "2000-01-01_09-15-00",
        "Smith_19580312_0915",
        "2031-03-17_09-15",
        "2026-02-30_09-15",
        "VID_0042",
        "00712345",
        "260317",
        "2026-03-17_09-15 2026-03-18_09-15",
    ],
)
def test_unset_clocks_birth_dates_and_counters_give_no_day(name):
    assert stamp_in(name, TODAY).days == {}


def test_a_date_keeps_each_order_that_it_may_be_in():
    assert stamp_in("02-03-2026 0915", TODAY).days == {
        "dmy": date(2026, 3, 2),
        "mdy": date(2026, 2, 3),
    }
    assert stamp_in("13-03-2026 0915", TODAY).days == {"dmy": date(2026, 3, 13)}


def test_any_moment_is_read_back_and_never_as_another():
    chance = random.Random(0)
    days = ["%Y%m%d", "%Y-%m-%d", "%d.%m.%Y", "%m-%d-%Y", "%d%m%Y", "%y%m%d", "%d%b%Y", "%y-%m-%d"]
    times = ["%H%M%S", "%H-%M-%S", "%H.%M", "%H%M", "%I.%M.%S %p", "%Hh%M"]
    for _ in range(1500):
        day = TODAY - timedelta(days=chance.randrange(700))
        moment = datetime.combine(day, time(chance.randrange(1, 24), *chance.sample(range(60), 2)))
        name = moment.strftime(chance.choice(days) + chance.choice("_ T") + chance.choice(times))
        name = chance.choice(["", "Room 2 ", "VID_", "rm1_"]) + name + chance.choice(["", " (2)"])
        stamp = stamp_in(name, TODAY)
        assert day in stamp.days.values(), name
        assert stamp.time.replace(second=0) == moment.time().replace(second=0), name
