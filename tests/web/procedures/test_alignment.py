import random
from dataclasses import replace

import pytest

from benchmarks.simulated_days import KINDS, Kind, room_day, tally
from colonoq_web.procedures.matching.alignment import Listed, Recording, Setting, align

pytestmark = pytest.mark.one_database


def listed(*starts, length=None):
    return [Listed(n, at, length and at + length) for n, at in enumerate(starts, 1)]


def recorded(*starts, length=20, **fields):
    return [Recording(n, at, length, **fields) for n, at in enumerate(starts)]


def given(procedures, recordings, **setting):
    answers = align(procedures, recordings, Setting(**setting))
    return [answers[each.id].clear() for each in recordings]


@pytest.mark.parametrize("with_ends", [True, False])
def test_nine_in_ten_match_in_simulated_days_of_two_rooms_and_none_wrongly(with_ends):
    counts = tally(Kind(), days=12, seed=0, with_ends=with_ends)
    assert (counts["wrong"], counts["right"] >= 0.9 * counts["due"] > 150) == (0, True)


@pytest.mark.slow
@pytest.mark.parametrize("arriving", ["videos", "procedures"])
def test_so_they_do_if_either_arrive_one_at_a_time(arriving):
    counts = tally(Kind(), days=8, seed=0, with_ends=False, arriving=arriving)
    assert (counts["wrong"], counts["right"] >= 0.9 * counts["due"]) == (0, True)


@pytest.mark.parametrize("kind", ["hourly, clock an hour out", "booked hourly, an hour out"])
@pytest.mark.parametrize("with_ends", [True, False])
def test_a_clock_that_is_an_hour_out_gives_no_shifted_match(kind, with_ends):
    assert tally(KINDS[kind], days=15, seed=0, with_ends=with_ends)["wrong"] == 0


def test_one_known_match_shows_such_a_clock():
    procedures, recordings = listed(480, 540, 600, 660), recorded(542, 602, 662, 722)
    assert given(procedures, recordings) == [None] * 4
    assert given(procedures, recordings, usual_error=60) == [1, 2, 3, 4]
    recordings[1] = replace(recordings[1], belongs_to=2)
    assert given(procedures, recordings) == [1, 2, 3, 4]


def test_the_day_decides_where_the_nearest_start_would_mislead():
    procedures = listed(481, 498, 521, 537, 562)
    assert given(procedures, recorded(491, 508, 531, 547, 572, length=13)) == [1, 2, 3, 4, 5]


def test_a_recording_between_two_procedures_waits_with_both():
    [answer] = align(listed(540, 560), recorded(550, length=15)).values()
    assert (answer.clear(), set(answer.chances)) == (None, {1, 2})


def test_parts_join_their_procedure_and_a_test_clip_and_a_gastroscopy_join_none():
    times = [(478, 0.3), (481, 9), (490, 12), (510, 6), (523, 19), (563, 21)]
    recordings = [Recording(n, *each) for n, each in enumerate(times)]
    procedures = listed(482, 524, 564, length=20)
    assert given(procedures, recordings) == [None, 1, 1, None, 2, 3]


def test_files_that_were_copied_together_wait_whenever_that_was():
    procedures = listed(481, 512, 547, length=20)
    assert given(procedures, recorded(511, 511.5, 512, source="file")) == [None] * 3


def test_tags_may_hold_local_time_or_the_end():
    procedures = [Listed(1, 481, 497), Listed(2, 512, 541), Listed(3, 553, 574)]
    for zone, at_the_end in ((0, False), (120, False), (0, True), (120, True)):
        recordings = [
            Recording(
                n, (p.end if at_the_end else p.start) + zone, p.end - p.start, "tag", (0, 120)
            )
            for n, p in enumerate(procedures)
        ]
        assert given(procedures, recordings) == [1, 2, 3]


def test_a_recording_is_never_given_the_procedure_that_a_person_took_it_from():
    [recording] = recorded(541)
    assert given(listed(540, length=20), [recording]) == [1]
    assert align(listed(540, length=20), [replace(recording, not_of=1)])[0].chances == {}


def test_chances_are_shares_and_depend_on_neither_order_nor_date():
    chance = random.Random(1)
    for _ in range(6):
        procedures, recordings, _ = room_day(Kind(unlisted=0.3, missing=0.4), chance)
        answers = align(procedures, recordings)
        later = 30_000_000
        moved = align(
            [replace(p, start=p.start + later, end=p.end + later) for p in reversed(procedures)],
            [replace(r, start=r.start + later) for r in chance.sample(recordings, len(recordings))],
        )
        for key, answer in answers.items():
            assert sum(answer.chances.values()) <= 1 + 1e-9
            assert moved[key].chances == pytest.approx(answer.chances, abs=1e-4)


@pytest.mark.filterwarnings("error")
@pytest.mark.parametrize("count", [80, 500])
def test_a_flood_of_files_waits(count):
    recordings = recorded(*(480 + n / 10 for n in range(count)), source="file")
    assert set(given(listed(481, 512), recordings)) == {None}
