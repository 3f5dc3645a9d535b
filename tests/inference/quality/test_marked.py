from dataclasses import replace

import numpy as np
import pytest

from inference.quality.marked import MarkedProcedure, Samples, shortfall
from tests.made_features import features_of, spotted


def samples(*scripts, polyps=(), treatments=()):
    procedure = MarkedProcedure(0, list, polyps, treatments, len(polyps), None)
    return Samples(procedure, [features_of(script) for script in scripts])


@pytest.mark.parametrize(("first_sight_s", "last_sample"), [(20.0, 19), (20.5, 19), (21.0, 20)])
def test_the_window_before_a_polyp_holds_no_second_that_shows_it(first_sight_s, last_sample):
    made = samples("G" * 15, "G" * 15, polyps=[(first_sight_s, 25.0)])
    assert made.before_polyps().tolist() == [last_sample]
    assert not set(made.other_windows()) & set(range(19, 25))


def test_a_window_averages_only_what_is_unmarked_and_inside_the_body():
    made = samples("G" * 12 + "OM" + "G" * 16, polyps=[(20.0, 25.0)], treatments=[(15.0, 17.0)])
    seconds = np.arange(30.0)[:, None]
    mean = made.windows(seconds, made.free)[made.before_polyps()]
    assert mean == pytest.approx(np.mean([10, 11, 14, 17, 18, 19]))


def counted(script, *episodes, withdrawal=None):
    """As an own encoder would read it, with the spotter's scores in the default features alone."""
    withdrawal = withdrawal or (0, len(script))
    procedure = MarkedProcedure(0, list, (), (), len(episodes), withdrawal, episodes=episodes)
    procedure = replace(procedure, load_by_default=lambda: [spotted(script)])
    return Samples(procedure, [features_of("G" * len(script))])


def test_nothing_is_learned_from_the_seconds_before_an_automatic_onset():
    made = counted("." * 30 + "AAAA" + "." * 26, (30, 36))
    assert made.before_polyps().tolist() == [24]
    assert np.flatnonzero(~made.free).tolist() == list(range(25, 36))


def test_the_spotter_takes_nothing_from_the_window_before_a_reviewers_mark():
    procedure = MarkedProcedure(0, list, ((20.0, 21.0),), (), 1, None)
    made = Samples(procedure, [spotted("." * 20 + "A.AAA" + "." * 10)])
    assert made.before_polyps().tolist() == [19]
    assert made.free[:20].all()


def test_other_bursts_and_their_gaps_are_left_out_of_both_kinds_of_window():
    made = counted("." * 18 + "xx" + "." * 10 + "AAAA" + "." * 24 + "yy" + "." * 10, (30, 36))
    alarm = np.isin(np.arange(70), [*range(13, 20), *range(53, 60)])[:, None].astype(float)
    ends = np.concatenate([made.before_polyps(), made.other_windows()])
    assert {24, 64} <= set(ends)
    assert not made.windows(alarm, made.free)[ends].any()


def test_both_kinds_of_window_end_within_a_known_withdrawal():
    made = counted("." * 100, (20, 25), (70, 75), withdrawal=(40, 90))
    assert made.before_polyps().tolist() == [64]
    assert made.other_windows()[[0, -1]].tolist() == [40, 89]


def test_a_polyp_seen_straight_after_another_has_no_window():
    assert samples("G" * 60, polyps=[(20.0, 40.0), (42.0, 50.0)]).before_polyps().tolist() == [19]


@pytest.mark.parametrize(
    ("polyps", "needs"),
    [
        ([], "30 more polyps and 10 more procedures"),
        ([3] * 9 + [2], "1 more polyp and no more procedures"),
        ([4] * 9, "no more polyps and 1 more procedure."),
        ([30] + [0] * 9, "polyps from 2 more procedures"),
    ],
)
def test_a_shortfall_says_how_many_more(polyps, needs):
    assert needs in shortfall(polyps)


def test_thirty_polyps_in_ten_procedures_are_enough():
    assert shortfall([3] * 10) is None
