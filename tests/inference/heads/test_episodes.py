import csv
from itertools import pairwise

import numpy as np
import pytest

from inference.heads.episodes import find_episodes, may_show_a_polyp
from tests.made_features import features_of, spotted
from tests.shared_data import shared

GAP = "." * 20


def footage(script):
    return spotted(script, features_of("G" * len(script)))


def episodes(script, count, start_s=0.0, **reviewed):
    return find_episodes([footage(script)], (start_s, len(script)), count, **reviewed)


def onsets(script, count, start_s=0.0, **reviewed):
    found = episodes(script, count, start_s, **reviewed)
    return None if found is None else [each.start_s for each in found]


def test_the_bursts_of_one_polyp_are_one_episode_that_outlasts_them():
    (only,) = episodes(GAP + "AAAA........AAA............AAAAA" + GAP, 1)
    assert only.start_s == 20
    assert 52 < only.end_s < 65


def test_looks_tell_two_polyps_apart_where_time_cannot():
    assert onsets(GAP + "AAA.........AAA...BBB.........BBB" + GAP, 2) == [20, 38]


def test_false_alarms_are_no_onset_even_just_before_a_polyp():
    assert onsets(GAP + "xxx" + GAP + "yy....AAAA" + GAP + "zz", 1) == [49]


def test_faint_alarms_on_both_sides_of_a_polyp_do_not_join_it():
    assert onsets(GAP + "ff.fff.ff.f.fff..AAAA.ff.fff.ff" + GAP, 1) == [37]


def test_two_polyps_that_look_alike_are_two_once_the_scope_has_moved_on():
    assert onsets(GAP + "AAAAA" + GAP + "AAAAA" + GAP, 2) == [20, 45]


def test_a_faint_alarm_may_show_a_polyp_only_if_it_looks_like_one_that_is_placed():
    script = "..ff..gg..x..FFFF.."
    placed = np.array([letter == "F" for letter in script])
    shown = may_show_a_polyp([footage(script)], placed)
    assert "".join(np.array(list(script))[shown]) == "ffxFFFF"


def test_a_first_sight_that_the_spotter_missed_is_found_by_its_look():
    assert onsets(GAP + "aaa....AAAAA" + GAP, 1) == [20]


@pytest.mark.parametrize(
    ("script", "count"),
    [
        (GAP * 3, 1),
        (GAP + "x" + GAP, 1),
        (GAP + "AAAA.....AAAA.....AAAA" + GAP, 2),
        (GAP + "AAAA" + GAP + "BBBB" + GAP, 1),
        (GAP + "A" * 20 + GAP + "B" * 20 + GAP + "C" * 20, 1),
        (GAP + "AAAAAA" + GAP, 0),
        (GAP + "AAAAAA" + GAP, 1000),
        (GAP + "AAAAAA" + GAP, None),
    ],
)
def test_a_count_that_does_not_fit_what_was_seen_gives_no_answer(script, count):
    assert onsets(script, count) is None


def test_stray_bursts_do_not_contradict_a_count_of_none():
    assert onsets(GAP + "xxx" + GAP + "yyyy" + GAP + "AA", 0) == []


def test_a_polyp_seen_on_the_way_in_counts_where_it_was_removed():
    assert onsets("AAAAAAAA" + GAP * 3 + "AAAAAAAA" + GAP, 1, start_s=40) == [68]
    assert onsets("AAAAAAAA" + GAP * 3 + "xxx" + GAP, 1, start_s=40) == [0]
    assert onsets("AAAAAAAA" + GAP * 3 + "BBBBBBBB" + GAP, 2, start_s=40) == [0, 68]


def test_a_polyp_in_view_as_the_withdrawal_starts_keeps_its_onset():
    assert onsets(GAP + "A" * 40 + GAP, 1, start_s=50) == [20]


def test_partial_marks_are_completed_and_a_marked_polyp_is_not_found_again():
    script = GAP + "AAA....AAAAAAAAA...BBBB" + GAP
    assert onsets(script, 2, polyps=[(20, 22)]) == [39]
    assert onsets(script, 2, polyps=[(39, 43)]) == [20]
    assert onsets(GAP + "AAA....AAAAAAAAA" + GAP, 2, polyps=[(20, 22)]) is None


def test_a_mark_stands_for_a_polyp_that_the_spotter_never_saw():
    assert onsets(GAP * 2 + "BBBB" + GAP, 3, polyps=[(5, 8), (10, 12)]) == [40]


def test_complete_marks_win_over_whatever_the_spotter_saw():
    assert onsets(GAP + "A" * 20 + GAP, 1, polyps=[(2, 4)]) == []


def test_nothing_dismissed_or_marked_as_treatment_is_an_onset():
    script = GAP + "AAAAAA" + GAP + "BBBBB" + GAP
    assert onsets(script, 1, dismissed=[(20, 26)]) == [46]
    assert onsets(script, 1, treatments=[(20, 26)]) == [46]
    assert onsets(GAP + "AAAAAA" + GAP, 0, dismissed=[(20, 26)]) == []
    assert onsets(GAP + "AAAA......AAAA" + GAP, 1, dismissed=[(20, 24)]) == [30]


def test_an_episode_runs_on_across_parts():
    parts = [footage(GAP + "AAAA"), footage("..AAAA" + GAP)]
    (only,) = find_episodes(parts, (0, 50), 1)
    assert (only.start_s, only.end_s > 30) == (20, True)


def test_without_the_spotters_scores_only_a_count_of_none_is_met():
    assert find_episodes([features_of("G" * 30)], (0, 30), 0) == ()
    assert find_episodes([features_of("G" * 30)], (0, 30), 1) is None


def test_episodes_complete_the_count_and_overlap_nothing():
    rng, answered = np.random.default_rng(0), 0
    for _ in range(200):
        script = "".join(rng.choice(list("......ABCxa"), 14).repeat(rng.integers(1, 12, 14)))
        starts = rng.integers(len(script), size=3)
        polyps = [(start + 0.5, start + 4.0) for start in starts[: rng.integers(3)]]
        dismissed, count = [(starts[2], starts[2] + 3)], len(polyps) + rng.integers(1, 4)
        if found := episodes(script, count, polyps=polyps, dismissed=dismissed):
            answered += 1
            assert len(found) + len(polyps) == count
            assert all(a.start_s < a.end_s <= b.start_s for a, b in pairwise(found))
            assert found[-1].end_s <= len(script)
            for each in found:
                assert not any(each.start_s < end and start < each.end_s for start, end in polyps)
                assert not dismissed[0][0] <= each.start_s < dismissed[0][1]
    assert answered > 30


@pytest.mark.parametrize(
    ("video", "expected"), [("001-003", [200, 813]), ("003-001", [922]), ("004-008", [583])]
)
def test_real_polyps_bursts_are_grouped_even_if_no_two_look_alike(video, expected):
    script = ["."] * 1500
    script[50:54], script[450:456] = "xxxx", "yyyyyy"
    with shared("tables/real-colon-polyp-in-view.csv").open() as table:
        for number, row in enumerate(csv.DictReader(table)):
            if row["video_id"] == video:
                for second in range(int(float(row["start_s"])), int(float(row["end_s"])) + 1):
                    script[second] = chr(ord("A") + number % 20)
    assert onsets("".join(script), len(expected)) == pytest.approx(expected, abs=3)
